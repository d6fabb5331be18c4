use crate::describe;
use dsm_runtime::{Catalogue, CheckOptions, Declaration, Kind, Network, Param, Parameter, check};
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

const CHAIN: &str = r#"local air = dsm.operator("in", "air", { location = "air.csv", schema = { "time ts", "float co2" } })
local sink = dsm.operator("out", "sink", { location = "-" }); dsm.link(air, sink)
"#;
const AIR: &str = "stream reading { time ts; string room; float co2; } reading air = in(\"air.csv\");\n";

fn run(edits: &str) -> Result<Network, String> {
    let described = describe(format!("{CHAIN}{edits}").as_bytes(), Path::new("net.lua"), &dsm_catalogue::catalogue());
    described.map(|described| described.network).map_err(|error| error.to_string())
}

/// The links into an operator, as `from:output/queue`.
#[track_caller]
fn inputs(edits: &str, name: &str) -> Vec<String> {
    let inputs = run(edits).unwrap().operator(name).unwrap().inputs.clone();
    inputs.iter().map(|input| format!("{}:{}/{}", input.from, input.output, input.queue.unwrap_or(0))).collect()
}

#[test]
fn inserting_and_removing_restore_the_link() {
    let insert = r#"dsm.queue(air, sink, 4); dsm.insert(dsm.operator("split", "gate", { where = "co2 > 1" }):output(2), "air", sink)"#;
    assert_eq!(inputs(insert, "gate"), ["air:0/0"]);
    assert_eq!(inputs(insert, "sink"), ["gate:1/4"]);
    assert_eq!(run(&format!("{insert} dsm.remove('gate')")), run("dsm.queue(air, sink, 4)"));
    assert_eq!(run("dsm.queue(air, sink) dsm.queue(air, sink, false)"), run(""));
}

#[test]
fn inputs_keep_their_order() {
    let edits = r#"local j, a, b = dsm.operator("join", "j"), dsm.operator("print", "a"), dsm.operator("print", "b")
        dsm.link(air, j); dsm.queue(a, j); dsm.link(sink, j); dsm.insert(b, air, j); dsm.unlink(sink, j)"#;
    assert_eq!(inputs(edits, "j"), ["b:0/0", "a:0/16"]);
}

#[test]
fn handles_read_and_set() {
    let edits = r#"assert(require "dsm" == dsm and dsm.get("air") == air and air.kind == "in" and tostring(air) == "air")
        assert(#dsm.list() == 2 and dsm.list()[2].inputs[1] == "air")
        dsm.get("sink"):set{ location = dsm.var("path", "target", "o.csv"), format = "csv" }:unset("format")"#;
    let network = run(edits).unwrap();
    assert_eq!(network.operator("sink").unwrap().params, [("location".into(), Param::Expr("target".into()))].into());
    assert_eq!(network.packages[""].variables["target"].value, Param::from("o.csv"));
    assert_eq!(network.packages[""].directory, Path::new(".").canonicalize().unwrap());
}

#[test]
fn a_failed_edit_changes_nothing() {
    for edit in [
        "sink:set{ format = 'csv', nonsense = 1 }",
        "dsm.insert(air, air, sink)",
        "dsm.apply(function() dsm.remove(air); dsm.zone('UTC'); error('no') end)",
    ] {
        assert_eq!(run(&format!("assert(not pcall(function() {edit} end))")), run(""));
    }
}

#[test]
fn mistakes_name_their_line_and_the_name_meant() {
    for (edit, message) in [
        ("dsm.operator('fitler', 'f')", "unknown operator `fitler`; did you mean `filter`?"),
        ("dsm.operator('filter', 'f', { were = 'x' })", "`filter` has no option `were`; did you mean `where`?"),
        ("dsm.operator('print', 'air')", "there is already an operator named `air`"),
        ("dsm.link('ari', sink)", "unknown operator `ari`; did you mean `air`?"),
        ("dsm.link(nil, sink)", "expected an operator or its name, found nil"),
        ("dsm.link(air, sink, air)", "`dsm.link` takes at most 2 arguments"),
        ("dsm.link(sink, air)", "`air` takes no input; a link goes from the producer to the consumer"),
        ("dsm.lnik(air, sink)", "unknown function `lnik`; did you mean `link`?"),
        ("dsm.unlink(sink, air)", "`sink` is not linked to `air`"),
        ("air:output(0)", "an output's number is a whole number from 1"),
        ("air:set{ location = { 'a', 'b' } }", "`location` takes one value, not a list"),
        ("air:set{ lateness = 0/0 }", "`lateness`: a number must be finite"),
        ("dsm.var('flaot', 'x', 1)", "unknown type `flaot`; did you mean `float`?"),
        ("dsm.apply(function() error('no') end)", "no"),
        ("x = = 1", "unexpected symbol near '='"),
    ] {
        assert_eq!(run(edit), Err(format!("net.lua:3: {message}")));
    }
    assert_eq!(run("local s = ('x'):rep(1 << 30)"), Err("a script can use at most 256 MiB".into()));
}

#[test]
fn the_checkers_problems_are_placed() {
    let catalogue = dsm_catalogue::catalogue();
    let script = format!("\u{FEFF}#!dsm\n{CHAIN}dsm.link(air, dsm.operator('filter', 'f', {{ where = 'c02 > 1' }}))");
    let described = describe(script.as_bytes(), Path::new("net.lua"), &catalogue).unwrap();
    let checked = check(&described.network, &catalogue, &CheckOptions::default());
    assert_eq!(
        described.locate(&checked.problems[0]).render(false),
        "net.lua:4: error: `f`, where: unknown field `c02`\n = hint: did you mean `co2`?\n"
    );
}

struct Files<'a>(Catalogue, &'a [(&'a str, &'a str)]);

impl dsm_mdsl::Host for Files<'_> {
    fn catalogue(&self) -> &Catalogue {
        &self.0
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let file = self.1.iter().find(|(name, _)| Path::new(name) == path);
        file.map(|(_, text)| text.as_bytes().to_vec()).ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(Path::new("/it's \"home\"").join(path))
    }
}

/// Compiles the first file, demands that its Lua gives the same network from another directory, and gives the Lua.
#[track_caller]
fn round_trip(files: &[(&str, &str)], overrides: &[(&str, &str)]) -> String {
    let mut catalogue = dsm_catalogue::catalogue();
    // `print`, with parameters that are awkward in Lua.
    let awkward =
        Declaration::clone(catalogue.get("print").unwrap()).with(Parameter::new("body", Kind::Body, "").positional());
    catalogue.add(awkward.with(Parameter::new("for", Kind::Float, "")).with(Parameter::new("schema", Kind::Text, "")));
    let overrides: BTreeMap<_, _> = overrides.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let compilation = dsm_mdsl::compile(Path::new(files[0].0), &overrides, &Files(catalogue.clone(), files));
    assert_eq!(compilation.render(false), "");
    let lua = compilation.lua.unwrap();
    let described = describe(lua.as_bytes(), Path::new("elsewhere/net.lua"), &catalogue);
    assert_eq!(described.unwrap_or_else(|error| panic!("{error}\n{lua}")).network, compilation.network, "{lua}");
    lua
}

#[test]
fn packages_and_variables_survive_lua() {
    let main = r#"import "lib/base.mdsl"; zone "UTC"; path target = "o.csv"; duration span = 5min; bool on = true;
        string secret = env("PATH"); int least = -9223372036854775807; float tiny = 1e-300; float whole = 2.0;
        base.reading low; high, low = split(co2 > base.limit, base.air);
        out(target, aggregate(n = count(), by: [], window: batch(span), low));"#;
    let base = format!("float limit = 1; {AIR}");
    let lua = round_trip(
        &[("dir/net.mdsl", main), ("dir/lib/base.mdsl", &base)],
        &[("base.limit", "7"), ("target", "p.csv")],
    );
    assert!(lua.contains(r#"dsm.var("string", "secret", dsm.expr('env("PATH")'))"#), "{lua}");
}

#[test]
fn definitions_survive_lua() {
    let main = format!(
        r#"{AIR} import "std/lights"; location -33.9, 151; [float] limits = [1, 2]; [reading] none = [];
        connection hub = "mqtt://hub" {{ user: "dsm", password: env("PATH"), qos: 1 }};
        function above(reading r, float by = 1) =
          r.co2 > limits[1] + by;
        hall = air |> select(occupancy = above({{ts: ts, room: room, co2: co2}})) |> lights.motion_light(3min);
        out(hub + "/hall", hall);"#
    );
    let lua = round_trip(&[("net.mdsl", &main)], &[]);
    assert!(lua.contains(r#"dsm.var("duration", "hall.delay", "3min")"#), "{lua}");
}

#[test]
fn awkward_text_survives_lua() {
    let main = format!(
        r#"{AIR} end = print(air); dsm = print(end); `a "b" \ ]]` = print(dsm); _ENV = print(`a "b" \ ]]`); é$ = print(_ENV);
        require = print(é$); stream none {{}} none declared = print(for: 1e21, schema: "\u0000\r1\n2\u007f'\"\\", require);
        print(schema: "\n]]\n]=]\n]", air); print(schema: "]]\n]=] ]==]", air); print(schema: "a\nb]", air);
        print({{
          x[y[1]] -- "'
          z
        }}, air);"#
    );
    round_trip(&[("a\nerror().mdsl", &main)], &[]);
}

#[test]
fn more_operators_than_lua_has_locals() {
    let steps: String = (0..300).map(|n| format!("a{n}, s{} = split(co2 > {n}, s{n});", n + 1)).collect();
    round_trip(&[("net.mdsl", &format!("{AIR} s0 = air; reading s300; {steps}"))], &[]);
}
