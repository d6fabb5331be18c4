//! The recipes of the cookbook.

use crate::support::{Folder, Ran, root};
use std::fs::read_to_string;

/// The names of the networks, without their extension.
fn recipes() -> Vec<String> {
    let files = root().join("examples/cookbook").read_dir().unwrap();
    let names = files.map(|file| file.unwrap().file_name().into_string().unwrap().replace(".mdsl", ""));
    names.filter(|name| !name.ends_with(".test")).collect()
}

#[test]
fn every_recipe_passes_its_tests_and_warns_only_of_stale_commands() {
    let paths: Vec<String> = recipes().iter().map(|name| format!("{name}.mdsl")).collect();
    let mut command = Folder::with(&[]).command(&format!("test {}", paths.join(" ")));
    let ran = Ran::from(command.current_dir(root().join("examples/cookbook")).output().unwrap());
    let warns = ran.stdout.lines().any(|line| line.contains("warning") && !line.contains("the command is stale"));
    assert!(ran.status == 0 && ran.stderr.is_empty() && !warns, "{}{}", ran.stdout, ran.stderr);
}

#[test]
fn every_recipe_is_tested_across_a_restart() {
    for name in recipes() {
        let tests = read_to_string(root().join(format!("examples/cookbook/{name}.test.mdsl"))).unwrap();
        assert!(tests.lines().any(|line| line.trim_start().starts_with("down ")), "{name} has no `down` step");
    }
}

#[test]
fn the_page_links_to_each_recipe_and_quotes_it_as_its_file_has_it() {
    let page = read_to_string(root().join("docs/cookbook.md")).unwrap();
    let mut networks = Vec::new();
    for name in recipes() {
        assert!(page.contains(&format!("(../examples/cookbook/{name}.mdsl)")), "docs/cookbook.md lacks {name}");
        networks.push(read_to_string(root().join(format!("examples/cookbook/{name}.mdsl"))).unwrap());
    }
    for (_, quoted) in crate::docs::blocks(&page).into_iter().filter(|(language, _)| *language == "mdsl") {
        assert!(networks.iter().any(|network| network.contains(quoted)), "no recipe holds:\n{quoted}");
    }
}
