//! OWL, its files and its warnings, as `dsm store query` and `dsm store check` show them.

use crate::support::{Folder, Ran};

const PREFIXES: &str = "@prefix : <urn:h:> . @prefix owl: <http://www.w3.org/2002/07/owl#> . \
    @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> . @prefix xsd: <http://www.w3.org/2001/XMLSchema#> .\n";

/// A folder whose `o.ttl` has this from its second line on.
fn ontology(turtle: &str) -> Folder {
    Folder::with(&[("o.ttl", &format!("{PREFIXES}{turtle}"))])
}

fn query(folder: &Folder, text: &str, rest: &str) -> Ran {
    folder.command("store query").arg(text).args(rest.split_whitespace()).output().unwrap().into()
}

/// The cells of a query's rows on `o.ttl`, with a space between each two.
fn cells(folder: &Folder, text: &str) -> String {
    let table = query(folder, text, "o.ttl --format table").ok();
    table.lines().skip(1).flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_query_gives_rows_a_bool_or_triples() {
    let folder = ontology(":a :area 10.5 ; :name 'a\\u001B' ; :in :b .");
    let select = "SELECT ?x $area ?name ?none { ?x :area $area ; :name ?name }";
    let json = "{\"x\":\"urn:h:a\",\"area\":10.5,\"name\":\"a\\u001b\",\"none\":null}\n";
    assert_eq!(query(&folder, select, "o.ttl").ok(), json);
    assert_eq!(query(&folder, select, "o.ttl --format table").ok(), "x   area  name     none\n:a  10.5  a\\u{1b}\n");
    folder.write("q.rq", "PREFIX h: <urn:h:> # a comment\nASK { h:a h:in h:b }");
    assert_eq!(query(&folder, "q.rq", "o.ttl").ok(), "true\n");
    assert_eq!(query(&folder, "CONSTRUCT WHERE { ?x :in ?y }", "o.ttl").ok(), "<urn:h:a> <urn:h:in> <urn:h:b> .\n");
    query(&folder, "ASK { ?x :aera ?y }", "o.ttl").says(0, &["query:1:10", "did you mean `:area`"]);
    query(&folder, "ASK { ?x h:in ?y }", "o.ttl").says(2, &["query:1:10", "unknown prefix"]);
    query(&folder, "ASK { ?x :in }", "o.ttl").says(2, &["not valid SPARQL"]);
    query(&folder, "ASK { SERVICE <urn:h:other> {} }", "o.ttl").says(2, &["`SERVICE`"]);
    query(&folder, "ASK {}", "none.ttl").says(2, &["cannot read none.ttl"]);
    query(&folder, "o.ttl", "q.rq").says(2, &["the query comes first"]);
}

#[test]
fn a_path_through_classes_gives_each_solution_once() {
    let folder = ontology(
        ":VAV rdfs:subClassOf :Terminal ; owl:equivalentClass :Box . :Terminal rdfs:subClassOf :Equipment .
         :v1 a :VAV . :v2 a :Terminal . :e a :Equipment . :ahu :feeds :v1, :v2 .",
    );
    for (pattern, count) in [
        ("?x rdf:type/rdfs:subClassOf* :Equipment", "3"),
        ("?x a/rdfs:subClassOf? :Equipment", "3"),
        ("?x a/rdfs:subClassOf+ :Equipment", "2"),
        ("?x a/rdfs:subClassOf :Equipment", "2"),
        ("?x a/(rdfs:subClassOf|owl:equivalentClass|^owl:equivalentClass)* :Equipment", "3"),
        ("?x a/owl:equivalentClass*/rdfs:subClassOf* :Equipment", "3"),
        (":Equipment ^rdfs:subClassOf*/^a ?x", "3"),
        (":ahu :feeds/a/rdfs:subClassOf* :Equipment", "2"),
        ("?x a/rdfs:subClassOf/rdfs:subClassOf* :Equipment", "2"),
        (":v1 a/rdfs:subClassOf* ?class", "4"),
        ("?x a ?class . :ahu :feeds ?x . ?class rdfs:subClassOf* :Equipment", "2"),
        ("?x a [ rdfs:subClassOf* :Equipment ]", "3"),
        (":ahu :feeds ?x OPTIONAL { ?x a/rdfs:subClassOf* :Equipment }", "2"),
        // Here the class in the middle matters.
        ("?x a ?class . ?class rdfs:subClassOf* :Equipment FILTER(?class != :Equipment)", "4"),
    ] {
        assert_eq!(cells(&folder, &format!("SELECT (COUNT(*) AS ?n) {{ {pattern} }}")), count, "{pattern}");
    }
    let each = "SELECT * { :v2 a ?class . ?class rdfs:subClassOf* :Equipment } ORDER BY ?class";
    assert_eq!(cells(&folder, each), ":Equipment :Terminal");
    assert_eq!(cells(&folder, "SELECT * { :v2 a ?class . ?class rdfs:subClassOf* :Terminal }"), ":Terminal");
}

#[test]
fn datatypes_inverses_and_what_holds_of_everything_take_part() {
    let folder = ontology(
        ":Counted owl:equivalentClass [ owl:onProperty :n ; owl:someValuesFrom xsd:positiveInteger ] .
         :Served owl:equivalentClass [ owl:onProperty [ owl:inverseOf :feeds ] ; owl:someValuesFrom owl:Thing ] .
         owl:Thing rdfs:subClassOf [ owl:onProperty :feeds ; owl:allValuesFrom :Zone ] . :AHU a owl:Class .
         :a :n '7'^^xsd:byte ; a :AHU ; :feeds :b . :b :n 0 . :c :n 'seven' .",
    );
    for (class, members) in [("Counted", ":a"), ("Served", ":b"), ("Zone", ":b")] {
        assert_eq!(cells(&folder, &format!("SELECT ?x {{ ?x a :{class} }}")), members);
    }
    assert_eq!(cells(&folder, "SELECT ?p { :b ?p :a }"), "");
}

#[test]
fn each_axiom_that_is_unused_or_contradicted_draws_one_warning() {
    let cases = [
        (
            ":A rdfs:subClassOf [ owl:onProperty :p ; owl:minCardinality 2 ] .",
            "`A` is a subclass of `p min 2` is not used",
        ),
        (":B rdfs:subClassOf [ owl:onProperty :p ; owl:someValuesFrom :C ] .", "concludes nothing from `some`"),
        (":D owl:equivalentClass [ owl:onProperty :q ; owl:allValuesFrom :C ] .", "finds no members by `only`"),
        (":r rdfs:domain [ owl:unionOf (:A :B) ] .", "`r` has the domain `A or B`"),
        (":r a owl:ReflexiveProperty .", "no reflexive properties"),
        (":E owl:disjointUnionOf (:A :B) .", "disjoint union"),
        (":s owl:propertyChainAxiom :nothing .", "a property chain of `s`"),
        (
            ":F owl:equivalentClass [ owl:onProperty :n ; owl:someValuesFrom [ owl:onDatatype xsd:int ] ] .",
            "compare values",
        ),
        (":G owl:disjointWith :H . :x a :G, :H .", "`x` is both a `G` and a `H`"),
        (":t a owl:FunctionalProperty . :x :t 1, 2 .", "`x` can have one `t`"),
        (":mode rdfs:range [ owl:oneOf ('on' 'off') ] . :x :mode 'of' .", "its range does not list"),
        (":u a owl:IrreflexiveProperty . :x :u :x .", "links `x` to itself"),
        (":v a owl:AsymmetricProperty . :x :v :y . :y :v :x .", "both ways"),
        (":y owl:differentFrom :z ; owl:sameAs :z .", "both the same and different"),
        (":I rdfs:subClassOf [ owl:onProperty :w ; owl:maxCardinality 0 ] . :x a :I ; :w 1 .", "can have no such `w`"),
        ("[] owl:sourceIndividual :x ; owl:assertionProperty :w ; owl:targetValue 1 .", "is said not to"),
    ];
    let sound = ":J rdfs:subClassOf [ owl:onProperty :k ; owl:someValuesFrom :C ] . :A owl:disjointWith :B .
        :K owl:equivalentClass [ owl:onProperty :k ; owl:someValuesFrom :C ] . :k a owl:FunctionalProperty . :x :k 1, 1.0 .";
    let folder = ontology(&(cases.map(|(axiom, _)| format!("{axiom}\n")).concat() + sound));
    let said = folder.dsm("store check o.ttl").says(0, &[]).stderr;
    let warnings: Vec<&str> = said.split("o.ttl:").skip(1).collect();
    assert_eq!(warnings.len(), cases.len(), "{said}");
    for (line, (_, words)) in (2..).zip(cases) {
        let is_it = |warning: &&str| warning.starts_with(&format!("{line}: warning")) && warning.contains(words);
        assert!(warnings.iter().any(is_it), "{words}: {said}");
    }
    folder.write("n.mdsl", "import \"o.ttl\"; stream t { int n; } t s = in(\"-\"); print(scep { SELECT ?e FROM s });");
    let ran = folder.dsm("check n.mdsl").says(0, &["16 in all", "dsm store check"]);
    assert_eq!(ran.stderr.matches("warning:").count(), 11, "{}", ran.stderr);
}

const OWL_XML: &str = r##"<?xml version="1.0"?>
<!DOCTYPE Ontology [ <!ENTITY xsd "http://www.w3.org/2001/XMLSchema#" > ]>
<Ontology xmlns="http://www.w3.org/2002/07/owl#" xml:base="urn:h" ontologyIRI="urn:h">
  <Prefix name="" IRI="urn:h#"/>
  <Declaration><DataProperty IRI="#humidity"/></Declaration>
  <EquivalentClasses><Class IRI="#Alarming"/><ObjectIntersectionOf><Class abbreviatedIRI=":Damp"/>
    <ObjectSomeValuesFrom><ObjectProperty IRI="#on"/><ObjectOneOf><NamedIndividual IRI="#top"/></ObjectOneOf></ObjectSomeValuesFrom>
  </ObjectIntersectionOf></EquivalentClasses>
  <SubObjectPropertyOf><ObjectPropertyChain><ObjectProperty IRI="#in"/>
    <ObjectInverseOf><ObjectProperty IRI="#has"/></ObjectInverseOf></ObjectPropertyChain><ObjectProperty IRI="#on"/>
  </SubObjectPropertyOf>
  <ObjectPropertyAssertion><ObjectProperty IRI="#in"/><NamedIndividual IRI="#s1"/><NamedIndividual IRI="#bath"/></ObjectPropertyAssertion>
  <ObjectPropertyAssertion><ObjectProperty IRI="#has"/><NamedIndividual IRI="#top"/><NamedIndividual IRI="#bath"/></ObjectPropertyAssertion>
  <AnnotationAssertion><AnnotationProperty abbreviatedIRI="rdfs:label"/><IRI>#bath</IRI><Literal xml:lang="de">Bad &amp; WC</Literal></AnnotationAssertion>
  <DLSafeRule><Body>
    <DataPropertyAtom><DataProperty IRI="#humidity"/><Variable IRI="urn:swrl#x"/><Variable IRI="urn:swrl#h"/></DataPropertyAtom>
    <BuiltInAtom IRI="http://www.w3.org/2003/11/swrlb#greaterThan"><Variable IRI="urn:swrl#h"/><Literal datatypeIRI="&xsd;integer">70</Literal></BuiltInAtom>
  </Body><Head><ClassAtom><Class IRI="#Damp"/><Variable IRI="urn:swrl#x"/></ClassAtom></Head></DLSafeRule>
</Ontology>"##;

#[test]
fn owl_xml_is_read_with_its_rules() {
    let network = r#"import "o.owl"; stream t { time ts; iri sensor; float humidity; } t s = in("s.csv");
        s |> swrl({ Alarming(this) -> Call(this) }, imported: true, about: sensor) |> select(Damp, Call) |> out("-", format: csv);"#;
    let readings = "ts,sensor,humidity\n1,urn:h#s1,80\n2,urn:h#s1,60\n3,urn:h#s2,80\n";
    let folder = Folder::with(&[("o.owl", OWL_XML), ("n.mdsl", network), ("s.csv", readings)]);
    let rows = folder.dsm("run n.mdsl").ok();
    let tags: Vec<&str> = rows.lines().map(|line| line.split_once(',').unwrap().1).collect();
    assert_eq!(tags, ["Damp,Call", "true,true", "false,false", "true,false"]);
    assert_eq!(query(&folder, "ASK { :s1 :on :top ; :in/rdfs:label 'Bad & WC'@de }", "o.owl").ok(), "true\n");
    let deep = "<ObjectComplementOf>".repeat(10_000);
    for (good, bad, words) in [
        ("<Declaration>", "<Declaration><Class IRI='#A'/>", "o.owl:5: error: `Declaration` takes 1 part, and has 2"),
        ("\":Damp\"", "\"x:Damp\"", "o.owl:6: error: unknown prefix `x:`"),
        ("ObjectOneOf", "ObjectSomeOf", "o.owl:7: error: OWL/XML has no `ObjectSomeOf`"),
        ("#bath</IRI>", "#b th</IRI>", "o.owl:14: error: <urn:h#b th> is not an IRI"),
        ("&xsd;", "&xds;", "o.owl:17: error"),
        ("</Ontology>", "", "ends before"),
        ("<Declaration>", &deep, "more than 64 deep"),
    ] {
        folder.write("o.owl", &OWL_XML.replace(good, bad));
        folder.dsm("store check o.owl").says(2, &[words]);
    }
}
