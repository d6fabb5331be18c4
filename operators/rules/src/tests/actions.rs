//! External and complex actions.

use super::*;

#[test]
fn feedback_that_comes_twice_late_early_or_for_nothing_changes_no_outcome() {
    let text = format!("{DEVICES} ON event: alarm{{ area{{var A}} }} DO action: fan{{ area{{var A}} }} END");
    let script =
        "0 fan_ok 2; 1 alarm 1; 1 alarm 2; 1 alarm 3; 2 fan_ok 1; 2 fan_ok 1; 3 fan_ok 9; 11 fan_ok 3; 11.001 fan_ok 2";
    expect(&text, script, "fan$succeeded fan$failed", "2 fan$succeeded 1; 11 fan$succeeded 3; 11 fan$failed 2");
}

#[test]
fn direct_feedback_names_its_action_and_the_first_verdict_wins() {
    let text = "ACTION shut{ area{long} }
        succeeds on and{ event: action$initiated{ id{var X} }, event: ack{ ref{var X} } }
        fails on and{ event: action$initiated{ id{var X} }, event: nack{ ref{var X} } } END
        ON event: leak{ area{var A} } DO action: shut{ area{var A} } END";
    let started = outcome(text, &events("0 leak 1; 0 leak 2"), 0..0).rows("shut$initiated");
    let [a, b] = [0, 1].map(|at| started[at]["action_id"].as_str().unwrap());
    let script = format!("0 leak 1; 0 leak 2; 900 nack - - {b}; 901 ack - - {b}; 902 ack - - {a}; 903 nack - - {a}");
    expect(text, &script, "shut$succeeded shut$failed", "900 shut$failed 2; 902 shut$succeeded 1");
}

#[test]
fn a_lone_fails_on_gives_success_at_its_bound_in_time_for_the_parent() {
    let text = plan("action a: run{ area{var A} } succeeds on { {a} within 5 sec }")
        + " ACTION run{ area{long} } fails on and{ event i: action$initiated{ area{var A} }, event e: jam{ area{var A} } } where { e during extend(i, 5 sec) } END";
    expect(&text, "0 alarm 1; 0 alarm 2; 5 jam 2", OUTCOMES, "5 plan$succeeded 1; 5 plan$failed 2");
}

#[test]
fn a_retry_and_then_a_fallback() {
    let text = plan(
        "action a: fan{ area{var A} }, IF event: a$failed{} THEN
           action b: fan{ area{var A} }, IF event: b$failed{} THEN action c: vent{ area{var A} } END
         END",
    );
    let script = "0 alarm 1; 0 alarm 2; 0 alarm 3; 0 alarm 4; 1 fan_ok 1; 12 fan_ok 2; 23 vent_ok 3";
    expect(&text, script, OUTCOMES, "1 plan$succeeded 1; 12 plan$succeeded 2; 23 plan$succeeded 3; 30 plan$failed 4");
}

#[test]
fn once_it_has_ended_it_starts_nothing_more() {
    let text =
        plan("action a: fan{ area{var A} }, action b: sign{ area{var A} } where { init(a) + 20 sec <= init(b) }");
    expect(
        &text,
        "0 alarm 1; 0 alarm 2; 1 fan_ok 2",
        "plan$failed sign$initiated",
        "10 plan$failed 1; 20 sign$initiated 2",
    );
}

#[test]
fn a_reaction_can_be_complex_and_a_group_can_have_its_own_verdict() {
    let rules = "ON event: alarm{ area{var A} } DO concurrent{
          action g: concurrent{ action a: fan{ area{var A} }, action b: vent{ area{var A} } } succeeds on or{ event: a$succeeded{}, event: b$succeeded{} },
          action c: sign{ area{var A} }
        } where { g before c } END";
    expect(
        &format!("{DEVICES}{rules}"),
        "0 alarm 1; 0 alarm 2; 0 alarm 3; 3 vent_ok 2; 4 fan_ok 1; 5 vent_ok 1",
        "sign$initiated",
        "3 sign$initiated 2; 4 sign$initiated 1",
    );
}

#[test]
fn a_reaction_sees_its_event_and_a_parameter_sees_the_moments_that_it_waits_for() {
    let rules = "ON event e: alarm{ area{var A} } DO
        action a: fan{ area{var A} }, action b: sign{ area{int(succ(a) - end(e))} },
        IF event f: stop{ area{var A} } where { f during extend(e, 5 sec) } THEN action: sign{ area{0} } END
        where { a before b } END";
    expect(
        &format!("{DEVICES}{rules}"),
        "1 alarm 1; 6 stop 1; 8 fan_ok 1",
        "sign$initiated",
        "6 sign$initiated 0; 8 sign$initiated 7",
    );
}

#[test]
fn else_is_taken_as_soon_as_there_can_be_no_match() {
    let text = plan(
        "action a: fan{ area{var A} }, IF event: a$succeeded{} THEN action: sign{ area{1} } ELSE action: sign{ area{0} } END",
    );
    expect(
        &text,
        "0 alarm 1; 1 alarm 2; 4 fan_ok 2",
        "sign$initiated plan$succeeded",
        "4 sign$initiated 1; 4 plan$succeeded 2; 10 sign$initiated 0; 10 plan$succeeded 1",
    );
    let text = plan(
        "IF not event e: stop{ area{var A} } where { e during extend(init(action), 1 min) } THEN action: sign{ area{1} } ELSE action: sign{ area{0} } END",
    );
    expect(&text, "0 alarm 1; 0 alarm 2; 7 stop 2", "sign$initiated", "7 sign$initiated 0; 60 sign$initiated 1");
}

#[test]
fn then_is_taken_once_with_the_values_of_the_first_match() {
    let text = plan(
        "action a: fan{ area{var A} }, IF event e: pick{ area{var P} } where { e during extend(a, 5 sec) } THEN action: sign{ area{var P} } END",
    );
    expect(
        &text,
        "0 pick 6; 1 alarm 1; 2 pick 7; 3 pick 8; 4 fan_ok 1; 5 pick 9",
        "sign$initiated",
        "4 sign$initiated 7",
    );
}

#[test]
fn a_chain_that_never_lets_time_advance_is_stopped() {
    let start = "ACTION ping{} END ON event: a{} DO action: ping{} END";
    for again in
        ["event: ping$succeeded{}", "and{ event e: ping$succeeded{}, not event f: a{ area{1} } } where { f during e }"]
    {
        let text = format!("{start} ON {again} DO action: ping{{}} END");
        let error = harness(block(&text), &text, &events("1 a")).try_run().unwrap_err();
        assert!(error.contains("a chain of reactions through `ping$initiated` never lets time advance"), "{error}");
    }
    let text = format!(
        "{start} ON and{{ event e: ping$succeeded{{}}, not event f: a{{}} }} where {{ e before f, {{e,f}} within 2 sec }} DO action: ping{{}} END"
    );
    assert_eq!(outcome(&text, &events("0 a"), 0..0).rows("ping$initiated").len(), 1801);
}
