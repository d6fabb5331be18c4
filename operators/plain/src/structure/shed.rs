//! `shed`: the one operator that drops tuples to relieve load. It counts them.

use dsm_runtime::state::Table;
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Args, Declaration, Kind, Operator, Output, Parameter, Plan, Problem, Result, Timing};

inventory::submit!(crate::Registration(declare));

fn declare() -> Declaration {
    Declaration::new("shed", "Drops tuples to relieve load, and counts them.", plan)
        .details(
            "Give `keep:`, `rate:` or both. With `backlog:` they apply only while the network is behind, and `backlog:` alone then \
             drops everything. `backlog:` depends on the speed of the machine, so its results differ from run to run.",
        )
        .with(Parameter::new("keep", Kind::Float, "The share of tuples to keep, chosen at random, from 0 to 1."))
        .with(Parameter::new("seed", Kind::Int, "The same seed keeps the same tuples.").default("0"))
        .with(Parameter::new("rate", Kind::Float, "The most tuples to pass in each second of the stream's time."))
        .with(Parameter::new("backlog", Kind::Int, "Sheds only while more tuples than this wait in the queues before and after it."))
        .example("sample = shed(keep: 0.1, seed: 1, air);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let (keep, rate, backlog) = (args.float("keep"), args.float("rate"), args.count("backlog", 0..=1 << 30)?);
    if !["keep", "rate", "backlog"].iter().any(|name| args.is_given(name)) {
        return Err(Problem::new("`shed` needs `keep:`, `rate:` or `backlog:`"));
    }
    if keep.is_some_and(|keep| !(0.0..=1.0).contains(&keep)) {
        return Err(Problem::new("`keep` must be from 0 to 1").in_parameter("keep"));
    }
    if rate.is_some_and(|rate| rate < 1e-9) {
        return Err(Problem::new("`rate` must be above 0").in_parameter("rate"));
    }
    // A rate such as 2.5 or 0.1 is a whole number of tuples in a period that is longer than a second.
    let quota =
        rate.map(|rate| Quota { tuples: rate.ceil() as u64, period: (rate.ceil() / rate * 1000.0).round() as i64 });
    let random = fastrand::Rng::with_seed(args.int("seed").unwrap_or(0) as u64);
    let shed = Shed {
        keep: keep.unwrap_or(if rate.is_some() { 1.0 } else { 0.0 }),
        quota,
        backlog,
        random,
        period: i64::MIN,
        passed: 0,
    };
    let plan = Plan::operator(shed, [args.input().clone()])
        .named_fields_only()
        .unpartitioned("each partition would have its own rate and its own random choice");
    Ok(if backlog.is_some() { plan.own_thread() } else { plan })
}

#[derive(Clone, Copy)]
struct Quota {
    tuples: u64,
    period: i64,
}

struct Shed {
    keep: f64,
    quota: Option<Quota>,
    backlog: Option<usize>,
    random: fastrand::Rng,
    /// The number of the current period, and the tuples passed in it.
    period: i64,
    passed: u64,
}

impl Shed {
    fn passes(&mut self, ts: i64) -> bool {
        if self.random.f64() >= self.keep {
            return false;
        }
        let Some(quota) = self.quota else { return true };
        if ts.div_euclid(quota.period) > self.period {
            (self.period, self.passed) = (ts.div_euclid(quota.period), 0);
        }
        self.passed += 1;
        self.passed <= quota.tuples
    }
}

impl Operator for Shed {
    type State = ();

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        if self.backlog.is_some_and(|limit| out.backlog() <= limit) || self.passes(tuple.ts()) {
            out.pass(0, tuple);
        } else {
            out.reporter().count("shed", 1);
        }
        Ok(())
    }

    fn step(&mut self, _: i64, _: &mut Table<()>, _: &mut Output) -> Result<()> {
        self.period = i64::MIN;
        Ok(())
    }

    fn save(&mut self) -> Result<Vec<u8>> {
        Ok(postcard::to_stdvec(&(self.random.get_seed(), self.period, self.passed))?)
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        let seed;
        (seed, self.period, self.passed) = postcard::from_bytes(saved)?;
        self.random.seed(seed);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use dsm_runtime::OperatorSpec;
    use serde_json::{Value, json};

    /// The stamps that pass, of a thousand that are 10 ms apart.
    fn passed(option: &str, value: f64) -> Vec<i64> {
        let rows: Vec<Value> = (0..1000).map(|n| json!({"ts": n * 10})).collect();
        let shed = OperatorSpec::new("shed", "x").param(option, value).input("s");
        let outcome = crate::harness().feed("s", &["time ts"], &rows).with(shed).collect("x").check(0..4);
        assert_eq!(outcome.rows("x").len() as u64 + outcome.count("x", "shed"), 1000);
        outcome.rows("x").iter().map(|row| row["ts"].as_i64().unwrap()).collect()
    }

    #[test]
    fn keeps_about_the_share_asked_for() {
        assert!((60..140).contains(&passed("keep", 0.1).len()));
        assert_eq!((passed("keep", 0.0).len(), passed("keep", 1.0).len()), (0, 1000));
    }

    #[test]
    fn holds_to_a_rate() {
        assert_eq!(passed("rate", 2.0)[..5], [0, 10, 1000, 1010, 2000]);
        assert_eq!(passed("rate", 0.2), [0, 5000]);
    }
}
