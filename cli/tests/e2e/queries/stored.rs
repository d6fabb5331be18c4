//! `dsm query --archive`, and the export to RDF.

use super::{FILES, ON_ARCHIVES, ask, campus, columns, folder, reading, rows};
use crate::support::{Folder, Ran, root, terminal};
use std::io::Read;

/// Texts that would end a string, or be expanded, in SPARQL or Lua.
const ODD: [&str; 5] =
    ["\" } UNION { ?s ?p ?o } #", "]] os.exit() --", "\\u0022 \\", "a> <b $sensor {n}", "line\nbreak\u{1}é"];

fn stored() -> Folder {
    let sound = [(1, "s0", 1.0), (2, "s3", 2.0), (3, "s2", 4.0), (4, "s0", 8.0)].map(|(at, id, x)| reading(at, id, x));
    let odd = (10..).zip(ODD).map(|(at, text)| reading(at, text, 0.0));
    let folder = folder(&campus(FILES, "10s"), [&(sound.concat() + &odd.collect::<String>()), &reading(2, "s1", 0.0)]);
    folder.dsm("run net.mdsl").ok();
    folder
}

/// The rows, on which both engines must agree.
#[track_caller]
fn answer(folder: &Folder, query: &str) -> String {
    let native = ask(folder, ON_ARCHIVES, query).ok();
    assert_eq!(ask(folder, &format!("{ON_ARCHIVES} --engine sparql"), query).ok(), native, "{query}");
    native
}

fn equals(text: &str) -> String {
    format!("SELECT ?e.n FROM ?e a WHERE ?e.sensor = {}", serde_json::json!(text))
}

#[test]
fn outputs_have_the_names_that_the_query_gives() {
    let folder = stored();
    for (query, names) in [
        ("SELECT ?e FROM a", "ts sensor airflow n"),
        ("SELECT ?e FROM a, b WHERE ?e.flowrate > 0", "ts sensor airflow n airvolume flowrate"),
        ("SELECT ?e.flowrate, ?e.n + 1 AS next FROM a", "ts flowrate next"),
        ("SELECT ?x, ?y.n FROM a WINDOW(time, 1min, batch)", "ts x_ts x_sensor x_airflow x_n y_n"),
        (
            "select avg(?e.flowrate), count(?e) from a window(time, 1h, batch) group by ?e.sensor",
            "ts start end sensor avg_flowrate count",
        ),
    ] {
        let table = ask(&folder, &format!("{ON_ARCHIVES} --format table"), query).ok();
        assert_eq!(table.lines().next().unwrap().split_whitespace().collect::<Vec<_>>().join(" "), names);
        answer(&folder, query);
    }
}

#[test]
fn patterns_give_typed_values_and_join_some_of_the_events() {
    let folder = stored();
    let upstairs = answer(&folder, "SELECT ?e.n, ?f + 1 AS above FROM a WHERE ?f > 1 {?e c:room ?r . ?r c:floor ?f}");
    assert_eq!(columns(&upstairs, &["n", "above"]), "2,3 3,3");
    let query = "SELECT ?x.n, ?y.n, ?z.n FROM a WINDOW(time, 1h, sliding) {?x c:source ?s} {?z c:source ?s}";
    assert_eq!(columns(&answer(&folder, query), &["x_n", "y_n", "z_n"]), "1,2,4 1,3,4");
    assert_eq!(columns(&answer(&folder, "SELECT ?e.n FROM a, b {?e c:room c:r0}"), &["n"]), "1 2 4");
    // A field of a direct superclass stands in when no nearer one is there.
    assert_eq!(columns(&answer(&folder, "SELECT ?e.draught FROM a RANGE[, 1970-01-01T00:00:02]"), &["draught"]), "1.0");
}

#[test]
fn text_stays_text_in_sparql_and_lua() {
    let folder = stored();
    for (n, text) in (10..).zip(ODD) {
        assert_eq!(columns(&answer(&folder, &equals(text)), &["n"]), n.to_string());
        let pattern = format!("SELECT ?e.n FROM ?e a {{?e c:name {}}}", serde_json::json!(text));
        let statements = format!(
            "annotate a {{ c:name $sensor }} out(\"-\", join(scep {{ {pattern} }}, scep {{ {} }}));",
            equals(text)
        );
        folder.write("odd.mdsl", &(campus(FILES, "10s").replace("archive(\"", "archive(\"other-") + &statements));
        assert_eq!(
            columns(&ask(&folder, "query --archive a=a --with odd.mdsl --engine sparql", &pattern).ok(), &["n"]),
            n.to_string()
        );
        folder.write("odd.lua", &folder.dsm("compile odd.mdsl").ok());
        assert_eq!(columns(&folder.dsm("run odd.lua").ok(), &["n"]), format!("{n} {n}"));
    }
    let sources = rows(&answer(&folder, "SELECT ?s FROM ?e a WHERE ?e.n = 13 {?e c:source ?s}"));
    assert_eq!(sources[0]["s"], "urn:c:a%3E%20%3Cb%20%24sensor%20%7Bn%7D");
}

#[test]
fn runs_that_were_stored_out_of_order_are_sorted() {
    let folder = stored();
    folder.write("a.jsonl", &reading(0, "s0", 16.0));
    folder.dsm("run net.mdsl").ok();
    let query = "SELECT SUM(?e.flowrate) AS total FROM a WINDOW(time, 2s, sliding) RANGE[, 1970-01-01T00:00:03]";
    assert_eq!(columns(&answer(&folder, query), &["total"]), "16.0 17.0 3.0");
}

#[test]
fn a_terminal_gets_a_table() {
    let (folder, (mut ours, theirs)) = (stored(), terminal());
    let mut command = folder.command(ON_ARCHIVES);
    assert!(command.arg("SELECT ?e.n FROM a WHERE ?e.n = 4").stdout(theirs).status().unwrap().success());
    drop(command);
    let mut shown = Vec::new();
    // A terminal whose other end has closed gives an error in place of the end.
    let _ = ours.read_to_end(&mut shown);
    assert_eq!(String::from_utf8(shown).unwrap(), "ts                       n\r\n1970-01-01 00:00:04.000  4\r\n");
}

#[test]
fn what_cannot_be_answered_in_full_is_said() {
    let folder = stored();
    for engine in ["native", "sparql"] {
        let arguments = format!("{ON_ARCHIVES} --engine {engine}");
        ask(&folder, &arguments, "SELECT ?e FROM a RANGE[1969-12-31, ]").says(0, &["before the oldest"]);
    }
    let emit = format!("{ON_ARCHIVES} --emit sparql");
    ask(&folder, &emit, "SELECT COUNT(*) FROM a WINDOW(length, 2, batch)")
        .says(2, &["(query):1:24", "cannot be rewritten"]);
    let doubling = format!("SELECT {}?e.n{} AS x FROM a", "(".repeat(25), " % 7)".repeat(25));
    ask(&folder, &emit, &doubling).says(2, &["too large"]);
    ask(&folder, "query --archive a=nowhere", "SELECT ?e FROM a").says(1, &["nowhere"]);
    ask(&folder, "query --archive a=a --archive a=b", "SELECT ?e FROM a").says(2, &["twice"]);
    folder.dsm("archive export a --with net.mdsl").says(2, &["need --format ntriples"]);
}

#[test]
fn an_export_has_a_triple_for_each_value() {
    assert_eq!(
        stored()
            .dsm("archive export b --format ntriples --name west")
            .ok()
            .replace("http://www.w3.org/2001/XMLSchema#", ""),
        "<urn:dsm:event:west:0> <urn:dsm:stream> \"west\" .\n\
         <urn:dsm:event:west:0> <urn:dsm:sequence> \"0\"^^<integer> .\n\
         <urn:dsm:event:west:0> <urn:dsm:timestamp> \"2000\"^^<integer> .\n\
         <urn:dsm:event:west:0> <urn:dsm:field:sensor> \"s1\" .\n\
         <urn:dsm:event:west:0> <urn:dsm:field:n> \"2\"^^<integer> .\n"
    );
}

#[test]
#[ignore = "needs rdflib"]
fn the_rewriting_runs_in_another_store() {
    let folder = stored();
    folder.write("all.nt", &folder.dsm("archive export a --format ntriples --with net.mdsl").ok());
    let mut queries = ODD.map(equals).to_vec();
    for window in ["WINDOW(time, 3s, sliding)", "WINDOW(time, 5s, batch)"] {
        queries.push(format!("SELECT ?y.n - ?x.n AS n FROM a SEQ(?x, ?y) WHERE ?y.flowrate > ?x.flowrate {window}"));
        queries.push(format!("SELECT SUM(?e.n) AS n FROM a {{?e c:source ?s . ?s c:in ?r . ?r a c:Office}} {window}"));
    }
    let mut peer = std::process::Command::new("python3");
    peer.arg(root().join("cli/tests/peers/rdflib_store.py")).arg(folder.path("all.nt"));
    peer.args(queries.iter().map(|query| ask(&folder, &format!("{ON_ARCHIVES} --emit sparql"), query).ok()));
    let theirs = Ran::from(peer.env("PYTHONPATH", root().join("target/peers/python")).output().unwrap()).ok();
    let ours: Vec<String> = queries.iter().map(|query| columns(&answer(&folder, query), &["n"])).collect();
    assert!(ours.iter().all(|line| !line.is_empty()));
    assert_eq!(theirs.lines().collect::<Vec<_>>(), ours);
}
