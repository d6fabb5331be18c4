//! Checks a test against its network, and works out what happens when.

use super::clock::{self, Clock};
use super::values::{self, Fields};
use dsm_host::Program;
use dsm_mdsl::{Action, Compilation, Diagnostic, Phrase, Publishing, Step, Target, Test};
use dsm_runtime::expr::Compiler;
use dsm_runtime::simulation::{Message, Setup, Stimulus};
use dsm_runtime::{Catalogue, Input, Network, Param, Problem, Schema, Subject, Type, Value, time};
use jiff::tz::TimeZone;
use serde_json::Value as Json;
use std::collections::BTreeMap;

/// The most steps in a test, with its repeats written out. Each tuple, message and round counts as one.
const MAX_STEPS: usize = 100_000;

/// Where a test looks.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Channel {
    /// A stream, by the name of its watcher.
    Stream(String),
    /// A topic or a location.
    Address(String),
}

pub enum Expected {
    Anything,
    Fields(Fields),
    Payload(Json),
}

pub enum Event {
    Advance(i64),
    Give(Stimulus),
    Stop,
    Restart,
    /// With whether the message must be retained, if the test says.
    Expect(Channel, Expected, Option<bool>),
    ExpectNo(Channel),
    Ignore(Channel),
}

/// A stream or a sink, all of whose output the test must account for.
pub struct Watch<'a> {
    /// Where the test first names it.
    pub named: &'a Phrase,
    /// A stream's fields.
    pub schema: Option<Schema>,
}

/// A checked test.
pub struct Script<'a> {
    pub(super) source: &'a Compilation,
    pub(super) setup: Setup,
    pub(super) zone: TimeZone,
    pub(super) start: i64,
    /// The rows of the lookup tables.
    pub(super) rows: Vec<Stimulus>,
    pub(super) events: Vec<(&'a Phrase, Event)>,
    pub(super) watches: BTreeMap<String, Watch<'a>>,
    pub(super) name: &'a Phrase,
}

type Checked<'a, T> = Result<T, (&'a Phrase, Problem)>;

impl<'a> Script<'a> {
    pub(crate) fn new(test: &'a Test, program: &'a Program, catalogue: &Catalogue) -> Result<Self, Vec<Diagnostic>> {
        let source = program.compilation().ok_or_else(Vec::new)?;
        let place = |(phrase, problem): (&Phrase, Problem)| vec![source.locate_in(phrase, &problem)];
        let settings = test.steps.iter().map_while(|step| match &step.action {
            Action::Set(name, value) => Some((name, value)),
            _ => None,
        });
        let settings: Vec<_> = settings.collect();
        let mut network = program.network().clone();
        settings.iter().try_for_each(|(name, value)| set(&mut network, name, value)).map_err(place)?;
        let blame = |problem: &Problem| {
            let is_set = |name: &Phrase| matches!(&problem.subject, Subject::Variable(package, variable) if split(&name.text) == (package, variable));
            match settings.iter().rfind(|(name, _)| is_set(name)) {
                Some((_, value)) => source.locate_in(value, problem),
                None if settings.is_empty() => source.locate(problem),
                None => source.locate(
                    &problem.clone().hint(format!("this follows from a `set` in the test {:?}", test.name.text)),
                ),
            }
        };
        let setup = Setup::new(network.clone(), catalogue)
            .map_err(|problems| problems.iter().map(blame).collect::<Vec<_>>())?;
        dsm_runtime::with_compiler(&network, "", |compiler| {
            let clock = Clock::new(compiler.0.zone());
            let name = &test.name;
            let script = Self {
                source,
                setup,
                zone: clock.zone.clone(),
                start: clock.now,
                rows: Vec::new(),
                events: Vec::new(),
                watches: BTreeMap::new(),
                name,
            };
            let mut writer = Writer { script, compiler, clock, started: false, restart: None, count: 0 };
            writer.steps(&test.steps[settings.len()..]).map_err(place)?;
            if !writer.script.events.iter().any(|(_, event)| matches!(event, Event::Expect(..) | Event::ExpectNo(_))) {
                return Err(place((
                    name,
                    Problem::new("this test expects nothing").hint("add `expect …;` or `expect no …;`"),
                )));
            }
            Ok(writer.script)
        })
    }
}

/// The package and the name of a variable.
fn split(name: &str) -> (&str, &str) {
    name.split_once('.').unwrap_or(("", name))
}

fn set<'a>(network: &mut Network, name: &'a Phrase, value: &Phrase) -> Checked<'a, ()> {
    // The parameter of a defined operator is a variable with a dot in its name.
    let is_own = network.packages.get("").is_some_and(|main| main.variables.contains_key(&name.text));
    let (package, own) = if is_own { ("", name.text.as_str()) } else { split(&name.text) };
    if let Some(variable) = network.packages.get_mut(package).and_then(|package| package.variables.get_mut(own)) {
        variable.value = Param::Expr(value.text.clone());
        network.overrides.remove(&name.text);
        return Ok(());
    }
    let known = network.packages.iter().flat_map(|(package, contents)| {
        contents
            .variables
            .keys()
            .map(move |name| if package.is_empty() { name.clone() } else { format!("{package}.{name}") })
    });
    Err((name, Problem::unknown("variable", &name.text, known)))
}

/// An error for an address that fits none of these patterns.
fn unreached(cause: &str, mut patterns: Vec<String>) -> Problem {
    patterns.retain(|pattern| !pattern.is_empty());
    patterns.sort();
    patterns.dedup();
    Problem::new(cause).hint(if patterns.is_empty() {
        "if the location comes from `env()`, `set` its variable".into()
    } else {
        format!("the network has `{}`", patterns.join("`, `"))
    })
}

struct Writer<'a, 'c> {
    script: Script<'a>,
    compiler: Compiler<'c>,
    clock: Clock,
    /// Something has happened, so the start is fixed.
    started: bool,
    /// Inside a `down`: when it ends.
    restart: Option<i64>,
    count: usize,
}

impl<'a> Writer<'a, '_> {
    fn steps(&mut self, steps: &'a [Step]) -> Checked<'a, ()> {
        steps.iter().try_for_each(|step| self.step(step))
    }

    fn step(&mut self, Step { whole, action }: &'a Step) -> Checked<'a, ()> {
        match action {
            Action::Set(..) => {
                Err((whole, Problem::new("`set` goes before all other steps, since it holds for the whole test")))
            }
            Action::Expect(..) | Action::ExpectNo(_) | Action::Ignore(_) if self.restart.is_some() => Err((
                whole,
                Problem::new("nothing comes out while dsm is down").hint("move this step after the `down`"),
            )),
            Action::Down(..) if self.restart.is_some() => {
                Err((whole, Problem::new("dsm is already down").hint("one `down` cannot stand inside another")))
            }
            Action::Down(span, steps) => self.down(whole, span, steps),
            Action::At(time) => {
                let to = self.clock.coming(&self.constant(time, None)?).map_err(|problem| (time, problem))?;
                if !self.started {
                    self.script.start = to;
                    self.clock.now = to;
                }
                self.advance(time, to)
            }
            Action::Wait(span) => self.advance(span, self.after(span)?),
            Action::Give(name, tuples) => tuples.iter().try_for_each(|tuple| self.give(name, tuple)),
            Action::Publish(target, payloads, publishing) => {
                payloads.iter().try_for_each(|payload| self.publish(target, payload, *publishing))
            }
            Action::Answer(target, payload) => self.answer(target, payload),
            Action::Expect(target, values, retained) => {
                let (channel, schema) = self.watch(target)?;
                if values.is_empty() {
                    return self.push(whole, Event::Expect(channel, Expected::Anything, *retained));
                }
                values.iter().try_for_each(|value| {
                    let expected = match &schema {
                        Some(schema) => values::fields(value, schema, self.compiler, &self.clock).map(Expected::Fields),
                        None => values::payload(value, self.compiler).map(Expected::Payload),
                    };
                    self.push(
                        value,
                        Event::Expect(channel.clone(), expected.map_err(|problem| (value, problem))?, *retained),
                    )
                })
            }
            Action::ExpectNo(target) => {
                self.watch(target).and_then(|(channel, _)| self.push(whole, Event::ExpectNo(channel)))
            }
            Action::Ignore(target) => {
                self.watch(target).and_then(|(channel, _)| self.push(whole, Event::Ignore(channel)))
            }
            Action::Repeat(count, steps) => (0..count.text.parse().unwrap_or(usize::MAX))
                .try_for_each(|_| self.count_step(count).and_then(|()| self.steps(steps))),
        }
    }

    fn constant(&self, phrase: &'a Phrase, ty: Option<Type>) -> Checked<'a, Value<'static>> {
        phrase.tree().and_then(|ast| self.compiler.constant(ast, ty)).map_err(|problem| (phrase, problem))
    }

    /// The time when this duration has passed.
    fn after(&self, span: &'a Phrase) -> Checked<'a, i64> {
        let ms = self.constant(span, Some(Type::Duration))?.as_int();
        let ms = ms.ok_or_else(|| (span, Problem::new("this duration is null")))?;
        Ok(self.clock.now.saturating_add(ms))
    }

    fn down(&mut self, whole: &'a Phrase, span: &'a Phrase, steps: &'a [Step]) -> Checked<'a, ()> {
        let restart = self.after(span)?;
        self.check_reachable(span, restart)?;
        self.push(whole, Event::Stop)?;
        self.restart = Some(restart);
        self.steps(steps)?;
        self.restart = None;
        self.advance(span, restart)?;
        self.push(whole, Event::Restart)
    }

    fn count_step(&mut self, phrase: &'a Phrase) -> Checked<'a, ()> {
        self.count += 1;
        if self.count > MAX_STEPS {
            return Err((phrase, Problem::new(format!("a test can have at most {MAX_STEPS} steps, with its repeats"))));
        }
        Ok(())
    }

    fn push(&mut self, phrase: &'a Phrase, event: Event) -> Checked<'a, ()> {
        self.started = true;
        self.script.events.push((phrase, event));
        self.count_step(phrase)
    }

    fn check_reachable(&self, phrase: &'a Phrase, to: i64) -> Checked<'a, ()> {
        if to < self.clock.now {
            let now = clock::show(self.clock.now, &self.clock.zone);
            return Err((phrase, Problem::new(format!("time cannot go back, and it is already {now}"))));
        }
        if to > time::MAX {
            return Err((phrase, Problem::new("this is past the year 9999")));
        }
        if let Some(restart) = self.restart.filter(|restart| to > *restart) {
            let [to, restart] = [to, restart].map(|time| clock::show(time, &self.clock.zone));
            let problem = Problem::new(format!("this moves time to {to}, but the `down` ends at {restart}"));
            return Err((phrase, problem.hint("make the `down` longer, or move this step after it")));
        }
        Ok(())
    }

    fn advance(&mut self, phrase: &'a Phrase, to: i64) -> Checked<'a, ()> {
        self.check_reachable(phrase, to)?;
        self.clock.now = to;
        self.push(phrase, Event::Advance(to))
    }

    fn stream(&self, name: &'a Phrase) -> Checked<'a, (Input, Schema)> {
        let stream = self.script.source.stream(&name.text).map_err(|problem| (name, problem))?;
        let schema = self.script.setup.schema(stream).ok_or_else(|| (name, Problem::new("this is not a stream")))?;
        Ok((stream.clone(), schema.clone()))
    }

    fn give(&mut self, name: &'a Phrase, tuple: &'a Phrase) -> Checked<'a, ()> {
        let (stream, schema) = self.stream(name)?;
        let operator = stream.from.clone();
        if self.restart.is_some() && !self.script.setup.is_source(&operator) {
            let problem = Problem::new("while dsm is down, only a source can be given tuples");
            return Err((name, problem.hint("give them to the `in` that this stream comes from")));
        }
        let fields = values::fields(tuple, &schema, self.compiler, &self.clock).map_err(|problem| (tuple, problem))?;
        let mut values = vec![Value::Null; schema.payload().len()];
        let mut stamp = None;
        for (index, value) in fields {
            match index.checked_sub(1) {
                Some(index) => values[index] = value,
                // To an intake, the start of time is a stamp that is missing.
                None => stamp = Some(value.as_int().unwrap_or(time::MIN)),
            }
        }
        if stamp.is_some() && !self.script.setup.is_stamped(&operator) {
            let problem = Problem::new("on this stream, a tuple's `ts` is the test's time");
            let hint = "move that with `at` or `wait`; only a source whose stream declares `time ts` takes a stamp";
            return Err((tuple, problem.hint(hint)));
        }
        self.stimulate(name, &operator, Stimulus::Tuple { stream, stamp, values })
    }

    fn publish(&mut self, target: &'a Target, payload: &'a Phrase, publishing: Publishing) -> Checked<'a, ()> {
        let (named, address, sources) = match target {
            Target::Address(topic) if topic.text.contains(['+', '#']) => {
                return Err((topic, Problem::new("a topic to publish on cannot hold the wildcards `+` and `#`")));
            }
            Target::Address(topic) => {
                let sources = self
                    .script
                    .setup
                    .receivers(|name, receiver| receiver.subscribes(&topic.text).then(|| name.to_string()));
                (topic, Some(topic.text.clone()), sources)
            }
            Target::Stream(name) => {
                let source = self.stream(name)?.0.from;
                (name, None, self.script.setup.receivers(|name, _| (name == source).then(|| source.clone())))
            }
        };
        let Some(first) = sources.first().cloned() else {
            let filters = self.script.setup.receivers(|_, receiver| receiver.filter().map(String::from));
            return Err((
                named,
                match address {
                    Some(_) => unreached("no `in` subscribes to this topic", filters),
                    None => Problem::new("only an `in` reads messages").hint("use `give` for any other stream"),
                },
            ));
        };
        if publishing.stamped && !sources.iter().any(|source| self.script.setup.is_stamped(source)) {
            let problem = Problem::new("no `in` that gets this message reads a stamp");
            return Err((named, problem.hint("declare `time ts` in its stream, or leave out `stamped`")));
        }
        let json = values::payload(payload, self.compiler).map_err(|problem| (payload, problem))?;
        let message = Message { address, payload: values::bytes(&json), retained: publishing.retained };
        self.stimulate(named, &first, Stimulus::Message { sources, message, is_stamped: publishing.stamped })
    }

    fn answer(&mut self, target: &'a Target, payload: &'a Phrase) -> Checked<'a, ()> {
        let setup = &self.script.setup;
        let (named, address, mut clients) = match target {
            Target::Stream(name) => (name, None, vec![self.stream(name)?.0.from]),
            Target::Address(url) => {
                let asking = setup.senders(|name, sender| sender.address(&url.text).map(|_| name.to_string()));
                (url, Some(url.text.clone()), asking)
            }
        };
        clients.retain(|name| setup.is_client(name));
        if clients.is_empty() {
            let mut urls = setup.senders(|name, sender| Some((name.to_string(), sender.pattern().to_string())));
            urls.retain(|(name, _)| setup.is_client(name));
            let problem = match address {
                Some(_) if !urls.is_empty() => {
                    unreached("no `fetch` asks this URL", urls.into_iter().map(|(_, url)| url).collect())
                }
                _ => Problem::new("only a `fetch` is answered").hint("use `publish` for the reply to an `in`"),
            };
            return Err((named, problem));
        }
        let json = values::payload(payload, self.compiler).map_err(|problem| (payload, problem))?;
        let payload = (!json.is_null()).then(|| values::bytes(&json));
        let answer = Stimulus::Answer { clients, address, payload };
        if self.started {
            return self.push(named, Event::Give(answer));
        }
        // It then holds for the lookup tables too, and a later `at` still sets the start.
        self.script.rows.push(answer);
        self.count_step(named)
    }

    /// `operator` is where it enters the network.
    fn stimulate(&mut self, named: &'a Phrase, operator: &str, stimulus: Stimulus) -> Checked<'a, ()> {
        if !self.script.setup.is_timeless(operator) {
            return self.push(named, Event::Give(stimulus));
        }
        if !self.script.setup.is_source(operator) {
            return Err((
                named,
                Problem::new("this stream is made from a lookup table").hint("give the rows to the table"),
            ));
        }
        self.script.rows.push(stimulus);
        self.count_step(named)
    }

    fn watch(&mut self, target: &'a Target) -> Checked<'a, (Channel, Option<Schema>)> {
        match target {
            Target::Stream(named) => {
                let (stream, schema) = self.stream(named)?;
                let name = self.script.setup.watch_stream(&stream);
                self.script
                    .watches
                    .entry(name.clone())
                    .or_insert_with(|| Watch { named, schema: Some(schema.clone()) });
                Ok((Channel::Stream(name), Some(schema)))
            }
            Target::Address(named) => {
                let Script { setup, watches, .. } = &mut self.script;
                let sinks = setup.senders(|name, sender| Some((name.to_string(), sender.address(&named.text)?)));
                let Some((_, address)) = sinks.first().cloned() else {
                    return Err((
                        named,
                        unreached("no `out` sends there", setup.senders(|_, sender| Some(sender.pattern().into()))),
                    ));
                };
                for (name, _) in sinks {
                    setup.watch_sink(&name);
                    watches.entry(name).or_insert(Watch { named, schema: None });
                }
                Ok((Channel::Address(address), None))
            }
        }
    }
}
