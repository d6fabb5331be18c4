//! The boundary with plugins: its layout, and what happens when the other side is wrong.

use crate::plugins::{built, compile};
use crate::support::{Folder, Ran, root};
use dsm_plugin::abi;
use std::mem::offset_of;

const STREAM: &str = r#"stream all { time ts; string s; float f; int i; bool b; time t; duration d; string none; }
    all rows = in("rows.jsonl");"#;
const ROWS: &str = r#"{"ts":"2027-02-01T07:00:00Z","s":"é","f":1.5,"i":-3,"b":true,"t":"2001-01-01T00:00:00Z","d":"2s"}
{"ts":"2027-02-01T08:00:00Z","s":"","f":0,"i":9007199254740993,"b":false}
"#;

fn folder(plugin: &str, statement: &str) -> Folder {
    Folder::with(&[("rows.jsonl", ROWS), ("n.mdsl", &format!("plugin {plugin:?};\n{STREAM}\n{statement}"))])
}

fn unchanged(folder: &Folder) -> String {
    folder.write("plain.mdsl", &format!("{STREAM} rows |> out(\"-\");"));
    folder.dsm("run plain.mdsl").ok()
}

#[test]
fn the_header_and_the_crate_agree() {
    let mut facts: Vec<(String, i64)> = Vec::new();
    macro_rules! structs {
        ($($c:ident = $rust:ident { $($member:ident)* })*) => {$(
            facts.push((format!("sizeof({})", stringify!($c)), size_of::<abi::$rust>() as i64));
            // This pattern fails to compile unless every member is listed.
            let _ = |abi::$rust { $($member: _),* }| ();
            $(
                let (c, member) = (stringify!($c), stringify!($member).trim_start_matches("r#"));
                facts.push((format!("offsetof({c}, {member})"), offset_of!(abi::$rust, $member) as i64));
                facts.push((format!("sizeof((({c} *)0)->{member})"), size_of_member(|it: abi::$rust| it.$member)));
            )*
        )*};
    }
    fn size_of_member<S, M>(_: fn(S) -> M) -> i64 {
        size_of::<M>() as i64
    }
    macro_rules! constants {
        ($($name:ident)*) => { $(facts.push((format!("DSM_{}", stringify!($name)), i64::from(abi::$name)));)* };
    }
    structs! {
        dsm_bytes = Bytes { data size }
        dsm_field = Field { name r#type }
        dsm_schema = Schema { fields count }
        dsm_value = Value { r#type integer real text }
        dsm_parameter = Parameter { name help fallback r#type flags }
        dsm_call = Call {
            size host now state inputs input_count outputs output_count argument add_output emit save set_timer reject warn fail
        }
        dsm_kind = Kind {
            size name summary details example parameters parameter_count role flags min_inputs max_inputs state_version
            create destroy open input timer poll start flush finish
        }
        dsm_plugin = Plugin { size abi kinds kind_count }
    }
    constants! {
        ABI DONE NEVER NULL INT FLOAT BOOL STRING TIME DURATION IRI PATH FIELD OPERATOR SOURCE SINK
        POSITIONAL REQUIRED DESTINATION KEYED STAMPED NAMED_FIELDS FRESH CONTINUE RECOVER
    }
    let asserts: String = facts.iter().map(|(c, rust)| format!("_Static_assert({c} == {rust}, \"\");\n")).collect();
    let folder = Folder::with(&[("layout.c", &format!("#include \"dsm_plugin.h\"\n{asserts}"))]);
    compile(&folder, folder.path("layout.c"), "layout.so");
}

#[test]
fn a_file_that_is_no_plugin_is_refused() {
    let folder = folder("libx.so", "");
    let refused = |cause| drop(folder.dsm("check n.mdsl").says(2, &["n.mdsl:1:8", "cannot load the plugin", cause]));
    refused("cannot read it");
    folder.write("libx.so", &"text ".repeat(99));
    refused("it is not a shared library");
    for (source, cause) in [
        ("int missing(void); int f(void) { return missing(); }", "undefined symbol: missing"),
        ("int f(void) { return 1; }", "no symbol `dsm_plugin_entry`"),
    ] {
        folder.write("x.c", source);
        compile(&folder, folder.path("x.c"), "libx.so");
        refused(cause);
    }
    std::fs::File::options().write(true).open(folder.path("libx.so")).unwrap().set_len(2000).unwrap();
    refused("the file is cut short");
    folder.write("n.lua", "\ndsm.plugin('.')");
    folder.dsm("run n.lua").says(2, &["n.lua:2", "it is not a file"]);
}

#[test]
fn a_c_plugin_that_breaks_the_contract_is_named() {
    let folder = folder("libx.so", r#"rows |> echo() |> out("-");"#);
    compile(&folder, root().join("cli/tests/plugins/faulty.c"), "libx.so");
    let run = |fault| Ran::from(folder.command("run n.mdsl").env("FAULT", fault).output().unwrap());
    assert_eq!(run("").ok(), unchanged(&folder));
    assert!(!run("infinite").ok().contains("1.5"));
    for (fault, status, cause) in [
        ("version", 2, "built for ABI version 99, and this dsm has version 1"),
        ("null", 2, "gave NULL"),
        ("small", 2, "set it to sizeof(dsm_kind)"),
        ("newer", 2, "it needs a newer dsm"),
        ("built-in", 2, "`filter` is the name of a built-in operator"),
        ("role", 2, "unknown role 9"),
        ("no input", 2, "needs `create`, `input`"),
        ("no ts", 2, "must start with `time ts`"),
        ("early save", 2, "it called `save` in a callback that cannot"),
        ("wrong type", 1, "`s` is not a string"),
        ("wrong ts", 1, "but `now` is"),
        ("bad text", 1, "bad tuple"),
        ("cut", 1, "it is cut short"),
        ("garbled", 1, "bad tuple"),
        ("no fields", 1, "should be `ts`"),
        ("no output", 1, "no output with index 7"),
        ("huge", 1, "more than 64 MiB"),
        ("past timer", 1, "not after `now`"),
        ("fails", 1, "`echo` of the plugin libx.so: as told"),
    ] {
        run(fault).says(status, &["libx.so", cause]);
    }
    run("unknown argument").says(2, &["n.mdsl:4:9", "`missing`, which is not one of its parameters"]);
    std::fs::copy(folder.path("libx.so"), folder.path("liby.so")).unwrap();
    folder
        .dsm("help --plugin libx.so --plugin liby.so")
        .says(2, &["liby.so: `echo` is already declared by", "libx.so"]);
}

#[test]
fn a_source_keeps_its_own_stamps_and_can_fail() {
    let folder = folder(built("libfaulty.so").to_str().unwrap(), r#"s = ticks(); s |> out("-");"#);
    let ran = folder.dsm("run n.mdsl").says(1, &["`ticks` of the plugin libfaulty.so", "`n` is not an int"]);
    assert_eq!(ran.stdout, "{\"ts\":\"1970-01-01T00:00:01.000Z\",\"n\":1}\n");
}

#[test]
fn an_error_or_a_panic_in_rust_is_reported() {
    let statement = r#"string how = ""; same, counts = burst(fault: how, rows); same |> out("-");"#;
    let folder = folder(built("libfaulty.so").to_str().unwrap(), statement);
    assert_eq!(folder.dsm("run n.mdsl").ok(), unchanged(&folder));
    for (place, status) in [("create", 2), ("open", 1), ("tuple", 1), ("timer", 1), ("finish", 1)] {
        for (fault, words) in [("error", "as told"), ("panic", "it panicked: as told")] {
            let output = folder.command("run n.mdsl --set").arg(format!("how={fault} in {place}")).output().unwrap();
            Ran::from(output).says(status, &[words]);
        }
    }
}
