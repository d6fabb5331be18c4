//! An entity's state as `subscribe_entities` sends it: whole at first, and then as differences.

use serde::Deserialize;
use serde_json::{Map, Value as Json};
use std::collections::BTreeMap;

pub(super) const UNAVAILABLE: &str = "unavailable";
pub(super) const UNKNOWN: &str = "unknown";

/// One event, by entity id.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Update {
    #[serde(rename = "a")]
    pub added: BTreeMap<String, EntityState>,
    #[serde(rename = "c")]
    pub changed: BTreeMap<String, Difference>,
    #[serde(rename = "r")]
    pub removed: Vec<String>,
}

/// Times are in seconds since 1970, by Home Assistant's clock.
#[derive(Clone, Debug, Deserialize)]
pub(super) struct EntityState {
    #[serde(rename = "s")]
    pub state: String,
    #[serde(rename = "a", default)]
    pub attributes: Map<String, Json>,
    /// When the state last changed.
    #[serde(rename = "lc")]
    last_changed: f64,
    /// When an attribute last changed, if that was later.
    #[serde(rename = "lu")]
    last_updated: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Difference {
    #[serde(rename = "+")]
    additions: Additions,
    #[serde(rename = "-")]
    removals: Removals,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Additions {
    #[serde(rename = "s")]
    state: Option<String>,
    #[serde(rename = "a")]
    attributes: Map<String, Json>,
    #[serde(rename = "lc")]
    last_changed: Option<f64>,
    #[serde(rename = "lu")]
    last_updated: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Removals {
    #[serde(rename = "a")]
    attributes: Vec<String>,
}

impl Difference {
    /// Whether it is a new reading. That can equal the last one, if the entity has `force_update`.
    pub fn is_reading(&self) -> bool {
        self.additions.last_changed.is_some()
    }
}

impl EntityState {
    /// `time` is in milliseconds.
    pub fn new(state: &str, attributes: Map<String, Json>, time: i64) -> Self {
        Self { state: state.into(), attributes, last_changed: time as f64 / 1000.0, last_updated: None }
    }

    pub fn apply(&mut self, Difference { additions, removals }: Difference) {
        if let Some(state) = additions.state {
            self.state = state;
        }
        if let Some(time) = additions.last_changed {
            self.last_changed = time;
            self.last_updated = None;
        }
        self.last_updated = additions.last_updated.or(self.last_updated);
        self.attributes.extend(additions.attributes);
        self.attributes.retain(|name, _| !removals.attributes.contains(name));
    }

    /// In milliseconds.
    pub fn last_changed(&self) -> i64 {
        milliseconds(self.last_changed)
    }

    /// In milliseconds.
    pub fn last_updated(&self) -> i64 {
        milliseconds(self.last_updated.unwrap_or(self.last_changed))
    }
}

fn milliseconds(seconds: f64) -> i64 {
    ((seconds * 1000.0).round() as i64).clamp(0, dsm_runtime::time::MAX)
}
