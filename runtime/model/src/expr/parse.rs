//! Text to syntax tree.

use super::{Ast, BinaryOp, Calendar, Declared, Length, Selector, Syntax};
use crate::{Problem, ProblemKind, Span, Type, Value};
use grammar::{Grammar, Rule};
use pest::Parser;
use pest::error::{ErrorVariant, InputLocation};
use pest::iterators::{Pair, Pairs};
use pest::pratt_parser::{Assoc, Op, PrattParser};
use std::borrow::Cow;

mod grammar {
    #[derive(pest_derive::Parser)]
    #[grammar = "expr/grammar.pest"]
    pub struct Grammar;
}

/// How deep brackets may nest in an expression.
pub const MAX_NESTING: usize = 32;
/// How many operators may lie between an expression and its innermost part. It bounds every recursion over the tree.
const MAX_OPERATORS: usize = 200;

type Parsed<T> = Result<T, Problem>;

/// Parses an expression.
pub fn parse(text: &str) -> Parsed<Ast> {
    parse_at(text, 0)
}

/// Parses an expression that stands at `offset` in a longer text, to which spans then refer.
pub fn parse_at(text: &str, offset: usize) -> Parsed<Ast> {
    let builder = Builder::new(offset);
    builder.expression(first(builder.pairs(Rule::lone_expression, text)?)?, 0)
}

/// Parses the expression that starts at `offset` in a body, as far as it goes. Its span says where the body goes on.
pub fn parse_leading(body: &str, offset: usize) -> Parsed<Ast> {
    let builder = Builder::new(offset);
    builder.expression(first(builder.pairs(Rule::leading, &body[offset..])?)?, 0)
}

/// Parses `name = expression`, or a bare expression.
pub fn parse_definition(text: &str) -> Parsed<(Option<(String, Span)>, Ast)> {
    let builder = Builder::new(0);
    let mut pairs = builder.pairs(Rule::lone_definition, text)?;
    let name = pairs.peek().filter(|pair| pair.as_rule() == Rule::name).map(|pair| (name(&pair), builder.span(&pair)));
    Ok((name, builder.expression(first(pairs.find(|pair| pair.as_rule() == Rule::expression))?, 0)?))
}

/// Parses one field of a stream declaration.
pub fn parse_declaration(text: &str) -> Parsed<Declared> {
    let builder = Builder::new(0);
    builder.field(first(builder.pairs(Rule::lone_declaration, text)?)?)
}

/// Parses a type, as it displays itself.
pub fn parse_type(text: &str) -> Parsed<Type> {
    let builder = Builder::new(0);
    Ok(builder.type_name(first(builder.pairs(Rule::lone_type, text)?)?)?.0)
}

/// A name as it must be written: in backticks unless it is a plain word.
pub fn quote_name(text: &str) -> Cow<'_, str> {
    let plain = Grammar::parse(Rule::name, text).is_ok_and(|pairs| pairs.as_str() == text);
    if plain { text.into() } else { format!("`{text}`").into() }
}

fn first<'a>(pairs: impl IntoIterator<Item = Pair<'a, Rule>>) -> Parsed<Pair<'a, Rule>> {
    pairs.into_iter().next().ok_or_else(|| Problem::new("something is missing here"))
}

fn name(pair: &Pair<Rule>) -> String {
    pair.as_str().trim_matches('`').into()
}

/// Where brackets first nest too deep. The parser recurses on brackets, so this runs before it.
fn too_deep(text: &str) -> Option<usize> {
    let (bytes, mut at, mut depth) = (text.as_bytes(), 0, 0usize);
    while at < bytes.len() {
        let past = |from: usize, end: &[u8]| {
            bytes[from..].windows(end.len()).position(|w| w == end).map_or(bytes.len(), |i| from + i + end.len() - 1)
        };
        match bytes[at..] {
            [b'(' | b'[' | b'{', ..] if depth == MAX_NESTING => return Some(at),
            [b'(' | b'[' | b'{', ..] => depth += 1,
            [b')' | b']' | b'}', ..] => depth = depth.saturating_sub(1),
            [b'`', ..] => at = past(at + 1, b"`"),
            [b'/', b'*', ..] => at = past(at + 2, b"*/"),
            [b'/', b'/', ..] => at += bytes[at..].iter().take_while(|byte| !b"\r\n".contains(byte)).count(),
            [b'"', ..] => {
                at += 1;
                while at < bytes.len() && bytes[at] != b'"' {
                    at += 1 + usize::from(bytes[at] == b'\\');
                }
            }
            _ => {}
        }
        at += 1;
    }
    None
}

fn explain(text: &str, at: usize, expected: &[Rule]) -> Problem {
    const A_VALUE: &str = "a value";
    let rest = &text[at..];
    let word = |c: char| c.is_alphanumeric() || c == '_';
    let size = rest.find(|c| !word(c)).filter(|&size| size > 0).or(rest
        .chars()
        .next()
        .filter(|&c| !word(c))
        .map(char::len_utf8));
    let token = &rest[..size.unwrap_or(rest.len())];
    let wanted = match () {
        () if expected.contains(&Rule::from) => "`from` or the end of the field",
        () if expected.contains(&Rule::special_name) => "a column's name or number, or a name such as `$file`",
        () if expected.contains(&Rule::add) => "an operator or a closing bracket",
        () if expected.contains(&Rule::number) || expected.contains(&Rule::expression) => A_VALUE,
        () if expected.contains(&Rule::null) => "`null`",
        () if expected.contains(&Rule::list) => "a list such as `[1, 2]`",
        () if expected.contains(&Rule::name) => "a name",
        () => "something else",
    };
    let found = if token.is_empty() { "the end".into() } else { format!("`{token}`") };
    let kind = ProblemKind::UnexpectedToken { expected: wanted, found: token.into() };
    let problem = Problem::new(format!("expected {wanted}, found {found}")).of_kind(kind).at(&(at..at + token.len()));
    match token {
        "=" => problem.hint("compare with `==`"),
        "&" | "AND" => problem.hint("write `and`"),
        "|" | "OR" => problem.hint("write `or`"),
        "!" => problem.hint("write `not`"),
        "'" | "“" | "”" | "„" => problem.hint("a string stands in straight double quotes"),
        "\"" if wanted == A_VALUE => problem.hint("this string is not closed on its line"),
        _ => problem,
    }
}

struct Builder {
    offset: usize,
    pratt: PrattParser<Rule>,
}

impl Builder {
    fn new(offset: usize) -> Self {
        let left = |rule| Op::infix(rule, Assoc::Left);
        let pratt = PrattParser::new()
            .op(left(Rule::or))
            .op(left(Rule::and))
            .op(Op::prefix(Rule::not))
            .op(left(Rule::equal)
                | left(Rule::unequal)
                | left(Rule::less)
                | left(Rule::at_most)
                | left(Rule::greater)
                | left(Rule::at_least))
            .op(Op::postfix(Rule::is_null) | Op::postfix(Rule::among))
            .op(left(Rule::add) | left(Rule::subtract))
            .op(left(Rule::multiply) | left(Rule::divide) | left(Rule::remainder))
            .op(Op::prefix(Rule::negate))
            .op(Op::postfix(Rule::index) | Op::postfix(Rule::dot));
        Self { offset, pratt }
    }

    fn pairs<'a>(&self, rule: Rule, text: &'a str) -> Parsed<Pairs<'a, Rule>> {
        let parsed = match too_deep(text) {
            Some(at) => {
                Err(Problem::new(format!("brackets are nested more than {MAX_NESTING} deep")).at(&(at..at + 1)))
            }
            None => Grammar::parse(rule, text).map_err(|error| {
                let (InputLocation::Pos(at) | InputLocation::Span((at, _))) = error.location;
                match error.variant {
                    ErrorVariant::ParsingError { positives, .. } => explain(text, at, &positives),
                    ErrorVariant::CustomError { message } => Problem::new(message),
                }
            }),
        };
        parsed.map_err(|mut problem| {
            problem.span = problem.span.take().map(|span| span.start + self.offset..span.end + self.offset);
            problem
        })
    }

    fn span(&self, pair: &Pair<Rule>) -> Span {
        let start = pair.as_span().start() + self.offset;
        start..start + pair.as_str().trim_end().len()
    }

    fn field(&self, pair: Pair<Rule>) -> Parsed<Declared> {
        let mut pairs = pair.into_inner();
        let (ty, members) = self.type_name(first(&mut pairs)?)?;
        let mut declared = Declared { name: name(&first(&mut pairs)?), ty, from: Selector::OwnName, members };
        let position = |pair: Pair<Rule>| {
            let number = pair.as_str().parse().ok().filter(|&number: &usize| number > 0);
            number.ok_or_else(|| Problem::new("columns and levels are counted from 1").at(&self.span(&pair)))
        };
        for pair in pairs {
            match (pair.as_rule(), &mut declared.from) {
                (Rule::string, Selector::Names(names)) => names.push(self.string(&pair)?),
                (Rule::string, from) => *from = Selector::Names(vec![self.string(&pair)?]),
                (Rule::column, from) => *from = Selector::Column(position(pair)?),
                (Rule::expression, from) => *from = Selector::Computed(self.expression(pair, 0)?),
                (Rule::special, from) => {
                    let mut parts = pair.into_inner();
                    let special = first(&mut parts)?.as_str()[1..].into();
                    *from = Selector::Special(special, parts.next().map(position).transpose()?);
                }
                _ => {}
            }
        }
        Ok(declared)
    }

    /// A type, with the declarations of its record's members.
    fn type_name(&self, pair: Pair<Rule>) -> Parsed<(Type, Vec<Declared>)> {
        let span = self.span(&pair);
        let (ty, members) = match pair.as_rule() {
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
    fn expression(&self, pair: Pair<Rule>, above: usize) -> Parsed<Ast> {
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
        let above = above + pair.clone().into_inner().filter(|part| !is_operand(part.as_rule())).count();
        if above > MAX_OPERATORS {
            let problem = Problem::new(format!("an expression can chain at most {MAX_OPERATORS} operators"));
            return Err(problem.hint("test many values with `x in [a, b]`, or split it over several `map`s").at(&span));
        }
        self.pratt
            .map_primary(|primary| self.primary(primary, above))
            .map_prefix(|op, operand| {
                let operand: Ast = operand?;
                let span = self.span(&op).start..operand.span.end;
                let wrap = if op.as_rule() == Rule::not { Syntax::Not } else { Syntax::Negate };
                Ok(Ast { syntax: wrap(Box::new(operand)), span })
            })
            .map_postfix(|operand, op| self.postfix(operand?, op, above))
            .map_infix(|left, op, right| {
                let (left, right) = (left?, right?);
                let span = left.span.start..right.span.end;
                Ok(Ast { syntax: Syntax::Binary(binary_op(op.as_rule()), Box::new(left), Box::new(right)), span })
            })
            .parse(pair.into_inner())
    }

    fn postfix(&self, operand: Ast, op: Pair<Rule>, above: usize) -> Parsed<Ast> {
        let span = operand.span.start..self.span(&op).end;
        if op.as_rule() == Rule::index {
            let index = self.expression(first(op.into_inner())?, above)?;
            return Ok(Ast { syntax: Syntax::Index(Box::new(operand), Box::new(index)), span });
        }
        if op.as_rule() == Rule::dot {
            return Ok(Ast { syntax: Syntax::Member(Box::new(operand), name(&first(op.into_inner())?)), span });
        }
        let negated = op.clone().into_inner().any(|part| part.as_rule() == Rule::not);
        let syntax = match op.into_inner().find(|part| part.as_rule() == Rule::list) {
            Some(list) => Syntax::In(Box::new(operand), self.items(list, above)?),
            None => Syntax::IsNull(Box::new(operand)),
        };
        let test = Ast { syntax, span: span.clone() };
        Ok(if negated { Ast { syntax: Syntax::Not(Box::new(test)), span } } else { test })
    }

    fn items(&self, pair: Pair<Rule>, above: usize) -> Parsed<Vec<Ast>> {
        pair.into_inner()
            .map(
                |item| {
                    if item.as_rule() == Rule::lambda { self.lambda(item, above) } else { self.expression(item, above) }
                },
            )
            .collect()
    }

    fn lambda(&self, pair: Pair<Rule>, above: usize) -> Parsed<Ast> {
        let start = self.span(&pair).start;
        let mut parts = pair.into_inner();
        let body = self.expression(first(parts.next_back())?, above)?;
        let span = start..body.span.end;
        Ok(Ast { syntax: Syntax::Lambda(parts.map(|part| name(&part)).collect(), Box::new(body)), span })
    }

    fn primary(&self, pair: Pair<Rule>, above: usize) -> Parsed<Ast> {
        let mut span = self.span(&pair);
        let syntax = match pair.as_rule() {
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
                match parts.pop_if(|last| last.as_rule() == Rule::arguments) {
                    Some(arguments) => Syntax::Call(name(&parts[0]), self.items(arguments, above)?),
                    None => Syntax::Name(parts.iter().map(name).collect()),
                }
            }
        };
        Ok(Ast { syntax, span })
    }

    fn member(&self, pair: Pair<Rule>, above: usize) -> Parsed<(String, Ast)> {
        let mut parts = pair.into_inner();
        let key = first(&mut parts)?;
        let key = if key.as_rule() == Rule::string { self.string(&key)? } else { name(&key) };
        Ok((key, self.expression(first(parts)?, above)?))
    }

    fn string(&self, pair: &Pair<Rule>) -> Parsed<String> {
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
