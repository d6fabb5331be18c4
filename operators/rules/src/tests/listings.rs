//! What each listing of the paper on Dura introduces, in its order.

use super::*;

#[test]
fn listing_1_a_schema_with_an_id_an_interval_and_a_struct() {
    let text = "EVENT pulse{ id{identifier}, reception-time{time-interval} area{long}, v{double} } END
        EVENT seen{ at{time-interval}, place{ area{long}, level{double} }, tag{identifier} } END
        DETECT seen{ place{ level{1}, area{var A} }, at{var R}, tag{var I} }
        ON event: pulse{ area{var A}, id{var I}, reception-time{var R} } END";
    let rows = outcome(text, &events("2 pulse 7; 2 pulse 7"), 0..2).rows("seen");
    let expected = json!({"ts": 2000, "begin": 2000, "at_begin": 2000, "at_end": 2000, "place_area": 7, "place_level": 1.0, "tag": rows[0]["tag"]});
    assert!(rows[0] == expected && rows[0]["tag"] != rows[1]["tag"], "{rows:?}");
}

#[test]
fn listing_2_a_conjunction_joins_on_a_variable_within_a_span() {
    let text = "DETECT fire{ area{var A} } ON and{ event e: heat{ area{var A} }, event f: smoke{ area{var A} } } where { {e,f} within 2 min } END";
    let script = "0 heat 1; 5 smoke 2; 120 smoke 1; 120.001 smoke 1; 121 heat 2";
    expect(text, script, "fire", "120 fire 1; 121 fire 2");
    assert_eq!(outcome(text, &events(script), 0..0).rows("fire")[1]["begin"], 5000);
}

#[test]
fn listing_3_a_state_is_queried_beside_an_event() {
    let text = r#"STATE zone{ area{long}, ref{string} } KEY area FROM zones END
        DETECT fresh{ area{var A} } ON and{ event e: alarm{ area{var A} }, state s: zone{ area{var A}, ref{"normal"} } } where { s valid-at end(e) } END"#;
    expect(
        text,
        "0 alarm 1; 1 zones 1 - normal; 1 alarm 1; 2 alarm 2; 3 zones 1 - critical; 3 alarm 1",
        "fresh",
        "1 fresh 1",
    );
}

#[test]
fn listing_4_success_as_a_formula() {
    let text = plan(
        "concurrent{ action a: fan{ area{var A} }, action b: vent{ area{var A} } } succeeds on { {a,b} within 5 sec }",
    );
    let script = "0 alarm 1; 1 fan_ok 1; 5 vent_ok 1; 100 alarm 2; 101 fan_ok 2; 106 vent_ok 2";
    expect(&text, script, OUTCOMES, "5 plan$succeeded 1; 105 plan$failed 2");
}

#[test]
fn listing_5_failure_as_a_query() {
    let text = plan(
        "concurrent{ action a: fan{ area{var A} }, action b: vent{ area{var A} } }
         fails on and{ event e: a$initiated{ area{var A} }, not event f: flow{ area{var A}, v{var V} } } where { var V > 3, f during extend(e, 1 min) }",
    );
    expect(&text, "0 alarm 1; 0 alarm 2; 30 flow 1 4; 31 flow 2 3", OUTCOMES, "30 plan$succeeded 1; 60 plan$failed 2");
}

#[test]
fn listing_6_constraints_order_the_starts() {
    let text = plan(
        "concurrent{ action a: fan{ area{var A} }, action b: vent{ area{var A} }, action c: sign{ area{3} }, action d: sign{ area{4} } }
         where { b before c, a before d, a before c }",
    );
    expect(
        &text,
        "0 alarm 1; 2 fan_ok 1; 7 vent_ok 1",
        "sign$initiated plan$succeeded",
        "2 sign$initiated 4; 7 sign$initiated 3; 7 plan$succeeded 1",
    );
}

#[test]
fn listing_7_a_named_action_nests_and_sees_its_own_start() {
    let inner = "FOR both{ area{var P} } DO concurrent{ action a: fan{ area{var P} }, action b: vent{ area{var P} } }
        succeeds on { succ(a) - init(action) <= 3 sec, succ(b) - init(action) <= 8 sec } END";
    let text = plan("action x: both{ area{var A} }, action y: sign{ area{var A} } where { x before y }") + inner;
    let script = "0 alarm 1; 0 alarm 2; 3 fan_ok 1; 4 fan_ok 2; 8 vent_ok 1; 8 vent_ok 2";
    expect(
        &text,
        script,
        "both$failed plan$failed sign$initiated",
        "3 both$failed 2; 3 plan$failed 2; 8 sign$initiated 1",
    );
}

#[test]
fn listing_8_a_state_as_a_precondition() {
    let body =
        "IF state s: zone{ area{var A}, v{var C} } where { var C < 0.3, s valid-during extend(init(action), 1 min) }
        THEN action: sign{ area{var A} } END";
    let text = plan(body) + " STATE zone{ area{long}, v{double} } KEY area FROM zones END";
    let script =
        "0 zones 1 0.1; 0 zones 2 0.9; 0 zones 3 0.9; 1 alarm 1; 1 alarm 2; 1 alarm 3; 20 zones 2 0.2; 62 zones 3 0";
    let expected =
        "1 sign$initiated 1; 1 plan$succeeded 1; 20 sign$initiated 2; 20 plan$succeeded 2; 61 plan$succeeded 3";
    expect(&text, script, "sign$initiated plan$succeeded", expected);
}

#[test]
fn listing_9_a_missing_event_as_a_precondition() {
    let text = plan(
        "concurrent{ action a: fan{ area{var A} },
           IF not { event e: flow{ area{var A}, v{var V} } } where { var V > 3, e during extend(a, 1 min) } THEN action: sign{ area{var A} } END }",
    );
    let script =
        "0 flow 3 9; 1 alarm 1; 1 alarm 2; 1 alarm 3; 2 flow 1 5; 5 fan_ok 1; 5 fan_ok 2; 5 fan_ok 3; 65 flow 2 5";
    let expected = "5 plan$succeeded 1; 65 sign$initiated 3; 65 plan$succeeded 2; 65 plan$succeeded 3";
    expect(&text, script, "sign$initiated plan$succeeded", expected);
}

#[test]
fn listing_10_a_workflow_over_forecasts_and_a_reply_that_names_its_request() {
    let text = "STATE route{ id{long}, stop{long} } KEY id, stop END
        STATE forecast{ area{long}, smoke{double}, holds{time-interval} } KEY area END
        ON event: stops{ area{var R}, v{var S} } DO action: route$create{ id{var R}, stop{int(var S)} } END
        ON event e: predicted{ area{var A}, v{var M} }
        DO action: forecast$update{ area{var A}, smoke{0.5}, holds-begin{end(e) + var M * 1 min}, holds-end{end(e) + 1 h} } END
        ACTION ask{ path{long}, hazard{long} } END
        ACTION announce{ id{long} } END
        FOR clear{ path{var P} } DO
          IF and{ state s: route{ id{var P}, stop{var A} }, state t: forecast{ area{var A}, smoke{var C}, holds{var T} } }
          where { s valid-at init(action), var T valid-during extend(init(action), 3 min), var C >= 0.3 }
          THEN action a: ask{ path{var P}, hazard{var A} },
            IF event e: reply{ ref{action a} } where { {e,a} within 1 min } THEN action: announce{ id{var P} } END
          ELSE action: announce{ id{var P} } END
        END
        ON event: alarm{ area{var P} } DO action: clear{ path{var P} } END";
    let script = "0 stops 1 10; 0 stops 1 11; 0 stops 2 20; 0 stops 3 11; 1 predicted 11 2; 1 predicted 20 9; 5 alarm 1; 5 alarm 2; 5 alarm 3";
    let asked = outcome(text, &events(script), 0..0).rows("ask$initiated");
    let replies = format!("{script}; 9 reply - - nobody; 20 reply - - {}", asked[1]["action_id"].as_str().unwrap());
    let expected = "5 ask$initiated 1 11; 5 ask$initiated 3 11; 5 announce$initiated 2; 5 clear$succeeded 2;
        20 announce$initiated 3; 20 clear$succeeded 3; 65 clear$succeeded 1";
    expect(text, &replies, "ask$initiated announce$initiated clear$succeeded", expected);
}

const DELAYED: &str = "0 alarm 1; 0 alarm 2; 0 alarm 3; 2 fan_ok 1; 9 fan_ok 2; 33 vent_ok 1; 45 vent_ok 2";

#[test]
fn listing_11_a_delay_with_both_verdicts() {
    let text = plan(
        "concurrent{ action a: fan{ area{var A} }, action b: vent{ area{var A} } } where { succ(a) + 30 sec <= init(b) }
         succeeds on { succ(b) - init(a) <= 40 sec }
         fails on and{ event e: action$initiated{}, not event f: action$succeeded{} } where { end(f) - end(e) <= 40 sec }",
    );
    let expected = "32 vent$initiated 1; 33 plan$succeeded 1; 39 vent$initiated 2; 40 plan$failed 2; 40 plan$failed 3";
    expect(&text, DELAYED, "vent$initiated plan$succeeded plan$failed", expected);
}

#[test]
fn listings_12_and_13_the_same_in_plain_rules_with_provenance() {
    let rules = "ACTION plan{ area{long} } END
        ON event: alarm{ area{var A} } DO action: plan{ area{var A} } END
        ON event: plan$initiated{ id{var Id}, area{var A} }, DO action a: fan{ area{var A}, prov{var Id} } END
        ON and{ event: plan$initiated{ id{var Id}, area{var A} }, event on: fan$succeeded{ prov{var Id} }, not event early: vent$initiated{ prov{var Id} } }
        where { end(early) < end(on)+30 sec } DO action: vent{ area{var A}, prov{var Id} } END
        DETECT plan$succeeded{ id{var Id}, var Rest }
        ON and{ event: plan$initiated{ id{var Id}, var Rest }, event from: fan$initiated{ prov{var Id} }, event to: vent$succeeded{ prov{var Id} } }
        where { end(to)-end(from) <= 40 sec } END
        DETECT plan$failed{ id{var Id}, var Rest }
        ON and{ event e: plan$initiated{ id{var Id}, var Rest }, not event f: plan$succeeded{ id{var Id} } } where { end(f)-end(e) <= 40 sec } END";
    let expected = "32 vent$initiated 1; 33 plan$succeeded 1; 39 vent$initiated 2; 40 plan$failed 2; 40 plan$failed 3";
    expect(&format!("{DEVICES}{rules}"), DELAYED, "vent$initiated plan$succeeded plan$failed", expected);
}
