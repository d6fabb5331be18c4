//! The value of an expression, for one tuple.

use super::syntax::{Expr, Invariant, Iteration, Logic, Many, Operation, Single, TypeName};
use crate::logic::{Arithmetic, EvaluationError, Facts, MAX_TEXT, Node, terms};
use foldhash::{HashMap, HashSet};
use std::rc::Rc;

/// The most subexpressions and members of collections that one tuple can take.
const MAX_STEPS: usize = 1_000_000;

#[derive(Clone)]
enum Value {
    Invalid,
    Null,
    One(Node),
    Many(Rc<[Node]>),
}

impl Value {
    fn of(node: Option<Node>) -> Self {
        node.map_or(Self::Invalid, Self::One)
    }

    fn truth(truth: Option<bool>) -> Self {
        Self::of(truth.map(Node::Bool))
    }

    /// The store does not say how many values a property has, so none stands for null, and one for itself.
    fn single(self) -> Self {
        match self {
            Self::Many(members) if members.len() > 1 => Self::Invalid,
            Self::Many(members) => members.first().cloned().map_or(Self::Null, Self::One),
            other => other,
        }
    }

    fn node(self) -> Option<Node> {
        if let Self::One(node) = self.single() { Some(node) } else { None }
    }

    fn into_bool(self) -> Option<bool> {
        if let Node::Bool(truth) = self.node()? { Some(truth) } else { None }
    }

    fn members(self) -> Option<Rc<[Node]>> {
        match self {
            Self::Invalid => None,
            Self::Null => Some([].into()),
            Self::One(node) => Some([node].into()),
            Self::Many(members) => Some(members),
        }
    }
}

pub struct Evaluator<'a> {
    store: &'a mut Facts<'static>,
    this: &'a Node,
    fields: &'a [Option<Node>],
    variables: Vec<Value>,
    steps: usize,
}

impl<'a> Evaluator<'a> {
    pub fn new(store: &'a mut Facts<'static>, this: &'a Node, fields: &'a [Option<Node>]) -> Self {
        Self { store, this, fields, variables: Vec::new(), steps: 0 }
    }

    /// Whether an invariant holds; none if it is undefined.
    pub fn check(&mut self, invariant: &Invariant) -> Result<Option<bool>, EvaluationError> {
        match &invariant.context {
            Some(_) if *self.this == Node::Tuple => Ok(None),
            Some(class) if !self.store.holds(self.this, &terms().is_a, class)? => Ok(Some(true)),
            _ => Ok(self.value(&invariant.condition)?.into_bool()),
        }
    }

    fn spend(&mut self, steps: usize) -> Result<(), EvaluationError> {
        self.steps += steps;
        if self.steps > MAX_STEPS {
            return Err(EvaluationError::Limit(format!(
                "the invariants take more than {MAX_STEPS} steps on one tuple"
            )));
        }
        Ok(())
    }

    fn value(&mut self, expr: &Expr) -> Result<Value, EvaluationError> {
        let value = match expr {
            Expr::Null => Value::Null,
            Expr::Invalid => Value::Invalid,
            Expr::Constant(node) => Value::One(node.clone()),
            Expr::This if *self.this == Node::Tuple => Value::Null,
            Expr::This => Value::One(self.this.clone()),
            Expr::Field(index) => self.fields[*index].clone().map_or(Value::Null, Value::One),
            Expr::Variable(index) => self.variables[*index].clone(),
            Expr::Collection(members) => flatten(self.values(members)?),
            Expr::Navigate(source, property) => self.navigate(source, property)?,
            Expr::Instances(class) => Value::Many(
                self.store.pairs(None, &terms().is_a, Some(class))?.iter().map(|(member, _)| member.clone()).collect(),
            ),
            Expr::IsKindOf(source, kind) => match self.value(source)?.node() {
                Some(node) => Value::truth(Some(self.is_kind_of(&node, kind)?)),
                None => Value::Invalid,
            },
            Expr::Logic(logic, operands) => Value::truth(self.logic(*logic, operands)?),
            Expr::If(parts) => match self.value(&parts[0])?.into_bool() {
                Some(truth) => self.value(&parts[if truth { 1 } else { 2 }])?,
                None => Value::Invalid,
            },
            Expr::Let(parts) => self.value(&parts[0]).and_then(|value| self.with(value, &parts[1]))?,
            Expr::Iterate(iteration, parts) => match self.value(&parts[0])?.members() {
                Some(members) => self.iterate(*iteration, &members, &parts[1])?,
                None => Value::Invalid,
            },
            Expr::Call(operation, operands) => call(*operation, self.values(operands)?)?,
        };
        self.spend(match &value {
            Value::Many(members) => 1 + members.len(),
            Value::One(node) => node.weight(),
            _ => 1,
        })?;
        Ok(value)
    }

    fn values(&mut self, exprs: &[Expr]) -> Result<Vec<Value>, EvaluationError> {
        exprs.iter().map(|expr| self.value(expr)).collect()
    }

    fn with(&mut self, variable: Value, body: &Expr) -> Result<Value, EvaluationError> {
        self.variables.push(variable);
        let value = self.value(body);
        self.variables.pop();
        value
    }

    fn navigate(&mut self, source: &Expr, property: &Node) -> Result<Value, EvaluationError> {
        let source = self.value(source)?;
        let (false, Some(holders)) = (matches!(source, Value::Null), source.members()) else {
            return Ok(Value::Invalid);
        };
        let mut found = Vec::new();
        for holder in holders.iter() {
            let values = self.store.objects(holder, property)?;
            self.spend(values.len())?;
            found.extend(values);
        }
        Ok(Value::Many(found.into()))
    }

    fn is_kind_of(&mut self, node: &Node, kind: &TypeName) -> Result<bool, EvaluationError> {
        Ok(match kind {
            TypeName::Any => true,
            TypeName::Boolean => matches!(node, Node::Bool(_)),
            TypeName::Integer => matches!(node, Node::Int(_)),
            TypeName::Real => node.as_float().is_some(),
            TypeName::String => node.as_text().is_some(),
            TypeName::Class(class) => self.store.holds(node, &terms().is_a, class)?,
        })
    }

    /// One side can decide the result, even if the other is undefined.
    fn logic(&mut self, logic: Logic, [left, right]: &[Expr; 2]) -> Result<Option<bool>, EvaluationError> {
        let left = self.value(left)?.into_bool().map(|truth| truth != (logic == Logic::Implies));
        let decisive = Some(logic != Logic::And);
        if logic != Logic::Xor && left == decisive {
            return Ok(left);
        }
        let right = self.value(right)?.into_bool();
        Ok(match logic {
            Logic::Xor => left.zip(right).map(|(left, right)| left != right),
            _ if right == decisive => right,
            _ => left.and(right),
        })
    }

    fn iterate(&mut self, iteration: Iteration, members: &[Node], body: &Expr) -> Result<Value, EvaluationError> {
        let decisive = match iteration {
            Iteration::Exists => Some(true),
            Iteration::ForAll => Some(false),
            _ => None,
        };
        let mut results = Vec::new();
        for member in members {
            let result = self.with(Value::One(member.clone()), body)?;
            if decisive.is_some() && result.clone().into_bool() == decisive {
                return Ok(Value::truth(decisive));
            }
            results.push(result);
        }
        let truths = |results: Vec<Value>| results.into_iter().map(Value::into_bool).collect::<Option<Vec<bool>>>();
        Ok(match iteration {
            Iteration::Exists | Iteration::ForAll => {
                Value::truth(truths(results).map(|_| iteration == Iteration::ForAll))
            }
            Iteration::One => {
                Value::truth(truths(results).map(|truths| truths.iter().filter(|truth| **truth).count() == 1))
            }
            Iteration::Select | Iteration::Reject => truths(results).map_or(Value::Invalid, |truths| {
                let kept = members.iter().zip(truths).filter(|(_, truth)| *truth == (iteration == Iteration::Select));
                Value::Many(kept.map(|(member, _)| member.clone()).collect())
            }),
            Iteration::Collect => flatten(results),
            Iteration::IsUnique => {
                let keys: Option<HashSet<_>> = results.into_iter().map(|result| result.single().members()).collect();
                Value::truth(keys.map(|keys| keys.len() == members.len()))
            }
        })
    }
}

/// The members of all these values. Null adds none.
fn flatten(values: Vec<Value>) -> Value {
    let parts: Option<Vec<_>> = values.into_iter().map(Value::members).collect();
    parts.map_or(Value::Invalid, |parts| Value::Many(parts.iter().flat_map(|part| part.iter().cloned()).collect()))
}

fn call(operation: Operation, operands: Vec<Value>) -> Result<Value, EvaluationError> {
    let operand = |index: usize| operands.get(index).cloned().unwrap_or(Value::Null);
    Ok(match operation {
        Operation::Equal(wanted) => Value::truth(equal(operand(0), operand(1)).map(|equal| equal == wanted)),
        Operation::IsInvalid => Value::truth(Some(matches!(operand(0), Value::Invalid))),
        Operation::IsUndefined => Value::truth(Some(operand(0).members().is_none_or(|members| members.is_empty()))),
        Operation::Many(many) => {
            operand(0).members().and_then(|members| of_many(many, &members, operand(1))).unwrap_or(Value::Invalid)
        }
        Operation::Single(single) => {
            let nodes: Option<Vec<Node>> = operands.into_iter().map(Value::node).collect();
            match nodes.and_then(|nodes| of_single(single, &nodes)) {
                Some(Node::Text(text)) if text.len() > MAX_TEXT => return Err(EvaluationError::long_text()),
                result => Value::of(result),
            }
        }
    })
}

/// Collections are equal if they have the same members equally often. Strings are equal in any language.
fn equal(left: Value, right: Value) -> Option<bool> {
    if let (Value::Many(left), Value::Many(right)) = (&left, &right) {
        let mut surplus = HashMap::<Node, i64>::default();
        left.iter().for_each(|member| *surplus.entry(plain(member)).or_default() += 1);
        right.iter().for_each(|member| *surplus.entry(plain(member)).or_default() -= 1);
        return Some(surplus.values().all(|count| *count == 0));
    }
    match (left, right) {
        (Value::Null, other) | (other, Value::Null) => Some(other.members()?.is_empty()),
        (left, right) => {
            Some(left.single().members()?.first().map(plain) == right.single().members()?.first().map(plain))
        }
    }
}

/// A node without its language.
fn plain(node: &Node) -> Node {
    if let Node::Other(literal) = node { Node::text(literal.value()) } else { node.clone() }
}

fn of_single(operation: Single, operands: &[Node]) -> Option<Node> {
    let first = &operands[0];
    let concat = || Some(Node::text([first.as_text()?, operands[1].as_text()?].concat()));
    match operation {
        Single::Not => Value::One(first.clone()).into_bool().map(|truth| Node::Bool(!truth)),
        Single::Order(wanted) => first.compare(&operands[1]).map(|order| Node::Bool(wanted(order))),
        Single::Arithmetic(Arithmetic::Add) if first.as_text().is_some() => concat(),
        Single::Arithmetic(operation) => first.calculate(operation, &operands[1]),
        Single::Unary(function) => function(first),
        Single::Extreme(wanted) => Some(operands[usize::from(first.compare(&operands[1])? != wanted)].clone()),
        Single::Concat => concat(),
        Single::Substring => {
            let [text, Node::Int(from), Node::Int(to)] = operands else { return None };
            let characters: Vec<char> = text.as_text()?.chars().collect();
            let part = characters.get(usize::try_from(*from).ok()?.checked_sub(1)?..usize::try_from(*to).ok()?)?;
            (!part.is_empty()).then(|| Node::text(part.iter().collect::<String>()))
        }
    }
}

fn of_many(operation: Many, members: &[Node], argument: Value) -> Option<Value> {
    let count = |wanted: Value| {
        let wanted = wanted.single().members()?.first().map(plain);
        Some(members.iter().filter(|member| Some(plain(member)) == wanted).count())
    };
    let set = || members.iter().map(plain).collect::<HashSet<Node>>();
    Some(Value::One(match operation {
        Many::Size => Node::Int(members.len() as i64),
        Many::Empty(wanted) => Node::Bool(members.is_empty() == wanted),
        Many::Includes(wanted) => Node::Bool((count(argument)? > 0) == wanted),
        Many::Count => Node::Int(count(argument)? as i64),
        Many::IncludesAll | Many::ExcludesAll => {
            let set = set();
            let wanted = matches!(operation, Many::IncludesAll);
            Node::Bool(argument.members()?.iter().all(|other| set.contains(&plain(other)) == wanted))
        }
        Many::Sum => members.iter().try_fold(Node::Int(0), |sum, next| sum.calculate(Arithmetic::Add, next))?,
        Many::Extreme(_) if members.is_empty() => return Some(Value::Null),
        Many::Extreme(wanted) => members
            .iter()
            .try_fold(members[0].clone(), |best, next| of_single(Single::Extreme(wanted), &[best, next.clone()]))?,
        Many::AsSet => {
            let mut seen = HashSet::default();
            return Some(Value::Many(members.iter().filter(|member| seen.insert(plain(member))).cloned().collect()));
        }
    }))
}
