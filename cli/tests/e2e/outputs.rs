//! What other programs make of dsm's output: line protocol, SenML and file names.

use crate::support::{Folder, Ran};

const ROWS: &str = "ts,id,room,kw\n1800000000,7,hall a,1.5\n1800000001,8,,2\n1800000002,7,loft,\n";

fn folder(statements: &str) -> Folder {
    let network = format!(r#"stream r {{ time ts; int id; string room; float kw; }} r s = in("a.csv"); {statements}"#);
    Folder::with(&[("a.csv", ROWS), ("n.mdsl", &network)])
}

fn run(statements: &str) -> Ran {
    folder(statements).dsm("run n.mdsl")
}

#[test]
fn in_line_protocol_every_key_is_a_tag_and_tags_chooses() {
    let keyed = r#"aggregate(kw = max(kw), by: id, window: sliding(1), s) |> filter(kw > 0) |> select(id, kw)"#;
    assert_eq!(
        run(&format!(r#"{keyed} |> out("-", format: influx);"#)).ok(),
        "dsm,id=7 kw=1.5 1800000000000000000\ndsm,id=8 kw=2.0 1800000001000000000\n"
    );
    assert_eq!(
        run(r#"map(room = coalesce(room, ""), s) |> out("-", tags: [id]);"#).ok(),
        "dsm,id=7 room=\"hall a\",kw=1.5 1800000000000000000\ndsm,id=8 kw=2.0 1800000001000000000\n\
         dsm,id=7 room=\"loft\" 1800000002000000000\n"
    );
    assert!(run(r#"out("-", format: influx, s);"#).ok().starts_with("dsm,room=hall\\ a id=7i,kw=1.5 "));
    run(r#"out("-", tags: [id, room, kw], s);"#).says(2, &["needs a field that is not a tag"]);
    run(r#"out("-", format: csv, tags: [id], s);"#).says(2, &["`tags` is for line protocol only"]);
}

#[test]
fn a_row_that_cannot_be_written_is_a_reject() {
    for location in ["-", "o.lp"] {
        let folder = folder(&format!(r#"out("{location}", tags: [id, room], s);"#));
        let ran = folder.dsm("run n.mdsl --rejects bad").says(0, &["needs a field"]);
        assert_eq!((ran.stdout + &folder.read("o.lp")).lines().count(), 2);
        assert!(folder.read("bad").contains("loft"));
        folder.dsm("run n.mdsl --strict").says(1, &["needs a field"]);
    }
    run(r#"map(room = "a\\", s) |> out("-", format: influx);"#).says(0, &["backslash"]);
}

#[test]
fn senml_is_valid_whatever_the_fields_are_called() {
    let first = |fields: &str| {
        let printed = run(&format!(r#"select({fields}, s) |> out("-", format: senml);"#)).ok();
        printed.lines().next().unwrap().replace(r#","t":1800000000.0"#, "")
    };
    assert_eq!(first("n = id, v = kw"), r#"[{"n":"n","v":7},{"n":"v","v":1.5}]"#);
    assert_eq!(first("n = room, v = kw"), r#"[{"n":"hall_a","v":1.5}]"#);
    assert_eq!(first("n = room, v = kw, bt = id"), r#"[{"n":"n","vs":"hall a"},{"n":"v","v":1.5},{"n":"bt","v":7}]"#);
    assert_eq!(
        first("`k w` = kw, k_w = id, _x = id"),
        r#"[{"n":"k_w_2","v":1.5},{"n":"k_w","v":7},{"n":"x_x","v":7}]"#
    );
    run(r#"select(n = room, v = kw, s) |> out("-", format: senml);"#).says(0, &["needs a name"]);
}

#[test]
fn an_extension_of_a_format_that_dsm_cannot_write_is_refused() {
    for name in ["o.xlsx", "o.AVRO", "o.csv.zst", "o.xml.gz"] {
        run(&format!(r#"out("{name}", s);"#)).says(2, &["cannot write", ".csv"]);
    }
    run(r#"out("o.log", s); out("o.xls", format: csv, s); out("o.html", payload: room, s);"#).ok();
}

#[test]
fn a_file_without_ts_that_feeds_a_window_by_time_draws_a_warning() {
    let check = |statements: &str| {
        let table = r#"stream t { int id; float kw; } t plain = in("a.csv");"#;
        folder(&format!(r#"{table} {statements} |> out("-");"#)).dsm("check n.mdsl")
    };
    for window in ["batch(1h)", "sliding(5min)", "session(1min)"] {
        check(&format!("filter(kw > 0, plain) |> aggregate(n = count(), window: {window})"))
            .says(0, &["`plain`", "no `ts`"]);
    }
    for statements in [
        "aggregate(n = count(), window: batch(2), plain)",
        "ejoin(s, select(id, most = kw, plain), by: id) |> aggregate(n = count(), window: batch(1h))",
    ] {
        assert!(!check(statements).says(0, &[]).stderr.contains("no `ts`"));
    }
}
