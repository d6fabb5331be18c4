//! What is refused, and where the error points.

use super::*;
use dsm_runtime::{
    CheckOptions, Declaration, Field, Operator, Output, Plan, Problem, Result, Schema, Timing, Type, state::Table,
    tuple::Tuple,
};

/// Stands in for a source.
struct Nothing;

impl Operator for Nothing {
    type State = ();

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn tuple(&mut self, _: usize, _: Tuple<'_>, _: &mut Table<()>, _: &mut Output) -> Result<()> {
        Ok(())
    }
}

fn problems(text: &str) -> Vec<Problem> {
    let fields = [Field::new("area", Type::Int), Field::new("v", Type::Float), Field::new("ref", Type::String)];
    let mut catalogue = catalogue();
    catalogue.add(
        Declaration::new("nothing", "", move |_| Ok(Plan::operator(Nothing, [Schema::new(fields.clone())?])))
            .inputs(0..=0),
    );
    let spec = block(text);
    let operators =
        spec.inputs.iter().map(|input| OperatorSpec::new("nothing", &input.from)).chain([spec.clone()]).collect();
    dsm_runtime::check(&Network { operators, ..Network::default() }, &catalogue, &CheckOptions::default()).problems
}

/// The text has `«` where the error must point.
#[track_caller]
pub(super) fn refused(text: &str, message: &str) {
    let problems = problems(&text.replace('«', ""));
    let problem = problems.first().unwrap_or_else(|| panic!("no error in {text:.200}"));
    assert!(problem.to_string().contains(message), "{problem}");
    assert!(
        text.find('«').is_none_or(|at| Some(at) == problem.span.as_ref().map(|span| span.start)),
        "{problem} at {:?}",
        problem.span
    );
}

#[test]
fn variables_must_be_bound() {
    refused("DETECT x{ n{«var B} } ON event: a{ area{var A} } END", "the variable `B` is unbound");
    refused("DETECT x{} ON event: a{} where { «var B > 1 } END", "the variable `B` is unbound");
    refused("DETECT x{ n{«var A} } ON or{ event: a{ area{var A} }, event: b{} } END", "the variable `A` is unbound");
    refused(
        "DETECT x{ n{«var V} } ON and{ event e: a{}, not event f: b{ v{var V} } } where { {e,f} within 1 s } END",
        "`V` is unbound",
    );
    refused(
        &plan(
            "IF event e: a{ area{var B} } where { e during extend(init(action), 1 s) } THEN action: sign{ area{1} } ELSE action: sign{ area{«var B} } END",
        ),
        "`B` is unbound",
    );
}

#[test]
fn joins_and_negations_must_be_bounded() {
    refused("DETECT x{} ON and{ event e: «a{}, event f: b{} } where { e before f } END", "this join is unbounded");
    refused(
        "DETECT x{} ON and{ event e: «a{}, event f: b{} } where { {e,f} within 1 s or e before f } END",
        "this join is unbounded",
    );
    refused(
        "DETECT x{} ON and{ event e: a{}, not event f: «b{} } where { e before f } END",
        "this negation is unbounded",
    );
    refused("DETECT x{} ON not event: «a{} END", "no event to set it off");
    refused(
        "STATE s{ k{long} } KEY k END DETECT x{} ON and{ event e: a{}, state s: «s{} } where { s before e } END",
        "how old a version",
    );
    refused(&plan("IF event: «a{} THEN action: sign{ area{1} } END"), "`IF` needs a time bound");
    refused(
        "ACTION x{} succeeds on and{ event i: action$initiated{}, event e: «a{} } where { i before e } END",
        "a lone `succeeds on` needs a time bound",
    );
    refused(
        "ACTION x{} END DETECT y{} ON and{ event: x$initiated{ id{var I} }, event: «a{ ref{var I} } } END",
        "succeeds at once",
    );
}

#[test]
fn recursion_and_cycles_of_waits() {
    refused("DETECT x{} ON or{ event: a{}, event: y{} } END DETECT y{} ON event: «x{} END", "recursion: x -> y -> x");
    refused(&plan("action: «plan{ area{1} }"), "recursion: plan -> plan");
    let two = "action a: fan{ area{1} }, action b: fan{ area{2} }";
    refused(&plan(&format!("{two} where {{ a before b, «b before a }}")), "a cycle of waits");
    refused(&plan("«IF event: a$failed{} THEN action a: fan{ area{1} } END"), "a cycle of waits");
}

#[test]
fn only_a_delay_of_a_start_can_be_guaranteed() {
    for constraint in [
        "{a,b} within 5 sec",
        "succ(a) <= succ(b)",
        "a during b",
        "init(b) <= succ(a) + 5 sec",
        "a before b or b before a",
        "var A > 1",
    ] {
        let text =
            plan(&format!("action a: fan{{ area{{1}} }}, action b: fan{{ area{{2}} }} where {{ «{constraint} }}"));
        refused(&text, "cannot guarantee");
        refused(&text, "succeeds on");
    }
}

#[test]
fn names_and_types_are_checked() {
    refused("DETECT x{} ON event: a{ «aera{1} } END", "did you mean `area`?");
    refused("DETECT x{} ON event: a{ area{«\"one\"} } END", "cannot compare an int with a string");
    refused("DETECT x{} ON event: a{ area{var A}, ref{«var A} } END", "a string here, but an int before");
    refused("DETECT x{ n{1} } ON event: a{} END DETECT x{ n{«true} } ON event: a{} END", "expected an int");
    refused("DETECT x{ «ts{1} } ON event: a{} END", "filled in by the system");
    refused("EVENT a{ «area{string} } END", "declared as a string, but in `a` it is an int");
    refused("STATE s{ «key{long} } KEY key FROM a END", "has no field `key`");
    refused("STATE s{ area{long}, «mode{string} } KEY area FROM a END", "`mode` is always null");
    refused(&plan("action: «fen{ area{1} }"), "did you mean `fan`?");
    refused(&plan("action a: fan{ area{1} }, action: fan{ area{«int(succ(a))} }"), "a moment that its step waits for");
    refused(
        "FOR x{ a{«var A}, b{var A} } DO action: y{} END ON event: a{} DO action: y{} END",
        "a variable of its own",
    );
    refused(&plan("action: «fan{}"), "`fan` needs `area`");
    refused(&plan("action: fan{ area{«1.5} }"), "expected an int");
    refused(&plan("action a: fan{ area{1} } where { a before «c }"), "unknown label `c`");
}

#[test]
fn size_and_nesting_have_limits() {
    let rule = |query: String| format!("DETECT x{{}} ON {query} END ");
    refused(&rule("not ".repeat(10_000) + "event: a{}"), "nest at most 48");
    refused(&rule(format!("event: a{{}} where {{ {} }}", "(".repeat(10_000))), "nest at most 48");
    refused(&rule(format!("event: a{{}} where {{ 1{} > 0 }}", " + 1".repeat(10_000))), "chain at most 48");
    refused(&rule(format!("and{{ {} }}", "or{ event: a{}, event: b{} }, ".repeat(200))), "at most 256 alternatives");
    refused(&rule(format!("and{{ {} }}", "event: a{}, ".repeat(65))), "at most 64 events");
    refused(
        &rule(format!("and{{ {} }}", "or{ event: a{}, event: b{} }, ".repeat(8))).repeat(2000),
        "this block is too large",
    );
    refused(&plan(&["action: sign{ area{1} }"; 49].join(", ")), "at most 48 sub-actions");
    assert_eq!(problems(&plan(&["action: sign{ area{1} }"; 48].join(", "))), []);
}

#[test]
fn damaged_text_never_panics() {
    let text = plan(
        "action a: fan{ area{var A} }, action b: vent{ area{var A} },
         IF and{ event e: x{ ref{action a}, v{var V} }, not state s: zone{ area{var A} }, not event: b$failed{} } where { {e,a} within 1 min, s valid-at end(e), var V > 1 }
         THEN action c: zone$update{ area{var A} } ELSE action: sign{ area{-1} } END where { succ(a) + 1 s <= init(b) } succeeds on { a before b or succ(c) > init(action) }",
    ) + " STATE zone{ area{long} } KEY area FROM x END";
    assert_eq!(problems(&text), []);
    let spaced = text.replace('{', " { ").replace('}', " } ").replace('(', " ( ").replace(')', " ) ");
    let (words, mut random): (Vec<&str>, _) = (spaced.split_whitespace().collect(), fastrand::Rng::with_seed(1));
    for _ in 0..1500 {
        let mut damaged = words.clone();
        let at = random.usize(..words.len());
        let other = words[random.usize(..words.len())];
        match random.u8(..4) {
            0 => drop(damaged.remove(at)),
            1 => damaged.insert(at, other),
            _ => damaged[at] = other,
        }
        let damaged = damaged.join(" ");
        for problem in problems(&damaged) {
            assert!(problem.span.as_ref().is_some_and(|span| span.end <= damaged.len()), "{problem} in {damaged}");
        }
    }
}
