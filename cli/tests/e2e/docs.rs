//! The manual and the examples, held to the product.

use crate::support::{Folder, root};

/// The streams that examples take for granted.
const STREAMS: &str = r#"stream air_type { time ts; string room; float co2; } air_type air = in("air.csv");
                         stream door_type { time ts; string room; bool open; } door_type doors = in("doors.csv");"#;

#[test]
fn the_examples_of_the_archive_check() {
    examples_check("docs/archive.md");
}

#[test]
fn the_examples_of_patterns_check() {
    examples_check("docs/patterns.md");
}

#[test]
fn the_examples_of_rules_check() {
    examples_check("docs/rules.md");
}

#[test]
fn the_examples_of_learning_check() {
    examples_check("docs/learning.md");
}

#[test]
#[cfg(feature = "knowledge")]
fn the_examples_of_knowledge_check() {
    examples_check("docs/knowledge.md");
}

#[test]
#[cfg(feature = "knowledge")]
fn the_examples_of_queries_check() {
    examples_check("docs/queries.md");
}

#[test]
#[cfg(feature = "kafka")]
fn the_examples_of_kafka_check() {
    examples_check("docs/kafka.md");
}

fn examples_check(page: &str) {
    let page = std::fs::read_to_string(root().join(page)).unwrap();
    let examples: Vec<&str> = page.split("```mdsl").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert!(!examples.is_empty());
    let ontology = page.split("```turtle").nth(1).and_then(|rest| rest.split("```").next()).unwrap_or_default();
    Folder::with(&[("n.mdsl", &format!("{STREAMS}{}", examples.concat())), ("home.ttl", ontology)])
        .dsm("check n.mdsl")
        .ok();
}

#[test]
fn the_operator_reference_is_current() {
    let written = std::fs::read_to_string(root().join("docs/operators.md")).unwrap();
    assert!(
        Folder::with(&[]).dsm("help --markdown").ok() == written,
        "run: cargo run -q --bin dsm -- help --markdown > docs/operators.md"
    );
}

#[test]
fn every_operator_has_an_example_that_checks() {
    for declaration in dsm_operators::catalogue().iter().chain([&dsm_scripts::operator::declare()]) {
        assert!(declaration.example.contains('('), "`{}` has no example", declaration.name);
        Folder::with(&[
            ("n.mdsl", &format!("{STREAMS}\n{}", declaration.example)),
            ("fan.lua", include_str!("../../../examples/lua/fan.lua")),
        ])
        .dsm("check n.mdsl")
        .ok();
    }
}

#[test]
fn the_office_example_prints_what_the_readme_shows() {
    let mut command = Folder::with(&[]).command("run examples/office/stuffy.mdsl");
    let output = crate::support::Ran::from(command.current_dir(root()).output().unwrap()).ok();
    let readme = std::fs::read_to_string(root().join("README.md")).unwrap();
    assert!(output.lines().count() > 2 && output.lines().take(2).all(|line| readme.contains(line)), "{output}");
}

#[test]
fn the_office_data_is_what_its_generator_writes() {
    let script = root().join("examples/office/generate.sh");
    let output = std::process::Command::new("sh").arg(script).output().unwrap();
    assert!(output.stdout == std::fs::read(root().join("examples/office/air.csv")).unwrap());
}
