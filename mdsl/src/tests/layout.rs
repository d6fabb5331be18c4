//! Comments and spacing have no part in the names under which operators keep their state.

use super::format::{Repository, blocks_of_the_manual, mangled, shipped_files};
use super::{AIR, catalogue, compile};
use crate::Compilation;
use crate::findings::Findings;
use crate::syntax::pieces::{Part, pieces};
use crate::syntax::tokens;
use std::collections::BTreeMap;

fn names(compilation: &Compilation) -> Vec<&str> {
    compilation.network.operators.iter().map(|spec| spec.name.as_str()).collect()
}

/// The text with other gaps, and with comments, between the tokens of its bodies.
fn with_bodies_mangled(text: &str, seed: u64) -> String {
    const GAPS: [&str; 5] = ["  ", "\n\t", " /* it's \"a */ ", " // b: \"c\n", " /* <a:b> */ /**/ "];
    let mut random = fastrand::Rng::with_seed(seed);
    let mut mangled = String::new();
    let mut at = 0;
    let all = pieces(0, text, &mut Findings::default()).unwrap();
    let has_foreign_comment = |body: &str| body.contains("# ") || body.contains("-- ");
    for body in all.iter().filter(|piece| piece.part == Part::Body && !has_foreign_comment(&text[piece.span.clone()])) {
        let mut end = 0;
        for token in tokens(&text[body.span.clone()]) {
            if token.span.start > end {
                mangled += GAPS[random.usize(..GAPS.len())];
                at = body.span.start + token.span.start;
            }
            end = token.span.end;
            mangled += &text[at..body.span.start + end];
            at = body.span.start + end;
        }
    }
    mangled + &text[at..]
}

#[test]
fn no_mangling_of_an_example_renames_an_operator() {
    let catalogue = catalogue();
    let mut compared = 0;
    for (number, (path, original)) in (0..).zip([shipped_files(), blocks_of_the_manual()].concat()) {
        let compile = |text: &str| crate::compile(&path, &BTreeMap::new(), &Repository(&catalogue, &path, text));
        let before = compile(&original);
        for seed in (0..2).map(|round| 2 * number + round).filter(|_| before.is_ok()) {
            let text = with_bodies_mangled(&mangled(&original, seed), seed);
            let after = compile(&text);
            assert!(after.is_ok(), "{path:?}\n{}", after.render(false));
            assert_eq!(names(&before), names(&after), "{path:?}\n{text}");
            compared += 1;
        }
    }
    assert!(compared > 200);
}

#[test]
fn a_comment_or_a_gap_may_stand_wherever_its_language_has_one() {
    let (own, sparql, ocl) = (["/* v */", "// \"c\n"], ["/* c */", "# it's\n"], ["// c\n", "-- \"c\n"]);
    let defined = "operator o(expression e, reading s) { return filter(any([1], v => e), s); }";
    for (statement, comments) in [
        ("seq({ a:‸co2 > 1; b:‸co2 /‸ 2 > 1; }, within: 1h, air) |> out(\"-\", payload: {a:‸1});", own),
        ("filter(co2 /‸2 > 1, air);", own),
        ("map(`a\"` =‸1 +‸2, `b//c` = 3 +‸4, air) |> filter(`a\"`‸>‸`b//c`);", own),
        (&format!("{defined} o(co2 /‸2 > 1, air);"), own),
        ("tag({ SELECT ?a ‸WHERE { ?a <http://x/y#z> 'b\"#' ,‸\"\"\"c\"d\"\"\" ‸} }, air);", sparql),
        ("swrl({ swrlb:greaterThan($co2, 1)‸-> ‸<urn:a#B>(this) }, air);", sparql),
        ("ocl({ inv a:‸ room <> '--' ‸ and co2 > 1 }, air);", ocl),
    ] {
        let with = |gap: &str| {
            let compilation = compile(&format!("{AIR}{}", statement.replace('‸', gap)));
            assert!(compilation.is_ok(), "{}", compilation.render(false));
            names(&compilation).join(" ")
        };
        for gap in comments.map(|comment| format!(" {comment}")).into_iter().chain(["\n\t".into()]) {
            assert_eq!(with(&gap), with(" "), "{statement}");
        }
    }
}

#[test]
fn what_only_looks_like_a_comment_tells_operators_apart() {
    for statement in [
        r#"filter(room == "a//‸", air);"#,
        r#"out("mqtt://hub/‸", air);"#,
        "tag({ ASK { ?a <http://x/y#‸> 1 } }, air);",
        "tag({ ASK { ?a ?b '#‸' } }, air);",
        "ocl({ inv a: room <> '--‸' }, air);",
    ] {
        let [a, b] = ["a", "b"].map(|text| compile(&format!("{AIR}{}", statement.replace('‸', text))));
        assert_ne!(names(&a), names(&b), "{statement}");
    }
}
