//! The experiments of the SCEPter paper: what triple patterns cost, and stored events natively beside their rewriting to SPARQL.

use crate::report::{figure, goal};
use crate::{Result, Setup, measure};
use serde_json::Value as Json;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::process::Command;

const SENSORS: usize = 10;
/// The time between two readings, in milliseconds.
const PERIOD: i64 = 10_000;
const SETTING: &str =
    r#"import "campus.ttl"; prefix c: <urn:campus:>; annotate air { c:source <urn:campus:{sensorID}>; }"#;

const SIMPLE: &str = "SELECT ?e.sensorID, ?e.flowrate FROM ?e air WHERE ?e.flowrate > 500";
const SEQUENCE: &str = "SELECT ?e.flowrate, ?f.flowrate FROM air WHERE ?f.flowrate - ?e.flowrate > 100";
const AVERAGE: &str = "SELECT AVG(?e.flowrate) FROM ?e air WHERE ?e.flowrate > 500";
/// Each kind's name, its query and how its window moves.
const KINDS: [(&str, &str, Option<&str>); 5] = [
    ("simple", SIMPLE, None),
    ("sequence, sliding", SEQUENCE, Some("sliding")),
    ("sequence, batch", SEQUENCE, Some("batch")),
    ("average, sliding", AVERAGE, Some("sliding")),
    ("average, batch", AVERAGE, Some("batch")),
];

fn windowed(query: &str, moves: Option<&str>) -> String {
    moves.map_or(query.into(), |moves| format!("{query} WINDOW(time, 5min, {moves})"))
}

/// The query, for events that all come from one sensor in an office.
fn in_offices(query: &str) -> String {
    let second = if query.contains("?f") { "{?f c:source ?s}" } else { "" };
    format!("{query} {{?e c:source ?s}} {second} {{?s c:in ?room}} {{?room a c:Office}}")
}

/// Runs `dsm` with its output in a file. Gives the seconds taken.
fn dsm(setup: &Setup, arguments: &[&str], output: &str) -> Result<f64> {
    let folder = setup.scratch.path();
    let mut command = Command::new(&setup.dsm);
    Ok(measure::process(command.args(arguments).current_dir(folder).stdout(File::create(folder.join(output))?))?
        .seconds)
}

/// Stores this many readings in the folder `name`. Gives how many are above 500, and how many of those are from offices.
fn store(setup: &Setup, name: &str, count: usize) -> Result<[usize; 2]> {
    let folder = setup.scratch.path();
    let room = |n: usize| format!(":s{n} :in :r{n} . :r{n} a :{} .\n", ["CornerOffice", "Lab"][n % 2]);
    let head = "@prefix : <urn:campus:> . :CornerOffice <http://www.w3.org/2000/01/rdf-schema#subClassOf> :Office .\n";
    fs::write(folder.join("campus.ttl"), (0..SENSORS).fold(head.to_string(), |text, n| text + &room(n)))?;
    fs::write(folder.join("setting.mdsl"), SETTING)?;

    let (mut file, mut random) = (BufWriter::new(File::create(folder.join("air.csv"))?), fastrand::Rng::with_seed(1));
    let mut above = [0, 0];
    writeln!(file, "ts,sensorID,flowrate")?;
    for n in 0..count as i64 {
        // Half are above 500, and about one pair in seventy rises by more than 100.
        let (sensor, flowrate) = (random.usize(..SENSORS), f64::from(random.u32(4401..=5600)) / 10.0);
        writeln!(file, "{},s{sensor},{flowrate}", 1_801_641_600_000 + n * PERIOD)?;
        above[0] += usize::from(flowrate > 500.0);
        above[1] += usize::from(flowrate > 500.0 && sensor % 2 == 0);
    }
    file.flush()?;
    let network = r#"stream reading { time ts; string sensorID; float flowrate; } reading air = in("air.csv");"#;
    fs::write(folder.join("store.mdsl"), format!("{network} archive({name:?}, air);"))?;
    dsm(setup, &["run", "store.mdsl"], "rows")?;
    Ok(above)
}

/// The rows go to the file of the engine's name.
fn ask(setup: &Setup, archive: &str, engine: &str, query: &str) -> Result<f64> {
    let archive = format!("air={archive}");
    dsm(setup, &["query", "--archive", &archive, "--with", "setting.mdsl", "--engine", engine, query], engine)
}

fn lines(setup: &Setup, file: &str) -> Result<impl Iterator<Item = String>> {
    Ok(BufReader::new(File::open(setup.scratch.path().join(file))?).lines().map_while(std::io::Result::ok))
}

pub fn rate(setup: &Setup) -> Result<()> {
    const UNCACHED: &str = r#"for _, op in ipairs(dsm.list()) do
        if op.kind == "tag" then dsm.get(op.name):set { cache = 0 } end
    end"#;
    let folder = setup.scratch.path();
    let rate = |what: &str, archive: &str, count: usize, query: &str, edit: &str, expected: usize| -> Result<f64> {
        let network = format!(r#"{SETTING} air = replay("{archive}"); out("-", scep {{ {query} }});"#);
        fs::write(folder.join("query.mdsl"), network)?;
        dsm(setup, &["compile", "query.mdsl"], "query.lua")?;
        fs::write(folder.join("query.lua"), fs::read_to_string(folder.join("query.lua"))? + edit)?;
        let seconds =
            (0..setup.rounds()).map(|_| dsm(setup, &["run", "query.lua"], "rows")).collect::<Result<Vec<_>>>()?;
        if lines(setup, "rows")?.count() != expected {
            return Err(format!("{what} did not give {expected} rows").into());
        }
        Ok(figure(what, "k events/s", seconds.iter().map(|run| count as f64 / run / 1e3)))
    };
    let (many, few, semantic) = (setup.size(5_000_000), setup.size(100_000), in_offices(SIMPLE));
    let ([above, of_offices], [_, of_few]) = (store(setup, "many", many)?, store(setup, "few", few)?);
    let plain = rate("query 1.1", "many", many, SIMPLE, "", above)?;
    let cached = rate("query 1.2", "many", many, &semantic, "", of_offices)?;
    let uncached = rate("query 1.2, without the cache", "few", few, &semantic, UNCACHED, of_few)?;
    figure("query 1.2 / query 1.1", "", [cached / plain]);
    figure("with the cache / without", "", [cached / uncached]);
    Ok(())
}

/// The engines add floats in different orders.
fn is_same(ours: &Json, theirs: &Json) -> bool {
    match (ours, theirs) {
        (Json::Object(a), Json::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(name, value)| is_same(value, &theirs[name]))
        }
        _ => ours == theirs || ours.as_f64().zip(theirs.as_f64()).is_some_and(|(a, b)| (a - b).abs() < 1e-6),
    }
}

pub fn engines(setup: &Setup) -> Result<()> {
    store(setup, "air", if setup.cli.tiny { 200 } else { 1500 })?;
    for (suffix, is_semantic) in [("", false), (", offices", true)] {
        for (kind, query, moves) in KINDS {
            let (kind, query) = (format!("{kind}{suffix}"), windowed(query, moves));
            let query = if is_semantic { in_offices(&query) } else { query };
            let both = |_| Ok((ask(setup, "air", "native", &query)? * 1e3, ask(setup, "air", "sparql", &query)? * 1e3));
            let (native, sparql): (Vec<f64>, Vec<f64>) = (0..setup.rounds()).map(both).collect::<Result<_>>()?;
            let rows =
                |file| lines(setup, file)?.map(|line| Ok(serde_json::from_str(&line)?)).collect::<Result<Vec<Json>>>();
            let (ours, theirs) = (rows("native")?, rows("sparql")?);
            if ours.is_empty() || ours.len() != theirs.len() || !ours.iter().zip(&theirs).all(|(a, b)| is_same(a, b)) {
                return Err(format!("the engines gave different rows, or none, for: {query}").into());
            }
            let ratio =
                figure(&format!("{kind}: SPARQL"), "ms", sparql) / figure(&format!("{kind}: native"), "ms", native);
            if moves == Some("sliding") {
                goal(&format!("{kind}: SPARQL / native"), ratio, 100.0..);
            }
        }
    }
    Ok(())
}

pub fn scale(setup: &Setup) -> Result<()> {
    let small = if setup.cli.tiny { 1000 } else { 1_000_000 };
    let sizes = [("small", small), ("large", small * 10)];
    sizes.iter().try_for_each(|&(name, count)| store(setup, name, count).map(drop))?;
    for (kind, query, moves) in KINDS {
        let cost = |(name, count): (&str, usize)| -> Result<(f64, f64)> {
            let runs = (0..setup.rounds().min(3))
                .map(|_| Ok(ask(setup, name, "native", &windowed(query, moves))? * 1e9 / count as f64));
            let cost = figure(&format!("{kind}: {count} events"), "ns/event", runs.collect::<Result<Vec<_>>>()?);
            Ok((cost, lines(setup, "native")?.count() as f64))
        };
        let ((small, few), (large, many)) = (cost(sizes[0])?, cost(sizes[1])?);
        if !(8.0..12.0).contains(&(many / few)) {
            return Err(format!("{kind}: ten times the events gave {many} rows, against {few}").into());
        }
        goal(&format!("{kind}: at ten times / before"), large / small, ..=1.25);
    }
    Ok(())
}
