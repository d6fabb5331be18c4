//! An operator's arguments, as its declaration's rule sees them.

use super::constants::{PackageConstants, unknown_zone};
use super::params::Read;
use crate::contract::resource::Resources;
use crate::expr::{Ast, Compiler, Constants, Declared, Expr, Length, Scope};
use crate::past::era::{RecalledScripts, Scripts};
use crate::tuple::Key;
use crate::{
    Clauses, Field, Kind, OperatorSpec, Place, Problem, ProblemKind, Schema, Services, Span, Type, Value, time,
};
use jiff::tz::TimeZone;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

/// A parsed expression, and the parameter that holds it.
#[derive(Clone, Debug)]
pub struct Snippet {
    /// The expression.
    pub ast: Ast,
    /// The parameter.
    pub place: Place,
}

impl Snippet {
    /// Points a problem at this expression, unless it points at a part of it.
    pub fn blame(&self, problem: Problem) -> Problem {
        problem.at(&self.ast.span).within(&self.place)
    }

    /// A part of this expression.
    pub fn part(&self, ast: &Ast) -> Snippet {
        Snippet { ast: ast.clone(), place: self.place.clone() }
    }
}

/// `name = expression`.
#[derive(Clone, Debug)]
pub struct Definition {
    /// The field that it defines.
    pub name: String,
    /// Where the name stands.
    pub name_span: Span,
    /// It is a name alone, short for `name = name`.
    pub bare: bool,
    /// The expression.
    pub value: Snippet,
}

impl Definition {
    /// Points a problem at the name.
    pub fn blame(&self, problem: Problem) -> Problem {
        problem.at(&self.name_span).within(&self.value.place)
    }
}

/// The inputs and parameters of one operator. Each parameter has been read as its kind, with its default.
///
/// A getter gives none for a parameter that is absent, or whose value waits for `env()` because the network is only being
/// checked.
pub struct Args<'a> {
    spec: &'a OperatorSpec,
    inputs: &'a [Schema],
    values: BTreeMap<String, Read>,
    /// What the fingerprint has for parameters that are not given.
    assumed: RefCell<BTreeMap<String, Read>>,
    declared: &'a BTreeMap<usize, Vec<Declared>>,
    constants: &'a PackageConstants<'a>,
    services: &'a Services,
    problems: RefCell<Vec<Problem>>,
    /// The options that its connection gives.
    pub(super) inherited: Vec<String>,
    pub(super) files: RefCell<Vec<PathBuf>>,
    pub(super) scripts: RefCell<Scripts>,
    pub(super) outside: Cell<u32>,
    pub(super) resources: Resources,
    pub(super) input_store: Option<PathBuf>,
    pub(super) input_keys: Vec<String>,
    pub(super) takes_actions: bool,
    pub(super) is_replayed: bool,
}

impl<'a> Args<'a> {
    pub(super) fn new(
        spec: &'a OperatorSpec,
        inputs: &'a [Schema],
        values: BTreeMap<String, Read>,
        declared: &'a BTreeMap<usize, Vec<Declared>>,
        constants: &'a PackageConstants<'a>,
        services: &'a Services,
    ) -> Self {
        Self {
            spec,
            inputs,
            values,
            declared,
            constants,
            services,
            assumed: RefCell::default(),
            problems: RefCell::default(),
            inherited: Vec::new(),
            files: RefCell::default(),
            scripts: RefCell::default(),
            outside: Cell::new(0),
            resources: Resources::default(),
            input_store: None,
            input_keys: Vec::new(),
            takes_actions: false,
            is_replayed: false,
        }
    }

    /// The operator's name.
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// The schemas of its inputs; as many as its declaration allows.
    pub fn inputs(&self) -> &[Schema] {
        self.inputs
    }

    /// The schema of its first input.
    pub fn input(&self) -> &Schema {
        &self.inputs[0]
    }

    /// The name of the operator that feeds this input.
    pub fn input_name(&self, input: usize) -> &str {
        &self.spec.inputs[input].from
    }

    /// The file that stands for the place where its first input [`stores`](crate::Plan::stores) its tuples, if it does.
    pub fn input_store(&self) -> Option<&Path> {
        self.input_store.as_deref()
    }

    /// Whether all its inputs carry [`actions`](crate::Plan::actions), as they were made or through operators that ignore time.
    pub fn takes_actions(&self) -> bool {
        self.takes_actions
    }

    /// The fields declared for this output, if it is declared. A problem with one is placed by [`Place::Declared`].
    pub fn declared(&self, output: usize) -> Option<&[Declared]> {
        self.declared.get(&output).map(Vec::as_slice)
    }

    /// The type declared for a field of the first output.
    pub fn declared_type(&self, name: &str) -> Option<Type> {
        self.declared(0)?.iter().find(|field| field.name == name).map(|field| field.ty)
    }

    /// The schema of a source, which must be declared.
    pub fn source_schema(&self) -> Result<Schema, Problem> {
        let hint =
            "declare the fields, as in `stream reading { time ts; float value; }`, and write `reading s = in(…);`";
        let undeclared = || Problem::new("a source needs a stream type").of_kind(ProblemKind::Undeclared).hint(hint);
        declared_schema(self.declared(0).ok_or_else(undeclared)?)
    }

    /// The fields of the first input that say whose tuple it is: those of a `by:` above it, and those that its source takes
    /// from a topic, a key or a file's name.
    pub fn input_keys(&self) -> &[String] {
        &self.input_keys
    }

    /// The package's zone.
    pub fn zone(&self) -> TimeZone {
        self.constants.zone()
    }

    /// The zone that this text parameter names, or else the package's.
    pub fn zone_from(&self, name: &str) -> Result<TimeZone, Problem> {
        self.text(name).map_or_else(
            || Ok(self.zone()),
            |zone| time::zone(zone).ok_or_else(|| unknown_zone(zone).in_parameter(name)),
        )
    }

    /// What the network's operators share.
    pub fn services(&self) -> &Services {
        self.services
    }

    /// The shared resource of this type. None if it is in error.
    pub fn resource<T: crate::Resource>(&self) -> Option<&T> {
        self.resources.get()
    }

    /// The package's prefixes.
    pub fn prefixes(&self) -> BTreeMap<String, String> {
        self.constants.prefixes()
    }

    /// Whether the user gave this parameter, in the call or in its connection.
    pub fn is_given(&self, name: &str) -> bool {
        self.spec.params.contains_key(name) || self.inherited.iter().any(|option| option == name)
    }

    /// Says that the operator has the same state without this parameter as with this value for it.
    pub fn same_state_as(&self, name: &str, value: Value<'static>) {
        self.assumed.borrow_mut().insert(name.into(), Read::Constant(value));
    }

    /// Whether a value is null only because it waits for `env()`, while the network is only being checked.
    pub fn awaits_env(&self) -> bool {
        self.constants.unknown.get()
    }

    pub(crate) fn constant(&self, name: &str) -> Option<&Value<'static>> {
        if let Some(Read::Constant(value)) = self.values.get(name) { Some(value) } else { None }
    }

    /// A text, path, word or body.
    pub fn text(&self, name: &str) -> Option<&str> {
        if let Some(Read::Body(text)) = self.values.get(name) { Some(text) } else { self.constant(name)?.as_text() }
    }

    /// A bool; false if it is absent.
    pub fn flag(&self, name: &str) -> bool {
        self.constant(name).and_then(Value::as_bool) == Some(true)
    }

    /// An int, or the milliseconds of a time.
    pub fn int(&self, name: &str) -> Option<i64> {
        self.constant(name)?.as_int()
    }

    /// An int that must lie in this range.
    pub fn count(&self, name: &str, range: RangeInclusive<usize>) -> Result<Option<usize>, Problem> {
        let outside =
            || Problem::new(format!("`{name}` must be from {} to {}", range.start(), range.end())).in_parameter(name);
        self.int(name).map(|n| usize::try_from(n).ok().filter(|n| range.contains(n)).ok_or_else(outside)).transpose()
    }

    /// A float.
    pub fn float(&self, name: &str) -> Option<f64> {
        self.constant(name)?.as_float()
    }

    /// The milliseconds of a duration that must be at least `least`, and at most the span of all times.
    pub fn duration(&self, name: &str, least: i64) -> Result<Option<i64>, Problem> {
        match self.int(name) {
            Some(ms) if ms < least => {
                Err(Problem::new(format!("`{name}` must be at least {}", time::duration_text(least)))
                    .in_parameter(name))
            }
            ms => Ok(ms.map(|ms| ms.min(time::MAX - time::MIN))),
        }
    }

    /// As [`duration`](Self::duration), for a [`Kind::DurationOrNever`]. `never` gives [`i64::MAX`], which no duration does.
    pub fn duration_or_never(&self, name: &str, least: i64) -> Result<Option<i64>, Problem> {
        if self.text(name) == Some(Kind::NEVER) { Ok(Some(i64::MAX)) } else { self.duration(name, least) }
    }

    /// The expressions or names of a parameter.
    pub fn snippets(&self, name: &str) -> &[Snippet] {
        if let Some(Read::Snippets(snippets)) = self.values.get(name) { snippets } else { &[] }
    }

    /// The expression of a parameter.
    pub fn snippet(&self, name: &str) -> Option<&Snippet> {
        self.snippets(name).first()
    }

    /// The definitions of a parameter.
    pub fn definitions(&self, name: &str) -> &[Definition] {
        if let Some(Read::Definitions(definitions)) = self.values.get(name) { definitions } else { &[] }
    }

    /// The compiler of this package's expressions, for bodies and other special forms.
    pub fn compiler(&self) -> Compiler<'_> {
        Compiler(self.constants)
    }

    /// Compiles an expression; to this type, if one is given.
    pub fn compile(&self, snippet: &Snippet, ty: Option<Type>, scope: &mut dyn Scope) -> Result<Expr, Problem> {
        let compiler = self.compiler();
        let result = match ty {
            Some(ty) => compiler.compile_as(&snippet.ast, ty, scope),
            None => compiler.compile(&snippet.ast, scope),
        };
        for (name, span) in self.constants.shadowed.take() {
            let problem = Problem::new(format!("`{name}` is both a field and a variable; here it means the field"));
            self.report(snippet.blame(problem.at(&span).as_warning()));
        }
        if let Some(problem) = comparison_with_null(&snippet.ast) {
            self.report(snippet.blame(problem));
        }
        result.map_err(|problem| snippet.blame(problem))
    }

    /// Compiles a condition on the first input. An error is reported and the check goes on, since no schema depends on it.
    pub fn condition(&self, snippet: &Snippet) -> Expr {
        self.compile(snippet, Some(Type::Bool), &mut self.input()).unwrap_or_else(|problem| {
            self.report(problem);
            Expr::null()
        })
    }

    /// The parts of a condition on the first input, for [`explain`](crate::Operator::explain). Outside a replay there are none.
    pub fn clauses(&self, snippet: &Snippet) -> Clauses {
        if !self.is_replayed {
            return Clauses::default();
        }
        let clauses = Clauses::of(&snippet.ast, &self.source_of(&snippet.place), self.input(), self.compiler());
        self.constants.shadowed.take();
        clauses
    }

    /// An expression as it is written, on one line.
    pub fn written(&self, snippet: &Snippet) -> String {
        crate::contract::explain::excerpt(&self.source_of(&snippet.place), &snippet.ast)
    }

    fn source_of(&self, place: &Place) -> String {
        let Place::Parameter(name, index) = place else { return String::new() };
        let param = match self.spec.params.get(name) {
            Some(crate::Param::List(items)) => items.get(*index),
            single => single,
        };
        param.and_then(super::params::source_text).unwrap_or_default()
    }

    /// Compiles definitions, each to its field and its expression. One that is always null takes its declared type.
    pub fn define<'d>(
        &self,
        definitions: impl IntoIterator<Item = &'d Definition>,
        scope: &mut dyn Scope,
    ) -> Result<Vec<(Field, Expr)>, Problem> {
        let mut names = std::collections::HashSet::new();
        self.all(definitions.into_iter().map(|definition| {
            let name = &definition.name;
            if name == "ts" {
                return Err(definition.blame(
                    Problem::new("`ts` cannot be set, since it orders the stream").hint("give the field another name"),
                ));
            }
            if !names.insert(name) {
                return Err(definition.blame(Problem::new(format!("`{name}` is defined twice"))));
            }
            let expr = self.compile(&definition.value, None, scope)?;
            let declared = || self.declared_type(name);
            let untyped =
                || Problem::new(format!("the type of `{name}` cannot be told")).hint("convert it, as in `float(…)`");
            Ok((Field::new(name, expr.ty().or_else(declared).ok_or_else(|| definition.value.blame(untyped()))?), expr))
        }))
    }

    /// A constant length of time, which is in calendar units if it was written so.
    pub fn length(&self, snippet: &Snippet) -> Result<Option<Length>, Problem> {
        match self.constants.length(&snippet.ast) {
            Some(length) => Ok(Some(length)),
            None => Ok(self.compile(snippet, Some(Type::Duration), &mut ())?.eval(&()).as_int().map(Length::Fixed)),
        }
    }

    /// The position in `schema` of the field that a snippet names.
    pub fn field(&self, snippet: &Snippet, schema: &Schema) -> Result<usize, Problem> {
        let name = snippet.ast.as_name().ok_or_else(|| snippet.blame(Problem::new("expected the name of a field")))?;
        let index = schema.find(name).map_err(|problem| snippet.blame(problem))?;
        self.note(format!("{:?}", schema.fields()[index]));
        Ok(index)
    }

    /// The positions in `schema` of the fields that a parameter names, none twice.
    pub fn fields(&self, name: &str, schema: &Schema) -> Result<Vec<usize>, Problem> {
        let mut seen = std::collections::HashSet::new();
        self.all(self.snippets(name).iter().map(|snippet| {
            let index = self.field(snippet, schema)?;
            if seen.insert(index) { Ok(index) } else { Err(snippet.blame(Problem::new("this field is named twice"))) }
        }))
    }

    /// The `by:` key in this schema.
    pub fn key(&self, schema: &Schema) -> Result<Key, Problem> {
        let indexes = self.fields("by", schema)?;
        match indexes.iter().position(|&index| index == 0) {
            Some(at) => {
                Err(self.snippets("by")[at]
                    .blame(Problem::new("`ts` cannot be a key").hint("group by time with a window")))
            }
            None => Ok(Key::new(schema, indexes)),
        }
    }

    /// The `by:` key in each input. Its fields must be in all of them, with the same types.
    pub fn keys(&self) -> Result<Vec<Key>, Problem> {
        let mut keys: Vec<Key> = Vec::new();
        for (input, schema) in self.inputs.iter().enumerate() {
            let key = self.key(schema).map_err(|mut problem| {
                problem.message.extend((self.inputs.len() > 1).then(|| format!(" in `{}`", self.input_name(input))));
                problem
            })?;
            key.agrees_with(keys.first().unwrap_or(&key)).map_err(|problem| problem.within(&Place::Input(input)))?;
            keys.push(key);
        }
        Ok(keys)
    }

    /// Collects results. If some fail, all those are reported, so that one run shows them all.
    pub fn all<T>(&self, results: impl IntoIterator<Item = Result<T, Problem>>) -> Result<Vec<T>, Problem> {
        let (mut values, mut last) = (Vec::new(), None);
        for result in results {
            match result {
                Ok(value) => values.push(value),
                Err(problem) => last.replace(problem).into_iter().for_each(|earlier| self.report(earlier)),
            }
        }
        last.map_or(Ok(values), Err)
    }

    /// Reports a warning, or an error that need not stop the check of what follows.
    pub fn report(&self, problem: Problem) {
        self.problems.borrow_mut().push(problem);
    }

    /// Adds to what the operator's state depends on, such as the contents of a script.
    ///
    /// A checkpoint holds a checksum of these facts, so they must be worded alike in every release, and hold no secret.
    pub fn depends_on(&self, fact: String) {
        let mut sum = crc32fast::Hasher::new_with_initial(self.outside.get());
        sum.update(fact.as_bytes());
        self.outside.set(sum.finalize());
        self.note(fact);
    }

    /// As [`depends_on`](Self::depends_on), for what follows from the description.
    pub(crate) fn note(&self, fact: String) {
        self.constants.used.borrow_mut().insert(fact);
    }

    /// A path within a location, as in `sqlite://home.db`. A relative one starts at the package's directory.
    pub fn resolve_path(&self, path: &str) -> PathBuf {
        self.constants.resolve_path(path).into()
    }

    /// Notes a file that the plan reads; see [`Checked::files`](super::Checked::files).
    pub fn reads_file(&self, path: &Path) {
        self.files.borrow_mut().push(path.into());
    }

    /// The text of a script, which `read` gets from its file. The past keeps it, so a replay has the text of that time.
    pub fn script(&self, path: &Path, read: impl FnOnce(&Path) -> std::io::Result<String>) -> std::io::Result<String> {
        self.reads_file(path);
        let recalled = self.services.get::<RecalledScripts>().0.lock().get(path).cloned();
        let text = recalled.map_or_else(|| read(path), Ok)?;
        self.scripts.borrow_mut().insert(path.into(), text.clone());
        Ok(text)
    }

    /// Its parameters, with the variables and the types of the fields that have been read so far. It may hold secrets. It is
    /// for [`Plan::adapts_if_same`](crate::Plan::adapts_if_same).
    pub fn settings(&self) -> String {
        self.fingerprint(true)
    }

    pub(super) fn take_problems(&self) -> Vec<Problem> {
        self.problems.take()
    }

    /// Spans are left out, so that spacing and comments do not reset state. So is `max_keys`.
    ///
    /// Of a body, only the space around its lines is left out. So an operator that has a body and state must adapt.
    pub(super) fn fingerprint(&self, named_fields_only: bool) -> String {
        let zone = self.zone();
        let mut text = format!("{:?} {:?}", zone.iana_name(), self.constants.used.borrow());
        let assumed = self.assumed.borrow();
        let values: BTreeMap<&String, &Read> = assumed.iter().chain(&self.values).collect();
        for (name, value) in values.into_iter().filter(|(name, _)| *name != "max_keys") {
            text += &match value {
                Read::Constant(value) => format!(" {name} {value:?}"),
                Read::Body(body) => format!(" {name} {:?}", body.trim().lines().map(str::trim).collect::<Vec<_>>()),
                Read::Snippets(snippets) => {
                    format!(" {name} {:?}", snippets.iter().map(|snippet| shape(&snippet.ast)).collect::<Vec<_>>())
                }
                Read::Definitions(all) => format!(
                    " {name} {:?}",
                    all.iter().map(|one| (&one.name, shape(&one.value.ast))).collect::<Vec<_>>()
                ),
            };
        }
        if !named_fields_only {
            text += &format!("{:?}", self.inputs);
        }
        text
    }
}

/// The warning for the first `x == null` or `x != null` in an expression.
fn comparison_with_null(ast: &Ast) -> Option<Problem> {
    use crate::expr::{BinaryOp, Syntax};
    let is_null = |side: &Ast| side.syntax == Syntax::Literal(Value::Null);
    match &ast.syntax {
        Syntax::Binary(BinaryOp::Equal | BinaryOp::Unequal, a, b) if is_null(a) || is_null(b) => {
            let problem = Problem::new("a comparison with null is never true");
            Some(problem.hint("write `is null` or `is not null`").at(&ast.span).as_warning())
        }
        _ => ast.children().into_iter().find_map(comparison_with_null),
    }
}

pub(super) fn shape(ast: &Ast) -> String {
    use crate::expr::Syntax::{Binary, Call, Duration, Lambda, Literal, Member, Name, Named, Object};
    let head = match &ast.syntax {
        Literal(_) | Duration(_) | Name(_) => format!("{:?}", ast.syntax),
        Call(name, _) => name.clone(),
        Member(_, name) => format!(".{name}"),
        Named(name, _) => format!("{name}:"),
        Lambda(names, _) => format!("{names:?} =>"),
        Binary(op, ..) => op.symbol().into(),
        Object(members) => format!("{:?}", members.iter().map(|(key, _)| key).collect::<Vec<_>>()),
        other => format!("{:?}", std::mem::discriminant(other)),
    };
    format!("{head}({})", ast.children().into_iter().map(shape).collect::<Vec<_>>().join(","))
}

pub(super) fn declared_schema(fields: &[Declared]) -> Result<Schema, Problem> {
    Schema::new(fields.iter().filter(|field| field.name != "ts").map(|field| Field::new(&field.name, field.ty)))
}
