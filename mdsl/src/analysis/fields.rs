//! The fields of streams, as the checker has worked them out.

use super::{Analysis, Meaning, Site, Symbol};
use crate::lower::{qualified, trial_name};
use dsm_runtime::{Input, Schema};
use std::collections::{HashSet, VecDeque};

impl Analysis {
    /// The fields of a stream, unless it is in error. In a definition they are those that its inputs declare.
    pub fn schema(&self, stream: &Symbol) -> Option<&Schema> {
        self.schema_of(self.output(stream)?)
    }

    /// The schemas of all operators' outputs.
    pub fn schemas(&self) -> impl Iterator<Item = &Schema> {
        self.notes.inputs.keys().filter_map(|operator| self.checked()?.outputs(operator)).flatten()
    }

    pub(super) fn output(&self, stream: &Symbol) -> Option<&Input> {
        let call = stream.owner.as_ref().map(|owner| trial_name(&owner.name.text)).unwrap_or_default();
        self.notes.streams.get(&(stream.package.clone(), qualified(&call, &stream.name)))
    }

    pub(super) fn schema_of(&self, output: &Input) -> Option<&Schema> {
        self.checked()?.outputs(&output.from)?.get(output.output)
    }

    /// The inputs of the operator that is called there. None if the compiler took it for no operator's call.
    pub(super) fn inputs_of_call(&self, name: Site) -> Option<&[Input]> {
        self.notes.calls.get(&name).map(Vec::as_slice)
    }

    /// The field of this name in the first of the streams that has one.
    pub(super) fn field(&self, name: &str, streams: &[Input]) -> Option<Meaning<'_>> {
        streams.iter().find_map(|stream| {
            let field = self.schema_of(stream)?.fields().iter().find(|field| field.name == name)?;
            Some(Meaning::Field { ty: field.ty, origin: self.origin_of_field(name, stream) })
        })
    }

    /// The nearest place upstream that defines or declares a field of this name.
    fn origin_of_field(&self, name: &str, stream: &Input) -> Option<Site> {
        let mut seen = HashSet::new();
        let mut pending = VecDeque::from([&stream.from]);
        while let Some(operator) = pending.pop_front() {
            if let Some(&site) = self.notes.fields.get(&(operator.clone(), name.into())) {
                return Some(site);
            }
            let producers = self.notes.inputs.get(operator).into_iter().flatten().map(|input| &input.from);
            pending.extend(producers.filter(|&producer| seen.insert(producer)));
        }
        None
    }
}
