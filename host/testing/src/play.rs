//! Plays a script, and words the first thing that is not as it expects.

use super::clock;
use super::script::{Channel, Event, Expected, Script, Watch};
use super::values::{self, Difference};
use dsm_mdsl::{Diagnostic, Phrase};
use dsm_runtime::Problem;
use dsm_runtime::simulation::{Carried, MAX_UNCLAIMED, Simulation};
use jiff::tz::TimeZone;
use parking_lot::Mutex;
use std::collections::{BTreeMap, VecDeque};
use std::io::Write;
use std::sync::Arc;

/// How many unexpected tuples or messages a failure lists.
const LISTED: usize = 5;
/// How many of the last lines that the network printed or logged are kept.
const KEPT_LINES: usize = 40;

/// How a test went.
pub struct Verdict {
    /// Where and why it failed, and the lines that show the difference.
    pub failure: Option<(Diagnostic, Vec<String>)>,
    /// The last lines that the network logged, and then those that it printed.
    pub said: Vec<String>,
}

#[derive(Default)]
struct Transcript(VecDeque<String>);

impl Transcript {
    fn add(&mut self, line: &str) {
        self.0.push_back(line.into());
        self.0.drain(..self.0.len().saturating_sub(KEPT_LINES));
    }
}

/// The runtime writes whole lines.
impl Write for Transcript {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        String::from_utf8_lossy(bytes).lines().for_each(|line| self.add(line));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

struct Fault<'a> {
    phrase: &'a Phrase,
    cause: String,
    details: Vec<String>,
}

fn fault(phrase: &Phrase, cause: impl ToString) -> Fault<'_> {
    Fault { phrase, cause: cause.to_string(), details: Vec::new() }
}

impl Script<'_> {
    pub fn play(self) -> Verdict {
        let Self { source, setup, zone, start, rows, events, watches, name } = self;
        let logged = Arc::<Mutex<Transcript>>::default();
        let printed = Arc::<Mutex<Transcript>>::default();
        let log = logged.clone();
        let started = setup.start(start, &rows, Arc::new(move |line| log.lock().add(line)), printed.clone());
        let outcome = started.map_err(|error| fault(name, error)).and_then(|simulation| {
            let mut player = Player { simulation, zone, now: start, watches: &watches, unclaimed: BTreeMap::new() };
            events.iter().try_for_each(|(phrase, event)| player.event(phrase, event))?;
            player.finish()
        });
        let place = |fault: Fault<'_>| (source.locate_in(fault.phrase, &Problem::new(fault.cause)), fault.details);
        let said = [logged, printed].iter().flat_map(|lines| std::mem::take(&mut lines.lock().0)).collect();
        Verdict { failure: outcome.err().map(place), said }
    }
}

struct Player<'a> {
    simulation: Simulation,
    zone: TimeZone,
    now: i64,
    watches: &'a BTreeMap<String, Watch<'a>>,
    /// What has come and has not been expected yet, oldest first, each with the watch that saw it.
    unclaimed: BTreeMap<Channel, VecDeque<(&'a Watch<'a>, Carried)>>,
}

impl<'a> Player<'a> {
    fn event(&mut self, phrase: &'a Phrase, event: &Event) -> Result<(), Fault<'a>> {
        self.collect()?;
        match event {
            Event::Advance(to) => {
                self.now = *to;
                self.simulation.advance(*to).map_err(|error| fault(phrase, error))
            }
            Event::Give(stimulus) => self.simulation.give(stimulus).map_err(|error| fault(phrase, error)),
            Event::Stop => self.simulation.stop().map_err(|error| fault(phrase, error)),
            Event::Restart => self.simulation.restart().map_err(|error| fault(phrase, error)),
            Event::Expect(channel, expected, retained) => self.expect(phrase, channel, expected, *retained),
            Event::ExpectNo(channel) => self.expect_no(phrase, channel, "expected nothing"),
            Event::Ignore(channel) => {
                self.unclaimed.remove(channel);
                Ok(())
            }
        }
    }

    /// Sorts what has come into its channels. Several sinks can send to one address, so their messages are merged by time,
    /// and then in the order in which they were sent.
    fn collect(&mut self) -> Result<(), Fault<'a>> {
        let mut news = Vec::new();
        for (name, watch) in self.watches {
            let carried = self.simulation.take(name);
            if carried.len() > MAX_UNCLAIMED {
                return Err(fault(
                    watch.named,
                    format!("this carried more than the limit of {MAX_UNCLAIMED} in one step"),
                ));
            }
            // A late message keeps its place among those of its own sink.
            let mut newest = i64::MIN;
            for (number, carried) in carried {
                if let Carried::Message(ts, _) = carried {
                    newest = newest.max(ts);
                }
                news.push(((newest, number), name, watch, carried));
            }
        }
        news.sort_by_key(|(place, ..)| *place);
        for (_, name, watch, carried) in news {
            let channel = match &carried {
                Carried::Tuple(_) => Channel::Stream(name.clone()),
                Carried::Message(_, message) => Channel::Address(message.address.clone().unwrap_or_default()),
            };
            let queue = self.unclaimed.entry(channel).or_default();
            if queue.len() == MAX_UNCLAIMED {
                return Err(fault(
                    watch.named,
                    format!("more than the limit of {MAX_UNCLAIMED} wait to be expected here"),
                ));
            }
            queue.push_back((watch, carried));
        }
        Ok(())
    }

    fn expect(
        &mut self,
        phrase: &'a Phrase,
        channel: &Channel,
        expected: &Expected,
        retained: Option<bool>,
    ) -> Result<(), Fault<'a>> {
        let Some((watch, carried)) = self.unclaimed.get_mut(channel).and_then(VecDeque::pop_front) else {
            let elsewhere = self
                .unclaimed
                .iter()
                .filter(|(other, _)| matches!((channel, other), (Channel::Address(_), Channel::Address(_))));
            let details = self.list("sent elsewhere", elsewhere.flat_map(|(_, queue)| queue));
            return Err(Fault {
                phrase,
                cause: format!("expected this by {}, but {} nothing", self.time(), self.subject(channel)),
                details,
            });
        };
        let mut differences = match (expected, &carried, &watch.schema) {
            (Expected::Fields(fields), Carried::Tuple(found), Some(schema)) => {
                values::compare_fields(fields, found, schema, &self.zone)
            }
            (Expected::Payload(json), Carried::Message(_, message), _) => {
                values::compare_payload(json, &message.payload)
            }
            _ => Vec::new(),
        };
        if let (Some(retained), Carried::Message(_, message)) = (retained, &carried) {
            differences.extend(values::compare_retained(retained, message.retained));
        }
        if differences.is_empty() {
            return Ok(());
        }
        let line = |Difference { name, expected, found }| format!("{name}: expected {expected}, found {found}");
        let details = differences.into_iter().map(line).chain(self.list("in", [&(watch, carried)])).collect();
        Err(Fault { phrase, cause: format!("{} something else", self.subject(channel)), details })
    }

    fn expect_no(&self, phrase: &'a Phrase, channel: &Channel, wish: &str) -> Result<(), Fault<'a>> {
        let Some(queue) = self.unclaimed.get(channel).filter(|queue| !queue.is_empty()) else { return Ok(()) };
        let noun = if matches!(channel, Channel::Stream(_)) { "tuple" } else { "message" };
        let count = format!("{} {noun}{}", queue.len(), if queue.len() == 1 { "" } else { "s" });
        let cause = format!("{wish} by {}, but {} {count}", self.time(), self.subject(channel));
        Err(Fault { phrase, cause, details: self.list("found", queue) })
    }

    fn finish(&mut self) -> Result<(), Fault<'a>> {
        self.collect()?;
        let mut left = self.unclaimed.iter().filter_map(|(channel, queue)| Some((channel, queue.front()?.0.named)));
        left.try_for_each(|(channel, named)| self.expect_no(named, channel, "expected nothing more at the test's end,"))
    }

    fn time(&self) -> String {
        clock::show(self.now, &self.zone)
    }

    fn subject(&self, channel: &Channel) -> String {
        match channel {
            Channel::Stream(name) => format!("`{}` carried", self.watches[name].named.text),
            Channel::Address(address) => format!("`{address}` was sent"),
        }
    }

    fn list<'i>(&self, label: &str, items: impl IntoIterator<Item = &'i (&'a Watch<'a>, Carried)>) -> Vec<String>
    where
        'a: 'i,
    {
        let show = |(watch, carried): &(&Watch<'_>, Carried)| match carried {
            Carried::Tuple(values) => {
                watch.schema.iter().map(|schema| values::show_tuple(values, schema, &self.zone)).collect()
            }
            Carried::Message(ts, message) => {
                let address = message.address.as_deref().unwrap_or_default();
                let payload = values::show_payload(&message.payload);
                let retained = if message.retained { "retained " } else { "" };
                format!("{retained}{address:?} {payload} at {}", clock::show(*ts, &self.zone))
            }
        };
        let mut items = items.into_iter();
        let mut lines: Vec<String> =
            items.by_ref().take(LISTED).map(|item| format!("{label}: {}", show(item))).collect();
        lines.extend(Some(items.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")));
        lines
    }
}
