//! Runs a network step by step in simulated time, cut off from the world.
//!
//! A [`Setup`] is the checked network with [`StandIn`]s for all that would touch the outside. Starting it gives a
//! [`Simulation`], each of whose actions returns once everything that follows from it has happened.

mod feed;
mod stand_in;

pub(crate) use stand_in::Pass;
pub use stand_in::{Message, Receiver, Sender, StandIn, TestPeer};

use crate::ManualTime;
use crate::state::{MemoryStore, StateStore};
use crate::tuple::Batch;
use crate::{
    Catalogue, CheckOptions, Checked, Error, Input, Log, Manager, Network, OperatorSpec, Options, Problem, Result,
    Schema, Status, TimeSource, Value, check,
};
use feed::Arrival;
use parking_lot::Mutex;
use stand_in::{SharedPorts, WATCH};
use std::collections::HashSet;
use std::io::Write;
use std::sync::Arc;

/// The most tuples or messages that a watched place holds until they are taken.
pub const MAX_UNCLAIMED: usize = 100_000;

/// What has passed a watched place.
#[derive(Clone, Debug, PartialEq)]
pub enum Carried {
    /// The values of a tuple on a stream, `ts` first.
    Tuple(Vec<Value<'static>>),
    /// A message that a sink would have sent, with the `ts` of its tuple.
    Message(i64, Message),
}

/// What can be put into a network.
#[derive(Clone, Debug)]
pub enum Stimulus {
    /// A tuple on a stream.
    Tuple {
        /// The stream.
        stream: Input,
        /// Its own stamp, for a source whose stream declares `ts`. Without one it has the time at which it is given.
        stamp: Option<i64>,
        /// A value for each field after `ts`.
        values: Vec<Value<'static>>,
    },
    /// A message that is published.
    Message {
        /// The sources that it reaches.
        sources: Vec<String>,
        /// The message.
        message: Message,
        /// Its records keep their own stamps. Otherwise they have the time at which it is given.
        is_stamped: bool,
    },
    /// What a peer answers from now on.
    Answer {
        /// The operators that ask it.
        clients: Vec<String>,
        /// The address that it is for. Without one, it is for all, in place of earlier answers.
        address: Option<String>,
        /// None if the request fails.
        payload: Option<Vec<u8>>,
    },
}

/// A network that is ready to be simulated. Nothing has been opened.
pub struct Setup {
    network: Network,
    catalogue: Catalogue,
    checked: Checked,
    ports: SharedPorts,
    /// The lookup tables, and the operators that only they feed.
    timeless: HashSet<String>,
}

impl Setup {
    /// Checks the network, with `env()` as null. It fails with the errors.
    pub fn new(network: Network, catalogue: &Catalogue) -> Result<Self, Vec<Problem>> {
        let ports = SharedPorts::default();
        // Plugins are loaded first, so that their sources and sinks are stood in for too.
        let catalogue =
            stand_in::catalogue(&*catalogue.with_plugins(&network).map_err(|problem| vec![problem])?, &ports);
        let checked = check(&network, &catalogue, &CheckOptions { simulated: true, ..CheckOptions::default() });
        if !checked.is_ok() {
            return Err(checked.problems.into_iter().filter(|problem| !problem.warning).collect());
        }
        let mut timeless = HashSet::new();
        for node in &checked.planned {
            let from_tables = !node.inputs.is_empty() && node.inputs.iter().all(|input| timeless.contains(&input.from));
            timeless.extend((node.lookup_table || from_tables).then(|| node.name.clone()));
            if let Some(inlet) = ports.lock().inlets.get_mut(&node.name) {
                inlet.is_table = node.lookup_table;
            }
        }
        Ok(Self { network, catalogue, checked, ports, timeless })
    }

    /// The fields of a stream.
    pub fn schema(&self, stream: &Input) -> Option<&Schema> {
        self.checked.outputs(&stream.from)?.get(stream.output)
    }

    /// Whether this operator is a source.
    pub fn is_source(&self, name: &str) -> bool {
        self.ports.lock().inlets.contains_key(name)
    }

    /// Whether this operator asks a peer, which a test can answer for.
    pub fn is_client(&self, name: &str) -> bool {
        self.ports.lock().outlets.get(name).is_some_and(|outlet| outlet.answers.is_some())
    }

    /// Whether this operator is a source whose stream declares `ts`.
    pub fn is_stamped(&self, name: &str) -> bool {
        self.ports.lock().inlets.get(name).is_some_and(|inlet| inlet.is_stamped)
    }

    /// Whether this operator is a lookup table, or has no other input. Its stream is over before time starts.
    pub fn is_timeless(&self, name: &str) -> bool {
        self.timeless.contains(name)
    }

    /// What `ask` says of the sources that read messages, each by name.
    pub fn receivers<T>(&self, mut ask: impl FnMut(&str, &dyn Receiver) -> Option<T>) -> Vec<T> {
        self.ports.lock().inlets.iter().filter_map(|(name, inlet)| ask(name, inlet.receiver.as_deref()?)).collect()
    }

    /// What `ask` says of the sinks that make messages, each by name, in the order of the network.
    pub fn senders<T>(&self, mut ask: impl FnMut(&str, &dyn Sender) -> Option<T>) -> Vec<T> {
        let ports = self.ports.lock();
        let sender = |spec: &OperatorSpec| ask(&spec.name, ports.outlets.get(&spec.name)?.sender.as_deref()?);
        self.network.operators.iter().filter_map(sender).collect()
    }

    /// Keeps what a stream carries, under the name that this gives; see [`Simulation::take`].
    pub fn watch_stream(&mut self, stream: &Input) -> String {
        let name = format!("{WATCH} {} {}", stream.from, stream.output);
        if !self.ports.lock().outlets.contains_key(&name) {
            self.network.operators.push(OperatorSpec::new(WATCH, &name).input_from(&stream.from, stream.output));
            self.watch_sink(&name);
        }
        name
    }

    /// Keeps what a sink would send.
    pub fn watch_sink(&mut self, name: &str) {
        self.ports.lock().outlets.entry(name.into()).or_default().kept = Some(Vec::new());
    }

    /// Starts at `now`, with these rows in the lookup tables. `log` and `stdout` stand in for the standard streams.
    pub fn start(
        self,
        now: i64,
        rows: &[Stimulus],
        log: Log,
        stdout: Arc<Mutex<dyn Write + Send>>,
    ) -> Result<Simulation> {
        let time = Arc::<ManualTime>::default();
        time.step(now);
        let options = Options { time: time.clone(), log, stdout: Some(stdout), ..Options::default() };
        let mut manager = Manager::manual(self.catalogue.clone(), options.clone());
        manager.apply(&self.network).map_err(|refusal| Error::new(refusal.to_string()))?;
        let mut simulation =
            Simulation { setup: self, manager: Some(manager), options, store: MemoryStore::default(), time };
        rows.iter().for_each(|row| simulation.put(row));
        simulation.settle().map(|()| simulation)
    }
}

/// A running simulation. Its input never ends, so dropping it emits no open window.
pub struct Simulation {
    setup: Setup,
    /// None while the network is down.
    manager: Option<Manager>,
    options: Options,
    store: MemoryStore,
    time: Arc<ManualTime>,
}

impl Simulation {
    /// Lets time pass until `to`.
    pub fn advance(&mut self, to: i64) -> Result<()> {
        self.time.advance((to - self.time.wall()).max(0));
        self.settle()
    }

    /// Puts a tuple or a message in, at the present time.
    pub fn give(&mut self, stimulus: &Stimulus) -> Result<()> {
        self.put(stimulus);
        self.settle()
    }

    /// Saves the network's state and stops it. Until the [`restart`](Self::restart), only sources can be given anything.
    pub fn stop(&mut self) -> Result<()> {
        self.manager.take().map_or(Ok(()), |mut manager| manager.checkpoint(&mut self.store))
    }

    /// Starts the network from its saved state, and lets it catch up.
    pub fn restart(&mut self) -> Result<()> {
        for (name, inlet) in &mut self.setup.ports.lock().inlets {
            let lost = std::mem::take(&mut inlet.lost);
            if lost > 0 {
                let count = if lost == 1 { "1 message was".into() } else { format!("{lost} messages were") };
                let cause = "since nothing keeps this source's input";
                (self.options.log)(&format!("warning: `{name}`: {count} lost while dsm was down, {cause}"));
            }
        }
        let mut manager = Manager::manual(self.setup.catalogue.clone(), self.options.clone());
        let saved = self.store.load()?;
        manager.start_from(&self.setup.network, saved).map_err(|refusal| Error::new(refusal.to_string()))?;
        self.manager = Some(manager);
        self.settle()
    }

    /// Takes what has passed a watched place since it was last asked. More than [`MAX_UNCLAIMED`] means that some is missing.
    /// The numbers give the order in which things have passed different places.
    pub fn take(&mut self, name: &str) -> Vec<(u64, Carried)> {
        let mut ports = self.setup.ports.lock();
        ports.outlets.get_mut(name).and_then(|outlet| outlet.kept.as_mut()).map(std::mem::take).unwrap_or_default()
    }

    fn put(&mut self, stimulus: &Stimulus) {
        let now = self.time.wall();
        match stimulus {
            Stimulus::Message { sources, message, is_stamped } => {
                for source in sources {
                    self.send(source, Arrival::Message(message.clone(), (!is_stamped).then_some(now)));
                }
            }
            Stimulus::Answer { clients, address, payload } => {
                let mut ports = self.setup.ports.lock();
                let outlets = ports.outlets.iter_mut().filter(|(name, _)| clients.contains(name));
                for answers in outlets.filter_map(|(_, outlet)| outlet.answers.as_mut()) {
                    if address.is_none() {
                        answers.clear();
                    }
                    answers.insert(address.clone(), payload.clone());
                }
            }
            Stimulus::Tuple { stream, stamp, values } => {
                let Some(schema) = self.setup.schema(stream) else { return };
                let mut batch = Batch::default();
                values.iter().fold(&mut batch.write(schema, stamp.unwrap_or(now)), |writer, value| writer.push(value));
                if self.setup.is_source(&stream.from) {
                    self.send(&stream.from, Arrival::Tuples(batch));
                } else if let Some(manager) = &mut self.manager {
                    manager.inject(&stream.from, stream.output, &mut batch);
                }
            }
        }
    }

    fn send(&self, source: &str, arrival: Arrival) {
        let mut ports = self.setup.ports.lock();
        let inlet = ports.inlets.entry(source.into()).or_default();
        if self.manager.is_some() { inlet.arrive(arrival) } else { inlet.arrive_unheard(arrival) }
    }

    fn settle(&mut self) -> Result<()> {
        let Some(manager) = &mut self.manager else { return Ok(()) };
        manager.turn();
        if manager.poll() != Status::Failed {
            return Ok(());
        }
        self.manager.take().map_or(Ok(()), Manager::finish)
    }
}
