//! The words for one step, one note or one message.

use crate::page::Row;
use dsm_runtime::past::{Account, Carried, Caveat, Happening, Interruption, LocalTimes, Note, Step, show_value};
use dsm_runtime::simulation::Message;
use dsm_runtime::{RECENT, time};
use std::path::Path;

/// What is said of a step that sent its tuple on and has no more to tell.
pub const PASSED: &str = "it passed";
/// The most fields of a tuple, results of a step, and characters of a value, that a row shows.
const MOST_FIELDS: usize = 6;
const MOST_RESULTS: usize = 3;
const LONGEST_VALUE: usize = 120;

/// Hides secrets in a text.
pub type Redact<'a> = &'a dyn Fn(&str) -> String;

/// Secrets are hidden first, since half of one would no longer be found.
fn shorten(text: &str, redact: Redact<'_>) -> String {
    let text = redact(text);
    match text.char_indices().nth(LONGEST_VALUE) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

/// The value of a key, which is known only as text.
pub fn key_value(text: &str) -> String {
    if text == "null" { text.into() } else { format!("{text:?}") }
}

/// A message's address, without the directory that all files share.
pub fn address(message: &Message, directory: &Path) -> String {
    let address = message.address.as_deref().unwrap_or_default();
    Path::new(address).strip_prefix(directory).map_or(address.into(), |rest| rest.display().to_string())
}

pub fn payload(message: &Message, redact: Redact<'_>) -> String {
    shorten(&String::from_utf8_lossy(&message.payload), redact)
}

pub fn caveat(caveat: &Caveat, times: &LocalTimes, directory: &Path) -> String {
    match caveat {
        Caveat::ChangedFile(path) => {
            let path = path.strip_prefix(directory).unwrap_or(path).display();
            format!(
                "Take care: {path} has changed since. The replay has only its new contents, so it is not what happened."
            )
        }
        Caveat::Incomplete => "Take care: a part of the kept input is missing or damaged, and is left out.".into(),
        Caveat::LacksSecret(name) => {
            format!(
                "Take care: `{name}` had a value from `env()` or `secret()` that is not set here, so its messages lack that."
            )
        }
        Caveat::ReadsStore(name) => {
            format!("Take care: `{name}` also gives what was stored before it started. The replay leaves that out.")
        }
        Caveat::HoldsBack(name, ms) => {
            format!(
                "`{name}` holds each tuple for {} (`lateness:`), so the newest are not here yet.",
                time::duration_text(*ms)
            )
        }
        Caveat::Edited(at) => {
            let at = times.show_in_full(*at);
            format!(
                "The network was last edited at {at}. Each time is compared with what ran then; `--since` picks the start."
            )
        }
        Caveat::EditedSource(name) => {
            format!("The edit changes how `{name}` is read. That is not tried: it is given the tuples that it had.")
        }
        Caveat::NewWarning(name, message) => format!("With the edit, `{name}` warns: {message}"),
    }
}

/// Writes the rows of one account.
pub struct Words<'a> {
    pub account: &'a Account,
    pub times: LocalTimes,
}

impl Words<'_> {
    fn fields(&self, carried: &Carried, indexes: impl Iterator<Item = usize>) -> String {
        let field = |index: usize| {
            let value = show_value(&carried.tuple().get(&carried.schema, index), Some(&self.times));
            format!("{} = {}", carried.schema.fields()[index].name, shorten(&value, &self.account.redact))
        };
        let mut shown: Vec<usize> = indexes.collect();
        let more = (shown.len() > MOST_FIELDS).then(|| "…".to_string());
        // In a wide stream that several kinds of device share, most fields of each tuple are null.
        shown.retain(|index| more.is_none() || !carried.tuple().get(&carried.schema, *index).is_null());
        shown.into_iter().take(MOST_FIELDS).map(field).chain(more).collect::<Vec<_>>().join(", ")
    }

    /// The positions of the fields that say something: not `ts`, and not the key that was asked for.
    fn telling<'c>(&'c self, carried: &'c Carried) -> impl Iterator<Item = usize> + 'c {
        let is_given = |index: &usize| {
            let name = &carried.schema.fields()[*index].name;
            let value = carried.tuple().get(&carried.schema, *index).to_string();
            self.account
                .keys
                .asked
                .iter()
                .any(|choice| choice.fields == [name.as_str()] && choice.values == [value.as_str()])
        };
        (1..carried.schema.fields().len()).filter(move |index| !is_given(index))
    }

    pub fn tuple(&self, carried: &Carried) -> String {
        self.fields(carried, self.telling(carried))
    }

    /// A result, without what it only repeats of the input.
    fn result(&self, result: &Carried, input: Option<&Carried>, names_stream: bool) -> String {
        let is_new = |index: &usize| {
            let field = &result.schema.fields()[*index];
            let before =
                input.and_then(|input| Some(input.tuple().get(&input.schema, input.schema.index_of(&field.name)?)));
            field.name != "action_id" && before != Some(result.tuple().get(&result.schema, *index))
        };
        let name = self.account.scene.stream_name(&result.stream);
        let stream = name.map_or(format!("output {}", result.stream.output + 1), |name| format!("`{name}`"));
        match (self.fields(result, self.telling(result).filter(is_new)), names_stream) {
            (fields, true) if fields.is_empty() => format!("it went to {stream}"),
            (fields, true) => format!("it gave {stream} with {fields}"),
            (fields, false) if fields.is_empty() => String::new(),
            (fields, false) => format!("it gave {fields}"),
        }
    }

    /// `has_several` says that the operator has several outputs, so that each result's must be named.
    pub fn step(&self, step: &Step, has_several: bool) -> Row {
        let is_given = |name: &String| self.account.keys.asked.iter().any(|choice| choice.fields == [name.as_str()]);
        let key = step.key.iter().filter(|(name, _)| !is_given(name));
        let mut words: Vec<String> = vec![step.remark.clone()];
        let values = match &step.input {
            Some(input) if step.fields.is_empty() => self.tuple(input),
            Some(input) => {
                let of_key =
                    key.filter_map(|(name, _)| input.schema.index_of(name)).filter(|at| !step.fields.contains(at));
                let telling: Vec<usize> = self.telling(input).collect();
                let mattered = step.fields.iter().copied().filter(|index| *index == 0 || telling.contains(index));
                self.fields(input, of_key.chain(mattered))
            }
            None => key
                .map(|(name, value)| format!("{name} = {}", shorten(&key_value(value), &self.account.redact)))
                .collect::<Vec<_>>()
                .join(", "),
        };
        let results = step.results.iter().take(MOST_RESULTS);
        words.extend(results.map(|result| self.result(result, step.input.as_ref(), has_several)));
        words.extend((step.results.len() > MOST_RESULTS).then(|| "and more".into()));
        if let Some(message) = &step.message {
            let address = address(message, self.account.scene.directory());
            let to = if address.is_empty() { address } else { format!(" to {address}") };
            words.push(format!("the message{to} was {}", payload(message, &self.account.redact)));
        }
        words.retain(|words| !words.is_empty());
        if words.is_empty() {
            words.push(if step.results.is_empty() { "nothing came of it" } else { PASSED }.into());
        }
        let stamp = step.input.as_ref().map(|input| input.tuple().ts()).filter(|ts| (step.at - ts).abs() > RECENT);
        words.extend(stamp.map(|ts| format!("its stamp was {}", self.times.show(ts))));
        let mut words = words.join("; ");
        if step.count > 1 {
            words += &format!(", {} times since {}", step.count, self.times.show(step.since));
        }
        self.row(step.at, values, words)
    }

    pub fn row(&self, at: i64, values: String, words: String) -> Row {
        let time = if at == time::MIN { "at first".into() } else { self.times.show(at) };
        Row { at, time, values, words }
    }

    /// `earlier` is how many like it came before.
    pub fn note(&self, note: &Note, earlier: usize) -> Row {
        let words = match &note.what {
            Happening::Warning(text) => format!("warning: {text}"),
            Happening::Reject { place, reason, record } => {
                let place = Path::new(place)
                    .strip_prefix(self.account.scene.directory())
                    .map_or(place.clone(), |it| it.display().to_string());
                let place = if place == note.operator { String::new() } else { format!(" at {place}") };
                format!("rejected{place}: {reason}: {}", shorten(record, &self.account.redact))
            }
            Happening::PeerDown(cause) => format!("its peer was down: {cause}"),
            Happening::PeerUp => "its peer was back".into(),
            Happening::PeerLeft => "it was stopped, with its peer still down".into(),
        };
        let more = if earlier > 0 { format!(" (and at least {earlier} before)") } else { String::new() };
        self.row(note.at, String::new(), words + &more)
    }

    pub fn interruption(&self, interruption: &Interruption) -> Row {
        let (at, words) = match interruption {
            Interruption::Down(span) => {
                let (end, length) = (self.times.show(span.end), time::rough_text(span.end - span.start));
                (span.start, format!("dsm was not running from here until {end}, which is {length}"))
            }
            Interruption::Died(at) => {
                (*at, "dsm was killed or lost power within a minute of here, and is not running".into())
            }
            Interruption::Added(at) => (*at, "an edit added it to the network".into()),
            Interruption::Edited(at) => (*at, "the network was edited, in a part that leads here".into()),
            Interruption::Stepped(at, delta) => (
                *at,
                format!(
                    "the clock was set {} by {}",
                    if *delta > 0 { "forward" } else { "back" },
                    time::rough_text(*delta)
                ),
            ),
            Interruption::Gap(span) => {
                (span.start, format!("the input from here until {} could not be kept", self.times.show(span.end)))
            }
        };
        self.row(at, String::new(), words)
    }
}
