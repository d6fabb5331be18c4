//! Queries, the store's users and `dtree`, on live streams whose stamps are not their arrivals.

use crate::support::{Folder, eventually};
use dsm_harness::{Ending, Live};
use dsm_runtime::{Catalogue, OperatorSpec, Options};
use serde_json::json;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

/// 2026-05-04T09:00:00Z.
const NINE: i64 = 1_777_885_200_000;
const HOUR: i64 = 3_600_000;

struct Files<'a>(&'a Catalogue);

impl dsm_mdsl::Host for Files<'_> {
    fn catalogue(&self) -> &Catalogue {
        self.0
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        std::fs::read(path)
    }

    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        path.canonicalize()
    }
}

/// Runs statements on the stamped live stream `s`. Each result is collected as `all NAME`, and as commands as `sent NAME`.
fn start(folder: &Folder, statements: &str, results: &[&str]) -> Live {
    folder.write("n.mdsl", &format!("stream r {{ time ts; string k; int n; }} r s = push(); {statements}"));
    let mut live = Live::new(dsm_catalogue::catalogue(), Options::default(), NINE);
    let compiled = dsm_mdsl::compile(&folder.path("n.mdsl"), &BTreeMap::new(), &Files(live.manager.catalogue()));
    assert!(compiled.is_ok(), "{}", compiled.render(false));
    let mut network = compiled.network;
    for result in results {
        let sink = |prefix: &str| OperatorSpec::new("collect", &format!("{prefix} {result}")).input(result);
        network.operators.extend([sink("all"), sink("sent").param("command", true)]);
    }
    live.manager.apply(&network).unwrap();
    live.advance(0);
    live
}

/// Each reading has its arrival and its stamp, in milliseconds after nine, its `k` and its `n`. Then a minute passes.
fn send(live: &mut Live, readings: &[(i64, i64, &str, i64)]) {
    let mut now = 0;
    for &(arrival, stamp, k, n) in readings {
        live.advance(arrival - now);
        now = arrival;
        live.push("s", &[json!({"ts": NINE + stamp, "k": k, "n": n})]);
    }
    live.advance(60_000);
}

fn column(live: &Live, name: &str, field: &str) -> Vec<i64> {
    live.rows(name).iter().map(|row| row[field].as_i64().unwrap()).collect()
}

#[test]
fn a_query_gives_the_same_answer_live_through_history_and_on_the_archive() {
    let readings = [
        (1000, 995, "a", 1),
        (1002, 990, "b", 2),
        (9998, 10_004, "a", 4),
        (10_003, 9997, "b", 8),
        (15_000, 14_980, "a", 16),
        (30_000, 29_999, "b", 32),
    ];
    for (query, expected) in [
        ("SELECT sum(?e.n) AS x FROM stored WINDOW(time, 10s, batch)", &[11, 20, 32][..]),
        ("SELECT sum(?e.n) AS x FROM stored WINDOW(time, 12s, sliding)", &[1, 3, 7, 15, 28, 32]),
        ("SELECT ?a.n + ?b.n AS x FROM stored WHERE ?a.k == ?b.k WINDOW(time, 12s, sliding)", &[5, 10, 20]),
    ] {
        let folder = Folder::with(&[]);
        let statements = format!(
            "stored = archive(\"kept\", s); direct = scep {{ {query} }}; followed = scep {{ {query} RANGE[, ] }};"
        );
        let mut live = start(&folder, &statements, &["direct", "followed"]);
        send(&mut live, &readings);
        eventually("the rows", || live.rows("all followed").len() >= expected.len());
        assert_eq!(column(&live, "all direct", "x"), expected, "{query}");
        assert_eq!(live.rows("all followed"), live.rows("all direct"), "{query}");
        assert!(live.log().is_empty(), "{:?}", live.log());
        live.end(Ending::Stop);
        let mut command = folder.command("query --archive stored=kept");
        let ran = command.arg(query).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&ran.stderr), "");
        let rows = serde_json::Deserializer::from_slice(&ran.stdout).into_iter::<serde_json::Value>();
        let archived: Vec<i64> = rows.map(|row| row.unwrap()["x"].as_i64().unwrap()).collect();
        assert_eq!(archived, expected, "{query}");
    }
}

#[test]
fn operators_that_ignore_time_keep_the_stamp_and_the_age_of_each_tuple() {
    let folder = Folder::with(&[]);
    let statements = "
        written = assert({ INSERT DATA { <a:lamp> <a:level> $n } }, s);
        asked = tag({ ASK { <a:lamp> <a:level> $n } }, written);
        judged = swrl({ swrlb:greaterThan($n, 1) -> Many(this) }, asked);
        valid, broken = ocl({ inv counted: n > 0 }, judged);
        learned = dtree(label: k, features: n, valid);";
    let mut live = start(&folder, statements, &["learned"]);
    send(&mut live, &[(10, 5, "a", 1), (20, -HOUR, "b", 2), (30, 1500, "c", 3)]);
    assert_eq!(column(&live, "all learned", "ts"), [NINE + 5, NINE - HOUR, NINE + 1500]);
    assert_eq!(column(&live, "sent learned", "n"), [1, 3]);
}

#[test]
fn a_window_between_a_writer_and_a_reader_takes_its_turn_when_it_closes() {
    let folder = Folder::with(&[]);
    let statements = "
        stream levelled { int level; }
        written = assert({ DELETE WHERE { <a:lamp> <a:level> ?old }; INSERT DATA { <a:lamp> <a:level> $n } }, s);
        sums = aggregate(total = sum(n), window: batch(10s), written);
        levelled read = tag({ SELECT ?level WHERE { <a:lamp> <a:level> ?level } }, sums);";
    let mut live = start(&folder, statements, &["read"]);
    send(&mut live, &[(1000, 995, "a", 1), (9990, 10_500, "b", 2), (10_010, 9999, "c", 4), (12_001, 12_000, "a", 8)]);
    assert_eq!(column(&live, "sent read", "total"), [5, 10]);
    assert_eq!(column(&live, "sent read", "level"), [4, 8]);
    assert!(live.log().is_empty(), "{:?}", live.log());
}
