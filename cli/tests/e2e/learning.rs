//! `dtree` as mDSL and the console show it.

use crate::support::{Folder, Ran, Running, eventually};
use std::fs::File;

/// Blinds are down when it is bright and somebody is in.
fn readings() -> String {
    let row = |n: usize| {
        let (person, lux) = (["IN", "OUT"][n % 3 / 2], n * 37 % 1101);
        format!("{n},{person},{},{lux},{}\n", lux > 500, if lux > 500 && person == "IN" { "YES" } else { "NO" })
    };
    format!("ts,person,bright,lux,blinds\n{}", (0..1500).map(row).collect::<String>())
}

fn folder(statements: &str) -> Folder {
    let source = r#"stream r { time ts; string person; bool bright; float lux; string blinds; } r s = in("r.csv");"#;
    Folder::with(&[("r.csv", &readings()), ("n.mdsl", &format!("{source}\n{statements}"))])
}

#[test]
fn the_form_with_listed_values_fills_the_declared_field() {
    let ran = folder(
        r#"stream actors { int action; }
           actors t = dtree("PERSON" {"IN", "OUT"}, "BRIGHT" {"YES", "NO"}, "TV" {"ON", "OFF"},
                            0.0001, 0.025, 0.98, 100, "BLINDS" {"YES", "NO"}, s);
           t |> select(blinds, prediction, action) |> out("-", format: csv);"#,
    )
    .dsm("run n.mdsl")
    .says(0, &["n.mdsl:3:", "no field `TV`"]);
    let mut ends: Vec<&str> = ran.stdout.lines().skip(1000).map(|line| line.split_once(',').unwrap().1).collect();
    ends.sort_unstable();
    ends.dedup();
    assert_eq!(ends, ["NO,NO,1", "YES,YES,0"]);
}

#[test]
fn faults_in_the_form_with_listed_values_are_named() {
    for (arguments, message) in [
        (r#""person" {IN, OUT}, "blinds" {"YES", "NO"}"#, "values in quotes"),
        (r#""person" {"IN", "IN"}, "blinds" {"YES", "NO"}"#, "listed twice"),
        (r#""person" {"IN", "OUT"}, 0.1, 0.1, "blinds" {"YES", "NO"}"#, "no place for this argument"),
        (r#""person" {"IN", "OUT"}, 0.1, 0.1, 7, 9, "blinds" {"YES", "NO"}"#, "`purity` must be"),
        (r#""bright" {"A", "B", "C"}, "blinds" {"YES", "NO"}"#, "cannot tell these values apart"),
    ] {
        folder(&format!("t = dtree({arguments}, s);")).dsm("check n.mdsl").says(2, &["n.mdsl:2:", message]);
    }
}

#[test]
fn the_console_shows_the_score_and_the_rules_and_a_reload_keeps_them() {
    let folder = folder(r#"t = dtree(label: blinds, features: [person, lux], leaf: majority, s); out("o.json", t);"#);
    let log = File::create(folder.path("err")).unwrap();
    let _dsm = Running(folder.command("run n.mdsl --control c.sock").stderr(log).spawn().unwrap());
    let eval = |lua: &str| Ran::from(folder.command("console --control c.sock -e").arg(lua).output().unwrap());
    eventually("all tuples", || eval("assert(dsm.get('t'):stats().emitted == 1500)").status == 0);
    eval("local s = dsm.get('t'):stats() assert(s.accuracy > 0.85 and s.kappa > 0.6 and s.kappa < s.accuracy)").ok();
    let rules = || eval("print(table.concat(dsm.get('t'):inspect().state[1].rules, '\\n'))").ok();
    let before = rules();
    assert!(before.contains(r#"if lux > 500.0 and person == "IN" then blinds = "YES" ("#), "{before}");
    folder.write("n.mdsl", &format!("{}\nother = filter(bright, s);", folder.read("n.mdsl")));
    folder.dsm("reload --control c.sock").ok();
    assert_eq!(rules(), before);
}
