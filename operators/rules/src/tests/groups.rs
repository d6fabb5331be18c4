//! `group by` and `aggregate`.

use super::errors::refused;
use super::running::Net;
use super::*;

/// An alarm that follows no other within ten seconds, with those of the ten seconds from it.
const INCIDENT: &str = "
    DETECT onset{ area{var A} }
    ON and{ event e: alarm{ area{var A} }, not event p: alarm{ area{var A} } } where { e during extend(p, 10 sec) } END
    DETECT incident{ area{var A}, alarms{var N}, worst{var W} }
    ON and{ event o: onset{ area{var A} }, event a: alarm{ area{var A}, v{var V} } } where { a during extend(o, 10 sec) }
    group by { o } aggregate { var N = count(a), var W = max(var V) } END ";

/// Each `go`, with the events `a` of the ten seconds from it.
fn after_go(head: &str, grouping: &str) -> String {
    format!(
        "DETECT x{{ {head} }} ON and{{ event e: go{{}}, event f: a{{ area{{var A}}, v{{var V}}, ref{{var R}} }} }}
         where {{ f during extend(e, 10 sec) }} {grouping} END"
    )
}

#[test]
fn an_avalanche_is_one_event_also_if_its_alarms_share_a_stamp() {
    let script = "1 alarm 7 2; 1 alarm 7 5; 1 alarm 8 1; 4 alarm 7; 11 alarm 7 3; 12 alarm 7 9; 30 alarm 7 4";
    expect(INCIDENT, script, "incident", "11 incident 7 4 5.0; 11 incident 8 1 1.0; 40 incident 7 1 4.0");
}

#[test]
fn each_window_function_gives_its_value() {
    let script = "0 go; 1 a 1 2 x; 2 a 2 - y; 3 a 3 8 x; 5 a 5 5; 11 a 9 99 z";
    for (call, expected) in [
        ("count()", "4"),
        ("count(var V)", "3"),
        ("count(e)", "1"),
        ("distinct(var R)", "2"),
        ("sum(var A)", "11"),
        ("avg(var V)", "5.0"),
        ("min(var R)", "x"),
        ("max(end(f) - end(e))", "5000"),
        ("stddev(var V)", "3.0"),
        ("variance(var V)", "9.0"),
        ("first(var V)", "2.0"),
        ("last(var R)", "x"),
        ("any(var V > 7)", "true"),
        ("all(var V > 7)", "false"),
        ("median(var A)", "2.5"),
        ("quantile(var V, 0.25)", "3.5"),
        ("collect(var A)", "[1,2,3,5]"),
        ("argmax(var A, var V)", "3"),
        ("argmin(var A, var V)", "1"),
        ("slope(var V, var A)", "0.75"),
        ("slope(var V)", "0.75"),
    ] {
        let text = after_go("it{var X}", &format!("group by {{ e }} aggregate {{ var X = {call} }}"));
        expect(&text, script, "x", &format!("10 x {expected}"));
    }
}

#[test]
fn variables_part_a_group_and_a_condition_chooses_among_groups() {
    let text = after_go(
        "ref{var R}, twice{2 * var N}",
        "group by { e, var R } aggregate { var N = count() } where { var N > 1 }",
    );
    expect(&text, "0 go; 1 a 1 1 p; 2 a 1 1 q; 3 a 1 1 p; 4 a; 5 a; 6 a; 20 go", "x", "10 x p 4; 10 x null 6");
}

#[test]
fn a_group_that_looks_back_is_prompt_and_holds_its_own_event() {
    let text = "DETECT x{ n{var N}, oldest{var F} } ON and{ event e: a{}, event f: a{ v{var V} } }
                where { e during extend(f, 5 sec) } group by { e } aggregate { var N = count(f), var F = first(var V) } END";
    expect(
        text,
        "1 a 0 1; 2 a 0 2; 2 a 0 3; 7 a 0 4; 20 a 0 5",
        "x",
        "1 x 1 1.0; 2 x 2 1.0; 2 x 3 1.0; 7 x 3 2.0; 20 x 1 5.0",
    );
}

#[test]
fn alternatives_share_a_group_and_each_counts_what_it_has() {
    let text = "DETECT x{ hot{var H}, smoky{var S}, peak{var P} }
                ON and{ event e: go{}, or{ event h: heat{ v{var V} }, event s: smoke{} } }
                where { h during extend(e, 5 sec), s during extend(e, 9 sec) }
                group by { e } aggregate { var H = count(h), var S = count(s), var P = max(var V) } END";
    expect(
        text,
        "0 go; 1 heat 0 60; 2 heat 0 70; 6 heat 0 99; 8 smoke; 20 go; 21 smoke",
        "x",
        "9 x 2 1 70.0; 29 x 0 1 null",
    );
}

#[test]
fn a_group_starts_actions_and_other_rules_wait_for_its_event() {
    let query = "and{ event e: go{}, event f: a{} } where { f during extend(e, 10 sec) } group by { e } aggregate { var N = count() }";
    let text = format!(
        "{DEVICES} ON {query} DO action: sign{{ area{{var N}} }} END
         ON {query} DO action s: sign{{ area{{0}} }}, action t: fan{{ area{{var N}} }} where {{ s before t }} END
         DETECT lone{{}} ON and{{ event e: go{{}}, not event x: many{{}} }} where {{ end(x) = end(e) + 10 sec }} END
         DETECT many{{}} ON {query} where {{ var N > 1 }} END"
    );
    let expected = "10 fan$initiated 2; 10 many; 30 fan$initiated 1; 30 lone";
    expect(&text, "0 go; 1 a; 10 a; 20 go; 21 a", "fan$initiated many lone", expected);
}

#[test]
fn a_result_that_lacks_dropped_events_is_null() {
    let text = "DETECT x{ n{var N} } ON and{ event e: go{}, event f: a{} } where { e during extend(f, 5 sec) }
                group by { e } aggregate { var N = count() } END";
    let events = events("1 a; 2 a; 3 a; 4 go; 60 a; 61 a; 62 go");
    let outcome = harness(block(text).param("max_events", 2), text, &events).check(0..3);
    assert_eq!(lines("x", |name| outcome.rows(name)), "4 x null; 62 x 2");
}

#[test]
fn a_group_outlasts_a_step_and_an_edit_of_other_rules_and_leaves_nothing_behind() {
    let mut net = Net::start(INCIDENT);
    net.give("alarm", [1, 1]);
    assert_eq!(net.view()["groups"], 1);
    net.edit("DETECT onset", "DETECT other{} ON event: alarm{} END DETECT onset");
    net.0.step(100_000);
    net.give("alarm", [1]);
    net.0.advance(20_000);
    assert_eq!(net.lines("incident"), "110 incident 1 3 1.0");
    net.give("alarm", [2]);
    net.edit("max(", "min(");
    net.0.advance(600_000);
    assert_eq!((net.0.rows("incident").len(), &net.view()["keys"]), (1, &json!(0)));
    assert!(net.0.log().concat().contains("a group that it had open was dropped"), "{:?}", net.0.log());
}

#[test]
fn faults_in_a_grouping_are_named() {
    for (head, grouping, message) in [
        ("", "«aggregate { var N = count() }", "needs a group"),
        ("", "«group by { var A }", "needs an event"),
        ("", "group by { «g }", "not an event that every match has"),
        ("", "group by { e, var «Z }", "unbound"),
        ("v{«var V}", "group by { e }", "differs between the matches"),
        ("at{end(«f)}", "group by { e }", "differs between the matches"),
        ("", "group by { e } where { «var V > 1 }", "differs between the matches"),
        ("", "group by { e } aggregate { var V = count() }", "no match has it"),
        ("", "group by { e } aggregate { var N = count(), var «N = count() }", "defined twice"),
        ("n{var N}", "group by { e } aggregate { var N = «1 + count() }", "expected a window function"),
        ("n{var N}", "group by { e } aggregate { var N = «cont() }", "unknown window function"),
        ("n{var N}", "group by { e } aggregate { var N = sum(«var R) }", "needs a number"),
        ("n{var N}", "group by { e } aggregate { var N = sum(«var Z) }", "unbound"),
        ("n{var N}", "group by { e } aggregate { var N = «twavg(var V) }", "carries a value"),
    ] {
        refused(&after_go(head, grouping), message);
    }
    refused(
        "DETECT x{} ON and{ event e: go{}, or{ event f: a{ v{var V} }, event f: b{ area{var V} } } }
         where { {e,f} within 1 sec } group by { e } aggregate { var N = «sum(var V) } END",
        "different types",
    );
}
