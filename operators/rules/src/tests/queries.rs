//! Event queries.

use super::*;

#[test]
fn each_of_allens_relations_holds_for_one_pair_of_intervals_alone() {
    // An interval `x` lies against `y`, which runs from second 10 to 20, in each of the thirteen ways.
    let cases = [
        ("before", 2, 5),
        ("meets", 5, 10),
        ("overlaps", 5, 15),
        ("starts", 10, 15),
        ("during", 12, 15),
        ("finishes", 15, 20),
        ("equals", 10, 20),
        ("finished-by", 5, 20),
        ("contains", 5, 25),
        ("started-by", 10, 25),
        ("overlapped-by", 15, 25),
        ("met-by", 20, 25),
        ("after", 22, 25),
    ];
    let mut text = String::from(
        "DETECT x{ n{var N} } ON and{ event a: from{ area{var N} }, event b: to{ area{var N} } } where { {a,b} within 1 min } END
         DETECT y{} ON and{ event a: open{}, event b: shut{} } where { {a,b} within 1 min } END",
    );
    let mut script = events("10 open; 20 shut");
    let mut expected = Vec::new();
    for (n, (relation, from, to)) in cases.into_iter().enumerate() {
        text += &format!(
            r#" DETECT is{{ r{{"{relation}"}}, n{{var N}} }} ON and{{ event x: x{{ n{{var N}} }}, event y: y{{}} }} where {{ x {relation} y, {{x,y}} within 1 min }} END"#
        );
        script.extend(events(&format!("{from} from {n}; {to} to {n}")));
        expected.push((n as i64, relation.to_string()));
    }
    script.sort_by_key(|(_, row)| row["ts"].as_i64());
    let rows = outcome(&text, &script, 0..1).rows("is");
    let mut found: Vec<_> =
        rows.iter().map(|row| (row["n"].as_i64().unwrap(), row["r"].as_str().unwrap().to_string())).collect();
    found.sort();
    assert_eq!(found, expected);
}

#[test]
fn an_inclusive_bound_counts_its_last_instant_and_a_strict_one_does_not() {
    let text = |bound| {
        format!(
            "DETECT quiet{{ area{{var A}} }} ON and{{ event e: a{{ area{{var A}} }}, not event f: b{{ area{{var A}} }} }} where {{ e before f, end(f) {bound} end(e) + 5 sec }} END"
        )
    };
    expect(&text("<="), "0 a 1; 0 a 2; 5 b 1; 5.001 b 2", "quiet", "5 quiet 2");
    expect(&text("<"), "0 a 1; 0 a 2; 4.999 b 2; 5 b 1", "quiet", "5 quiet 1");
}

#[test]
fn an_event_does_not_forbid_its_own_match() {
    let text = "DETECT last{} ON and{ event e: beat{}, not event f: beat{} } where { f during extend(e, 5 sec) } END";
    expect(text, "0 beat; 3 beat; 3 beat; 9 beat", "last", "8 last; 14 last");
}

#[test]
fn two_events_of_an_and_are_two_different_events() {
    let text = "DETECT fire{ area{var A} } ON and{ event e: smoke{ area{var A} }, event f: smoke{ area{var A} } }
        where { {e,f} within 1 min } END";
    expect(text, "0 smoke 1; 1 smoke 2; 2 smoke 2; 70 smoke 1", "fire", "2 fire 2; 2 fire 2");
}

#[test]
fn a_negation_needs_no_lower_bound() {
    let text = "DETECT first{ area{var A} } ON and{ event e: a{ area{var A} }, not event f: a{ area{var A} } } where { f before e } END";
    expect(text, "0 a 1; 1 a 1; 2 a 2; 3 a 1; 3000 a 1; 3000 a 2", "first", "0 first 1; 2 first 2");
}

#[test]
fn what_is_derived_at_a_bound_counts_for_a_negation_with_that_bound() {
    let text = "DETECT answered{} ON and{ event e: a{}, not event f: unanswered{} } where { end(f) >= end(e), end(f) <= end(e) + 5 sec } END
        DETECT unanswered{} ON and{ event e: a{}, not event f: b{} } where { f during extend(e, 5 sec) } END";
    expect(text, "0 a; 10 a; 11 b", "answered unanswered", "5 unanswered; 15 answered");
}

#[test]
fn alternatives_that_match_the_same_events_match_once() {
    let text = "DETECT odd{ area{var A} } ON or{ event: a{ area{var A}, v{1} }, event: a{ area{var A}, ref{\"x\"} }, event: b{ area{var A} } } END
        DETECT lone{} ON and{ event e: c{}, or{ not event f: d{}, not event g: b{} } } where { f during extend(e, 1 sec), g during extend(e, 2 sec) } END";
    expect(
        text,
        "0 a 1 1 x; 1 a 2 1; 2 a 3 0 y; 3 b 4; 10 c; 20 c; 20.5 d",
        "odd lone",
        "0 odd 1; 1 odd 2; 3 odd 4; 11 lone; 22 lone",
    );
}

#[test]
fn null_joins_nothing_and_an_int_joins_an_equal_float() {
    let text = "DETECT same{ n{var N} } ON and{ event e: a{ area{var N} }, event f: b{ v{var N} } } where { {e,f} within 1 min } END
        DETECT alone{ n{var N} } ON and{ event e: a{ area{var N} }, not event f: b{ area{var N} } } where { {e,f} within 5 sec } END";
    expect(
        text,
        "0 a -; 0 a 0; 0 a 2; 1 b - -; 1 b 0 -0.0; 2 b - 2; 3 b - 2.5",
        "same alone",
        "1 same 0.0; 2 same 2.0; 5 alone null; 5 alone 2",
    );
}

#[test]
fn patterns_and_heads_compute() {
    let text = "DETECT next{ gap{end(f) - end(e)}, label{upper(var R)}, var Rest } ON and{ event e: a{ area{var A}, ref{var R} }, event f: a{ area{var A + 1}, var Rest } }
        where { e before f, {e,f} within 1 min, not (var A = 5 or var A = 6) } END";
    expect(text, "0 a 1 0 x; 2 a 2 7 y; 3 a 5; 4 a 6", "next", "2 next 2000 X 7.0 y");
}

#[test]
fn an_id_ties_events_without_a_time_bound() {
    let rules = "ON event: alarm{ area{var A} } DO action: fan{ area{var A} } END
        DETECT took{ area{var A}, time{end(s) - end(i)} } ON and{ event i: fan$initiated{ id{var X}, area{var A} }, event s: fan$succeeded{ id{var X} } } END
        DETECT clean{ area{var A} }
        ON and{ event i: fan$initiated{ id{var X}, area{var A} }, event s: fan$succeeded{ id{var X} }, not event f: smoke{ area{var A} } }
        where { end(f) >= end(i), end(f) <= end(s) + 2 sec } END";
    let script = "0 alarm 1; 1 alarm 2; 1 alarm 3; 2 smoke 2; 4 fan_ok 2; 9 fan_ok 1";
    expect(&format!("{DEVICES}{rules}"), script, "took clean", "4 took 2 3000; 9 took 1 9000; 11 clean 1");
}
