//! Rules on stamped live streams, and across downtime.

use super::*;
use dsm_harness::{Ending, Live};
use dsm_runtime::Options;

const SECOND: i64 = 1000;
const HOUR: i64 = 3600 * SECOND;
const DAY: i64 = 24 * HOUR;
const ALARM: &str = "ON event: alarm{ area{var A} } DO action: fan{ area{var A} } END";
const ESCALATE: &str = "action a: fan{ area{var A} }, IF event: a$failed{} THEN action b: vent{ area{var A} } END";

/// A block with a state folder. Each output is collected under its name, and as commands under `sent NAME`.
struct Gateway {
    live: Live,
    network: Vec<OperatorSpec>,
    state: tempfile::TempDir,
}

impl Gateway {
    fn start(text: &str) -> Self {
        let spec = block(text);
        let mut network: Vec<_> =
            spec.inputs.iter().map(|input| OperatorSpec::new("push", &input.from).declare(FIELDS)).collect();
        network.push(spec);
        for (output, name) in outputs(text).iter().enumerate() {
            let sink = |name: &str| OperatorSpec::new("collect", name).input_from("it", output);
            network.extend([sink(name), sink(&format!("sent {name}")).param("command", true)]);
        }
        let mut live = Live::new(catalogue(), Options::default(), 0);
        let state = tempfile::tempdir().unwrap();
        live.start_in(state.path(), &network);
        Self { live, network, state }
    }

    /// Gives [`events`] with their stamps, and then lets a second pass.
    fn give(&mut self, script: &str) {
        for (stream, row) in events(script) {
            self.live.push(&stream, &[row]);
        }
        self.live.advance(SECOND);
    }

    /// The network is down for so long, and the broker keeps these [`events`].
    fn restart(&mut self, gap: i64, kept: &str) {
        self.live.end(Ending::Stop);
        self.live.time.advance(gap);
        for (stream, row) in events(kept) {
            self.live.keep(&stream, &[row]);
        }
        self.live.start_in(self.state.path(), &self.network);
        self.live.advance(1);
    }

    fn lines(&self, names: &str) -> String {
        lines(names, |name| self.live.rows(name))
    }

    fn sent(&self, names: &str) -> String {
        lines(names, |name| self.live.rows(&format!("sent {name}")))
    }
}

#[test]
fn a_confirmation_that_the_broker_kept_confirms_and_a_missing_one_escalates_once() {
    let mut gateway = Gateway::start(&plan(ESCALATE));
    gateway.give("0 alarm 1; 0 alarm 2");
    gateway.restart(DAY, "4 fan_ok 1");
    assert_eq!(gateway.lines("fan$succeeded fan$failed"), "4 fan$succeeded 1; 10 fan$failed 2");
    assert_eq!(gateway.sent("vent$initiated"), "10 vent$initiated 2");
}

#[test]
fn a_stale_input_causes_no_command_by_any_way() {
    for rules in [
        ALARM,
        "DETECT seen{ area{var A} } ON event: alarm{ area{var A} } END
         ON event: seen{ area{var A} } DO action: sign{ area{var A} } END
         ON event: sign$succeeded{ area{var A} } DO action: fan{ area{var A} } END",
        "ON and{ event e: alarm{ area{var A} }, not event f: lock{} } where { f during interval(end(e) - 1 min, end(e)) }
         DO action: fan{ area{var A} } END",
    ] {
        let mut gateway = Gateway::start(&format!("{DEVICES} {rules}"));
        gateway.restart(HOUR, "100 alarm 1; 3590 alarm 2");
        assert_eq!(gateway.lines("fan$initiated"), "100 fan$initiated 1; 3590 fan$initiated 2", "{rules}");
        assert_eq!(gateway.sent("fan$initiated"), "3590 fan$initiated 2", "{rules}");
    }
}

#[test]
fn a_retry_without_end_is_sent_once_for_a_gap_and_keeps_its_rhythm() {
    for gap in [HOUR, DAY] {
        let retry = "ON event: fan$failed{ area{var A} } DO action: fan{ area{var A} } END";
        let mut gateway = Gateway::start(&format!("{DEVICES} {ALARM} {retry}"));
        gateway.give("0 alarm 1");
        gateway.restart(gap, "");
        assert_eq!(gateway.lines("fan$failed"), "10 fan$failed 1; 20 fan$failed 1");
        gateway.live.advance(10 * SECOND);
        let next = gap / SECOND + 10;
        assert_eq!(
            gateway.sent("fan$initiated"),
            format!("0 fan$initiated 1; 10 fan$initiated 1; {next} fan$initiated 1")
        );
    }
}

#[test]
fn a_reminder_goes_on_after_a_gap_unless_a_kept_event_has_ended_it() {
    let rules = "ON event: alarm{ area{var A} } DO action: sign{ area{var A} } END
        ON and{ event e: sign$succeeded{ area{var A} }, not event f: ack{ area{var A} } } where { f during extend(e, 10 min) }
        DO action: sign{ area{var A} } END";
    let mut gateway = Gateway::start(&format!("{DEVICES} {rules}"));
    gateway.give("0 alarm 1; 0 alarm 2");
    gateway.restart(DAY, "40000 ack 1");
    gateway.live.advance(600 * SECOND);
    let expected =
        "0 sign$initiated 1; 0 sign$initiated 2; 600 sign$initiated 1; 600 sign$initiated 2; 87000 sign$initiated 2";
    assert_eq!(gateway.sent("sign$initiated"), expected);
}

#[test]
fn what_follows_the_last_of_some_retries_is_sent() {
    let rules = "ON event: fan$failed{ area{var A} } where { var A < 5 } DO action: fan{ area{var A + 1} } END
        ON event: fan$failed{ area{5} } DO action: sign{ area{0} } END";
    let mut gateway = Gateway::start(&format!("{DEVICES} {ALARM} {rules}"));
    gateway.give("0 alarm 1");
    gateway.restart(DAY, "");
    assert_eq!(
        gateway.sent("fan$initiated sign$initiated"),
        "0 fan$initiated 1; 10 fan$initiated 2; 50 sign$initiated 0"
    );
}

#[test]
fn stamps_a_little_behind_or_ahead_confirm_and_are_not_rejected() {
    let mut gateway = Gateway::start(&plan(ESCALATE));
    gateway.live.advance(10 * SECOND);
    gateway.give("9.995 alarm 1; 11.5 alarm 2");
    gateway.give("9.5 fan_ok 1; 12.9 fan_ok 2");
    gateway.live.advance(HOUR);
    assert_eq!(gateway.lines("plan$succeeded vent$initiated"), "10 plan$succeeded 1; 11 plan$succeeded 2");
    assert_eq!(gateway.sent("fan$initiated"), "9.995 fan$initiated 1; 10 fan$initiated 2");
    assert!(gateway.live.log().is_empty(), "{:?}", gateway.live.log());
}

#[test]
fn the_retry_of_an_action_that_was_too_stale_to_be_sent_is_not_sent_either() {
    let mut gateway = Gateway::start(&plan(ESCALATE));
    gateway.restart(HOUR, "100 alarm 1; 3595 alarm 2");
    gateway.live.advance(10 * SECOND);
    assert_eq!(gateway.lines("vent$initiated"), "110 vent$initiated 1; 3605 vent$initiated 2");
    assert_eq!(gateway.sent("fan$initiated vent$initiated"), "3595 fan$initiated 2; 3605 vent$initiated 2");
}
