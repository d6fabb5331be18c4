//! `store "http://…";`: a SPARQL endpoint in place of the embedded store.
//!
//! [`protocol`] makes one request. This decides what an outage means.

pub(crate) mod endpoint;
mod print;
mod protocol;

use super::{Answer, Backend, Store};
use dsm_net::Backoff;
use dsm_runtime::{Context, Error, Problem, Reporter, Result, Services, Subject};
use endpoint::Endpoint;
use oxigraph::model::{BlankNode, Term, Variable};
use parking_lot::Mutex;
use protocol::{Client, Request, RequestError};
use spargebra::algebra::GraphPattern;
use spargebra::term::{NamedNodePattern, TermPattern, TriplePattern};
use spargebra::{Query, Update};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

/// How often a thread that waits for the endpoint looks whether the network is stopping.
const GLANCE: Duration = Duration::from_millis(50);
/// How long a request can take once the network is stopping.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(1);

/// What the remote store needs of its manager. Each operator that opens the store gives it.
#[derive(Default)]
pub struct ManagerLink(Mutex<Option<(Reporter, Arc<AtomicBool>)>>);

impl ManagerLink {
    pub fn bind(context: &Context) {
        *context.services.get::<Self>().0.lock() = Some((context.reporter.clone(), context.leaving.clone()));
    }

    fn log(&self, line: &str) {
        self.0.lock().iter().for_each(|(reporter, _)| reporter.log(line));
    }

    fn is_leaving(&self) -> bool {
        self.0.lock().as_ref().is_some_and(|(_, leaving)| leaving.load(Relaxed))
    }
}

/// A checked `store` statement.
pub struct Settings {
    /// None while the location waits for `env()`.
    client: Option<Arc<Client>>,
    waits: bool,
    refresh: Duration,
}

impl Settings {
    pub fn new(endpoint: &Endpoint) -> Result<Self, Problem> {
        let client = endpoint.location.as_deref().map(|location| Client::new(location, endpoint).map(Arc::new));
        let client = client.transpose().map_err(|problem| problem.about(Subject::Store))?;
        Ok(Self { client, waits: endpoint.waits, refresh: endpoint.refresh })
    }

    pub fn backend(&self, services: &Services) -> Option<Arc<dyn Backend>> {
        Some(Arc::new(Remote {
            client: self.client.clone()?,
            waits: self.waits,
            refresh: self.refresh,
            store: Arc::downgrade(&services.get()),
            manager: services.get(),
            outage: Mutex::default(),
            expiry: OnceLock::new(),
            answers: AtomicU64::new(0),
        }))
    }
}

struct Remote {
    client: Arc<Client>,
    waits: bool,
    refresh: Duration,
    store: Weak<Store>,
    manager: Arc<ManagerLink>,
    outage: Mutex<Option<Outage>>,
    /// Dropping it ends the thread that lets cached answers expire.
    expiry: OnceLock<mpsc::Sender<()>>,
    answers: AtomicU64,
}

struct Outage {
    cause: String,
    backoff: Backoff,
    next_try: Instant,
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let thread = std::thread::Builder::new().name("dsm-store".into()).spawn(work);
    thread.map(drop).map_err(|error| Error::io("cannot start a thread", &error))
}

impl Remote {
    fn ask(&self, request: Request) -> Result<Answer> {
        self.start_expiry()?;
        let request = Arc::new(request);
        let name = &self.client.name;
        loop {
            dsm_runtime::heartbeat();
            let outage = self.outage.lock().as_ref().map(|outage| (outage.cause.clone(), outage.next_try));
            if let Some((cause, next_try)) = outage {
                let pause = next_try.saturating_duration_since(Instant::now());
                let leaving = self.manager.is_leaving();
                let message = format!("the store at {name} does not answer ({cause})");
                match () {
                    () if self.waits && leaving => {
                        return Err(Error::new(format!("{message}, and the network is stopping")));
                    }
                    () if !self.waits && (leaving || !pause.is_zero()) => return Err(Error::outage(message)),
                    () if !pause.is_zero() => {
                        std::thread::sleep(pause.min(GLANCE));
                        continue;
                    }
                    () => {}
                }
            }
            match self.attempt(&request)? {
                Err(RequestError::Unavailable(cause)) => self.note_outage(cause),
                Err(RequestError::Unanswered(cause)) if request.is_update() => {
                    self.note_outage(cause.clone());
                    return Err(Error::new(format!("the store at {name} did not confirm the update ({cause})")));
                }
                Err(RequestError::Unanswered(cause)) => self.note_outage(cause),
                Err(RequestError::Refused(cause)) => {
                    self.note_answer();
                    return Err(Error::new(format!("the store at {name} {cause}")));
                }
                Ok(answer) => {
                    self.note_answer();
                    return Ok(answer);
                }
            }
        }
    }

    /// A request cannot be called back, so it runs on a thread that a stop can leave behind.
    fn attempt(&self, request: &Arc<Request>) -> Result<Result<Answer, RequestError>> {
        let (sender, outcome) = mpsc::channel();
        let client = self.client.clone();
        let request = request.clone();
        spawn(move || drop(sender.send(client.send(&request))))?;
        let start = Instant::now();
        let outcome = loop {
            dsm_runtime::heartbeat();
            match outcome.recv_timeout(GLANCE) {
                Ok(outcome) => break outcome,
                Err(RecvTimeoutError::Timeout) if start.elapsed() < SHUTDOWN_GRACE || !self.manager.is_leaving() => {}
                Err(_) => break Err(RequestError::Unanswered("no answer in time".into())),
            }
        };
        // The channel parks this thread, and so can use up a wake-up that was meant for its stage.
        std::thread::current().unpark();
        Ok(outcome)
    }

    fn note_outage(&self, cause: String) {
        let mut outage = self.outage.lock();
        let mut backoff = outage.take().map(|outage| outage.backoff).unwrap_or_else(|| {
            let effect = if self.waits { "tuples wait for it" } else { "tuples go on without it" };
            self.manager
                .log(&format!("warning: the store at {} does not answer ({cause}); {effect}", self.client.name));
            Backoff::default()
        });
        *outage = Some(Outage { cause, next_try: Instant::now() + backoff.pause(), backoff });
    }

    fn note_answer(&self) {
        if self.outage.lock().take().is_some() {
            self.manager.log(&format!("the store at {} answers again", self.client.name));
        }
    }

    /// Others can write to the endpoint, and nothing tells of it.
    fn start_expiry(&self) -> Result<()> {
        if self.expiry.get().is_none() {
            let (alive, ended) = mpsc::channel();
            let store = self.store.clone();
            let refresh = self.refresh;
            spawn(move || {
                while ended.recv_timeout(refresh) == Err(RecvTimeoutError::Timeout) {
                    store.upgrade().inspect(|store| store.note_change());
                }
            })?;
            self.expiry.get_or_init(|| alive);
        }
        Ok(())
    }
}

impl Backend for Remote {
    fn query(&self, query: &Query) -> Result<Answer> {
        self.ask(Request::query(query))
    }

    fn update(&self, update: &Update) -> Result<bool> {
        self.ask(Request::update(update)).map(|_| true)
    }

    /// A blank node's label means something only within one answer, so no question can name it.
    fn matching(&self, given: [Option<&Term>; 3]) -> Result<Vec<[Term; 3]>> {
        let names = ["s", "p", "o"].map(Variable::new_unchecked);
        let part =
            |at: usize| given[at].map_or_else(|| names[at].clone().into(), |term| TermPattern::from(term.clone()));
        let predicate = match part(1) {
            _ if given.iter().flatten().any(|term| term.is_blank_node()) => return Ok(Vec::new()),
            TermPattern::NamedNode(iri) => NamedNodePattern::from(iri),
            TermPattern::Variable(name) => name.into(),
            _ => return Ok(Vec::new()),
        };
        let triple =
            GraphPattern::Bgp { patterns: vec![TriplePattern { subject: part(0), predicate, object: part(2) }] };
        let pattern = GraphPattern::Project { inner: triple.into(), variables: names.to_vec() };
        let Answer::Solutions { variables, rows } =
            self.query(&Query::Select { dataset: None, pattern, base_iri: None })?
        else {
            return Ok(Vec::new());
        };
        let number = self.answers.fetch_add(1, Relaxed);
        let term = |row: &[Option<Term>], at: usize| match given[at] {
            Some(term) => Some(term.clone()),
            None => match row.get(variables.iter().position(|name| *name == names[at])?)?.clone()? {
                Term::BlankNode(blank) => {
                    Some(BlankNode::new_unchecked(format!("a{number}_{}", blank.as_str())).into())
                }
                term => Some(term),
            },
        };
        Ok(rows.iter().filter_map(|row| Some([term(row, 0)?, term(row, 1)?, term(row, 2)?])).collect())
    }
}
