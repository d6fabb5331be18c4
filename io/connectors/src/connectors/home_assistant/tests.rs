//! States as Home Assistant sends them, and the position that a release has saved.

use super::delivered::{Delivered, Novelty};
use super::entity_state::{EntityState, Update};
use super::record::Keys;
use dsm_runtime::expr::parse_declaration;
use std::path::Path;

/// The bytes of a fixture, which must be those that are saved today. `DSM_NEW_FIXTURES` writes one that is missing.
pub(super) fn fixture(name: &str, today: &[u8]) -> Vec<u8> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../cli/tests/fixtures").join(name);
    if std::env::var_os("DSM_NEW_FIXTURES").is_some() && !path.exists() {
        std::fs::write(&path, today).unwrap();
    }
    let saved = std::fs::read(path).unwrap();
    assert_eq!(saved, today, "{name} needs a new version");
    saved
}

fn lamp() -> EntityState {
    serde_json::from_str(r#"{"s": "on", "a": {"Brightness": 9, "signal": 3}, "c": "01", "lc": 10.5}"#).unwrap()
}

fn changed(mut state: EntityState, difference: &str) -> EntityState {
    let mut update: Update = serde_json::from_str(&format!(r#"{{"c": {{"light.a": {difference}}}}}"#)).unwrap();
    state.apply(update.changed.remove("light.a").unwrap());
    state
}

fn digest(mut state: EntityState) -> u64 {
    let keys =
        Keys::of(&["bool state", "int brightness", "time last_updated"].map(|it| parse_declaration(it).unwrap()));
    keys.trim(&mut state);
    keys.record("light.a", &state).digest
}

#[test]
fn only_the_state_and_the_attributes_that_are_read_make_news() {
    for (difference, is_news) in [
        (r#"{"+": {"a": {"signal": 4}, "lu": 11}}"#, false),
        (r#"{"+": {"lc": 12}}"#, false),
        (r#"{"+": {"a": {"Brightness": 8}, "lu": 11}}"#, true),
        (r#"{"+": {"lu": 11}, "-": {"a": ["Brightness"]}}"#, true),
        (r#"{"+": {"s": "off", "lc": 12}}"#, true),
    ] {
        assert_eq!(digest(changed(lamp(), difference)) != digest(lamp()), is_news, "{difference}");
    }
}

#[test]
fn a_change_of_state_is_also_an_update() {
    let updated = changed(lamp(), r#"{"+": {"lu": 11}}"#);
    assert_eq!([updated.last_changed(), updated.last_updated()], [10_500, 11_000]);
    assert_eq!(changed(updated, r#"{"+": {"s": "off", "lc": 12}}"#).last_updated(), 12_000);
}

#[test]
fn version_1_of_the_position_still_knows_its_states() {
    let mut today = Delivered::default();
    today.judge("light.a", digest(lamp()), false);
    today.owe_all(2);
    let mut restored = Delivered::default();
    restored.restore(&fixture("ha-states-1", &today.whole_position().unwrap())).unwrap();
    assert_eq!(restored.judge("light.a", digest(lamp()), false), Novelty::Repeat(2));
}
