//! A running network that consoles, reloads and the main loop share.

mod queries;
mod reload;
mod waiting;

pub use reload::{Triggers, report};

use crate::program::{self, Program};
use crate::query::live::Attached;
use dsm_runtime::{Catalogue, Handle, Manager, Network, Options, Problem};
use parking_lot::{Mutex, MutexGuard};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The network. No user's Lua runs while it is locked.
pub struct Live {
    state: Mutex<State>,
    /// Held through a reload, so that an older reading of the file cannot overtake a newer one.
    reloading: Mutex<()>,
    program: Option<program::Arguments>,
    pub catalogue: Catalogue,
    pub handle: Handle,
}

pub struct State {
    pub manager: Manager,
    /// What runs, and also the sources that wait to start.
    pub description: Network,
    /// Clients' queries, by number.
    pub queries: BTreeMap<i64, Attached>,
    /// The file as it was last applied, which knows where each operator is written.
    pub program: Option<Program>,
    /// Whether the last reload was refused.
    pub is_outdated: bool,
    /// Whether there has been an edit since the waiting sources were last looked at.
    edited: bool,
}

impl Live {
    pub fn new(manager: Manager, description: Network, program: Option<program::Arguments>) -> Arc<Self> {
        let (catalogue, handle) = (manager.catalogue().clone(), manager.handle());
        let state = Mutex::new(State {
            manager,
            description,
            queries: BTreeMap::new(),
            program: None,
            is_outdated: false,
            edited: true,
        });
        Arc::new(Self { state, reloading: Mutex::new(()), program, catalogue, handle })
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Locks the network in order to change it.
    pub fn editable(&self) -> Result<MutexGuard<'_, State>, Problem> {
        let state = self.lock();
        if self.handle.is_stopping() { Err(Problem::new("the network is stopping")) } else { Ok(state) }
    }

    /// Closes the network. Clients that remain can change nothing.
    pub fn finish(&self) -> dsm_runtime::Result<()> {
        let empty = Manager::new(Catalogue::default(), Options::default());
        let manager = std::mem::replace(&mut self.lock().manager, empty);
        self.handle.stop();
        manager.finish()
    }
}
