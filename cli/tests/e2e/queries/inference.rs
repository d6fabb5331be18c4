//! What the ontology makes of an event's own annotations and attributes.

use super::{ask, columns, rows};
use crate::support::Folder;

const ONTOLOGY: &str = "@prefix : <urn:h:> . @prefix owl: <http://www.w3.org/2002/07/owl#> .
    @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
    :Airflow rdfs:subClassOf :Measurement . :Door rdfs:subClassOf :Change .
    :sensor rdfs:subPropertyOf :source ; rdfs:range :Device . :spare rdfs:subPropertyOf :source ; rdfs:domain :Backed .
    :within a owl:TransitiveProperty . :s1 :within :r1 ; :in :r1 . :s2 :in :r2 . :r1 a :Office .
    :flowrate rdfs:subClassOf :airflow . :airrate rdfs:subClassOf :airflow .
    :leak rdfs:subClassOf :airflow ; owl:disjointWith :flowrate . :speed rdfs:subClassOf owl:Thing .
    :flowrate rdfs:subClassOf owl:Thing .";

const ALIASES: &str = ":r1 owl:sameAs :room101 . :s1 owl:sameAs :s3 .";

const DEFINITIONS: &str = ":place owl:propertyChainAxiom (:source :in) .
    :InOffice owl:equivalentClass [ owl:intersectionOf (:Measurement [ owl:onProperty :place ; owl:someValuesFrom :Office ]) ] .
    :Airflow rdfs:subClassOf [ owl:onProperty :unit ; owl:hasValue :cfm ] .";

const NETWORK: &str = r#"import "o.ttl"; prefix h: <urn:h:>;
    stream row { time ts; int n; string kind; string id; string spare; float flowrate; } row raw = in("s.csv");
    annotate raw { rdf:type <urn:h:{kind}>; h:sensor <urn:h:{id}>; h:spare <urn:h:{spare}>; h:within <urn:h:{id}>; }
    s = archive("s", raw);"#;

const EVENTS: &str =
    "ts,n,kind,id,spare,flowrate\n1,1,Airflow,s1,,10\n2,2,Door,s2,s1,20\n3,3,Airflow,s3,,200\n4,4,,s2,,5\n";

fn archived(more: &str) -> Folder {
    let folder = Folder::with(&[("o.ttl", &format!("{ONTOLOGY}{more}")), ("n.mdsl", NETWORK), ("s.csv", EVENTS)]);
    folder.dsm("run n.mdsl").ok();
    folder
}

const ON_ARCHIVE: &str = "query --archive s=s --with n.mdsl";

/// These fields of a query's rows, on which both engines must agree.
#[track_caller]
fn on_both(folder: &Folder, query: &str, fields: &[&str]) -> String {
    let [native, sparql] =
        ["native", "sparql"].map(|engine| ask(folder, &format!("{ON_ARCHIVE} --engine {engine}"), query));
    assert_eq!(native.stderr, "", "{query}");
    let native = native.ok();
    assert_eq!(rows(&native), rows(&sparql.ok()), "{query}");
    columns(&native, fields).replace("urn:h:", "")
}

#[test]
fn an_event_has_the_classes_and_properties_that_follow_from_its_own() {
    let folder = archived("");
    for (patterns, numbers) in [
        ("?e a h:Airflow", "1 3"),
        ("?e a h:Measurement", "1 3"),
        ("?e a h:Backed", "2"),
        ("?e h:source h:s1", "1 2"),
        ("?e h:source ?s . ?s h:in h:r2", "2 4"),
        ("?e h:sensor ?s . ?s a h:Device", "1 2 3 4"),
        ("?e h:within h:r1", "1"),
        // The event is no thing of the store.
        ("?e h:source ?s . ?other h:source ?s", ""),
    ] {
        assert_eq!(on_both(&folder, &format!("SELECT ?e.n FROM s {{{patterns}}}"), &["n"]), numbers, "{patterns}");
    }
    let classes = on_both(&folder, "SELECT ?class FROM ?e s WHERE ?e.n = 2 {?e a ?class}", &["class"]);
    assert_eq!(classes, "Backed Change Door");
    assert_eq!(on_both(&folder, "SELECT ?s FROM s {?e h:source ?s}", &["s"]), "s1 s1 s2 s3 s2");
}

#[test]
fn restrictions_and_chains_hold_for_an_event() {
    let folder = archived(DEFINITIONS);
    for (patterns, numbers) in [("?e h:place h:r1", "1 2"), ("?e a h:InOffice", "1"), ("?e h:unit h:cfm", "1 3")] {
        let query = format!("SELECT ?e.n FROM s {{{patterns}}}");
        assert_eq!(columns(&ask(&folder, ON_ARCHIVE, &query).ok(), &["n"]), numbers, "{patterns}");
        ask(&folder, &format!("{ON_ARCHIVE} --emit sparql"), &query)
            .says(2, &["cannot be rewritten", "property chain"]);
    }
}

#[test]
fn a_thing_with_two_names_counts_once_and_under_either() {
    let folder = archived(ALIASES);
    let rise = "SELECT ?a.n, ?b.n FROM s WHERE ?b.flowrate > ?a.flowrate + 100 WINDOW(time, 1min, sliding)";
    for patterns in
        ["?a h:sensor ?x . ?b h:sensor ?y . ?x h:in ?room . ?y h:in ?room", "?a h:sensor ?x . ?b h:sensor ?x"]
    {
        assert_eq!(on_both(&folder, &format!("{rise} {{{patterns}}}"), &["a_n", "b_n"]), "1,3", "{patterns}");
    }
    assert_eq!(on_both(&folder, "SELECT ?e.n FROM s {?e h:sensor h:s3}", &["n"]), "1 3");
    let counts = "SELECT COUNT(*) FROM ?e s WINDOW(time, 1min, batch) GROUP BY ?room {?e h:sensor ?s . ?s h:in ?room}";
    assert_eq!(on_both(&folder, counts, &["room", "count"]), "r1,2 r2,2");
}

#[test]
fn an_attribute_finds_its_sibling_unless_they_are_disjoint_or_share_no_concept() {
    let folder = archived("");
    assert_eq!(on_both(&folder, "SELECT ?e.airrate FROM s WHERE ?e.airrate > 100", &["airrate"]), "200.0");
    for attribute in ["leak", "speed"] {
        ask(&folder, ON_ARCHIVE, &format!("SELECT ?e.{attribute} FROM s")).says(2, &["has no attribute"]);
    }
}

#[test]
fn an_edit_of_the_ontology_renames_no_operator_and_so_loses_no_state() {
    let query = "scep { SELECT ?a.n FROM s WINDOW(time, 1min, sliding) {?a h:sensor ?x . ?b h:sensor ?x} SEQ(?a, ?b) }";
    let sequence_name = |more: &str| {
        let network = format!("{NETWORK} print({query});");
        let graph =
            Folder::with(&[("o.ttl", &format!("{ONTOLOGY}{more}")), ("n.mdsl", &network)]).dsm("graph n.mdsl").ok();
        graph[graph.find("seq_").unwrap()..][..8].to_string()
    };
    assert_eq!(sequence_name(""), sequence_name(ALIASES));
}
