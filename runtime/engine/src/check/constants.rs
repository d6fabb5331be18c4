//! Packages' zones and variables, `--set`, and `env()`.

use super::functions::Functions;
use super::params::source_text;
use crate::Secret;
use crate::expr::{self, Ast, BinaryOp, Compiler, Constants, DefinedFunction, Length, Syntax};
use crate::sun::Location;
use crate::{Network, Package, Param, Problem, ProblemKind, Span, Subject, Type, Value, Variable, VariableType, time};
use jiff::tz::TimeZone;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

/// How many variables may stand between one and a literal.
const MAX_CHAIN: usize = 16;

#[derive(Clone, Debug)]
struct Resolved {
    value: Value<'static>,
    /// A duration as it was written.
    length: Option<Length>,
    /// It stands for an `env()` that has not been read.
    unknown: bool,
}

/// What `env()` and `secret()` give.
#[derive(Clone, Copy)]
pub(super) enum Environment<'a> {
    /// Null, while the network is only being checked.
    Unread,
    Read,
    /// See [`CheckOptions::recalled`](super::CheckOptions::recalled).
    Recalled(&'a [String]),
}

/// A package, and a name in it.
pub(super) type Name = (String, String);

/// The variables of a whole network, each worked out once.
pub(super) struct Variables<'a> {
    pub network: &'a Network,
    pub functions: Functions,
    /// The connection with which each variable starts, if it does.
    connections: RefCell<BTreeMap<Name, Name>>,
    environment: Environment<'a>,
    zones: BTreeMap<&'a str, TimeZone>,
    /// None while a variable is being worked out.
    resolved: RefCell<BTreeMap<Name, Option<Resolved>>>,
    depth: Cell<usize>,
    pub problems: RefCell<Vec<Problem>>,
    secrets: RefCell<BTreeMap<String, Secret>>,
}

impl<'a> Variables<'a> {
    pub fn resolve(network: &'a Network, environment: Environment<'a>, problems: &mut Vec<Problem>) -> Self {
        let mut zones = BTreeMap::new();
        for (package, name) in
            network.packages.iter().filter_map(|(name, package)| Some((name, package.zone.as_ref()?)))
        {
            match time::zone(name) {
                Some(zone) => drop(zones.insert(package.as_str(), zone)),
                None => problems.push(unknown_zone(name).about(Subject::Zone(package.clone()))),
            }
        }
        let variables = Self {
            network,
            functions: Functions::default(),
            connections: RefCell::default(),
            environment,
            zones,
            resolved: RefCell::default(),
            depth: Cell::new(0),
            problems: RefCell::default(),
            secrets: RefCell::default(),
        };
        let mut names = BTreeSet::new();
        for (package, contents) in &network.packages {
            for (name, variable) in &contents.variables {
                variables.get(package, name, variable);
                names.insert(qualified(package, name));
            }
        }
        for name in network.overrides.keys().filter(|name| !names.contains(*name)) {
            let mut problem = Problem::unknown("variable", name, &names).of_kind(ProblemKind::Override);
            problem.message = format!("--set: {}", problem.message);
            problems.push(problem);
        }
        variables.check_functions();
        problems.append(&mut variables.problems.borrow_mut());
        variables
    }

    pub fn of_package(&'a self, package: &'a str) -> PackageConstants<'a> {
        PackageConstants {
            variables: self,
            package,
            caller: Some(package),
            connection: RefCell::default(),
            used: RefCell::default(),
            used_path: Cell::new(false),
            unknown: Cell::new(false),
            shadowed: RefCell::default(),
        }
    }

    pub fn into_secrets(self) -> BTreeMap<String, Secret> {
        self.secrets.into_inner()
    }

    fn get(&self, package: &str, name: &str, variable: &Variable) -> Resolved {
        let key = (package.to_string(), name.to_string());
        let known = self.resolved.borrow().get(&key).cloned();
        let result = match known {
            Some(Some(resolved)) => return resolved,
            Some(None) => Err(Problem::new(format!("`{name}` is defined in terms of itself"))),
            None if self.depth.get() == MAX_CHAIN => {
                Err(Problem::new(format!("variables can be defined through at most {MAX_CHAIN} others")))
            }
            None => {
                self.resolved.borrow_mut().insert(key.clone(), None);
                self.depth.set(self.depth.get() + 1);
                let result = self.work_out(package, name, variable);
                self.depth.set(self.depth.get() - 1);
                result
            }
        };
        let resolved = result.unwrap_or_else(|problem| {
            self.problems.borrow_mut().push(problem.about(Subject::Variable(key.0.clone(), key.1.clone())));
            Resolved { value: Value::Null, length: None, unknown: true }
        });
        self.resolved.borrow_mut().insert(key, Some(resolved.clone()));
        resolved
    }

    fn work_out(&self, package: &str, name: &str, variable: &Variable) -> Result<Resolved, Problem> {
        let constants = self.of_package(package);
        let is_duration = variable.ty == VariableType::Value(Type::Duration);
        let read = |param: &Param| {
            let ast = tree_of(param, variable.ty)?;
            constants.work_out_names_in(&ast);
            if let Some(connection) = constants.connection_in(&ast) {
                self.connections.borrow_mut().insert((package.into(), name.into()), connection);
            }
            let length = if is_duration { constants.length(&ast) } else { None };
            // Months are a length for a window, and have no value.
            let value = if is_months(length) { Value::Null } else { constants.value_of(&ast, variable.ty)? };
            Ok(Resolved { value, length, unknown: constants.unknown.get() })
        };
        let Some(text) = self.network.overrides.get(&qualified(package, name)) else { return read(&variable.value) };
        let result = match variable.ty {
            VariableType::Path => Ok(Resolved { value: Value::text(text.clone()), length: None, unknown: false }),
            VariableType::Value(Type::String | Type::Iri | Type::Time) => read(&Param::Text(text.clone())),
            VariableType::Value(_) => read(&Param::Expr(text.clone())),
        };
        result.map_err(|cause: Problem| {
            let name = qualified(package, name);
            let ty = variable.ty;
            let mut problem =
                Problem::new(format!("--set {name}={text}: that is not a value of type `{ty}`: {}", cause.message));
            problem.hint.clone_from(&cause.hint);
            problem.of_kind(ProblemKind::Override)
        })
    }
}

/// A constant of this type as a tree. Text is taken literally, except where it stands for a duration or a list.
pub(super) fn tree_of(param: &Param, ty: VariableType) -> Result<Ast, Problem> {
    let wanted = if let VariableType::Value(ty) = ty { ty } else { Type::String };
    let syntax = match (param, wanted.item()) {
        (Param::Text(text), _) if wanted != Type::Duration && !wanted.is_nested() => {
            Syntax::Literal(Value::text(text.clone()))
        }
        (Param::List(items), Some(item)) => {
            Syntax::List(items.iter().map(|param| tree_of(param, VariableType::Value(item))).collect::<Result<_, _>>()?)
        }
        _ => return expr::parse(&source_text(param).ok_or_else(|| Problem::new("expected one value, not a list"))?),
    };
    Ok(Ast { syntax, span: 0..0 })
}

fn is_months(length: Option<Length>) -> bool {
    length.is_some_and(|length| length.ms().is_none())
}

pub(crate) fn qualified(package: &str, name: &str) -> String {
    if package.is_empty() { name.into() } else { format!("{package}.{name}") }
}

pub(super) fn unknown_zone(name: &str) -> Problem {
    if name == "local" {
        let cause = match std::env::var("TZ") {
            Ok(value) => format!("`TZ` is `{value}`, which names no zone that it has"),
            Err(_) => "`TZ` is not set, and `/etc/localtime` cannot be read".into(),
        };
        return Problem::new(format!("this machine's zone is not known: {cause}"))
            .hint("name the zone, as in \"Europe/Oslo\", or set `TZ` and install `tzdata`");
    }
    let known: Vec<String> = jiff::tz::db().available().map(|zone| zone.to_string()).collect();
    let by_city = known.iter().find(|zone| zone.rsplit('/').next().is_some_and(|city| city.eq_ignore_ascii_case(name)));
    match by_city {
        Some(zone) => Problem::unknown("zone", name, [""; 0]).hint(format!("did you mean `{zone}`?")),
        None if known.is_empty() => {
            Problem::unknown("zone", name, known).hint("this machine has no zone database; install `tzdata`")
        }
        None => Problem::unknown("zone", name, known),
    }
}

/// What one operator or variable sees. It notes what was used, for the fingerprint.
pub(super) struct PackageConstants<'a> {
    pub variables: &'a Variables<'a>,
    /// Whose names it sees.
    pub package: &'a str,
    /// Whose zone and location it has. In a function that is the caller's, and none while the definition is checked.
    pub caller: Option<&'a str>,
    /// The connection with which the operator's location starts.
    pub connection: RefCell<Option<Name>>,
    pub used: RefCell<BTreeSet<String>>,
    pub used_path: Cell<bool>,
    pub unknown: Cell<bool>,
    /// Names that were read as fields, though a variable has them too.
    pub shadowed: RefCell<Vec<(String, Span)>>,
}

impl PackageConstants<'_> {
    fn declared<'p>(&'p self, path: &'p [String]) -> Option<(&'p str, &'p str, &'p Variable)> {
        let (package, name) = match path {
            [name] => (self.package, name),
            [package, name] => (package.as_str(), name),
            _ => return None,
        };
        Some((package, name, self.variables.network.packages.get(package)?.variables.get(name)?))
    }

    /// Left to the compiler, each variable of a chain would add the depth of its expression to the stack.
    /// So would each function.
    pub fn work_out_names_in(&self, ast: &Ast) {
        let mut parts = vec![ast];
        while let Some(part) = parts.pop() {
            if let Syntax::Name(path) = &part.syntax
                && let Some((package, name, variable)) = self.declared(path)
            {
                self.variables.get(package, name, variable);
            }
            if let Syntax::Call(name, _) = &part.syntax {
                self.defined(name);
            }
            parts.extend(part.children().into_iter().rev());
        }
    }

    /// Null while the network is only being checked.
    fn read_secret(&self, secret: Secret) -> Result<Value<'static>, Problem> {
        let value = match self.variables.environment {
            Environment::Unread => None,
            Environment::Read => Some(secret.read().map_err(Problem::new)?),
            Environment::Recalled(_) => secret.read().ok(),
        };
        let Some(value) = value else {
            self.unknown.set(true);
            return Ok(Value::Null);
        };
        self.used.borrow_mut().insert(format!("{secret} = {value:?}"));
        let pieces = crate::report::pieces(&value).map(String::from).chain([Secret::in_json(&value)]);
        let pieces = pieces.map(|piece| (piece, secret.clone()));
        self.variables.secrets.borrow_mut().extend(pieces);
        Ok(Value::text(value))
    }

    pub fn prefixes(&self) -> BTreeMap<String, String> {
        self.variables.network.packages.get(self.package).map(|package| package.prefixes.clone()).unwrap_or_default()
    }

    /// The names that `listed` finds in each package, as this one writes them.
    fn visible(&self, listed: fn(&Package) -> Vec<&String>) -> Vec<String> {
        let packages = self.variables.network.packages.iter();
        let packages = packages.filter(|(package, _)| *package == self.package || !package.is_empty());
        let written = |package: &str, name: &str| qualified(if package == self.package { "" } else { package }, name);
        packages
            .flat_map(|(package, contents)| listed(contents).into_iter().map(|name| written(package, name)))
            .collect()
    }

    pub fn has_variable(&self, path: &[String]) -> bool {
        self.declared(path).is_some()
    }

    /// The connection with which a location starts, directly or through variables.
    pub fn connection_in(&self, mut ast: &Ast) -> Option<Name> {
        while let Syntax::Binary(BinaryOp::Add, left, _) = &ast.syntax {
            ast = left;
        }
        let Syntax::Name(path) = &ast.syntax else { return None };
        let (package, name, _) = self.declared(path)?;
        let key = (package.to_string(), name.to_string());
        let is_connection = self.variables.network.packages[package].connections.contains_key(name);
        if is_connection { Some(key) } else { self.variables.connections.borrow().get(&key).cloned() }
    }

    /// The length that a duration literal, or a variable that holds one, was written with.
    pub fn length(&self, ast: &Ast) -> Option<Length> {
        match &ast.syntax {
            Syntax::Duration(length) => Some(*length),
            Syntax::Name(path) => {
                self.variable(path)?;
                self.declared(path)
                    .and_then(|(package, name, variable)| self.variables.get(package, name, variable).length)
            }
            _ => None,
        }
    }

    /// The value of a constant parameter, or of a variable.
    pub fn value_of(&self, ast: &Ast, ty: VariableType) -> Result<Value<'static>, Problem> {
        let wanted = if let VariableType::Value(ty) = ty { ty } else { Type::String };
        self.used_path.set(false);
        let value = Compiler(self).constant(ast, Some(wanted)).map_err(|mut problem| {
            problem.span = problem.span.take().filter(|_| !ast.span.is_empty());
            problem
        })?;
        Ok(match value {
            Value::Text(text) if ty == VariableType::Path && !self.used_path.get() => {
                Value::text(self.resolve_path(&text))
            }
            value => value,
        })
    }

    pub fn resolve_path(&self, text: &str) -> String {
        match self.variables.network.packages.get(self.package) {
            Some(package) if !text.is_empty() && text != "-" && !text.contains("://") => {
                package.directory.join(Path::new(text)).to_string_lossy().into_owned()
            }
            _ => text.into(),
        }
    }
}

impl Constants for PackageConstants<'_> {
    fn zone(&self) -> TimeZone {
        self.variables.zones.get(self.caller.unwrap_or(self.package)).cloned().unwrap_or(TimeZone::UTC)
    }

    fn variable(&self, path: &[String]) -> Option<(Value<'static>, Type)> {
        let (package, name, variable) = self.declared(path)?;
        let resolved = self.variables.get(package, name, variable);
        self.used.borrow_mut().insert(format!("{path:?} = {resolved:?}"));
        self.unknown.set(self.unknown.get() || resolved.unknown);
        match variable.ty {
            VariableType::Value(ty) => Some((resolved.value, ty)),
            VariableType::Path => {
                self.used_path.set(true);
                Some((resolved.value, Type::String))
            }
        }
    }

    fn holds_months(&self, path: &[String]) -> bool {
        self.declared(path)
            .is_some_and(|(package, name, variable)| is_months(self.variables.get(package, name, variable).length))
    }

    fn names(&self) -> Vec<String> {
        // A name with a dot is an argument of a defined operator, which is no use to suggest.
        self.visible(|package| package.variables.keys().filter(|name| !name.contains('.')).collect())
    }

    fn function(&self, name: &str) -> Option<Result<Arc<DefinedFunction>, Problem>> {
        Some(self.defined(name)?.map(|defined| defined.used_by(self)))
    }

    fn function_names(&self) -> Vec<String> {
        self.visible(|package| package.functions.keys().collect())
    }

    fn location(&self) -> Option<Location> {
        // Any place will do to check a definition.
        let Some(caller) = self.caller else { return Location::new(0.0, 0.0).ok() };
        let location = self.variables.network.packages.get(caller)?.location?;
        self.used.borrow_mut().insert(format!("{location:?}"));
        Some(location)
    }

    fn env(&self, name: &str, default: Option<&str>) -> Result<Value<'static>, Problem> {
        let is_unset = match self.variables.environment {
            Environment::Unread => false,
            Environment::Read => std::env::var_os(name).is_none(),
            Environment::Recalled(names) => !names.iter().any(|read| read == name),
        };
        match default {
            Some(default) if is_unset => Ok(Value::text(default.to_string())),
            _ => self.read_secret(Secret::Variable(name.into())),
        }
    }

    fn secret(&self, file: &str) -> Result<Value<'static>, Problem> {
        self.read_secret(Secret::File(self.resolve_path(file)))
    }

    fn note_field(&self, path: &[String], ty: Type, span: &Span) {
        self.used.borrow_mut().insert(format!("{path:?}: {ty}"));
        if self.has_variable(path) {
            self.shadowed.borrow_mut().push((path.join("."), span.clone()));
        }
    }
}
