//! Connections, functions and defined operators at work, from mDSL and from Lua.

use crate::controlled::{COPY, Controlled};
use crate::support::Folder;

const DATA: &str = "ts,v\n2027-02-03T08:00:00Z,1\n2027-02-03T08:01:00Z,0\n2027-02-03T08:10:00Z,3\n";
const SOURCE: &str = "stream row { time ts; int v; } row s = in(\"in.csv\");";

/// The lines that a network prints as CSV, without the header and the stamps.
#[track_caller]
fn rows(file: &str, files: &[(&str, &str)]) -> Vec<String> {
    let folder = Folder::with(files);
    folder.write("in.csv", DATA);
    let printed = folder.dsm(&format!("run {file}")).ok();
    printed.lines().skip(1).map(|line| line.split_once(',').unwrap().1.into()).collect()
}

#[test]
fn a_function_has_defaults_its_own_names_and_its_callers_zone() {
    let library = "int step = 10; function local_hour(time t) = hour(t); function next(int n, int by = step) = n + by;";
    let main = format!(
        "import \"lib.mdsl\"; zone \"Asia/Tokyo\"; int step = 0; {SOURCE} function abs(int n) = builtin.abs(n) + 100;
         s |> filter(v == 1) |> select(a = lib.local_hour(ts), b = lib.next(v), c = lib.next(v, by: v), d = abs(-v))
           |> out(\"-\", format: csv);"
    );
    assert_eq!(rows("n.mdsl", &[("n.mdsl", &main), ("lib.mdsl", library)]), ["17,11,2,101"]);
}

#[test]
fn a_window_tells_one_function_from_another() {
    let main = format!(
        "{SOURCE} function f(int n) = n + 1; function g(int n) = n * 10;
         s |> aggregate(a = sum(f(v)), b = sum(g(v)), c = sum(least(v, 2)), d = sum(greatest(v, 2)), window: batch(1d))
           |> select(a, b, c, d) |> out(\"-\", format: csv);"
    );
    assert_eq!(rows("n.mdsl", &[("n.mdsl", &main)]), ["7,40,3,7"]);
}

#[test]
fn a_connection_gives_its_options_unless_the_call_has_its_own() {
    let main = format!(
        "{SOURCE} connection here = \".\" {{ format: csv, header: false, lateness: 1s }}; path derived = here + \"/b.txt\";
         out(here + \"/a.txt\", s); out(derived, s); out(here + \"/c.txt\", header: true, s);"
    );
    let folder = Folder::with(&[("n.mdsl", &main), ("in.csv", DATA)]);
    folder.dsm("run n.mdsl").ok();
    assert!(folder.read("a.txt").ends_with(",3\n"));
    assert_eq!(["a.txt", "b.txt", "c.txt"].map(|file| folder.read(file).lines().count()), [3, 3, 4]);
}

#[test]
fn a_connections_login_goes_only_where_a_location_starts_with_it() {
    let check = |location: &str| {
        let main = format!("{SOURCE} connection hub = \"mqtt://hub\" {{ password: \"p\" }}; out({location}, s);");
        Folder::with(&[("n.mdsl", &main)]).dsm("check n.mdsl")
    };
    check("hub + \"/a\"").says(2, &["user"]);
    check("\"mqtt://other/\" + hub").ok();
}

#[test]
fn a_script_has_connections_functions_a_location_and_defined_operators() {
    let script = r#"
        dsm.location(50.85, 4.35)
        dsm.var("[int]", "moving", { 1, 3 })
        dsm.define("moves(int v, time t) = contains(moving, v) and sun_elevation(t) > 0")
        local screen = dsm.connection("screen", "-", { format = "csv" })
        local s = dsm.operator("in", "s", { location = "in.csv", schema = { "time ts", "int v" } })
        dsm.link(s, dsm.operator("select", "pir", { fields = "occupancy = moves(v, ts)" }))
        local streams = dsm.mdsl 'import "std/lights"; hall = lights.motion_light(3min, pir);'
        dsm.link(streams.hall, dsm.operator("out", "sink", { location = screen }))"#;
    assert_eq!(rows("n.lua", &[("n.lua", script)]), ["ON", "OFF", "ON"]);
}

#[test]
fn a_test_can_set_an_argument_and_see_inside_a_call() {
    let main = r#"import "std/lights"; lights.presence pir = in("mqtt://127.0.0.1/pir");
        hall = lights.motion_light(3min, pir);
        test "off" {
          set hall.delay = 1min;
          give pir {occupancy: true}, {occupancy: false};
          wait 61s;
          expect hall.off {state: "OFF"};
          expect hall {state: "ON"}, {state: "OFF"};
        }"#;
    Folder::with(&[("n.mdsl", main)]).dsm("test n.mdsl").ok();
}

#[test]
fn an_edit_resets_only_the_state_that_depends_on_it() {
    let network = |step, wait| {
        format!(
            "{COPY} function inner(int n) = n + {step}; function outer(int n) = inner(n); function other(int n) = n;
             sums = kept |> aggregate(edited = sum(outer(n)), same = sum(other(n)), window: sliding(1h));
             out(\"sums.csv\", sums);
             operator waits(duration span, Count input) {{ held = hold(n > 0, for: span, input); return print(held); }}
             c = waits({wait}, kept);"
        )
    };
    let mut net = Controlled::start(&[("net.mdsl", &network(1, "1h"))], "");
    net.feed("{\"n\":10}\n");
    net.sees("sums.csv", ",11,10\n");
    net.folder.write("net.mdsl", &network(2, "2h"));
    let told = net.reload().ok();
    assert!(told.contains("c.held") && !told.contains("reset"), "{told}");
    net.feed("{\"n\":100}\n");
    net.sees("sums.csv", ",,110\n");
    net.stop();
}
