//! Shared resources: state that several operators use, although no link joins them.
//!
//! The checker loads a resource, the manager installs it at the barrier of a change, and each checkpoint saves it. Operators
//! that use one take turns if any of them writes to it.

use crate::state::Saved;
use crate::{Network, Problem, ResourceArgs, Result, Services};
use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

/// Reads what a network says of one resource. A [`Catalogue`](crate::Catalogue) lists these.
#[allow(unused_variables)]
pub trait ResourceLoader: Send + Sync {
    /// The name by which plans use the resource, and checkpoints hold it.
    fn name(&self) -> &'static str;

    /// The files that it is loaded from, which are part of the program.
    fn files(&self, network: &Network) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Called for every check of every network, so it should remember what it has read. None if the network has no use for it.
    fn load(&self, args: &ResourceArgs<'_>) -> Result<Option<Arc<dyn Resource>>, Problem>;
}

/// A resource as one checked network has it. Plans get it from [`Args::resource`](crate::Args::resource).
pub trait Resource: Any + Send + Sync {
    /// Takes back what [`save`](Self::save) gave, before [`install`](Self::install).
    fn restore(&self, services: &Services, saved: &Saved) -> Result<()>;

    /// Hands it to the manager's operators, while the network is at rest. What they wrote before is kept.
    fn install(&self, services: &Services);

    /// What operators have written: all of it, or what changed since the last save. None if they never wrote.
    fn save(&self, services: &Services, whole: bool) -> Result<Option<Saved>>;

    /// What its files hold that the user should know of.
    fn warnings(&self) -> Vec<Problem> {
        Vec::new()
    }

    /// What it offers to crates that do not know its type, such as a boxed trait object.
    fn interface(&self) -> &dyn Any {
        &()
    }
}

/// How an operator uses a shared resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResourceUse {
    /// The resource's [name](ResourceLoader::name).
    pub name: &'static str,
    /// Whether it changes the resource.
    pub writes: bool,
}

/// The resources of one checked network, each with its name.
#[derive(Clone, Default)]
pub(crate) struct Resources(pub Vec<(&'static str, Arc<dyn Resource>)>);

impl Resources {
    /// The resource, or the [interface](Resource::interface) of one, that has this type.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.0.iter().find_map(|(_, resource)| {
            let whole: &dyn Any = &**resource;
            whole.downcast_ref().or_else(|| resource.interface().downcast_ref())
        })
    }
}
