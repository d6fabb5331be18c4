//! Standard output and standard error, and the progress bar that shares the latter.

use crate::failure::Failure;
use dsm_host::{Diagnostics, Recipient};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::io::{ErrorKind, IsTerminal, Write};
use std::ops::ControlFlow;
use std::time::Duration;

/// A run that is over sooner shows no bar.
const PROGRESS_DELAY: Duration = Duration::from_millis(700);

/// Whether messages on standard error may be coloured.
pub fn color() -> bool {
    std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Writes text and a line end to standard error, unless the text is empty.
pub fn say(text: &str) {
    if !text.is_empty() {
        // With standard error closed, there is nowhere left to complain.
        let _ = std::io::stderr().write_all(format!("{}\n", text.trim_end_matches('\n')).as_bytes());
    }
}

/// Writes a program's or a query's warnings to standard error.
pub fn show(diagnostics: &Diagnostics) {
    say(&diagnostics.render(color()));
}

/// Writes a result to standard output. A reader that has left is no failure.
pub fn print(text: &str) -> Result<(), Failure> {
    let _ = Terminal.output(text.as_bytes())?;
    Ok(())
}

/// Sends results to standard output, and warnings to standard error.
pub struct Terminal;

impl Recipient for Terminal {
    fn output(&mut self, bytes: &[u8]) -> dsm_runtime::Result<ControlFlow<()>> {
        let mut stdout = std::io::stdout().lock();
        match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
            Ok(()) => Ok(ControlFlow::Continue(())),
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(ControlFlow::Break(())),
            Err(error) => Err(dsm_runtime::Error::io("cannot write to standard output", &error)),
        }
    }

    fn warn(&mut self, text: &str) {
        say(text);
    }
}

/// How much of the input files has been read. It shows only on a terminal.
#[derive(Clone)]
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template(
            "{wide_bar} {percent:>3}%  {binary_bytes} of {binary_total_bytes}, {eta} left",
        );
        Self(ProgressBar::hidden().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar())))
    }

    /// Whether it can ever show.
    pub fn is_possible() -> bool {
        std::io::stderr().is_terminal()
    }

    pub fn update(&self, read: u64, in_all: u64) {
        if read >= in_all {
            return self.clear();
        }
        if self.0.is_hidden() && !self.0.is_finished() && self.0.elapsed() >= PROGRESS_DELAY {
            self.0.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.0.set_length(in_all);
        self.0.set_position(read);
    }

    /// Writes a line to standard error, above the bar.
    pub fn say(&self, line: &str) {
        self.0.suspend(|| say(line));
    }

    /// Takes the bar away for good.
    pub fn clear(&self) {
        if self.0.length().is_some() {
            self.0.finish_and_clear();
        }
    }
}

/// Standard output when it is a terminal, where results and the bar would write over each other.
impl Write for Progress {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.suspend(|| std::io::stdout().lock().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        std::io::stdout().flush()
    }
}
