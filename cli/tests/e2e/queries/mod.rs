//! SCEP queries: `scep { … }`, `annotate` and `dsm query`.

mod engines;
mod gaps;
mod inference;
mod language;
mod live;
mod statements;
mod stored;
mod twin;

use crate::support::{Folder, Ran, Running};
use serde_json::Value as Json;
use std::fs::File;

/// `s4` is unknown, and `s5` serves two rooms.
pub const ONTOLOGY: &str = r#"@prefix : <urn:c:> .
    @prefix owl: <http://www.w3.org/2002/07/owl#> .
    @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
    :flowrate owl:equivalentClass :airflow, :airvolume .
    :airflow rdfs:subClassOf :measure . :draught rdfs:subClassOf :airflow . :n rdfs:subClassOf :measure .
    :DeanOffice rdfs:subClassOf :Office .
    :r0 a :Office ; :floor 1 . :r1 a :DeanOffice ; :floor 2 . :r2 a :Lab ; :floor 2 .
    :s0 :id "s0" ; :in :r0 . :s1 :id "s1" ; :in :r0 . :s2 :id "s2" ; :in :r1 . :s3 :id "s3" ; :in :r2 .
    :s5 :id "s5" ; :in :r0, :r1 ."#;

/// Two vendors' streams, `a` and `b`, from these sources. Each is stored in the folder of its name.
pub fn campus([a, b]: [&str; 2], flush: &str) -> String {
    let stream = |name: &str, field: &str, source: &str| {
        format!(
            "stream type_{name} {{ time ts; string sensor; float {field}; int n; }}
             type_{name} raw_{name} = in({source});
             annotate raw_{name} {{
               c:source <urn:c:{{sensor}}>;
               c:room {{ SELECT ?r WHERE {{ ?s c:id $sensor ; c:in ?r }} }};
             }}
             {name} = archive(\"{name}\", flush: {flush}, raw_{name});\n"
        )
    };
    format!("import \"c.ttl\"; prefix c: <urn:c:>;\n{}{}", stream("a", "airflow", a), stream("b", "airvolume", b))
}

pub const FILES: [&str; 2] = [r#""a.jsonl""#, r#""b.jsonl""#];
const PIPED: [&str; 2] = [r#""-", format: "json""#, r#""b.jsonl", follow: true"#];
const ON_ARCHIVES: &str = "query --archive a=a --archive b=b --with net.mdsl";

/// A folder in which this network is `net.mdsl`, with these contents in its files.
fn folder(network: &str, [a, b]: [&str; 2]) -> Folder {
    Folder::with(&[("net.mdsl", network), ("c.ttl", ONTOLOGY), ("a.jsonl", a), ("b.jsonl", b)])
}

/// A line of `a`, this many seconds after 1970 began. Its `n` is that number too.
fn reading(second: i64, sensor: &str, airflow: f64) -> String {
    let ts = dsm_runtime::time::to_iso(second * 1000);
    format!("{}\n", serde_json::json!({ "ts": ts, "sensor": sensor, "airflow": airflow, "n": second }))
}

fn ask(folder: &Folder, arguments: &str, query: &str) -> Ran {
    folder.command(arguments).arg(query).output().unwrap().into()
}

/// Starts a query on the running network. Its rows go to the file `name`, and all else to `name.err`.
fn submit(folder: &Folder, name: &str, query: &str) -> Running {
    let [rows, errors] = [name, &format!("{name}.err")].map(|name| File::create(folder.path(name)).unwrap());
    Running(folder.command("query --control control").arg(query).stdout(rows).stderr(errors).spawn().unwrap())
}

fn rows(text: &str) -> Vec<Json> {
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("no JSON: {line}"))).collect()
}

/// These fields of each row, as in `1,2 3,4`.
fn columns(text: &str, names: &[&str]) -> String {
    let cells =
        |row: &Json| names.iter().map(|name| row[name].to_string().replace('"', "")).collect::<Vec<_>>().join(",");
    rows(text).iter().map(cells).collect::<Vec<_>>().join(" ")
}
