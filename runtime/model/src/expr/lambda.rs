//! `x => …`: an expression that is evaluated for each item of a list.
//!
//! What the body reads from outside is fetched once, into a frame, so a list that it looks into is not decoded for each item.

use super::compile::{Compiled, folded};
use super::eval::Node;
use super::{Ast, Compiler, Env, Expr, Scope, Slot, Syntax};
use crate::{Problem, Type, Value};

/// A frame starts with the item and its position. What the body captures follows.
const PARAMETERS: usize = 2;

/// Makes a function's result from the items, and the body's value for each.
pub(super) type Gather = fn(&[Value<'static>], &mut dyn Iterator<Item = Value<'static>>) -> Value<'static>;

/// A compiled lambda.
pub(super) struct Lambda {
    body: Expr,
    captured: Vec<Slot>,
}

impl Lambda {
    /// Compiles `x => body` or `(x, i) => body` for items of type `item`, with a body of type `wanted` if that is given.
    pub fn compile(
        compiler: &Compiler<'_>,
        ast: &Ast,
        item: Type,
        wanted: Option<Type>,
        outer: &mut dyn Scope,
    ) -> Compiled<Self> {
        let Syntax::Lambda(names, body) = &ast.syntax else {
            return Err(Problem::new("expected `x => …` here").hint("name the item, as in `x => x > 0`").at(&ast.span));
        };
        if names.len() > PARAMETERS || names.first() == names.get(1) {
            return Err(Problem::new("a lambda names the item, and can give its position another name").at(&ast.span));
        }
        let mut scope = Inside { names, types: [item, Type::Int], outer, captured: Vec::new() };
        let body = match wanted {
            Some(ty) => compiler.compile_as(body, ty, &mut scope)?,
            None => compiler.compile(body, &mut scope)?,
        };
        Ok(Self { body, captured: scope.captured })
    }

    /// The type of its body; none if that is always null.
    pub fn ty(&self) -> Option<Type> {
        self.body.ty
    }

    /// The expression that runs it over a list.
    pub fn over(self, list: Expr, ty: Type, gather: Gather) -> Expr {
        let slots = list.slots.iter().chain(&self.captured).copied().collect();
        let node = Loop { list: list.node, body: self.body.node, captured: self.captured, gather };
        folded(Node::Loop(Box::new(node)), Some(ty), slots)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Loop {
    list: Node,
    body: Node,
    captured: Vec<Slot>,
    gather: Gather,
}

impl Loop {
    #[inline(never)]
    pub fn run(&self, env: &impl Env) -> Value<'static> {
        let Value::List(items) = self.list.value(env) else { return Value::Null };
        let mut frame = Frame(vec![Value::Null; PARAMETERS]);
        frame.0.extend(self.captured.iter().map(|&slot| env.value(slot).into_owned()));
        let mut results = items.iter().zip(1..).map(|(item, position)| {
            frame.0[0] = item.clone();
            frame.0[1] = Value::Int(position);
            self.body.value(&frame).into_owned()
        });
        (self.gather)(&items, &mut results)
    }
}

struct Frame(Vec<Value<'static>>);

impl Env for Frame {
    fn value(&self, slot: Slot) -> Value<'_> {
        self.0[slot.index].borrowed()
    }
}

/// The scope of a body: its own names, and then those outside.
struct Inside<'a> {
    names: &'a [String],
    types: [Type; PARAMETERS],
    outer: &'a mut dyn Scope,
    captured: Vec<Slot>,
}

impl Inside<'_> {
    fn capture(&mut self, (outside, ty): (Slot, Type)) -> (Slot, Type) {
        let index = self.captured.iter().position(|&known| known == outside).unwrap_or_else(|| {
            self.captured.push(outside);
            self.captured.len() - 1
        });
        (Slot { group: 0, index: PARAMETERS + index }, ty)
    }

    fn is_used_in(&self, ast: &Ast) -> bool {
        matches!(&ast.syntax, Syntax::Name(path) if self.names.contains(&path[0]))
            || ast.children().into_iter().any(|child| self.is_used_in(child))
    }
}

impl Scope for Inside<'_> {
    fn find(&mut self, path: &[String]) -> Option<(Slot, Type)> {
        match self.names.iter().position(|name| Some(name) == path.first()) {
            Some(index) => (path.len() == 1).then_some((Slot { group: 0, index }, self.types[index])),
            None => self.outer.find(path).map(|found| self.capture(found)),
        }
    }

    fn is_local(&self, name: &str) -> bool {
        self.names.iter().any(|own| own == name) || self.outer.is_local(name)
    }

    fn names(&self) -> Vec<String> {
        [self.names, &self.outer.names()].concat()
    }

    fn explain(&self, path: &[String]) -> Option<Problem> {
        self.outer.explain(path)
    }

    fn call(&mut self, compiler: &Compiler<'_>, name: &str, arguments: &[Ast]) -> Option<Compiled<(Slot, Type)>> {
        if arguments.iter().any(|argument| self.is_used_in(argument)) {
            return None;
        }
        Some(self.outer.call(compiler, name, arguments)?.map(|found| self.capture(found)))
    }

    fn indexed(&mut self, name: &str, index: i64, field: &str) -> Option<Compiled<(Slot, Type)>> {
        if self.names.iter().any(|own| own == name) {
            return None;
        }
        Some(self.outer.indexed(name, index, field)?.map(|found| self.capture(found)))
    }

    fn functions(&self) -> Vec<String> {
        self.outer.functions()
    }
}
