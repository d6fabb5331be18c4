//! Serves one client. One thread runs its requests, and another listens, so that an interrupt or a hang-up is heard.

use super::{Reply, Request, receive, send};
use crate::query::{self, QueryClient, RowFormat};
use crate::{Error, Host, LiveNetwork, Result, compile, reload};
use dsm_runtime::{Network, Problem, Status};
use dsm_scripts::{Console, EvalError};
use parking_lot::MutexGuard;
use serde_json::{Value as Json, json};
use std::io::{self, BufReader};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

/// A client that takes no output for this long is dropped.
const STALL: Duration = Duration::from_secs(30);
/// The most requests that a client can send ahead of their replies.
const MAX_AHEAD: usize = 4;
/// The most bytes of text in one reply.
const PIECE: usize = 64 << 10;
/// Room for Lua's deepest nesting of calls, as on the main thread. All of it counts towards `ulimit -v`.
const STACK: usize = 8 << 20;

#[derive(Clone)]
struct Connection {
    host: Arc<Host>,
    stream: Arc<UnixStream>,
    interrupted: Arc<AtomicBool>,
    gone: Arc<AtomicBool>,
}

pub fn spawn(stream: UnixStream, host: Arc<Host>) -> io::Result<JoinHandle<()>> {
    stream.set_write_timeout(Some(STALL))?;
    let connection = Connection { host, stream: Arc::new(stream), interrupted: Arc::default(), gone: Arc::default() };
    let listener = connection.clone();
    let (requests, queued) = mpsc::sync_channel(MAX_AHEAD);
    Builder::new().name("dsm-client".into()).spawn(move || listener.listen(&requests))?;
    Builder::new().name("dsm-console".into()).stack_size(STACK).spawn(move || {
        let mut console = None;
        for request in queued {
            let reply = match request {
                Ok(request) => connection.answer(request, &mut console),
                Err(error) => Err(Error::Failed(dsm_runtime::Error::new(format!("bad request: {error}")))),
            };
            connection.reply(&reply.unwrap_or_else(|error| connection.failed(&error.render(false))));
        }
        let _ = connection.stream.shutdown(Shutdown::Both);
    })
}

/// An error is one reply, so it must fit in one.
fn abridged(why: String) -> String {
    if why.len() > PIECE { format!("{}…", &why[..why.floor_char_boundary(PIECE)]) } else { why }
}

impl Connection {
    fn listen(&self, requests: &mpsc::SyncSender<io::Result<Request>>) {
        let mut reader = BufReader::new(&*self.stream);
        while let Some(request) = receive(&mut reader, &mut Vec::new()).transpose() {
            let is_interrupt = matches!(request, Ok(Request::Interrupt));
            let is_bad = request.is_err();
            self.interrupted.store(is_interrupt, SeqCst);
            if !is_interrupt && (requests.try_send(request).is_err() || is_bad) {
                break;
            }
        }
        self.gone.store(true, SeqCst);
    }

    fn reply(&self, reply: &Reply) {
        if send(&*self.stream, reply).is_err() {
            self.gone.store(true, SeqCst);
            let _ = self.stream.shutdown(Shutdown::Both);
        }
    }

    fn output(&self, mut text: &str) {
        while !text.is_empty() {
            let (piece, rest) = text.split_at(text.floor_char_boundary(PIECE));
            self.reply(&Reply::Output { text: piece.into() });
            text = rest;
        }
    }

    fn failed(&self, why: &str) -> Reply {
        Reply::Failed { why: abridged(self.redact(why)) }
    }

    fn redact(&self, text: &str) -> String {
        self.host.handle.redact(text)
    }

    /// The client's console, which is made when it is first needed.
    fn console<'a>(&self, slot: &'a mut Option<Console>) -> Result<&'a Console> {
        let console = match slot.take() {
            Some(console) => console,
            None => Console::new(Rc::new(self.clone()), &self.host.catalogue)?,
        };
        Ok(slot.insert(console))
    }

    fn answer(&self, request: Request, console: &mut Option<Console>) -> Result<Reply> {
        match request {
            Request::Query { text, table } => {
                let format = if table { RowFormat::Table } else { RowFormat::JsonLines };
                query::serve(&self.host, &text, format, self)?;
            }
            Request::Eval { code } if is_query(&code) => query::serve(&self.host, &code, RowFormat::Table, self)?,
            Request::Eval { code } => match self.console(console)?.eval(&code) {
                Ok(()) => self.start_linked_sources()?,
                Err(EvalError::Incomplete(why)) => {
                    return Ok(Reply::Incomplete { why: Error::Script(why).render(false) });
                }
                Err(EvalError::Failed(why)) => return Err(why.into()),
            },
            Request::Complete { line } => {
                let (start, words) = self.console(console)?.complete(&line);
                return Ok(Reply::Completions { start, words });
            }
            Request::Reload => match self.host.reload() {
                Ok(reloaded) => self.output(&self.redact(&format!("{reloaded}\n"))),
                Err(error) => return Ok(self.failed(&reload::refusal_report(&error))),
            },
            Request::PreviewReload => match self.host.preview_reload() {
                Ok(preview) => self.output(&self.redact(&format!("{preview}\n"))),
                Err(error) => return Ok(self.failed(&reload::refusal_report(&error))),
            },
            Request::Interrupt => {}
        }
        Ok(Reply::Done)
    }

    fn start_linked_sources(&self) -> Result<()> {
        let Ok(mut network) = self.host.lock_to_edit() else { return Ok(()) };
        network.start_linked().map_err(Error::SourceWaits)
    }

    /// Locks the network for a console's Lua, which takes its errors as problems.
    fn lock_to_edit(&self) -> Result<MutexGuard<'_, LiveNetwork>, Problem> {
        self.host.lock_to_edit().map_err(|error| Problem::new(error.to_string()))
    }
}

/// Whether an entry at the console is a SCEP query. No Lua starts so.
fn is_query(code: &str) -> bool {
    let (word, rest) = code.trim_start().split_once(char::is_whitespace).unwrap_or_default();
    let next = rest.trim_start().chars().next().unwrap_or('=');
    ["select", "prefix"].iter().any(|keyword| word.eq_ignore_ascii_case(keyword))
        && (next == '?' || next.is_alphabetic() && rest.contains(['?', '*']) || next == '*' && word != "prefix")
}

impl QueryClient for Connection {
    fn rows(&self, text: &str) {
        self.output(text);
    }

    fn warn(&self, text: &str) {
        self.reply(&Reply::Warning { text: abridged(self.redact(text)) });
    }

    fn has_left(&self) -> bool {
        self.interrupted.load(SeqCst) || self.gone.load(SeqCst)
    }
}

impl dsm_scripts::Host for Connection {
    fn query(&self, text: &str) -> Result<(), Problem> {
        let failed = |error: Error| Problem::new(format!("the query failed\n{}", error.render(false).trim_end()));
        query::serve(&self.host, text, RowFormat::Table, self).map_err(failed)
    }

    fn network(&self) -> Network {
        self.host.lock().description.clone()
    }

    fn edit(&self, change: &mut dyn FnMut(&mut Network) -> Result<(), Problem>) -> Result<(), Problem> {
        let mut network = self.lock_to_edit()?;
        let mut description = network.description.clone();
        change(&mut description)?;
        network.edit(description)
    }

    fn compile(&self, network: &Network, text: &str, is_file: bool) -> Result<Network, Problem> {
        let compilation = compile::addition(network, text, is_file, &self.host.catalogue);
        let diagnostics = compilation.render(false);
        if !compilation.is_ok() {
            return Err(Problem::new(format!("the mDSL was not loaded\n{}", diagnostics.trim_end())));
        }
        self.write(&diagnostics);
        Ok(compilation.network)
    }

    fn start(&self) -> Result<(), Problem> {
        self.lock_to_edit()?.start_above(|_| true)
    }

    fn stats(&self, name: &str) -> Json {
        let operators = self.host.lock().manager.operators();
        let found = operators.iter().find(|operator| operator.name == name);
        let mut view = json!(found.map(|operator| operator.stats.clone()).unwrap_or_default());
        view["status"] = json!(found.map_or("waiting", |operator| if operator.failed { "failed" } else { "running" }));
        view
    }

    fn inspect(&self, name: &str) -> Json {
        self.host.lock().manager.inspect(name).unwrap_or_default()
    }

    fn tap(&self, name: &str, output: usize, count: usize, limit: Option<Duration>) -> Result<Vec<Json>, Problem> {
        let tap = self.lock_to_edit()?.tap(name, output, count)?;
        let start = Instant::now();
        let mut rows = Vec::new();
        while rows.len() < count && !self.is_interrupted() && limit.is_none_or(|limit| start.elapsed() < limit) {
            match tap.recv_timeout(Duration::from_millis(50)) {
                Ok(row) => rows.push(row),
                Err(error) if error.is_disconnected() || self.host.poll() != Status::Running => break,
                Err(_) => {}
            }
        }
        rows.extend(tap.try_iter());
        Ok(rows)
    }

    fn write(&self, text: &str) {
        self.output(&self.redact(text));
    }

    fn redact(&self, text: &str) -> String {
        self.host.handle.redact(text)
    }

    fn is_interrupted(&self) -> bool {
        self.interrupted.load(SeqCst) || self.gone.load(SeqCst) || self.host.handle.is_stopping()
    }
}
