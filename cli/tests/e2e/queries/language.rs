//! What unsound queries are told.

use super::{FILES, campus, folder};
use crate::support::Ran;

/// Checks a network whose first line this is.
fn check(line: &str) -> Ran {
    let live = "stream t { float x; } t net = in(\"tcp://127.0.0.1:1\");";
    folder(&format!("{line}\n{}{live}", campus(FILES, "10s")), ["", ""]).dsm("check net.mdsl")
}

/// Demands an error with these words, at the `»`.
#[track_caller]
fn refused(marked: &str, words: &str) {
    let place = format!("net.mdsl:1:{}: error", marked.find('»').unwrap() + 1);
    check(&marked.replace('»', "")).says(2, &[&place, words]);
}

#[test]
fn errors_point_into_the_query() {
    for (query, words) in [
        ("SELECT ?e FROM ?e »raw_c", "unknown stream `raw_c`"),
        ("SELECT ?e FROM ?e a {?e »k:source ?s}", "unknown prefix `k:`"),
        ("SELECT ?e FROM ?e a {?e »c:sourse ?s}", "did you mean `c:source`?"),
        ("SELECT »?e.speed FROM ?e a", "no attribute `speed`"),
        ("SELECT »?e.measure FROM ?e a", "could be `airflow` or `n`"),
        ("SELECT ?x.n, »?y.n FROM a", "needs a window"),
        ("SELECT »AVG(?e.n) FROM a", "needs a window"),
        ("SELECT »?e.n, AVG(?e.n) FROM a WINDOW(time, 1s, batch)", "many values"),
        ("SELECT ?e FROM ?e a WHERE »?f.n > 1", "unknown event variable"),
        ("SELECT ?e FROM ?e a WINDOW(time, »0s, batch)", "above zero"),
        ("SELECT ?e FROM ?e net »RANGE[2020-01-01, ]", "`net` is not archived"),
        ("SELECT ?e FROM ?e a RANGE[»2020-13-01, ]", "not a time"),
        ("SELECT ?e FROM ?e a »RANGE[2021-01-01, 2020-01-01]", "ends before it starts"),
        ("SELECT ?e FROM ?e a {?e c:source »$`x . ?a ?b ?c`}", "only letters"),
    ] {
        refused(&format!("print(scep {{ {query} }});"), words);
    }
    refused("annotate a { c:p »<urn:c:{room}> }", "room");
    refused("annotate »nowhere { c:p $sensor }", "unknown stream");
    check("q = scep { SELECT ?e FROM ?e q };").says(2, &["cycle"]);
}

#[test]
fn a_range_that_will_expire_is_warned_of() {
    check("print(scep { SELECT ?e FROM ?e net RANGE[2999-01-01, ] });").says(0, &["once the time has passed"]);
}

#[test]
fn limits_are_refused() {
    let many = |count: usize, part: &dyn Fn(usize) -> String| (0..count).map(part).collect::<String>();
    for (rest, words) in [
        (format!("WHERE {}true{}", "(".repeat(1000), ")".repeat(1000)), "nested more than"),
        (format!("WHERE {}true", "NOT ".repeat(4000)), "at most 200 operators"),
        (format!("WHERE {}true", "true AND ".repeat(2000)), "at most 200 operators"),
        (format!("WHERE ?e.n IN [{}0]", "1, ".repeat(100_000)), "at most 4096 words"),
        (format!("{}{}", "{".repeat(1000), "}".repeat(1000)), "nested more than"),
        (many(65, &|at| format!("{{?s c:in ?r{at}}}")), "at most 64 triple patterns"),
        (format!("SEQ(?e{}) WINDOW(time, 1s, batch)", many(16, &|at| format!(", ?e{at}"))), "at most 16 events"),
    ] {
        check(&format!("print(scep {{ SELECT ?e FROM a {rest} }});")).says(2, &[words]);
    }
    let chain = many(40, &|at| format!("q{} = scep {{ SELECT ?e FROM q{at} }};", at + 1));
    check(&format!("q0 = a; {chain}")).says(2, &["at most 32 queries"]);
}
