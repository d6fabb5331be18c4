use crate::{Diagnostic, Location, Severity, Span, render_all};
use std::path::Path;

fn error(location: Option<Location>) -> Diagnostic {
    Diagnostic {
        severity: Severity::Error,
        message: "wrong".into(),
        hint: None,
        location,
        used_at: None,
        called_at: Vec::new(),
    }
}

fn error_at(text: &str, span: Span) -> Diagnostic {
    error(Some(Location::of_span(Path::new("a.mdsl"), text, &span)))
}

/// An error at the word `bad`.
fn error_in(text: &str) -> Diagnostic {
    let start = text.find("bad").unwrap();
    error_at(text, start..start + 3)
}

#[test]
fn every_part_has_its_line() {
    let diagnostic = Diagnostic {
        hint: Some("mend it".into()),
        used_at: Some(Location::of_line("n.lua", 7)),
        ..error_in("one\ntwo bad three\nfour")
    };
    let expected = "\
a.mdsl:2:5: error: wrong
  2 | two bad three
    |     ^^^
    = hint: mend it
    = note: this file is used at n.lua:7
";
    assert_eq!(diagnostic.render(false), expected);
}

#[test]
fn a_place_can_be_a_line_alone_or_missing() {
    let warning = Diagnostic { severity: Severity::Warning, ..error(Some(Location::of_line("n.lua", 7))) };
    assert_eq!(render_all([warning, error(None)], false), "n.lua:7: warning: wrong\n\nerror: wrong\n");
}

#[test]
fn colour_marks_the_label_the_cause_and_the_caret() {
    let expected = "a.mdsl:1:1: \x1b[1;31merror:\x1b[0m \x1b[1mwrong\x1b[0m\n\
                    \x1b[2m  1 |\x1b[0m bad\n    \x1b[2m|\x1b[0m \x1b[1;31m^^^\x1b[0m\n";
    assert_eq!(error_in("bad").render(true), expected);
}

#[test]
fn the_column_counts_characters_and_the_caret_counts_cells() {
    let expected = "a.mdsl:1:8: error: wrong\n  1 |  温度 e\u{301} bad\n    |         ^^^\n";
    assert_eq!(error_in("\t温度 e\u{301} bad").render(false), expected);
    assert!(error_at("温度", 0..6).render(false).ends_with("| ^^^^\n"));
}

#[test]
fn a_long_line_is_cut_on_both_sides() {
    let rendered = error_in(&format!("{0}bad{0}", "é".repeat(5000))).render(false);
    let line = format!("…{}bad{}…", "é".repeat(100), "é".repeat(97));
    assert_eq!(rendered, format!("a.mdsl:1:5001: error: wrong\n  1 | {line}\n    | {}^^^\n", " ".repeat(101)));
    assert!(!error_in(&format!("{}bad{}", "é".repeat(100), "é".repeat(97))).render(false).contains('…'));
}

#[test]
fn no_control_character_reaches_the_terminal() {
    let text = "\u{1b}[2J\u{9b}\r\u{202e} bad";
    let location = Location::of_span(Path::new(text), text, &(0..text.len()));
    let diagnostic = Diagnostic {
        message: text.into(),
        hint: Some(text.into()),
        used_at: Some(location.clone()),
        ..error(Some(location))
    };
    assert_eq!(diagnostic.render(false).matches("\u{fffd}[2J\u{fffd}\u{fffd}\u{fffd} bad").count(), 5);
}

#[test]
fn any_span_gets_one_line_and_a_caret() {
    let text = "é温\n\nx";
    for start in 0..text.len() + 2 {
        for end in 0..text.len() + 2 {
            let rendered = error_at(text, start..end).render(false);
            assert!(rendered.lines().count() == 3 && rendered.ends_with("^\n"), "{start}..{end}: {rendered}");
        }
    }
}
