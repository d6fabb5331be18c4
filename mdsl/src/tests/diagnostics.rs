//! What unsound programs are told.

use super::{AIR, compile, compile_files};
use crate::MAX_SOURCE;
use dsm_runtime::{Problem, Subject};

/// Each case in the file is a program, a line of `---`, and what it is told. A line of `===` parts the cases.
/// With `DSM_NEW_SNAPSHOTS=1`, it writes what is told now, for you to review.
#[test]
#[expect(clippy::disallowed_methods, reason = "it renews its own file")]
fn snapshots() {
    let is_renewing = std::env::var_os("DSM_NEW_SNAPSHOTS").is_some();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/src/tests/diagnostics.txt");
    let mut cases = Vec::new();
    for case in std::fs::read_to_string(path).unwrap().split("===\n") {
        let (program, expected) = case.split_once("---\n").unwrap();
        let told = compile(&format!("{program}{AIR}")).render(false);
        assert!(is_renewing || told == expected, "{program}--- was told\n{told}--- and not\n{expected}");
        assert_ne!(told, "", "{program}");
        cases.push(format!("{program}---\n{told}"));
    }
    if is_renewing {
        std::fs::write(path, cases.join("===\n")).unwrap();
    }
}

fn messages(text: &str) -> Vec<String> {
    compile(text).diagnostics.into_iter().map(|diagnostic| diagnostic.message).collect()
}

#[test]
fn imports_that_cannot_work() {
    let told = |files: &[(&str, &[u8])]| compile_files(files).render(false).lines().next().unwrap().to_string();
    assert_eq!(
        told(&[("a.mdsl", b"import \"b.mdsl\";"), ("b.mdsl", b"import \"a.mdsl\";")]),
        "b.mdsl:1:8: error: these files import each other: a.mdsl -> b.mdsl -> a.mdsl"
    );
    assert_eq!(
        told(&[("a.mdsl", b"import \"b.mdsl\";\nimport \"x/b.mdsl\";"), ("b.mdsl", b""), ("x/b.mdsl", b"")]),
        "a.mdsl:2:8: error: two files are both the package `b`"
    );
    assert_eq!(told(&[("a.mdsl", b"import \"b.mdsl\";")]), "a.mdsl:1:8: error: cannot read b.mdsl: entity not found");
}

#[test]
fn too_many_inputs_are_told_the_limit() {
    for kind in ["join", "ejoin"] {
        let told = messages(&format!("{AIR}print({kind}({}air));", "air, ".repeat(256)));
        assert!(told.len() == 1 && told[0].contains("256") && told[0].ends_with("but has 257"), "{told:?}");
    }
}

#[test]
fn a_variable_of_months_serves_a_window_only() {
    let told = |call: &str| messages(&format!("{AIR}duration month = 1mo; duration size = month; print({call});"));
    assert_eq!(told("aggregate(n = count(), window: batch(size), air)"), [""; 0]);
    assert_eq!(told("aggregate(n = count(), window: hopping(3mo, size), air)"), [""; 0]);
    for call in ["map(due = ts + size, air)", "aggregate(n = count(), window: sliding(size), air)"] {
        assert!(told(call)[0].contains("no fixed length"), "{call}");
    }
}

#[test]
fn limits_are_refused() {
    for open in ["f(", "[", "{", "("] {
        assert_eq!(messages(&format!("x = {}", open.repeat(100_000))), ["brackets are nested more than 64 deep"]);
    }
    for open in ["f(a, b = ", "f(a, 1 + "] {
        assert_eq!(messages(&format!("x = {}@", open.repeat(60))), ["expected a value, found `@`"]);
    }
    assert!(messages(&" ".repeat(MAX_SOURCE + 1))[0].contains("at most 1 MiB"));
    assert_eq!(
        messages(&format!("{AIR}air{};", "|>print()".repeat(5000))),
        ["a network can have at most 4096 operators"]
    );
    let many = messages(&"@;".repeat(100_000));
    assert_eq!((many.len(), many[50].as_str()), (51, "stopped after 50 errors"));
}

#[test]
fn a_long_line_is_cut_around_the_caret() {
    let told = compile(&format!("{0}\u{1b}{0}", " ".repeat(5000))).render(false);
    let lines: Vec<Vec<char>> = told.lines().map(|line| line.chars().collect()).collect();
    assert!(told.len() < 500 && !told.contains('\u{1b}'), "{told}");
    assert_eq!(lines[1][lines[2].len() - 1], char::REPLACEMENT_CHARACTER);
}

#[test]
fn a_later_problem_is_placed() {
    let problem = Problem::new("no such file").in_parameter("location").about(Subject::Operator("air".into()));
    assert!(compile(AIR).locate(&problem).render(false).starts_with("net.mdsl:1:70: error: no such file\n"));
}

#[test]
fn no_slip_of_one_character_panics_or_loses_its_place() {
    let text = format!(
        "package p {{ {AIR} int n = 1; a, b = split(room in [\"é\"], air); /* c */ b |> map(x = (n)) |> out(\"-\"); }}"
    );
    for (at, c) in text.char_indices() {
        for slip in ["", "\"", "{", "}", "(", "é", ";", "`", "/*"] {
            let slipped = format!("{}{slip}{}", &text[..at], &text[at + c.len_utf8()..]);
            let compilation = compile(&slipped);
            assert!(compilation.diagnostics.iter().all(|diagnostic| diagnostic.location.is_some()), "{slipped}");
            assert_eq!(compilation.is_ok(), !compilation.render(false).contains("error:"), "{slipped}");
        }
    }
}
