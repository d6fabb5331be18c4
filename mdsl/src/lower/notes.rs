//! What the passes learn on their way that only an editor needs.

use super::streams::Stream;
use super::{Key, Lowering};
use crate::source::Site;
use dsm_runtime::{Checked, Input};
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// For text in a definition, these hold what the check of the definition found, and not what a call did.
#[derive(Default)]
pub struct Notes {
    /// Where a name was taken for a stream's.
    pub stream_uses: BTreeSet<Site>,
    /// The inputs of each operator's call, by the place of its name.
    pub calls: BTreeMap<Site, Vec<Input>>,
    /// Where an operator's call defines a field, or its stream's type declares one.
    pub fields: HashMap<(String, String), Site>,
    pub streams: BTreeMap<Key, Input>,
    /// The inputs of each operator, by its name.
    pub inputs: HashMap<String, Vec<Input>>,
    pub checked: Option<Checked>,
}

impl Lowering<'_> {
    pub(super) fn note_call<'i>(&mut self, name: Site, inputs: impl Iterator<Item = &'i Input>) {
        if let Some(notes) = &mut self.notes {
            notes.calls.entry(name).or_insert_with(|| inputs.cloned().collect());
        }
    }

    pub(super) fn note_field(&mut self, operator: &str, field: &str, site: Site) {
        if let Some(notes) = &mut self.notes {
            notes.fields.insert((operator.into(), field.into()), site);
        }
    }

    /// Takes the network as the checker saw it.
    pub(super) fn note_outcome(&mut self, checked: Checked) {
        let Some(notes) = &mut self.notes else { return };
        for (key, stream) in &self.streams {
            if let Stream::Output(output) = stream {
                notes.streams.insert(key.clone(), output.clone());
            }
        }
        notes.inputs = self.network.operators.iter().map(|spec| (spec.name.clone(), spec.inputs.clone())).collect();
        notes.checked = Some(checked);
    }
}
