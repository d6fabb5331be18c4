//! Restarts of networks in which the parts of `--state` meet: edits, live sources, archives, scripts and backlogs.

use crate::controlled::{COPY, Controlled};
use crate::durability::{HEADER, STREAM, readings};
use crate::journal::Gateway;
use crate::plugins::compile;
use crate::support::{Folder, Ran, Running, eventually, free_port, root};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

const KEPT: &str = "n.mdsl --state st";

/// Sends SIGKILL.
fn kill(Controlled { run, folder }: Controlled) -> Folder {
    drop(run);
    folder
}

const EVERYTHING: &str = r#"plugin "libenergy.so"; stream tally { int n; }
    reading air = in("-", format: "json");
    reading old = in("old.csv");
    past = history(archive("kept", flush: 0s, air));
    both = join(old, past);
    tally counted = lua("tally.lua", by: room, timeout: 1h, both);
    tree = dtree(label: high, features: [co2, room], grace: 10, delta: 0.3, map(high = co2 > 900, both));
    asked = sparql({ SELECT (COUNT(*) AS ?n) WHERE { ?s <urn:saw> $room } }, asked.known, air);
    told = assert({ INSERT { [] <urn:saw> $room } WHERE {} }, asked);
    out("lua.csv", counted); out("tree.csv", tree); out("told.csv", told); out("past.csv", past);
    out("energy.csv", energy(co2, by: room, both));"#;

fn as_json(rows: &str) -> String {
    let object = |row: &str| {
        let cells: Vec<&str> = row.split(',').collect();
        format!("{{\"ts\":\"{}\",\"room\":\"{}\",\"co2\":{}}}\n", cells[0], cells[1], cells[2])
    };
    rows.lines().map(object).collect()
}

#[test]
fn a_pipe_through_an_archive_and_every_kind_of_state_outlasts_edits_and_kills() {
    const ROUNDS: u64 = 9;
    let results = |breaks: bool| {
        let mut folder = Folder::with(&[
            ("n.mdsl", &format!("{STREAM}{EVERYTHING}")),
            ("old.csv", &(HEADER.to_string() + &readings(0..ROUNDS * 10))),
            ("tally.lua", "function on_tuple(t, state) state.n = (state.n or 0) + 1; emit { n = state.n } end"),
        ]);
        compile(&folder, root().join("examples/plugins/c/energy.c"), "libenergy.so");
        for round in 0..if breaks { ROUNDS } else { 0 } {
            let every = ["1h", "5ms"][round as usize % 2];
            let net = Controlled::start_in(folder, &format!("{KEPT} --checkpoint-every {every}"));
            for half in [0, 10] {
                let first = round * 20 + half;
                net.feed(&as_json(&readings(first..first + 10)));
                net.sees("past.csv", readings(first + 9..first + 10).trim_end());
                match (round % 3, half) {
                    (1, 0) => drop(net.eval("dsm.load('extra = filter(co2 > 0, past);')").ok()),
                    (2, 0) => {
                        net.folder.append("n.mdsl", &format!("more{round} = filter(co2 > 0, both);"));
                        net.reload().ok();
                    }
                    _ => {}
                }
            }
            folder = kill(net);
        }
        folder.write("rest.jsonl", &as_json(&readings(if breaks { ROUNDS * 20 } else { 0 }..ROUNDS * 20 + 20)));
        let mut run = Running(folder.command(&format!("run {KEPT}")).stdin(Stdio::piped()).spawn().unwrap());
        std::io::copy(&mut folder.read("rest.jsonl").as_bytes(), &mut run.0.stdin.take().unwrap()).unwrap();
        assert_eq!(run.exit_status(), Some(0));
        let files = ["lua.csv", "tree.csv", "told.csv", "past.csv", "energy.csv"].map(|name| folder.read(name));
        [&files[..], &[folder.dsm("archive export kept").ok()]].concat()
    };
    let unbroken = results(false);
    assert!(unbroken.iter().all(|text| text.lines().count() >= 200));
    assert_eq!(results(true), unbroken);
}

#[test]
fn an_output_that_a_console_took_away_keeps_its_contents_through_a_kill() {
    let network = format!(r#"{COPY} side = kept |> filter(n > 0); out("a.jsonl", side); out("z.jsonl.gz", side);"#);
    let remove = "for _, op in ipairs(dsm.list()) do if op.inputs[1] == 'side' then dsm.remove(op.name) end end";
    for edit in [remove, "dsm.unlink('kept', 'side')"] {
        let net = Controlled::start_in(Folder::with(&[("n.mdsl", &network)]), KEPT);
        net.copies(1);
        net.eval(edit).ok();
        net.copies(2);
        eventually("the end of the gzip member", || {
            let file = fs::File::open(net.folder.path("z.jsonl.gz")).unwrap();
            std::io::read_to_string(flate2::read::MultiGzDecoder::new(file)).is_ok_and(|text| !text.is_empty())
        });
        let mut net = Controlled::start_in(kill(net), KEPT);
        net.copies(3);
        net.stop();
        let all = net.folder.read("all.jsonl");
        let expected: String = all.lines().step_by(2).map(|line| format!("{line}\n")).collect();
        assert_eq!([net.folder.read("a.jsonl"), net.folder.gunzip("z.jsonl.gz")], [&*expected; 2], "{edit}");
    }
}

/// [`COPY`], and an output to a port where nobody listens.
fn forwarding(port: u16) -> String {
    format!(r#"{COPY} kept |> out("tcp://127.0.0.1:{port}");"#)
}

#[test]
fn a_backlog_without_a_sink_is_reported_until_it_is_sent_and_then_removed() {
    let port = free_port();
    let net = Controlled::start_in(Folder::with(&[("n.mdsl", &forwarding(port))]), KEPT);
    net.copies(7);
    // The kill comes while the removed sink still waits for its peer.
    net.folder.write("n.mdsl", COPY);
    net.reload().ok();
    let folder = kill(net);
    let run = || Ran::from(folder.command(&format!("run {KEPT}")).output().unwrap());
    run().says(0, &["st/backlog/", "holds 1 unsent message, from 20", "no longer has"]);

    let peer = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
    folder.write("n.mdsl", &forwarding(port));
    let mut net = Controlled::start_in(folder, KEPT);
    let mut line = String::new();
    let mut stream = std::io::BufReader::new(peer.accept().unwrap().0);
    std::io::BufRead::read_line(&mut stream, &mut line).unwrap();
    assert!(line.contains("\"n\":7") && !net.folder.read("log").contains("unsent"), "{line}");
    net.folder.write("n.mdsl", COPY);
    net.reload().ok();
    net.stop();
    assert!(!net.folder.dsm(&format!("run {KEPT}")).says(0, &[]).stderr.contains("backlog"));
    assert_eq!(net.folder.path("st/backlog").read_dir().unwrap().count(), 0);
}

#[test]
fn only_the_owner_can_read_the_files_of_a_state_folder_that_was_there_before() {
    let mqtt = format!(r#"kept |> out("mqtt://127.0.0.1:{}/n");"#, free_port());
    let folder = Folder::with(&[("n.mdsl", &(forwarding(free_port()) + &mqtt))]);
    fs::create_dir(folder.path("state")).unwrap();
    let mut net = Controlled::start_in(folder, "n.mdsl --state state");
    net.copies(1);
    net.stop();
    let gateway = Gateway { folder: net.folder, ..Gateway::new() };
    let files = gateway.files("");
    for name in ["checkpoint.a", "checkpoint.b", "journal/", "backlog/", "lock"] {
        assert!(files.iter().any(|file| file.to_str().unwrap().contains(name)), "no {name} in {files:?}");
    }
    for file in files {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{}", file.display());
    }
}

#[test]
fn a_limit_on_file_size_is_an_error_and_the_next_run_makes_up_for_it() {
    let network = format!(r#"{STREAM} reading air = in("air.csv"); out("copy.csv", archive("kept", air));"#);
    let air = HEADER.to_string() + &readings(0..5000);
    let folder = Folder::with(&[("n.mdsl", &network), ("air.csv", &air)]);
    let mut limited = Command::new("sh");
    limited.args(["-c", &format!("ulimit -f 16; exec \"$0\" run {KEPT}"), env!("CARGO_BIN_EXE_dsm")]);
    Ran::from(limited.current_dir(folder.path("")).output().unwrap()).says(1, &["cannot write", "File too large"]);
    folder.dsm(&format!("run {KEPT}")).ok();
    let copy = folder.read("copy.csv");
    assert!(copy.lines().count() == 5001 && copy == folder.dsm("archive export kept --format csv").ok());
}

#[test]
fn the_commands_of_the_systemd_unit_start_reload_and_stop_a_network() {
    let unit = fs::read_to_string(root().join("packaging/dsm.service")).unwrap();
    let folder = Folder::with(&[("etc/dsm/home.mdsl", r#"schedule("0 7 * * *") |> print();"#), ("run/dsm/.keep", "")]);
    let arguments = |key: &str| {
        let command = unit.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix("=/usr/local/bin/dsm"));
        command.unwrap().replace(" /", " ").replace("$DSM_OPTIONS", "")
    };
    for resumes in [false, true] {
        let log = fs::File::create(folder.path("log")).unwrap();
        let mut service = Running(folder.command(&arguments("ExecStart")).stderr(log).spawn().unwrap());
        eventually("a reload", || folder.dsm(&arguments("ExecReload")).status == 0);
        service.signal(rustix::process::Signal::TERM);
        assert_eq!((service.exit_status(), folder.read("log").contains("resumed from")), (Some(0), resumes));
    }
}

#[test]
fn a_signal_that_comes_twice_at_once_is_one_clean_stop() {
    let folder = Folder::with(&[("n.mdsl", r#"out("beats.csv", schedule("* * * * *"));"#)]);
    let mut run = Running(folder.command("run n.mdsl --state st").spawn().unwrap());
    eventually("the start", || folder.path("beats.csv").exists());
    for _ in 0..2 {
        run.signal(rustix::process::Signal::TERM);
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    assert_eq!(run.exit_status(), Some(0));
}

#[test]
fn comments_and_spacing_that_change_between_runs_lose_no_state() {
    const GAPS: [&str; 5] = [" ", "\n\t", "   ", " /* it's */ ", " // a: \"b\n"];
    // Each space is a gap that may change. No operator with state has a name.
    let network = r#"stream r { time ts; string room; float co2; } r air = in( "air.csv" );
        seq( { a: co2 > 1; b: co2 / 2 > a.co2; }, low = a.co2, by: room, within: 1h, air ) |> out( "seq.csv" );
        machine( { idle -> up: co2 > 1; up -> top: co2 / 2 > 9; }, by: room, air ) |> out( "machine.csv" );
        hold( co2 / 2 > 1, for: 15min, by: room, air ) |> out( "hold.csv" );
        changed( room, filter( co2 / 2 > 1, air ) ) |> out( "changed.csv" );
        aggregate( total = sum( co2 / 2 ), window: sliding( 1h ), air ) |> out( "sums.csv" );
        map( rise = co2 / prev.co2, air ) |> out( "rise.jsonl", payload: { rise: rise } );
        rules { DETECT both{ low{ var L } } ON and{ event a: air{ co2{ var L } }, event b: air{ co2{ 50 } } } where { b during extend( a, 60min ) } END }
        out( "rules.csv", both );"#;
    let first = "ts,room,co2\n2027-02-03T02:00:00,hall,10\n";
    let all = format!("{first}2027-02-03T02:20:00,hall,50\n");
    let outputs = |folder: &Folder| {
        ["seq.csv", "machine.csv", "hold.csv", "changed.csv", "sums.csv", "rise.jsonl", "rules.csv"]
            .map(|name| folder.read(name))
    };
    let run = |texts: [String; 2]| {
        let folder = Folder::with(&[]);
        for (text, air) in texts.iter().zip([first, &all]) {
            folder.write("n.mdsl", text);
            folder.write("air.csv", air);
            folder.dsm("run n.mdsl --state state").ok();
        }
        outputs(&folder)
    };
    let expected = run([network.into(), network.into()]);
    assert!(expected.iter().all(|output| output.lines().count() > 1), "{expected:?}");
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        // A comment directly after a colon or a slash is a part of an operator's name.
        let mut gap = |word: &str| GAPS[random.usize(..if word.ends_with([':', '/']) { 3 } else { GAPS.len() })];
        let mut mangled = || network.split(' ').flat_map(|word| [word, gap(word)]).collect();
        assert_eq!(run([mangled(), mangled()]), expected, "seed {seed}");
    }
}
