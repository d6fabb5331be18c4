//! A value that is now unknown, such as `unavailable`, is not the same as one that a record lacks.

use crate::support::Folder;

const STREAM: &str = "stream power { time ts; string k; float w; }";
/// Each key draws 1000 W from 08:00. At 08:30 it says something else, and at 10:00 it draws nothing.
const SAID: [(&str, &str); 6] =
    [("empty", ""), ("null", "NULL"), ("gone", "unavailable"), ("na", "NA"), ("nan", "NaN"), ("none", " None")];

fn folder(network: &str) -> Folder {
    let rows = |time: &str, value: &dyn Fn(&'static str) -> &'static str| -> String {
        SAID.iter().map(|(key, said)| format!("2027-02-03 {time},{key},{}\n", value(said))).collect()
    };
    let rows = [rows("08:00", &|_| "1000"), rows("08:30", &|said| said), rows("10:00", &|_| "0")].concat();
    let pass = "function on_tuple(t) return t end";
    Folder::with(&[("n.mdsl", network), ("in.csv", &format!("ts,k,w\n{rows}")), ("pass.lua", pass)])
}

/// Checks what `integral` and `hold` make of the stream `s`.
fn check(folder: &Folder, statements: &str) {
    let results = r#"aggregate(wh = integral(w) / 3600, by: k, window: batch(1d), s) |> select(k, wh) |> out("wh.csv");
        hold(w > 500, for: 1h, by: k, s) |> select(k) |> out("held.csv");"#;
    std::fs::write(folder.path("n.mdsl"), format!("{STREAM} {statements} {results}")).unwrap();
    folder.dsm("run n.mdsl").ok();
    let column = |file: &str| {
        let text = folder.read(file);
        let mut rows: Vec<&str> = text.lines().skip(1).map(|row| row.split_once(',').unwrap().1).collect();
        rows.sort_unstable();
        rows.join(" ")
    };
    assert_eq!(column("wh.csv"), "empty,2000.0 gone,500.0 na,500.0 nan,500.0 none,500.0 null,2000.0", "{statements}");
    assert_eq!(column("held.csv"), "empty null", "{statements}");
}

#[test]
fn it_ends_an_integral_and_a_wait_through_other_operators() {
    for statements in [
        r#"power s = in("in.csv");"#,
        r#"power p = in("in.csv"); s = p |> map(kw = w / 1000) |> select(k, w = abs(kw) * 1000);"#,
        r#"power p = in("in.csv"); s = aggregate(w = w + 0 * count(), window: sliding(5), p);"#,
        r#"power p = in("in.csv"); power s = lua("pass.lua", p);"#,
        r#"stream text { time ts; string k; string w; } text p = in("in.csv"); s = map(w = float(w), p);"#,
        r#"stream whole { time ts; string k; int w; } whole p = in("in.csv"); power q = in("in.csv");
           s = join(p, filter(false, q));"#,
    ] {
        check(&folder(""), statements);
    }
}

#[test]
fn the_archive_keeps_it() {
    let folder = folder(&format!(r#"{STREAM} power p = in("in.csv"); archive("kept", p);"#));
    folder.dsm("run n.mdsl").ok();
    check(&folder, r#"s = replay("kept");"#);
}

#[test]
fn outputs_and_keys_see_null() {
    let outputs = r#"out("o.csv", s); out("o.jsonl", s); out("o.bson", s);
        aggregate(n = count(), by: w, window: batch(1d), s) |> out("n.jsonl");"#;
    let network = format!(r#"{STREAM} power s = in("in.csv"); {outputs}"#);
    let unknown = folder(&network);
    let absent = folder(&network);
    let blanked = SAID[1..].iter().fold(absent.read("in.csv"), |text, (_, said)| text.replace(said, ""));
    std::fs::write(absent.path("in.csv"), blanked).unwrap();
    unknown.dsm("run n.mdsl").ok();
    absent.dsm("run n.mdsl").ok();
    for file in ["o.csv", "o.jsonl", "o.bson", "n.jsonl"] {
        assert_eq!(std::fs::read(unknown.path(file)).unwrap(), std::fs::read(absent.path(file)).unwrap(), "{file}");
    }
}

/// What a network prints for readings of `w` at these hours.
fn printed(statement: &str, readings: &[(u32, &str)]) -> String {
    let row = |(hour, w): &(u32, &str)| format!("{},a,{w}\n", 1_801_612_800 + hour * 3600);
    let rows: String = readings.iter().map(row).collect();
    let network = format!(r#"{STREAM} power s = in("in.csv"); s |> {statement} |> out("-");"#);
    Folder::with(&[("n.mdsl", &network), ("in.csv", &format!("ts,k,w\n{rows}"))]).dsm("run n.mdsl").ok()
}

#[test]
fn it_rearms_nothing() {
    let readings = [(0, "900"), (2, "unavailable"), (3, "900"), (6, "900")];
    assert_eq!(printed("hold(w > 500, for: 1h)", &readings).lines().count(), 1);
}

#[test]
fn a_wait_ends_when_its_condition_goes_stale() {
    let readings = [(0, "900"), (1, "900"), (2, ""), (5, "900"), (6, "900"), (7, "900"), (12, "0")];
    let fired = printed("hold(w > 500, for: 4h, stale: 2h)", &readings);
    assert!(fired.lines().count() == 1 && fired.contains("T09:00") && fired.contains("T05:00"), "{fired}");
    assert!(printed("hold(w > 500, for: 4h)", &readings).contains("T04:00"));
}

#[test]
fn a_value_is_carried_for_a_day_unless_told_otherwise() {
    for (stale, hours) in [("", "24.0"), (", stale: never", "72.0")] {
        let statement = format!("aggregate(hours = integral(w) / 3600, window: batch(1mo){stale})");
        let total = printed(&statement, &[(0, "1"), (72, "0")]);
        assert!(total.contains(&format!(r#""hours":{hours}"#)), "{total}");
    }
}
