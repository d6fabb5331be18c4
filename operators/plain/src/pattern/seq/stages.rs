//! The order of a sequence: the stages that a run goes through, and the ways from each to the next.

use super::parse::{Body, Effect, Mode, Part};
use dsm_runtime::Problem;
use dsm_runtime::expr::Ast;
use std::ops::Range;

/// A set of steps, with a bit for each step's number.
pub(super) type Steps = u64;

/// The numbers in a set, in order.
#[inline(always)]
pub(super) fn numbers(mut steps: Steps) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let number = (steps != 0).then(|| steps.trailing_zeros() as usize)?;
        steps &= steps - 1;
        Some(number)
    })
}

/// A `not … for` step.
#[derive(Clone, Copy)]
pub(super) struct Wait {
    pub step: usize,
    pub length: i64,
}

/// A step that takes tuples, a group of such steps, or a wait.
pub(super) struct Stage {
    /// The steps that take its tuples. Of several, each takes at most one. A wait has none.
    pub members: Steps,
    pub least: u32,
    pub most: u32,
    pub mode: Mode,
    /// Its `until`, if it has one.
    pub until: Steps,
    pub wait: Option<Wait>,
    /// The length of all waits up to the end of this stage.
    pub waited: i64,
    /// The plain `not` steps that follow it.
    pub forbidden: Steps,
    pub exits: Exits,
}

/// What lies before a run that has met the least count of a stage, up to the first stage that it cannot leave out.
#[derive(Default)]
pub(super) struct Exits {
    /// The stages that can take its next tuple, the furthest first.
    pub ways: Vec<usize>,
    /// The `not` steps among those.
    pub forbidden: Steps,
    /// Their `until`s.
    pub untils: Steps,
    /// The wait that lies beyond them, and its stage.
    pub wait: Option<(Wait, usize)>,
    /// All these steps.
    pub steps: Steps,
    /// The end of the pattern lies beyond them.
    pub is_end: bool,
    /// The run is a match as it stands.
    pub completes: bool,
    /// Time alone makes it one, by ending its waits.
    pub completes_by_waiting: bool,
    pub has_strict_way: bool,
    /// It can get further after a tuple has passed it by.
    pub has_loose_way: bool,
}

impl Exits {
    /// The steps that end the run.
    pub fn enders(&self) -> Steps {
        self.forbidden | self.wait.map_or(0, |(wait, _)| 1 << wait.step)
    }

    /// For a run before the stage `first`, which these steps forbid. The stages from there on have their own exits.
    fn before(first: usize, forbidden: Steps, stages: &[Stage]) -> Self {
        let mut exits = Self { forbidden, is_end: true, ..Self::default() };
        for (index, stage) in stages.iter().enumerate().skip(first) {
            if let Some(wait) = stage.wait {
                exits.wait = Some((wait, index));
                exits.completes_by_waiting = stage.exits.completes || stage.exits.completes_by_waiting;
                exits.is_end = false;
                break;
            }
            exits.ways.insert(0, index);
            exits.untils |= stage.until;
            exits.steps |= stage.members;
            exits.has_strict_way |= stage.mode == Mode::Strict;
            exits.has_loose_way |= stage.mode != Mode::Strict;
            if stage.least > 0 {
                exits.is_end = false;
                break;
            }
            exits.forbidden |= stage.forbidden;
        }
        exits.steps |= exits.enders() | exits.untils;
        exits.completes = exits.is_end && exits.forbidden == 0 && exits.untils == 0;
        exits.has_loose_way |= exits.is_end || exits.wait.is_some();
        exits
    }
}

pub(super) struct Order {
    pub stages: Vec<Stage>,
    /// The ways in which a tuple starts a run.
    pub entries: Exits,
    /// A wait before the first stage, which looks back from the tuple that would start a run.
    pub lookback: Option<Wait>,
}

impl Order {
    /// `mode` is for the steps without their own, and `length` works out a `for`.
    pub fn of(body: &Body, mode: Mode, length: impl Fn(&Ast) -> Result<i64, Problem>) -> Result<Self, Problem> {
        let mut stages: Vec<Stage> = Vec::new();
        let mut lookback = None;
        for part in &body.parts {
            let number = part.steps.start;
            let step = &body.steps[number];
            let waited = stages.last().map_or(0, |stage| stage.waited);
            match &step.effect {
                Effect::Forbidden => {
                    let uncaused = || {
                        Problem::new("a sequence cannot start with `not`, since a tuple must start each run")
                            .hint(format!("say for how long before it, as in `not {} for 10min`", step.name))
                            .at(&step.span)
                    };
                    stages.last_mut().ok_or_else(uncaused)?.forbidden |= 1 << number;
                }
                Effect::ForbiddenFor(ast) => {
                    let wait = Wait { step: number, length: length(ast)? };
                    if number == 0 {
                        lookback = Some(wait);
                    } else if stages.iter().any(|stage| stage.least > 0) {
                        stages.push(Stage::waiting(wait, waited));
                    } else {
                        let problem = Problem::new("this wait has no tuple to count from")
                            .hint("put it first, or after a step that is not optional");
                        return Err(problem.at(&step.span));
                    }
                }
                Effect::Taken | Effect::EndsRepeat => stages.push(Stage::taking(part, mode, waited)),
            }
        }
        if stages.is_empty() {
            return Err(Problem::new("a sequence needs at least one step that takes a tuple"));
        }
        for index in (0..stages.len()).rev() {
            stages[index].exits = Exits::before(index + 1, stages[index].forbidden, &stages);
        }
        Ok(Self { entries: Exits::before(0, 0, &stages), stages, lookback })
    }

    /// Warns of steps that do not do what they seem to.
    pub fn warnings(&self, body: &Body, within: i64) -> Vec<Problem> {
        let warn = |step: usize, problem: Problem| problem.at(&body.steps[step].span).as_warning();
        let mut warnings = Vec::new();
        if let [.., before, last] = &self.stages[..]
            && before.exits.completes
            && before.until == 0
            && before.most <= before.least
            && !self.entries.ways.contains(&(self.stages.len() - 1))
            && let Some(step) = numbers(last.members).next()
        {
            let problem = Problem::new("a run is complete without this step, so it never takes a tuple")
                .hint("end it with `until`, or follow it with `not … for`");
            warnings.push(warn(step, problem));
        }
        let is_too_long = |stage: &&Stage| stage.waited > within || stage.waited == within && needs_tuple(&stage.exits);
        if let Some(wait) = self.stages.iter().filter(is_too_long).find_map(|stage| stage.wait) {
            warnings.push(warn(wait.step, Problem::new("nothing can match, since `within:` ends before this wait")));
        }
        warnings
    }
}

fn needs_tuple(exits: &Exits) -> bool {
    !exits.is_end && exits.wait.is_none()
}

fn set_of(numbers: Range<usize>) -> Steps {
    numbers.fold(0, |steps, number| steps | 1 << number)
}

impl Stage {
    fn taking(part: &Part, mode: Mode, waited: i64) -> Self {
        Self {
            members: set_of(part.steps.clone()),
            least: part.least,
            most: part.most,
            mode: part.mode.unwrap_or(mode),
            until: part.until.map_or(0, |number| 1 << number),
            wait: None,
            waited,
            forbidden: 0,
            exits: Exits::default(),
        }
    }

    /// A run is in this stage once the wait is over.
    fn waiting(wait: Wait, waited: i64) -> Self {
        Self {
            members: 0,
            least: 0,
            most: 0,
            mode: Mode::Next,
            until: 0,
            wait: Some(wait),
            waited: waited + wait.length,
            forbidden: 0,
            exits: Exits::default(),
        }
    }
}
