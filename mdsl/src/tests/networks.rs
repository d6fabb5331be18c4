//! What sound programs compile to.

use super::{AIR, Memory, catalogue, compile, compile_files};
use crate::Compilation;
use dsm_runtime::{Network, Param};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

#[track_caller]
pub(super) fn sound(compilation: Compilation) -> Network {
    assert_eq!(compilation.render(false), "");
    compilation.network
}

#[track_caller]
pub(super) fn network(statements: &str) -> Network {
    sound(compile(&format!("{AIR}{statements}")))
}

fn names(statements: &str) -> BTreeSet<String> {
    network(statements).operators.into_iter().map(|spec| spec.name).collect()
}

pub(super) fn inputs<'a>(network: &'a Network, name: &str) -> Vec<(&'a str, usize)> {
    network.operator(name).unwrap().inputs.iter().map(|input| (&*input.from, input.output)).collect()
}

#[test]
fn the_lua_reads_well() {
    let source = r#"package office {
      zone "UTC";
      out("-", format: csv, end);
      end = aggregate(mean = avg(co2), peak = max(co2), lowest = min(co2), by: [room], window: batch(1h), low);
      high, low = split(co2 > limit, air);
      reading air = in(input, lateness: 30s);
      stream reading { time ts from "date"; string room; float co2 from "CO2 (ppm)" }
      path input = "office.csv";
      float limit = 1000;
    }"#;
    let expected = r#"-- Compiled from "net.mdsl". Edit it as you like, and start it with `dsm run`.
local dsm = require "dsm"

dsm.directory("/home")
dsm.zone("UTC")
dsm.var("path", "input", "office.csv")
dsm.var("float", "limit", 1000)

local air = dsm.operator("in", "air", {
  location = dsm.expr("input"),
  lateness = "30s",
  schema = { 'time ts from "date"', "string room", 'float co2 from "CO2 (ppm)"' },
})

local high = dsm.operator("split", "high", { where = { "co2 > limit" } })
dsm.link(air, high)

dsm.operator("aggregate", "end", {
  fields = { "mean = avg(co2)", "peak = max(co2)", "lowest = min(co2)" },
  window = "batch(1h)",
  by = { "room" },
})
dsm.link(high:output(2), "end")

local out_401c = dsm.operator("out", "out_401c", { location = "-", format = "csv" })
dsm.link("end", out_401c)
"#;
    assert_eq!(compile(source).lua.unwrap(), expected);
}

#[test]
fn a_pipe_is_the_last_argument() {
    let nested = network("out(\"-\", select(co2, twice = co2 * 2, filter(co2 > 1, air)));");
    assert_eq!(network("air |> filter(co2 > 1) |> select(co2, twice = co2 * 2) |> out(\"-\");"), nested);
    assert_eq!(network("out(\"-\", air |> filter(co2 > 1) |> select(co2, twice = co2 * 2));"), nested);
}

#[test]
fn a_field_may_share_a_streams_name() {
    let network = network("co2 = select(co2, air); in = select(co2, co2); last = join(in, co2, air);");
    assert_eq!(network.operator("in").unwrap().params["fields"], Param::from(["co2"]));
    assert_eq!(inputs(&network, "in"), [("co2", 0)]);
    assert_eq!(inputs(&network, "last"), [("in", 0), ("co2", 0), ("air", 0)]);
}

#[test]
fn expressions_pass_verbatim() {
    let condition = "room not in [\"a)\", \"b,\"] /* ; */ and -co2 < 1e-3 or `room` is not null and ts - ts < 2 days";
    let network = network(&format!("x = filter( {condition} // why\n, air);"));
    assert_eq!(network.operator("x").unwrap().params["where"], Param::from(condition));
}

#[test]
fn a_body_ends_at_its_matching_brace() {
    let body = " ?a <http://x.org/a#{b> \"}\" '}' { b{2,} } . a < b // }\n";
    let compilation = compile(&format!("{AIR}x = echo({{{body}}}, air);"));
    assert_eq!(compilation.network.operator("x").unwrap().params["body"], Param::from(body));
    assert_eq!(inputs(&compilation.network, "x"), [("air", 0)]);
}

#[test]
fn outputs_and_aliases_lead_to_their_operator() {
    let network =
        network("both = join(c, rest); c = b; reading b = low; high, low, rest = split(co2 > 9, co2 < 1, air);");
    assert_eq!(inputs(&network, "both"), [("high", 1), ("high", 2)]);
    assert_eq!(network.operator("high").unwrap().declared[&1], ["time ts", "string room", "float co2"]);
}

#[test]
fn invented_names_ignore_position_and_layout() {
    let before = names("air |> filter(co2 > 1) |> print(); air |> filter(co2 > 2);");
    assert_eq!(names("filter(co2>2, air); print(filter(co2 /* ppm */ >\n1, air));"), before);
    assert!(
        names("air |> filter(co2 > 0) |> print(); air |> filter(co2 > 1) |> print(); filter(co2 > 2, air);")
            .is_superset(&before)
    );
}

#[test]
fn twins_get_a_suffix_and_users_keep_their_names() {
    let first = names("print(air);").pop_last().unwrap();
    let expected = ["air".into(), format!("{first}_2"), format!("{first}_3"), first.clone()];
    assert_eq!(names("print(air); print(air); print(air);"), expected.into());
    assert_eq!(network(&format!("print(air); {first} = select(co2, air);")).operator(&first).unwrap().kind, "select");
}

#[test]
fn a_file_imported_twice_is_one_package() {
    let base = format!("float limit = 5; {AIR}");
    let compilation = compile_files(&[
        ("net.mdsl", b"import \"lib/left.mdsl\"; import \"base.mdsl\"; base.reading both = join(port.high, base.air);"),
        ("lib/left.mdsl", b"package port { import \"../base.mdsl\"; high = filter(co2 > base.limit, base.air); }"),
        ("base.mdsl", base.as_bytes()),
    ]);
    assert_eq!(compilation.files.len(), 3);
    let network = sound(compilation);
    assert_eq!(network.operators.len(), 3);
    assert_eq!(inputs(&network, "both"), [("port.high", 0), ("base.air", 0)]);
    assert_eq!(network.packages["port"].directory, Path::new("/home/lib"));
}

#[test]
fn files_are_read_as_editors_save_them() {
    let text = format!("{AIR}// café\nx = filter(room ==\n\"é\", air);\n");
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let windows = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    for bytes in [
        utf16(&windows, u16::to_le_bytes),
        utf16(&windows, u16::to_be_bytes),
        windows.clone().into_bytes(),
        text.replace('\n', "\r").into_bytes(),
    ] {
        assert_eq!(sound(compile_files(&[("net.mdsl", &bytes)])), sound(compile(&text)));
    }
}

#[test]
fn a_path_from_set_is_relative_to_the_working_directory() {
    let host = Memory(catalogue(), &[("dir/net.mdsl", b"path a = \"x\"; path b = \"x\"; string c = \"x\";")]);
    let pairs =
        |pairs: [(&str, &str); 3]| BTreeMap::from(pairs.map(|(name, value)| (name.to_string(), value.to_string())));
    let compilation =
        crate::compile(Path::new("dir/net.mdsl"), &pairs([("a", "y.csv"), ("b", "-"), ("c", "y")]), &host);
    assert_eq!(sound(compilation).overrides, pairs([("a", "/home/y.csv"), ("b", "-"), ("c", "y")]));
}

#[test]
fn long_chains_need_no_deep_stack() {
    assert_eq!(network(&format!("air{};", " |> print()".repeat(3000))).operators.len(), 3001);
    let aliases: String = (0..10_000).map(|n| format!("s{n} = s{};", n + 1)).collect();
    assert_eq!(inputs(&network(&format!("x = print(s0); {aliases} s10000 = air;")), "x"), [("air", 0)]);
    assert_eq!(network(&format!("{}air{};", "print(".repeat(64), ")".repeat(64))).operators.len(), 65);
}
