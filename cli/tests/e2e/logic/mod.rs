//! `swrl` and `ocl`.

mod ocl;
mod swrl;
mod twin;

use crate::support::{Folder, Ran};
use serde_json::Value;

pub const PREFIXES: &str = "@prefix : <http://example.org/home#> . @prefix owl: <http://www.w3.org/2002/07/owl#> .
    @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> . @prefix swrl: <http://www.w3.org/2003/11/swrl#> .
    @prefix swrlb: <http://www.w3.org/2003/11/swrlb#> .\n";
pub const HOME: &str = ":Bathroom rdfs:subClassOf :Room . :Damp rdfs:subClassOf :Fault .
    :bath a :Bathroom ; :maxHumidity 80 ; rdfs:label 'Bad'@de ; :window :w1 .
    :hall a :Room ; :maxHumidity 60.0 ; :window :w2, :w3 .
    :w1 :area 1 . :w2 :area 2 . :w3 :area 2.5 .
    :s1 a :Hygrometer ; :locatedIn :bath . :s2 :locatedIn :hall .
    [] a owl:AllDifferent ; owl:members (:bath :hall) .\n";
pub const HEAD: &str = r#"import "home.ttl"; prefix home: <http://example.org/home#>; float limit = 65;
    stream reading { time ts; iri sensor; float humidity; } reading air = in("air.csv");"#;
const AIR: &str = "ts,sensor,humidity\n1,http://example.org/home#s1,70\n2,http://example.org/home#s2,72.5\n3,,\n";

/// A network whose third line is `network`.
fn home(network: &str) -> Folder {
    let network = format!("{HEAD}\n{network}");
    Folder::with(&[("home.ttl", &format!("{PREFIXES}{HOME}")), ("air.csv", AIR), ("n.mdsl", &network)])
}

/// These fields of each tuple that a run printed.
#[track_caller]
fn columns(ran: Ran, names: &[&str]) -> Value {
    let pick = |row: Value| names.iter().map(|name| row.get(name).expect(name).clone()).collect::<Value>();
    ran.ok().lines().map(|line| pick(serde_json::from_str(line).unwrap())).collect()
}

#[track_caller]
fn run(network: &str, names: &[&str]) -> Value {
    columns(home(network).dsm("run n.mdsl"), names)
}

/// Demands an error with these words, at the first place where `at` stands in the body.
#[track_caller]
fn refused(operator: &str, body: &str, at: &str, words: &str) {
    let column = 1 + body.find(at).unwrap();
    home(&format!("x = {operator}({{\n{body}\n}}, air);"))
        .dsm("check n.mdsl")
        .says(2, &[&format!("n.mdsl:4:{column}"), words]);
}

#[test]
fn rules_and_invariants_follow_a_sensor_to_its_room() {
    let rules = r#"air |> swrl({
        home:locatedIn($sensor, ?room) ^ home:maxHumidity(?room, ?most) ^ swrlb:subtract(?over, $humidity, ?most)
          -> excess(this, ?over);
        excess(this, ?over) ^ swrlb:greaterThan(?over, 0) -> Damp(this);
    }) |> out("-");"#;
    assert_eq!(run(rules, &["excess"]), serde_json::json!([[-10.0], [12.5], [null]]));
    let invariants = r#"ok, broken = ocl({
        inv plausible: humidity >= 0 and humidity <= 100
        inv dry: let room = sensor.locatedIn in not room.oclIsKindOf(home::Bathroom) implies humidity <= room.maxHumidity
    }, air); out("-", broken);"#;
    assert_eq!(run(invariants, &["invariant"]), serde_json::json!([["dry"], ["plausible"], ["dry"]]));
}

#[test]
fn results_follow_each_assert() {
    let network = r#"air |> filter(humidity is not null)
        |> assert({ DELETE { home:hall home:seen ?old } INSERT { home:hall home:seen $humidity }
                    WHERE { OPTIONAL { home:hall home:seen ?old } } })
        |> swrl({ seen(?room, ?h) ^ swrlb:add(?n, ?h, 1) -> next(?room, ?n)  next(hall, ?n) -> last(this, ?n) }, tags: last)
        |> ocl({ inv fresh: home::hall.seen = humidity }) |> out("-");"#;
    assert_eq!(run(network, &["last"]), serde_json::json!([[71.0], [73.5]]));
}

#[test]
fn results_follow_a_reload_of_rules_invariants_and_facts() {
    use crate::support::{Running, eventually};
    use std::{io::Write, process::Stdio};
    let folder = home("");
    let source = HEAD.replace(r#"in("air.csv")"#, r#"in("-", format: json)"#);
    let network = r#"import "r.swrl"; import "i.ocl"; ok, broken = ocl(swrl(air)); out("broken.json", broken);"#;
    folder.write("n.mdsl", &format!("{source}{network}"));
    let write = |most: u32, factor: u32, name: &str| {
        folder.write("home.ttl", &format!("{PREFIXES}:hall :most {most} ."));
        folder.write("r.swrl", &format!("most(hall, ?m) ^ swrlb:multiply(?n, ?m, {factor}) -> n(this, ?n)"));
        folder.write("i.ocl", &format!("inv {name}: false"));
    };
    write(1, 2, "a");
    let mut running = Running(
        folder.command("run n.mdsl --control c.sock").stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap(),
    );
    for (count, (most, factor, name)) in [(1, 2, "a"), (5, 2, "a"), (5, 3, "b")].into_iter().enumerate() {
        if count > 0 {
            write(most, factor, name);
            folder.dsm("reload --control c.sock").ok();
        }
        writeln!(running.0.stdin.as_mut().unwrap(), r#"{{"ts": {count}, "humidity": 1}}"#).unwrap();
        let expected = format!(r#""n":{}.0,"invariant":"{name}""#, most * factor);
        eventually(&expected, || folder.read("broken.json").contains(&expected));
    }
}

#[test]
fn imports_are_read_by_their_byte_order_mark_and_with_any_line_ends() {
    let folder = home(r#"import "r.swrl"; import "i.ocl"; ok, broken = ocl(swrl(air)); out("-", broken);"#);
    let files = [
        ("home.ttl", format!("{PREFIXES}# Names\n:hall :name 'Küche' .")),
        ("r.swrl", "# Rules\nname(hall, ?n) -> n(this, ?n)".into()),
        ("i.ocl", "inv a: true -- Always\ninv b: n <> 'Küche'".into()),
    ];
    let saved: [fn(&str) -> Vec<u8>; 2] = [
        |text| format!("\u{feff}{text}").replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.replace('\n', "\r").into_bytes(),
    ];
    for save in saved {
        files.iter().for_each(|(name, text)| std::fs::write(folder.path(name), save(text)).unwrap());
        assert_eq!(columns(folder.dsm("run n.mdsl"), &["n", "invariant"])[0], serde_json::json!(["Küche", "b"]));
    }
    std::fs::write(folder.path("home.ttl"), b"# Names\n# K\xFCche").unwrap();
    folder.dsm("check n.mdsl").says(2, &["home.ttl: line 2 is not UTF-8", "save the file as UTF-8"]);
}
