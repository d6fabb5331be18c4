//! The console: by `-e`, through a pipe and through a terminal.

use crate::controlled::{COPY, Controlled};
use crate::support::{Folder, Ran, Running, eventually, terminal};
use rustix::process::Signal;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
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
    Ran::from(output.unwrap()).ok();
    assert!(folder.read("high.csv").ends_with(",950\n"), "{}", folder.read("high.csv"));
}

#[test]
fn a_tap_sees_the_first_tuples_and_an_error_fails() {
    let folder = folder();
    let output = folder.command("console -e").arg(format!("{SOURCE} return air:tap(5)")).output().unwrap();
    let shown = Ran::from(output).ok();
    assert_eq!(shown.lines().map(|line| line.rsplit(' ').next().unwrap()).collect::<Vec<_>>(), ["co2", "950", "800"]);
    assert_eq!(folder.dsm(r"console -e '\27[2J'").ok(), "\\u{1b}[2J\n");
    folder.dsm("console -e dsm.get('air')").says(1, &["air"]);
    folder.dsm("console -e os.exit()").says(1, &["Ctrl-D"]);
}

#[test]
fn values_and_help_are_readable() {
    let shown = |code: &str| Ran::from(folder().command("console -e").arg(code).output().unwrap()).ok();
    let rows = r"{ { room = 'küche', co2 = 950 }, { room = 'a\nb' } }";
    assert_eq!(shown(rows), "co2  room\n950  küche\n-    a\\nb\n");
    assert_eq!(shown(r"print('a\nb', 1)"), "a\nb\t1\n");
    assert!(shown("help").contains("dsm.apply"));
    assert!(shown("help operators").lines().any(|line| line.starts_with("filter ") && line.contains("condition")));
    assert_eq!(shown("help filter"), shown("help 'filter'"));
    assert!(shown("help filter").contains("\nwhere  "));
}

#[test]
fn a_signal_drains_a_consoles_own_network() {
    let network = COPY.replace(r#""-""#, r#""rows.json", follow: true"#)
        + r#"kept |> aggregate(window: batch(1d), total = sum(n)) |> out("total.jsonl");"#;
    for is_typed in [false, true] {
        let folder = Folder::with(&[("net.mdsl", &network), ("rows.json", "{\"n\":7}\n")]);
        let mut screen = is_typed.then(|| Screen::open(&folder, "console net.mdsl"));
        let mut piped = (!is_typed).then(|| {
            let run = Running(folder.command("console net.mdsl").stdin(Stdio::piped()).spawn().unwrap());
            run.0.stdin.as_ref().unwrap().write_all(b"dsm.start() while true do end\n").unwrap();
            run
        });
        let run = screen.as_mut().map(|screen| &mut screen.console).or(piped.as_mut()).unwrap();
        eventually("the tuple", || folder.read("all.jsonl").contains(":7}"));
        run.signal(Signal::TERM);
        assert_eq!(run.exit_status(), (!is_typed).then_some(1));
        assert_eq!(run.0.wait().unwrap().signal(), is_typed.then_some(Signal::TERM.as_raw()));
        assert!(folder.read("total.jsonl").contains("\"total\":7"));
    }
}

/// A console in a pseudo-terminal.
struct Screen {
    console: Running,
    keyboard: File,
    shown: Arc<Mutex<String>>,
}

impl Screen {
    fn open(folder: &Folder, arguments: &str) -> Self {
        let (keyboard, theirs) = terminal();
        let mut command = folder.command(arguments);
        command.env("XDG_STATE_HOME", folder.path("state")).env("TERM", "xterm");
        command.stdin(theirs.try_clone().unwrap()).stdout(theirs.try_clone().unwrap()).stderr(theirs);
        let screen = Self { console: Running(command.spawn().unwrap()), keyboard, shown: Arc::default() };
        let (mut reader, shown) = (screen.keyboard.try_clone().unwrap(), screen.shown.clone());
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = reader.read(&mut bytes) {
                shown.lock().unwrap().push_str(&String::from_utf8_lossy(&bytes[..count]));
            }
        });
        screen.press("", &["dsm> "]);
        screen
    }

    /// Types, and waits for each answer in turn.
    #[track_caller]
    fn press(&self, keys: &str, answers: &[&str]) {
        (&self.keyboard).write_all(keys.as_bytes()).unwrap();
        for answer in answers {
            eventually(answer, || self.shown.lock().unwrap().contains(answer));
            let mut shown = self.shown.lock().unwrap();
            *shown = shown.split_once(answer).unwrap().1.into();
        }
    }

    #[track_caller]
    fn leave(mut self, keys: &str) {
        self.press(keys, &[]);
        assert_eq!(self.console.exit_status(), Some(0));
    }
}

#[test]
fn a_terminal_has_completion_continuation_interrupts_and_history() {
    let folder = folder();
    let screen = Screen::open(&folder, "console");
    screen.press("dsm.li\t\t", &["link", "list", "dsm> "]);
    screen.press("s\t()\r", &["{}\r\n", "dsm> "]);
    screen.press("help fil\t\r", &["where", "dsm> "]);
    screen.press("nothing()\r", &["error: ", "dsm> "]);
    screen.press("if true then\r", &["...> "]);
    screen.press("\x03", &["dsm> "]);
    screen.press("print(9 * 9000) while true do end\r", &["81000"]);
    screen.console.signal(Signal::INT);
    screen.press("", &["interrupted", "dsm> "]);
    screen.press("(6 *\r", &["...> "]);
    screen.press("7000)\r", &["42000", "dsm> "]);
    screen.leave("\x04");

    let screen = Screen::open(&folder, "console");
    screen.press("\x1b[A\r", &["42000", "dsm> "]);
    screen.leave("exit\r");
}

#[test]
fn a_terminal_edits_a_running_network_which_outlasts_it() {
    let mut net = Controlled::start(&[("net.mdsl", COPY)], "");
    let screen = Screen::open(&net.folder, "console --control control");
    screen.press("local op = dsm.get('ke\t')\r", &["\r\n", "dsm> "]);
    screen.press("op:se\t{ wh\t = 'n > 5' }\r", &["kept\r\n", "dsm> "]);
    screen.press("print(9 * 9000) op:tap(1)\r", &["81000"]);
    screen.console.signal(Signal::INT);
    screen.press("", &["dsm> "]);
    screen.press("dsm.list()\r", &["name ", "kept ", "filter ", "{numbers}", "dsm> "]);
    screen.leave("\x04");
    net.feed("{\"n\":1}\n");
    net.copies(6);
    net.stop();
    assert_eq!(net.folder.read("all.jsonl").lines().count(), 1);
}
