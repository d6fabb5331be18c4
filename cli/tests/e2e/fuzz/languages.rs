//! Programs are compiled, their errors are shown, and what compiles is given a few tuples in a simulation.

use super::is_ok;
use crate::support::{Folder, root};
use crate::{docs, logic, queries};
use dsm_harness::{Fuzzer, literals};
use dsm_mdsl::{Compilation, Host, Queried};
use dsm_runtime::simulation::{Setup, Stimulus};
use dsm_runtime::{Catalogue, Input, Network, Problem, Type, Value};
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const START: i64 = 1_801_641_600_000;
const WORDS: &str = "; , . : = == < > - + * / % ^ | ? $ // /* */ not and or in null true 0s 1ms 1mo 9999d";

/// One program in memory, in a folder with an ontology.
struct Desk {
    folder: Folder,
    catalogue: Catalogue,
    program: Vec<u8>,
}

impl Host for Desk {
    fn catalogue(&self) -> &Catalogue {
        &self.catalogue
    }

    fn load_plugin(&self, _: &mut Catalogue, _: &Path) -> Result<(), Problem> {
        Err(Problem::new("no plugin is loaded here"))
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        if path.ends_with("n.mdsl") { Ok(self.program.clone()) } else { Err(io::ErrorKind::NotFound.into()) }
    }

    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(path.into())
    }
}

impl Desk {
    fn new() -> Self {
        let home = [logic::PREFIXES, logic::HOME].concat();
        let folder = Folder::with(&[("home.ttl", &home), ("c.ttl", queries::ONTOLOGY)]);
        Self { folder, catalogue: dsm_catalogue::catalogue(), program: Vec::new() }
    }

    fn compile(&mut self, program: &[u8]) -> Compilation {
        self.program = program.into();
        dsm_mdsl::compile(&self.folder.path("n.mdsl"), &BTreeMap::new(), self)
    }

    fn runs(&mut self, program: &[u8]) -> bool {
        let mut compiled = self.compile(program);
        compiled.render(false);
        compiled.is_ok() && compiled.tests(self).is_ok() && self.simulates(&compiled.network)
    }

    fn simulates(&self, network: &Network) -> bool {
        let Ok(setup) = Setup::new(network.clone(), &self.catalogue) else { return false };
        let names = network.operators.iter().map(|spec| &spec.name);
        let sources = names.filter(|name| setup.is_source(name) && !setup.is_timeless(name));
        let tuple = |name: &String, round| {
            let stream = Input { from: name.clone(), output: 0, queue: None };
            let values = setup.schema(&stream)?.payload().iter().map(|field| value(field.ty, round)).collect();
            Some(Stimulus::Tuple { stream, stamp: None, values })
        };
        let tuples: Vec<_> = (0..4).flat_map(|round| sources.clone().filter_map(move |it| tuple(it, round))).collect();
        let started = setup.start(START, &[], Arc::new(|_| ()), Arc::new(parking_lot::Mutex::new(io::sink())));
        is_ok(started.and_then(|mut simulation| {
            let seconds = (1..).map(|second| START + 1000 * second);
            tuples.iter().zip(seconds).try_for_each(|(tuple, at)| simulation.give(tuple).and(simulation.advance(at)))
        }))
    }
}

fn value(ty: Type, round: usize) -> Value<'static> {
    match ty {
        _ if round == 2 => Value::Null,
        Type::Int => Value::Int([1, i64::MAX, 0, i64::MIN][round]),
        Type::Float => Value::Float([70.0, 1500.5, 0.0, -1e308][round]),
        Type::Bool => Value::Bool(round == 1),
        Type::Time => Value::Time(START),
        Type::Duration => Value::Duration(1000),
        Type::Bytes | Type::List(_) | Type::Record(_) => Value::Null,
        Type::String => Value::text("s1"),
        Type::Iri => Value::text("http://example.org/home#s1"),
    }
}

/// The texts of the files with this ending in a folder of the repository.
fn texts(folder: &str, ending: &str) -> Vec<String> {
    let mut paths: Vec<_> = root().join(folder).read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.to_string_lossy().ends_with(ending));
    paths.sort();
    paths.iter().map(|path| std::fs::read_to_string(path).unwrap()).collect()
}

/// The manual's examples and the cookbook with its tests, each made a whole program.
fn programs() -> Vec<String> {
    let pages = texts("docs", ".md");
    let blocks = pages.iter().flat_map(|page| page.split("```mdsl").skip(1).filter_map(|it| it.split("```").next()));
    let catalogue = dsm_catalogue::catalogue();
    let examples = blocks.map(String::from).chain(catalogue.iter().map(|kind| kind.example.to_string()));
    let whole = |text: String| if text.contains(" air = ") { text } else { format!("{text}\n{}", docs::STREAMS) };
    let recipes = texts("examples/cookbook", ".mdsl");
    examples.map(whole).chain(recipes.chunks(2).map(<[String]>::concat)).collect()
}

/// What follows this opening up to its closing brace, in the manual and in the tests' strings.
fn bodies(opening: &str, tests: &str) -> Vec<String> {
    let texts = [programs(), texts(tests, ".rs").iter().flat_map(|test| literals(test)).collect()].concat();
    let body = |rest: &str| {
        let mut depth = 1;
        let end = rest.find(|c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            depth == 0
        });
        end.map(|end| rest[..end].to_string())
    };
    texts.iter().flat_map(|text| text.split(opening).skip(1).filter_map(body)).collect()
}

#[test]
fn fuzz_mdsl() {
    let (mut desk, words) = (Desk::new(), format!("{WORDS} |> package import zone prefix test by: queue: prev.co2"));
    Fuzzer::text("mdsl", programs(), &words).run(150, |bytes| desk.runs(bytes));
}

#[test]
fn fuzz_dura() {
    let tests = texts("operators/rules/src/tests", ".rs").iter().flat_map(|test| literals(test)).collect::<Vec<_>>();
    let seeds = tests.into_iter().filter(|text| text.contains(" END")).chain(bodies("rules {", "cli/tests/e2e"));
    let (mut desk, words) = (Desk::new(), format!("{WORDS} END IF THEN ELSE var event: state: action: where group by"));
    Fuzzer::text("dura", seeds, &words).run(100, |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let inputs = dsm_rules::interface(&text).map(|interface| interface.inputs).unwrap_or_default();
        let sources: String = inputs.iter().map(|(name, _)| format!("event {name} = in(\"{name}.csv\");")).collect();
        let fields = "time ts; int area; float v; string ref; int valve; string room; float co2; bool open;";
        desk.runs(format!("stream event {{ {fields} }} {sources} rules {{\n{text}\n}}").as_bytes())
    });
}

#[test]
fn fuzz_scep() {
    let mut desk = Desk::new();
    let campus = desk.compile(queries::campus(queries::FILES, "1s").as_bytes()).network;
    let names = ["a", "b"].map(|name| (name.to_string(), name.to_string())).into();
    let tests = texts("cli/tests/e2e/queries", ".rs").iter().flat_map(|test| literals(test)).collect::<Vec<_>>();
    let seeds =
        tests.into_iter().filter(|text| text.starts_with("SELECT")).chain(bodies("scep {", "cli/tests/e2e/queries"));
    let words = format!("{WORDS} AND OR NOT AS SEQ WINDOW RANGE FILTER avg count sliding batch time length ?e.airflow");
    Fuzzer::text("scep", seeds.map(|text| text.replace('»', "")), &words).run(100, |bytes| {
        let compile = |on| dsm_mdsl::compile_query(&campus, &String::from_utf8_lossy(bytes), on, &desk);
        let (compiled, outline) = compile(Queried::Archives);
        compiled.render(false);
        if outline.is_some() {
            compile(Queried::Exports(&names)).0.render(false);
            desk.simulates(&compiled.network);
        }
        outline.is_some()
    });
}

/// The input is an imported file, where no brace needs its partner.
fn imported(name: &'static str, seeds: Vec<String>, words: &str, statement: &str) {
    let (mut desk, file) = (Desk::new(), format!("logic.{name}"));
    let program = format!("{} import \"{file}\"; {statement}", logic::HEAD);
    Fuzzer::text(name, seeds, &format!("{WORDS} {words}")).run(100, |bytes| {
        std::fs::write(desk.folder.path(&file), bytes).unwrap();
        desk.runs(program.as_bytes())
    });
}

#[test]
fn fuzz_swrl() {
    let calls = literals(include_str!("../logic/swrl.rs")).into_iter().filter(|text| text.contains("(?r, "));
    let seeds = calls.map(|call| format!("humidity(this, ?h) ^ swrlb:{call} -> r(this, ?r)"));
    let seeds = seeds.chain(bodies("swrl({", "cli/tests/e2e/logic")).collect();
    imported("swrl", seeds, "-> ^^ xsd:int @de # ?h this sameAs differentFrom $humidity", "x = swrl(air);");
}

#[test]
fn fuzz_ocl() {
    let tests = literals(include_str!("../logic/ocl.rs")).into_iter().filter(|text| text.contains(" = "));
    let seeds = tests.map(|text| format!("inv a: {text}")).chain(bodies("ocl({", "cli/tests/e2e/logic")).collect();
    imported("ocl", seeds, "-> :: .. -- <> div mod implies context inv self invalid Sequence", "x, y = ocl(air);");
}
