use super::{AIR, catalogue};
use crate::findings::Findings;
use crate::syntax::pieces::{Part, TAKE_A_BODY, TAKE_A_CLASS, pieces};
use crate::syntax::tokens;
use crate::{Compilation, Host};
use dsm_runtime::expr::parse_declaration;
use dsm_runtime::{Catalogue, Kind, Param, Role};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

const MANGLINGS: u64 = 3;

fn format(text: &str) -> Result<String, String> {
    crate::format(Path::new("net.mdsl"), text).map_err(|errors| dsm_diagnostics::render_all(&errors, false))
}

#[track_caller]
fn becomes(text: &str, expected: &str) {
    assert_eq!(format(text).unwrap(), expected);
    assert_eq!(format(expected).unwrap(), expected);
}

#[track_caller]
fn stays(text: &str) {
    becomes(text, text);
}

#[test]
fn signs_get_their_usual_spaces() {
    becomes(
        "[ float ]xs=[1,- 2 ,3*-4] ;b=a|>map (c=f( x )[1] . y,d=not(x)and y in[1],by:room)|>out(\"-\",payload:{ a:{b:1} });",
        "[float] xs = [1, -2, 3 * -4]; \
         b = a |> map(c = f(x)[1].y, d = not (x) and y in [1], by: room) |> out(\"-\", payload: {a: {b: 1}});\n",
    );
    becomes(
        "stream s{int a from $topic [2];{int b;}c}connection h=\"x\"{qos:0};prefix  :<urn:a b>;location -1,2;",
        "stream s { int a from $topic[2]; { int b; } c } connection h = \"x\" { qos: 0 }; prefix : <urn:a b>; location -1, 2;\n",
    );
    becomes("a=map(b=keep(c,(d,e)=>d<e),f=10  sec,g);", "a = map(b = keep(c, (d, e) => d < e), f = 10  sec, g);\n");
    becomes(" \n\n", "");
}

#[test]
fn blocks_and_continued_lines_are_indented() {
    becomes(
        "\n\npackage p {\n\n\toperator o(s a,\ns b) {\nreturn a\n|> map(\nc = 1\n+ 2,\nb\n);\n\n}\n\n\n\n\
         test \"t\" {\nrepeat 2{\ngive a{x:1};\n}\n// last\n}\n    }",
        "package p {\n  operator o(s a,\n    s b) {\n    return a\n      |> map(\n        c = 1\n          + 2,\n        b\n      );\n  }\n\n  \
         test \"t\" {\n    repeat 2 {\n      give a {x: 1};\n    }\n    // last\n  }\n}\n",
    );
}

#[test]
fn what_the_author_has_lined_up_stays_so() {
    becomes("a=map(b=1,\n      c=2,d);", "a = map(b = 1,\n        c = 2, d);\n");
    becomes("int a=1;    // one  \nint b=2;// two", "int a = 1;    // one\nint b = 2; // two\n");
    stays("/* a\n     b */\nint a = /* c */ 1;\n");
}

#[test]
fn a_body_moves_as_a_whole() {
    becomes("    a=seq({\n\t\t\tb:c>1  ;\n\n\n\t\t\t\td:e;\n},f);", "a = seq({\n  b:c>1  ;\n\n\n    d:e;\n}, f);\n");
    stays("a = seq({b:c>1}, f);\n");
    becomes(
        "package p {\nrules {\na\n\t\t}\nrules {\nb\n}\n}",
        "package p {\n  rules {\n    a\n  }\n  rules {\n    b\n  }\n}\n",
    );
    stays("rules {\n  ON event: a{} DO action: b{ x{1} } END\n}\n// next\n");
}

#[test]
fn a_body_whose_string_may_span_lines_is_not_touched() {
    for string in
        ["\"\"\"a  \n      b\"\"\"", "'''a\n      b'''", "[[a\n      b]]", "[==[a\n      b]==]", "'a\\\n   b'"]
    {
        stays(&format!("a = tag({{\n       x {string}\n     }}, b);\n"));
    }
}

#[test]
fn a_class_keeps_its_colon() {
    becomes(
        "a=equipment(brick:Air-Handler,t:brick:A/brick:B,c);",
        "a = equipment(brick:Air-Handler, t: brick:A/brick:B, c);\n",
    );
}

#[test]
fn an_expression_that_may_end_up_in_a_body_is_spaced() {
    becomes(
        "operator o(expression e=x>1,s a){return a;}b=o(e:x>2,c|>filter(x>3));d=lib.o(x>4 ,c);",
        "operator o(expression e = x > 1, s a) { return a; } b = o(e: x > 2, c |> filter(x > 3)); d = lib.o(x > 4, c);\n",
    );
}

#[test]
fn a_computed_field_is_spaced() {
    becomes(
        "stream a{int  x;int y=x*2;int  z;}stream b{[ a ]all;int  n;}",
        "stream a { int x; int y = x * 2; int z; } stream b { [a] all; int n; }\n",
    );
}

#[test]
fn the_lists_of_operators_are_those_of_the_catalogue() {
    let names = |is_wanted: &dyn Fn(&[dsm_runtime::Parameter]) -> bool| -> BTreeSet<String> {
        let catalogue = dsm_catalogue::catalogue();
        let wanted = catalogue.iter().filter(|declaration| is_wanted(&declaration.parameters));
        wanted.flat_map(|declaration| declaration.aliases.iter().chain([&declaration.name]).cloned()).collect()
    };
    let with_body = names(&|parameters| parameters.iter().any(|parameter| parameter.kind == Kind::Body));
    let with_class = names(&|parameters| parameters.first().is_some_and(|first| first.role == Role::Classes));
    assert_eq!(with_body, TAKE_A_BODY.map(String::from).into());
    assert_eq!(with_class, TAKE_A_CLASS.map(String::from).into());
}

#[test]
fn a_syntax_error_is_reported_also_in_a_test() {
    assert!(format("a = filter(;").unwrap_err().starts_with("net.mdsl:1:12: error:"));
    assert!(format("test \"t\" { wiat 1s; }").unwrap_err().contains("did you mean `wait`?"));
}

#[test]
fn a_change_of_tokens_or_of_a_name_is_caught() {
    let old = "a = equipment(b:c, d: seq({ e: f > 1; })); // g\n";
    let before = pieces(0, old, &mut Findings::default()).unwrap();
    let differs = |from, to| crate::format::first_change(old, &before, &old.replace(from, to)).is_some();
    assert!(!differs(", ", " ,\n"));
    for (from, to) in
        [("b:c", "b: c"), ("f > 1", "f>1"), ("// g", "// h"), (" // g", ""), ("));", ");"), ("a =", "z =")]
    {
        assert!(differs(from, to), "{to}");
    }
    // A name is made as if this quote opened a string, in which spaces count.
    assert!(format("filter(`a\"`>1, b);").unwrap_err().contains("the name that its state has"));
}

/// The files of the repository, with other text for one of them.
pub(super) struct Repository<'a>(pub &'a Catalogue, pub &'a Path, pub &'a str);

#[expect(clippy::disallowed_methods, reason = "this is the host")]
impl Host for Repository<'_> {
    fn catalogue(&self) -> &Catalogue {
        self.0
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        if path == self.1 { Ok(self.2.into()) } else { std::fs::read(path) }
    }

    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        path.canonicalize()
    }
}

#[expect(clippy::disallowed_methods, reason = "the tests read the repository")]
fn files(pattern: &str) -> Vec<(PathBuf, String)> {
    let root = glob::Pattern::escape(env!("CARGO_MANIFEST_DIR"));
    let paths = glob::glob(&format!("{root}/../{pattern}")).unwrap().map(Result::unwrap);
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

pub(super) fn shipped_files() -> Vec<(PathBuf, String)> {
    [files("examples/**/*.mdsl"), files("mdsl/std/*.mdsl")].concat()
}

#[test]
fn the_examples_and_the_standard_library_are_formatted() {
    let files = shipped_files();
    let untidy: Vec<_> =
        files.iter().filter(|(_, text)| format(text).as_ref() != Ok(text)).map(|(path, _)| path).collect();
    assert!(files.len() > 50 && untidy.is_empty(), "run `dsm fmt examples mdsl/std`, which changes {untidy:?}");
}

pub(super) const SPACES: [&str; 8] = [" ", " ", "   ", "\t", "\u{A0}", "\n", "\n\n\n    ", " \n\t"];

/// The text with some of these gaps between its pieces.
pub(super) fn mangled(text: &str, gaps: &[&str], seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut mangled = String::new();
    let mut previous = Part::Separator;
    let mut last_two = [""; 2];
    for piece in pieces(0, text, &mut Findings::default()).unwrap().all {
        let is_word = |part| matches!(part, Part::Word | Part::Classes | Part::Comment | Part::Colon);
        let can_touch = !(is_word(previous) && is_word(piece.part));
        // In `from holding(83)`, nothing can stand before the bracket.
        let must_touch = matches!(piece.part, Part::Open(_)) && last_two[0] == "from";
        let touches = must_touch || can_touch && random.bool();
        mangled += if touches { "" } else { gaps[random.usize(..gaps.len())] };
        let written = &text[piece.span];
        let margin = if piece.part == Part::Body { " ".repeat(random.usize(..6)) } else { String::new() };
        mangled += &written.replace('\n', &format!("\n{margin}"));
        mangled += if written.starts_with("//") { "\n" } else { "" };
        previous = piece.part;
        last_two = [last_two[1], written];
    }
    mangled
}

/// What the names and the fingerprints of a network's operators depend on, or else its errors.
fn meaning(compilation: &Compilation, catalogue: &Catalogue) -> Vec<String> {
    fn words(text: &str) -> String {
        tokens(text).map(|token| token.text).collect::<Vec<_>>().join(" ")
    }
    fn value(param: &Param, kind: Kind) -> String {
        match param {
            Param::Text(text) if !kind.is_constant() => words(text),
            Param::Expr(text) => words(text),
            Param::List(items) => format!("{:?}", items.iter().map(|item| value(item, kind)).collect::<Vec<_>>()),
            constant => format!("{constant:?}"),
        }
    }
    let spanless = |field: &str| parse_declaration(field).ok().map(|field| field.without_spans());
    let mut facts: Vec<String> = compilation.diagnostics.iter().map(|it| words(&it.message)).collect();
    for spec in &compilation.network.operators {
        facts.push(format!("{} = {} of {:?}", spec.name, spec.kind, spec.inputs));
        facts.extend(spec.declared.values().flatten().map(|field| format!("{:?}", spanless(field))));
        for (name, param) in &spec.params {
            // An example's plugin, if it has been built, brings operators that the catalogue lacks.
            let parameter = catalogue.get(&spec.kind).map(|declaration| declaration.parameter(name).unwrap());
            let meaning = match param {
                Param::Text(body) if parameter.is_some_and(|it| it.role == Role::ForeignBody) => {
                    body.trim().lines().map(str::trim).collect::<Vec<_>>().join("\n")
                }
                _ => value(param, parameter.map_or(Kind::Text, |it| it.kind)),
            };
            facts.push(format!("{name}: {meaning}"));
        }
    }
    for package in compilation.network.packages.values() {
        facts.push(format!("{:?} {:?} {:?}", package.zone, package.location, package.prefixes));
        facts.extend(package.functions.values().map(|function| words(function)));
        facts.extend(package.variables.iter().map(|(name, it)| format!("{name} = {}", value(&it.value, Kind::Text))));
    }
    facts
}

/// Holds the formatter to each program and to its manglings. Gives how many of them compile.
fn check_meaning(programs: &[(PathBuf, String)]) -> usize {
    let catalogue = catalogue();
    let gaps = [&SPACES[..], &[" /* a, b */ ", " // (c\n"]].concat();
    let mut sound = 0;
    for (number, (path, original)) in (0..).zip(programs) {
        let compile = |text: &str| crate::compile(path, &BTreeMap::new(), &Repository(&catalogue, path, text));
        let manglings = (0..MANGLINGS).map(|seed| mangled(original, &gaps, number * MANGLINGS + seed));
        for text in std::iter::once(original.clone()).chain(manglings) {
            let formatted = format(&text).unwrap_or_else(|error| panic!("{path:?}: {error}\n{text}"));
            assert_eq!(format(&formatted).unwrap(), formatted, "{path:?} is not stable");
            let visible = |text: &str| text.replace(char::is_whitespace, "");
            assert_eq!(visible(&text), visible(&formatted), "{path:?}");
            let before = compile(&text);
            assert_eq!(meaning(&before, &catalogue), meaning(&compile(&formatted), &catalogue), "{path:?}\n{text}");
            sound += usize::from(before.is_ok());
        }
    }
    sound
}

#[test]
fn the_examples_and_their_manglings_keep_their_meaning() {
    let programs = shipped_files();
    assert!(check_meaning(&programs) > programs.len() * 3);
}

pub(super) fn blocks_of_the_manual() -> Vec<(PathBuf, String)> {
    let doors = "stream door_type { time ts; string room; bool open; } door_type doors = in(\"doors.csv\");\n";
    let mut programs = Vec::new();
    for (path, page) in [files("docs/*.md"), files("README.md")].concat() {
        for block in page.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix("mdsl\n")) {
            // Most blocks that have no source take these two for granted.
            let streams = if block.contains("= in(") { String::new() } else { format!("{AIR}{doors}") };
            programs.push((path.clone(), streams + block));
        }
    }
    programs
}

#[test]
fn the_blocks_of_the_manual_and_their_manglings_keep_their_meaning() {
    let programs = blocks_of_the_manual();
    assert!(programs.len() > 50 && check_meaning(&programs) > programs.len() * 2);
}
