//! `dsm lsp`, over its protocol and under Neovim.

mod client;

use crate::support::{Folder, Ran, root};
use client::{Editor, edited, marked};
use serde_json::{Value, json};
use std::process::Command;

const AIR: &str = "stream reading { string room; float co2; }\nreading air = in(\"air.csv\");\n";
const SITE: &str = "// The most that is healthy.\nfloat limit = 1000;\nstream door { bool open; }\ndoor doors = in(\"doors.csv\");\n\
                    function high(float ppm, float above = 1) = ppm > limit * above;\n";

fn after_air(text: &str) -> String {
    format!("import \"site.mdsl\";\n{AIR}{text}")
}

#[test]
fn errors_follow_the_unsaved_text_and_count_columns_in_utf_16() {
    let mut editor = Editor::start(&[("my net.mdsl", "")]);
    let text =
        format!("\u{FEFF}{AIR}/* 🍳 Küche */ a = filter(c02 > 1, air);\nb = filter(co2 >, air);").replace('\n', "\r\n");
    editor.write("my net.mdsl", &text);
    let errors = editor.published("my net.mdsl");
    assert_eq!(errors[0], "c02: unknown field `c02`\nhint: did you mean `co2`?");
    assert!(errors.len() == 2 && errors[1].starts_with(",: expected"), "{errors:?}");
    editor.write("my net.mdsl", AIR);
    assert_eq!(editor.published("my net.mdsl"), [""; 0]);
    assert_eq!(editor.leave(true), Some(0));
    assert_eq!(Editor::start(&[]).leave(false), Some(1));
}

#[test]
fn an_unsaved_import_counts_and_its_errors_show_at_the_import() {
    let mut editor = Editor::start(&[("site.mdsl", SITE)]);
    editor.write("net.mdsl", &after_air("a = filter(co2 > site.limit, air);"));
    assert_eq!(editor.diagnostics("net.mdsl"), [""; 0]);
    editor.write("site.mdsl", "float most = \"a\";");
    let errors = editor.diagnostics("net.mdsl");
    assert!(errors.iter().any(|it| it.starts_with("\"site.mdsl\": ") && it.contains("site.mdsl:1:14: ")), "{errors:?}");
    editor.write("site.mdsl", "float most = 1;");
    assert!(editor.diagnostics("net.mdsl")[0].contains("limit"));
    editor.close("site.mdsl");
    assert_eq!(editor.diagnostics("net.mdsl"), [""; 0]);
}

#[test]
fn a_file_of_tests_sees_the_names_of_its_network() {
    let mut editor = Editor::start(&[("net.mdsl", AIR)]);
    editor.write("net.test.mdsl", "test \"a\" { give air {co2: 1}; expect ari; }\ntest \"b\" { wiat 1s; }");
    let errors = editor.diagnostics("net.test.mdsl");
    assert!(errors[0].starts_with("ari: unknown stream") && errors[1].starts_with("wiat: "), "{errors:?}");
    editor.write("net.mdsl", AIR);
    assert_eq!(editor.diagnostics("net.mdsl"), [""; 0]);
}

#[test]
fn bad_requests_get_errors_and_the_server_goes_on() {
    let mut editor = Editor::start(&[]);
    assert!(editor.request("textDocument/hover", json!({"position": 1})).is_err());
    editor.notify("textDocument/didOpen", json!([1]));
    editor.write("net.mdsl", "a = 🍳");
    for (name, line, character) in [("net.mdsl", 0, 5), ("net.mdsl", 9, 99), ("gone.mdsl", 0, 0)] {
        let at = json!({"textDocument": {"uri": editor.uri(name)}, "position": {"line": line, "character": character}});
        assert_eq!(editor.request("textDocument/hover", at.clone()), Ok(Value::Null));
        editor.request("textDocument/completion", at).unwrap();
    }
    assert_eq!(editor.leave(true), Some(0));
}

#[test]
fn a_hover_shows_fields_types_and_help() {
    let mut editor = Editor::start(&[("site.mdsl", SITE)]);
    let hourly = "hourly = aggregate(mean = avg(co2), by: room, window: batch(1h), air);\n";
    for (text, expected) in [
        (
            "out(\"-\", hou‸rly);",
            "stream hourly {\n  time ts;\n  time start;\n  time end;\n  string room;\n  float mean;\n}",
        ),
        ("broken = filter(; a = filter(me‸an > 1, hourly);", "float mean"),
        ("a = filter(co2 > site.li‸mit, air);", "float limit = 1000;\n```\n```text\nThe most that is healthy."),
        ("a = filter(site.h‸igh(co2), air);", "function high(float ppm, float above = 1)\n"),
        ("a = filter(r‸ound(co2) > 1, air);", "round("),
        ("a = hold(co2 > 1, f‸or: 1h, air);", "for: expression"),
        (
            "operator o(reading input) { b = select(c = co2, input); return ‸b; }",
            "stream b {\n  time ts;\n  float c;\n}",
        ),
        ("room = air; a = changed(co2, by: ro‸om, room);", "string room"),
    ] {
        let hover = editor.ask("hover", "net.mdsl", &after_air(&format!("{hourly}{text}")), json!({})).unwrap();
        assert!(hover["contents"]["value"].as_str().is_some_and(|it| it.contains(expected)), "{text}: {hover}");
    }
}

#[test]
fn colours_go_by_meaning_and_outlast_an_error() {
    let text = "/* 🍳\n\nü */ zone \"UTC\"; // 1\ntest = hold(co2 > 1 and room != \"🍳\", for: 10 min, air);\n\
                broken = filter(not;\nq = tag({ ASK { ?r <http://a/b> 'c' } }, test);\ntest \"t\" { wait 1s; }";
    let colours = Editor::start(&[]).colours("net.mdsl", &format!("{AIR}{text}").replace('\n', "\r\n"));
    for (token_type, tokens) in [
        ("comment", "/* 🍳|ü */|// 1"),
        ("keyword", "stream|zone|and|not|ASK|test|wait"),
        ("type", "reading|string|float|reading"),
        ("string", "\"air.csv\"|\"UTC\"|\"🍳\"|<http://a/b>|'c'|\"t\""),
        ("number", "1|10 min|1s"),
        ("function", "in|hold|filter|tag"),
        ("variable", "air|test|air|q|test"),
        ("property", "co2|room"),
        ("parameter", "for"),
    ] {
        assert_eq!(colours[token_type], tokens);
    }
}

/// Each label, with what it is.
fn completions(editor: &mut Editor, text: &str) -> Vec<String> {
    let reply = editor.ask("completion", "net.mdsl", text, json!({})).unwrap();
    let shown = |item: &Value| format!("{} {}", item["label"].as_str().unwrap(), item["detail"].as_str().unwrap());
    reply.as_array().into_iter().flatten().map(shown).collect()
}

#[test]
fn completion_works_in_statements_that_are_incomplete() {
    let mut editor = Editor::start(&[("site.mdsl", SITE)]);
    for (text, wanted, unwanted) in [
        ("a = filter(c‸, air);", "co2 float", "open bool"),
        ("a = filter(‸ > 1, site.doors", "open bool", "co2 float"),
        ("a = air |> map(warm = co2 > 1) |> filter(co2 > 1 and (‸\nb = air;", "warm bool", "for: expression"),
        ("a = air |> aggregate(m = avg(or‸ // why", "co2 float", "window: expression"),
        ("a = filter(‸", "co2 float", "for: expression"),
        ("a = hold(co2 > 1, ‸, air);", "for: expression", "window: expression"),
        ("a = air |> hold(co2 > 1,\n  by: ‸", "room string", "for: expression"),
        ("out(\"-\", format: ‸", "csv keyword", "co2 float"),
        ("a = air |> ‸", "hold operator", "air stream"),
        ("a = filter(co2 > site.‸", "limit variable", "air stream"),
        ("a = air |> filter(site.high(co2, ‸", "above: variable", "for: expression"),
        ("a = air |> map(r = {inner: 1}) |> filter(r.‸", "inner int", "co2 float"),
        ("a = air |> seq({ first: co2 > 1; second: first.‸", "co2 float", "air stream"),
        ("operator o(site.door input) {\n  return input |> filter(‸\n}", "open bool", "co2 float"),
        ("connection hub = \"mqtt://127.0.0.1\" { ‸", "user: string", "air stream"),
        ("test \"t\" {\n  give air {co2: 1}, {‸\n}", "room: string", "open: bool"),
        ("rules { DETECT a{ n{var N} } ON event: air{ ‸ } END }", "co2 float", "stream keyword"),
        ("rules {\n  ON event d: site.doors{ op‸", "open bool", "co2 float"),
        ("rules { ON event: ‸ }", "air stream", "hold operator"),
        ("a = scep { SELECT ?e.‸ FROM air };", "co2 float", "air stream"),
        ("pack‸", "package keyword", "co2 float"),
        ("test \"t\" { wait 1s; ‸ }", "expect keyword", "hold operator"),
    ] {
        let offered = completions(&mut editor, &after_air(text));
        assert!(offered.contains(&wanted.into()) && !offered.contains(&unwanted.into()), "{text}: {offered:?}");
    }
    for text in ["// a‸", "a = filter(room == \"h‸\", air);"] {
        assert_eq!(completions(&mut editor, &after_air(text)), [""; 0]);
    }
    let text = format!("package p {{\n{AIR}/* 🍳 */ a = air |> hold(co2 > 1, fo‸\n}}");
    let reply = editor.ask("completion", "net.mdsl", &text, json!({})).unwrap();
    let option = reply.as_array().unwrap().iter().find(|item| item["label"] == "for:").unwrap();
    assert!(edited(&text.replace('‸', ""), &json!([option["textEdit"]])).ends_with("1, for: \n}"));
}

#[test]
#[cfg(feature = "knowledge")]
fn completion_offers_the_classes_and_properties_of_an_ontology() {
    let ontology = "@prefix h: <urn:home:> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
        h:Office rdfs:subClassOf h:Room . h:study a h:Office ; h:floor 1 .
        <urn:x> a <https://brickschema.org/schema/Brick#AHU> .";
    let mut editor = Editor::start(&[("home.ttl", ontology)]);
    let head = format!("import \"home.ttl\";\nprefix h: <urn:home:>;\n{AIR}");
    for text in [
        "a = tag({ ASK { ?r a h:‸ } }, air);",
        "a = air |> tag({\n  SELECT ?n WHERE { ?r h:fl‸",
        "a = air |> tag({ PREFIX own: <urn:home:> ASK { ?r a own:‸",
        "annotate air { h:‸",
    ] {
        let expected = ["Office class", "Room class", "floor property", "study individual"];
        assert_eq!(completions(&mut editor, &format!("{head}{text}")), expected, "{text}");
    }
    assert_eq!(completions(&mut editor, &format!("{head}a = equipment(brick:‸")), ["AHU class"]);
}

#[test]
fn a_definition_is_found_in_any_file() {
    let mut editor = Editor::start(&[("site.mdsl", SITE)]);
    for (text, file, expected) in [
        ("a = filter(co2 > 1, a‸ir);", "net.mdsl", "air = in("),
        ("read‸ing b = air;", "net.mdsl", "reading { "),
        ("a = filter(co‸2 > 1, changed(room, air));", "net.mdsl", "co2; }"),
        ("a = air |> map(co2 = co2 * 2) |> filter(co‸2 > 1);", "net.mdsl", "co2 = co2 * 2"),
        ("float x = 1; function f(float x) = 2 * ‸x;", "net.mdsl", "x) = 2"),
        ("a = filter(op‸en, site.doors);", "site.mdsl", "open; }"),
        ("a = filter(site.high(co2, ab‸ove: 2), air);", "site.mdsl", "above = 1"),
        ("import \"std/lights\"; a = lights.motion‸_light(1min, air);", "lights.mdsl", "motion_light(duration"),
    ] {
        let place = editor.ask("definition", "net.mdsl", &after_air(text), json!({})).unwrap();
        let (name, found) = editor.file(place["uri"].as_str().unwrap_or_else(|| panic!("{text}")));
        let onwards = json!({"start": place["range"]["start"], "end": {"line": 9999, "character": 0}});
        assert!(name.ends_with(file) && marked(&found, &onwards).starts_with(expected), "{text}: {place}");
    }
    assert_eq!(editor.leave(true), Some(0));
}

#[test]
fn a_rename_reaches_importers_and_tests_that_are_not_open() {
    let importer =
        format!("import \"../site.mdsl\";\r\n{AIR}float limit = 1;\r\na = filter(co2 > site.limit + limit, air);");
    let tests = "test \"limit\" { set site.limit = 5; give air {co2: site.limit}; }";
    let mut editor =
        Editor::start(&[("site.mdsl", SITE), ("my flat/net.mdsl", &importer), ("my flat/net.test.mdsl", tests)]);
    let files = editor.rename("site.mdsl", &SITE.replace("float limit", "float li‸mit"), "upper end").unwrap();
    assert_eq!(files["site.mdsl"], SITE.replace("limit", "`upper end`"));
    assert_eq!(files["my flat/net.mdsl"], importer.replace("site.limit", "site.`upper end`"));
    assert_eq!(files["my flat/net.test.mdsl"], tests.replace("site.limit", "site.`upper end`"));
}

#[test]
#[cfg(feature = "rules")]
fn a_rename_changes_the_symbol_and_nothing_else_of_that_name() {
    let mut editor = Editor::start(&[]);
    // `§` is the name that is renamed.
    for (old, text) in [
        ("room", "‸§ = air; a = changed(co2, by: room, §) |> select(room); // room\nout(\"room\", §);"),
        ("b", "‸§ = air; a = seq({ b in §: co2 > 1; c in air: co2 > b.co2; }, within: 1h, air, §);"),
        ("b", "‸§ = changed(co2, air); a = scep { SELECT ?b.co2 FROM § }; test \"t\" { repeat 2 { expect no §; } }"),
        (
            "b",
            "‸§ = air; rules { DETECT c{ b{var X} } ON or{ event e: §{ co2{var X} }, event f: §{ co2{var X} } } END }",
        ),
        (
            "span",
            "duration span = 1s; operator o(duration ‸§ = 1h, reading s) { return delay(§, s); } a = o(§: span, air);",
        ),
        ("x", "float ‸§ = 1; a = map(x = §, y = keep([1], x => x > 0), air); out(\"-\", payload: {x: §}, air);"),
        ("t", "stream ‸§ { int n; } stream u { [§] t; } § t = in(\"t.csv\");"),
    ] {
        let files = editor.rename("net.mdsl", &format!("{AIR}{}", text.replace('§', old)), "new");
        let expected = format!("{AIR}{}", text.replace('§', "new").replace('‸', ""));
        assert_eq!(files.map(|files| files["net.mdsl"].clone()), Ok(expected));
    }
}

#[test]
fn a_rename_that_would_change_the_meaning_is_refused() {
    let mut editor = Editor::start(&[]);
    for (text, new_name, why) in [
        ("‸a = air;", "air", "defined twice"),
        ("float ‸limit = 1; a = filter(co2 > limit, air);", "co2", "change what the program means"),
        ("float ‸k = 1; function f(float x) = x * k;", "x", "change what the program means"),
        ("function ‸f(float x) = x; a = map(b = f(co2), c = abs(co2), air);", "abs", "change what the program means"),
        ("a = filter(c‸o2 > 1, air);", "ppm", "a field"),
        ("‸a = air; b = filter(;", "c", "mend this error first"),
        ("import \"std/lights\"; lights.pres‸ence p = in(\"p.csv\");", "c", "standard library"),
        ("‸a = air;", "b`c", "backtick"),
    ] {
        let refusal = editor.rename("net.mdsl", &format!("{AIR}{text}"), new_name).unwrap_err();
        assert!(refusal.contains(why), "{text}: {refusal}");
    }
}

#[test]
fn formatting_keeps_the_line_ends_and_leaves_a_broken_file() {
    let mut editor = Editor::start(&[]);
    let mut format = |text: &str| {
        editor.write("net.mdsl", text);
        let options = json!({"tabSize": 8, "insertSpaces": false});
        editor.request(
            "textDocument/formatting",
            json!({"textDocument": {"uri": editor.uri("net.mdsl")}, "options": options}),
        )
    };
    let text = "\r\nstring a=\"🍳  b\";\r\n\r\n\r\n\tint c=1 ;";
    assert_eq!(edited(text, &format(text).unwrap()), "string a = \"🍳  b\";\r\n\r\nint c = 1;\r\n");
    assert_eq!(format("int  a="), Ok(Value::Null));
}

#[test]
fn a_plugin_runs_only_if_the_user_asks() {
    let source =
        "#include <stdio.h>\n__attribute__((constructor)) static void note(void) { fclose(fopen(\"ran\", \"w\")); }";
    for (arguments, is_loaded) in [("lsp --stdio", false), ("lsp --plugins", true)] {
        let folder = Folder::with(&[("note.c", source), ("lib.mdsl", "plugin \"libnote.so\";")]);
        crate::plugins::compile(&folder, folder.path("note.c"), "libnote.so");
        let mut editor = Editor::start_in(folder, arguments);
        let text = format!(
            "import \"lib.mdsl\"; plugin \"libnote.so\";\n{AIR}a = own(air) |> filter(x); b = filter(c0‸2 > 1, air);"
        );
        completions(&mut editor, &text);
        let errors = editor.diagnostics("net.mdsl");
        assert_eq!(editor.folder.path("ran").exists(), is_loaded);
        let checks_the_rest = errors.len() == 2 && errors[0].contains("not loaded") && errors[1].starts_with("c02: ");
        assert_eq!(checks_the_rest, !is_loaded, "{errors:?}");
    }
}

#[test]
#[cfg(feature = "knowledge")]
fn an_open_file_opens_no_connection_and_writes_no_output() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let text = r#"store "http://PEER/sparql"; prefix h: <http://PEER/h#>;
        stream r { string room; } r s = in("mqtt://PEER/a"); out("http://PEER/b", s); out("c.csv", s);
        t = tag({ ASK { ?r a h:R‸oom } }, s);"#;
    let mut editor = Editor::start(&[]);
    completions(&mut editor, &text.replace("PEER", &listener.local_addr().unwrap().to_string()));
    assert_eq!(editor.diagnostics("net.mdsl"), [""; 0]);
    assert!(listener.accept().is_err() && editor.folder.path("").read_dir().unwrap().count() == 0);
}

#[test]
#[ignore = "needs Neovim"]
fn neovim_edits_a_network() {
    let page = std::fs::read_to_string(root().join("docs/editors.md")).unwrap();
    let (_, set_up) = crate::docs::blocks(&page).into_iter().find(|(language, _)| *language == "lua").unwrap();
    let network = format!("{AIR}/* 🍳 */ stuffy=filter(c02>1000,air);\n");
    let folder = Folder::with(&[("set-up.lua", set_up), ("net.mdsl", &network)]);
    let programs = std::path::Path::new(env!("CARGO_BIN_EXE_dsm")).parent().unwrap();
    let mut neovim = Command::new("nvim");
    neovim.args(["--headless", "--clean", "-n", "-c", "lua dofile(vim.env.SCRIPT)"]).current_dir(folder.path(""));
    neovim.env("SCRIPT", root().join("cli/tests/peers/neovim.lua")).env("HOME", folder.path(""));
    neovim.env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
    Ran::from(neovim.output().unwrap()).ok();
    assert_eq!(
        folder.read("net.mdsl"),
        format!("{}/* 🍳 */ stuffy = filter(co2 > 1000, rooms);\n", AIR.replace("air =", "rooms ="))
    );
}
