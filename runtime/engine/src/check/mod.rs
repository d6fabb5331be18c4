//! The one checker of networks. It serves `dsm check`, the mDSL compiler and the manager alike.
//! Its only I/O is that of plans which read a script, and the loading of shared resources.

mod args;
mod connections;
mod constants;
mod functions;
mod lineage;
mod order;
mod params;
mod resources;
mod texts;

pub use args::{Args, Definition, Snippet};
pub use connections::connection_options;
pub(crate) use constants::qualified;
pub use resources::ResourceArgs;
pub(crate) use texts::{Text, Texts};

use crate::contract::plan::{Body, rejects_schema, status_schema};
use crate::contract::resource::Resources;
use crate::expr::{Compiler, Declared, parse_declaration};
use crate::state::Version;
use crate::{Catalogue, Declaration, Input, Network, OperatorSpec, Place, Plan, Problem, Schema, Services, Subject};
use crate::{ProblemKind, Properties, SourceOutput, StateScope};
use constants::{Environment, Variables};
use lineage::Lineage;
use std::collections::{BTreeMap, HashMap, HashSet};

/// The most operators in a network.
pub const MAX_OPERATORS: usize = 4096;
/// The most batches in a queue.
const MAX_QUEUE: usize = 65_536;

/// What a check is for.
#[derive(Clone, Default)]
pub struct CheckOptions {
    /// The network is about to run, so `env()` is read, and a variable that is not set is an error.
    pub starting: bool,
    /// The past is replayed, in a run that read these variables. Each is read again, and is null if it is not set now.
    pub recalled: Option<Vec<String>>,
    /// An operator that lacks inputs is no error. It lies dormant, with all that it feeds.
    pub allow_dormant: bool,
    /// The network is to be simulated, so its resources must open no connection.
    pub simulated: bool,
    /// What the operators share.
    pub services: Services,
}

impl CheckOptions {
    fn environment(&self) -> Environment<'_> {
        match &self.recalled {
            Some(names) => Environment::Recalled(names),
            None if self.starting => Environment::Read,
            None => Environment::Unread,
        }
    }
}

/// An operator that passed.
pub(crate) struct Planned {
    pub name: String,
    pub plan: Plan,
    pub inputs: Vec<Input>,
    pub input_schemas: Vec<Schema>,
    /// What its state depends on. It may hold secrets, so it is compared and never shown.
    pub fingerprint: String,
    /// A checksum of the part of that which lies outside the description, such as a script.
    pub outside: u32,
    pub version: Version,
    pub max_keys: Option<usize>,
    /// It is a source that precedes all time.
    pub lookup_table: bool,
    /// It is the gate before the users of a shared resource, or stands behind that gate.
    pub takes_turns: bool,
    /// The manager fills these two in, once it has added its own nodes.
    pub timeline: crate::Timeline,
    pub live_inputs: Vec<bool>,
}

/// The outcome of a check.
#[derive(Default)]
pub struct Checked {
    /// Errors and warnings. An operator whose input is in error is not checked, so none is an echo of another.
    pub problems: Vec<Problem>,
    /// The files that plans read, or tried to, and those of lookup tables. They are part of the program.
    pub files: Vec<std::path::PathBuf>,
    /// The texts of those that are scripts.
    pub(crate) scripts: crate::past::era::Scripts,
    /// What lists the files of each lookup table that is a glob.
    pub globs: Vec<crate::FileLister>,
    /// What the network's plugins declare.
    pub plugins: Vec<crate::Declaration>,
    /// Producers come before their consumers.
    pub(crate) planned: Vec<Planned>,
    pub(crate) dormant: HashSet<String>,
    pub(crate) resources: Resources,
    /// The values that `env()` gave, each with its variable's name.
    pub(crate) secrets: BTreeMap<String, crate::Secret>,
    outputs: HashMap<String, Outputs>,
}

struct Outputs {
    schemas: Vec<Schema>,
    of_source: bool,
    properties: Properties,
    lineage: Lineage,
}

impl Checked {
    /// Whether there is no error.
    pub fn is_ok(&self) -> bool {
        self.problems.iter().all(|problem| problem.warning)
    }

    /// The shared resource of this type, or what one offers as its [interface](crate::Resource::interface).
    pub fn resource<T: std::any::Any>(&self) -> Option<&T> {
        self.resources.get()
    }

    /// What an operator that passed says about itself.
    pub fn properties(&self, name: &str) -> Option<&Properties> {
        self.planned.iter().find(|node| node.name == name).map(|node| &node.plan.properties)
    }

    /// The fields of an operator's outputs that say whose tuple it is: those of a `by:`, and those from a topic, a key or a file's name.
    pub fn keys(&self, name: &str) -> &[String] {
        self.outputs.get(name).map_or(&[], |outputs| &outputs.lineage.keys)
    }

    /// Whether an operator is a source that runs on the arrival clock.
    pub fn is_live(&self, name: &str) -> bool {
        let is_live = |node: &Planned| matches!(node.plan.body, Body::Source(_, admission) if admission.live);
        self.planned.iter().any(|node| node.name == name && is_live(node))
    }

    /// The operators that passed, producers first.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.planned.iter().map(|node| node.name.as_str())
    }

    /// Whether an operator writes a file, or stores its tuples.
    pub fn writes_file(&self, name: &str) -> bool {
        let writes = |plan: &Plan| matches!(&plan.body, Body::Sink(sink) if sink.file().is_some());
        self.planned
            .iter()
            .any(|node| node.name == name && (node.plan.properties.stores.is_some() || writes(&node.plan)))
    }

    /// What hides the values that `env()` gave in a text.
    pub fn redactor(&self) -> impl Fn(&str) -> String + use<> {
        let secrets = self.secrets.clone();
        move |text| crate::report::redact(text, &secrets)
    }

    /// The schemas of an operator's outputs, if they could be worked out.
    pub fn outputs(&self, name: &str) -> Option<&[Schema]> {
        self.outputs.get(name).map(|outputs| outputs.schemas.as_slice())
    }
}

/// Checks a network, infers the schema of every stream, and reports as many problems as it can.
pub fn check(network: &Network, catalogue: &Catalogue, options: &CheckOptions) -> Checked {
    let mut checked = Checked::default();
    if network.operators.len() > MAX_OPERATORS {
        checked.problems.push(Problem::new(format!("a network can have at most {MAX_OPERATORS} operators")));
        return checked;
    }
    let catalogue = match catalogue.with_plugins(network) {
        Ok(catalogue) => catalogue,
        Err(problem) => return Checked { problems: vec![problem], ..checked },
    };
    checked.plugins = catalogue.iter().filter(|declaration| declaration.plugin.is_some()).cloned().collect();
    checked.files.extend_from_slice(&network.plugins);
    let variables = Variables::resolve(network, options.environment(), &mut checked.problems);
    connections::check(network, &catalogue, &variables, &mut checked.problems);
    resources::load(network, &catalogue, &variables, options, &mut checked);
    for spec in order::producers_first(network, &mut checked.problems) {
        let mut problems = Vec::new();
        if let Err(problem) = check_operator(spec, &catalogue, &variables, options, &mut checked, &mut problems) {
            problems.push(problem);
        }
        checked
            .problems
            .extend(problems.into_iter().map(|problem| problem.about(Subject::Operator(spec.name.clone()))));
    }
    if checked.problems.iter().any(|problem| !problem.warning && problem.kind != ProblemKind::Echo) {
        checked.problems.retain(|problem| problem.kind != ProblemKind::Echo);
    }
    mark_lookup_tables(&mut checked.planned);
    for node in checked.planned.iter().filter(|node| node.lookup_table) {
        if let Body::Source(source, _) = &node.plan.body {
            checked.files.extend(source.files().into_iter().filter(|path| path.is_file()));
            checked.globs.extend(source.file_lister());
        }
    }
    checked.secrets = variables.into_secrets();
    for problem in &mut checked.problems {
        problem.message = crate::report::redact(&problem.message, &checked.secrets);
        problem.hint = problem.hint.as_ref().map(|hint| crate::report::redact(hint, &checked.secrets));
    }
    checked
}

/// Lends the compiler of one package's expressions, for text that belongs to no operator. `env()` is null there.
pub fn with_compiler<T>(network: &Network, package: &str, work: impl FnOnce(Compiler<'_>) -> T) -> T {
    let variables = Variables::resolve(network, Environment::Unread, &mut Vec::new());
    work(Compiler(&variables.of_package(package)))
}

fn check_operator(
    spec: &OperatorSpec,
    catalogue: &Catalogue,
    variables: &Variables<'_>,
    options: &CheckOptions,
    checked: &mut Checked,
    problems: &mut Vec<Problem>,
) -> Result<(), Problem> {
    let declaration = catalogue.find(&spec.kind)?;
    let declared = parse_declared(spec, problems);
    let declared_well = problems.is_empty();
    let constants = variables.of_package(&spec.package);
    let mut values = params::read(spec, declaration, &constants, problems);
    let is_location_implied = connections::imply(spec, declaration, &constants, &mut values, problems);
    let mut inherited = connections::inherit(spec, declaration, &constants, &mut values, problems);
    inherited.extend(is_location_implied.then(|| connections::LOCATION.into()));
    if let (true, 0, Some(fields)) = (declared_well, *declaration.inputs.end(), declared.get(&0)) {
        // Whatever else is wrong with a source, its consumers can be checked.
        checked.outputs.insert(
            spec.name.clone(),
            Outputs {
                schemas: vec![args::declared_schema(fields)?],
                of_source: true,
                properties: Properties::default(),
                lineage: Lineage::default(),
            },
        );
    }
    let lacks_inputs = spec.inputs.len() < *declaration.inputs.start();
    if options.allow_dormant && (lacks_inputs || spec.inputs.iter().any(|input| checked.dormant.contains(&input.from)))
    {
        checked.dormant.insert(spec.name.clone());
        return Ok(());
    }
    let Some((mut inputs, mut input_schemas)) = resolve_inputs(spec, declaration, checked)? else { return Ok(()) };
    if !problems.is_empty() {
        return Ok(());
    }

    let mut args = Args::new(spec, &input_schemas, values, &declared, &constants, &options.services);
    let producer = |input: &Input| &checked.outputs[&input.from].properties;
    let lineages: Vec<&Lineage> = inputs.iter().map(|input| &checked.outputs[&input.from].lineage).collect();
    args.input_keys = lineages.first().map(|lineage| lineage.keys.clone()).unwrap_or_default();
    args.inherited = inherited;
    args.is_replayed = options.recalled.is_some();
    args.resources = checked.resources.clone();
    args.input_store = inputs.first().and_then(|input| producer(input).stores.clone());
    args.takes_actions =
        !inputs.is_empty() && inputs.iter().all(|input| producer(input).actions.contains(&input.output));
    let max_keys =
        declaration.parameter("max_keys").map(|_| args.count("max_keys", 1..=1 << 30)).transpose()?.flatten();
    let plan = (declaration.planner)(&args);
    problems.extend(args.take_problems());
    checked.files.extend(args.files.take());
    checked.scripts.extend(args.scripts.take());
    let mut plan = plan?;
    let of_source = matches!(plan.body, Body::Source(..));
    if !of_source || !inputs.is_empty() {
        check_declared(&declared, &plan.outputs, problems);
    }
    if args.takes_actions && !of_source && plan.properties.timing == crate::Timing::Ignores {
        plan.properties.actions = (0..plan.outputs.len()).collect();
    }
    plan.properties.key = args.snippets("by").iter().filter_map(|by| by.ast.as_name()).map(String::from).collect();
    let own_fields = declared.get(&0).map_or(&[][..], Vec::as_slice);
    let lineage = Lineage::of(&spec.name, &plan, own_fields, &lineages, args.awaits_env());
    problems.extend(Lineage::warning(&plan, &lineages));
    let outputs = Outputs { schemas: plan.outputs.clone(), of_source, properties: plan.properties.clone(), lineage };
    checked.outputs.insert(spec.name.clone(), outputs);
    let named_fields_only = plan.properties.state_scope == StateScope::NamedFields;
    let mut fingerprint = format!("{} {}", declaration.name, args.fingerprint(named_fields_only));
    let spanless_fields: Vec<Declared> = own_fields.iter().map(Declared::without_spans).collect();
    if of_source && inputs.is_empty() {
        fingerprint += &format!("{spanless_fields:?}");
    }
    fingerprint += &format!("{:?}", plan.outputs.iter().filter(|_| !named_fields_only).collect::<Vec<_>>());
    if plan.properties.late_policy == crate::LatePolicy::NewestOfKey && plan.keys.is_empty() {
        plan.keys = args.keys()?;
    }
    if let Some(basis) = plan.properties.adapts.as_mut().filter(|_| of_source) {
        let stamp = spanless_fields.iter().find(|field| field.name == "ts");
        *basis = format!("{} {} {stamp:?} {basis}", declaration.name, args.fingerprint(true));
    } else if let Some(basis) = &mut plan.properties.adapts {
        let keys = args.keys()?;
        let key: Vec<_> = keys.iter().take(1).flat_map(|key| key.fields()).map(|it| (&it.name, it.ty)).collect();
        *basis = format!("{} {key:?} {basis}", declaration.name);
    }
    let outside = args.outside.get();
    if of_source {
        plan.properties.follows = inputs.drain(..).next().map(|input| input.from);
        input_schemas.clear();
    }
    checked.planned.push(Planned {
        name: spec.name.clone(),
        plan,
        inputs,
        input_schemas,
        fingerprint,
        outside,
        version: declaration.state_version,
        max_keys,
        lookup_table: false,
        takes_turns: false,
        timeline: Default::default(),
        live_inputs: Vec::new(),
    });
    Ok(())
}

fn parse_declared(spec: &OperatorSpec, problems: &mut Vec<Problem>) -> BTreeMap<usize, Vec<Declared>> {
    let mut declared = BTreeMap::<usize, Vec<Declared>>::new();
    for (&output, texts) in &spec.declared {
        let (fields, mut names) = (declared.entry(output).or_default(), HashSet::new());
        for (index, text) in texts.iter().enumerate() {
            let field = parse_declaration(text).and_then(|field| match field.name.as_str() {
                "ts" if field.ty != crate::Type::Time => {
                    Err(Problem::new("`ts` is the tuple's time, so its type is `time`"))
                }
                name if !names.insert(name.to_string()) => {
                    Err(Problem::new(format!("the field `{name}` is declared twice")))
                }
                _ => Ok(field),
            });
            match field {
                Ok(field) => fields.push(field),
                Err(problem) => problems.push(problem.within(&Place::Declared(output, index))),
            }
        }
    }
    declared
}

/// An operator's inputs, and their schemas.
type Links = (Vec<Input>, Vec<Schema>);

/// None if a producer is in error.
fn resolve_inputs(spec: &OperatorSpec, declaration: &Declaration, checked: &Checked) -> Result<Option<Links>, Problem> {
    if !declaration.inputs.contains(&spec.inputs.len()) {
        let wanted = match (*declaration.inputs.start(), *declaration.inputs.end()) {
            (0, 0) => "no input".into(),
            (1, 1) => "one input".into(),
            (least, _) if spec.inputs.len() < least => {
                format!("at least {least} input{}", if least == 1 { "" } else { "s" })
            }
            (_, most) => format!("at most {most} input{}", if most == 1 { "" } else { "s" }),
        };
        return Err(Problem::new(format!("`{}` takes {wanted}, but has {}", spec.kind, spec.inputs.len())));
    }
    let (mut inputs, mut schemas) = (spec.inputs.clone(), Vec::new());
    for (index, input) in inputs.iter_mut().enumerate() {
        let Some(outputs) = checked.outputs.get(&input.from) else { return Ok(None) };
        let fail = |message: String| Err(Problem::new(message).within(&Place::Input(index)));
        if input.queue.is_some_and(|capacity| !(1..=MAX_QUEUE).contains(&capacity)) {
            return fail(format!("a queue holds from 1 to {MAX_QUEUE} batches"));
        }
        match outputs.schemas.get(input.output) {
            _ if declaration.reads != SourceOutput::Tuples && !outputs.of_source => {
                return fail(format!("`{}` takes a source, and `{}` is not one", spec.kind, input.from));
            }
            _ if declaration.reads != SourceOutput::Tuples => {
                input.output = declaration.reads as usize;
                schemas.push(if declaration.reads == SourceOutput::Status {
                    status_schema()
                } else {
                    rejects_schema()
                });
            }
            Some(schema) => schemas.push(schema.clone()),
            None if outputs.schemas.is_empty() => return fail(format!("`{}` has no output", input.from)),
            None => return fail(format!("`{}` has no output number {}", input.from, input.output + 1)),
        }
    }
    Ok(Some((inputs, schemas)))
}

/// A declaration on a derived stream asks that those fields be there.
fn check_declared(declared: &BTreeMap<usize, Vec<Declared>>, outputs: &[Schema], problems: &mut Vec<Problem>) {
    for (&output, fields) in declared {
        let Some(schema) = outputs.get(output) else {
            problems.push(Problem::new(format!(
                "fields are declared for output number {}, which it does not have",
                output + 1
            )));
            continue;
        };
        for (index, Declared { name, ty, .. }) in fields.iter().enumerate() {
            let problem = match schema.find(name).map(|index| schema.fields()[index].ty) {
                Ok(found) if found == *ty => continue,
                Ok(found) => Problem::new(format!(
                    "`{name}` is declared as {}, but here it is {}",
                    ty.with_article(),
                    found.with_article()
                )),
                Err(mut problem) => {
                    problem.message = format!("the declared field `{name}` is not in this stream");
                    problem
                }
            };
            problems.push(problem.within(&Place::Declared(output, index)));
        }
    }
}

/// A file without `ts` is a lookup table if what it holds reaches a side input.
fn mark_lookup_tables(planned: &mut [Planned]) {
    let mut feeds_a_side = HashSet::new();
    for node in planned.iter_mut().rev() {
        let feeds = feeds_a_side.contains(&node.name);
        let inputs =
            node.inputs.iter().enumerate().filter(|(index, _)| feeds || node.plan.properties.sides.contains(index));
        feeds_a_side.extend(inputs.map(|(_, input)| input.from.clone()));
        node.lookup_table =
            feeds && matches!(node.plan.body, Body::Source(_, admission) if admission.file && !admission.stamped);
        if node.lookup_table {
            node.fingerprint += " lookup table";
            node.plan.properties.adapts = None;
        }
    }
}
