//! The outcomes of the comparison, as `comparison.json` keeps them. The table and the chart are drawn from that file.

mod chart;
mod table;

use crate::Result;
use serde::{Deserialize, Serialize};
use std::path::Path;

/// One run of one workload. All its figures come from that run.
#[derive(Deserialize, Serialize)]
pub struct Outcome {
    pub workload: String,
    pub title: String,
    pub machine: String,
    pub events: usize,
    pub sides: Vec<Entrant>,
    /// The peers that could not be had, each with the reason.
    pub missing: Vec<String>,
    pub measures: Vec<Measure>,
}

#[derive(Deserialize, Serialize)]
pub struct Entrant {
    pub name: String,
    version: String,
    startup_ms: Option<f64>,
}

impl Entrant {
    pub fn new(name: &str, version: &str, startup_seconds: Option<f64>) -> Self {
        Self { name: name.into(), version: version.into(), startup_ms: startup_seconds.map(|seconds| seconds * 1e3) }
    }
}

/// One quantity, for each side. The first side is the one that the goal is about.
#[derive(Deserialize, Serialize)]
pub struct Measure {
    name: String,
    unit: String,
    figures: Vec<Figure>,
    verdict: Option<Verdict>,
}

#[derive(Deserialize, Serialize)]
pub struct Figure {
    side: String,
    median: f64,
    min: f64,
    max: f64,
    /// The first side's median over this one.
    ratio: Option<f64>,
    /// In the order of the rounds.
    samples: Vec<f64>,
}

impl Figure {
    pub fn new(side: &str, samples: Vec<f64>) -> Self {
        let mut sorted = samples.clone();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        let median = sorted[last / 2].midpoint(sorted[last.div_ceil(2)]);
        Self { side: side.into(), median, min: sorted[0], max: sorted[last], ratio: None, samples }
    }

    /// The median, and the range if there is one.
    fn text(&self) -> String {
        let [median, min, max] = [self.median, self.min, self.max].map(number);
        if min == max { median } else { format!("{median} ({min} to {max})") }
    }
}

/// What the first side should reach. All but the last are relative to the best other side.
#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    TimesAtLeast(f64),
    TimesAtMost(f64),
    PointsAtLeast(f64),
    AtMost(f64),
}

#[derive(Deserialize, Serialize)]
struct Verdict {
    goal: Target,
    against: Option<String>,
    value: f64,
    met: bool,
}

impl Verdict {
    /// What was reached, the goal, and whether that meets it.
    fn texts(&self, unit: &str) -> [String; 3] {
        let (value, against) = (number(self.value), self.against.as_deref().unwrap_or_default());
        let (reached, goal) = match self.goal {
            Target::TimesAtLeast(goal) => (format!("{value}× {against}"), format!("at least {goal}×")),
            Target::TimesAtMost(goal) => (format!("{value}× {against}"), format!("at most {goal}×")),
            Target::PointsAtLeast(goal) => (format!("{:+.2} on {against}", self.value), format!("at least {goal}")),
            Target::AtMost(goal) => (format!("{value} {unit}"), format!("at most {goal}")),
        };
        [reached, goal, if self.met { "met" } else { "missed" }.into()]
    }
}

impl Measure {
    pub fn new(name: &str, unit: &str, mut figures: Vec<Figure>) -> Self {
        if let [ours, others @ ..] = &mut figures[..] {
            others.iter_mut().for_each(|other| other.ratio = Some(ours.median / other.median));
        }
        Self { name: name.into(), unit: unit.into(), figures, verdict: None }
    }

    /// The first side's median, as a multiple of each other's.
    fn comparison(&self) -> String {
        let times = |figure: &Figure| Some(format!("{}× {}", number(figure.ratio?), figure.side));
        self.figures.iter().filter_map(times).collect::<Vec<_>>().join(", ")
    }

    /// Holds it to a goal. There is no verdict if the goal needs another side and none ran.
    pub fn aiming(self, goal: Target) -> Self {
        let (ours, others) = (self.figures[0].median, self.figures[1..].iter());
        let order = |a: &&Figure, b: &&Figure| a.median.total_cmp(&b.median);
        let (highest, lowest) = (others.clone().max_by(order), others.min_by(order));
        let judged = match goal {
            Target::TimesAtLeast(least) => highest.map(|best| (Some(best), ours / best.median, least..=f64::MAX)),
            Target::TimesAtMost(most) => lowest.map(|best| (Some(best), ours / best.median, 0.0..=most)),
            Target::PointsAtLeast(least) => highest.map(|best| (Some(best), ours - best.median, least..=f64::MAX)),
            Target::AtMost(most) => Some((None, ours, 0.0..=most)),
        };
        let verdict = judged.map(|(best, value, wanted)| Verdict {
            goal,
            against: best.map(|best| best.side.clone()),
            value,
            met: wanted.contains(&value),
        });
        Self { verdict, ..self }
    }
}

/// Three significant digits, or all of a greater whole number.
fn number(value: f64) -> String {
    format!("{value:.*}", (2.0 - value.abs().log10().floor()).clamp(0.0, 4.0) as usize)
}

/// The processor, the cores and the build.
pub fn machine() -> String {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": ")).map(|(_, model)| model);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let build = if cfg!(debug_assertions) { "debug" } else { "optimised" };
    format!("{}, {cores} cores, {build} build", model.unwrap_or(std::env::consts::ARCH))
}

impl Outcome {
    pub fn print(&self) {
        self.missing.iter().for_each(|missing| println!("  left out, since it could not be had: {missing}"));
        for Measure { name, unit, figures, verdict } in &self.measures {
            for figure in figures {
                println!("  {:<36}{:<28}{unit}", format!("{}, {name}", figure.side), figure.text());
            }
            if let Some([reached, goal, met]) = verdict.as_ref().map(|verdict| verdict.texts(unit)) {
                println!("  {name:<36}{reached:<28}{met}; goal: {goal}");
            }
        }
        for side in &self.sides {
            if let Some(startup) = side.startup_ms {
                println!("  {:<36}{:<28}ms", format!("{}, start-up", side.name), number(startup));
            }
        }
    }

    /// Replaces this workload's outcome in a folder of results, and keeps the others.
    pub fn merge_into(self, folder: &Path) -> Result<()> {
        let path = folder.join("comparison.json");
        let merge = || -> Result<()> {
            let mut outcomes: Vec<Self> =
                if path.exists() { serde_json::from_slice(&std::fs::read(&path)?)? } else { Vec::new() };
            outcomes.retain(|outcome| outcome.workload != self.workload);
            outcomes.push(self);
            outcomes.sort_by_key(|outcome| super::ALL.iter().position(|(name, _)| *name == outcome.workload));
            std::fs::create_dir_all(folder)?;
            std::fs::write(&path, serde_json::to_string_pretty(&outcomes)? + "\n")?;
            std::fs::write(path.with_extension("md"), table::markdown(&outcomes))?;
            Ok(std::fs::write(path.with_extension("svg"), chart::svg(&outcomes))?)
        };
        merge().map_err(|error| format!("{}: {error}", path.display()))?;
        println!("  recorded in {}", path.display());
        Ok(())
    }
}
