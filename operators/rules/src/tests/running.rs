//! A block while it runs: inspection, edits, steps of the clock, memory and limits.

use super::*;
use dsm_harness::Live;
use dsm_runtime::Options;

const RETRY: &str = "action a: fan{ area{var A} }, IF event: a$failed{} THEN action b: vent{ area{var A} } END";

pub(super) struct Net(pub Live, String);

impl Net {
    pub fn start(text: &str) -> Self {
        let mut net = Self(Live::new(catalogue(), Options::default(), 0), String::new());
        net.apply(block(text), text);
        net
    }

    fn apply(&mut self, spec: OperatorSpec, text: &str) {
        let sources =
            ["alarm", "fan_ok", "vent_ok", "zones"].map(|name| OperatorSpec::new("push", name).declare(&FIELDS[1..]));
        let sinks = outputs(text)
            .into_iter()
            .zip(0..)
            .map(|(name, output)| OperatorSpec::new("collect", &name).input_from("it", output));
        let change = self.0.apply(&sources.into_iter().chain([spec]).chain(sinks).collect::<Vec<_>>()).unwrap();
        assert!(self.1.is_empty() || change.kept.contains(&"it".into()), "{change:?}");
        self.1 = text.into();
    }

    pub fn edit(&mut self, from: &str, to: &str) {
        assert!(self.1.contains(from));
        let text = self.1.replace(from, to);
        self.apply(block(&text), &text);
    }

    /// Gives an event for each area, and then lets a second pass.
    pub fn give(&mut self, stream: &str, areas: impl IntoIterator<Item = i64>) {
        self.0.push(
            stream,
            &areas.into_iter().map(|area| json!({"area": area, "v": area, "ref": "x"})).collect::<Vec<_>>(),
        );
        self.0.advance(1000);
    }

    pub fn lines(&self, names: &str) -> String {
        lines(names, |name| self.0.rows(name))
    }

    pub fn view(&mut self) -> Json {
        self.0.manager.inspect("it").unwrap()
    }
}

#[test]
fn inspect_shows_what_started_what_it_waits_for_and_why_it_failed() {
    let body = format!(
        "{RETRY}, action c: sign{{ area{{0}} }}, action d: sign{{ area{{1}} }} where {{ a before c, init(a) + 1 min <= init(d) }}"
    );
    let mut net = Net::start(&plan(&body));
    net.give("alarm", [7]);
    let summary = |tree: &Json, fields: &[&str]| {
        let line = |node: &Json| {
            fields
                .iter()
                .filter_map(|field| node.get(field))
                .map(|value| value.to_string().replace('"', ""))
                .collect::<Vec<_>>()
                .join(" ")
        };
        std::iter::once(tree).chain(tree["steps"].as_array().unwrap()).map(line).collect::<Vec<_>>()
    };
    let view = net.view();
    let fields = ["step", "action", "status", "waits for", "next deadline", "starts at", "needed", "because"];
    let expected = [
        "plan running [`a` to end] 1970-01-01T00:01:00.000Z",
        "a fan running [fan-ok] 1970-01-01T00:00:10.000Z",
        "b vent waiting [IF 1 to take THEN]",
        "c sign waiting [`a` to succeed]",
        "d sign waiting 1970-01-01T00:01:00.000Z",
    ];
    assert_eq!(summary(&view["running"][0], &fields), expected);
    assert_eq!(
        (&view["running"][0]["id"], &view["running"][0]["parameters"]),
        (&net.0.rows("plan$initiated")[0]["action_id"], &json!({"area": 7}))
    );
    net.0.advance(30_000);
    let expected = [
        "plan failed `b` failed",
        "a fan failed no fitting `fan-ok` came in time",
        "b vent failed no fitting `vent-ok` came in time",
        "c sign skipped [`a` to succeed]",
        "d sign skipped []",
    ];
    assert_eq!(
        (summary(&net.view()["failed"][0], &fields), &net.view()["running"]),
        (expected.map(String::from).into(), &json!([]))
    );
}

#[test]
fn an_edit_of_other_rules_keeps_actions_events_and_objects() {
    let others = "STATE zone{ area{long}, ref{string} } KEY area FROM zones END
        DETECT twice{ area{var A} } ON and{ event e: alarm{ area{var A} }, event f: alarm{ area{var A} } } where { e before f, {e,f} within 1 min } END";
    let mut net = Net::start(&(plan(RETRY) + others));
    net.give("zones", [4]);
    net.give("alarm", [1, 2]);
    net.edit("ACTION fan", "DETECT near{ area{var A} } ON and{ event: vent-ok{ ref{var R} }, state: zone{ area{var A}, ref{var R} } } END ACTION fan");
    net.give("fan_ok", [1]);
    net.0.advance(9000);
    net.give("vent_ok", [2]);
    net.give("alarm", [2]);
    assert_eq!(
        net.lines("plan$succeeded near twice"),
        "2 plan$succeeded 1; 12 plan$succeeded 2; 12 near 4; 13 twice 2"
    );
    assert!(net.0.log().is_empty(), "{:?}", net.0.log());
}

#[test]
fn an_action_goes_on_under_a_new_deadline_and_fails_if_its_steps_change() {
    let mut net = Net::start(&plan(RETRY));
    net.give("alarm", [1, 2]);
    net.edit("10 sec", "20 sec");
    net.0.advance(14_000);
    net.give("fan_ok", [1]);
    net.0.advance(5000);
    net.edit("action b: vent{ area{var A} }", "action b: vent{ area{var A} }, action c: sign{ area{var A} }");
    net.give("vent_ok", [2]);
    let expected = "15 plan$succeeded 1; 20 fan$failed 2; 21 plan$failed 2; 21 vent$succeeded 2";
    assert_eq!(net.lines("plan$succeeded plan$failed fan$failed vent$succeeded sign$initiated"), expected);
    assert!(net.0.log().concat().contains("`plan` failed: its parameters or steps were changed"), "{:?}", net.0.log());
}

#[test]
fn a_step_of_the_wall_clock_leaves_the_time_that_was_left() {
    let mut net = Net::start(&plan(RETRY));
    net.give("alarm", [1, 2]);
    net.0.step(1_000_000);
    net.give("fan_ok", [1]);
    net.0.advance(9000);
    assert_eq!(net.lines("fan$succeeded fan$failed"), "1001 fan$succeeded 1; 1010 fan$failed 2");
}

#[test]
fn nothing_is_kept_past_its_bounds() {
    let others = "STATE zone{ area{long}, v{double} } KEY area FROM zones END
        ON and{ event e: vent-ok{ area{var A} }, state s: zone{ v{var A}, area{var Z} } } where { s valid-at end(e) - 1 sec } DO action: zone$terminate{ area{var Z} } END
        DETECT both{} ON and{ event e: alarm{ area{var A} }, event f: fan-ok{ area{var A} } } where { {e,f} within 1 min } END";
    let mut net = Net::start(&(plan(RETRY).replace("10 sec", "1 d") + others));
    for (stream, round) in ["zones", "zones", "alarm", "fan_ok", "vent_ok"].into_iter().zip(1..) {
        net.give(stream, 0..50);
        assert!(net.view()["keys"].as_u64() >= Some(50), "round {round}");
    }
    net.0.advance(1_200_000);
    assert_eq!((net.0.rows("plan$succeeded").len(), &net.view()["keys"]), (50, &json!(0)));
}

#[test]
fn at_the_limit_of_keys_new_actions_are_refused_and_running_ones_finish() {
    let text = plan(RETRY);
    let script: String = (0..100).map(|area| format!("{area} alarm {area};").repeat(3)).collect();
    let outcome = harness(block(&text).param("max_keys", 100), &text, &events(&script)).check(0..3);
    let started = outcome.rows("plan$initiated").len();
    assert!((20..200).contains(&started) && outcome.rows("plan$failed").len() == started, "{started}");
    assert!(outcome.count("it", "refused") as usize == 300 - started && outcome.count("it", "evicted") == 0);
}

#[test]
fn past_the_limit_of_events_the_oldest_goes_and_is_counted() {
    let text = "DETECT x{ v{var V} } ON and{ event e: a{ v{var V} }, event f: b{} } where { {e,f} within 1 min } END";
    let outcome = harness(block(text).param("max_events", 2), text, &events("1 a 0 1; 2 a 0 2; 3 a 0 3; 4 b")).run();
    assert_eq!((lines("x", |name| outcome.rows(name)), outcome.count("it", "dropped")), ("4 x 2.0; 4 x 3.0".into(), 1));
}
