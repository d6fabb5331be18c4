//! What takes the place of the operators that touch the world.

use super::feed::{Feed, Inlet};
use super::{Carried, MAX_UNCLAIMED};
use crate::contract::plan::Body;
use crate::state::Table;
use crate::tuple::{Batch, Tuple};
use crate::{
    Admission, Args, Catalogue, Context, Declaration, Intake, Operator, Output, Plan, Problem, Reporter, Result, Sink,
    SinkStart, Timing,
};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The kind of the sinks that watch streams. No name in mDSL holds a backtick.
pub(super) const WATCH: &str = "`watch`";

/// A message as it would travel.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    /// Its topic or, where there are none, its location.
    pub address: Option<String>,
    /// Its bytes.
    pub payload: Vec<u8>,
    /// On its way in, a broker had kept it from before the subscription. On its way out, a broker is asked to keep it.
    pub retained: bool,
}

/// The half of a source that makes tuples of messages.
pub trait Receiver: Send {
    /// The topics that it subscribes to, as the user wrote them.
    fn filter(&self) -> Option<&str>;

    /// Whether a message on this topic would reach it.
    fn subscribes(&self, topic: &str) -> bool;

    /// Whether it reads the messages that a broker had retained.
    fn takes_retained(&self) -> bool;

    /// Whether what is sent to it while the network is down is kept for it.
    fn keeps_input(&self) -> bool;

    /// Whether its peer keeps only the last message of each address, with the time at which that was sent.
    fn keeps_last_only(&self) -> bool {
        false
    }

    /// Admits a message's tuples, and reports its rejects.
    fn read(&mut self, message: &Message, intake: &mut Intake, reporter: &Reporter) -> Result<()>;
}

/// The half of a sink that makes messages of tuples.
pub trait Sender: Send {
    /// Where it sends, as the user wrote it.
    fn pattern(&self) -> &str;

    /// The address that its messages have if they go where a user means by this text; none if they never do.
    fn address(&self, written: &str) -> Option<String>;

    /// This tuple's message, if it has one.
    fn make(&mut self, tuple: Tuple<'_>, reporter: &Reporter) -> Result<Option<Message>>;
}

/// What a [`Declaration`] puts in its operator's place in a simulation.
///
/// No source or sink is opened there, whether or not it declares one of these.
pub enum StandIn {
    /// A source that can also be given raw messages.
    Source(Box<dyn Receiver>),
    /// A sink whose messages can be looked at.
    Sink(Box<dyn Sender>),
    /// An operator that only passes its input on, for one that stores or sends tuples on the way.
    Pass,
    /// Another operator, which touches nothing.
    Operator(Box<Plan>),
    /// An operator that asks a peer: what makes its requests, and its plan with the test as that peer.
    Client(Box<dyn Sender>, Box<dyn FnOnce(TestPeer) -> Plan>),
}

/// What a test has said that a peer answers: at one address, or at any other. None is a failure.
pub(super) type Answers = BTreeMap<Option<String>, Option<Vec<u8>>>;

/// The test, as the peer of one operator.
pub struct TestPeer(SharedPorts);

impl TestPeer {
    /// Shows the test this tuple's request, and gives the answer, if there is one. `reporter` is the operator's.
    pub fn ask(&self, tuple: Tuple<'_>, reporter: &Reporter) -> Result<Option<Vec<u8>>> {
        let mut ports = self.0.lock();
        let write = ports.writes;
        let Some(Outlet { sender: Some(sender), kept, answers: Some(answers) }) =
            ports.outlets.get_mut(reporter.name())
        else {
            return Ok(None);
        };
        let Some(request) = sender.make(tuple, reporter)? else { return Ok(None) };
        let answer = answers.get(&request.address).or(answers.get(&None)).cloned().flatten();
        if let Some(kept) = kept.as_mut().filter(|kept| kept.len() <= MAX_UNCLAIMED) {
            kept.push((write, Carried::Message(tuple.ts(), request)));
        }
        Ok(answer)
    }
}

#[derive(Default)]
pub(super) struct Outlet {
    pub sender: Option<Box<dyn Sender>>,
    /// What it has taken, if it is watched, each with the number of the write.
    pub kept: Option<Vec<(u64, Carried)>>,
    /// There are some if it is a client.
    pub answers: Option<Answers>,
}

/// The stand-ins' state, by operator.
#[derive(Default)]
pub(super) struct Ports {
    pub inlets: BTreeMap<String, Inlet>,
    pub outlets: BTreeMap<String, Outlet>,
    /// How many batches the sinks have taken.
    writes: u64,
}

pub(super) type SharedPorts = Arc<Mutex<Ports>>;

/// The same kinds of operator, each checked as usual and then stood in for if need be.
pub(super) fn catalogue(real: &Catalogue, ports: &SharedPorts) -> Catalogue {
    let watch_ports = ports.clone();
    let watch = Declaration::new(WATCH, "", move |args| Ok(recorder(args, None, &watch_ports)));
    let replace = |declaration: &Declaration| {
        let (real, ports) = (declaration.clone(), ports.clone());
        Declaration { planner: Arc::new(move |args| plan(&real, args, &ports)), ..declaration.clone() }
    };
    let mut catalogue = real.clone();
    real.iter().map(replace).chain([watch]).for_each(|declaration| catalogue.add(declaration));
    catalogue
}

fn plan(declaration: &Declaration, args: &Args<'_>, ports: &SharedPorts) -> Result<Plan, Problem> {
    let real = (declaration.planner)(args)?;
    let stand_in = declaration.stand_in.as_ref().map(|stand_in| stand_in(args)).transpose()?;
    Ok(match (stand_in, &real.body) {
        (Some(StandIn::Pass), _) => {
            let mut plan = Plan::operator(Pass, [args.input().clone()]);
            plan.properties.stores = real.properties.stores;
            plan
        }
        (Some(StandIn::Operator(plan)), _) => *plan,
        (Some(StandIn::Client(sender, plan)), _) => {
            let mut locked = ports.lock();
            let outlet = locked.outlets.entry(args.name().into()).or_default();
            outlet.sender = Some(sender);
            outlet.answers.get_or_insert_default();
            plan(TestPeer(ports.clone()))
        }
        (Some(StandIn::Sink(sender)), _) => {
            let mut plan = recorder(args, Some(sender), ports);
            plan.properties.command_age = real.properties.command_age;
            plan
        }
        (_, Body::Sink(_)) => recorder(args, None, ports),
        (stand_in, Body::Source(_, admission)) => {
            let receiver = if let Some(StandIn::Source(receiver)) = stand_in { Some(receiver) } else { None };
            let mut locked = ports.lock();
            let inlet = locked.inlets.entry(args.name().into()).or_default();
            inlet.receiver = receiver;
            inlet.is_stamped = admission.stamped;
            // Every source but a lookup table runs on the simulated arrival clock, and nothing waits for late tuples.
            let admission = Admission {
                live: !inlet.is_table,
                stamped: admission.stamped,
                // A location that waits for `env()` is more likely a broker than a file.
                file: admission.file && !admission.stamped && !args.awaits_env(),
                ..Admission::default()
            };
            Plan::source(Feed { ports: ports.clone(), reporter: None }, real.outputs[0].clone(), admission)
        }
        (_, Body::Operator(_)) if real.properties.has_side_effects => {
            return Err(Problem::new(format!("`{}` has side effects, so a test cannot run it", declaration.name)));
        }
        (_, Body::Operator(_)) => real,
    })
}

fn recorder(args: &Args<'_>, sender: Option<Box<dyn Sender>>, ports: &SharedPorts) -> Plan {
    let backlog_id = sender.as_ref().map(|sender| crc32fast::hash(sender.pattern().as_bytes()).into());
    ports.lock().outlets.entry(args.name().into()).or_default().sender = sender;
    Plan::sink(Recorder { ports: ports.clone(), backlog_id, schema: args.input().clone(), reporter: None })
}

pub(crate) struct Pass;

impl Operator for Pass {
    type State = ();

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        out.pass(0, tuple);
        Ok(())
    }
}

struct Recorder {
    ports: SharedPorts,
    backlog_id: Option<u64>,
    schema: crate::Schema,
    reporter: Option<Reporter>,
}

impl Sink for Recorder {
    fn blocks(&self) -> bool {
        false
    }

    fn backlog_id(&self) -> Option<u64> {
        self.backlog_id
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        self.reporter = Some(context.reporter.clone());
        Ok(())
    }

    fn start(&mut self, _: SinkStart<'_>) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        let mut ports = self.ports.lock();
        ports.writes += 1;
        let write = ports.writes;
        let Some(reporter) = &self.reporter else { return Ok(()) };
        let Some(Outlet { sender, kept, .. }) = ports.outlets.get_mut(reporter.name()) else { return Ok(()) };
        for tuple in batch.iter() {
            // A message is made even if no one looks, so that its reject is reported.
            let message = sender.as_mut().map(|sender| sender.make(tuple, reporter)).transpose()?;
            // One past the limit is enough to show that it was passed.
            let Some(kept) = kept.as_mut().filter(|kept| kept.len() <= MAX_UNCLAIMED) else { continue };
            let ts = tuple.ts();
            let carried = match message {
                Some(message) => message.map(|message| Carried::Message(ts, message)),
                None => Some(Carried::Tuple(tuple.values(&self.schema).map(crate::Value::into_owned).collect())),
            };
            kept.extend(carried.map(|carried| (write, carried)));
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}
