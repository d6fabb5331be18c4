//! `dsm graph`.

use crate::support::Folder;

const NETWORK: &str = r#"stream T { int n; string s; }
    T all = in("mqtt://localhost/a", user: "me", password: "hunter2");
    low, high = split(n < 5, all);
    `a<b>"&` = filter(s != "</text>\\", high);
    both = join(low, `a<b>"&`);
    out("x.csv", both);"#;

fn graph(arguments: &str) -> String {
    let folder = Folder::with(&[("n.mdsl", NETWORK)]);
    let text = folder.dsm(&format!("graph n.mdsl {arguments}")).ok();
    assert!(!text.contains("hunter2") && !folder.path("x.csv").exists(), "{text}");
    text
}

#[track_caller]
fn has(text: &str, pieces: &[&str]) {
    pieces.iter().for_each(|piece| assert!(text.contains(piece), "no {piece} in:\n{text}"));
}

#[test]
fn dot_has_every_link_and_escapes_its_labels() {
    let text = graph("");
    has(&text, &[r#"n2 [label="a<b>\"&amp;\nfilter(s != \"</text>\\\\\")"];"#, "password: •••"]);
    has(&text, &["n0 -> n1;", r#"n1 -> n2 [label="2"];"#, r#"n1 -> n3 [label="1"];"#, "n2 -> n3;", "n3 -> n4;"]);
}

#[test]
fn mermaid_has_every_link_and_escapes_its_labels() {
    let text = graph("--format mermaid");
    has(&text, &["flowchart TD\n", r#"n2("a#60;b#62;#34;#38;<br>filter("#, "n0 --> n1", "n1 -->|2| n2", "n4[["]);
}

#[test]
fn svg_has_every_link_and_escapes_its_labels() {
    let text = graph("--format svg");
    has(&text, &[">a&lt;b&gt;\"&amp;</text>", "&lt;/text&gt;"]);
    assert_eq!((text.matches("class=\"link\"").count(), text.matches("<title>").count()), (5, 5));
}

#[test]
fn a_broken_network_is_not_drawn() {
    let ran = Folder::with(&[("n.mdsl", "a = filter(true, nothing);")]).dsm("graph n.mdsl").says(2, &["nothing"]);
    assert_eq!(ran.stdout, "");
}

#[test]
fn the_plan_shows_which_rules_share_their_columns() {
    let network = r#"stream T { string room; float co2; float rh; }
        T air = in("mqtt://localhost/a");
        hall = filter(room == "hall" and co2 > 900, air);
        study = filter(room == "study", air);
        stuffy = hold(co2 > 1000, for: 10min, by: room, air);
        damp = map(wet = rh > 70, air);
        out("x.csv", join(hall, study, stuffy, damp));"#;
    let folder = Folder::with(&[("n.mdsl", network)]);
    let text = folder.dsm("graph n.mdsl --plan").ok();
    has(
        &text,
        &["thread 1: air, hall, study, stuffy, damp", "  room, co2 of `air`: read once for hall, study, stuffy\n"],
    );
    assert!(!folder.path("x.csv").exists());
}
