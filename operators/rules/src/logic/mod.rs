//! What a query means, whatever its types: its alternatives, its conditions on time, and the bounds that follow from those.

mod bounds;
mod branch;
mod formula;

pub use bounds::{Bounds, Timeline, UNBOUNDED, whole_ms};
pub use branch::{Alternative, MAX_ATOMS, alternatives, branches, conjuncts};
pub use formula::{ConditionReader, Formula, begin, end};

use crate::syntax::{Expr, Result};
use dsm_runtime::expr::Compiler;
use dsm_runtime::{Problem, Span, Type};
use std::cell::Cell;

/// The most work for one block, in steps that each cost about as much as a comparison of two bounds.
const BUDGET: usize = 40_000_000;
/// What copying and compiling one part of an expression counts for.
pub const PART: usize = 40;

/// What a block is read against: its package's constants, and a budget, since normal forms can be far larger than their text.
pub struct Environment<'a> {
    pub compiler: Compiler<'a>,
    spent: Cell<usize>,
}

impl<'a> Environment<'a> {
    pub fn new(compiler: Compiler<'a>) -> Self {
        Self { compiler, spent: Cell::new(0) }
    }

    /// The milliseconds of an expression that is a constant duration.
    pub fn duration(&self, expr: &Expr) -> Option<i64> {
        self.compiler.constant(&expr.to_constant()?, Some(Type::Duration)).ok()?.as_int()
    }

    pub fn spend(&self, steps: usize, span: &Span) -> Result<()> {
        self.spent.set(self.spent.get().saturating_add(steps));
        if self.spent.get() > BUDGET {
            let problem =
                Problem::new("this block is too large, once each `or` and each complex action is written out");
            return Err(problem.hint("name a part of this query with `DETECT`, or split the block").at(span));
        }
        Ok(())
    }
}

/// The nodes of a graph, each after those that it needs; and a cycle, if there is one.
pub fn needs_first(needs: &[Vec<usize>]) -> (Vec<usize>, Option<Vec<usize>>) {
    let mut order = Vec::new();
    let mut cycle = None;
    let mut seen = vec![false; needs.len()];
    let mut done = seen.clone();
    for root in 0..needs.len() {
        let mut path = Vec::from_iter((!std::mem::replace(&mut seen[root], true)).then_some((root, 0)));
        while let Some((node, next)) = path.pop() {
            let Some(&need) = needs[node].get(next) else {
                done[node] = true;
                order.push(node);
                continue;
            };
            path.push((node, next + 1));
            if !std::mem::replace(&mut seen[need], true) {
                path.push((need, 0));
            } else if !done[need] && cycle.is_none() {
                cycle = Some(path.iter().map(|&(node, _)| node).skip_while(|&node| node != need).collect());
            }
        }
    }
    (order, cycle)
}
