//! Backlogs whose sinks have gone, as when a crash came while a removed sink was closing.

use super::spool::{FOLDER, FORMAT, Record};
use dsm_runtime::Ledger;
use dsm_runtime::disk::Disk;
use dsm_runtime::state::StateFolder;
use dsm_runtime::{Result, time};
use std::path::Path;

/// Looks at the backlogs that no sink has taken up, once the network has started. Those in which nothing waits are removed.
/// Gives a warning for each of the others.
pub fn sweep_backlogs(state: &StateFolder, disk: &dyn Disk) -> Vec<String> {
    let folders = disk.list(&state.path().join(FOLDER)).unwrap_or_default();
    let warning = |folder: &Path| {
        sweep(folder, disk).unwrap_or_else(|error| Some(format!("a backlog that no sink uses is unreadable: {error}")))
    };
    let orphans = folders.iter().filter(|folder| folder.is_dir() && !state.is_claimed(folder));
    orphans.filter_map(|folder| warning(folder)).map(|text| format!("warning: {text}")).collect()
}

fn sweep(folder: &Path, disk: &dyn Disk) -> Result<Option<String>> {
    let mut settled = 0;
    Ledger::survey(disk, folder, &FORMAT, |_, record| {
        if let Record::Settled { before, .. } = postcard::from_bytes(record)? {
            settled = before;
        }
        Ok(())
    })?;
    let mut count = 0;
    let mut oldest = i64::MAX;
    let whole = Ledger::survey(disk, folder, &FORMAT, |position, record| {
        if let (Record::Taken { at, .. } | Record::TakenWithSecret { at, .. }, true) =
            (postcard::from_bytes(record)?, position >= settled)
        {
            (count, oldest) = (count + 1, oldest.min(at));
        }
        Ok(())
    })?;
    let path = folder.display();
    if count > 0 {
        let messages = if count == 1 { "message" } else { "messages" };
        let oldest = time::to_iso(oldest);
        return Ok(Some(format!(
            "{path} holds {count} unsent {messages}, from {oldest} on, for a destination that the network no longer has; \
             put its `out` back to send what waits, or delete that folder"
        )));
    }
    // Oldest first, so that no message outlasts the record of its delivery.
    let removed = whole.iter().try_for_each(|file| disk.remove(file)).and_then(|()| std::fs::remove_dir(folder));
    Ok(removed.err().map(|_| format!("{path} holds the remains of a backlog that no sink uses; it can be deleted")))
}
