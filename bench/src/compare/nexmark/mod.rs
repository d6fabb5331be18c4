//! Nexmark's queries from CSV files to a CSV file, beside Flink SQL. Each is in `bench/nexmark`, in both languages.

mod events;

use super::Peer;
use super::contest::{Contest, DSM, Digest, Pass, Round};
use super::peers::Worker;
use crate::{Result, Setup, measure};
use std::cell::{Cell, RefCell};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;

const QUERIES: [&str; 12] = ["q0", "q1", "q2", "q3", "q5", "q7", "q8", "q11", "q14", "q20", "q21", "q22"];

/// A set of rows: how many, and the sum of their hashes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Rows(usize, u64);

impl Rows {
    /// Numbers count by their values, since the two products spell them differently.
    fn add(&mut self, line: &str) {
        let cell = |text: &str| text.parse::<f64>().map_or_else(|_| text.into(), |number| number.to_string());
        let cells: Vec<String> = line.split(',').map(|text| cell(text.trim_matches('"'))).collect();
        *self = Self(self.0 + 1, self.1.wrapping_add(BuildHasherDefault::<DefaultHasher>::new().hash_one(cells)));
    }
}

fn lines(path: &Path) -> Result<impl Iterator<Item = std::io::Result<String>>> {
    Ok(BufReader::new(std::fs::File::open(path)?).lines())
}

/// Sums up an output folder and deletes it. dsm's file has a header, and a stamp before each row.
fn consume(folder: &Path, is_dsm: bool, pass: Pass) -> Result<Rows> {
    let mut rows = Rows::default();
    for file in std::fs::read_dir(folder)? {
        for line in lines(&file?.path())?.skip(usize::from(is_dsm)) {
            let line = line?;
            match pass {
                Pass::Check if is_dsm => rows.add(line.split_once(',').unwrap_or_default().1),
                Pass::Check => rows.add(&line),
                Pass::Time => rows.0 += 1,
            }
        }
    }
    std::fs::remove_dir_all(folder)?;
    Ok(rows)
}

fn queries() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("nexmark")
}

/// Writes `query.mdsl` and `query.sql`, each with the declarations of the tables that the query names.
fn write_query(folder: &Path, query: &str) -> Result<()> {
    for extension in ["mdsl", "sql"] {
        let read = |name: &str| std::fs::read_to_string(queries().join(name).with_extension(extension));
        let text = read(query)?;
        let tables = ["people", "auctions", "bids"].into_iter().filter(|table| text.contains(table));
        let declarations = tables.map(read).collect::<std::io::Result<String>>()?;
        std::fs::write(folder.join("query").with_extension(extension), declarations + &text)?;
    }
    Ok(())
}

pub fn run(setup: &Setup) -> Result<()> {
    let (count, folder) = (setup.size(1_000_000), setup.scratch.path());
    let output = &folder.join("out");
    events::write(folder, count)?;
    let mut flink = None;
    for query in QUERIES {
        println!("  {query}");
        write_query(folder, query)?;
        let checked = Cell::new(None);
        let agree = |rows: Rows, pass| -> Result<Digest> {
            match checked.get().filter(|_| pass == Pass::Check).unwrap_or(rows) {
                _ if rows.0 == 0 && !setup.cli.tiny => return Err("there are no results".into()),
                dsm if dsm != rows => return Err(format!("it gave {rows:?}, and dsm {dsm:?}").into()),
                _ if pass == Pass::Check => checked.set(Some(rows)),
                _ => {}
            }
            Ok(Digest::of_count(rows.0))
        };
        let mut contest = Contest::new(setup, count);
        contest.add(DSM, None, |pass| {
            std::fs::create_dir(output)?;
            let usage = measure::process(Command::new(&setup.dsm).args(["run", "query.mdsl"]).current_dir(folder))?;
            Ok(Round::of_process(usage, agree(consume(output, true, pass)?, pass)?))
        });
        if flink.is_none() && contest.invites(Peer::FlinkSql) {
            let (worker, startup) = Worker::start(Peer::FlinkSql, folder, &["query.sql"])?;
            flink = Some((RefCell::new(worker), startup));
        }
        if let Some((worker, startup)) = &flink {
            contest.add_peer(Peer::FlinkSql, *startup, |pass| {
                let round = worker.borrow_mut().round(pass)?;
                Ok(Round { digest: agree(consume(output, false, pass)?, pass)?, ..round })
            })?;
        }
        contest.run(None)?;
        let by_cpu =
            contest.measure("rate by CPU time", "M events/CPU s", |round| count as f64 / round.cpu_seconds / 1e6);
        let measures = vec![contest.rate(), by_cpu];
        contest.print(measures);
    }
    Ok(())
}
