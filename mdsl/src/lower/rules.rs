//! Blocks of rules. Each is one operator, whose inputs and outputs are the streams that its text names.

use super::dura::{self, KIND, STREAMS, TEXT};
use super::streams::Stream;
use super::{Lowering, Scope, qualified};
use crate::load::Unit;
use crate::origins::Origin;
use crate::syntax::{Reference, Rules, Word};
use dsm_runtime::{Input, Network, OperatorSpec, Param, Place, Problem, Span, Subject, expr};

pub(super) struct Block {
    operator: String,
    inputs: Vec<(String, Span)>,
}

fn text_of(spec: &OperatorSpec) -> &str {
    if let Some(Param::Text(text)) = spec.params.get(TEXT) { text } else { "" }
}

/// The streams that a block defines, each with its place in the text. None if it is in error.
pub fn streams_of_rules(text: &str) -> Vec<(String, Span)> {
    dura::interface(text).map(|interface| interface.outputs).unwrap_or_default()
}

/// The plain rules of each block, under its name.
pub fn plain_rules(network: &Network) -> Result<String, Problem> {
    let blocks = network.operators.iter().filter(|spec| spec.kind == KIND).map(|spec| {
        let plain =
            dsm_runtime::with_compiler(network, &spec.package, |compiler| dura::plain_rules(text_of(spec), compiler));
        Ok(format!("// The plain rules of {:?}.\n{}", spec.name, plain?))
    });
    Ok(blocks.collect::<Result<Vec<_>, Problem>>()?.join("\n"))
}

impl<'a> Lowering<'a> {
    /// Learns the streams that a block defines. A package's blocks without a name are `rules`, `rules_2` and so on.
    pub(super) fn name_rules(&mut self, unit: &'a Unit, rules: &Rules, running: Option<&Network>) {
        let interface = match dura::interface(self.sources.text(rules.text)) {
            Ok(interface) => interface,
            Err(problem) => {
                self.findings.report(problem.span.as_ref().map_or(rules.site, |span| rules.text.part(span)), problem);
                return self.lose_rules(rules);
            }
        };
        let numbered = |number: usize| {
            qualified(&unit.package, &if number == 1 { KIND.into() } else { format!("{KIND}_{number}") })
        };
        let is_free = |name: &String| {
            !self.names.is_taken(name) && running.is_none_or(|running| running.operator(name).is_none())
        };
        let operator = match &rules.name {
            Some(name) => qualified(&unit.package, name),
            None => (1..).map(numbered).find(is_free).unwrap_or_default(),
        };
        if self.names.is_taken(&operator) {
            let problem = Problem::new(format!("`{operator}` is already the name of a stream or of other rules"));
            self.findings.report(rules.site, problem);
            return self.lose_rules(rules);
        }
        self.names.reserve(operator.clone());
        for (output, (name, span)) in interface.outputs.into_iter().enumerate() {
            let key = (unit.package.clone(), name.clone());
            let stream = Stream::Output(Input { from: operator.clone(), output, queue: None });
            if self.streams.insert(key.clone(), stream).is_some() {
                self.streams.insert(key, Stream::Broken);
                self.defined_twice("stream", &Word { text: name, site: rules.text.part(&span) });
            }
        }
        self.blocks.insert(rules.site, Block { operator, inputs: interface.inputs });
    }

    /// Notes that a block is in error, so that the streams which it may define draw no more. Dura's `make-safe` is `make_safe`.
    fn lose_rules(&mut self, rules: &Rules) {
        self.findings.lose_words(&self.sources.text(rules.text).replace('-', "_"));
    }

    pub(super) fn define_rules(&mut self, scope: &Scope<'a>, rules: &Rules) {
        let Some(Block { operator, inputs }) = self.blocks.remove(&rules.site) else { return };
        if inputs.is_empty() {
            let hint = "give them an `ON` or a `DETECT` on one of the network's streams";
            return self.findings.report(
                rules.site,
                Problem::new("these rules read no stream, so nothing can set them off").hint(hint),
            );
        }
        let subject = Subject::Operator(operator.clone());
        let mut spec = OperatorSpec::new(KIND, &operator).param(TEXT, self.sources.text(rules.text));
        spec.package = scope.package.into();
        self.origins.note(subject.clone(), Place::Whole, rules.site);
        self.origins.note(subject.clone(), Place::Parameter(TEXT.into(), 0), Origin::verbatim(rules.text));
        let mut names = Vec::new();
        for (index, (name, span)) in inputs.iter().enumerate() {
            let (package, last) =
                name.rsplit_once('.').map_or((None, name.as_str()), |(package, last)| (Some(package), last));
            let reference =
                Reference { package: package.map(String::from), name: last.into(), site: rules.text.part(span) };
            // A link in error leads to no operator, so the checker goes no further.
            spec.inputs.push(self.stream(scope, &reference).unwrap_or(Input {
                from: String::new(),
                output: 0,
                queue: None,
            }));
            self.origins.note(subject.clone(), Place::Input(index), reference.site);
            names.push(name.split('.').map(expr::quote_name).collect::<Vec<_>>().join("."));
        }
        spec.params.insert(STREAMS.into(), names.into());
        for (name, value) in &rules.options {
            let (param, origin) = self.writer(scope).constant(value, false, &[]);
            self.origins.note(subject.clone(), Place::Parameter(name.text.clone(), 0), origin);
            if spec.params.insert(name.text.clone(), param).is_some() {
                self.defined_twice("option", name);
            }
        }
        self.network.operators.push(spec);
    }

    /// Takes in a running block and its streams, unless the text defines it anew.
    pub(super) fn adopt_rules(&mut self, spec: &OperatorSpec) {
        if self.names.is_taken(&spec.name) {
            return;
        }
        for (output, (name, _)) in streams_of_rules(text_of(spec)).into_iter().enumerate() {
            let stream = Stream::Output(Input { from: spec.name.clone(), output, queue: None });
            self.streams.entry((spec.package.clone(), name)).or_insert(stream);
        }
        self.names.reserve(spec.name.clone());
        self.network.operators.push(spec.clone());
    }
}
