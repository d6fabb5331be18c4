//! The largest programs that the manual allows must run, and larger ones must be refused by name.

use crate::support::Folder;

fn network(statements: &str) -> Folder {
    let text = format!(r#"stream r {{ time ts; float x; }} r s = in("s.csv"); {statements}"#);
    Folder::with(&[("n.mdsl", &text), ("s.csv", "ts,x\n1,1\n")])
}

fn sum(term: &str, operators: usize) -> String {
    format!("{term}{}", " + x".repeat(operators))
}

#[test]
fn the_deepest_expression_runs_at_the_end_of_the_longest_chain() {
    let deepest = format!("{}{}{}", "abs(".repeat(31), sum("x", 200), ")".repeat(31));
    let chain = " |> aggregate(y = avg(x), window: sliding(3))".repeat(62);
    let last = format!("aggregate(z = max({deepest}), window: sliding(3)) |> map(w = {deepest})");
    let output = network(&format!(r#"s {chain} |> {last} |> out("-");"#)).dsm("run n.mdsl --threads one").ok();
    assert!(output.contains(r#""z":201.0,"w":201.0"#), "{output}");
}

#[test]
fn the_longest_chain_of_the_deepest_variables_is_worked_out() {
    let variable = |n: usize| format!("int v{n:02} = v{:02}{};", n + 1, " + 1".repeat(200));
    let variables: String = (0..15).map(variable).collect();
    let output = network(&format!(r#"{variables} int v15 = 0; out("-", map(y = v00, s));"#)).dsm("run n.mdsl").ok();
    assert!(output.contains(r#""y":3000"#), "{output}");
}

#[test]
fn long_chains_and_deep_brackets_are_refused() {
    let dura = |condition: &str| {
        format!("rules {{ DETECT d{{}} ON event: s{{ x{{var X}} }} where {{ {condition} > 1 }} END }}")
    };
    for (statement, words) in [
        (format!("map(y = {}, s);", sum("x", 5000)), "at most 200 operators"),
        (format!("map(y = {}x, s);", "- ".repeat(5000)), "at most 200 operators"),
        (format!("map(y = {}", "(".repeat(5000)), "more than 64 deep"),
        (format!("q = scep {{ SELECT ?e FROM s WHERE ?e.x{} > 1 }};", " + 1".repeat(1500)), "200"),
        (format!("q = scep {{ SELECT ?e FROM s WHERE {}1{} > 1 }};", "(".repeat(1500), ")".repeat(1500)), "64"),
        (dura(&format!("var X{}", " + 1".repeat(5000))), "48"),
        (dura(&format!("{}1{}", "(".repeat(5000), ")".repeat(5000))), "48"),
    ] {
        let ran = network(&statement).dsm("check n.mdsl");
        assert!(ran.status == 2 && ran.stderr.lines().next().unwrap().contains(words), "{words}: {}", ran.stderr);
    }
}
