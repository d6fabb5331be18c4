//! The functions that a network defines.
//!
//! Each is checked once where it stands, and compiled once more for each package that calls it, since it has its caller's
//! zone and location.

use super::args::shape;
use super::constants::{Name, PackageConstants, Variables};
use crate::expr::{self, Ast, Compiler, DefinedFunction, FunctionSyntax, Syntax};
use crate::{Problem, ProblemKind, Subject};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

/// How many functions may be running at once.
const MAX_CHAIN: usize = 16;
/// The most values, names and operators that one call may evaluate, with those of the functions that it calls.
const MAX_STEPS: usize = 10_000;
/// How deep those may lie in one another. It bounds the stack.
const MAX_DEPTH: usize = 256;

type Outcome = Result<Rc<Defined>, Problem>;
/// A function, and the package that calls it. There is none for the check of its definition.
type Key = (Name, Option<String>);

#[derive(Default)]
pub(super) struct Functions {
    trees: RefCell<BTreeMap<Name, Rc<FunctionSyntax>>>,
    /// None while it is being compiled.
    compiled: RefCell<BTreeMap<Key, Option<Outcome>>>,
    open: Cell<usize>,
}

pub(super) struct Defined {
    function: Arc<DefinedFunction>,
    cost: Cost,
    /// Its definition and all that it uses, for the fingerprints of its callers.
    facts: BTreeSet<String>,
    reads_unknown: bool,
    reads_path: bool,
}

impl Defined {
    /// Notes in a caller all that the function depends on.
    pub fn used_by(&self, caller: &PackageConstants<'_>) -> Arc<DefinedFunction> {
        caller.used.borrow_mut().extend(self.facts.iter().cloned());
        caller.unknown.set(caller.unknown.get() || self.reads_unknown);
        caller.used_path.set(caller.used_path.get() || self.reads_path);
        self.function.clone()
    }
}

#[derive(Clone, Copy, Default)]
struct Cost {
    steps: usize,
    depth: usize,
    chain: usize,
}

fn too_long_a_chain() -> Problem {
    Problem::new(format!("functions can call one another at most {MAX_CHAIN} deep"))
}

impl PackageConstants<'_> {
    /// The function that this package calls `name`, if there is one.
    pub fn defined(&self, name: &str) -> Option<Outcome> {
        let has = |(package, name): &(&str, &str)| {
            self.variables.network.packages.get(*package).is_some_and(|package| package.functions.contains_key(*name))
        };
        let (package, name) = Some((self.package, name)).filter(has).or_else(|| name.rsplit_once('.').filter(has))?;
        let name = (package.to_string(), name.to_string());
        let checked = self.variables.function(&name, None);
        Some(if self.caller.is_none() {
            checked
        } else {
            checked.and_then(|_| self.variables.function(&name, self.caller))
        })
    }

    fn cost(&self, ast: &Ast) -> Cost {
        let called =
            if let Syntax::Call(name, _) = &ast.syntax { self.defined(name).and_then(Result::ok) } else { None };
        let parts = ast.children().into_iter().map(|child| self.cost(child)).chain(called.map(|called| called.cost));
        parts.fold(Cost { steps: 1, depth: 1, chain: 0 }, |sum, part| Cost {
            steps: sum.steps + part.steps,
            depth: sum.depth.max(part.depth + 1),
            chain: sum.chain.max(part.chain),
        })
    }
}

impl Variables<'_> {
    /// Checks every definition, whether or not it is used.
    pub fn check_functions(&self) {
        for (package, contents) in &self.network.packages {
            for name in contents.functions.keys() {
                // It reports its own errors.
                let _ = self.function(&(package.clone(), name.clone()), None);
            }
        }
    }

    /// The problems that it gives are to be placed at the call.
    fn function(&self, name: &Name, caller: Option<&str>) -> Outcome {
        let Functions { compiled, open, .. } = &self.functions;
        let key = (name.clone(), caller.map(String::from));
        let known = compiled.borrow().get(&key).cloned();
        match known {
            Some(Some(outcome)) => return outcome,
            Some(None) => {
                let hint = if expr::function_names().any(|built_in| built_in == name.1) {
                    format!("the built-in function is `{}.{}`", expr::BUILT_IN, name.1)
                } else {
                    "go over a list with `transform`, `keep` or `sum`".into()
                };
                return Err(Problem::new(format!("`{}` calls itself, which a function cannot", name.1)).hint(hint));
            }
            None if open.get() == MAX_CHAIN => return Err(too_long_a_chain()),
            None => {}
        }
        compiled.borrow_mut().insert(key.clone(), None);
        open.set(open.get() + 1);
        let outcome = self.compile_function(name, caller).map_err(|mut problem| {
            if caller.is_none() {
                self.problems.borrow_mut().push(problem.about(Subject::Function(name.0.clone(), name.1.clone())));
                return Problem::new(format!("the function `{}` is in error", name.1)).of_kind(ProblemKind::Echo);
            }
            problem.span = None;
            problem
        });
        open.set(open.get() - 1);
        compiled.borrow_mut().insert(key, Some(outcome.clone()));
        outcome
    }

    fn tree(&self, name: &Name) -> Result<Rc<FunctionSyntax>, Problem> {
        let mut trees = self.functions.trees.borrow_mut();
        if !trees.contains_key(name) {
            trees.insert(
                name.clone(),
                Rc::new(expr::parse_function(&self.network.packages[&name.0].functions[&name.1])?),
            );
        }
        Ok(trees[name].clone())
    }

    fn compile_function(&self, name: &Name, caller: Option<&str>) -> Outcome {
        let tree = self.tree(name)?;
        let constants = PackageConstants { caller, ..self.of_package(&name.0) };
        let defaults = tree.parameters.iter().flat_map(|parameter| &parameter.default);
        defaults.chain([&tree.body]).for_each(|ast| constants.work_out_names_in(ast));
        let mut cost = constants.cost(&tree.body);
        cost.chain += 1;
        if cost.chain > MAX_CHAIN {
            return Err(too_long_a_chain());
        }
        if cost.steps > MAX_STEPS || cost.depth > MAX_DEPTH {
            let limit =
                format!("with those that it calls, a function can have {MAX_STEPS} parts, nested {MAX_DEPTH} deep");
            return Err(Problem::new(format!("`{}` is too large", name.1)).hint(limit));
        }
        let function = Arc::new(DefinedFunction::compile(&Compiler(&constants), &tree)?);
        let parameters = tree.parameters.iter().map(|it| (&it.name, it.ty, it.default.as_ref().map(shape)));
        let mut facts = constants.used.take();
        facts.insert(format!("function {name:?} {:?} = {}", parameters.collect::<Vec<_>>(), shape(&tree.body)));
        let reads_unknown = constants.unknown.get();
        Ok(Rc::new(Defined { function, cost, facts, reads_unknown, reads_path: constants.used_path.get() }))
    }
}
