//! Applies the edited file as a difference.

use crate::host::LiveNetwork;
use crate::{Diagnostics, Error, Host, Program, ReloadError, Result};
use dsm_runtime::{Change, GUEST};
use std::fmt;
use std::time::{Duration, Instant};

/// How often an edit that waits for room is tried.
const RETRY_EVERY: Duration = Duration::from_secs(2);

/// What a reload did. It displays as a report for the user.
pub struct Reloaded {
    pub change: Change,
    /// Those of the new program.
    pub warnings: Diagnostics,
    /// Nothing was changed: this is what a reload would do.
    pub is_preview: bool,
}

impl fmt::Display for Reloaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.warnings.is_empty() {
            writeln!(f, "{}", self.warnings.to_string().trim_end())?;
        }
        let heading = if self.is_preview { "nothing was changed; after a reload these would be" } else { "reloaded" };
        f.write_str(&summary(heading, &self.change))
    }
}

/// How far a reload has come.
#[derive(Clone, Copy, Debug)]
pub enum ReloadStep {
    Begun,
    Applied,
    Refused,
}

impl Host {
    /// Has this function told of each reload. A host takes only one.
    pub fn observe_reloads(&self, observer: fn(ReloadStep)) {
        self.reload_observer.get_or_init(|| observer);
    }

    fn note_step(&self, step: ReloadStep) {
        if let Some(observer) = self.reload_observer.get() {
            observer(step);
        }
    }

    /// Reads the program's file again, and applies it. After an error the network runs on as it was. The outcome is logged.
    pub fn reload(&self) -> Result<Reloaded> {
        let _one_at_a_time = self.reloading.lock();
        self.note_step(ReloadStep::Begun);
        let outcome = self.read_again().and_then(|program| self.replace(program));
        self.record_reload(&outcome);
        outcome
    }

    /// Reads the program's file again, and says what a reload would do. It opens no input or output, and logs nothing.
    pub fn preview_reload(&self) -> Result<Reloaded> {
        let program = self.read_again()?;
        let network = self.lock_to_edit()?;
        let whole = network.with_queries(program.network());
        let change = network.manager.preview(&whole).map_err(|refusal| program.refused(refusal))?;
        Ok(Reloaded { change, warnings: program.warnings().clone(), is_preview: true })
    }

    pub(crate) fn record_reload(&self, outcome: &Result<Reloaded>) {
        let redacted = |error| causes(error).iter().map(|cause| self.handle.redact(cause)).collect();
        self.lock().refusal = outcome.as_ref().err().map(redacted);
        match outcome {
            Ok(reloaded) => self.log(&reloaded.to_string()),
            Err(error) => self.log(&refusal_report(error)),
        }
        self.note_step(if outcome.is_ok() { ReloadStep::Applied } else { ReloadStep::Refused });
    }

    /// Applies the program that the start has put off, once there is room.
    pub(crate) fn retry_put_off(&self, network: &mut LiveNetwork) {
        let is_due = network.put_off.is_some_and(|tried| tried.elapsed() >= RETRY_EVERY) && !self.handle.is_stopping();
        let Some(program) = network.program.take_if(|_| is_due) else { return };
        let whole = network.with_queries(program.network());
        network.put_off = None;
        match network.manager.apply_from(&whole, program.files()) {
            Ok(change) => {
                network.forget_dropped_queries();
                (network.description, network.refusal) = (program.network().clone(), None);
                self.log(&summary("reloaded", &change));
            }
            Err(refusal) if refusal.is_for_lack_of_room() => network.put_off = Some(Instant::now()),
            Err(refusal) => {
                let error = program.refused_as_edit(refusal);
                network.refusal = Some(causes(&error).iter().map(|cause| self.handle.redact(cause)).collect());
                self.log(&refusal_report(&error));
            }
        }
        network.program = Some(program);
    }

    pub(crate) fn read_again(&self) -> Result<Program> {
        let file = self.lock().program().ok_or(ReloadError::NoFile)?.file().clone();
        if file.path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(ReloadError::NotRegularFile(file.path).into());
        }
        let program = Program::load_again(file, &self.catalogue)?;
        if program.network().operators.is_empty() {
            return Err(ReloadError::NoOperators(program.file().path.clone()).into());
        }
        Ok(program)
    }

    pub(crate) fn replace(&self, program: Program) -> Result<Reloaded> {
        let mut network = self.lock_to_edit()?;
        let whole = network.with_queries(program.network());
        let old_names = network.manager.name_streams(program.streams());
        let change = network.manager.apply_from(&whole, program.files()).map_err(|refusal| {
            network.manager.name_streams(old_names);
            program.refused_as_edit(refusal)
        })?;
        network.forget_dropped_queries();
        let warnings = program.warnings().clone();
        network.adopt(program);
        Ok(Reloaded { change, warnings, is_preview: false })
    }
}

/// What the log and a client are told of a reload that was refused. It has no colour, since it may be shown far from here.
pub(crate) fn refusal_report(error: &Error) -> String {
    format!("{}\nnot reloaded; the network runs on as it was", error.render(false).trim_end())
}

/// Each error with its place, and without the text of the file.
fn causes(error: &Error) -> Vec<String> {
    match error {
        Error::Invalid(diagnostics) => diagnostics.brief_errors(),
        // Lua quotes the token at a syntax error, and that may be a string.
        Error::Script(error) => {
            let text = error.to_string();
            let string = ["'\"", "''", "'[["].iter().find_map(|quote| text.find(&format!(" near {quote}")));
            vec![string.map_or(text.clone(), |at| format!("{} near a string", &text[..at]))]
        }
        other => vec![other.to_string()],
    }
}

/// Lists the operators that a change concerns, except those of clients' queries.
pub(crate) fn summary(heading: &str, change: &Change) -> String {
    let groups = [
        ("kept", &change.kept),
        ("read again", &change.reread),
        ("reset", &change.reset),
        ("added", &change.added),
        ("removed", &change.removed),
    ];
    let mut text = heading.to_string();
    for (fate, names) in groups {
        let names: Vec<&str> = names.iter().map(String::as_str).filter(|name| !name.starts_with(GUEST)).collect();
        if !names.is_empty() {
            text += &format!("\n  {fate}: {}", names.join(", "));
        }
    }
    text
}
