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
        (COPY.replace(r#""-", format: "json""#, r#""other.csv""#), "net.mdsl:2:21: "),
        (COPY.replace(r#""-", format: "json""#, r#""long.csv", follow: true"#), "no column `n`"),
        (COPY.replace("all.jsonl", "gone/all.jsonl"), "net.mdsl:4:13: cannot "),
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

#[test]
fn a_dry_run_says_what_a_reload_would_do_and_touches_nothing() {
    let network = |wait, by, more| {
        format!("{COPY} a = kept |> hold(n > 0, for: {wait}); b = kept |> throttle(every: 1h {by}); {more}")
    };
    let mut net = Controlled::start(&[("net.mdsl", &network("1h", "", "c = kept |> filter(n > 1);"))], "");
    let before = net.eval("dsm.list()").ok();
    net.folder.write("net.mdsl", &network("2h", ", by: n", r#"kept |> out("new.jsonl");"#));
    let preview = net.folder.dsm("reload --dry-run --control control").ok();
    assert!(preview.contains(", a\n  reset: b\n  added: out_") && preview.ends_with("removed: c\n"), "{preview}");
    assert_eq!(net.eval("dsm.list()").ok(), before);
    assert!(!net.folder.path("new.jsonl").exists());
    assert_eq!(net.reload().ok().split_once('\n').unwrap().1, preview.split_once('\n').unwrap().1);
    net.stop();
}

const LOOKUP: &str = r#"stream Count { int n; } stream Name { int n; string name; }
    Count numbers = in("-", format: "json");
    Name rows = in("names.csv");
    names = rows |> map(name = upper(name));
    named = ejoin(numbers, names, by: n);
    named |> out("all.jsonl");"#;

/// Demands that a number gets this name, and that the output then has so many lines.
#[track_caller]
fn looks_up(net: &Controlled, n: u64, name: &str, lines: usize) {
    net.feed(&format!("{{\"n\":{n}}}\n"));
    crate::support::eventually("the line", || net.folder.read("all.jsonl").matches('\n').count() == lines);
    let all = net.folder.read("all.jsonl");
    assert!(all.ends_with(&format!("\"n\":{n},\"name\":{name}}}\n")), "{all}");
}

#[test]
fn a_lookup_table_is_read_again_at_a_reload_and_a_start_and_is_watched() {
    let mut net = Controlled::start(&[("net.mdsl", LOOKUP), ("names.csv", "n,name\n1,a\n2,b\n")], "--state st");
    looks_up(&net, 2, "\"B\"", 1);
    assert!(!net.reload().ok().contains("read again"));
    net.folder.write("names.csv", "n,name\n1,c\n");
    assert!(net.reload().ok().contains("read again: rows, names"));
    looks_up(&net, 1, "\"C\"", 2);
    looks_up(&net, 2, "null", 3);
    net.stop();

    net.folder.write("names.csv", "n,name\n2,d\n");
    let mut net = Controlled::start_in(net.folder, "net.mdsl --state st --watch");
    looks_up(&net, 1, "null", 4);
    looks_up(&net, 2, "\"D\"", 5);
    save(&net.folder, "names.csv", "n,name\n2,e\n");
    net.sees("log", "reloaded");
    looks_up(&net, 2, "\"E\"", 6);
    net.stop();
}

#[test]
fn a_new_operator_gets_a_table_that_has_been_read() {
    let mut net = Controlled::start(&[("net.mdsl", LOOKUP), ("names.csv", "n,name\n1,a\n")], "");
    looks_up(&net, 1, "\"A\"", 1);
    net.folder.write("net.mdsl", &LOOKUP.replace("named", "renamed"));
    net.reload().ok();
    looks_up(&net, 1, "\"A\"", 2);
    net.stop();
}

#[test]
fn silent_expects_the_keys_of_the_table_as_it_is_now() {
    let network = |wait| {
        format!(
            r#"stream Count {{ int n; }} Count numbers = in("-", format: "json"); Count known = in("known.csv");
            lost = silent(for: {wait}, by: n, expect: known, numbers); lost |> out("all.jsonl");"#
        )
    };
    let mut net = Controlled::start(&[("net.mdsl", &network("1h")), ("known.csv", "n\n1\n2\n")], "");
    crate::support::eventually("the table", || net.eval("dsm.get('lost'):inspect().keys").ok() == "2\n");
    net.folder.write("known.csv", "n\n2\n3\n");
    net.folder.write("net.mdsl", &network("10ms"));
    net.reload().ok();
    net.sees("all.jsonl", "\"n\":3");
    net.folder.write("known.csv", "n\n2\n3\n4\n");
    net.reload().ok();
    net.sees("all.jsonl", "\"n\":4");
    net.stop();
    let all = net.folder.read("all.jsonl");
    assert_eq!([1, 2, 3].map(|n| all.matches(&format!("\"n\":{n}")).count()), [0, 1, 1], "{all}");
}

#[test]
fn state_is_converted_even_if_the_saved_network_cannot_start() {
    let network = |more, fields| {
        format!(
            r#"{COPY} {more} sum = kept |> map({fields} total = n + coalesce(prev.total, 0)); sum |> out("sum.jsonl");"#
        )
    };
    let files = [("net.mdsl", &*network(r#"Count extra = in("extra.csv");"#, "")), ("extra.csv", "n\n")];
    let mut net = Controlled::start(&files, "--state st");
    net.copies(100);
    net.stop();
    std::fs::remove_file(net.folder.path("extra.csv")).unwrap();
    net.folder.write("net.mdsl", &network("", "one = 1,"));
    let mut net = Controlled::start_in(net.folder, "net.mdsl --state st");
    net.sees("log", "the saved network cannot start");
    net.copies(1);
    net.sees("sum.jsonl", "\"total\":101");
    net.stop();
}

#[test]
fn watching_sees_a_new_file_of_a_tables_glob() {
    let network = LOOKUP.replace("names.csv", "names/*.csv");
    let mut net = Controlled::start(&[("net.mdsl", &network), ("names/a.csv", "n,name\n1,a\n")], "--watch");
    looks_up(&net, 2, "null", 1);
    save(&net.folder, "names/b.csv", "n,name\n2,b\n");
    net.sees("log", "read again");
    looks_up(&net, 2, "\"B\"", 2);
    net.stop();
}

#[test]
#[cfg(feature = "rules")]
fn a_state_follows_its_table_and_keeps_what_rules_have_written() {
    let network = r#"stream Count { int n; } stream Name { int n; string name; int visits; }
        Count numbers = in("-", format: "json");
        Name rows = in("names.csv");
        rules {
          STATE person{ n{long}, name{string}, visits{long} } KEY n FROM rows END
          DETECT met{ name{var A}, visits{var V} }
          ON and{ event: numbers{ n{var N} }, state: person{ n{var N}, name{var A}, visits{var V} } } END
          DETECT named-b{ n{var N} } ON and{ event: numbers{ n{0} }, state: person{ n{var N}, name{"b"} } } END
          ON and{ event: numbers{ n{var N} }, state: person{ n{var N}, visits{var V} } }
          DO action: person$update{ n{var N}, visits{var V + 1} } END
        }
        out("met.txt", payload: name + string(visits), met);
        out("b.txt", payload: n, named_b);"#;
    let mut net =
        Controlled::start(&[("net.mdsl", network), ("names.csv", "n,name,visits\n1,a,0\n2,b,0\n3,c,0\n")], "");
    net.feed("{\"n\":1}\n");
    net.sees("met.txt", "a0\n");
    net.folder.write("names.csv", "n,name,visits\n1,x,0\n3,y,5\n4,b,0\n");
    net.reload().ok();
    (0..=4).for_each(|n| net.feed(&format!("{{\"n\":{n}}}\n")));
    net.sees("met.txt", "b0\n");
    net.stop();
    assert_eq!([net.folder.read("met.txt"), net.folder.read("b.txt")], ["a0\nx1\ny5\nb0\n", "4\n"]);
}

const TOTAL: &str = r#"stream Row { int n; }
    Row rows = in("rows.csv");
    totals = aggregate(total = sum(n), window: sliding(100), rows);
    out("totals.txt", payload: total, append: true, totals);"#;

#[test]
fn a_file_that_gains_a_field_goes_on_where_it_was() {
    let folder = Folder::with(&[("net.mdsl", TOTAL), ("rows.csv", "m,n\n7,1\n8,2\n")]);
    folder.dsm("run net.mdsl --state st").ok();
    folder.append("rows.csv", "9,4\n");
    folder.write("net.mdsl", &(TOTAL.replace("int n;", "int m; int n;") + r#"out("m.txt", payload: m, rows);"#));
    folder.dsm("run net.mdsl --state st").ok();
    assert_eq!([folder.read("totals.txt"), folder.read("m.txt")], ["1\n3\n7\n", "9\n"]);
}

#[test]
fn a_file_goes_on_where_it_was_after_an_edit_of_its_options() {
    let network = |options: &str| {
        TOTAL.replace("int n;", "time ts; int n;").replace("\"rows.csv\"", &format!("\"rows.csv\", {options}"))
    };
    let folder = Folder::with(&[("rows.csv", "ts,n\n2027-02-01,1\n2027.02.02 h,1000\n")]);
    for (options, row) in [
        (r#"separator: ",""#, "2027-02-03,2\n"),
        (r#"lateness: 1h, encoding: "windows-1252""#, "2027-02-04,4\n"),
        (r#"zone: "Europe/Brussels""#, "2027-02-05,8\n"),
        (r#"time_format: "%Y.%m.%d h""#, "2027.02.06 h,16\n"),
    ] {
        folder.write("net.mdsl", &network(options));
        folder.append("rows.csv", row);
        folder.dsm("run net.mdsl --state st").ok();
    }
    assert_eq!(folder.read("totals.txt"), "1\n3\n7\n15\n31\n");
}

#[test]
fn a_file_that_is_read_anew_resets_what_it_alone_feeds() {
    let mut net = Controlled::start(&[("net.mdsl", TOTAL), ("rows.csv", "m,n\n7,1\n8,2\n")], "");
    net.sees("totals.txt", "1\n3\n");
    net.folder.write("net.mdsl", &TOTAL.replace("\"rows.csv\"", "\"rows.*\""));
    assert!(net.reload().ok().contains("reset: rows, totals"));
    net.sees("totals.txt", "1\n3\n1\n3\n");
    net.stop();
}
