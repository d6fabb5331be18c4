//! Operators' declarations: the one place that the checker, the front ends, the help and the manual read.

use crate::simulation::StandIn;
use crate::state::{Upgrade, Version};
use crate::{Args, Plan, Problem, ResourceLoader};
use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock};

/// The option by which a user says that an operator is meant for each partition of its input. Every kind takes it, and
/// no plan sees it, so it is no part of a fingerprint.
pub const PER_PARTITION: &str = "per_partition";

static MARK: LazyLock<Parameter> =
    LazyLock::new(|| Parameter::new(PER_PARTITION, Kind::Bool, "Lets `--group` run it once for each partition."));

/// What a parameter holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// One expression, which the operator compiles or interprets.
    Expr,
    /// Any number of expressions.
    Exprs,
    /// Any number of `name = expression`. In mDSL these are the call's definitions, and also its bare names if the
    /// parameter is positional.
    Definitions,
    /// A field's name, or a list of them.
    Names,
    /// The text between the braces of a `{ … }` body, which the operator parses.
    Body,
    /// A constant string.
    Text,
    /// A constant file, `-` or location. A relative file is resolved against the package's directory.
    Path,
    /// A constant bool.
    Bool,
    /// A constant int.
    Int,
    /// A constant number.
    Float,
    /// A constant duration.
    Duration,
    /// A constant duration, or the word `never`, bare or quoted. [`Args::duration_or_never`] reads it.
    DurationOrNever,
    /// A constant time.
    Time,
    /// One of these words, bare or quoted.
    Word(&'static [&'static str]),
}

impl Kind {
    /// The word that [`DurationOrNever`](Self::DurationOrNever) takes.
    pub const NEVER: &'static str = "never";

    /// Whether it takes any number of items.
    pub fn is_list(self) -> bool {
        matches!(self, Self::Exprs | Self::Definitions | Self::Names)
    }

    /// Whether it is worked out once, rather than held as source text.
    pub fn is_constant(self) -> bool {
        !matches!(self, Self::Expr | Self::Exprs | Self::Definitions | Self::Names | Self::Body)
    }

    /// A few words for help texts.
    pub fn describe(self) -> String {
        let words = match self {
            Self::Expr => "expression",
            Self::Exprs => "expressions",
            Self::Definitions => "name = expression, …",
            Self::Names => "field or [fields]",
            Self::Body => "{ … }",
            Self::Text => "string",
            Self::Path => "path",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Float => "float",
            Self::Duration => "duration",
            Self::DurationOrNever => "duration or never",
            Self::Time => "time",
            Self::Word(words) => return words.join(", "),
        };
        words.into()
    }
}

/// What a parameter has to do with its operator's inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Nothing.
    Value,
    /// In mDSL its value may be a stream, which then becomes the last input and leaves the parameter unset.
    ValueOrInput,
    /// mDSL fills it with the inputs' names as the call spells them, if the operators behind them have other names.
    InputNames,
    /// Nothing, and it is a body in another language than mDSL, whose names mDSL leaves alone.
    ForeignBody,
    /// Nothing, and its text names classes of an ontology. In mDSL, a positional one may be a prefixed name such as
    /// `brick:AHU`, and definitions may be written as options.
    Classes,
}

/// One parameter of an operator.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Its name: `name:` in mDSL, the key in Lua.
    pub name: String,
    /// What it holds.
    pub kind: Kind,
    /// One sentence.
    pub help: String,
    /// Whether mDSL gives it by position. Positions follow the order of declaration, and a list takes all that are left.
    pub positional: bool,
    /// Whether it must be given.
    pub required: bool,
    /// Whether a checkpoint leaves out its value.
    pub secret: bool,
    /// The source text of its value when it is not given.
    pub default: Option<String>,
    /// What it has to do with the operator's inputs.
    pub role: Role,
    /// The heading of the first [`ParameterGroup`] that has it.
    pub group: Option<String>,
}

impl Parameter {
    /// An optional, named parameter.
    pub fn new(name: &str, kind: Kind, help: &str) -> Self {
        Self {
            name: name.into(),
            kind,
            help: help.into(),
            positional: false,
            required: false,
            secret: false,
            default: None,
            role: Role::Value,
            group: None,
        }
    }

    /// Lets mDSL give it by position.
    pub fn positional(self) -> Self {
        Self { positional: true, ..self }
    }

    /// Ties it to the inputs.
    pub fn role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    /// Says that it is a body in another language than mDSL.
    pub fn foreign(self) -> Self {
        self.role(Role::ForeignBody)
    }

    /// Demands it.
    pub fn required(self) -> Self {
        Self { required: true, ..self }
    }

    /// Keeps its value out of checkpoints. A `password` or a `token` is always kept out.
    pub fn secret(self) -> Self {
        Self { secret: true, ..self }
    }

    /// Gives it a default, as source text.
    pub fn default(self, text: &str) -> Self {
        Self { default: Some(text.into()), ..self }
    }
}

/// Parameters that the help shows together, such as those of one protocol. Several groups can have the same parameter,
/// each with its own help.
#[derive(Clone, Debug)]
pub struct ParameterGroup {
    /// A few words.
    pub heading: String,
    /// What the help says before the parameters, in Markdown.
    pub details: String,
    /// Its parameters.
    pub parameters: Vec<Parameter>,
}

/// The outputs of a source, in their order. Users can link only to the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceOutput {
    /// What it has read.
    Tuples,
    /// The changes of `connected`.
    Status,
    /// The records that it has [rejected](crate::Intake::reject).
    Rejects,
}

type Planner<T = Plan> = Arc<dyn Fn(&Args<'_>) -> Result<T, Problem> + Send + Sync>;

/// A kind of operator: its name, parameters and help, and the rule from its arguments to a [`Plan`].
#[derive(Clone)]
pub struct Declaration {
    /// Its name in mDSL and Lua.
    pub name: String,
    /// Other names for it.
    pub aliases: Vec<String>,
    /// One line on what it does.
    pub summary: String,
    /// More on what it does, in Markdown.
    pub details: String,
    /// mDSL statements that use it.
    pub example: String,
    /// Its parameters.
    pub parameters: Vec<Parameter>,
    /// How the help divides those of its parameters that have a group.
    pub groups: Vec<ParameterGroup>,
    /// How many inputs it takes.
    pub inputs: RangeInclusive<usize>,
    /// What it reads of its input. For anything but tuples, that must be a source.
    pub reads: SourceOutput,
    /// Whether its output has the annotations of its first input.
    pub keeps_annotations: bool,
    /// The connection or variable that is its `location` where a call gives none.
    pub usual_connection: Option<&'static str>,
    /// The library that declares it; none for a built-in.
    pub plugin: Option<std::path::PathBuf>,
    pub(crate) state_version: Version,
    pub(crate) planner: Planner,
    pub(crate) stand_in: Option<Planner<StandIn>>,
}

impl Declaration {
    /// An operator with one input. `plan` checks the arguments and does no I/O, except to read a script of bounded
    /// size, which it notes with [`Args::reads_file`].
    pub fn new(
        name: &str,
        summary: &str,
        plan: impl Fn(&Args<'_>) -> Result<Plan, Problem> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.into(),
            aliases: Vec::new(),
            summary: summary.into(),
            details: String::new(),
            example: String::new(),
            parameters: Vec::new(),
            groups: Vec::new(),
            inputs: 1..=1,
            reads: SourceOutput::Tuples,
            keeps_annotations: false,
            usual_connection: None,
            plugin: None,
            state_version: Version::default(),
            planner: Arc::new(plan),
            stand_in: None,
        }
    }

    /// Adds another name.
    pub fn alias(mut self, name: &str) -> Self {
        self.aliases.push(name.into());
        self
    }

    /// Says that the layout of its saved state has changed since version 1, and how to read the earlier ones.
    pub fn state_version(self, number: u32, upgrade: Upgrade) -> Self {
        Self { state_version: Version { number, upgrade }, ..self }
    }

    /// The version of the state that it saves.
    pub fn saves_version(&self) -> u32 {
        self.state_version.number
    }

    /// Says that its output has the annotations of its first input, since it gives only tuples of that input, unchanged.
    pub fn keeping_annotations(self) -> Self {
        Self { keeps_annotations: true, ..self }
    }

    /// Sets the longer help.
    #[inline(always)]
    pub fn details(self, text: &str) -> Self {
        Self { details: long_help(text).into(), ..self }
    }

    /// Sets the example.
    pub fn example(self, text: &str) -> Self {
        Self { example: text.into(), ..self }
    }

    /// Sets how many inputs it takes.
    pub fn inputs(self, inputs: RangeInclusive<usize>) -> Self {
        Self { inputs, ..self }
    }

    /// Says what takes its place in a simulation, once its plan has passed. An operator with side effects needs this.
    pub fn stand_in(self, make: impl Fn(&Args<'_>) -> Result<StandIn, Problem> + Send + Sync + 'static) -> Self {
        Self { stand_in: Some(Arc::new(make)), ..self }
    }

    /// Adds a parameter.
    pub fn with(mut self, parameter: Parameter) -> Self {
        self.parameters.push(parameter);
        self
    }

    /// Adds a group, and those of its parameters that no earlier group has added.
    pub fn with_group(mut self, heading: &str, details: &str, parameters: Vec<Parameter>) -> Self {
        for parameter in &parameters {
            if self.parameter(&parameter.name).is_none() {
                self.parameters.push(Parameter { group: Some(heading.into()), ..parameter.clone() });
            }
            if let Some(declared) = self.parameters.iter_mut().find(|it| it.name == parameter.name) {
                declared.secret |= parameter.secret;
            }
        }
        self.groups.push(ParameterGroup { heading: heading.into(), details: details.into(), parameters });
        self
    }

    /// Adds several parameters.
    pub fn with_all(self, parameters: impl IntoIterator<Item = Parameter>) -> Self {
        parameters.into_iter().fold(self, Self::with)
    }

    /// Adds `by:`, which [`Args::key`] reads, and `max_keys:`, which the runtime enforces.
    pub fn keyed(self) -> Self {
        let limit = "The most keys to keep. Past it, the key unused for longest is dropped, counted and warned about. \
                     By default only `--memory` limits them.";
        self.with(Parameter::new("by", Kind::Names, "Keeps separate state for each value of these fields."))
            .with(Parameter::new("max_keys", Kind::Int, limit))
    }

    /// The parameter of this name, which may be [`PER_PARTITION`].
    pub fn parameter(&self, name: &str) -> Option<&Parameter> {
        self.parameters.iter().chain([&*MARK]).find(|parameter| parameter.name == name)
    }
}

/// The kinds of operator that a network can use.
#[derive(Clone, Default)]
pub struct Catalogue {
    kinds: Vec<Arc<Declaration>>,
    /// The kinds that this build lacks, each with the cargo feature that has it.
    left_out: Vec<(&'static str, &'static str)>,
    pub(crate) loaders: Vec<Arc<dyn ResourceLoader>>,
}

/// A text that only `dsm help` and editors show. With the feature `no-tools` it is empty, and takes no room in the program.
#[inline(always)]
pub fn long_help(text: &str) -> &str {
    if cfg!(feature = "no-tools") { "" } else { text }
}

/// The error for something that only a build with this cargo feature has.
pub fn needs_feature(what: &str, feature: &str) -> Problem {
    Problem::new(format!("{what} needs the feature `{feature}`, which this build of dsm lacks"))
        .hint(format!("build it with `--features {feature}`"))
}

impl Catalogue {
    /// Adds a kind, in place of any of the same name.
    pub fn add(&mut self, declaration: Declaration) {
        self.kinds.retain(|known| known.name != declaration.name);
        self.kinds.push(Arc::new(declaration));
    }

    /// Notes kinds that only a build with this cargo feature has, so that an error can say so.
    pub fn leave_out(&mut self, kinds: &[&'static str], feature: &'static str) {
        self.left_out.extend(kinds.iter().map(|&kind| (kind, feature)));
    }

    /// Adds a kind of shared resource.
    pub fn add_resource(&mut self, loader: impl ResourceLoader + 'static) {
        self.loaders.push(Arc::new(loader));
    }

    /// The kind with this name or alias.
    pub fn get(&self, name: &str) -> Option<&Declaration> {
        self.iter().find(|known| known.name == name || known.aliases.iter().any(|alias| alias == name))
    }

    /// The kind with this name or alias, or an error that suggests the name meant.
    pub fn find(&self, name: &str) -> Result<&Declaration, Problem> {
        let names = self.iter().flat_map(|known| std::iter::once(&known.name).chain(&known.aliases));
        self.get(name).ok_or_else(|| self.lacks(name).unwrap_or_else(|| Problem::unknown("operator", name, names)))
    }

    /// The feature that is needed, if this build leaves out a kind of this name.
    pub fn lacks(&self, name: &str) -> Option<Problem> {
        let (_, feature) = self.left_out.iter().find(|(kind, _)| *kind == name)?;
        Some(needs_feature(&format!("`{name}`"), feature))
    }

    /// Every kind, in the order added.
    pub fn iter(&self) -> impl Iterator<Item = &Declaration> {
        self.kinds.iter().map(Arc::as_ref)
    }
}

impl Extend<Declaration> for Catalogue {
    fn extend<I: IntoIterator<Item = Declaration>>(&mut self, declarations: I) {
        declarations.into_iter().for_each(|declaration| self.add(declaration));
    }
}

impl FromIterator<Declaration> for Catalogue {
    fn from_iter<I: IntoIterator<Item = Declaration>>(declarations: I) -> Self {
        let mut catalogue = Self::default();
        catalogue.extend(declarations);
        catalogue
    }
}
