//! The one open port that the `in` and the `out`s of a path share.

use super::line::{self, LineSettings};
use crate::live::shared_in_process;
use dsm_runtime::Result;
use parking_lot::Mutex;
use serial2::SerialPort;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

pub(super) struct SharedPort {
    path: PathBuf,
    open: Mutex<Option<(LineSettings, Arc<SerialPort>)>>,
    /// The settings of each source that reads it. There are two during a change.
    readers: Mutex<Vec<Weak<LineSettings>>>,
}

impl SharedPort {
    /// It is not opened yet.
    pub fn at(path: &Path) -> Result<Arc<Self>> {
        let new = || Ok(Self { path: path.into(), open: Mutex::default(), readers: Mutex::default() });
        shared_in_process(&path.to_string_lossy(), new)
    }

    /// These settings rule while the result is held.
    pub fn reserve(&self, settings: LineSettings) -> Arc<LineSettings> {
        let settings = Arc::new(settings);
        let mut readers = self.readers.lock();
        readers.retain(|reader| reader.strong_count() > 0);
        readers.push(Arc::downgrade(&settings));
        settings
    }

    pub fn readers_settings(&self) -> Option<LineSettings> {
        self.readers.lock().iter().find_map(Weak::upgrade).as_deref().copied()
    }

    /// Opens it, or gives it these settings, if need be.
    pub fn get(&self, settings: LineSettings) -> io::Result<Arc<SerialPort>> {
        let mut open = self.open.lock();
        let port = match open.take() {
            Some((used, port)) if used == settings => port,
            Some((_, port)) => settings.apply(&port).map(|()| port)?,
            None => Arc::new(line::open(&self.path, settings)?),
        };
        *open = Some((settings, port.clone()));
        Ok(port)
    }

    /// Lets go of a port that has failed, so that its adapter gets the same name when it is plugged in again.
    pub fn close(&self, failed: &Arc<SerialPort>) {
        self.open.lock().take_if(|(_, port)| Arc::ptr_eq(port, failed));
    }
}
