//! `dsm fmt`. The compiler's own tests hold the layout, and the meaning of all examples.

use crate::controlled::Controlled;
use crate::support::{Folder, Ran, free_port};
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

const UNTIDY: &str = "// Küche 🍳\n   int a=1;\n";
const TIDY: &str = "// Küche 🍳\nint a = 1;\n";

#[test]
fn a_check_lists_the_files_that_formatting_changes() {
    let files = [("a.mdsl", TIDY), ("in/b.mdsl", UNTIDY), (".git/c.mdsl", UNTIDY), ("d.txt", UNTIDY)];
    let folder = Folder::with(&files);
    assert_eq!(folder.dsm("fmt --check .").says(1, &[]).stdout, "./in/b.mdsl\n");
    assert_eq!(folder.read("in/b.mdsl"), UNTIDY);
    assert_eq!(folder.dsm("fmt .").ok(), "./in/b.mdsl\n");
    assert_eq!(files.map(|(name, _)| folder.read(name)), [TIDY, TIDY, UNTIDY, UNTIDY]);
    assert_eq!(folder.dsm("fmt --check .").ok(), "");
    assert_eq!(folder.path("in").read_dir().unwrap().count(), 1);
}

#[test]
fn standard_input_goes_to_standard_output() {
    let folder = Folder::with(&[("untidy", UNTIDY), ("tidy", TIDY), ("broken", "int a =")]);
    let piped = |arguments, name| {
        Ran::from(folder.command(arguments).stdin(File::open(folder.path(name)).unwrap()).output().unwrap())
    };
    assert_eq!(piped("fmt -", "untidy").ok(), TIDY);
    assert_eq!(piped("fmt -", "tidy").ok(), TIDY);
    assert_eq!(piped("fmt --check -", "tidy").ok(), "");
    piped("fmt --check -", "untidy").says(1, &[]);
    assert_eq!(piped("fmt -", "broken").says(2, &["(standard input):1:"]).stdout, "");
}

#[test]
fn a_file_with_an_error_is_left_alone_and_the_others_are_formatted() {
    let broken = "a=filter(b >, c);";
    let folder = Folder::with(&[("a.mdsl", broken), ("c.mdsl", UNTIDY), ("empty/a.txt", "")]);
    fs::write(folder.path("b.mdsl"), b"// K\xFCche\nint a=1;").unwrap();
    folder
        .dsm("fmt . gone.mdsl")
        .says(2, &["a.mdsl:1:13: error", "b.mdsl: line 1 is not UTF-8", "cannot read gone.mdsl"]);
    assert_eq!([folder.read("a.mdsl"), folder.read("c.mdsl")], [broken, TIDY]);
    folder.dsm("fmt empty").says(2, &["empty holds no .mdsl file"]);
}

#[test]
fn a_file_keeps_its_encoding_and_its_line_ends() {
    let encodings: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.into(),
        |text| format!("\u{FEFF}{text}").into(),
        |text| format!("\u{FEFF}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\u{FEFF}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    let folder = Folder::with(&[]);
    for encode in encodings {
        for end in ["\n", "\r\n", "\r"] {
            fs::write(folder.path("a.mdsl"), encode(&UNTIDY.replace('\n', end))).unwrap();
            folder.dsm("fmt a.mdsl").ok();
            assert_eq!(fs::read(folder.path("a.mdsl")).unwrap(), encode(&TIDY.replace('\n', end)));
            folder.dsm("fmt --check a.mdsl").ok();
        }
    }
}

#[test]
fn a_link_stays_a_link_and_a_file_keeps_its_permissions() {
    let folder = Folder::with(&[("real/a.mdsl", UNTIDY), ("locked.mdsl", UNTIDY)]);
    symlink("real/a.mdsl", folder.path("link.mdsl")).unwrap();
    fs::set_permissions(folder.path("real/a.mdsl"), Permissions::from_mode(0o640)).unwrap();
    fs::set_permissions(folder.path("locked.mdsl"), Permissions::from_mode(0o444)).unwrap();
    folder.dsm("fmt link.mdsl locked.mdsl").says(1, &["cannot write locked.mdsl: it is read-only"]);
    assert!(folder.path("link.mdsl").is_symlink());
    assert_eq!([folder.read("real/a.mdsl"), folder.read("locked.mdsl")], [TIDY, UNTIDY]);
    assert_eq!(folder.path("real/a.mdsl").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_write_that_fails_leaves_the_old_file() {
    let text = UNTIDY.repeat(1000);
    let folder = Folder::with(&[("a.mdsl", &text)]);
    let script = format!("ulimit -f 1; exec '{}' fmt a.mdsl", env!("CARGO_BIN_EXE_dsm"));
    let output = std::process::Command::new("sh").args(["-c", &script]).current_dir(folder.path("")).output();
    Ran::from(output.unwrap()).says(1, &["cannot write a.mdsl"]);
    assert!(folder.read("a.mdsl") == text && folder.path("").read_dir().unwrap().count() == 1);
}

#[test]
#[cfg(feature = "rules")]
fn formatting_a_running_network_resets_nothing() {
    let network = r#"import "std/lights";
        stream part{int  a;int b=a+1;}
        stream reading{int n;int twice=2*
            n;[ part ]parts;string room from  "place";bool occupancy;string action;}
        function big(int n)=n>2*3;
        reading numbers=in("-",format:"json");
        operator run(expression goes_on,expression ends=n<0,reading input){
                return seq({
                        first:goes_on;


                        last:ends;
                    },within:1h,input);
        }
        numbers|>run(n>1   and


                  n<9)|>out("runs.jsonl");
        lights.room_lights(n>1,numbers,numbers)|>out("lights.jsonl");
        numbers|>aggregate(mean=avg( n ),by:[room],window:batch( 1h ))|>map(r={ a:mean })|>out("means.jsonl");
        hold(big(n)/* why */,for:10  min,numbers)|>out("held.jsonl");
        scep {
                SELECT ?a.n FROM numbers
                   WHERE ?a.n>1
        }|>out("found.jsonl");
        rules {
                ACTION call{ n{long} } END
                ON event: numbers{ n{var N} } DO action: call{ n{var N} } END
        }
"#;
    let mut net = Controlled::start(&[("net.mdsl", network)], "");
    assert_eq!(net.folder.dsm("fmt net.mdsl").ok(), "net.mdsl\n");
    let report = net.reload().ok();
    assert!(report.contains("kept: ") && report.lines().count() == 2, "{report}");
    net.stop();
}

/// Each `~` is a place where the spacing changes. The first two readings leave a run, a stay and a match open.
const SPACED: &str = r#"stream part { int a; int b = a~+~1; }
    stream reading { int s; time ts = time(~s~); int n; int twice = 2~*~n; [~part~] parts; }
    reading rows = in("rows.csv");
    runs = seq({~up:~twice~>~2;~down: n~<~0 and up.n~>~1;~}, within: 1h, rows);
    stays = machine({~low~->~high: n~>~1;~high~->~low: n~<~0;~}, rows);
    rules {~DETECT fall{~n{var N}~}~ON and{ event a: rows{ n{var N} },~event b: rows{ n{-1} } }
      where {~var N~>~1,~a before b, {a, b} within 5 min }~END~}
    out("rows.txt", payload: twice, rows);
    out("runs.txt", payload: start, runs);
    out("stays.txt", payload: state, stays);
    out("falls.txt", payload: n, fall);"#;

#[test]
#[cfg(feature = "rules")]
fn spacing_and_comments_reset_nothing_at_a_restart() {
    let live = SPACED.replace(r#""rows.csv""#, r#""rows.csv", follow: true"#);
    let folder = Folder::with(&[("net.mdsl", &live.replace('~', " ")), ("rows.csv", "s,n,parts\n1,5,\n2,0,\n")]);
    folder.dsm_until("run net.mdsl --state st", "rows.txt", 2).ok();
    folder.write("net.mdsl", &live.replace('~', " /* so */\n\n  // and so\n"));
    folder.append("rows.csv", "3,-1,\n4,0,\n");
    let ran = folder.dsm_until("run net.mdsl --state st", "rows.txt", 4).says(0, &[]);
    assert!(!ran.stderr.contains("reset"), "{}", ran.stderr);
    let written = ["rows", "stays", "falls"].map(|name| folder.read(&format!("{name}.txt")));
    assert_eq!(written, ["10\n0\n-2\n0\n", "high\nlow\n", "5\n"]);
    assert_eq!(folder.read("runs.txt").lines().count(), 1);
}

#[test]
fn only_a_new_meaning_of_a_computed_field_resets_its_operator() {
    let port = free_port();
    let network = |formula: &str| {
        format!(
            r#"stream reading {{ int n; int more = {formula}; }}
            stream reply {{ int n2; int most = {}; }}
            reading numbers = in("-", format: json);
            reply asked = fetch("http://127.0.0.1:{port}/", numbers);
            out("asked.jsonl", asked);"#,
            formula.replace('n', "n2")
        )
    };
    let mut net = Controlled::start(&[("net.mdsl", &network("n+1"))], "");
    net.folder.write("net.mdsl", &network("( n /* so */\n + 1 )"));
    let report = net.reload().ok();
    assert!(!report.contains("reset"), "{report}");
    net.folder.write("net.mdsl", &network("n+2"));
    assert!(net.reload().ok().contains("reset: numbers, asked"));
    net.stop();
}
