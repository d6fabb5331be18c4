//! The console: by `-e`, through a pipe and through a terminal.

use crate::support::{Folder, Running, eventually, terminal};
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

const SOURCE: &str = r#"air = dsm.operator("in", "air", { location = "air.csv", schema = { "time ts", "int co2" } })"#;

fn folder() -> Folder {
    Folder::with(&[("air.csv", "ts,co2\n2027-01-01T00:00:00Z,950\n2027-01-01T00:01:00Z,800\n")])
}

#[test]
fn a_new_source_waits_for_its_sink() {
    let folder = folder();
    let edits = r#"
        local gate = dsm.operator("filter", "gate", { where = "co2 > 1000" })
        dsm.link(air, gate)
        gate:set{
          where = "co2 > 900" }
        dsm.load 'gate |> out("high.csv");'
    "#;
    folder.write("edits", &format!("{SOURCE}{edits}"));
    let output = folder.command("console").stdin(std::fs::File::open(folder.path("edits")).unwrap()).output();
    crate::support::Ran::from(output.unwrap()).ok();
    assert!(folder.read("high.csv").ends_with(",950\n"), "{}", folder.read("high.csv"));
}

#[test]
fn a_tap_sees_the_first_tuples_and_an_error_fails() {
    let folder = folder();
    let output = folder.command("console -e").arg(format!("{SOURCE} return air:tap(5)")).output().unwrap();
    let shown = crate::support::Ran::from(output).ok();
    assert_eq!(shown.lines().map(|line| line.rsplit(' ').next().unwrap()).collect::<Vec<_>>(), ["co2", "950", "800"]);
    assert_eq!(folder.dsm(r"console -e '\27[2J'").ok(), "\\u{1b}[2J\n");
    folder.dsm("console -e dsm.get('air')").says(1, &["air"]);
    folder.dsm("console -e os.exit()").says(1, &["Ctrl-D"]);
}

#[test]
fn a_terminal_has_completion_continuation_interrupts_and_history() {
    let folder = folder();
    let first = [("dsm.li\t\t", "list"), ("s\t()\r", "{}\r\n"), ("(6 *\r", "...> "), ("7000)\r", "42000")];
    let endless = [("print(9 * 9000) while true do pcall(function() while true do end end) end\r", "81000")];
    for steps in [&first[..], &[("\x1b[A\r", "42000")], &endless] {
        let (mut ours, theirs) = terminal();
        let mut command = folder.command("console");
        command.env("XDG_STATE_HOME", folder.path("state")).env("TERM", "xterm");
        command.stdin(theirs.try_clone().unwrap()).stdout(theirs.try_clone().unwrap()).stderr(theirs);
        let mut console = Running(command.spawn().unwrap());
        let screen = Arc::new(Mutex::new(String::new()));
        let (mut reader, shown) = (ours.try_clone().unwrap(), screen.clone());
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = reader.read(&mut bytes) {
                shown.lock().unwrap().push_str(&String::from_utf8_lossy(&bytes[..count]));
            }
        });
        let expect = |text: &str| {
            eventually(text, || screen.lock().unwrap().contains(text));
            let mut screen = screen.lock().unwrap();
            *screen = screen.split_once(text).unwrap().1.into();
        };
        expect("dsm> ");
        for (keys, answer) in steps {
            ours.write_all(keys.as_bytes()).unwrap();
            expect(answer);
            if steps == endless {
                console.signal(rustix::process::Signal::INT);
                expect("interrupted");
            }
            if *answer != "...> " {
                expect("dsm> ");
            }
        }
        ours.write_all(b"\x04").unwrap();
        assert_eq!(console.exit_status(), Some(0));
    }
}
