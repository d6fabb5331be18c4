//! Ontologies, `tag` and `assert`, as a user meets them.

use crate::controlled::{COPY, Controlled};
use crate::support::Folder;

const HOME: &str = r#"@prefix : <urn:home:> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
    :Lamp rdfs:subClassOf :Device .
    :a a :Lamp ; :id "a" ; :in :loft, :hall ; :watts 9 .
    :b :id "b" ; :in :shed ."#;

fn home(statement: &str) -> Folder {
    let network = format!(
        "import \"home.ttl\"; prefix h: <urn:home:>;\nstream R {{ time ts; string id; }} R s = in(\"s.csv\");\n{statement}"
    );
    Folder::with(&[("n.mdsl", &network), ("home.ttl", HOME), ("s.csv", "ts,id\n1,a\n2,b\n3,c\n")])
}

/// The rows of a flow from `s`, without `ts`.
fn rows(flow: &str) -> String {
    let output = home(&format!("s |> {flow} |> out(\"-\", format: csv);")).dsm("run n.mdsl").ok();
    output.lines().map(|line| line.split_once(',').unwrap().1).collect::<Vec<_>>().join(" ").replace("urn:home:", "")
}

#[test]
fn solutions_come_in_a_defined_order() {
    let room = "SELECT ?room WHERE { ?d h:id $id ; h:in ?room }";
    assert_eq!(rows(&format!("tag({{ {room} }})")), "id,room a,hall b,shed c,");
    assert_eq!(rows(&format!("tag({{ {room} ORDER BY DESC(?room) }})")), "id,room a,loft b,shed c,");
    assert_eq!(rows(&format!("tag({{ {room} }}, all: true)")), "id,room a,hall a,loft b,shed c,");
    assert_eq!(rows("tag({ ASK { ?d h:id $id ; a h:Device // it is inferred\n } })"), "id a");
}

#[test]
fn sparql_says_whether_it_found_and_untag_removes_tags() {
    let sparql = r#"sparql({ SELECT ?"d" WHERE { ?"d" h:id $id } }, result.found)"#;
    assert_eq!(rows(sparql), "id,d,found a,a,true b,b,true c,,false");
    assert_eq!(rows(&format!("{sparql} |> untag(d)")), "id,found a,true b,true c,false");
    assert_eq!(rows(&format!("{sparql} |> map(x = 1) |> filter(found) |> untag()")), "id,x a,1 b,1");
}

#[test]
fn a_tag_has_the_type_of_the_values_in_the_store() {
    let more = r#"@prefix xsd: <http://www.w3.org/2001/XMLSchema#> . :b :watts 100 ; :area 2.5 ; :on true ; :note 7 .
        :a :area 10 ; :note "none" ; :wait "PT5M"^^xsd:duration . :volts rdfs:range xsd:float ."#;
    let run = |flow: &str| {
        let folder = home(&format!("s |> {flow} |> out(\"-\");"));
        folder.append("home.ttl", more);
        folder.dsm("run n.mdsl")
    };
    for (select, pattern, last) in [
        ("?x", "?d h:watts ?x", "100"),
        ("?x", "?d h:area ?x", "10.0"),
        ("?x", "{ ?d h:watts ?x } UNION { ?d h:area ?x }", "100.0"),
        ("?x", "?d ^h:id?/h:watts ?w BIND(?w * 2 AS ?x)", "200"),
        ("?x", "?d h:on ?x", "true"),
        ("(COUNT(*) AS ?x)", "?d h:in ?room", "3"),
        ("(AVG(?w) AS ?x)", "?d h:watts ?w", "54.5"),
    ] {
        let rows = run(&format!("tag({{ SELECT {select} {{ {pattern} }} ORDER BY DESC(?x) }})")).ok();
        assert!(rows.ends_with(&format!("\"x\":{last}}}\n")), "{pattern}: {rows}");
    }
    run("tag({ SELECT ?wait ?volts { h:a h:wait ?wait OPTIONAL { h:a h:volts ?volts } } }) |> filter(wait > 1min or volts > 1)").ok();
    let counted = "assert({ INSERT DATA { h:a h:seen $ts ; h:level 3 } }) |> tag({ SELECT ?seen ?level { h:a h:seen ?seen ; h:level ?level } })";
    assert_eq!(run(&format!("{counted} |> filter(seen < ts and level > 2)")).ok().lines().count(), 2);
    run("tag({ SELECT ?note { h:b h:note ?note } })").says(0, &["holds a number as text", "float note;"]);
}

#[test]
fn given_triples_hold_for_one_tuple() {
    let given = r#"given: ["CONSTRUCT { h:new a h:Lamp } WHERE { FILTER($id = 'b') }"]"#;
    assert_eq!(
        rows(&format!("sparql({{ ASK {{ h:new a h:Device }} }}, known, {given})")),
        "id,known a,false b,true c,false"
    );
    home("tag({ ASK {} }, given: [\"ASK {}\"], s);").dsm("check n.mdsl").says(2, &["expected `CONSTRUCT`"]);
}

#[test]
fn deleting_a_triple_of_a_file_takes_back_what_followed() {
    let flow =
        "assert({ DELETE WHERE { h:Lamp rdfs:subClassOf ?c } }) |> sparql({ ASK { h:a a h:Device } }, is_device)";
    assert_eq!(rows(flow), "id,is_device a,false b,false c,false");
}

#[test]
fn mistakes_in_a_query_are_placed_and_explained() {
    for (statement, status, words) in [
        ("tag({ ASK { ?d a h:Lmap } }, s);", 0, ["n.mdsl:3:18", "no class `h:Lmap`", "did you mean `h:Lamp`"]),
        ("tag({ ASK { ?d h:wats 9 } }, s);", 0, ["n.mdsl:3:16", "no property", "did you mean `h:watts`"]),
        ("tag({ ASK { ?d h:id $idd } }, s);", 2, ["n.mdsl:3:21", "unknown field", "`id`"]),
        ("tag({ ASK { ?d x:id $id } }, s);", 2, ["n.mdsl:3:16", "unknown prefix", "prefix x:"]),
        ("tag({ ASK { ?d $id 1 } }, s);", 2, ["n.mdsl:3:16", "only an `iri`", "iri id;"]),
        ("tag({ SELECT ?id { ?d h:id ?id } }, s);", 2, ["n.mdsl:3:", "already has a field", "$id"]),
        ("tag({ ASK { ?d h:id } }, s);", 2, ["n.mdsl:3:", "not valid", "SPARQL"]),
        ("assert({ CLEAR ALL }, s);", 2, ["n.mdsl:3:", "CLEAR", "cannot"]),
        ("untag(id, s);", 2, ["n.mdsl:3:7", "`id`", "not a tag"]),
        ("prefix x: <no iri>;", 2, ["n.mdsl:3:11", "<no iri>", "not an IRI"]),
    ] {
        home(statement).dsm("check n.mdsl").says(status, &words);
    }
}

#[test]
fn each_syntax_loads_and_a_broken_file_gives_its_line() {
    let rdf = "<?xml version=\"1.0\"?>\n<rdf:RDF xmlns:rdf=\"http://www.w3.org/1999/02/22-rdf-syntax-ns#\" xmlns:h=\"urn:home:\">
        <rdf:Description rdf:about=\"urn:home:c\"><h:id>c</h:id></rdf:Description>\n</rdf:RDF>";
    for (name, text, (good, bad)) in [
        ("x.ttl", "@prefix h: <urn:home:> .\n\nh:c h:id \"c\" .\n", ("h:c", "g:c")),
        ("x.nt", "# one\n\n<urn:home:c> <urn:home:id> \"c\" .\n", ("\"c\"", "c")),
        ("x.owl", rdf, ("</h:id>", "</h:di>")),
        ("x.jsonld", "{\"@id\": \"urn:home:c\",\n\n\"urn:home:id\": \"c\"\n}", (": \"c\"", ": c")),
    ] {
        let folder = home(&format!("import \"{name}\"; s |> tag({{ ASK {{ h:c h:id $id }} }}) |> out(\"-\");"));
        folder.write(name, text);
        assert_eq!(folder.dsm("run n.mdsl").ok().lines().count(), 1, "{name}");
        folder.write(name, &text.replace(good, bad));
        folder.dsm("check n.mdsl").says(2, &[&format!("{name}:3:"), "n.mdsl:3:8"]);
    }
    let folder = home("import \"x.owl\";");
    for text in [
        "Prefix(:=<urn:home:>)\nOntology()",
        "@prefix h: <urn:home:> .\nh:c h:id \"c\" .\n",
        "<urn:home:c> <urn:home:id> \"c\" .\n",
        "{\"@id\": \"urn:home:c\"}",
    ] {
        folder.write("x.owl", text);
        folder.dsm("check n.mdsl").says(2, &["x.owl:", "says RDF/XML", "`.ttl`", "OWL/XML", "robot convert"]);
    }
}

#[test]
fn the_longest_query_runs_and_more_is_refused() {
    let sum = |terms| home(&format!("tag({{ ASK {{ FILTER(STRLEN($id){}) }} }}, s);", "+1".repeat(terms)));
    sum(125).dsm("run n.mdsl").ok();
    sum(126).dsm("run n.mdsl").says(2, &["at most 128"]);
    let folder = home("import \"deep.jsonld\";");
    folder.write("deep.jsonld", &"{\"a:b\":".repeat(10_000));
    folder.dsm("check n.mdsl").says(2, &["deep.jsonld:1:225: ", "32 deep"]);
}

#[test]
fn a_watched_ontology_is_never_stale_and_asserted_triples_outlast_it() {
    let network = format!(
        r#"import "k.ttl"; {COPY}
        kept |> filter(n == 1) |> assert({{ INSERT DATA {{ <a:lamp> a <a:Lamp> }} }})  ;
        kept |> filter(n > 1) |> tag({{ SELECT ?c {{ <a:lamp> a ?c }} ORDER BY DESC(?c) }}) |> out("tags.jsonl");"#
    );
    let ontology = |class| format!("<a:Lamp> <http://www.w3.org/2000/01/rdf-schema#subClassOf> <a:{class}> .");
    let mut net = Controlled::start(&[("net.mdsl", &network), ("k.ttl", &ontology("Z"))], "--watch");
    (1..=2).for_each(|n| net.copies(n));
    net.sees("tags.jsonl", r#""n":2,"c":"a:Z""#);
    net.folder.write("k.ttl", &ontology("Y"));
    net.sees("log", "reloaded");
    net.copies(3);
    net.sees("tags.jsonl", r#""n":3,"c":"a:Y""#);
    net.stop();
}
