//! The manual and the examples, held to the product.

use crate::support::{Folder, root};
use std::fs::read_to_string;
use std::path::PathBuf;

/// The streams that examples take for granted.
pub const STREAMS: &str = r#"stream air_type { time ts; string room; float co2; } air_type air = in("air.csv");
                         stream door_type { time ts; string room; bool open; } door_type doors = in("doors.csv");"#;

/// The pages that are written by hand, with their text.
fn pages() -> Vec<(PathBuf, String)> {
    let docs = root().join("docs").read_dir().unwrap().map(|file| file.unwrap().path());
    let pages = docs.chain([root().join("README.md")]).filter(|path| path.extension().is_some_and(|it| it == "md"));
    pages
        .filter(|path| !path.ends_with("operators.md") && !path.ends_with("functions.md"))
        .map(|path| (path.clone(), read_to_string(path).unwrap()))
        .collect()
}

/// The fenced blocks of a page, each with its language.
pub fn blocks(page: &str) -> Vec<(&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()).collect()
}

#[test]
#[cfg(feature = "knowledge")]
fn every_example_in_the_manual_compiles() {
    let (folder, mut failures) = (Folder::with(&[]), Vec::new());
    crate::plugins::compile(&folder, root().join("examples/plugins/c/energy.c"), "libenergy.so");
    let knowledge = read_to_string(root().join("docs/knowledge.md")).unwrap();
    for (path, page) in pages().into_iter().filter(|(path, _)| cfg!(feature = "kafka") || !path.ends_with("kafka.md")) {
        let all = blocks(&page);
        assert!(all.iter().all(|(language, _)| !language.is_empty()), "a block in {path:?} names no language");
        let ontology = all.iter().copied().chain(blocks(&knowledge)).find(|(language, _)| *language == "turtle");
        folder.write("home.ttl", ontology.unwrap().1);
        let mut earlier = String::from(STREAMS);
        for (_, example) in all.iter().filter(|(language, _)| *language == "mdsl") {
            let check = |before: &str| {
                folder.write("n.mdsl", &format!("{before}\n{example}"));
                folder.dsm("check n.mdsl")
            };
            // An example builds on the page's earlier ones, or stands alone.
            let ran = check(&earlier);
            if ran.status == 0 {
                earlier += example;
            } else if check("").status == 0 {
                earlier = example.to_string();
            } else if check(STREAMS).status != 0 {
                failures.push(format!("{}:\n{}", path.display(), ran.stderr));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let slug = |heading: &str| -> String {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|&c| c.is_alphanumeric() || c == '-' || c == '_').collect()
    };
    for (path, page) in pages() {
        let prose = page.split("```").step_by(2).collect::<String>();
        let links = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_anchor =
                || read_to_string(&target).unwrap().lines().any(|line| line.starts_with('#') && slug(line) == anchor);
            assert!(target.exists() && (anchor.is_empty() || has_anchor()), "{path:?} links to {link}");
        }
    }
}

#[test]
fn the_tutorial_prints_what_it_shows() {
    let (page, folder) = (read_to_string(root().join("docs/tutorial.md")).unwrap(), Folder::with(&[]));
    std::fs::copy(root().join("examples/office/air.csv"), folder.path("air.csv")).unwrap();
    let mut steps = 0;
    for pair in blocks(&page).windows(2) {
        match pair {
            [("mdsl", network), _] => folder.write(&network.lines().next().unwrap()[3..], network),
            [("sh", command), ("text", shown)] => {
                let script = format!("dsm() {{ '{}' \"$@\"; }}\n{command}", env!("CARGO_BIN_EXE_dsm"));
                let output =
                    std::process::Command::new("sh").args(["-ec", &script]).current_dir(folder.path("")).output();
                let printed = crate::support::Ran::from(output.unwrap()).ok();
                assert!(
                    shown.strip_suffix("…\n").map_or(printed == *shown, |start| printed.starts_with(start)),
                    "{printed}"
                );
                steps += 1;
            }
            _ => {}
        }
    }
    assert_eq!(steps, 5);
}

#[test]
fn the_operator_reference_is_current() {
    let written = read_to_string(root().join("docs/operators.md")).unwrap();
    assert!(
        Folder::with(&[]).dsm("help --markdown").ok() == written,
        "run: cargo run -q --bin dsm -- help --markdown > docs/operators.md"
    );
}

#[test]
fn the_function_reference_is_current() {
    let written = read_to_string(root().join("docs/functions.md")).unwrap();
    assert!(
        Folder::with(&[]).dsm("help --functions").ok() == written,
        "run: cargo run -q --bin dsm -- help --functions > docs/functions.md"
    );
}

#[test]
fn every_operator_has_an_example_that_checks() {
    for declaration in dsm_catalogue::catalogue().iter().chain([&dsm_scripts::operator::declare()]) {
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
    let readme = read_to_string(root().join("README.md")).unwrap();
    assert!(output.lines().count() > 2 && output.lines().take(2).all(|line| readme.contains(line)), "{output}");
}

#[test]
fn the_office_data_is_what_its_generator_writes() {
    let script = root().join("examples/office/generate.sh");
    let output = std::process::Command::new("sh").arg(script).output().unwrap();
    assert!(output.stdout == std::fs::read(root().join("examples/office/air.csv")).unwrap());
}
