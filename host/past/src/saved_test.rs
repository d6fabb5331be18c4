//! Writes a moment of the past as a `dsm test`: the tuples that led to it, and what the operator made of them.

use crate::story::{Story, has_fired};
use crate::subject::is_unnamed;
use dsm_host::ProgramFile;
use dsm_runtime::past::{Carried, Caveat, Past, Step};
use dsm_runtime::{Catalogue, Error, Result, Type, Value, VariableType, expr, time};
use dsm_testing::{Suite, show_payload, show_time, show_value};
use jiff::tz::TimeZone;
use std::fs::File;
use std::io::Write;
use std::path::Path;

/// A test starts without state. So it is tried with so many tuples before the story's first, until it gives what really happened.
const LEAD_INS: [usize; 4] = [0, 30, 1000, usize::MAX];

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// In the hour that the end of summer time repeats, a time needs its offset.
fn moment(ms: i64, zone: &TimeZone) -> String {
    let local = show_time(ms, zone);
    quoted(&if time::parse_iso(&local, zone) == Some(ms) { local } else { time::to_iso(ms) })
}

struct Draft<'a> {
    story: &'a Story,
    zone: TimeZone,
    /// What the sources gave, by time.
    input: Vec<(i64, &'a Carried)>,
    tables: Vec<Carried>,
    name: String,
    /// What stands before the network's names in a file that imports it.
    prefix: String,
}

impl Draft<'_> {
    fn tuple(&self, carried: &Carried, has_stamp: bool) -> String {
        let is_shown =
            |(index, (name, _)): &(usize, (&str, Value<'_>))| (*index > 0 || has_stamp) && *name != "action_id";
        let fields = carried.schema.names().zip(carried.tuple().values(&carried.schema)).enumerate().filter(is_shown);
        let field = |(_, (name, value)): (usize, (&str, Value<'_>))| {
            let value =
                if let Value::Time(ms) = value { moment(ms, &self.zone) } else { show_value(&value, &self.zone) };
            format!("{}: {value}", expr::quote_name(name))
        };
        format!("{{{}}}", fields.map(field).collect::<Vec<_>>().join(", "))
    }

    fn stream(&self, carried: &Carried, prefix: &str) -> String {
        format!("{prefix}{}", self.story.account.scene.stream_name(&carried.stream).unwrap_or(&carried.stream.from))
    }

    /// A message that holds a secret cannot stand in a test. The tuple that it was made from stands there.
    fn can_show_messages(&self) -> bool {
        let Story { account, subject, .. } = self.story;
        let is_whole = |text: &str| !text.contains(['?', '•']) && (account.redact)(text) == text;
        let steps = account.traces.get(&subject.operator).into_iter().flat_map(|trace| &trace.steps);
        let mut messages = steps.filter_map(|step| step.message.as_ref());
        !account.caveats.contains(&Caveat::LacksSecret(subject.operator.clone()))
            && messages.all(|message| {
                let payload = String::from_utf8_lossy(&message.payload);
                message.address.as_deref().is_some_and(is_whole) && (account.redact)(&payload) == payload
            })
    }

    /// What each `expect` names, with what it demands.
    fn expectations(&self, prefix: &str) -> Vec<(String, String)> {
        let Story { account, subject, start, .. } = self.story;
        let steps = account.traces.get(&subject.operator).into_iter().flat_map(|trace| &trace.steps);
        let mut expected = Vec::new();
        let can_show_messages = self.can_show_messages();
        // A test names a file as the network does, wherever either is run from.
        let network = &account.scene.network;
        let package = network.operator(&subject.operator).and_then(|spec| network.packages.get(&spec.package));
        let directory = package.map_or(account.scene.directory(), |package| &package.directory);
        for step in steps.filter(|step: &&Step| step.at >= *start && has_fired(step, subject.output)) {
            if let Some((message, input)) = step.message.as_ref().zip(step.input.as_ref()) {
                let address = crate::words::address(message, directory);
                expected.push(match can_show_messages {
                    true => (quoted(&address), show_payload(&message.payload)),
                    false => (self.stream(input, prefix), self.tuple(input, true)),
                });
            }
            let results =
                step.results.iter().filter(|result| subject.output.is_none_or(|it| it == result.stream.output));
            expected.extend(results.map(|result| (self.stream(result, prefix), self.tuple(result, true))));
        }
        expected
    }

    /// The places that the test accounts for. A sink that has sent nothing has no address, so the stream before it stands in.
    fn targets(&self, expected: &[(String, String)], prefix: &str) -> Vec<String> {
        let Story { account, subject, .. } = self.story;
        let is_sink = account.outputs_of(&subject.operator) == 0;
        let mut targets: Vec<String> = expected.iter().map(|(target, _)| target.clone()).collect();
        if !is_sink || targets.is_empty() {
            let mut stream = (subject.operator.as_str(), subject.output);
            let named = |(from, output): (&str, Option<usize>)| {
                let streams = account.scene.streams().iter();
                let streams =
                    streams.filter(|(_, it)| it.from == from && output.is_none_or(|output| output == it.output));
                streams.map(|(name, _)| format!("{prefix}{name}")).collect::<Vec<_>>()
            };
            if let Some(input) =
                account.scene.network.operator(stream.0).and_then(|spec| spec.inputs.first()).filter(|_| is_sink)
            {
                stream = (&input.from, Some(input.output));
            }
            targets.extend(named(stream));
        }
        targets.sort();
        targets.dedup();
        targets
    }

    /// The steps that give variables the values of `--set`.
    fn settings(&self, prefix: &str) -> Vec<String> {
        let network = &self.story.account.scene.network;
        let setting = |(name, text): (&String, &String)| {
            let ty = network.packages.get("")?.variables.get(name)?.ty;
            let is_text = matches!(ty, VariableType::Path | VariableType::Value(Type::String | Type::Iri | Type::Time));
            Some(format!("set {prefix}{name} = {};", if is_text { quoted(text) } else { text.clone() }))
        };
        network.overrides.iter().filter_map(setting).collect()
    }

    /// The test's block. `prefix` stands before each of the network's names.
    fn block(&self, lead_in: usize, prefix: &str) -> String {
        let (start, end) = (self.story.start, *self.story.account.span.end());
        let first = self.input.partition_point(|(at, _)| *at < start).saturating_sub(lead_in);
        let expected = self.expectations(prefix);
        let targets = self.targets(&expected, prefix);
        let mut now = self.input.get(first).map_or(start, |(at, _)| start.min(*at));
        let mut steps = self.settings(prefix);
        steps.push(format!("at {};", moment(now, &self.zone)));
        steps.extend(
            self.tables.iter().map(|row| format!("give {} {};", self.stream(row, prefix), self.tuple(row, false))),
        );
        let mut move_to = |ms: i64, steps: &mut Vec<String>| {
            if now < start && ms >= start {
                steps.push(format!("at {};", moment(start - 1, &self.zone)));
                steps.push("// What came before only builds up the state.".into());
                steps.extend(targets.iter().map(|target| format!("ignore {target};")));
            }
            steps.extend((ms > now).then(|| format!("at {};", moment(ms, &self.zone))));
            now = now.max(ms);
        };
        for (at, carried) in &self.input[first..] {
            move_to(*at, &mut steps);
            let has_stamp = carried.tuple().ts() != *at && self.story.account.scene.is_stamped(&carried.stream.from);
            steps.push(format!("give {} {};", self.stream(carried, prefix), self.tuple(carried, has_stamp)));
        }
        move_to(end, &mut steps);
        steps.push("// This is what happened. Change it to what should have.".into());
        steps.extend(expected.iter().map(|(target, value)| format!("expect {target} {value};")));
        steps.extend(targets.iter().map(|target| format!("expect no {target};")));
        format!(
            "test {} {{\n{}}}\n",
            quoted(&self.name),
            steps.iter().map(|step| format!("  {step}\n")).collect::<String>()
        )
    }

    /// A file of its own, which imports the network.
    fn whole_file(&self, lead_in: usize, program: &Path) -> String {
        let zone = self.story.account.scene.network.packages.get("").and_then(|package| package.zone.as_deref());
        let zone = zone.map_or(String::new(), |zone| format!("zone {};\n", quoted(zone)));
        format!("{}{zone}\n{}", import(program), self.block(lead_in, &self.prefix))
    }

    /// Whether the test passes. It fails with the errors if it does not compile.
    fn passes(&self, lead_in: usize, program: &Path, catalogue: &Catalogue) -> Result<bool> {
        let suite = load(&self.whole_file(lead_in, program), catalogue)?;
        let script = suite.script(&suite.tests[0], catalogue).map_err(unfit)?;
        Ok(script.play().failure.is_none())
    }
}

fn import(program: &Path) -> String {
    format!("import {};\n", quoted(&program.to_string_lossy()))
}

fn unfit(error: dsm_host::Error) -> Error {
    Error::new(format!("no test of that moment fits the network as it is today:\n{}", error.render(false).trim_end()))
}

fn load(text: &str, catalogue: &Catalogue) -> Result<Suite> {
    let unwritable = |error| Error::io("cannot write a temporary file", &error);
    let mut file = tempfile::Builder::new().prefix("moment").suffix(".mdsl").tempfile().map_err(unwritable)?;
    file.write_all(text.as_bytes()).map_err(unwritable)?;
    Suite::load(ProgramFile::new(file.path()), catalogue).map_err(unfit)
}

/// The name of a program's package and a dot, as a file that imports it must write them.
fn prefix_of(program: &Path, catalogue: &Catalogue) -> Result<String> {
    let importer = load(&import(program), catalogue)?.program;
    let package = importer.compilation().and_then(|compilation| compilation.streams().keys().next()?.split_once('.'));
    Ok(package.map_or(String::new(), |(package, _)| format!("{}.", expr::quote_name(package))))
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

/// Adds the test to the network's own file of tests, or writes a new file. Gives a sentence about it. If the test would fail,
/// one of the story that `look_further` gives is saved in its place.
pub fn save(
    story: &Story,
    look_further: &dyn Fn() -> Option<Story>,
    past: &Past,
    catalogue: &Catalogue,
    file: &Path,
) -> Result<String> {
    let Story { account, subject, .. } = story;
    let scene = &account.scene;
    let program = scene.program().filter(|path| !ProgramFile::new(path).is_lua());
    let program = program.ok_or_else(|| Error::new("only a network in mDSL can have tests"))?;
    let zone = scene.zone();
    let mut input = Vec::new();
    let mut tables = Vec::new();
    for (name, trace) in account.traces.iter().filter(|(name, _)| scene.is_source(name)) {
        if scene.is_lookup_table(name) {
            tables.extend(past.rows_of(scene, name)?.steps.into_iter().flat_map(|step| step.results));
        } else {
            input.extend(trace.steps.iter().flat_map(|step| step.results.iter().map(|read| (step.at, read))));
        }
    }
    input.sort_by_key(|(at, _)| *at);

    let is_beside = dsm_mdsl::network_of(file).is_some_and(|network| is_same_file(&network, &program));
    let unwritable = |error| Error::io(format_args!("cannot write {}", file.display()), &error);
    let before = match std::fs::read(file) {
        Ok(bytes) if is_beside => {
            String::from_utf8(bytes).map_err(|_| Error::new(format!("{} is not in UTF-8", file.display())))?
        }
        _ => String::new(),
    };
    let key: String =
        account.keys.asked.iter().flat_map(|choice| &choice.values).map(|value| format!(" for {value}")).collect();
    let title = format!("{}{key} at {}", subject.name, show_time(*account.span.end() / 1000 * 1000, &zone));
    let mut names = std::iter::once(title.clone()).chain((2..).map(|number| format!("{title}, no. {number}")));
    let name = names.find(|name| !before.contains(&quoted(name))).unwrap_or_default();
    let draft = Draft { story, zone, input, tables, name, prefix: prefix_of(&program, catalogue)? };
    let is_anonymous =
        scene.network.operator(&subject.operator).is_some_and(is_unnamed) && account.outputs_of(&subject.operator) > 0;
    if is_anonymous || draft.targets(&draft.expectations(""), "").is_empty() {
        return Err(Error::new(format!(
            "a test needs a stream with a name, and `{}` has none; ask about one that has",
            subject.name
        )));
    }

    let longest = draft.block(usize::MAX, "");
    if (account.redact)(&longest) != longest {
        return Err(Error::new("that moment holds a value from `env()` or `secret()`, which must not go into a test"));
    }

    let mut passing = None;
    for lead_in in LEAD_INS {
        if draft.passes(lead_in, &program, catalogue)? {
            passing = Some(lead_in);
            break;
        }
    }
    if let Some(longer) = passing.is_none().then(look_further).flatten() {
        return save(&longer, &|| None, past, catalogue, file);
    }
    let lead_in = passing.unwrap_or(LEAD_INS[1]);
    let written = if is_beside {
        let text = format!("{}{}", if before.is_empty() { "" } else { "\n" }, draft.block(lead_in, ""));
        let text = if before.contains("\r\n") { text.replace('\n', "\r\n") } else { text };
        File::options().create(true).append(true).open(file).and_then(|mut file| file.write_all(text.as_bytes()))
    } else if dsm_mdsl::network_of(file).is_some_and(|network| network.exists()) {
        return Err(Error::new(format!(
            "{} is for the tests of another network than {}",
            file.display(),
            program.display()
        )));
    } else {
        let is_near = program.parent().is_some_and(|folder| is_same_file(folder, dsm_runtime::disk::folder_of(file)));
        let import = program.file_name().filter(|_| is_near).map_or(&*program, Path::new);
        File::create_new(file).and_then(|mut file| file.write_all(draft.whole_file(lead_in, import).as_bytes()))
    };
    written.map_err(unwritable)?;
    let saved = format!("The test {} is saved in {}", quoted(&draft.name), file.display());
    Ok(match passing {
        Some(_) => format!("{saved}, and passes."),
        None => format!(
            "{saved}, but fails: the network has been edited, or the moment depends on a restart, a reply or input before what `--since` reaches."
        ),
    })
}
