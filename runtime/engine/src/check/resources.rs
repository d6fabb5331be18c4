//! Loads a network's shared resources.

use super::constants::{Variables, tree_of};
use super::{CheckOptions, Checked};
use crate::{Catalogue, Network, Param, Problem, Value, VariableType};

/// What a [`ResourceLoader`](crate::ResourceLoader) sees of the network that is being checked.
pub struct ResourceArgs<'a> {
    network: &'a Network,
    variables: &'a Variables<'a>,
    is_simulated: bool,
}

impl ResourceArgs<'_> {
    /// The description.
    pub fn network(&self) -> &Network {
        self.network
    }

    /// Whether the network is to be simulated, and so must open no connection.
    pub fn is_simulated(&self) -> bool {
        self.is_simulated
    }

    /// The value of an option that a package gives. None if it waits for `env()`.
    pub fn constant(&self, package: &str, option: &Param, ty: VariableType) -> Result<Option<Value<'static>>, Problem> {
        let constants = self.variables.of_package(package);
        let value = constants.value_of(&tree_of(option, ty)?, ty)?;
        let awaits_env = value == Value::Null && constants.unknown.get();
        Ok((!awaits_env).then_some(value))
    }
}

pub(super) fn load(
    network: &Network,
    catalogue: &Catalogue,
    variables: &Variables<'_>,
    options: &CheckOptions,
    checked: &mut Checked,
) {
    let args = ResourceArgs { network, variables, is_simulated: options.simulated };
    for loader in &catalogue.loaders {
        checked.files.extend(loader.files(network));
        match loader.load(&args) {
            Ok(Some(resource)) => {
                checked.problems.extend(resource.warnings());
                checked.resources.0.push((loader.name(), resource));
            }
            Ok(None) => {}
            Err(problem) => checked.problems.push(problem),
        }
    }
}
