//! Serves one client. One thread runs its requests, and another listens, so that an interrupt or a hang-up is heard.

use super::{Reply, Request, receive, send};
use crate::live::Live;
use crate::program;
use crate::query::live::{self, Asker};
use dsm_runtime::{Network, Problem, Status};
use dsm_scripts::{Console, Host, Unfinished};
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
/// Room for Lua's deepest nesting of calls.
const STACK: usize = 16 << 20;

#[derive(Clone)]
struct Peer {
    live: Arc<Live>,
    stream: Arc<UnixStream>,
    interrupted: Arc<AtomicBool>,
    gone: Arc<AtomicBool>,
}

pub fn spawn(stream: UnixStream, live: Arc<Live>) -> io::Result<JoinHandle<()>> {
    stream.set_write_timeout(Some(STALL))?;
    let peer = Peer { live, stream: Arc::new(stream), interrupted: Arc::default(), gone: Arc::default() };
    let ((requests, queued), listener) = (mpsc::sync_channel(MAX_AHEAD), peer.clone());
    Builder::new().name("dsm-client".into()).spawn(move || listener.listen(&requests))?;
    Builder::new().name("dsm-console".into()).stack_size(STACK).spawn(move || {
        let mut console = None;
        for request in queued {
            let reply = request.and_then(|request| peer.answer(request, &mut console));
            peer.reply(&reply.unwrap_or_else(|why| Reply::Failed { why: abridged(peer.redact(&why)) }));
        }
        let _ = peer.stream.shutdown(Shutdown::Both);
    })
}

/// An error is one reply, so it must fit in one.
fn abridged(why: String) -> String {
    if why.len() > PIECE { format!("{}…", &why[..why.floor_char_boundary(PIECE)]) } else { why }
}

impl Peer {
    fn listen(&self, requests: &mpsc::SyncSender<Result<Request, String>>) {
        let mut reader = BufReader::new(&*self.stream);
        while let Some(request) = receive(&mut reader, &mut Vec::new()).transpose() {
            let (is_interrupt, is_bad) = (matches!(request, Ok(Request::Interrupt)), request.is_err());
            self.interrupted.store(is_interrupt, SeqCst);
            let request = request.map_err(|error| format!("error: bad request: {error}"));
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

    fn console<'a>(&self, slot: &'a mut Option<Console>) -> Result<&'a Console, String> {
        let console = slot.take().map_or_else(|| Console::new(Rc::new(self.clone()), &self.live.catalogue), Ok);
        Ok(slot.insert(console.map_err(|error| format!("error: {error}"))?))
    }

    fn answer(&self, request: Request, console: &mut Option<Console>) -> Result<Reply, String> {
        match request {
            Request::Query { text, table } => live::serve(&self.live, &text, table, self)?,
            Request::Eval { code } if is_query(&code) => live::serve(&self.live, &code, true, self)?,
            Request::Eval { code } => match self.console(console)?.eval(&code) {
                Ok(()) => {
                    let started = self.live.editable().map_or(Ok(()), |mut state| state.start_linked());
                    started.map_err(|problem| {
                        format!("error: the edits were made, but a source cannot start, and waits: {problem}")
                    })?;
                }
                Err(Unfinished::Incomplete(why)) => return Ok(Reply::Incomplete { why: format!("error: {why}") }),
                Err(Unfinished::Failed(why)) => return Err(format!("error: {why}")),
            },
            Request::Complete { line } => {
                let (start, words) = self.console(console)?.complete(&line);
                return Ok(Reply::Completions { start, words });
            }
            Request::Reload => self.write(&(self.live.reload()? + "\n")),
            Request::Interrupt => {}
        }
        Ok(Reply::Done)
    }
}

/// Whether an entry at the console is a SCEP query. No Lua starts so.
fn is_query(code: &str) -> bool {
    let (word, rest) = code.trim_start().split_once(char::is_whitespace).unwrap_or_default();
    let next = rest.trim_start().chars().next().unwrap_or('=');
    ["select", "prefix"].iter().any(|keyword| word.eq_ignore_ascii_case(keyword))
        && (next == '?' || next.is_alphabetic() && rest.contains(['?', '*']) || next == '*' && word != "prefix")
}

impl Asker for Peer {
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

impl Host for Peer {
    fn query(&self, text: &str) -> Result<(), Problem> {
        let failed = |why: String| Problem::new(format!("the query failed\n{}", why.trim_end()));
        live::serve(&self.live, text, true, self).map_err(failed)
    }

    fn network(&self) -> Network {
        self.live.lock().description.clone()
    }

    fn edit(&self, change: &mut dyn FnMut(&mut Network) -> Result<(), Problem>) -> Result<(), Problem> {
        let mut state = self.live.editable()?;
        let mut description = state.description.clone();
        change(&mut description)?;
        state.describe(description)
    }

    fn compile(&self, network: &Network, text: &str, is_file: bool) -> Result<Network, Problem> {
        let compilation = program::compile_into(network, text, is_file, &self.live.catalogue);
        let diagnostics = compilation.render(false);
        if !compilation.is_ok() {
            return Err(Problem::new(format!("the mDSL was not loaded\n{}", diagnostics.trim_end())));
        }
        self.write(&diagnostics);
        Ok(compilation.network)
    }

    fn start(&self) -> Result<(), Problem> {
        self.live.editable()?.start_above(|_| true)
    }

    fn stats(&self, name: &str) -> Json {
        let operators = self.live.lock().manager.operators();
        let found = operators.iter().find(|operator| operator.name == name);
        let mut view = json!(found.map(|operator| operator.stats.clone()).unwrap_or_default());
        view["status"] = json!(found.map_or("waiting", |operator| if operator.failed { "failed" } else { "running" }));
        view
    }

    fn inspect(&self, name: &str) -> Json {
        self.live.lock().manager.inspect(name).unwrap_or_default()
    }

    fn tap(&self, name: &str, output: usize, count: usize, limit: Option<Duration>) -> Result<Vec<Json>, Problem> {
        let tap = self.live.editable()?.tap(name, output, count)?;
        let (start, mut rows) = (Instant::now(), Vec::new());
        while rows.len() < count && !self.is_interrupted() && limit.is_none_or(|limit| start.elapsed() < limit) {
            match tap.recv_timeout(Duration::from_millis(50)) {
                Ok(row) => rows.push(row),
                Err(error) if error.is_disconnected() || self.live.lock().manager.poll() != Status::Running => break,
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
        self.live.handle.redact(text)
    }

    fn is_interrupted(&self) -> bool {
        self.interrupted.load(SeqCst) || self.gone.load(SeqCst) || self.live.handle.is_stopping()
    }
}
