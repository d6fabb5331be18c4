//! What spacing and comments do to the names under which operators keep their state.

use super::format::{Repository, SPACES, blocks_of_the_manual, mangled, shipped_files};
use super::{AIR, catalogue, compile};
use crate::Compilation;
use crate::findings::Findings;
use crate::syntax::pieces::{Part, pieces};
use crate::syntax::tokens;
use std::collections::BTreeMap;

fn names(compilation: &Compilation) -> Vec<&str> {
    compilation.network.operators.iter().map(|spec| spec.name.as_str()).collect()
}

/// The text with other spacing between the tokens of its bodies.
fn with_bodies_mangled(text: &str, seed: u64) -> String {
    const GAPS: [&str; 3] = [" ", "  ", "\n\t"];
    let mut random = fastrand::Rng::with_seed(seed);
    let mut mangled = String::new();
    let mut at = 0;
    let all = pieces(0, text, &mut Findings::default()).unwrap().all;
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
fn no_spacing_of_an_example_renames_an_operator() {
    let catalogue = catalogue();
    let mut compared = 0;
    for (number, (path, original)) in (0..).zip([shipped_files(), blocks_of_the_manual()].concat()) {
        let compile = |text: &str| crate::compile(&path, &BTreeMap::new(), &Repository(&catalogue, &path, text));
        let before = compile(&original);
        for seed in (0..2).map(|round| 2 * number + round).filter(|_| before.is_ok()) {
            let text = with_bodies_mangled(&mangled(&original, &SPACES, seed), seed);
            let after = compile(&text);
            assert!(after.is_ok(), "{path:?}\n{}", after.render(false));
            assert_eq!(names(&before), names(&after), "{path:?}\n{text}");
            compared += 1;
        }
    }
    assert!(compared > 200);
}

/// State that 0.1.0 saved is found by these names, so the comments that count in them must go on counting.
#[test]
fn released_names_stay() {
    for (name, statement) in [
        ("seq_4bae", "seq({ a: // first\n co2 > 1; b: /* next */ co2 > 2; }, within: 1h, air);"),
        ("filter_eb5c", "filter(co2 / /* half */ 2 > 1, air);"),
        ("filter_a9a7", "filter(co2 /* ppm */ > 1, air);"),
        ("out_0853", "out(\"-\", payload: {a: /* ppm */ co2}, air);"),
        ("map_b2e7", "map(`a\"` = 1 + 2, `b//c` = 3 + 4, air);"),
        ("tag_52df", "tag({ ASK { ?a <http://x/y#z> 'b // c' } # it's\n }, air);"),
        ("swrl_1ff6", "swrl({ swrlb:greaterThan($co2, 1) -> <urn:a#B>(this) # high\n }, air);"),
        ("ocl_88c3", "ocl({ inv a: co2 > 1 -- \"ppm\n }, air);"),
    ] {
        assert_eq!(names(&compile(&format!("{AIR}{statement}"))), ["air", name], "{statement}");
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
