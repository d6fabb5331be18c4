//! The functions that a program defines.
//!
//! A body is compiled once. A call evaluates each argument once, and the body reads the values.

use super::compile::{Compiled, constant};
use super::functions::Callable;
use super::{Ast, Compiler, Env, Expr, FunctionSyntax, Scope, Slot, Syntax};
use crate::{Problem, Type, Value};
use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;

/// A call of `builtin.name` is of the built-in function or operator, whatever the program defines.
pub const BUILT_IN: &str = "builtin";

struct Parameter {
    name: String,
    ty: Type,
    default: Option<Value<'static>>,
}

/// A compiled `function`.
pub struct DefinedFunction {
    name: String,
    parameters: Vec<Parameter>,
    body: Expr,
    /// A digest of the compiled body, so that a dump of its caller changes with it.
    meaning: Arc<str>,
}

impl DefinedFunction {
    /// Checks and compiles a definition.
    pub fn compile(compiler: &Compiler<'_>, syntax: &FunctionSyntax) -> Result<Self, Problem> {
        let mut parameters = Vec::<Parameter>::new();
        for written in &syntax.parameters {
            if parameters.iter().any(|earlier| earlier.name == written.name) {
                let message = format!("the parameter `{}` is defined twice", written.name);
                return Err(Problem::new(message).at(&written.span));
            }
            let default = written.default.as_ref().map(|ast| compiler.constant(ast, Some(written.ty))).transpose()?;
            parameters.push(Parameter { name: written.name.clone(), ty: written.ty, default });
        }
        let body = compiler.compile(&syntax.body, &mut Body { parameters: &parameters, compiler })?;
        let mut digest = DefaultHasher::new();
        digest.write(format!("{body:?}").as_bytes());
        let meaning = format!("function {:x}", digest.finish()).into();
        Ok(Self { name: syntax.name.clone(), parameters, body, meaning })
    }

    pub(super) fn call(self: Arc<Self>, compiler: &Compiler<'_>, written: &[Ast], scope: &mut dyn Scope) -> Compiled {
        let mut given: Vec<Option<Expr>> = vec![None; self.parameters.len()];
        let mut positions = (0..self.parameters.len()).filter(|&index| self.parameters[index].default.is_none());
        for argument in written {
            let (index, value) = match &argument.syntax {
                Syntax::Named(name, value) => (self.option(name), &**value),
                _ => (positions.next().ok_or_else(|| self.misused("has no place for this argument")), argument),
            };
            let index = index.map_err(|problem| problem.at(&argument.span))?;
            let Parameter { name, ty, .. } = &self.parameters[index];
            if given[index].replace(compiler.compile_as(value, *ty, scope)?).is_some() {
                return Err(Problem::new(format!("`{name}` is given twice")).at(&argument.span));
            }
        }
        let or_default = |(given, parameter): (Option<Expr>, &Parameter)| {
            let default = || Some(constant(parameter.default.clone()?, parameter.ty));
            given.or_else(default).ok_or_else(|| self.misused(&format!("needs `{}`", parameter.name)))
        };
        let arguments = given.into_iter().zip(&self.parameters).map(or_default).collect::<Compiled<_>>()?;
        let ty = self.body.ty;
        let meaning = self.meaning.clone();
        let mut callable = Callable::new(move |values| Some(self.body.eval(&Arguments(values)).into_owned()));
        callable.meaning = Some(meaning);
        Ok(callable.of(arguments, ty))
    }

    fn option(&self, name: &str) -> Compiled<usize> {
        let names = || self.parameters.iter().map(|parameter| &parameter.name);
        names().position(|known| known == name).ok_or_else(|| {
            let mut problem = Problem::unknown("option", name, names());
            problem.message = format!("`{}` has no option `{name}`", self.name);
            problem
        })
    }

    fn misused(&self, complaint: &str) -> Problem {
        let usage = |parameter: &Parameter| match parameter.default {
            Some(_) => format!("{}: …", parameter.name),
            None => parameter.name.clone(),
        };
        let usage: Vec<String> = self.parameters.iter().map(usage).collect();
        Problem::new(format!("`{}` {complaint}", self.name)).hint(format!(
            "write `{}({})`",
            self.name,
            usage.join(", ")
        ))
    }
}

struct Arguments<'a>(&'a [Value<'a>]);

impl Env for Arguments<'_> {
    fn value(&self, slot: Slot) -> Value<'_> {
        self.0[slot.index].borrowed()
    }
}

/// A body sees its parameters, and no field.
struct Body<'a> {
    parameters: &'a [Parameter],
    compiler: &'a Compiler<'a>,
}

impl Scope for Body<'_> {
    fn find(&mut self, path: &[String]) -> Option<(Slot, Type)> {
        let [name] = path else { return None };
        let index = self.parameters.iter().position(|parameter| parameter.name == *name)?;
        Some((Slot { group: 0, index }, self.parameters[index].ty))
    }

    fn is_local(&self, _: &str) -> bool {
        true
    }

    fn names(&self) -> Vec<String> {
        self.parameters.iter().map(|parameter| parameter.name.clone()).collect()
    }

    fn explain(&self, path: &[String]) -> Option<Problem> {
        Some(Problem::unknown("name", &path.join("."), [self.names(), self.compiler.0.names()].concat()))
    }
}
