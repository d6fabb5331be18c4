//! The `swrlb:` built-ins.

use super::rule::{Argument, MAX_ATOMS, unsupported};
use crate::logic::Arithmetic::{self, Add, Divide, Multiply, Quotient, Remainder, Subtract};
use crate::logic::{EvaluationError, MAX_TEXT, Node, local_name, round_half_up};
use dsm_runtime::{Problem, Type, nearest};
use regex_lite::Regex;
use std::cmp::Ordering;

pub const SWRLB: &str = "http://www.w3.org/2003/11/swrlb#";

#[derive(Clone, Copy, Debug)]
enum Function {
    Equal,
    NotEqual,
    Order(fn(Ordering) -> bool),
    TextTest(fn(&str, &str) -> bool),
    Matches,
    /// Over all operands, from the left.
    Fold(Arithmetic),
    Numeric(fn(&Node) -> Option<Node>),
    Rounding(fn(f64) -> f64),
    Real(fn(f64) -> f64),
    Power,
    Not,
    Length,
    Concatenate,
    Substring,
    Replace,
    Rewrite(fn(&str) -> String),
    Cut(for<'a> fn(&'a str, &str) -> &'a str),
}

/// Each built-in, with the least and the most arguments that it takes.
const ALL: [(&str, usize, usize, Function); 43] = [
    ("equal", 2, 2, Function::Equal),
    ("notEqual", 2, 2, Function::NotEqual),
    ("lessThan", 2, 2, Function::Order(Ordering::is_lt)),
    ("lessThanOrEqual", 2, 2, Function::Order(Ordering::is_le)),
    ("greaterThan", 2, 2, Function::Order(Ordering::is_gt)),
    ("greaterThanOrEqual", 2, 2, Function::Order(Ordering::is_ge)),
    ("add", 3, MAX_ATOMS, Function::Fold(Add)),
    ("subtract", 3, 3, Function::Fold(Subtract)),
    ("multiply", 3, MAX_ATOMS, Function::Fold(Multiply)),
    ("divide", 3, 3, Function::Fold(Divide)),
    ("integerDivide", 3, 3, Function::Fold(Quotient)),
    ("mod", 3, 3, Function::Fold(Remainder)),
    ("pow", 3, 3, Function::Power),
    ("unaryPlus", 2, 2, Function::Numeric(|x| x.rounded(|x| x))),
    ("unaryMinus", 2, 2, Function::Numeric(Node::negated)),
    ("abs", 2, 2, Function::Numeric(Node::abs)),
    ("ceiling", 2, 2, Function::Rounding(f64::ceil)),
    ("floor", 2, 2, Function::Rounding(f64::floor)),
    ("round", 2, 2, Function::Rounding(round_half_up)),
    ("roundHalfToEven", 2, 2, Function::Rounding(f64::round_ties_even)),
    ("sin", 2, 2, Function::Real(f64::sin)),
    ("cos", 2, 2, Function::Real(f64::cos)),
    ("tan", 2, 2, Function::Real(f64::tan)),
    ("booleanNot", 2, 2, Function::Not),
    ("stringEqualIgnoreCase", 2, 2, Function::TextTest(|a, b| a.to_lowercase() == b.to_lowercase())),
    ("contains", 2, 2, Function::TextTest(|a, b| a.contains(b))),
    ("containsIgnoreCase", 2, 2, Function::TextTest(|a, b| a.to_lowercase().contains(&b.to_lowercase()))),
    ("startsWith", 2, 2, Function::TextTest(|a, b| a.starts_with(b))),
    ("endsWith", 2, 2, Function::TextTest(|a, b| a.ends_with(b))),
    ("matches", 2, 2, Function::Matches),
    ("replace", 4, 4, Function::Replace),
    ("stringConcat", 2, MAX_ATOMS, Function::Concatenate),
    ("stringLength", 2, 2, Function::Length),
    ("substring", 3, 4, Function::Substring),
    ("substringBefore", 3, 3, Function::Cut(|a, b| a.split_once(b).unwrap_or_default().0)),
    ("substringAfter", 3, 3, Function::Cut(|a, b| a.split_once(b).unwrap_or_default().1)),
    ("normalizeSpace", 2, 2, Function::Rewrite(|a| a.split_ascii_whitespace().collect::<Vec<_>>().join(" "))),
    ("upperCase", 2, 2, Function::Rewrite(str::to_uppercase)),
    ("lowerCase", 2, 2, Function::Rewrite(str::to_lowercase)),
    ("addDayTimeDurations", 3, MAX_ATOMS, Function::Fold(Add)),
    ("addDayTimeDurationToDateTime", 3, 3, Function::Fold(Add)),
    ("subtractDayTimeDurationFromDateTime", 3, 3, Function::Fold(Subtract)),
    ("subtractDateTimesYieldingDayTimeDuration", 3, 3, Function::Fold(Subtract)),
];

#[derive(Clone, Debug)]
pub struct Builtin {
    pub name: &'static str,
    function: Function,
    pattern: Option<Regex>,
}

impl Builtin {
    pub fn new(iri: &str, arguments: &[Argument]) -> Result<Self, Problem> {
        let Some(name) = iri.strip_prefix(SWRLB) else {
            return Err(unsupported(&format!("the built-in `{}` of <{iri}>", local_name(iri))));
        };
        let Some(&(name, least, most, function)) = ALL.iter().find(|(known, ..)| *known == name) else {
            let problem = unsupported(&format!("the built-in `swrlb:{name}`"));
            return Err(match nearest(name, ALL.iter().map(|(known, ..)| *known)) {
                Some(meant) => problem.hint(format!("did you mean `swrlb:{meant}`?")),
                None => problem,
            });
        };
        if !(least..=most).contains(&arguments.len()) {
            let count = if least == most { least.to_string() } else { format!("{least} to {most}") };
            return Err(Problem::new(format!("`swrlb:{name}` takes {count} arguments, not {}", arguments.len())));
        }
        let pattern = match function {
            Function::Matches => Some(pattern(&arguments[1])?),
            Function::Replace => Some(pattern(&arguments[2])?),
            _ => None,
        };
        Ok(Self { name, function, pattern })
    }

    /// Whether its first argument is a result of the others, which it can bind.
    pub fn computes(&self) -> bool {
        !matches!(self.function, Function::NotEqual | Function::Order(_) | Function::TextTest(_) | Function::Matches)
    }

    /// Whether a built-in that computes nothing holds.
    pub fn holds(&self, a: &Node, b: &Node) -> bool {
        match self.function {
            Function::Order(wanted) => a.compare(b).is_some_and(wanted),
            Function::TextTest(test) => a.as_text().zip(b.as_text()).is_some_and(|(a, b)| test(a, b)),
            Function::Matches => self.pattern.as_ref().zip(a.as_text()).is_some_and(|(pattern, a)| pattern.is_match(a)),
            _ => a != b,
        }
    }

    /// The result for the arguments after the first. There is none for operands of the wrong type.
    pub fn compute(&self, operands: &[Node]) -> Result<Option<Node>, EvaluationError> {
        match self.result(operands) {
            Some(Node::Text(text)) if text.len() > MAX_TEXT => Err(EvaluationError::long_text()),
            result => Ok(result),
        }
    }

    fn result(&self, operands: &[Node]) -> Option<Node> {
        let (first, rest) = operands.split_first()?;
        match self.function {
            Function::Equal => Some(first.clone()),
            Function::Fold(operation) => {
                rest.iter().try_fold(first.clone(), |sum, next| sum.calculate(operation, next))
            }
            Function::Numeric(function) => function(first),
            Function::Rounding(round) => first.rounded(round),
            Function::Real(function) => Node::number(function(first.as_float()?)),
            Function::Power => Node::number(first.as_float()?.powf(rest[0].as_float()?)),
            Function::Not => matches!(first, Node::Bool(_)).then(|| Node::Bool(*first == Node::Bool(false))),
            Function::Length => Some(Node::Int(first.as_text()?.chars().count() as i64)),
            Function::Concatenate => operands.iter().map(Node::to_text).collect::<Option<String>>().map(Node::text),
            Function::Substring => {
                let start = round_half_up(rest[0].as_float()?);
                let length = rest.get(1).map_or(Some(f64::INFINITY), |length| length.as_float().map(round_half_up))?;
                let kept = first
                    .as_text()?
                    .chars()
                    .zip(1u32..)
                    .filter(|(_, at)| (start..start + length).contains(&f64::from(*at)));
                Some(Node::text(kept.map(|(c, _)| c).collect::<String>()))
            }
            Function::Replace => {
                Some(Node::text(replace(self.pattern.as_ref()?, first.as_text()?, rest[1].as_text()?)))
            }
            Function::Rewrite(function) => Some(Node::text(function(first.as_text()?))),
            Function::Cut(function) => Some(Node::text(function(first.as_text()?, rest[0].as_text()?))),
            Function::NotEqual | Function::Order(_) | Function::TextTest(_) | Function::Matches => None,
        }
    }

    /// The type of its result, for operands of these types as far as they are known.
    pub fn result_type(&self, operands: &[Option<Type>]) -> Option<Type> {
        let count = |ty| operands.iter().filter(|operand| **operand == Some(ty)).count();
        Some(match self.function {
            Function::Equal => return operands[0],
            Function::Fold(Subtract) if count(Type::Time) == 2 => Type::Duration,
            Function::Fold(Add | Subtract) if count(Type::Time) == 1 => Type::Time,
            Function::Fold(Add | Subtract) if count(Type::Duration) > 0 => Type::Duration,
            Function::Fold(Quotient) | Function::Rounding(_) | Function::Length => Type::Int,
            Function::Fold(Divide) | Function::Real(_) | Function::Power => Type::Float,
            Function::Fold(_) | Function::Numeric(_) if count(Type::Int) == operands.len() => Type::Int,
            Function::Fold(_) | Function::Numeric(_) => Type::Float,
            Function::Not => Type::Bool,
            _ => Type::String,
        })
    }
}

fn pattern(argument: &Argument) -> Result<Regex, Problem> {
    let Argument::Constant(Node::Text(text)) = argument else {
        return Err(unsupported("a pattern that is not a constant string"));
    };
    Regex::new(text).map_err(|error| Problem::new(format!("the pattern is not valid: {error}")))
}

/// Stops early once the result is too long to be used.
fn replace(pattern: &Regex, text: &str, replacement: &str) -> String {
    let mut result = String::new();
    let mut done = 0;
    for groups in pattern.captures_iter(text) {
        let Some(whole) = groups.get(0).filter(|_| result.len() <= MAX_TEXT) else { break };
        result += &text[done..whole.start()];
        groups.expand(replacement, &mut result);
        done = whole.end();
    }
    result + &text[done..]
}
