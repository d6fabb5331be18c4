//! The grammar's pairs, to the syntax tree.

use super::parse::{Parsed, Rule, first};
use super::{Ast, BinaryOp, Calendar, Declared, FunctionSyntax, Length, ParameterSyntax, Selector, Syntax};
use crate::{Problem, Span, Type, Value};
use pest::RuleType;
use pest::iterators::Pair;
use pest::pratt_parser::{Assoc, Op, PrattParser};
use std::collections::{BTreeMap, HashMap};

/// How many operators may lie between an expression and its innermost part. It bounds every recursion over the tree.
const MAX_OPERATORS: usize = 200;

/// Makes trees from the pairs of any grammar that includes the one of expressions. `R` is that grammar's rule.
pub struct TreeReader<R: RuleType> {
    rules: BTreeMap<R, Rule>,
    pratt: PrattParser<R>,
}

impl<R: RuleType> TreeReader<R> {
    /// A reader for the grammar that has these rules. Those of expressions are known by their names.
    pub fn new(all_rules: &[R]) -> Self {
        let by_name: HashMap<String, R> = all_rules.iter().map(|&rule| (format!("{rule:?}"), rule)).collect();
        let theirs = |rule: Rule| by_name[&format!("{rule:?}")];
        let left = |rule| Op::infix(theirs(rule), Assoc::Left);
        let prefix = |rule| Op::prefix(theirs(rule));
        let postfix = |rule| Op::postfix(theirs(rule));
        let pratt = PrattParser::new()
            .op(left(Rule::or))
            .op(left(Rule::and))
            .op(prefix(Rule::not))
            .op(left(Rule::equal)
                | left(Rule::unequal)
                | left(Rule::less)
                | left(Rule::at_most)
                | left(Rule::greater)
                | left(Rule::at_least))
            .op(postfix(Rule::is_null) | postfix(Rule::among))
            .op(left(Rule::add) | left(Rule::subtract))
            .op(left(Rule::multiply) | left(Rule::divide) | left(Rule::remainder))
            .op(prefix(Rule::negate))
            .op(postfix(Rule::index) | postfix(Rule::dot));
        Self { rules: Rule::all_rules().iter().map(|&rule| (theirs(rule), rule)).collect(), pratt }
    }

    /// The tree of an `expression`, a `lambda` or a `string`. Its spans count from the start of the pair.
    pub fn tree(&self, pair: Pair<'_, R>) -> Result<Ast, Problem> {
        let builder = Builder { reader: self, origin: pair.as_span().start(), offset: 0 };
        if builder.rule(&pair) == Rule::string { builder.primary(pair, 0) } else { builder.argument(pair, 0) }
    }

    pub(super) fn at(&self, offset: usize) -> Builder<'_, R> {
        Builder { reader: self, origin: 0, offset }
    }
}

/// In its spans, the position `origin` of the parsed text is `offset`.
pub(super) struct Builder<'a, R: RuleType> {
    reader: &'a TreeReader<R>,
    origin: usize,
    offset: usize,
}

pub(super) fn name<R: RuleType>(pair: &Pair<R>) -> String {
    pair.as_str().trim_matches('`').into()
}

impl<R: RuleType> Builder<'_, R> {
    fn rule(&self, pair: &Pair<R>) -> Rule {
        self.reader.rules[&pair.as_rule()]
    }

    pub fn span(&self, pair: &Pair<R>) -> Span {
        let start = pair.as_span().start() - self.origin + self.offset;
        start..start + pair.as_str().trim_end().len()
    }

    pub fn function(&self, pair: Pair<R>) -> Parsed<FunctionSyntax> {
        let mut parts = pair.into_inner();
        let name = name(&first(&mut parts)?);
        let body = self.expression(first(parts.next_back())?, 0)?;
        let parameters = parts.filter(|part| self.rule(part) == Rule::parameter).map(|part| self.parameter(part));
        Ok(FunctionSyntax { name, parameters: parameters.collect::<Parsed<_>>()?, body })
    }

    fn parameter(&self, pair: Pair<R>) -> Parsed<ParameterSyntax> {
        let mut parts = pair.into_inner();
        let (ty, _) = self.type_name(first(&mut parts)?)?;
        let word = first(&mut parts)?;
        let default = parts.next_back().map(|value| self.expression(value, 0)).transpose()?;
        Ok(ParameterSyntax { name: name(&word), span: self.span(&word), ty, default })
    }

    pub fn field(&self, pair: Pair<R>) -> Parsed<Declared> {
        let mut pairs = pair.into_inner();
        let (ty, members) = self.type_name(first(&mut pairs)?)?;
        let mut declared = Declared { name: name(&first(&mut pairs)?), ty, from: Selector::OwnName, members };
        let position = |pair: Pair<R>| {
            let number = pair.as_str().parse().ok().filter(|&number: &usize| number > 0);
            number.ok_or_else(|| Problem::new("columns and levels are counted from 1").at(&self.span(&pair)))
        };
        for pair in pairs {
            match (self.rule(&pair), &mut declared.from) {
                (Rule::string, Selector::Names(names)) => names.push(self.string(&pair)?),
                (Rule::string, from) => *from = Selector::Names(vec![self.string(&pair)?]),
                (Rule::column, from) => *from = Selector::Column(position(pair)?),
                (Rule::expression, from) => *from = Selector::Computed(self.expression(pair, 0)?),
                (Rule::special, from) => {
                    let mut parts = pair.into_inner();
                    let special = first(&mut parts)?.as_str()[1..].into();
                    *from =
                        Selector::Special(special, parts.flat_map(Pair::into_inner).next().map(position).transpose()?);
                }
                _ => {}
            }
        }
        Ok(declared)
    }

    /// A type, with the declarations of its record's members.
    pub fn type_name(&self, pair: Pair<R>) -> Parsed<(Type, Vec<Declared>)> {
        let span = self.span(&pair);
        let (ty, members) = match self.rule(&pair) {
            Rule::list_type => {
                let (item, members) = self.type_name(first(pair.into_inner())?)?;
                (Type::list(item), members)
            }
            Rule::record_type => {
                let members: Vec<Declared> = pair.into_inner().map(|field| self.field(field)).collect::<Parsed<_>>()?;
                (Type::record(members.iter().map(|member| (member.name.clone(), member.ty))), members)
            }
            _ => {
                let unknown = || Problem::unknown("type", pair.as_str(), Type::ALL.map(Type::name));
                (Type::named(pair.as_str()).ok_or_else(unknown), Vec::new())
            }
        };
        Ok((ty.map_err(|problem| problem.at(&span))?, members))
    }

    /// `above` counts the operators of the expressions around this one.
    pub fn expression(&self, pair: Pair<R>, above: usize) -> Parsed<Ast> {
        let span = self.span(&pair);
        let is_operand = |rule| {
            matches!(
                rule,
                Rule::duration
                    | Rule::number
                    | Rule::string
                    | Rule::null
                    | Rule::truth
                    | Rule::reference
                    | Rule::list
                    | Rule::object
                    | Rule::group
            )
        };
        let above = above + pair.clone().into_inner().filter(|part| !is_operand(self.rule(part))).count();
        if above > MAX_OPERATORS {
            let problem = Problem::new(format!("an expression can chain at most {MAX_OPERATORS} operators"));
            return Err(problem.hint("test many values with `x in [a, b]`, or split it over several `map`s").at(&span));
        }
        self.reader
            .pratt
            .map_primary(|primary| self.primary(primary, above))
            .map_prefix(|op, operand| {
                let operand: Ast = operand?;
                let span = self.span(&op).start..operand.span.end;
                let wrap = if self.rule(&op) == Rule::not { Syntax::Not } else { Syntax::Negate };
                Ok(Ast { syntax: wrap(Box::new(operand)), span })
            })
            .map_postfix(|operand, op| self.postfix(operand?, op, above))
            .map_infix(|left, op, right| {
                let (left, right) = (left?, right?);
                let span = left.span.start..right.span.end;
                Ok(Ast { syntax: Syntax::Binary(binary_op(self.rule(&op)), Box::new(left), Box::new(right)), span })
            })
            .parse(pair.into_inner())
    }

    fn postfix(&self, operand: Ast, op: Pair<R>, above: usize) -> Parsed<Ast> {
        let span = operand.span.start..self.span(&op).end;
        if self.rule(&op) == Rule::index {
            let index = self.expression(first(op.into_inner())?, above)?;
            return Ok(Ast { syntax: Syntax::Index(Box::new(operand), Box::new(index)), span });
        }
        if self.rule(&op) == Rule::dot {
            return Ok(Ast { syntax: Syntax::Member(Box::new(operand), name(&first(op.into_inner())?)), span });
        }
        let negated = op.clone().into_inner().any(|part| self.rule(&part) == Rule::not);
        let syntax = match op.into_inner().find(|part| self.rule(part) == Rule::list) {
            Some(list) => Syntax::In(Box::new(operand), self.items(list, above)?),
            None => Syntax::IsNull(Box::new(operand)),
        };
        let test = Ast { syntax, span: span.clone() };
        Ok(if negated { Ast { syntax: Syntax::Not(Box::new(test)), span } } else { test })
    }

    fn items(&self, pair: Pair<R>, above: usize) -> Parsed<Vec<Ast>> {
        pair.into_inner().map(|item| self.argument(item, above)).collect()
    }

    fn argument(&self, pair: Pair<R>, above: usize) -> Parsed<Ast> {
        match self.rule(&pair) {
            Rule::lambda => self.lambda(pair, above),
            Rule::named => {
                let start = self.span(&pair).start;
                let (name, value) = self.member(pair, above)?;
                Ok(Ast { span: start..value.span.end, syntax: Syntax::Named(name, Box::new(value)) })
            }
            _ => self.expression(pair, above),
        }
    }

    fn lambda(&self, pair: Pair<R>, above: usize) -> Parsed<Ast> {
        let start = self.span(&pair).start;
        let mut parts = pair.into_inner();
        let body = self.expression(first(parts.next_back())?, above)?;
        let span = start..body.span.end;
        Ok(Ast { syntax: Syntax::Lambda(parts.map(|part| name(&part)).collect(), Box::new(body)), span })
    }

    fn primary(&self, pair: Pair<R>, above: usize) -> Parsed<Ast> {
        let mut span = self.span(&pair);
        let syntax = match self.rule(&pair) {
            Rule::group => self.expression(first(pair.into_inner())?, above)?.syntax,
            Rule::null => Syntax::Literal(Value::Null),
            Rule::truth => Syntax::Literal(Value::Bool(pair.as_str() == "true")),
            Rule::string => Syntax::Literal(Value::text(self.string(&pair)?)),
            Rule::number => Syntax::Literal(number(pair.as_str()).map_err(|problem| problem.at(&span))?),
            Rule::duration => {
                let mut parts = pair.into_inner();
                let (count, unit) = (first(&mut parts)?, first(&mut parts)?);
                Syntax::Duration(length(count.as_str(), unit.as_str()).map_err(|problem| problem.at(&span))?)
            }
            Rule::list => Syntax::List(self.items(pair, above)?),
            Rule::object => {
                Syntax::Object(pair.into_inner().map(|member| self.member(member, above)).collect::<Parsed<_>>()?)
            }
            _ => {
                let mut parts: Vec<_> = pair.into_inner().collect();
                span.end = parts.last().map_or(span.end, |last| self.span(last).end);
                match parts.pop_if(|last| self.rule(last) == Rule::arguments) {
                    Some(arguments) => {
                        let path: Vec<String> = parts.iter().map(name).collect();
                        Syntax::Call(path.join("."), self.items(arguments, above)?)
                    }
                    None => Syntax::Name(parts.iter().map(name).collect()),
                }
            }
        };
        Ok(Ast { syntax, span })
    }

    fn member(&self, pair: Pair<R>, above: usize) -> Parsed<(String, Ast)> {
        let mut parts = pair.into_inner();
        let key = first(&mut parts)?;
        let key = if self.rule(&key) == Rule::string { self.string(&key)? } else { name(&key) };
        Ok((key, self.expression(first(parts)?, above)?))
    }

    fn string(&self, pair: &Pair<R>) -> Parsed<String> {
        serde_json::from_str(&pair.as_str().replace('\t', "\\t")).map_err(|_| {
            let hint = r#"strings have JSON's escapes: \" \\ \n \t \uXXXX; write a backslash as \\"#;
            Problem::new("this string has a bad escape or a control character").hint(hint).at(&self.span(pair))
        })
    }
}

fn binary_op(rule: Rule) -> BinaryOp {
    match rule {
        Rule::or => BinaryOp::Or,
        Rule::and => BinaryOp::And,
        Rule::equal => BinaryOp::Equal,
        Rule::unequal => BinaryOp::Unequal,
        Rule::less => BinaryOp::Less,
        Rule::at_most => BinaryOp::AtMost,
        Rule::greater => BinaryOp::Greater,
        Rule::at_least => BinaryOp::AtLeast,
        Rule::add => BinaryOp::Add,
        Rule::subtract => BinaryOp::Subtract,
        Rule::multiply => BinaryOp::Multiply,
        Rule::divide => BinaryOp::Divide,
        _ => BinaryOp::Remainder,
    }
}

fn number(text: &str) -> Parsed<Value<'static>> {
    let whole = text.bytes().all(|byte| byte.is_ascii_digit());
    let value = if whole { text.parse().ok().map(Value::Int) } else { text.parse().ok().map(Value::float) };
    value.filter(|value| !value.is_null()).ok_or_else(|| Problem::new("this number is too large"))
}

fn length(count: &str, unit: &str) -> Parsed<Length> {
    const LONGEST: f64 = (crate::time::MAX - crate::time::MIN) as f64;
    let (size, calendar) = match unit {
        "ms" | "msec" | "millisecond" | "milliseconds" => (1, None),
        "s" | "sec" | "secs" | "second" | "seconds" => (1000, None),
        "min" | "mins" | "minute" | "minutes" => (60_000, None),
        "h" | "hr" | "hrs" | "hour" | "hours" => (3_600_000, None),
        "d" | "day" | "days" => (crate::time::DAY, Some(Calendar::Days)),
        "w" | "week" | "weeks" => (7 * crate::time::DAY, Some(Calendar::Weeks)),
        "mo" | "month" | "months" => (31 * crate::time::DAY, Some(Calendar::Months)),
        "y" | "year" | "years" => (365 * crate::time::DAY, Some(Calendar::Months)),
        _ => {
            return Err(
                Problem::new(format!("unknown unit `{unit}`")).hint("the units are ms, s, min, h, d, w, mo and y")
            );
        }
    };
    let count: f64 = count.parse().unwrap_or(f64::INFINITY);
    let ms = count * size as f64;
    match calendar {
        _ if ms > LONGEST => Err(Problem::new("a duration can be at most 9,999 years")),
        Some(months) if count.fract() == 0.0 && unit.starts_with('y') => {
            Ok(Length::Calendar(12 * count as i64, months))
        }
        Some(unit) if count.fract() == 0.0 => Ok(Length::Calendar(count as i64, unit)),
        Some(Calendar::Months) => Err(Problem::new("months and years are counted in whole numbers")),
        _ if (ms - ms.round()).abs() > 1e-3 => Err(Problem::new("a duration is a whole number of milliseconds")),
        _ => Ok(Length::Fixed(ms.round() as i64)),
    }
}
