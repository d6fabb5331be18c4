//! The manual and the examples, held to the product.

use crate::support::{Folder, Ran, root};
use std::fs::read_to_string;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The streams that examples take for granted.
pub const STREAMS: &str = r#"stream air_type { time ts; string room; float co2; } air_type air = in("air.csv");
                         stream door_type { time ts; string room; bool open; } door_type doors = in("doors.csv");"#;

/// The pages that `dsm help` writes.
const GENERATED: [&str; 4] = ["operators.md", "functions.md", "connectors.md", "commands.md"];
/// The pages that only lead to others.
const CONTENTS: [&str; 2] = ["README.md", "SUMMARY.md"];

struct Page {
    path: PathBuf,
    name: String,
    text: String,
}

impl Page {
    fn is_one_of(&self, names: &[&str]) -> bool {
        names.contains(&self.name.as_str())
    }

    fn is_in_this_build(&self) -> bool {
        cfg!(feature = "kafka") || self.name != "kafka.md"
    }

    /// A scratch folder with what the page's examples take for granted.
    fn folder(&self) -> Folder {
        let knowledge = read_to_string(root().join("docs/knowledge.md")).unwrap();
        let mut candidates = blocks(&self.text).into_iter().chain(blocks(&knowledge));
        let (_, ontology) = candidates.find(|(language, _)| *language == "turtle").unwrap();
        let folder = Folder::with(&[("home.ttl", ontology)]);
        let copied = Command::new("cp").arg("-r").arg(root().join("examples")).arg(folder.path("")).output();
        Ran::from(copied.unwrap()).ok();
        for (_, block) in blocks(&self.text) {
            save_if_named(&folder.path(""), block);
        }
        folder
    }
}

/// The manual and the README, or only the page that `DSM_PAGE` names.
fn pages() -> Vec<Page> {
    let only = std::env::var("DSM_PAGE").ok();
    let docs = root().join("docs").read_dir().unwrap().map(|file| file.unwrap().path());
    let paths = docs.chain([root().join("README.md")]).filter(|path| path.extension().is_some_and(|it| it == "md"));
    let read = |path: PathBuf| Page {
        name: path.file_name().unwrap().to_str().unwrap().to_string(),
        text: read_to_string(&path).unwrap(),
        path,
    };
    let mut pages: Vec<Page> = paths.map(read).collect();
    pages.retain(|page| only.as_ref().is_none_or(|name| *name == page.name));
    pages.sort_by(|a, b| a.path.cmp(&b.path));
    assert!(!pages.is_empty(), "DSM_PAGE names no page");
    pages
}

fn written_pages() -> impl Iterator<Item = Page> {
    pages().into_iter().filter(|page| !page.is_one_of(&GENERATED))
}

/// The fenced blocks of a page, each with its language.
pub fn blocks(page: &str) -> Vec<(&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()).collect()
}

/// What stands before, between and after the blocks.
fn prose(page: &str) -> Vec<&str> {
    page.split("```").step_by(2).collect()
}

/// Saves a block that begins with a comment such as `// fans.mdsl`.
fn save_if_named(folder: &Path, block: &str) {
    let first_line = block.lines().next().unwrap_or_default();
    let comment = ["// ", "# ", "-- "].iter().find_map(|mark| first_line.strip_prefix(mark));
    if let Some(name) = comment.filter(|name| name.contains('.') && !name.contains(' ') && !name.starts_with('/')) {
        let path = folder.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, block).unwrap();
    }
}

/// A block that can be run, with what it must give.
enum Example<'a> {
    /// An `mdsl` block that holds a test, which must pass.
    Tested(&'a str),
    /// An `sh` block, and the `text` block right after it, which it must print.
    Shown { script: &'a str, output: &'a str },
}

/// The example that begins at a page's block of this index, if there is one.
fn example_at(page: &str, index: usize) -> Option<Example<'_>> {
    match blocks(page)[index..] {
        [("mdsl", network), ..] if network.lines().any(|line| line.starts_with("test \"")) => {
            Some(Example::Tested(network))
        }
        [("sh", script), ("text", output), ..] if prose(page)[index + 1].trim().is_empty() => {
            Some(Example::Shown { script, output })
        }
        _ => None,
    }
}

impl Example<'_> {
    /// Runs it as a reader would, whose home is this folder and whose shell is in `here`. A script can move that.
    fn run(&self, home: &Folder, here: &mut PathBuf) -> Result<(), String> {
        let (script, expected) = match self {
            Example::Tested(network) => {
                std::fs::write(here.join("tested.mdsl"), network).unwrap();
                ("dsm test tested.mdsl\nrm tested.mdsl", "…")
            }
            Example::Shown { script, output } => (*script, *output),
        };
        let binaries = Path::new(env!("CARGO_BIN_EXE_dsm")).parent().unwrap();
        let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
        let on_exit = r#"trap 'printf %s "$PWD" >~/.here; kill $(jobs -p) 2>/dev/null || true' EXIT"#;
        let mut shell = Command::new("timeout");
        shell.args(["300", "bash", "-ec", &format!("{on_exit}\n{script}")]);
        shell.env("PATH", path).env("HOME", home.path("")).current_dir(&here);
        let ran = Ran::from(shell.output().unwrap());
        *here = PathBuf::from(home.read(".here"));
        if ran.status == 0 && fits(expected, &ran.stdout) {
            return Ok(());
        }
        let (Example::Tested(source) | Example::Shown { script: source, .. }) = self;
        Err(format!("{source}ended with status {}, and printed:\n{}{}", ran.status, ran.stdout, ran.stderr))
    }
}

/// Whether this is the output that a page shows, in which `…` stands for any text, and a line of only that for any lines.
fn fits(shown: &str, printed: &str) -> bool {
    let Some((start, rest)) = shown.split_once('…') else { return shown == printed };
    let Some(after_start) = printed.strip_prefix(start) else { return false };
    let is_whole_line = start.is_empty() || start.ends_with('\n');
    let rest = if is_whole_line { rest.strip_prefix('\n').unwrap_or(rest) } else { rest };
    (0..=after_start.len()).filter_map(|skipped| after_start.get(skipped..)).any(|tail| fits(rest, tail))
}

/// Whether the text names a script that runs its example, as one that needs root or a server does. The script must name the page.
fn is_run_elsewhere(page: &Page, text: &str) -> bool {
    let marked = text.split_once("<!-- CI runs this in ").and_then(|(_, rest)| rest.split_once(" -->"));
    let script = marked.and_then(|(path, _)| read_to_string(root().join(path)).ok());
    script.is_some_and(|script| script.contains(&page.name))
}

#[test]
fn an_ellipsis_stands_for_any_text_and_nothing_else_does() {
    assert!(fits("a\n…\n", "a\nb\nc\n") && fits("…\nc\n", "a\nb\nc\n") && fits("took … ms\n", "took 12 ms\n"));
    assert!(!fits("a\n", "a\nb\n") && !fits("b\n…\n", "a\nb\n") && !fits("took … ms\n", "took 12 s\n"));
}

#[test]
fn every_page_begins_with_its_purpose_and_an_example_that_runs() {
    let begins_well = |page: &Page| {
        let opening = page.text.split("\n## ").next().unwrap();
        let Some((title, purpose)) = prose(opening)[0].split_once("\n\n") else { return false };
        let example_count = blocks(opening).len();
        let is_run_here = (0..example_count).any(|index| example_at(opening, index).is_some());
        let is_run = is_run_here || (example_count > 0 && is_run_elsewhere(page, opening));
        title.starts_with("# ") && purpose.contains('.') && is_run
    };
    let faulty = written_pages().filter(|page| !page.is_one_of(&CONTENTS) && !begins_well(page));
    let names: Vec<String> = faulty.map(|page| page.name).collect();
    assert!(names.is_empty(), "these need a sentence and an example that runs before their first `##`: {names:?}");
}

#[test]
#[cfg_attr(not(feature = "knowledge"), ignore = "needs the default features")]
fn the_examples_of_each_page_give_what_it_shows() {
    let mut failures = Vec::new();
    for page in written_pages().filter(Page::is_in_this_build) {
        let home = page.folder();
        let mut here = home.path("");
        for (index, (_, block)) in blocks(&page.text).into_iter().enumerate() {
            save_if_named(&here, block);
            // `.ci/run` runs the README's commands, which build dsm.
            let example = example_at(&page.text, index).filter(|_| !block.starts_with("cargo "));
            if let Some(Err(failure)) = example.map(|example| example.run(&home, &mut here)) {
                failures.push(format!("{}:\n{failure}", page.name));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
#[cfg_attr(not(feature = "knowledge"), ignore = "needs the default features")]
fn every_example_in_the_manual_compiles() {
    let mut failures = Vec::new();
    for page in written_pages().filter(Page::is_in_this_build) {
        let folder = page.folder();
        if page.text.contains("libenergy.so") {
            crate::plugins::compile(&folder, root().join("examples/plugins/c/energy.c"), "libenergy.so");
        }
        let all = blocks(&page.text);
        assert!(all.iter().all(|(language, _)| !language.is_empty()), "a block in {} names no language", page.name);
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
                failures.push(format!("{}:\n{}", page.name, ran.stderr));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// The anchors of a page's headings, as GitHub and mdBook make them.
fn anchors(page: &str) -> Vec<String> {
    let anchor = |heading: &str| -> String {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|&c| c.is_alphanumeric() || c == '-' || c == '_').collect()
    };
    prose(page).concat().lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let mut texts: Vec<(PathBuf, String)> = pages().into_iter().map(|page| (page.path, page.text)).collect();
    for name in ["CHANGELOG.md", "CONTRIBUTING.md", "bench/README.md", "examples/metro/README.md"] {
        texts.push((root().join(name), read_to_string(root().join(name)).unwrap()));
    }
    let mut broken = Vec::new();
    for (path, text) in texts {
        let prose = prose(&text).concat();
        let links = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_anchor = || anchors(&read_to_string(&target).unwrap()).iter().any(|it| it == anchor);
            if !target.exists() || !(anchor.is_empty() || has_anchor()) {
                broken.push(format!("{} links to {link}", path.strip_prefix(root()).unwrap().display()));
            }
        }
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}

#[test]
fn the_contents_list_every_page() {
    for contents in CONTENTS {
        let text = read_to_string(root().join("docs").join(contents)).unwrap();
        let is_listed = |page: &Page| page.is_one_of(&CONTENTS) || text.contains(&format!("]({})", page.name));
        let missing: Vec<String> = pages().into_iter().filter(|page| !is_listed(page)).map(|page| page.name).collect();
        assert!(missing.is_empty(), "docs/{contents} lacks {missing:?}");
    }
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
    let output = Ran::from(command.current_dir(root()).output().unwrap()).ok();
    let readme = read_to_string(root().join("README.md")).unwrap();
    assert!(output.lines().count() > 2 && output.lines().take(2).all(|line| readme.contains(line)), "{output}");
}

#[test]
fn the_office_data_is_what_its_generator_writes() {
    let script = root().join("examples/office/generate.sh");
    let output = Command::new("sh").arg(script).output().unwrap();
    assert!(output.stdout == std::fs::read(root().join("examples/office/air.csv")).unwrap());
}
