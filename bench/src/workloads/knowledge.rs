//! The semantic store: a cached `tag` beside the plain filter, and its memory with a large ontology and under updates.

use crate::report::{figure, goal};
use crate::{Result, Setup, measure};
use dsm_runtime::OperatorSpec;
use std::fmt::Write as _;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

const SENSORS: usize = 1000;

/// Ten sensors to a room. That a sensor is a `Sensor`, and is `in` its room, must be inferred.
fn write_building(folder: &Path) -> Result<PathBuf> {
    let mut text = String::from(
        "@prefix : <urn:b:> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
         :Meter rdfs:subClassOf :Sensor . :has <http://www.w3.org/2002/07/owl#inverseOf> :in . :flow rdfs:domain :Active .",
    );
    for n in 0..SENSORS {
        writeln!(text, ":s{n} a :Meter ; :id \"s{n}\" . :room{} :has :s{n} .", n / 10)?;
    }
    let path = folder.join("building.ttl");
    std::fs::write(&path, text)?;
    Ok(path)
}

pub fn tag(setup: &Setup) -> Result<()> {
    let building = write_building(setup.scratch.path())?;
    let query = "SELECT ?room WHERE { ?s <urn:b:id> $sensorID ; a <urn:b:Sensor> ; <urn:b:in> ?room }";
    let rate = |batches, count: usize, cache: i64| -> Result<f64> {
        let tag = OperatorSpec::new("tag", "placed").param("query", query).param("cache", cache);
        let (seconds, tagged, stats) = measure::with_ontologies(super::FIELDS, batches, tag, vec![building.clone()])?;
        if tagged != count || stats.counts.contains_key("unmatched") {
            return Err("some tuples were not tagged".into());
        }
        Ok(count as f64 / seconds / 1e6)
    };
    let (many, few) = (setup.size(10_000_000), setup.size(50_000));
    let (long, short) = (super::batches(many, SENSORS)?, super::batches(few, SENSORS)?);
    let (mut cached, mut uncached, mut filter) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..setup.rounds() {
        cached.push(rate(&long, many, 10_000)?);
        uncached.push(rate(&short, few, 0)? * 1000.0);
        filter.push(many as f64 / measure::in_memory(super::FIELDS, &long, super::filter::filter())?.0 / 1e6);
    }
    figure("tag, without its cache", "k tuples/s", uncached);
    goal("tag / filter", figure("tag", "M tuples/s", cached) / figure("filter", "M tuples/s", filter), 0.5..);
    Ok(())
}

/// Runs a network. Gives what it used, and what it wrote to standard output.
fn run(setup: &Setup, network: &str) -> Result<(measure::Usage, String)> {
    let folder = setup.scratch.path();
    std::fs::write(folder.join("n.mdsl"), network)?;
    let mut command = Command::new(&setup.dsm);
    command.args(["run", "n.mdsl"]).current_dir(folder).stdout(File::create(folder.join("out"))?);
    Ok((measure::process(&mut command)?, std::fs::read_to_string(folder.join("out"))?))
}

pub fn brick(setup: &Setup) -> Result<()> {
    let folder = std::env::var_os("DSM_BENCH_DATA").and_then(|data| Path::new(&data).join("brick").canonicalize().ok());
    let Some(folder) = folder else {
        println!("  skipped: DSM_BENCH_DATA names no folder with brick/1.4/Brick.ttl and brick/soda_brick.ttl");
        return Ok(());
    };
    // One tuple, so that the run lasts as long as it takes to give a first answer.
    std::fs::write(setup.scratch.path().join("ticks.csv"), "ts\n0\n")?;
    let network = format!(
        r#"import {:?}; import {:?}; prefix brick: <https://brickschema.org/schema/Brick#>;
        stream tick {{ time ts; }} tick ticks = in("ticks.csv");
        ticks |> tag({{ SELECT ?point {{ ?point a brick:Point }} }}, all: true)
              |> tag({{ ASK {{ $point a brick:Temperature_Sensor }} }})
              |> aggregate(n = distinct(point), window: batch(1d)) |> out("-");"#,
        folder.join("1.4/Brick.ttl"),
        folder.join("soda_brick.ttl"),
    );
    let mut runs = Vec::new();
    for _ in 0..setup.rounds() {
        let (usage, output) = run(setup, &network)?;
        if output.is_empty() {
            return Err("no temperature sensor was inferred".into());
        }
        runs.push(usage);
    }
    figure("CPU time", "s", runs.iter().map(|usage| usage.cpu_seconds));
    goal("seconds until it has answered", figure("time", "s", runs.iter().map(|usage| usage.seconds)), ..=1.0);
    goal("peak memory, in MiB", figure("peak memory", "MiB", runs.iter().map(|usage| usage.peak_mib)), ..=40.0);
    Ok(())
}

pub fn assert(setup: &Setup) -> Result<()> {
    const NETWORK: &str = r#"import "building.ttl"; prefix b: <urn:b:>;
        stream reading { time ts; iri sensor; int flow; } reading all = in("in.csv");
        all |> assert({ DELETE WHERE { $sensor b:flow ?old }; INSERT DATA { $sensor b:flow $flow } })
            |> tag({ ASK { $sensor a b:Active ; b:flow $flow } })
            |> aggregate(n = count(), window: batch(1d)) |> out("-");"#;
    write_building(setup.scratch.path())?;
    let peak = |count: usize| -> Result<f64> {
        let mut file = BufWriter::new(File::create(setup.scratch.path().join("in.csv"))?);
        writeln!(file, "ts,sensor,flow")?;
        (0..count).try_for_each(|n| writeln!(file, "1,urn:b:s{},{n}", n % SENSORS))?;
        file.flush()?;
        let (usage, output) = run(setup, NETWORK)?;
        if !output.contains(&format!("\"n\":{count}}}")) {
            return Err(format!("not all of {count} updates were read back: {output}").into());
        }
        Ok(figure(&format!("peak memory over {count} updates"), "MiB", [usage.peak_mib]))
    };
    let before = peak(setup.size(100_000))?;
    goal("memory at ten times the updates / before", peak(setup.size(1_000_000))? / before, ..=1.05);
    Ok(())
}
