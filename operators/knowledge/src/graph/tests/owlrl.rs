//! Published ontologies, with individuals added, against Python's `owlrl`.
//!
//! `owlrl` takes minutes for a large ontology, so it gets a part of each. `DSM_OWLRL_TRIPLES` sets the size of a part.

use crate::graph::terms::Id;
use crate::graph::words::*;
use crate::graph::{Graph, Ids};
use crate::load;
use oxigraph::model::{NamedNode, NamedOrBlankNode, Term, Triple};
use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const CORPUS: [&[&str]; 9] = [
    &["brick/1.4/Brick.ttl", "brick/soda_brick.ttl"],
    &["brick/1.4/Brick.ttl", "brick/rice_brick.ttl", "brick/ebu3b_brick.ttl"],
    &["brick/1.4/Brick.ttl", "hot-water-brick/building_53_condensing_x.ttl"],
    &["dogont/dogont.owl"],
    &["sosa-ssn/sosa.ttl", "sosa-ssn/ssn.ttl"],
    &["sosa-ssn/sosa.rdf", "sosa-ssn/ssn.rdf"],
    &["sosa-ssn/sosa.ttl", "open-smart-home/00_OpenSmartHomeData.ttl"],
    &["swrl/bim4hex.owl"],
    &["swrl/SWRLTest.owl"],
];
const INDIVIDUALS: usize = 30;

/// About `size` stated triples: random subjects, with all that can be reached from them. It leaves out SHACL and prose.
fn part(graph: &Graph, size: usize, random: &mut fastrand::Rng) -> BTreeSet<Ids> {
    let bears_on_owl = |&[_, property, object]: &Ids| {
        let is_prose = graph.terms.get(object).is_literal() && !is_word(property);
        !is_prose && !graph.terms.get(property).to_string().contains("/shacl#")
    };
    let subjects: BTreeSet<Id> = graph.index.stated([None; 3]).map(|[subject, ..]| subject).collect();
    let mut work: Vec<Id> = subjects.into_iter().filter(|&subject| graph.terms.get(subject).is_named_node()).collect();
    random.shuffle(&mut work);
    let mut part = BTreeSet::new();
    let mut reached = Vec::new();
    while let Some(subject) = reached.pop().or_else(|| work.pop().filter(|_| part.len() < size)) {
        let new =
            graph.index.stated([Some(subject), None, None]).filter(bears_on_owl).filter(|&triple| part.insert(triple));
        reached.extend(new.filter(|[_, property, _]| *property != DISJOINT_CLASS).map(|[.., object]| object));
    }
    part
}

/// A part of an ontology, and individuals that have its classes and properties at random.
fn populated(graph: &Graph, size: usize) -> Vec<Triple> {
    let mut random = fastrand::Rng::with_seed(1);
    let part = part(graph, size, &mut random);
    let name = |id| NamedNode::try_from(graph.terms.get(id).clone()).ok();
    let declared = |kind: &str| -> Vec<NamedNode> {
        let is_declaration =
            |[_, p, o]: &&Ids| *p == TYPE && name(*o).is_some_and(|class| class.as_str().ends_with(kind));
        part.iter().filter(is_declaration).filter_map(|&[subject, ..]| name(subject)).collect()
    };
    let classes = declared("owl#Class");
    let properties = declared("owl#ObjectProperty");
    let individual = |number: usize| NamedNode::new_unchecked(format!("urn:individual:{number}"));
    let mut triples = Vec::new();
    for number in 0..INDIVIDUALS {
        let class = random.choice(&classes).map(|class| (name(TYPE).unwrap(), class.clone()));
        let links =
            [(); 2].map(|()| Some((random.choice(&properties)?.clone(), individual(random.usize(..INDIVIDUALS)))));
        triples.extend(links.into_iter().chain([class]).flatten().map(|(p, o)| Triple::new(individual(number), p, o)));
    }
    let stated = part.iter().map(|&[s, p, o]| {
        let subject = NamedOrBlankNode::try_from(graph.terms.get(s).clone()).unwrap();
        Triple::new(subject, name(p).unwrap(), graph.terms.get(o).clone())
    });
    stated.chain(triples).collect()
}

/// Whether a line of three IRIs says something. `owlrl` adds that things are themselves, and what OWL says of its own words.
/// dsm adds each `owl:inverseOf` the other way round.
fn is_telling(line: &&str) -> bool {
    let [subject, property, object] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
    let is_built_in =
        |iri: &str| crate::sparql::prefixes(Default::default()).values().any(|start| iri.starts_with(start));
    let is_trivial = subject == object && is_built_in(property) || object.ends_with("owl#Thing");
    !is_trivial && !is_built_in(subject) && !property.ends_with("owl#inverseOf")
}

fn by_owlrl(triples: &[Triple]) -> String {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut python = Command::new("python3");
    python.env("PYTHONPATH", root.join("target/peers/python")).arg(root.join("cli/tests/peers/owlrl_closure.py"));
    let mut child = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let text: String = triples.iter().map(|triple| format!("{triple} .\n")).collect();
    child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

fn by_dsm(triples: &[Triple]) -> String {
    let mut graph = Graph::default();
    triples.iter().for_each(|triple| _ = graph.insert(triple.clone()));
    graph.infer();
    let line = |triple: [Term; 3]| match triple {
        [Term::NamedNode(s), Term::NamedNode(p), Term::NamedNode(o)] => {
            Some([s.as_str(), p.as_str(), o.as_str()].join(" "))
        }
        _ => None,
    };
    graph.triples([None; 3]).into_iter().filter_map(line).collect::<Vec<_>>().join("\n")
}

#[test]
#[ignore = "needs owlrl in target/peers/python, and the corpus of ontologies in the folder that DSM_ONTOLOGIES names"]
fn the_corpus_gives_what_owlrl_infers() {
    let folder = PathBuf::from(std::env::var("DSM_ONTOLOGIES").expect("DSM_ONTOLOGIES is not set"));
    let size = std::env::var("DSM_OWLRL_TRIPLES").map_or(1000, |size| size.parse().unwrap());
    let mut differences = Vec::new();
    for names in CORPUS {
        let files: Vec<PathBuf> = names.iter().map(|name| folder.join(name)).collect();
        let (graph, _) = load::graph(&files, files.iter().map(|file| load::read(file).unwrap()).collect()).unwrap();
        let triples = populated(&graph, size);
        let closures = [by_dsm(&triples), by_owlrl(&triples)];
        let [ours, theirs] = closures.each_ref().map(|text| text.lines().filter(is_telling).collect::<BTreeSet<_>>());
        println!(
            "{names:?}: {} triples give {} of named things, and {} in owlrl",
            triples.len(),
            ours.len(),
            theirs.len()
        );
        assert!(!theirs.is_empty());
        differences.extend(ours.difference(&theirs).take(10).map(|line| format!("{names:?}: only dsm has {line}")));
        differences.extend(theirs.difference(&ours).take(10).map(|line| format!("{names:?}: only owlrl has {line}")));
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
