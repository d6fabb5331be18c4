//! Applies the edited file as a difference: on request, on SIGHUP, or when it changes.

use super::Live;
use crate::failure::Failure;
use crate::program::Program;
use dsm_runtime::{Change, Error, Refusal};
use signal_hook::iterator::Signals;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// How often watched files are looked at. A change counts once two looks agree.
const LOOK_EVERY: Duration = Duration::from_millis(300);
/// A file that has lost operators may be half written, so it must stay as it is for this many looks.
const PATIENT_LOOKS: u32 = 7;
const UNTOUCHED: &str = "not reloaded; the network runs on as it was";

impl Live {
    /// Gives the report to show, whether it worked or not. The run's own log gets it too.
    pub fn reload(&self) -> Result<String, String> {
        let _one_at_a_time = self.reloading.lock();
        self.logged(self.read().and_then(|program| self.replace(program)))
    }

    fn logged(&self, outcome: Result<String, String>) -> Result<String, String> {
        let outcome = outcome.map_err(|why| format!("{}\n{UNTOUCHED}", why.trim_end()));
        self.lock().is_outdated = outcome.is_err();
        let (Ok(report) | Err(report)) = &outcome;
        crate::terminal::say(&self.handle.redact(report));
        outcome
    }

    fn read(&self) -> Result<Program, String> {
        let arguments = self.program.as_ref().ok_or("error: this network was not read from a file")?;
        if arguments.file.metadata().is_ok_and(|file| !file.is_file()) {
            return Err(format!("error: {} is not a file that can be read again", arguments.file.display()));
        }
        let program = Program::reload(arguments, &self.catalogue).map_err(Failure::into_text)?;
        if program.network().operators.is_empty() {
            return Err(format!("error: {} has no operators", arguments.file.display()));
        }
        Ok(program)
    }

    fn replace(&self, program: Program) -> Result<String, String> {
        let mut state = self.editable().map_err(|problem| format!("error: {problem}"))?;
        let network = state.with_queries(program.network());
        let change = state.manager.apply_from(&network, &program.files).map_err(|refusal| match refusal {
            Refusal::Invalid(problems) => program.render(problems.iter().filter(|problem| !problem.warning)),
            Refusal::Failed(error) => format!("error: {error}"),
        })?;
        state.settle_queries();
        state.description = program.network().clone();
        let warnings = state.program.insert(program).warnings.trim_end();
        Ok(format!("{warnings}\n{}", report("reloaded", &change)).trim_start().into())
    }

    fn would_shrink(&self, program: &Program) -> bool {
        let state = self.lock();
        state.description.operators.iter().any(|spec| program.network().operator(&spec.name).is_none())
    }
}

pub fn report(heading: &str, change: &Change) -> String {
    let groups =
        [("kept", &change.kept), ("reset", &change.reset), ("added", &change.added), ("removed", &change.removed)];
    let own = |names: &[String]| {
        names.iter().filter(|name| !name.starts_with(dsm_runtime::GUEST)).cloned().collect::<Vec<_>>()
    };
    let lines = groups.iter().map(|(what, names)| (what, own(names))).filter(|(_, names)| !names.is_empty());
    lines.fold(heading.into(), |text, (what, names)| format!("{text}\n  {what}: {}", names.join(", ")))
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Failure> {
    let spawned = std::thread::Builder::new().name(name.into()).spawn(work);
    spawned.map(drop).map_err(|error| Failure::running(Error::io("cannot start a thread", &error)))
}

/// The reasons to reload. They are noted from when the file has been read, since a network can take a while to start.
pub struct Triggers {
    hangups: Signals,
    watched: Option<(Vec<PathBuf>, Stamps)>,
}

impl Triggers {
    pub fn new(watched: Option<&[PathBuf]>) -> Result<Self, Failure> {
        let hangups = Signals::new([signal_hook::consts::SIGHUP])
            .map_err(|error| Failure::running(Error::io("cannot handle signals", &error)))?;
        Ok(Self { hangups, watched: watched.map(|files| (files.into(), stamps(files))) })
    }

    pub fn serve(mut self, live: Arc<Live>) -> Result<(), Failure> {
        self.watched.map_or(Ok(()), |(files, seen)| watch(live.clone(), files, seen))?;
        spawn("dsm-reload", move || self.hangups.forever().for_each(|_| drop(live.reload())))
    }
}

type Stamps = Vec<Option<(u64, u64, i64, i64)>>;

/// Files are looked up by name each time, which follows an editor that saves by renaming.
fn stamps(files: &[PathBuf]) -> Stamps {
    let stamp = |file: std::fs::Metadata| (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
    files.iter().map(|path| path.metadata().ok().map(stamp)).collect()
}

fn watch(live: Arc<Live>, mut files: Vec<PathBuf>, mut seen: Stamps) -> Result<(), Failure> {
    // `quiet` counts the looks since a change that has not been applied.
    let (mut quiet, mut complaint) = (None::<u32>, None);
    spawn("dsm-watch", move || {
        loop {
            std::thread::sleep(LOOK_EVERY);
            let now = stamps(&files);
            if now != seen {
                (seen, quiet, complaint) = (now, Some(0), None);
                continue;
            }
            quiet = quiet.map(|looks| looks.wrapping_add(1));
            // A failure is tried again, since its cause may lie in an import that is not watched yet.
            let Some(looks) = quiet.filter(|looks| *looks == 1 || looks.is_multiple_of(PATIENT_LOOKS)) else {
                continue;
            };
            let _one_at_a_time = live.reloading.lock();
            let read = live.read();
            if stamps(&files) != seen || (looks == 1 && read.as_ref().is_ok_and(|program| live.would_shrink(program))) {
                continue;
            }
            let outcome = read.and_then(|program| {
                if program.files != files {
                    (seen, files) = (stamps(&program.files), program.files.clone());
                }
                quiet = None;
                live.replace(program)
            });
            if outcome.is_ok() || outcome.as_ref().err() != complaint.as_ref() {
                complaint = outcome.clone().err();
                let _ = live.logged(outcome);
            }
        }
    })
}
