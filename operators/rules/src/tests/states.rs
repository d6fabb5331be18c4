//! Stateful objects.

use super::*;

const ZONE: &str = "STATE zone{ area{long}, v{double}, ref{string} } KEY area FROM zones END ";

#[test]
fn changes_entail_events_and_a_null_changes_nothing() {
    let rules = "ON event: set{ area{var A}, v{var V} } DO action: zone$update{ area{var A}, v{var V} } END
        ON event: add{ area{var A} } DO action: zone$create{ area{var A}, v{0} } END
        ON event: drop{ area{var A} } DO action: zone$terminate{ area{var A} } END
        DETECT refused{} ON event: zone$update$failed{} END";
    let expected = "0 zone$created 1 1.0 x; 1 zone$updated 1 1.0 y; 2 zone$updated 1 5.0 y; 3 zone$terminated 1 5.0 y; 5 zone$created 1 0.0 null; 6 refused";
    let script = "0 zones 1 1 x; 1 zones 1 - y; 2 set 1 5; 3 drop 1; 4 drop 1; 5 add 1; 6 set - 1; 7 zones - 1";
    expect(&format!("{ZONE}{rules}"), script, "zone$created zone$updated zone$terminated refused", expected);
}

#[test]
fn the_rules_of_one_event_see_the_state_before_their_actions() {
    let rules = "ON and{ event: press{ area{var A} }, state: zone{ area{var A}, v{0} } } DO action: zone$update{ area{var A}, v{1} } END
        ON and{ event: press{ area{var A} }, state: zone{ area{var A}, v{1} } } DO action: zone$update{ area{var A}, v{0} } END";
    expect(
        &format!("{ZONE}{rules}"),
        "0 zones 1 0 x; 1 press 1; 1 press 1; 2 press 1",
        "zone$updated",
        "1 zone$updated 1 1.0 x; 1 zone$updated 1 0.0 x; 2 zone$updated 1 1.0 x",
    );
}

#[test]
fn an_event_is_done_with_all_that_it_causes_before_the_next() {
    let rules = "DETECT fire{ area{var A} } ON event: alarm{ area{var A} } END DETECT fire{ area{var A} } ON event: alarm{ area{var A} } END
        FOR raise{ area{var A} } DO action: zone$update{ area{var A}, v{1} } END
        ON and{ event: fire{ area{var A} }, state: zone{ area{var A}, v{0} } } DO action: raise{ area{var A} } END";
    expect(
        &format!("{ZONE}{rules}"),
        "0 zones 1 0; 1 alarm 1",
        "fire raise$initiated",
        "1 fire 1; 1 fire 1; 1 raise$initiated 1",
    );
}

#[test]
fn old_and_future_versions_are_reached() {
    let rule = |name, when| {
        format!(
            "DETECT {name}{{ v{{var V}} }} ON and{{ event e: ask{{ area{{var A}} }}, state s: zone{{ area{{var A}}, v{{var V}} }} }} where {{ {when} }} END "
        )
    };
    let rules = [
        rule("was", "s valid-at end(e) - 10 sec"),
        rule("will", "s valid-at end(e) + 10 sec"),
        rule("meanwhile", "s valid-during extend(e, 10 sec)"),
    ];
    let script = "0 zones 1 1; 10 zones 1 2; 15 zones 1 3; 20 ask 1; 25 zones 1 4; 30 zones 1 5; 31 zones 1 6";
    expect(
        &(ZONE.to_string() + &rules.concat()),
        script,
        "was meanwhile will",
        "20 was 2.0; 20 meanwhile 3.0; 25 meanwhile 4.0; 30 meanwhile 5.0; 30 will 5.0",
    );
}

#[test]
fn the_current_version_is_that_at_the_end_of_the_match() {
    let rules = "DETECT idle{ area{var A} } ON and{ event e: motion{ area{var A} }, not event f: motion{ area{var A} }, state: zone{ area{var A}, v{1} } }
        where { f during extend(e, 5 sec) } END
        DETECT unknown{ area{var A} } ON and{ event: motion{ area{var A} }, not state: zone{ area{var A} } } END";
    expect(
        &format!("{ZONE}{rules}"),
        "0 zones 1 1; 1 motion 1; 1 motion 2; 2 zones 1 0; 2 zones 2 1",
        "idle unknown",
        "1 unknown 2; 6 idle 2",
    );
}

#[test]
fn objects_are_found_by_other_fields_as_those_change() {
    let rules =
        "DETECT hit{ area{var A} } ON and{ event: call{ ref{var R} }, state: zone{ area{var A}, ref{var R} } } END";
    let script = "0 zones 9 - x; 0 zones 2 - x; 0 zones 3 - y; 1 call - - x; 2 zones 9 - y; 2 zones 2 1; 3 call - - x; 4 call - - y; 5 call";
    expect(&format!("{ZONE}{rules}"), script, "hit", "1 hit 9; 1 hit 2; 3 hit 2; 4 hit 9; 4 hit 3");
}

#[test]
fn a_version_is_kept_while_a_running_action_can_ask_for_it() {
    let text = plan(
        "action a: sign{ area{0} }, IF and{ event: a$succeeded{}, state s: zone{ area{var A}, v{var V} } } where { s valid-at init(action) }
         THEN action: sign{ area{int(var V)} } END where { init(action) + 10 min <= init(a) }",
    );
    expect(
        &format!("{ZONE}{text}"),
        "0 zones 1 7; 1 alarm 1; 2 zones 1 8; 300 zones 1 9",
        "sign$initiated",
        "601 sign$initiated 0; 601 sign$initiated 7",
    );
}

#[test]
fn a_file_without_ts_is_there_from_the_start() {
    let text = "STATE zone{ area{long} } KEY area FROM zones END DETECT known{} ON and{ event e: a{ area{var A} }, state s: zone{ area{var A} } } where { s valid-at end(e) } END";
    let harness = Harness::new(catalogue()).feed("zones", &["int area"], &[json!({"area": 1})]).feed(
        "a",
        FIELDS,
        &[json!({"ts": -5, "area": 1})],
    );
    let outcome = harness.with(block(text)).collect("it").collect_as("created", "it", 1).check(0..3);
    assert_eq!((outcome.rows("it"), outcome.rows("created")), (vec![json!({"ts": -5, "begin": -5})], vec![]));
}
