//! `dsm fmt`. The compiler's own tests hold the layout, and the meaning of all examples.

use crate::controlled::Controlled;
use crate::support::{Folder, Ran};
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
