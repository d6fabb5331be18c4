//! Chooses what to tell of a replay: what the operator did last, where that came from, and what was held up above it.

use crate::page::{Page, Row};
use crate::subject::{Subject, is_unnamed, location};
use crate::words::{PASSED, Words, caveat, key_value};
use dsm_runtime::past::{Account, Carried, Happening, KeyChoice, LocalTimes, Note, Step, Trace};
use dsm_runtime::{Input, OperatorSpec, nearest};
use std::collections::{BTreeSet, VecDeque};

/// How many steps are shown of the operator that was asked about, and of each one above it.
const OWN_STEPS: usize = 8;
const STEPS_ABOVE: usize = 4;
/// How many kinds of note are shown for one operator, and how many keys in a list.
const NOTES: usize = 4;
const KEYS: usize = 8;
/// What happened this many milliseconds before the time that was asked about counts as happening then.
const JUST_BEFORE: i64 = 61_000;

pub struct Story {
    pub text: String,
    pub account: Account,
    pub subject: Subject,
    /// The time of the first step that it tells of.
    pub start: i64,
}

impl Story {
    pub fn of(account: Account, subject: Subject) -> Self {
        let times = LocalTimes::new(account.scene.zone(), *account.span.end());
        let words = Words { account: &account, times };
        let start = *account.span.end();
        let mut teller = Teller {
            account: &account,
            words,
            page: Page::default(),
            told: BTreeSet::new(),
            start,
            waiting: BTreeSet::new(),
        };
        teller.tell(&subject);
        let (text, start) = ((account.redact)(&teller.page.0), teller.start);
        Self { text, account, subject, start }
    }

    /// Whether the operator fired in the time that was looked at.
    pub fn has_firing(&self) -> bool {
        let trace = self.account.traces.get(&self.subject.operator);
        trace.is_some_and(|trace| trace.steps.iter().any(|step| has_fired(step, self.subject.output)))
    }
}

/// Whether a step has had an effect: on this output, or on any.
pub fn has_fired(step: &Step, output: Option<usize>) -> bool {
    step.message.is_some()
        || step.results.iter().any(|result| output.is_none_or(|output| result.stream.output == output))
}

/// Whether a text holds a word, and not just a part of one.
fn mentions(text: &str, word: &str) -> bool {
    let is_edge = |c: Option<char>| c.is_none_or(|c| !c.is_alphanumeric() && c != '_' && c != '-');
    let stands_alone = |(at, _): (usize, &str)| {
        is_edge(text[..at].chars().next_back()) && is_edge(text[at + word.len()..].chars().next())
    };
    !word.is_empty() && text.match_indices(word).any(stands_alone)
}

/// The part of a note that may name a key.
fn text_of(note: &Note) -> String {
    match &note.what {
        Happening::Warning(text) => text.clone(),
        Happening::Reject { place, record, .. } => format!("{place} {record}"),
        Happening::PeerDown(_) | Happening::PeerUp | Happening::PeerLeft => String::new(),
    }
}

fn quoted<'a>(values: impl IntoIterator<Item = &'a str>) -> String {
    let mut values: Vec<String> = values.into_iter().take(KEYS + 1).map(key_value).collect();
    if values.len() > KEYS {
        values[KEYS] = "and others".into();
    }
    values.join(", ")
}

/// As `room "study"`.
fn key_text(key: &[KeyChoice]) -> String {
    let choice = |choice: &KeyChoice| {
        let values = choice.values.iter().map(|value| key_value(value)).collect::<Vec<_>>().join(" or ");
        if let [field] = &choice.fields[..] { format!("{field} {values}") } else { values }
    };
    key.iter().map(choice).collect::<Vec<_>>().join(" and ")
}

fn choices(key: &[(String, String)]) -> Vec<KeyChoice> {
    key.iter().map(|(field, value)| KeyChoice { fields: vec![field.clone()], values: vec![value.clone()] }).collect()
}

fn for_key(key: &[KeyChoice]) -> String {
    if key.is_empty() { String::new() } else { format!(" for {}", key_text(key)) }
}

struct Teller<'a> {
    account: &'a Account,
    words: Words<'a>,
    page: Page,
    /// The operators whose last steps have been told.
    told: BTreeSet<&'a str>,
    start: i64,
    /// The operators whose timers or other inputs had a part in the firing. What did not reach those is a part of its cause.
    waiting: BTreeSet<&'a str>,
}

impl<'a> Teller<'a> {
    fn spec(&self, name: &str) -> Option<&'a OperatorSpec> {
        self.account.scene.network.operator(name)
    }

    fn trace(&self, name: &str) -> Option<&'a Trace> {
        self.account.traces.get(name)
    }

    fn steps(&self, name: &str) -> impl DoubleEndedIterator<Item = &'a Step> + use<'a> {
        static NONE: VecDeque<Step> = VecDeque::new();
        self.trace(name).map_or(&NONE, |trace| &trace.steps).iter()
    }

    /// The time that was asked about, without seconds if it has none.
    fn asked_time(&self) -> String {
        let time = self.words.times.show(*self.account.span.end());
        time.strip_suffix(":00").filter(|_| time.matches(':').count() == 2).unwrap_or(&time).into()
    }

    /// An operator's name. One that the compiler made up says little, so a location is added.
    fn called(&self, spec: &OperatorSpec) -> String {
        match location(spec).filter(|_| is_unnamed(spec)) {
            Some(location) => format!("`{}` ({location})", spec.name),
            None => format!("`{}`", spec.name),
        }
    }

    /// As ` for room "study"`: the key that was asked about, or else that of a step.
    fn for_key(&self, step: Option<&Step>) -> String {
        match &self.account.keys.asked[..] {
            [] => for_key(&choices(step.map_or(&[], |step| &step.key))),
            asked => for_key(asked),
        }
    }

    fn tell(&mut self, subject: &Subject) {
        let Some(spec) = self.spec(&subject.operator) else { return };
        let name = spec.name.as_str();
        let firing = self.steps(name).rev().find(|step| has_fired(step, subject.output));
        let of_its_key = |step: &&Step| firing.is_none_or(|firing| firing.key == step.key);
        let is_latest = |firing: &&Step| {
            let last = self.steps(name).rev().find(of_its_key);
            last.is_some_and(|last| std::ptr::eq(last, *firing)) || *self.account.span.end() - firing.at <= JUST_BEFORE
        };
        let recent = firing.filter(is_latest);
        let has_just_fired = firing.is_some_and(|firing| *self.account.span.end() - firing.at <= JUST_BEFORE);
        self.headline(subject, spec, firing, has_just_fired);

        let mut steps: Vec<&Step> =
            self.steps(name).rev().filter(|step| recent.is_none() || of_its_key(step)).take(OWN_STEPS).collect();
        steps.reverse();
        let mut rows = self.rows(spec, &steps);
        let first_shown = steps.iter().map(|step| step.since).min().unwrap_or(i64::MIN);
        let interruptions = self.account.interruptions.iter().map(|it| self.words.interruption(it));
        let interruptions: Vec<Row> = interruptions.collect();
        let earlier = interruptions.iter().filter(|row| row.at < first_shown).count();
        rows.extend(interruptions.into_iter().skip(earlier.saturating_sub(1)).rev().take(NOTES).rev());
        self.show(rows);
        self.standing(spec, &steps);
        if steps.is_empty() && !spec.inputs.is_empty() {
            self.page.line(&format!("Nothing reached it{}.", self.for_key(None)));
        }
        self.told.insert(name);

        if let Some(firing) = firing.filter(|firing| steps.iter().any(|step| std::ptr::eq(*step, *firing))) {
            self.follow_cause(spec, firing);
        }
        self.other_keys(spec);
        self.follow_silence(spec, !has_just_fired);
        self.close(spec);
    }

    fn headline(&mut self, subject: &Subject, spec: &OperatorSpec, firing: Option<&Step>, is_recent: bool) {
        let is_sink = self.account.outputs_of(&spec.name) == 0;
        let (did, did_not) = match () {
            () if self.account.scene.is_source(&spec.name) => ("gave a tuple", "did not give a tuple"),
            () if is_sink => ("sent a message", "did not send a message"),
            () => ("fired", "did not fire"),
        };
        let name = if is_unnamed(spec) { self.called(spec).replace('`', "") } else { subject.name.clone() };
        let (key, by) = (self.for_key(firing), self.asked_time());
        let Some(firing) = firing else { return self.page.line(&format!("{name} {did_not}{key} by {by}.")) };
        let at = self.words.times.show(firing.at);
        let outages = self
            .notes_of(&spec.name)
            .filter(|note| matches!(note.what, Happening::PeerDown(_) | Happening::PeerUp | Happening::PeerLeft));
        // A peer that is asked only when there is a message is found to be down a moment later.
        let is_known = |note: &&Note| note.what != Happening::PeerLeft || note.at < firing.at;
        let before = outages.take_while(|note| note.at <= firing.at + dsm_runtime::RECENT).filter(is_known).last();
        self.page.line(&match before {
            Some(Note { what: Happening::PeerDown(_), .. }) if is_sink => {
                format!("{name} had a message{key} at {at}, but its peer was down.")
            }
            _ if is_recent => format!("{name} {did}{key} at {at}."),
            _ => format!("{name} {did}{key} at {at}, and {did_not} again by {by}."),
        });
    }

    fn notes_of(&self, name: &'_ str) -> impl DoubleEndedIterator<Item = &'a Note> + use<'a> {
        let name = name.to_string();
        self.account.notes.iter().filter(move |note| note.operator == name)
    }

    /// Whether a note names a value of the key that is followed. Without a key, each note does.
    fn names_key(&self, note: &Note) -> bool {
        let (key, text) = (self.account.keys.of(&note.operator), text_of(note));
        key.is_empty() || key.iter().flat_map(|choice| &choice.values).any(|value| mentions(&text, value))
    }

    /// Whether a note names another key, and not the one that is followed.
    fn is_about_another(&self, note: &Note) -> bool {
        let text = text_of(note);
        let mut others = self.account.traces.values().flat_map(|trace| &trace.other_keys);
        !self.names_key(note) && others.any(|other| mentions(&text, other))
    }

    /// The last of each kind of an operator's notes.
    fn note_rows(&self, name: &str) -> Vec<Row> {
        let kind = |note: &Note| {
            let text = match &note.what {
                Happening::Warning(text) | Happening::Reject { reason: text, .. } => text.as_str(),
                Happening::PeerDown(_) => "down",
                Happening::PeerUp => "up",
                Happening::PeerLeft => "left",
            };
            let is_doubtful = matches!(note.what, Happening::Reject { .. }) && !self.names_key(note);
            (text.chars().filter(|c| !c.is_ascii_digit()).take(40).collect::<String>(), is_doubtful)
        };
        let mut kinds: Vec<((String, bool), &Note, usize)> = Vec::new();
        for note in self.notes_of(name).rev() {
            if matches!(note.what, Happening::PeerUp | Happening::PeerLeft) && note.at < *self.account.span.start() {
                break;
            }
            let own = kind(note);
            match kinds.iter().position(|(other, ..)| *other == own) {
                _ if self.is_about_another(note) => {}
                Some(at) => kinds[at].2 += 1,
                None if kinds.len() < NOTES => kinds.push((own, note, 0)),
                None => {}
            }
        }
        let row = |((_, is_doubtful), note, earlier): ((String, bool), &Note, usize)| {
            let row = self.words.note(note, earlier);
            Row { words: row.words + if is_doubtful { "; it may be another key's" } else { "" }, ..row }
        };
        kinds.into_iter().rev().map(row).collect()
    }

    fn step_row(&mut self, spec: &OperatorSpec, step: &Step) -> Row {
        self.start = self.start.min(step.at);
        match step.results.first().filter(|_| self.account.scene.is_source(&spec.name)) {
            Some(read) => self.words.row(step.at, self.words.tuple(read), "it was read".into()),
            None => self.words.step(step, self.account.outputs_of(&spec.name) > 1),
        }
    }

    /// These steps, and the operator's notes.
    fn rows(&mut self, spec: &OperatorSpec, steps: &[&Step]) -> Vec<Row> {
        let mut rows: Vec<Row> = steps.iter().map(|step| self.step_row(spec, step)).collect();
        rows.extend(self.note_rows(&spec.name));
        rows
    }

    fn show(&mut self, mut rows: Vec<Row>) {
        rows.sort_by_key(|row| row.at);
        self.page.rows(&rows);
    }

    /// How the keys of these steps stood at the end.
    fn standing(&mut self, spec: &OperatorSpec, steps: &[&Step]) {
        let is_shown = |key: &Vec<(String, String)>| {
            key.is_empty() || !self.account.keys.asked.is_empty() || steps.iter().any(|step| step.key == *key)
        };
        let standing = self.trace(&spec.name).into_iter().flat_map(|trace| &trace.standing);
        let standing: Vec<_> = standing.filter(|(key, _)| is_shown(key)).take(NOTES).collect();
        for (key, words) in &standing {
            let is_asked = key.len() <= self.account.keys.asked.len() && standing.len() == 1;
            let whose = if is_asked { String::new() } else { for_key(&choices(key)) };
            self.page.line(&format!("  At {}{whose}: {words}.", self.asked_time()));
        }
    }

    /// The step that sent this tuple, which arrived at that time.
    fn origin(&self, carried: &Carried, arrived: i64) -> Option<(&'a OperatorSpec, &'a Step)> {
        let is_it =
            |result: &Carried| result.stream.output == carried.stream.output && result.tuple() == carried.tuple();
        let mut steps = self.steps(&carried.stream.from).rev().filter(|step| step.at <= arrived + dsm_runtime::RECENT);
        Some((self.spec(&carried.stream.from)?, steps.find(|step| step.results.iter().any(is_it))?))
    }

    /// The step itself if it took a tuple, and otherwise the one that it names or the last of its key that did.
    fn trigger(&self, name: &str, step: &'a Step) -> Option<&'a Step> {
        let mut up_to = self.steps(name).rev().skip_while(|other| !std::ptr::eq(*other, step));
        let is_cause = |input: &Carried| step.cause.as_deref().is_none_or(|cause| input.tuple().bytes() == cause);
        up_to.find(|other| other.input.as_ref().is_some_and(is_cause) && other.key == step.key)
    }

    /// Follows the tuple that caused a firing back to its source.
    fn follow_cause(&mut self, spec: &'a OperatorSpec, firing: &'a Step) {
        let mut rows = Vec::new();
        if firing.input.is_none() || spec.inputs.len() > 1 {
            self.waiting.insert(&spec.name);
        }
        let mut trigger = self.trigger(&spec.name, firing);
        while let Some((above, step)) = trigger.and_then(|step| self.origin(step.input.as_ref()?, step.at)) {
            trigger = self.trigger(&above.name, step);
            let before = trigger.filter(|trigger| !std::ptr::eq(*trigger, step));
            if before.is_some() || above.inputs.len() > 1 {
                self.waiting.insert(&above.name);
            }
            for step in [step].into_iter().chain(before) {
                let row = self.step_row(above, step);
                if row.words != PASSED || !is_unnamed(above) {
                    rows.push(Row { words: format!("`{}`: {}", above.name, row.words), ..row });
                }
            }
        }
        // What came straight from a source has been shown already.
        if rows.len() > 1 {
            rows.reverse();
            self.page.line("That came from:");
            self.page.rows(&rows);
        }
    }

    /// Tells what each operator above has reported and, if it `matters`, what it has done since it last passed something on.
    fn follow_silence(&mut self, spec: &'a OperatorSpec, matters: bool) {
        let matters = matters || self.waiting.contains(spec.name.as_str());
        let is_subject = self.told.len() == 1;
        for input in &spec.inputs {
            let Some(above) = self.spec(&input.from) else { continue };
            if !self.told.insert(&above.name) {
                continue;
            }
            let (key, key_above) = (self.account.keys.of(&spec.name), self.account.keys.of(&above.name));
            if matters && key != key_above {
                let made = if self.steps(&spec.name).any(|step| has_fired(step, None)) { "made" } else { "would make" };
                self.page.line(&format!(
                    "{} {made} {} from {}.",
                    self.called(spec),
                    key_text(key),
                    key_text(key_above)
                ));
            }
            if self.makes_key(above, spec) {
                self.page.line(&format!("{} makes that key, so it is not followed further up.", self.called(above)));
            } else if !self.account.scene.is_source(&above.name) {
                self.held_up(above, input, matters);
                self.follow_silence(above, matters);
            } else if self.account.scene.is_lookup_table(&above.name) {
                self.reported(above);
            } else if matters && (!is_subject || self.has_gone_quiet(above)) {
                self.source(above);
            } else {
                self.reported(above);
            }
        }
    }

    /// Whether tuples of the key came from `above`, though it took only other keys.
    fn makes_key(&self, above: &OperatorSpec, below: &OperatorSpec) -> bool {
        let is_from_above = |step: &Step| step.input.as_ref().is_some_and(|input| input.stream.from == above.name);
        self.others_of(&above.name).is_some()
            && self.steps(&above.name).next().is_none()
            && self.steps(&below.name).any(is_from_above)
    }

    fn reported(&mut self, spec: &OperatorSpec) {
        let rows = self.note_rows(&spec.name);
        if !rows.is_empty() {
            self.page.line(&format!("Above it, {} reported:", self.called(spec)));
            self.show(rows);
        }
    }

    fn held_up(&mut self, spec: &OperatorSpec, stream: &Input, matters: bool) {
        let has_passed = |step: &&Step| has_fired(step, Some(stream.output));
        let last = self.steps(&spec.name).rev().find(has_passed);
        let is_later = |step: &&Step| matters && !has_passed(step) && last.is_none_or(|last| step.at >= last.at);
        let mut steps: Vec<&Step> = self.steps(&spec.name).rev().filter(is_later).take(STEPS_ABOVE).collect();
        if steps.is_empty() {
            self.other_keys(spec);
            return self.reported(spec);
        }
        steps.reverse();
        let rows = self.rows(spec, &steps);
        let since = last.map_or(String::new(), |last| format!(" since {}", self.words.times.show(last.at)));
        self.page.line(&format!("Above it, {} had passed nothing on{since}:", self.called(spec)));
        self.show(rows);
        self.standing(spec, &steps);
    }

    /// Whether a source has given nothing for longer than it usually pauses.
    fn has_gone_quiet(&self, spec: &OperatorSpec) -> bool {
        let mut times = self.steps(&spec.name).rev().map(|step| step.at);
        let Some(last) = times.next() else { return true };
        let pause = times.next().map_or(0, |before| last - before);
        *self.account.span.end() - last > JUST_BEFORE.max(2 * pause)
    }

    fn others_of(&self, name: &str) -> Option<&'a BTreeSet<String>> {
        self.trace(name).map(|trace| &trace.other_keys).filter(|others| !others.is_empty())
    }

    /// At the first operator that sees the key's field: which keys came, if this one did not, or one that looks like it.
    fn other_keys(&mut self, spec: &OperatorSpec) {
        let (Some(others), Some(asked)) = (self.others_of(&spec.name), self.account.keys.of(&spec.name).first()) else {
            return;
        };
        let Some(asked) = asked.values.first() else { return };
        if spec.inputs.iter().any(|input| self.others_of(&input.from).is_some()) || !self.has_gone_quiet(spec) {
            return;
        }
        let all = || others.iter().map(String::as_str);
        let stem = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
        let alike = all().find(|other| other.to_lowercase().contains(&asked.to_lowercase()));
        let alike = alike.or(nearest(asked, all())).filter(|alike| stem(alike) != stem(asked));
        let name = self.called(spec);
        match alike {
            Some(alike) => self.page.line(&format!("{name} had tuples for {alike:?}, which is another key.")),
            None if self.steps(&spec.name).next().is_none() => {
                self.page.line(&format!("{name} had tuples only for {}.", quoted(all())));
            }
            None => {}
        }
    }

    /// What a source gave last, and what it has reported.
    fn source(&mut self, spec: &OperatorSpec) {
        let last = self.steps(&spec.name).next_back().and_then(|last| Some((last.at, last.results.first()?)));
        let key = self.account.keys.of(&spec.name);
        let mut key_fields = key.iter().flat_map(|choice| &choice.fields);
        let has_key = self.others_of(&spec.name).is_some()
            || last.is_some_and(|(_, read)| key_fields.any(|field| read.schema.index_of(field).is_some()));
        let name = self.called(spec);
        let key = if has_key { for_key(key) } else { String::new() };
        self.page.line(&match last {
            Some((at, read)) => {
                self.start = self.start.min(at);
                format!(
                    "The source {name} last gave a tuple{key} at {}: {}",
                    self.words.times.show(at),
                    self.words.tuple(read)
                )
            }
            None => format!("The source {name} gave no tuple{key}."),
        });
        self.show(self.note_rows(&spec.name));
        self.other_keys(spec);
    }

    /// What the reader should know of the replay itself.
    fn close(&mut self, spec: &OperatorSpec) {
        let keys: BTreeSet<&str> =
            self.steps(&spec.name).filter_map(|step| Some(step.key.first()?.1.as_str())).collect();
        if self.account.keys.asked.is_empty() && keys.len() > 1 {
            self.page.line(&format!("It has the keys {}. `--key` picks one.", quoted(keys)));
        }
        for it in &self.account.caveats {
            self.page.line(&caveat(it, &self.words.times, self.account.scene.directory()));
        }
        if self.account.is_partial {
            let since = self.words.times.show(*self.account.span.start());
            self.page.line(&format!("This looks back to {since}. `--since` looks further."));
        }
    }
}
