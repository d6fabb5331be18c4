//! The text of a sequence's body, to its steps.

use dsm_runtime::expr::{self, Ast};
use dsm_runtime::{Problem, Span};
use grammar::{Grammar, Rule};
use pest::Parser;
use pest::error::{ErrorVariant, InputLocation};
use pest::iterators::Pair;

mod grammar {
    #[derive(pest_derive::Parser)]
    #[grammar = "pattern/seq/grammar.pest"]
    pub struct Grammar;
}

/// The most steps in a sequence.
const MAX_STEPS: usize = 64;

/// A step as it is written.
pub(super) struct Written {
    pub name: String,
    pub span: Span,
    pub negated: bool,
    pub least: u32,
    pub most: u32,
    pub stream: Option<(String, Span)>,
    pub condition: Option<Ast>,
}

fn span(pair: &Pair<Rule>) -> Span {
    pair.as_span().start()..pair.as_span().end()
}

pub(super) fn steps(text: &str) -> Result<Vec<Written>, Problem> {
    let pairs = Grammar::parse(Rule::steps, text).map_err(|error| {
        let (InputLocation::Pos(at) | InputLocation::Span((at, _))) = error.location;
        let expected =
            if let ErrorVariant::ParsingError { positives, .. } = &error.variant { positives.as_slice() } else { &[] };
        let wanted = match () {
            () if expected.contains(&Rule::semicolon) => "`:` and a condition, or `;`",
            () if expected.contains(&Rule::condition) => "a condition",
            () if expected.contains(&Rule::number) || expected.contains(&Rule::comma) => {
                "a count such as `{3}`, `{2,5}` or `{2,}`"
            }
            () => "a name",
        };
        let found = text[at..].chars().next().map_or(0, char::len_utf8);
        Problem::new(format!("expected {wanted}"))
            .hint("a step is `[not] name [repeat] [in stream] [: condition];`")
            .at(&(at..at + found))
    })?;
    let mut steps: Vec<Written> = Vec::new();
    for pair in pairs.filter(|pair| pair.as_rule() == Rule::step) {
        let step = step(pair)?;
        let fault = match () {
            () if steps.len() == MAX_STEPS => format!("a sequence can have at most {MAX_STEPS} steps"),
            () if steps.iter().any(|earlier| earlier.name == step.name) => {
                format!("there are two steps named `{}`", step.name)
            }
            () if step.name == "prev" => "`prev` is the run's latest tuple, so it cannot name a step".into(),
            () if step.negated && steps.is_empty() => {
                "a sequence cannot start with `not`, since a tuple must start each run".into()
            }
            () if step.negated && step.most > 1 => "a `not` step cannot repeat".into(),
            () => {
                steps.push(step);
                continue;
            }
        };
        return Err(Problem::new(fault).at(&step.span));
    }
    if steps.is_empty() { Err(Problem::new("a sequence needs at least one step")) } else { Ok(steps) }
}

fn step(pair: Pair<Rule>) -> Result<Written, Problem> {
    let mut step =
        Written { name: String::new(), span: 0..0, negated: false, least: 1, most: 1, stream: None, condition: None };
    for part in pair.into_inner() {
        match part.as_rule() {
            Rule::not => step.negated = true,
            Rule::name => (step.name, step.span) = (part.as_str().replace('`', ""), span(&part)),
            Rule::plus => step.most = u32::MAX,
            Rule::range => (step.least, step.most) = range(part)?,
            Rule::stream => step.stream = Some((part.as_str().replace('`', ""), span(&part))),
            Rule::condition => step.condition = Some(expr::parse_at(part.as_str(), span(&part).start)?),
            _ => {}
        }
    }
    Ok(step)
}

fn range(pair: Pair<Rule>) -> Result<(u32, u32), Problem> {
    let (span, parts) =
        (span(&pair), pair.into_inner().map(|part| part.as_str().parse::<u32>().ok()).collect::<Vec<_>>());
    match parts[..] {
        [Some(0), ..] => Err(Problem::new("a step takes at least one tuple").at(&span)),
        [Some(count)] => Ok((count, count)),
        [Some(least), _] => Ok((least, u32::MAX)),
        [Some(least), _, Some(most)] if least <= most => Ok((least, most)),
        [Some(_), _, Some(_)] => Err(Problem::new("the least count is above the most").at(&span)),
        _ => Err(Problem::new("this count is too large").at(&span)),
    }
}
