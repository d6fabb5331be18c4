//! A checkpoint of the past, made ready to be restored from any directory.

use super::era::Setting;
use crate::durability::saving::Head;
use crate::state::{Checkpoint, KeptCheckpoint, Saved};
use crate::{Input, Network, Result, VariableType, time};
use jiff::tz::TimeZone;
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

/// The network of one era, and its state at one checkpoint.
pub struct Scene {
    /// Its description, without secrets. Its paths are absolute.
    pub network: Network,
    pub(super) state: BTreeMap<String, Saved>,
    pub(super) setting: Setting,
}

/// Makes the paths of a description independent of the working directory, which was this one.
pub(super) fn anchor(network: &mut Network, directory: &Path) {
    network.packages.entry(String::new()).or_default();
    for (name, package) in &mut network.packages {
        package.directory = directory.join(&package.directory);
        let paths = package.variables.iter().filter(|(_, variable)| variable.ty == VariableType::Path);
        for (variable, _) in paths {
            let given = network.overrides.get_mut(&crate::check::qualified(name, variable));
            if let Some(path) = given.filter(|path| *path != "-" && !path.contains("://")) {
                *path = directory.join(&path).to_string_lossy().into();
            }
        }
    }
    network.plugins.iter_mut().chain(&mut network.ontologies).for_each(|path| *path = directory.join(&path));
}

/// The part of a network that can have an effect on these operators.
pub(super) fn above<'a>(network: &Network, wanted: impl IntoIterator<Item = &'a str>, setting: &Setting) -> Network {
    let mut names = HashSet::new();
    let mut add = |first: Vec<&str>| {
        let mut open: Vec<_> = first.into_iter().filter_map(|name| network.operator(name)).collect();
        while let Some(spec) = open.pop() {
            if names.insert(spec.name.as_str()) {
                open.extend(spec.inputs.iter().filter_map(|input| network.operator(&input.from)));
            }
        }
        names.iter().any(|name| setting.resource_users.contains_key(*name))
    };
    let uses_resource = add(wanted.into_iter().collect());
    if uses_resource {
        add(setting.resource_users.iter().filter(|(_, writes)| **writes).map(|(name, _)| name.as_str()).collect());
    }
    let mut part = network.clone();
    part.operators.retain(|spec| names.contains(spec.name.as_str()));
    part.annotations.retain(|annotation| names.contains(annotation.from.as_str()));
    if !uses_resource {
        part.store = None;
        part.ontologies.clear();
    }
    part
}

impl Scene {
    pub(super) fn of(kept: &KeptCheckpoint) -> Result<Self> {
        let checkpoint = kept.load()?;
        let setting = Setting::of(&checkpoint)?;
        let Checkpoint { mut network, operators } = checkpoint;
        anchor(&mut network, &setting.directory);
        Ok(Self { network, state: operators, setting })
    }

    /// The zone of its main package.
    pub fn zone(&self) -> TimeZone {
        let name = self.network.packages.get("").and_then(|package| package.zone.as_deref());
        name.and_then(time::zone).unwrap_or(TimeZone::UTC)
    }

    /// Each name that its text gave to a stream.
    pub fn streams(&self) -> &BTreeMap<String, Input> {
        &self.setting.streams
    }

    /// The name that its text gave to a stream, if any.
    pub fn stream_name(&self, stream: &Input) -> Option<&str> {
        let mut streams = self.setting.streams.iter();
        streams.find(|(_, it)| (&it.from, it.output) == (&stream.from, stream.output)).map(|(name, _)| name.as_str())
    }

    /// The working directory of the run.
    pub fn directory(&self) -> &Path {
        &self.setting.directory
    }

    /// The file that it was read from.
    pub fn program(&self) -> Option<PathBuf> {
        self.setting.program.as_ref().map(|path| self.setting.directory.join(path))
    }

    /// Whether this operator is a source.
    pub fn is_source(&self, name: &str) -> bool {
        self.setting.sources.contains_key(name)
            && self.network.operator(name).is_some_and(|spec| spec.inputs.is_empty())
    }

    /// Whether this operator is a lookup table.
    pub fn is_lookup_table(&self, name: &str) -> bool {
        self.setting.sources.get(name).is_some_and(|source| source.is_lookup_table)
    }

    /// Whether this source's records have stamps of their own.
    pub fn is_stamped(&self, name: &str) -> bool {
        self.setting.sources.get(name).is_some_and(|source| source.admission.stamped)
    }

    /// The number of the last edit for which values were repeated. See [`repeats`](crate::flow::repeats).
    pub(super) fn last_edit(&self) -> u32 {
        let heads =
            self.network.operators.iter().filter_map(|spec| Head::decode(&self.state.get(&spec.name)?.head).ok());
        heads.flat_map(|head| head.joined).max().unwrap_or(0)
    }

    /// Whether this source had reached the end of its input.
    pub(super) fn has_closed(&self, name: &str) -> bool {
        self.state.get(name).and_then(|saved| Head::decode(&saved.head).ok()).is_some_and(|head| head.is_closed())
    }
}
