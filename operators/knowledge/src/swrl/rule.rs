//! A rule, wherever it was written.

use super::builtins::Builtin;
use crate::logic::{Node, RuleSource, terms};
use dsm_runtime::{Problem, Span};
use std::sync::Arc;

/// The most atoms in a body, or in a head, and the most arguments of a built-in.
pub const MAX_ATOMS: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    /// By its position in [`Rule::variables`].
    Variable(usize),
    Constant(Node),
    This,
    /// By its position in the input.
    Field(usize),
}

/// A property atom. A class atom is one of `rdf:type`.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub subject: Argument,
    /// An IRI, or the bare name of a property that only the tuple and the rules know, as text.
    pub property: Node,
    pub object: Argument,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub builtin: Builtin,
    pub arguments: Vec<Argument>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub body: Vec<Pattern>,
    pub calls: Vec<Call>,
    pub head: Vec<Pattern>,
    pub variables: Vec<String>,
    pub origin: Arc<RuleSource>,
}

impl Pattern {
    /// Its class, or else its property.
    pub fn predicate(&self) -> &Node {
        match &self.object {
            Argument::Constant(class) if self.property == terms().is_a => class,
            _ => &self.property,
        }
    }

    pub fn arguments(&self) -> [&Argument; 2] {
        [&self.subject, &self.object]
    }
}

impl Rule {
    pub fn new(origin: Arc<RuleSource>) -> Self {
        Self { body: Vec::new(), calls: Vec::new(), head: Vec::new(), variables: Vec::new(), origin }
    }

    pub fn variable(&mut self, name: &str) -> Argument {
        Argument::Variable(self.variables.iter().position(|known| known == name).unwrap_or_else(|| {
            self.variables.push(name.into());
            self.variables.len() - 1
        }))
    }

    pub fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.body.iter().chain(&self.head)
    }

    pub fn arguments(&self) -> impl Iterator<Item = &Argument> {
        self.patterns().flat_map(Pattern::arguments).chain(self.calls.iter().flat_map(|call| &call.arguments))
    }

    /// Whether it speaks of `this` or a `$field`, and so means nothing without a tuple.
    pub fn needs_tuple(&self) -> bool {
        self.arguments().any(|argument| matches!(argument, Argument::This | Argument::Field(_)))
    }

    /// All that its meaning depends on.
    ///
    /// Saved state is found by this text, so the names that `Debug` prints of `Pattern`, `Argument` and `Node` must not change.
    pub fn fingerprint(&self) -> String {
        let calls: Vec<_> = self.calls.iter().map(|call| (call.builtin.name, &call.arguments)).collect();
        format!("{:?} {calls:?} {:?}", self.body, self.head)
    }

    pub fn add(&mut self, pattern: Pattern, in_head: bool) -> Result<(), Problem> {
        let span = pattern.span.clone();
        if in_head { &mut self.head } else { &mut self.body }.push(pattern);
        self.check_size(&span)
    }

    /// Adds the built-in with this IRI.
    pub fn call(&mut self, iri: &str, arguments: Vec<Argument>, span: Span, in_head: bool) -> Result<(), Problem> {
        let builtin = Builtin::new(iri, &arguments).map_err(|problem| problem.at(&span))?;
        if in_head {
            return Err(Problem::new("a built-in in a rule's head is not supported")
                .hint("move it to the body")
                .at(&span));
        }
        self.calls.push(Call { builtin, arguments, span: span.clone() });
        self.check_size(&span)
    }

    fn check_size(&self, span: &Span) -> Result<(), Problem> {
        if self.head.len().max(self.body.len() + self.calls.len()) > MAX_ATOMS {
            return Err(Problem::new(format!("a rule's body or head can have at most {MAX_ATOMS} atoms")).at(span));
        }
        Ok(())
    }
}

/// The error for a construct of SWRL, or of its dialects, that is left out.
pub fn unsupported(construct: &str) -> Problem {
    Problem::new(format!("{construct} is not in the supported subset of SWRL"))
}
