//! Reloads a program when one of its files changes.

use crate::{Error, Host, Program, Result};
use dsm_runtime::{ErrorKind, FileLister};
use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// How often the files are looked at. A change counts once two looks agree.
const LOOK_EVERY: Duration = Duration::from_millis(300);
/// A file that has lost operators may be half written, so it must stay as it is for this many looks.
const PATIENT_LOOKS: u32 = 7;

/// Watches a program's files. Make it as soon as the program is loaded, since a network can take a while to start.
pub struct Watcher {
    files: Vec<PathBuf>,
    globs: Vec<FileLister>,
    /// The files at the last look.
    seen: Vec<Option<FileVersion>>,
    /// The looks since a change that has not been applied.
    quiet_looks: Option<u32>,
    /// The error that was last logged, so that another try does not repeat it.
    logged_error: Option<String>,
}

#[derive(PartialEq)]
struct FileVersion {
    inode: u64,
    length: u64,
    changed: (i64, i64),
}

/// Files are looked up by name each time, which follows an editor that saves by renaming. Those that a glob has gained come last.
fn versions(files: &[PathBuf], globs: &[FileLister]) -> Vec<Option<FileVersion>> {
    let version = |file: std::fs::Metadata| FileVersion {
        inode: file.ino(),
        length: file.len(),
        changed: (file.ctime(), file.ctime_nsec()),
    };
    let known: HashSet<&PathBuf> = files.iter().collect();
    let gained: Vec<PathBuf> = globs.iter().flat_map(|list| list()).filter(|path| !known.contains(path)).collect();
    files.iter().chain(&gained).map(|path| path.metadata().ok().map(version)).collect()
}

impl Watcher {
    pub fn new(program: &Program) -> Self {
        let files = program.files().to_vec();
        let globs = program.globs().to_vec();
        Self { seen: versions(&files, &globs), files, globs, quiet_looks: None, logged_error: None }
    }

    /// Watches on a thread, which ends once the host is dropped.
    pub fn start(mut self, host: &Arc<Host>) -> Result<()> {
        let host = Arc::downgrade(host);
        let watch = move || {
            loop {
                std::thread::sleep(LOOK_EVERY);
                let Some(host) = host.upgrade() else { return };
                self.look(&host);
            }
        };
        std::thread::Builder::new().name("dsm-watch".into()).spawn(watch).map_err(Error::no_thread)?;
        Ok(())
    }

    fn look(&mut self, host: &Host) {
        let now = versions(&self.files, &self.globs);
        if now != self.seen {
            self.seen = now;
            self.quiet_looks = Some(0);
            self.logged_error = None;
            return;
        }
        let Some(looks) = self.quiet_looks.map(|looks| looks.wrapping_add(1)) else { return };
        self.quiet_looks = Some(looks);
        // A failure is tried again, since its cause may lie in an import that is not watched yet.
        if looks == 1 || looks.is_multiple_of(PATIENT_LOOKS) {
            self.reload(host, looks == 1);
        }
    }

    fn reload(&mut self, host: &Host, is_first_try: bool) {
        let _one_at_a_time = host.reloading.lock();
        let read = host.read_again();
        let may_be_half_written = is_first_try && read.as_ref().is_ok_and(|program| removes_operators(program, host));
        if may_be_half_written || versions(&self.files, &self.globs) != self.seen {
            return;
        }
        let outcome = read.and_then(|program| {
            self.globs = program.globs().to_vec();
            if program.files() != self.files {
                self.files = program.files().to_vec();
                self.seen = versions(&self.files, &self.globs);
            }
            self.quiet_looks = None;
            host.replace(program)
        });
        if matches!(&outcome, Err(Error::Failed(error)) if error.kind() == ErrorKind::Io(std::io::ErrorKind::StorageFull))
        {
            self.quiet_looks = Some(1);
        }
        let error = outcome.as_ref().err().map(Error::to_string);
        if error.is_none() || error != self.logged_error {
            self.logged_error = error;
            host.record_reload(&outcome);
        }
    }
}

fn removes_operators(program: &Program, host: &Host) -> bool {
    host.lock().description.operators.iter().any(|spec| program.network().operator(&spec.name).is_none())
}
