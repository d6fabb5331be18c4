//! Programs are compiled, their errors are shown, and what compiles is given a few tuples in a simulation.

use crate::seeds::{Seeds, as_seeds, literals, literals_with, texts};
use dsm_mdsl::{Compilation, Host, Queried};
use dsm_runtime::simulation::{Setup, Stimulus};
use dsm_runtime::{Catalogue, Input, Network, Problem, Type, Value};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tempfile::TempDir;

const START: i64 = 1_801_641_600_000;
/// The streams that the manual's examples take for granted.
const STREAMS: &str = r#"stream air_type { time ts; string room; float co2; } air_type air = in("air.csv");
    stream door_type { time ts; string room; bool open; } door_type doors = in("doors.csv");"#;
/// What SWRL and OCL see.
const HOME: &str = r#"import "home.ttl"; prefix home: <http://example.org/home#>; float limit = 65;
    stream reading { time ts; iri sensor; float humidity; } reading air = in("air.csv");"#;
/// What a query sees.
const CAMPUS: &str = r#"import "campus.ttl"; prefix c: <urn:c:>;
    stream type_a { time ts; string sensor; float airflow; int n; } type_a raw_a = in("a.jsonl");
    stream type_b { time ts; string sensor; float airvolume; int n; } type_b raw_b = in("b.jsonl");
    annotate raw_a { c:source <urn:c:{sensor}>; c:room { SELECT ?r WHERE { ?s c:id $sensor ; c:in ?r } }; }
    annotate raw_b { c:source <urn:c:{sensor}>; c:room { SELECT ?r WHERE { ?s c:id $sensor ; c:in ?r } }; }
    a = archive("a", raw_a); b = archive("b", raw_b);"#;

/// One program in memory, in a folder with ontologies.
struct Project {
    folder: TempDir,
    catalogue: Catalogue,
    program: Vec<u8>,
}

thread_local! {
    static PROJECT: RefCell<Project> = RefCell::new(Project::new());
    static CAMPUS_NETWORK: Network = PROJECT.with_borrow_mut(|project| project.compile(CAMPUS.as_bytes()).network);
}

impl Host for Project {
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

impl Project {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("home.ttl"), include_str!("home.ttl")).unwrap();
        std::fs::write(folder.path().join("campus.ttl"), include_str!("campus.ttl")).unwrap();
        Self { folder, catalogue: dsm_catalogue::catalogue(), program: Vec::new() }
    }

    fn compile(&mut self, program: &[u8]) -> Compilation {
        self.program = program.into();
        dsm_mdsl::compile(&self.folder.path().join("n.mdsl"), &BTreeMap::new(), self)
    }

    fn runs(&mut self, program: &[u8]) -> bool {
        let mut compiled = self.compile(program);
        compiled.render(false);
        compiled.is_ok() && compiled.tests(self).is_ok() && self.simulates(&compiled.network)
    }

    /// One that names a remote store is not started, since the input could name any host.
    fn simulates(&self, network: &Network) -> bool {
        if network.store.is_some() {
            return false;
        }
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
        let Ok(mut simulation) = started else { return false };
        let seconds = (1..).map(|second| START + 1000 * second);
        tuples.iter().zip(seconds).all(|(tuple, at)| simulation.give(tuple).and(simulation.advance(at)).is_ok())
    }

    /// The input is an imported file, where no brace needs its partner.
    fn imports(&mut self, file: &str, bytes: &[u8], statement: &str) -> bool {
        std::fs::write(self.folder.path().join(file), bytes).unwrap();
        self.runs(format!("{HOME} import \"{file}\"; {statement}").as_bytes())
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
        Type::String => Value::text("s1"),
        Type::Iri => Value::text("http://example.org/home#s1"),
        Type::Bytes | Type::List(_) | Type::Record(_) => Value::Null,
    }
}

/// The manual's examples and the cookbook with its tests, each made a whole program.
fn programs() -> Vec<String> {
    let pages = texts("docs", "md");
    let blocks = pages.iter().flat_map(|page| page.split("```mdsl").skip(1).filter_map(|it| it.split("```").next()));
    let whole = |text: &str| if text.contains(" air = ") { text.into() } else { format!("{text}\n{STREAMS}") };
    let recipes = texts("examples/cookbook", "mdsl");
    blocks.map(whole).chain(recipes.chunks(2).map(<[String]>::concat)).collect()
}

/// What follows this opening up to its closing brace, in the manual and in the strings of these tests.
fn bodies(opening: &str, tests: &str) -> Vec<String> {
    let body = |rest: &str| {
        let mut depth = 1;
        let end = rest.find(|c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            depth == 0
        });
        end.map(|end| rest[..end].to_string())
    };
    [programs(), literals(tests)]
        .concat()
        .iter()
        .flat_map(|text| text.split(opening).skip(1).filter_map(body))
        .collect()
}

pub fn mdsl_seeds() -> Seeds {
    as_seeds(programs())
}

pub fn mdsl(bytes: &[u8]) -> bool {
    PROJECT.with_borrow_mut(|project| project.runs(bytes))
}

pub fn dura_seeds() -> Seeds {
    as_seeds([literals_with("operators/rules/src/tests", " END"), bodies("rules {", "cli/tests/e2e/rules.rs")].concat())
}

pub fn dura(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let inputs = dsm_rules::interface(&text).map(|interface| interface.inputs).unwrap_or_default();
    let sources: String = inputs.iter().map(|(name, _)| format!("event {name} = in(\"{name}.csv\");")).collect();
    let fields = "time ts; int area; float v; string ref; int valve; string room; float co2; bool open;";
    mdsl(format!("stream event {{ {fields} }} {sources} rules {{\n{text}\n}}").as_bytes())
}

pub fn scep_seeds() -> Seeds {
    const TESTS: &str = "cli/tests/e2e/queries";
    let queries = literals(TESTS).into_iter().filter(|text| text.starts_with("SELECT"));
    as_seeds(queries.chain(bodies("scep {", TESTS)).map(|text| text.replace('»', "")))
}

pub fn scep(bytes: &[u8]) -> bool {
    let campus = CAMPUS_NETWORK.with(Network::clone);
    let names = ["a", "b"].map(|name| (name.to_string(), name.to_string())).into();
    PROJECT.with_borrow(|project| {
        let compile = |on| dsm_mdsl::compile_query(&campus, &String::from_utf8_lossy(bytes), on, project);
        let (compiled, outline) = compile(Queried::Archives);
        compiled.render(false);
        if outline.is_some() {
            compile(Queried::Exports(&names)).0.render(false);
            project.simulates(&compiled.network);
        }
        outline.is_some()
    })
}

pub fn swrl_seeds() -> Seeds {
    let calls = literals_with("cli/tests/e2e/logic/swrl.rs", "(?r, ");
    let rules = calls.iter().map(|call| format!("humidity(this, ?h) ^ swrlb:{call} -> r(this, ?r)"));
    as_seeds(rules.chain(bodies("swrl({", "cli/tests/e2e/logic")))
}

pub fn swrl(bytes: &[u8]) -> bool {
    PROJECT.with_borrow_mut(|project| project.imports("logic.swrl", bytes, "x = swrl(air);"))
}

pub fn ocl_seeds() -> Seeds {
    let conditions = literals_with("cli/tests/e2e/logic/ocl.rs", " = ");
    as_seeds(conditions.iter().map(|text| format!("inv a: {text}")).chain(bodies("ocl({", "cli/tests/e2e/logic")))
}

pub fn ocl(bytes: &[u8]) -> bool {
    PROJECT.with_borrow_mut(|project| project.imports("logic.ocl", bytes, "x, y = ocl(air);"))
}
