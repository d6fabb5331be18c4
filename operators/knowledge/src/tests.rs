//! The operators in networks, under varied batches, threads, changes and crashes.

use super::Store;
use dsm_harness::Harness;
use dsm_runtime::OperatorSpec;
use serde_json::{Value as Json, json};
use std::path::Path;

const SET: &str = "DELETE WHERE { <a:lamp> <a:level> ?old }; INSERT DATA { <a:lamp> <a:level> $n }";

fn assert(name: &str, update: &str, input: &str) -> OperatorSpec {
    OperatorSpec::new("assert", name).param("update", update).input(input)
}

fn level(name: &str, input: &str) -> OperatorSpec {
    let query = "SELECT ?level WHERE { <a:lamp> <a:level> ?level }";
    OperatorSpec::new("tag", name).param("query", query).input(input).declare(&["int level"])
}

fn feed(harness: Harness, name: &str, stamps: impl Iterator<Item = i64>) -> Harness {
    let rows: Vec<Json> = stamps.zip(0..).map(|(ts, n)| json!({"ts": ts, "n": n})).collect();
    harness.feed(name, &["time ts", "int n"], &rows)
}

fn levels(rows: Vec<Json>) -> Vec<Option<i64>> {
    rows.iter().map(|row| row["level"].as_i64()).collect()
}

#[test]
fn a_tuple_sees_the_writes_before_it_and_none_after() {
    let harness = feed(crate::harness(), "s", (0..30).map(|n| n / 3))
        .with(level("before", "s"))
        .with(assert("write", SET, "before"))
        .with(OperatorSpec::new("untag", "plain").input("write"))
        .with(level("after", "plain"));
    let outcome = harness.collect("before").collect("after").check(0..12);
    assert_eq!(levels(outcome.rows("before")), (0..30).map(|n| (n > 0).then_some(n - 1)).collect::<Vec<_>>());
    assert_eq!(levels(outcome.rows("after")), (0..30).map(Some).collect::<Vec<_>>());
}

#[test]
fn unlinked_readers_and_writers_go_by_time() {
    let harness = feed(feed(crate::harness(), "writes", (0..10).map(|n| n * 10 + 5)), "reads", (0..50).map(|n| n * 2));
    let outcome =
        harness.with(assert("write", SET, "writes")).with(level("read", "reads")).collect("read").check(0..12);
    let expected = (0..50).map(|n| (n * 2 > 5).then_some((n * 2 - 5) / 10));
    assert_eq!(levels(outcome.rows("read")), expected.collect::<Vec<_>>());
    assert_eq!(outcome.count("read", "queries"), 11);
}

#[test]
fn timers_between_readers_and_writers_take_turns() {
    let hold =
        |name: &str, wait: &str| OperatorSpec::new("silent", name).param("for", wait).param("by", "n").input("first");
    let harness = feed(crate::harness(), "s", (0..12).map(|n| n * 100))
        .with(level("first", "s"))
        .with(hold("slow", "70ms"))
        .with(hold("quick", "30ms"))
        .with(assert("write", SET, "slow"))
        .with(level("read", "quick"));
    let outcome = harness.collect("read").check(0..12);
    assert_eq!(levels(outcome.rows("read")), (0..11).map(|n| (n > 0).then_some(n - 1)).collect::<Vec<_>>());
}

#[test]
fn the_cache_changes_no_result_whatever_its_size() {
    let mut random = fastrand::Rng::with_seed(1);
    let rows: Vec<Json> = (0..200).map(|ts| json!({"ts": ts, "n": random.i64(0..12)})).collect();
    let run = |cache: i64| {
        let query = "SELECT ?m WHERE { VALUES ?m { 9 1 5 } FILTER(?m < $n) }";
        let tag = OperatorSpec::new("tag", "t").param("query", query).param("all", true).param("cache", cache);
        crate::harness().feed("s", &["time ts", "int n"], &rows).with(tag.input("s")).collect("t").run()
    };
    let [off, small, large] = [0, 4, 100].map(run);
    assert!(off.rows("t") == small.rows("t") && off.rows("t") == large.rows("t"));
    assert_eq!((off.count("t", "queries"), large.count("t", "queries")), (200, 12));
    assert!(small.count("t", "uncached") > 0 && large.count("t", "uncached") == 0);
}

#[test]
fn every_type_of_value_comes_back_from_the_store() {
    let fields = ["int a", "float b", "bool c", "string d", "time e", "duration f", "iri g"];
    let row = json!({"ts": 0, "a": i64::MIN, "b": 1e-7, "c": false, "d": "\"> }\n", "e": 1234, "f": -90_061_001, "g": "a:5%"});
    for field in fields {
        let (ty, name) = field.split_once(' ').unwrap();
        let tag = OperatorSpec::new("tag", "t").param("query", "SELECT ?v { <a:s> <a:p> ?v }");
        let outcome = crate::harness()
            .feed("s", &[&["time ts"], &fields[..]].concat(), &[row.clone(), row.clone()])
            .with(assert("write", &format!("INSERT DATA {{ <a:s> <a:p> ${name} }}"), "s"))
            .with(tag.input("write").declare(&[&format!("{ty} v")]))
            .collect("t")
            .check(0..6);
        assert_eq!(outcome.rows("t")[1]["v"], row[name], "{field}");
    }
}

#[test]
fn a_checkpoint_holds_only_the_triples_that_changed() {
    let store = Store::default();
    let update = |text: &str| store.update(&spargebra::SparqlParser::new().parse_update(text).unwrap()).unwrap();
    assert_eq!(store.embedded.save(false).unwrap(), None);
    update("INSERT DATA { <a:s> <a:p> 1, 2, 3 }");
    assert_eq!(store.embedded.save(false).unwrap().unwrap().rows.len(), 3);
    update("INSERT DATA { <a:s> <a:p> 1, 'kept', 'brief' }; DELETE DATA { <a:s> <a:p> 2, 'brief' }");
    let saved = store.embedded.save(false).unwrap().unwrap();
    assert_eq!((saved.whole, saved.rows.values().map(Option::is_some).collect()), (false, vec![false, true]));
}

#[test]
#[ignore = "needs a corpus of published ontologies, in the folder that DSM_ONTOLOGIES names"]
fn the_corpus_of_ontologies_loads() {
    let folder = std::env::var("DSM_ONTOLOGIES").expect("DSM_ONTOLOGIES is not set");
    let files = ["ttl", "rdf", "owl", "nt", "jsonld"].map(|end| Path::new(&folder).join(format!("**/*.{end}")));
    let mut loaded = 0;
    for file in files.iter().flat_map(|pattern| glob::glob(pattern.to_str().unwrap()).unwrap().flatten()) {
        let store = Store::from_files(std::slice::from_ref(&file)).unwrap();
        assert!(!store.matching([None; 3]).unwrap().is_empty(), "{file:?}");
        loaded += 1;
    }
    assert!(loaded > 0);
}
