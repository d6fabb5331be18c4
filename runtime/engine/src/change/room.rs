//! Refuses an edit of a live network that a full disk would keep from being saved. A restart would replay the input since the last
//! checkpoint through outputs that the edit has replaced, and they would send it twice.

use super::Built;
use crate::disk::folder_of;
use crate::manager::Manager;
use crate::{Error, ErrorKind, GUEST, Network, Refusal, Result};
use std::io::ErrorKind::StorageFull;

/// A disk with fewer free bytes counts as full.
const LEAST_ROOM: u64 = 128 << 10;

impl Refusal {
    /// Whether the change may succeed as it is, once a disk has room.
    pub fn is_for_lack_of_room(&self) -> bool {
        matches!(self, Self::Failed(error) if error.kind() == ErrorKind::Io(StorageFull))
    }
}

impl Manager {
    /// Whether the running network has input that cannot be read again.
    pub(crate) fn has_fleeting_input(&self) -> bool {
        self.infos.iter().any(|info| info.context.timeline.is_fleeting)
    }

    /// A checkpoint needs room in the state folder, and for all that the outputs have been given.
    pub(super) fn check_room(&self, network: &Network, built: &[Built]) -> Result<()> {
        let options = &self.shared.options;
        let Some(state) = options.state.as_ref().filter(|_| self.has_fleeting_input()) else { return Ok(()) };
        let files = built.iter().filter_map(|built| built.node.info().writes.as_deref());
        let files = files.filter(|path| path.is_file() || !path.exists());
        let mut places = std::iter::once((state.path(), state.path())).chain(files.map(|path| (path, folder_of(path))));
        let own = |network: &Network| {
            let mut operators = network.operators.clone();
            operators.retain(|spec| !spec.name.starts_with(GUEST));
            operators
        };
        match places.find(|(_, folder)| options.disk.room(folder).is_some_and(|room| room < LEAST_ROOM)) {
            Some((path, _)) if own(network) != own(&self.network) => Err(Error::of_kind(
                ErrorKind::Io(StorageFull),
                format!("the disk of {} is full, so an edit cannot be saved until there is room", path.display()),
            )),
            _ => Ok(()),
        }
    }
}
