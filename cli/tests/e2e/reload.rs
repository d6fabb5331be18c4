//! `dsm reload`, SIGHUP and `--watch`.

use crate::controlled::{COPY, Controlled};
use crate::support::Folder;
use rustix::process::Signal;
use std::io::Write;

/// Saves a file as many editors do.
fn save(folder: &Folder, name: &str, text: &str) {
    folder.write("saving", text);
    std::fs::rename(folder.path("saving"), folder.path(name)).unwrap();
}

#[test]
fn a_reload_says_what_it_kept_reset_added_and_removed() {
    let network = |a, last| format!("{COPY} a = kept |> filter(n > {a}); {last} = kept |> filter(n > 1);");
    let mut net = Controlled::start(&[("net.mdsl", &network(1, "b"))], "");
    net.folder.write("net.mdsl", &network(2, "c"));
    let report = net.reload().ok();
    assert!(report.starts_with("reloaded\n  kept: numbers, kept, out_"), "{report}");
    assert!(report.ends_with("\n  reset: a\n  added: c\n  removed: b\n"), "{report}");
    net.folder.write("net.mdsl", &network(2, "d"));
    net.run.signal(Signal::HUP);
    net.sees("log", "added: d\n  removed: c\n");
    net.stop();
}

#[test]
fn a_broken_edit_says_why_and_touches_nothing() {
    let part = "int limit = 1;";
    let mut net = Controlled::start(&[("net.mdsl", COPY), ("other.csv", "m\n1\n"), ("part.mdsl", part)], "");
    net.folder.write("long.csv", &format!("m\n{}", "1\n".repeat(9)));
    let before = net.eval("dsm.list()").ok();
    for (n, (text, why)) in (1..).zip([
        (String::new(), "no operators"),
        ("kept = ".into(), "net.mdsl:1:"),
        (COPY.replace("n >= 0", "m >= 0"), "unknown field `m`"),
        (format!(r#"import "gone.mdsl"; {COPY}"#), "gone.mdsl"),
        (COPY.replace(r#""-", format: "json""#, r#""other.csv""#), "no column `n`"),
        (COPY.replace(r#""-", format: "json""#, r#""long.csv", follow: true"#), "no column `n`"),
        (COPY.replace("all.jsonl", "gone/all.jsonl"), "gone"),
        (format!(r#"import "part.mdsl"; {COPY} kept |> out("part.mdsl", format: csv);"#), "own text"),
    ]) {
        net.folder.write("net.mdsl", &text);
        net.reload().says(1, &[why, "not reloaded"]);
        assert_eq!(net.eval("dsm.list()").ok(), before);
        net.copies(n);
    }
    assert_eq!(net.folder.read("part.mdsl"), part);
    net.stop();
}

#[test]
fn a_source_is_refused_if_the_header_that_has_gone_by_lacks_its_column() {
    for location in [r#""-", format: csv"#, r#""rows.csv", follow: true"#] {
        let network =
            |field| format!(r#"stream R {{ int {field}; }} R rows = in({location}); rows |> out("all.jsonl");"#);
        let mut net = Controlled::start(&[("net.mdsl", &network("a")), ("rows.csv", "")], "");
        let mut file = std::fs::File::options().append(true).open(net.folder.path("rows.csv")).unwrap();
        let mut feed = |text: &str, expected| {
            net.feed(text);
            file.write_all(text.as_bytes()).unwrap();
            net.sees("all.jsonl", expected);
        };
        feed("a,b\n1,2\n", "\"a\":1");
        net.folder.write("net.mdsl", &network("c"));
        net.reload().says(1, &["no column `c`", "not reloaded"]);
        feed("3,4\n", "\"a\":3");
        net.folder.write("net.mdsl", &network("b"));
        net.reload().ok();
        feed("5,6\n", "\"b\":6");
        net.stop();
    }
}

#[test]
fn watching_follows_imports_renames_and_broken_edits() {
    let main = |imports: &str| format!(r#"import "one.mdsl"; {imports} {COPY} gate = kept |> filter(n > one.limit);"#);
    let mut net = Controlled::start(&[("net.mdsl", &main("")), ("one.mdsl", "int limit = 1;")], "--watch");
    let folder = &net.folder;
    save(folder, "one.mdsl", "int limit = ;");
    net.sees("log", "one.mdsl:1:");
    save(folder, "one.mdsl", "int limit = 2;");
    net.sees("log", "reset: gate");

    save(folder, "net.mdsl", &main(r#"import "two.mdsl";"#));
    net.sees("log", "cannot read two.mdsl");
    let two = |bound| format!(r#"stream R {{ int n; }} R rows = in("rows.csv"); high = rows |> filter(n > {bound});"#);
    folder.write("rows.csv", "n\n1\n");
    save(folder, "two.mdsl", &two(1));
    net.sees("log", "added: two.rows, two.high");
    folder.write("two.mdsl", &two(2));
    net.sees("log", "reset: two.high");
    net.copies(1);
    net.stop();
}

const SCRIPT: &str = r#"
    local numbers = dsm.operator("in", "numbers", { location = "-", format = "json", schema = { "int n" } })
    local gate = dsm.operator("filter", "gate", { where = require "rule" })
    dsm.link(numbers, gate)
    dsm.link(gate, dsm.operator("out", "all", { location = "all.jsonl" }))"#;

#[test]
fn watching_follows_the_modules_of_a_script() {
    let net = Controlled::start(&[("net.lua", SCRIPT), ("rule.lua", "return 'n < 0'")], "--watch");
    save(&net.folder, "rule.lua", "return 'n > 0'");
    net.sees("log", "reset: gate");
    net.copies(1);
}

#[test]
fn a_script_that_exits_or_never_ends_is_a_broken_edit() {
    let mut net = Controlled::start(&[("net.lua", SCRIPT), ("rule.lua", "return 'n > 0'")], "");
    let endless = "while true do pcall(function() while true do end end) end";
    for (text, why) in [("os.exit(0)", "net.lua:1: a network's script cannot"), (endless, "longer than 5 s")] {
        net.folder.write("net.lua", text);
        net.reload().says(1, &[why, "not reloaded"]);
    }
    net.copies(1);
    net.stop();
}
