//! The check of the options by which a tree grows.

use super::tree::{LeafKind, Settings};
use dsm_runtime::{Args, Problem, Snippet, Type};

/// The numbers of the paper's form, in order.
pub const NUMBERS: [&str; 4] = ["delta", "tie", "purity", "grace"];

/// `numbers` are those of the paper's form, if it has them.
pub fn settings(args: &Args<'_>, numbers: &[Snippet], predicts_numbers: bool) -> Result<Settings, Problem> {
    let number = |position: usize, wanted: &str, fits: fn(f64) -> bool| {
        let (name, snippet) = (NUMBERS[position], numbers.get(position));
        let value = match snippet {
            Some(snippet) => args.compile(snippet, Some(Type::Float), &mut ())?.eval(&()).as_float(),
            None => args.float(name),
        };
        let problem = Problem::new(format!("`{name}` must be {wanted}"));
        match (value, snippet) {
            (Some(value), _) if fits(value) => Ok(value),
            (None, _) if args.awaits_env() => Ok(1.0),
            (_, Some(snippet)) => Err(snippet.blame(problem)),
            (_, None) => Err(problem.in_parameter(name)),
        }
    };
    if predicts_numbers && args.is_given("purity") {
        return Err(Problem::new("`purity` is for classes, and this label is a number").in_parameter("purity"));
    }
    Ok(Settings {
        delta: number(0, "above 0 and below 1", |x| x > 0.0 && x < 1.0)?,
        tie: number(1, "from 0 to 1", |x| (0.0..=1.0).contains(&x))?,
        purity: number(2, "above 0 and at most 1", |x| x > 0.0 && x <= 1.0)?,
        grace: number(3, "a whole number from 1 to 1000000000", |x| (1.0..=1e9).contains(&x) && x.fract() == 0.0)?
            as u32,
        leaf: leaf_kind(args, predicts_numbers)?,
        drift: args.flag("drift"),
        memory: args.count("memory", 16_384..=1 << 31)?.unwrap_or(0) as u64,
    })
}

fn leaf_kind(args: &Args<'_>, predicts_numbers: bool) -> Result<LeafKind, Problem> {
    let refuse = |message: &str| Err(Problem::new(message).in_parameter("leaf"));
    match (args.text("leaf"), predicts_numbers) {
        (Some("majority"), false) => Ok(LeafKind::Majority),
        (Some("bayes"), false) => Ok(LeafKind::Bayes),
        (Some("mean"), true) => Ok(LeafKind::Mean),
        (Some("linear"), true) => Ok(LeafKind::Linear),
        (Some("adaptive") | None, _) => Ok(LeafKind::Adaptive),
        (_, true) => refuse("this label is a number, so a leaf is `mean`, `linear` or `adaptive`"),
        (_, false) => refuse("this label is a class, so a leaf is `majority`, `bayes` or `adaptive`"),
    }
}
