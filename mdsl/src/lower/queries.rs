//! `scep { … }` and `annotate`.
//!
//! A query needs the fields of its streams, which only the checker knows. So it first stands in the network as a placeholder,
//! and is replaced by its operators once all that it reads has been checked.

use super::{Lowering, Scope, qualified};
use crate::load::Unit;
use crate::scep::annotation::{self, Mapping};
use crate::scep::model::{Past, Stream};
use crate::scep::parse::{self, Clauses};
use crate::scep::resolve::{Setting, resolve};
use crate::scep::text::{Prefixes, Text, quoted};
use crate::scep::{operators, sparql};
use crate::source::Site;
use crate::syntax::{Reference, Word};
use dsm_runtime::{
    Annotation, Catalogue, CheckOptions, Checked, Input, OperatorSpec, Place, Problem, ProblemKind, Subject,
};
use std::collections::{BTreeMap, HashSet};

/// How many queries can each read the one before. The network is checked once for each.
const MAX_CHAIN: usize = 32;

/// What a compilation is for, where that matters to queries, and what came of the last of them.
#[derive(Default)]
pub struct Occasion<'a> {
    /// Annotations of unknown streams are passed over.
    pub is_setting: bool,
    /// The sources have started, so what they have read is gone.
    pub has_started: bool,
    /// Asks for SPARQL, with each stream's name in the exports.
    pub exported_as: Option<&'a BTreeMap<String, String>>,
    pub last: crate::query::Outline,
    /// Asks for what an editor needs.
    pub notes: Option<super::Notes>,
}

pub(super) struct Pending<'a> {
    unit: &'a Unit,
    name: String,
    body: Site,
    text: Text,
    clauses: Clauses,
    pub inputs: Vec<Input>,
}

impl<'a> Lowering<'a> {
    fn prefixes(&self, unit: &Unit) -> Prefixes {
        Prefixes::with_built_in(self.network.packages[&unit.package].prefixes.clone())
    }

    /// The problem's span counts from the start of the body.
    fn report_in(&mut self, body: Site, problem: Problem) {
        self.findings.report(problem.span.as_ref().map_or(body, |span| body.part(span)), problem);
    }

    /// Reads a body in braces.
    fn read_body<T>(
        &mut self,
        unit: &Unit,
        body: Site,
        parse: impl FnOnce(&Text) -> Result<T, Problem>,
    ) -> Option<(Text, T)> {
        let read = Text::read(self.sources.text(body), self.prefixes(unit)).and_then(|text| {
            let parsed = parse(&text).map_err(|problem| text.place(problem))?;
            Ok((text, parsed))
        });
        read.map_err(|problem| self.report_in(body, problem)).ok()
    }

    /// Makes a query's placeholder. `piped` is some if a stream is piped in, even one that is in error.
    pub(super) fn query(
        &mut self,
        scope: &Scope<'a>,
        body: Site,
        piped: Option<Option<Input>>,
        names: &[Word],
    ) -> Option<Input> {
        let unit = scope.unit;
        let (text, clauses) = self.read_body(unit, body, |text| parse::clauses(text, piped.is_some()))?;
        let input = |from: &parse::From| match from.reference(body.part(&text.origin(&from.span))) {
            Some(reference) => self.stream(scope, &reference),
            None => piped.clone().flatten(),
        };
        let inputs = clauses.from.iter().map(input).collect::<Vec<_>>().into_iter().collect::<Option<Vec<_>>>()?;
        let mut spec =
            OperatorSpec { package: unit.package.clone(), inputs: inputs.clone(), ..OperatorSpec::new("scep", "") };
        let name = match names.first() {
            Some(name) if !self.follows_to_nothing(scope, name) => qualified(&unit.package, &name.text),
            _ => self.names.invent(&spec.clone().param("query", text.slice(&text.whole()))),
        };
        // With its kind, the checker finds a cycle through it. Without its parameters, it checks nothing below it.
        spec.kind = "filter".into();
        spec.name = name.clone();
        self.network.operators.push(spec);
        self.origins.note(Subject::Operator(name.clone()), Place::Whole, body.part(&text.origin(&text.whole())));
        if !names.is_empty() {
            self.demands.outputs.push((name.clone(), names.iter().map(|name| name.site).collect()));
        }
        self.queries.push(Pending { unit, name: name.clone(), body, text, clauses, inputs });
        Some(Input { from: name, output: 0, queue: None })
    }

    /// Notes the annotations, and gives for each a `tag` that lets the checker test its mapping.
    pub(super) fn annotate(
        &mut self,
        scope: &Scope<'a>,
        stream: &Reference,
        body: Site,
        is_setting: bool,
    ) -> Vec<OperatorSpec> {
        let unit = scope.unit;
        if is_setting && !self.is_stream(scope, stream) {
            return Vec::new();
        }
        let input = self.stream(scope, stream);
        let read = self.read_body(unit, body, annotation::entries);
        let (Some(input), Some((text, entries))) = (input, read) else { return Vec::new() };
        let mut trials = Vec::new();
        for (property, mapping, span) in entries {
            let site = body.part(&text.origin(&span));
            let name = format!("annotate {}#{} {property}", input.from, input.output);
            if !self.annotated.insert(name.clone()) {
                let message =
                    format!("`{}` has the property `{}` already", stream.name, text.prefixes.spell(&property));
                self.findings.report(site, Problem::new(message));
                continue;
            }
            self.origins.note(Subject::Operator(name.clone()), Place::Whole, site);
            let trial = OperatorSpec {
                package: unit.package.clone(),
                inputs: vec![input.clone()],
                ..OperatorSpec::new("tag", &name)
            };
            trials.push(trial.param("query", format!("ASK {}", mapping.for_tag("?value"))));
            self.network.annotate(Annotation {
                from: input.from.clone(),
                output: input.output,
                property,
                mapping: mapping.stored(),
            });
        }
        trials
    }

    /// Replaces every placeholder.
    pub(super) fn expand_queries(
        &mut self,
        mut trials: Vec<OperatorSpec>,
        allow_dormant: bool,
        now: i64,
        occasion: &mut Occasion<'_>,
    ) {
        let options = CheckOptions { allow_dormant, ..CheckOptions::default() };
        for round in 0.. {
            if self.queries.is_empty() && trials.is_empty() || self.findings.is_full() {
                break;
            }
            let mut network = self.network.clone();
            network.operators.extend(trials.iter().cloned());
            let checked = dsm_runtime::check(&network, self.catalogue, &options);
            let is_known = |input: &Input| checked.outputs(&input.from).is_some_and(|all| input.output < all.len());
            let mut is_stuck = round == MAX_CHAIN;
            for trial in trials.extract_if(.., |trial| is_known(&trial.inputs[0])) {
                let subject = Subject::Operator(trial.name);
                for problem in checked.problems.iter().filter(|problem| problem.subject == subject) {
                    self.findings.report_at(self.origins.find(problem), problem.clone());
                    is_stuck |= !problem.warning;
                }
            }
            let ready: Vec<_> =
                self.queries.extract_if(.., |query| !is_stuck && query.inputs.iter().all(is_known)).collect();
            if ready.is_empty() {
                return self.abandon_queries(&checked);
            }
            for query in ready {
                if let Err(problem) = self.expand(&query, &checked, now, occasion) {
                    self.report_in(query.body, query.text.place(problem));
                    self.network.operators.retain(|spec| spec.name != query.name);
                }
            }
        }
    }

    /// Takes away the placeholders whose streams are in error. The checker's last pass reports most causes.
    fn abandon_queries(&mut self, checked: &Checked) {
        let stuck = std::mem::take(&mut self.queries);
        let is_stuck = |name: &String| stuck.iter().any(|query| query.name == *name);
        let mut is_explained = self.findings.may_have_gaps();
        for problem in checked.problems.iter().filter(|problem| !problem.warning) {
            match &problem.subject {
                _ if problem.kind == ProblemKind::Cycle => {
                    self.findings.report_at(self.origins.find(problem), problem.clone())
                }
                Subject::Operator(name) if is_stuck(name) => continue,
                _ => {}
            }
            is_explained = true;
        }
        if let (Some(query), false) = (stuck.first(), is_explained) {
            let hint =
                format!("its streams must have their inputs, and at most {MAX_CHAIN} queries can feed one another");
            self.findings.report(query.body, Problem::new("the fields that this query reads are not known").hint(hint));
        }
        self.network.operators.retain(|spec| !is_stuck(&spec.name));
    }

    fn expand(
        &mut self,
        query: &Pending<'_>,
        checked: &Checked,
        now: i64,
        occasion: &mut Occasion<'_>,
    ) -> Result<(), Problem> {
        let Pending { unit, text, clauses, body, .. } = query;
        let stream = |(from, input): (&parse::From, &Input)| {
            Ok(Stream {
                name: from.reference(*body).map_or_else(
                    || input.from.clone(),
                    |reference| {
                        self.sources.text(reference.site.part(&text.origin(&from.span))).trim_matches('`').into()
                    },
                ),
                span: from.span.clone(),
                output: input.clone(),
                schema: checked.outputs(&input.from).unwrap_or_default()[input.output].clone(),
                past: self.past(input, checked, occasion.has_started),
                mappings: self.mappings(input, &text.prefixes).map_err(|problem| problem.at(&from.span))?,
                sources: BTreeMap::new(),
                fields: BTreeMap::new(),
            })
        };
        let streams = clauses.from.iter().zip(&query.inputs).map(stream).collect::<Result<_, Problem>>()?;
        let is_utc = self.network.packages[&unit.package].zone.as_deref().is_none_or(|zone| zone == "UTC");
        let (resolved, warnings) = dsm_runtime::with_compiler(&self.network, &unit.package, |compiler| {
            let ontology = checked.resource::<Box<dyn dsm_runtime::rdf::Vocabulary>>().map(Box::as_ref);
            let is_statement = !occasion.has_started;
            let resolved = resolve(text, clauses, &Setting { streams, ontology, compiler, is_utc, now, is_statement })?;
            if let Some(names) = occasion.exported_as {
                let exported_as = |stream: &str| names.get(stream).map_or(stream, String::as_str).to_string();
                occasion.last.sparql = Some(sparql::rewrite(&resolved.0, compiler, &exported_as)?);
            }
            Ok::<_, Problem>(resolved)
        })?;
        warnings.into_iter().for_each(|warning| self.report_in(*body, text.place(warning)));
        occasion.last.output.clone_from(&query.name);
        occasion.last.range = resolved.range.clone().unwrap_or_default().map(|end| end.map(|(_, ms)| ms));
        let last = operators::lower(&resolved, &mut |mut spec, mut identity, span| {
            spec.package.clone_from(&unit.package);
            identity.package.clone_from(&unit.package);
            // State goes by name. No query may take over another's, and an edited one reads its range anew.
            identity = identity.param("for", query.name.as_str());
            if spec.kind == operators::HISTORY {
                identity = identity.param("query", quoted(text.slice(&text.whole())));
            }
            spec.name = self.names.invent(&identity);
            self.origins.note(Subject::Operator(spec.name.clone()), Place::Whole, body.part(&text.origin(span)));
            let output = Input { from: spec.name.clone(), output: 0, queue: None };
            self.network.operators.push(spec);
            output
        });
        if let Some(placeholder) = self.network.operator_mut(&query.name) {
            placeholder.kind = last.kind;
            placeholder.params = last.params;
            placeholder.inputs = last.inputs;
        }
        Ok(())
    }

    fn past(&self, input: &Input, checked: &Checked, has_started: bool) -> Past {
        let stores = |name: &str| checked.properties(name).is_some_and(|properties| properties.stores.is_some());
        let reads_stored = |name: &str| checked.properties(name).is_some_and(|properties| properties.follows.is_some());
        if stores(&input.from) {
            return Past::Archived;
        }
        let mut open = vec![&input.from];
        let mut seen = HashSet::new();
        let mut is_gone = has_started;
        while let Some(name) = open.pop() {
            is_gone |= checked.is_live(name);
            let feeders = self.network.operator(name).filter(|_| !reads_stored(name) && seen.insert(name));
            open.extend(feeders.into_iter().flat_map(|spec| &spec.inputs).map(|input| &input.from));
        }
        let archive = self.network.operators.iter().find(|spec| spec.inputs.contains(input) && stores(&spec.name));
        if is_gone { Past::Gone(archive.map(|spec| spec.name.clone())) } else { Past::Ahead }
    }

    fn mappings(&self, input: &Input, prefixes: &Prefixes) -> Result<BTreeMap<String, Mapping>, Problem> {
        let parse = |Annotation { property, mapping, .. }: &Annotation| {
            let broken = |problem: Problem| {
                Problem::new(format!("in this stream's annotation of <{property}>: {}", problem.message))
            };
            Ok((property.clone(), Mapping::parse(mapping, prefixes).map_err(broken)?))
        };
        annotations_of(&self.network, self.catalogue, input).into_iter().map(parse).collect()
    }
}

/// A stream's own annotations, and those that it inherits for other properties.
pub fn annotations_of<'a>(
    network: &'a dsm_runtime::Network,
    catalogue: &Catalogue,
    stream: &'a Input,
) -> Vec<&'a Annotation> {
    let inherits = |spec: &&OperatorSpec| catalogue.get(&spec.kind).is_some_and(|kind| kind.keeps_annotations);
    let parent = |input: &&Input| network.operator(&input.from).filter(inherits)?.inputs.first();
    let mut found = Vec::<&Annotation>::new();
    for input in std::iter::successors(Some(stream), parent).take(network.operators.len() + 1) {
        for annotation in
            network.annotations.iter().filter(|known| known.from == input.from && known.output == input.output)
        {
            found.extend(found.iter().all(|known| known.property != annotation.property).then_some(annotation));
        }
    }
    found
}
