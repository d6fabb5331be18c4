//! `rejects`: the records that a source has set aside.

use dsm_runtime::state::Table;
use dsm_runtime::tuple::{Tuple, Tuples};
use dsm_runtime::{Clock, Declaration, Operator, Output, Plan, Result, Schema, SourceOutput, Timing};

inventory::submit!(crate::Registration(declare));

fn declare() -> Declaration {
    let summary =
        "Gives a tuple with `reason`, `record` and `place` for each record that a source cannot read in full.";
    let mut declaration = Declaration::new("rejects", summary, |args| {
        Ok(Plan::operator(Rejects { schema: args.input().clone() }, [args.input().clone()]).stateless())
    })
    .details(
        "Its input must be a source. `ts` is that source's clock: the arrival, or a file's newest stamp so far. The rejects are still \
         counted, shown and written to `--rejects`.",
    )
    .example("unread = rejects(air);");
    declaration.reads = SourceOutput::Rejects;
    declaration
}

struct Rejects {
    schema: Schema,
}

impl Rejects {
    fn release(&self, table: &mut Table<Vec<u8>>, out: &mut Output) -> Result<()> {
        let early = table.find(&[]).map(|id| table.remove(id)).unwrap_or_default();
        for tuple in Tuples::new(&early) {
            out.emit(0).extend(tuple, &self.schema);
        }
        Ok(())
    }
}

impl Operator for Rejects {
    /// The rejects from before a file's first stamp, which wait to be given it.
    type State = Vec<u8>;

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, table: &mut Table<Vec<u8>>, out: &mut Output) -> Result<()> {
        if out.clock() == Clock::START {
            let id = table.entry(&[]);
            table.get_mut(id).extend_from_slice(tuple.bytes());
        } else {
            out.pass(0, tuple);
        }
        Ok(())
    }

    fn begin(&mut self, table: &mut Table<Vec<u8>>, out: &mut Output) -> Result<()> {
        self.release(table, out)
    }

    fn finish(&mut self, table: &mut Table<Vec<u8>>, out: &mut Output) -> Result<()> {
        self.release(table, out)
    }
}

#[cfg(test)]
mod tests {
    use dsm_runtime::{Admission, OperatorSpec};
    use serde_json::{Value, json};

    fn rejects(input: &str) -> OperatorSpec {
        OperatorSpec::new("rejects", "r").input(input)
    }

    #[test]
    fn each_has_the_newest_stamp_before_it_or_else_the_first() {
        for seed in 0..12 {
            let mut random = fastrand::Rng::with_seed(seed);
            let sort = seed % 4 == 3;
            let first_good = random.i64(0..40);
            let row = |n: i64| {
                let is_good = n == first_good || (n > first_good && random.bool());
                if is_good { json!({"ts": 100 + n / 2}) } else { json!(format!("bad {n}")) }
            };
            let rows: Vec<Value> = (0..80).map(row).collect();
            let mut expected = Vec::new();
            let mut clock = 100 + first_good / 2;
            for (row, line) in rows.iter().zip(1..) {
                match row["ts"].as_i64() {
                    Some(_) if sort => {}
                    Some(ts) => clock = ts,
                    None => expected.push(
                        json!({"ts": clock, "reason": "unreadable", "record": row, "place": format!("s:{line}")}),
                    ),
                }
            }
            let harness =
                crate::harness().feed_with("s", &["time ts"], &rows, Admission { sort, ..Admission::default() });
            let outcome = harness.with(rejects("s")).collect("r").check(2 * seed..2 * seed + 2);
            assert_eq!(outcome.rows("r"), expected, "seed {seed}");
        }
    }

    #[test]
    fn its_input_must_be_a_source() {
        let filter = OperatorSpec::new("filter", "f").param("where", "true").input("s");
        let error =
            crate::harness().feed("s", &["time ts"], &[]).with(filter).with(rejects("f")).try_run().unwrap_err();
        assert!(error.contains("`rejects` takes a source, and `f` is not one"), "{error}");
    }
}
