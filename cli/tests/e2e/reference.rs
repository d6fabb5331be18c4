//! The generated pages of the manual, held to the declarations.

use crate::docs::{STREAMS, blocks};
use crate::support::{Folder, Ran, root};
use dsm_connectors::reference::{connectors, formats};

fn page(name: &str) -> String {
    std::fs::read_to_string(root().join("docs").join(name)).unwrap()
}

/// Runs the example's tests if it has any, and otherwise checks it.
fn try_example(example: &str) {
    let command = if example.contains("\ntest \"") { "test n.mdsl" } else { "check n.mdsl" };
    Folder::with(&[("n.mdsl", &format!("{STREAMS}\n{example}"))]).dsm(command).ok();
}

#[test]
fn the_generated_pages_are_current() {
    let folder = Folder::with(&[]);
    folder.dsm("help --reference .").ok();
    for name in ["operators.md", "functions.md", "connectors.md", "commands.md"] {
        assert!(
            folder.read(name) == page(name),
            "{name} is stale; run: cargo run -q --bin dsm -- help --reference docs"
        );
    }
    assert!(folder.dsm("help --markdown").ok() == page("operators.md"));
    assert!(folder.dsm("help --functions").ok() == page("functions.md"));
    folder.dsm("help --reference missing").says(1, &["cannot write missing/operators.md"]);
}

#[test]
fn every_connector_and_format_has_an_example_that_works() {
    for entry in connectors().into_iter().chain(formats()) {
        let examples: Vec<_> = blocks(entry.help).into_iter().filter(|(language, _)| *language == "mdsl").collect();
        assert!(!examples.is_empty(), "{} has no example", entry.title);
        if entry.title != "Kafka" {
            examples.into_iter().for_each(|(_, example)| try_example(example));
        }
    }
}

#[test]
#[cfg(feature = "kafka")]
fn the_first_examples_for_kafka_work() {
    let entry = connectors().into_iter().find(|entry| entry.title == "Kafka").unwrap();
    for text in [entry.help, &page("kafka.md")] {
        try_example(blocks(text)[0].1);
    }
}

#[test]
fn help_shows_a_connector_by_its_name_or_its_scheme() {
    let folder = Folder::with(&[]);
    let mqtt = folder.dsm("help mqtt").ok();
    for words in ["Retained messages:", "will_topic:", "exactly once, from the journal", "command (time.md)"] {
        assert!(mqtt.contains(words), "{words}: {mqtt}");
    }
    assert!(!mqtt.contains("```") && !mqtt.contains("|---") && !mqtt.contains("]("), "{mqtt}");
    assert_eq!(folder.dsm("help mqtts").ok(), mqtt);
    assert!(folder.dsm("help csv").ok().contains("separator:"));
    assert!(folder.dsm("help").ok().contains("serial-lines"));
    folder.dsm("help mqqt").says(2, &["did you mean `mqtt`?"]);
}

#[test]
fn help_shows_all_that_has_one_name() {
    let page = Folder::with(&[]).dsm("help archive").ok();
    assert!(page.contains("retain:") && page.contains("Retention:") && page.contains("Usage: dsm archive"), "{page}");
}

#[test]
fn the_commands_that_open_the_page_on_plugins_work() {
    let folder = Folder::with(&[]);
    for name in [
        "examples/plugins/c/energy.c",
        "examples/plugins/plugs.mdsl",
        "examples/plugins/plugs.csv",
        "plugin/include/dsm_plugin.h",
    ] {
        folder.write(name, &std::fs::read_to_string(root().join(name)).unwrap());
    }
    let page = page("plugins.md");
    let script = format!("dsm() {{ '{}' \"$@\"; }}\n{}", env!("CARGO_BIN_EXE_dsm"), blocks(&page)[0].1);
    let output = std::process::Command::new("sh").args(["-ec", &script]).current_dir(folder.path("")).output();
    let printed = Ran::from(output.unwrap()).ok();
    assert!(printed.contains(r#""plug":"kettle""#) && printed.contains("energy(POWER"), "{printed}");
}
