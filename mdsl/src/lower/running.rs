//! The running network to which a text is added.

use super::Lowering;
use super::streams::Stream;
use dsm_runtime::{Input, Network};
use std::collections::btree_map::Entry;

impl Lowering<'_> {
    /// Takes in all that the text does not define anew. A package keeps its directory, or running operators' files would move.
    pub(super) fn adopt(&mut self, running: &Network) {
        self.network.plugins.retain(|path| !running.plugins.contains(path));
        self.network.plugins.splice(..0, running.plugins.iter().cloned());
        self.network.ontologies.retain(|path| !running.ontologies.contains(path));
        self.network.ontologies.splice(..0, running.ontologies.iter().cloned());
        self.network.store = self.network.store.take().or_else(|| running.store.clone());
        self.network.annotations.clone_from(&running.annotations);
        for (name, old) in &running.packages {
            // A variable that the text defines anew keeps no options from before.
            let is_kept = |connection: &String| !self.variables.contains(&(name.clone(), connection.clone()));
            let connections: Vec<_> = old.connections.iter().filter(|(connection, _)| is_kept(connection)).collect();
            self.variables.extend(old.variables.keys().map(|variable| (name.clone(), variable.clone())));
            self.functions.extend(old.functions.keys().map(|function| (name.clone(), function.clone())));
            let package = self.network.packages.entry(name.clone()).or_default();
            package.directory.clone_from(&old.directory);
            package.zone = package.zone.take().or_else(|| old.zone.clone());
            package.location = package.location.or(old.location);
            package.connections.extend(connections.into_iter().map(|(name, options)| (name.clone(), options.clone())));
            for (name, function) in &old.functions {
                package.functions.entry(name.clone()).or_insert_with(|| function.clone());
            }
            for (name, namespace) in &old.prefixes {
                package.prefixes.entry(name.clone()).or_insert_with(|| namespace.clone());
            }
            for (name, variable) in &old.variables {
                package.variables.entry(name.clone()).or_insert_with(|| variable.clone());
            }
        }
        for spec in &running.operators {
            let name = spec.name.strip_prefix(&format!("{}.", spec.package)).unwrap_or(&spec.name);
            let mut dots = spec.name.match_indices('.').map(|(at, _)| at).filter(|&at| at > spec.package.len());
            if dots.any(|at| self.instances.outputs.contains(&spec.name[..at])) {
                // It is part of a call that the text makes anew.
                continue;
            }
            if spec.kind == super::dura::KIND {
                self.adopt_rules(spec);
            } else if let Entry::Vacant(entry) = self.streams.entry((spec.package.clone(), name.into())) {
                entry.insert(Stream::Output(Input { from: spec.name.clone(), output: 0, queue: None }));
                self.names.reserve(spec.name.clone());
                self.network.operators.push(spec.clone());
            }
        }
    }
}
