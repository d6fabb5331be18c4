//! Lists, records, bytes and computed fields, on their way through formats, archives, scripts, plugins and tests.

use crate::support::{Folder, root};

const TYPES: &str = "stream slot { time start; duration span; float eur; }
                     stream day { time ts; [slot] slots; bytes raw; [[int]] grid; string note; }";
const ROW: &str = concat!(
    r#"{"ts":"2027-02-03T08:00:00.000Z","slots":[{"start":"2027-02-03T09:00:00.000Z","span":900.0,"eur":0.25},"#,
    r#"{"start":null,"span":null,"eur":-1.0},null],"raw":"+/8A","grid":[[1,null],[]],"note":"a \"b\", c"}"#,
    "\n"
);

fn run(folder: &Folder, statements: &str) -> crate::support::Ran {
    folder.write("n.mdsl", &format!("{TYPES}\n{statements}"));
    folder.dsm("run n.mdsl")
}

fn with_row() -> Folder {
    Folder::with(&[("in.jsonl", ROW)])
}

#[test]
fn formats_and_archives_give_them_back_unchanged() {
    let folder = with_row();
    run(
        &folder,
        r#"day d = in("in.jsonl"); out("a.csv", d); out("a.bson", d); out("a.jsonl", d); archive("kept", d);"#,
    )
    .ok();
    for source in [r#"in("a.csv")"#, r#"in("a.bson")"#, r#"in("a.jsonl")"#, r#"replay("kept")"#] {
        assert_eq!(run(&folder, &format!(r#"day d = {source}; out("-", d);"#)).ok(), ROW, "{source}");
    }
    assert_eq!(folder.dsm("archive export kept").ok(), ROW);
}

#[test]
fn version_2_of_the_archive_is_read() {
    let exported =
        Folder::with(&[]).command("archive export").arg(root().join("cli/tests/fixtures/archive-2")).output();
    assert_eq!(crate::support::Ran::from(exported.unwrap()).ok(), ROW);
}

#[test]
fn a_format_that_has_no_lists_says_what_to_write() {
    for format in ["influx", "senml"] {
        let network = format!(r#"day d = in("in.jsonl"); out("-", format: {format}, d);"#);
        run(&with_row(), &network).says(2, &["cannot hold `slots`", "each(item = slots", "json(slots)"]);
    }
    let senml = run(&with_row(), r#"day d = in("in.jsonl"); out("-", format: senml, select(raw, d));"#).ok();
    assert!(senml.contains(r#""vd":"-_8A""#), "{senml}");
}

#[test]
fn a_bad_item_is_null_and_is_reported_with_its_place() {
    let folder = Folder::with(&[("in.jsonl", r#"{"ts":1801641600,"slots":[{"EUR":"0,5"},{"eur":"cheap"}],"grid":7}"#)]);
    let ran = run(&folder, r#"day d = in("in.jsonl"); out("-", select(eur = transform(slots, s => s.eur), grid, d));"#);
    assert!(ran.stdout.ends_with("\"eur\":[0.5,null],\"grid\":null}\n"), "{}", ran.stdout);
    assert!(ran.stderr.contains("`slots[2].eur`: \"cheap\" is not a float; `grid`: 7 is not a list"), "{}", ran.stderr);
}

#[test]
fn a_list_of_local_times_runs_through_the_repeated_hour() {
    let times =
        r#"{"ts":1801641600,"at":["2027-10-31T01:00","2027-10-31T02:00","2027-10-31T02:00","2027-10-31T03:00"]}"#;
    let network = r#"zone "Europe/Brussels"; stream t { time ts; [time] at; } t s = in("in.jsonl");
                     out("-", payload: transform(at, t => (t - at[1]) / 1h), s);"#;
    assert_eq!(run(&Folder::with(&[("in.jsonl", times)]), network).ok(), "[0.0,1.0,2.0,3.0]\n");
}

#[test]
fn fields_and_members_are_computed_in_any_order() {
    let folder = Folder::with(&[("in.csv", "day,points,w\n270203,\"[[1,20],[2,30]]\",1500\nsoon,[],1\n270204,,NA\n")]);
    let types = r#"stream point { int n from 1; float cents from 2; float eur = cents / 100; }
                   stream t { float mw = kw / 1000; float kw = w / 1000; float w; [point] points; string day;
                              time ts = time(day, "%y%m%d") + 1h; }"#;
    let ran = run(&folder, &format!(r#"{types} t s = in("in.csv"); out("-", select(mw, eur = points[2].eur, s));"#));
    let rows = [
        r#"{"ts":"2027-02-03T01:00:00.000Z","mw":0.0015,"eur":0.3}"#,
        r#"{"ts":"2027-02-04T01:00:00.000Z","mw":null,"eur":null}"#,
    ];
    assert_eq!(ran.stdout.lines().collect::<Vec<_>>(), rows, "{}", ran.stderr);
    assert!(ran.stderr.contains("`ts`: its expression gives null"), "{}", ran.stderr);
    run(&folder, r#"stream t { int a = b; int b = a; } t s = in("in.csv"); out("-", s);"#)
        .says(2, &["computed from itself"]);
}

#[test]
fn a_script_reads_and_makes_them() {
    let folder = with_row();
    folder.write("same.lua", "function on_tuple(t) emit(t) end");
    assert_eq!(run(&folder, r#"day d = in("in.jsonl"); out("-", lua("same.lua", d));"#).ok(), ROW);
    folder.write("make.lua", "function on_tuple(t) emit({ made = { { eur = t.raw:byte(1) + t.slots.n } } }) end");
    let network = r#"stream more { [slot] made; } day d = in("in.jsonl"); more m = lua("make.lua", d); out("-", payload: made, m);"#;
    assert_eq!(run(&folder, network).ok(), "[{\"start\":null,\"span\":null,\"eur\":254.0}]\n");
    for (value, cause) in [("{ { euro = 1 } }", "the key `euro`"), ("{ n = 1 << 40 }", "more than 16 MiB")] {
        folder.write("make.lua", &format!("function on_tuple(t) emit({{ made = {value} }}) end"));
        let ran = run(&folder, network);
        assert!(ran.stderr.contains(cause), "{}", ran.stderr);
    }
}

#[test]
fn a_plugin_gets_them_only_if_it_can_read_them() {
    let folder = with_row();
    crate::plugins::compile(&folder, root().join("cli/tests/plugins/reverse.c"), "libreverse.so");
    let source = r#"plugin "libreverse.so"; day d = in("in.jsonl");"#;
    assert_eq!(run(&folder, &format!(r#"{source} out("-", reverse(reverse(d)));"#)).ok(), ROW);
    assert_eq!(run(&folder, &format!(r#"{source} out("-", payload: slots[3].eur, reverse(d));"#)).ok(), "0.25\n");
    run(&folder, &format!(r#"{source} out("-", flat(d));"#)).says(2, &["cannot read `slots`", "DSM_NESTED"]);
}

#[test]
fn infer_declares_lists() {
    let slots: Vec<String> =
        (0..6).map(|hour| format!(r#"{{"Start":"2027-02-03T0{hour}:00:00Z","price":{{"eur":0.{hour}5}}}}"#)).collect();
    let record = format!(r#"{{"ts":"2027-02-03T00:00:00Z","data":[{}],"temps":[1,2,3.5,null,5]}}"#, slots.join(","));
    let folder = Folder::with(&[("prices.jsonl", &record)]);
    let network = folder.dsm("infer prices.jsonl").ok();
    assert!(network.contains("[float] temps;") && network.contains("[readings_data_item] data;"), "{network}");
    folder.write("n.mdsl", &network);
    assert!(
        folder.dsm("run n.mdsl").ok().contains(r#"{"Start":"2027-02-03T05:00:00.000Z","price_eur":0.55}]"#),
        "{network}"
    );
}
