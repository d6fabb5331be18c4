//! Reads the `window:` parameter.

use super::call::Function;
use super::grid::{Grid, Placing, nominal_ms};
use dsm_runtime::expr::{Ast, Calendar, Length, Syntax};
use dsm_runtime::tuple::Key;
use dsm_runtime::{Args, Problem, Snippet, Type, time};

/// Each window, as it is written.
const FORMS: [(&str, &str); 6] = [
    ("batch", "`batch(5min)` or `batch(100)`"),
    ("hopping", "`hopping(1h, 10min)`: the size, then the step"),
    ("session", "`session(30min)`"),
    ("sliding", "`sliding(5min)` or `sliding(100)`"),
    ("latest", "`latest(sensor)`"),
    ("all", "`window: all`"),
];
/// The longest size, step or gap.
const LONGEST: i64 = 1000 * 366 * time::DAY;
/// The most hopping windows that one tuple can be in.
const MOST_OVERLAP: i64 = 100_000;

/// A kind of window, with its sizes.
pub(super) enum Shape {
    /// `batch` and `hopping` by time.
    Periodic(Box<Grid>),
    Session(i64),
    Batch(i64),
    /// The whole input.
    All,
    SlidingTime(i64),
    SlidingCount(i64),
    Latest(Key),
}

enum Size {
    Time(Length),
    Tuples(i64),
}

impl Shape {
    /// `limit` is the most values that a window may hold.
    pub fn read(args: &Args<'_>, window: &Snippet, limit: usize) -> Result<Self, Problem> {
        if window.ast.as_name() == Some("all") {
            return Ok(Self::All);
        }
        let Syntax::Call(name, arguments) = &window.ast.syntax else {
            let hint = "write `batch(5min)`, `hopping(1h, 10min)`, `session(30min)`, `sliding(5min)`, `latest(sensor)` or `all`";
            return Err(Problem::new("expected a window").hint(hint));
        };
        let Some((_, form)) = FORMS.iter().find(|(known, _)| known == name) else {
            return Err(Problem::unknown("window", name, FORMS.map(|(known, _)| known)));
        };
        let size = |ast: &Ast| size(args, &window.part(ast));
        let length = |ast: &Ast| match size(ast)? {
            Size::Time(length) => Ok(length),
            Size::Tuples(_) => Err(Problem::new("expected a duration").hint(format!("write {form}")).at(&ast.span)),
        };
        let fixed = |length: Length| {
            let problem = || Problem::new(format!("a month has no fixed length, so `{name}` cannot use it"));
            length.ms().ok_or_else(|| problem().hint("count in days, as in `30d`"))
        };
        let (options, arguments): (Vec<Ast>, Vec<Ast>) =
            arguments.iter().cloned().partition(|ast| option(ast).is_some());
        let periodic = |size, step| {
            let placing = placing(args, window, &options, step)?;
            Ok::<_, Problem>(Self::Periodic(Box::new(Grid::new(size, step, placing, args.zone()))))
        };
        let shape = match (name.as_str(), arguments.as_slice()) {
            ("batch", [ast]) => Ok(match size(ast)? {
                Size::Time(length) => periodic(length, length)?,
                Size::Tuples(count) => Self::Batch(count),
            }),
            ("hopping", [size, step]) => {
                let (size, step) = (length(size)?, length(step)?);
                if nominal_ms(size) / nominal_ms(step) > MOST_OVERLAP {
                    let problem = Problem::new(format!("the size can be at most {MOST_OVERLAP} steps"));
                    return Err(problem.hint("take a longer step, or use `sliding`"));
                }
                if nominal_ms(size) < nominal_ms(step) {
                    let problem = Problem::new("the step is longer than the size, so some tuples are in no window");
                    args.report(window.blame(problem.hint("the size comes first").as_warning()));
                }
                periodic(size, step)
            }
            ("session", [ast]) => Ok(Self::Session(fixed(length(ast)?)?)),
            ("sliding", [ast]) => match size(ast)? {
                Size::Time(length) => Ok(Self::SlidingTime(fixed(length)?)),
                Size::Tuples(count) if count <= limit as i64 => Ok(Self::SlidingCount(count)),
                Size::Tuples(_) => {
                    Err(Problem::new(format!("a window can hold at most {limit} values")).hint("raise `max_values`"))
                }
            },
            ("latest", [Ast { syntax: Syntax::List(names), .. }]) if !names.is_empty() => latest(args, window, names),
            ("latest", [_, ..]) => latest(args, window, &arguments),
            _ => Err(Problem::new(format!("`{name}` cannot take {} arguments", arguments.len()))
                .hint(format!("write {form}"))),
        }?;
        match options.first() {
            Some(first) if !matches!(shape, Self::Periodic(_)) => {
                let problem = Problem::new("this window takes no options").at(&first.span);
                Err(problem.hint("`offset` and `closed` are for `batch` and `hopping` by time"))
            }
            _ => Ok(shape),
        }
    }

    /// Shapes with one signature have the same windows.
    pub fn signature(&self) -> String {
        match self {
            Self::Periodic(grid) => grid.signature(),
            Self::Session(gap) => format!("session {gap}"),
            Self::Batch(count) => format!("batch {count}"),
            Self::All => "all".into(),
            Self::SlidingTime(size) => format!("sliding {size} ms"),
            Self::SlidingCount(size) => format!("sliding {size}"),
            Self::Latest(member) => {
                format!("latest {:?}", member.fields().iter().map(|field| (&field.name, field.ty)).collect::<Vec<_>>())
            }
        }
    }

    /// Whether it emits every tuple with the results added, rather than a tuple for each window.
    pub fn extends_tuples(&self) -> bool {
        matches!(self, Self::SlidingTime(_) | Self::SlidingCount(_) | Self::Latest(_))
    }

    /// Whether a tuple can outlast the window that it came in.
    pub fn overlaps(&self) -> bool {
        if let Self::Periodic(grid) = self { !grid.tumbles() } else { self.extends_tuples() }
    }

    /// Refuses a function that has no meaning in this window.
    pub fn admit(&self, name: &str, function: Function) -> Result<(), Problem> {
        match self {
            Self::Periodic(_) | Self::SlidingTime(_) => Ok(()),
            _ if function.is_time_weighted() => {
                Err(Problem::new(format!("`{name}` needs a window with a length in time"))
                    .hint("use `batch(1h)`, `hopping(1h, 10min)` or `sliding(1h)`"))
            }
            Self::Latest(_) if function.is_carried() => {
                Err(Problem::new(format!("`{name}` follows one counter over time, so `latest` cannot use it")))
            }
            _ => Ok(()),
        }
    }
}

/// The name and value of an argument such as `offset: 6h`.
fn option(ast: &Ast) -> Option<(&str, &Ast)> {
    if let Syntax::Named(name, value) = &ast.syntax { Some((name, value)) } else { None }
}

/// Reads `offset:` and `closed:`.
fn placing(args: &Args<'_>, window: &Snippet, options: &[Ast], step: Length) -> Result<Placing, Problem> {
    let (mut placing, mut seen) = (Placing::default(), Vec::new());
    for (name, value) in options.iter().filter_map(option) {
        match name {
            _ if seen.contains(&name) => return Err(Problem::new(format!("`{name}` is given twice")).at(&value.span)),
            "offset" => (placing.offset_months, placing.offset_ms) = offset(args, &window.part(value), step)?,
            "closed" => placing.holds_end = holds_end(value)?,
            _ => return Err(Problem::unknown("option", name, ["offset", "closed"]).at(&value.span)),
        }
        seen.push(name);
    }
    Ok(placing)
}

/// The months and the milliseconds of an offset.
fn offset(args: &Args<'_>, snippet: &Snippet, step: Length) -> Result<(i64, i64), Problem> {
    let fault = match (args.length(snippet)?, step) {
        (None, _) if args.awaits_env() => return Ok((0, 0)),
        (None, _) => "this value is null",
        (Some(length), _) if nominal_ms(length).saturating_abs() >= nominal_ms(step) => {
            "the offset must be shorter than the step from one window to the next"
        }
        (Some(Length::Calendar(count, Calendar::Months)), Length::Calendar(_, Calendar::Months)) => {
            return Ok((count, 0));
        }
        (Some(Length::Calendar(_, Calendar::Months)), _) => {
            "only windows that start every so many months can be offset by months"
        }
        (Some(length), _) => return Ok((0, nominal_ms(length))),
    };
    Err(snippet.blame(Problem::new(fault)))
}

fn holds_end(closed: &Ast) -> Result<bool, Problem> {
    let word = if let Syntax::Literal(value) = &closed.syntax { value.as_text() } else { closed.as_name() };
    match word {
        Some("start") => Ok(false),
        Some("end") => Ok(true),
        _ => Err(Problem::new("a window is closed at its `start` or its `end`").at(&closed.span)),
    }
}

fn latest(args: &Args<'_>, window: &Snippet, names: &[Ast]) -> Result<Shape, Problem> {
    let indexes = args.all(names.iter().map(|name| args.field(&window.part(name), args.input())))?;
    Ok(Shape::Latest(Key::new(args.input(), indexes)))
}

fn size(args: &Args<'_>, snippet: &Snippet) -> Result<Size, Problem> {
    let size = match args.length(snippet) {
        Ok(length) => length.map(Size::Time).ok_or(Size::Time(Length::Fixed(time::DAY))),
        Err(problem) => {
            let count = args.compile(snippet, Some(Type::Int), &mut ()).map_err(|_| problem)?;
            count.eval(&()).as_int().map(Size::Tuples).ok_or(Size::Tuples(1))
        }
    };
    let fault = match size {
        Err(stand_in) if args.awaits_env() => return Ok(stand_in),
        Err(_) => "this value is null",
        Ok(Size::Tuples(count)) if count < 1 => "a window needs at least one tuple",
        Ok(Size::Time(length)) if nominal_ms(length) < 1 => "this must be at least 1ms",
        Ok(Size::Time(length)) if nominal_ms(length) > LONGEST => "this can be at most 1000 years",
        Ok(size) => return Ok(size),
    };
    Err(snippet.blame(Problem::new(fault)))
}
