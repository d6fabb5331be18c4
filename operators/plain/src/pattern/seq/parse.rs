//! The text of a sequence's body, to its steps.

use dsm_runtime::expr::{self, Ast};
use dsm_runtime::{Problem, Span};
use grammar::{Grammar, Rule};
use pest::Parser;
use pest::iterators::Pair;
use std::ops::Range;

mod grammar {
    #[derive(pest_derive::Parser)]
    #[grammar = "pattern/seq/grammar.pest"]
    pub struct Grammar;
}

/// The most steps in a sequence. Sets of them are the bits of a `u64`.
const MAX_STEPS: usize = 64;
const FORMS: &str = "a step is `[mode] name [repeat] [in stream] [: condition] [until condition];` \
                     or `not name [in stream] [for duration] [: condition];`";

/// Which tuple a run takes for a step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mode {
    Next,
    Strict,
    All,
}

impl Mode {
    pub fn named(word: &str) -> Self {
        match word {
            "strict" => Self::Strict,
            "all" => Self::All,
            _ => Self::Next,
        }
    }
}

/// What becomes of a tuple that satisfies a step.
#[derive(PartialEq)]
pub(super) enum Effect {
    Taken,
    /// `not b`
    Forbidden,
    /// `not b for 10s`
    ForbiddenFor(Ast),
    /// The `until` of the step before, whose name it has.
    EndsRepeat,
}

/// A step as it is written.
pub(super) struct Step {
    pub name: String,
    pub span: Span,
    pub effect: Effect,
    pub repeats: bool,
    pub stream: Option<(String, Span)>,
    pub condition: Option<Ast>,
}

/// One step, or the steps of an `any` or an `each`.
pub(super) struct Part {
    pub steps: Range<usize>,
    pub mode: Option<Mode>,
    /// How many tuples its steps take together.
    pub least: u32,
    pub most: u32,
    pub until: Option<usize>,
}

#[derive(Default)]
pub(super) struct Body {
    pub steps: Vec<Step>,
    pub parts: Vec<Part>,
}

pub(super) fn body(text: &str) -> Result<Body, Problem> {
    let mut cursor = Cursor { text, at: 0, body: Body::default() };
    cursor.advance(0);
    while cursor.at < text.len() {
        let part = cursor.part()?;
        cursor.body.parts.push(part);
    }
    Ok(cursor.body)
}

struct Cursor<'a> {
    text: &'a str,
    /// The start of the next piece.
    at: usize,
    body: Body,
}

impl<'a> Cursor<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn peek(&self, rule: Rule) -> Option<Pair<'a, Rule>> {
        Grammar::parse(rule, self.rest()).ok()?.next()
    }

    /// Moves past so many bytes, and the space and comments after them.
    fn advance(&mut self, size: usize) {
        self.at += size;
        self.at += self.peek(Rule::gap).map_or(0, |gap| gap.as_str().len());
    }

    fn take(&mut self, rule: Rule) -> Option<(Pair<'a, Rule>, Span)> {
        let pair = self.peek(rule)?;
        let span = self.at..self.at + pair.as_str().len();
        self.advance(span.len());
        Some((pair, span))
    }

    fn take_sign(&mut self, sign: char) -> bool {
        let is_there = self.rest().starts_with(sign);
        if is_there {
            self.advance(sign.len_utf8());
        }
        is_there
    }

    fn expected(&self, wanted: &str) -> Problem {
        let found = self.rest().chars().next().map_or(0, char::len_utf8);
        Problem::new(format!("expected {wanted}")).hint(FORMS).at(&(self.at..self.at + found))
    }

    fn is_at_end_of_step(&self) -> bool {
        self.rest().is_empty() || self.rest().starts_with([';', '}'])
    }

    fn part(&mut self) -> Result<Part, Problem> {
        let mode = self.take(Rule::own_mode).map(|(pair, _)| Mode::named(first_word(pair)));
        let Some((group, span)) = self.take(Rule::group) else { return self.step(mode) };
        let word = first_word(group);
        let first = self.body.steps.len();
        while !self.take_sign('}') {
            if self.peek(Rule::own_mode).is_some() || self.peek(Rule::group).is_some() {
                return Err(self.expected(&format!("a plain step in `{word}`, with no mode or group of its own")));
            }
            let member = self.step(None)?;
            let step = &self.body.steps[member.steps.start];
            if step.effect != Effect::Taken || (member.least, member.most) != (1, 1) || member.until.is_some() {
                return Err(Problem::new(format!("a step in `{word}` takes exactly one tuple")).at(&step.span));
            }
        }
        self.take_sign(';');
        let steps = first..self.body.steps.len();
        if steps.is_empty() {
            return Err(Problem::new(format!("`{word}` needs at least one step")).at(&span));
        }
        let count = if word == "each" { steps.len() as u32 } else { 1 };
        Ok(Part { steps, mode, least: count, most: count, until: None })
    }

    fn step(&mut self, mode: Option<Mode>) -> Result<Part, Problem> {
        let is_negated = self.take(Rule::not).is_some();
        let (name, span) = self.take(Rule::name).ok_or_else(|| self.expected("a name"))?;
        let name = name.as_str().replace('`', "");
        let (least, most) = self.repeat()?;
        let mut stream = self.stream();
        let wait = self.take(Rule::for_word).map(|_| self.expression("a duration")).transpose()?;
        stream = stream.or_else(|| self.stream());
        let condition = self.take_sign(':').then(|| self.condition()).transpose()?;
        let has_until = self.take(Rule::until_word).is_some();

        let fault = match () {
            () if self.body.steps.iter().any(|step| step.name == name) => {
                Some(format!("there are two steps named `{name}`"))
            }
            () if name == "prev" => Some("`prev` is the run's latest tuple, so it cannot name a step".into()),
            () if is_negated && (least, most) != (1, 1) => Some("a `not` step cannot repeat or be optional".into()),
            () if is_negated && mode.is_some() => Some("a `not` step takes no tuple, so it has no mode".into()),
            () if !is_negated && wait.is_some() => Some("only a `not` step has `for`".into()),
            () if has_until && (least, most) == (1, 1) => Some(format!("`until` ends a repeat, as in `{name}+`")),
            () => None,
        };
        if let Some(fault) = fault {
            return Err(Problem::new(fault).at(&span));
        }
        let effect = match wait {
            Some(length) => Effect::ForbiddenFor(length),
            None if is_negated => Effect::Forbidden,
            None => Effect::Taken,
        };
        let number = self.add(Step { name, span, effect, repeats: most > 1, stream, condition })?;
        let until = has_until.then(|| self.until(number)).transpose()?;
        if !self.is_at_end_of_step() {
            return Err(self.expected("`:` and a condition, or `;`"));
        }
        self.take_sign(';');
        Ok(Part { steps: number..number + 1, mode, least, most, until })
    }

    /// What follows the `until` of this step.
    fn until(&mut self, owner: usize) -> Result<usize, Problem> {
        let stream = self.stream();
        if stream.is_some() && !self.take_sign(':') {
            return Err(self.expected("`:` and a condition"));
        }
        let condition = self.condition()?;
        let owner = &self.body.steps[owner];
        self.add(Step {
            name: owner.name.clone(),
            span: condition.span.clone(),
            effect: Effect::EndsRepeat,
            repeats: false,
            stream: stream.or_else(|| owner.stream.clone()),
            condition: Some(condition),
        })
    }

    fn add(&mut self, step: Step) -> Result<usize, Problem> {
        if self.body.steps.len() == MAX_STEPS {
            let message = format!("a sequence can have at most {MAX_STEPS} steps, counting each `until` as one");
            return Err(Problem::new(message).at(&step.span));
        }
        self.body.steps.push(step);
        Ok(self.body.steps.len() - 1)
    }

    fn stream(&mut self) -> Option<(String, Span)> {
        let (source, span) = self.take(Rule::source)?;
        let name = source.into_inner().next_back()?.as_str();
        Some((name.replace('`', ""), span.end - name.len()..span.end))
    }

    /// The least and the most tuples that a step takes.
    fn repeat(&mut self) -> Result<(u32, u32), Problem> {
        for (sign, counts) in [('+', (1, u32::MAX)), ('*', (0, u32::MAX)), ('?', (0, 1))] {
            if self.take_sign(sign) {
                return Ok(counts);
            }
        }
        if !self.rest().starts_with('{') {
            return Ok((1, 1));
        }
        let (range, span) =
            self.take(Rule::range).ok_or_else(|| self.expected("a count such as `{3}`, `{2,5}` or `{2,}`"))?;
        let numbers: Vec<Option<u32>> = range.into_inner().map(|part| part.as_str().parse().ok()).collect();
        match numbers[..] {
            [Some(0)] | [Some(0), _, Some(0)] => Err(Problem::new("a step must be able to take a tuple").at(&span)),
            [Some(count)] => Ok((count, count)),
            [Some(least), _] => Ok((least, u32::MAX)),
            [Some(least), _, Some(most)] if least <= most => Ok((least, most)),
            [Some(_), _, Some(_)] => Err(Problem::new("the least count is above the most").at(&span)),
            _ => Err(Problem::new("this count is too large").at(&span)),
        }
    }

    fn expression(&mut self, wanted: &str) -> Result<Ast, Problem> {
        if self.is_at_end_of_step() {
            return Err(self.expected(wanted));
        }
        let ast = expr::parse_leading(self.text, self.at)?;
        self.advance(ast.span.end - self.at);
        Ok(ast)
    }

    fn condition(&mut self) -> Result<Ast, Problem> {
        let start = self.at;
        let ast = self.expression("a condition")?;
        if self.is_at_end_of_step() || self.peek(Rule::until_word).is_some() {
            return Ok(ast);
        }
        // It stopped short of a mistake, such as `=` for `==`, which the grammar of expressions explains best.
        Err(expr::parse_at(&self.text[start..], start).err().unwrap_or_else(|| self.expected("`;`")))
    }
}

fn first_word(pair: Pair<'_, Rule>) -> &str {
    pair.into_inner().next().map_or("", |word| word.as_str())
}
