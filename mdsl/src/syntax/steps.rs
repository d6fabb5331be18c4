//! The body of a test, to its steps.

use super::build::{Builder, child, children};
use super::grammar::Rule;
use super::parse::Cursor;
use crate::findings::Findings;
use crate::source::Site;
use crate::suite::{Action, Phrase, Publishing, Step, Target};
use dsm_runtime::Problem;
use pest::iterators::Pair;

/// Each step's first word, its rule, and an example.
const VERBS: [(&str, Rule, &str); 10] = [
    ("at", Rule::time_step, "at \"08:00\";"),
    ("wait", Rule::time_step, "wait 5min;"),
    ("give", Rule::data_step, "give doors {open: true};"),
    ("publish", Rule::data_step, "publish \"zigbee2mqtt/door\" {\"contact\": false};"),
    ("answer", Rule::data_step, "answer weather {\"celsius\": 4};"),
    (
        "expect",
        Rule::data_step,
        "expect alerts {room: \"hall\"};`, `expect retained \"state/hall\" \"ON\";` or `expect no alerts;",
    ),
    ("ignore", Rule::data_step, "ignore alerts;"),
    ("set", Rule::set_step, "set limit = 5;"),
    ("repeat", Rule::repeat_step, "repeat 3 { wait 1min; }"),
    ("down", Rule::down_step, "down 8h;` or `down 8h { give doors {open: true}; }"),
];

/// The words that start a step.
pub fn verbs() -> [&'static str; VERBS.len()] {
    VERBS.map(|(verb, ..)| verb)
}

/// `body` is the part of `text` between a test's braces. None after the first error.
pub fn steps(body: Site, text: &str, findings: &mut Findings) -> Option<Vec<Step>> {
    Cursor::new(body.file, text, findings).steps_in(body)
}

impl Cursor<'_, '_> {
    pub fn steps_in(&mut self, body: Site) -> Option<Vec<Step>> {
        let whole = self.text;
        self.text = &whole[..=body.end];
        self.at = body.start;
        let steps = self.steps();
        self.text = whole;
        steps
    }

    /// The steps up to a closing brace. The test's braces were matched within the limit on nesting, which bounds the recursion.
    fn steps(&mut self) -> Option<Vec<Step>> {
        let mut steps = Vec::new();
        while self.has_more(true) {
            steps.push(self.step()?);
        }
        self.at = self.text.ceil_char_boundary(self.at + 1);
        Some(steps)
    }

    fn step(&mut self) -> Option<Step> {
        let word = self.peek(Rule::name);
        let Some(&(verb, rule, example)) =
            VERBS.iter().find(|(verb, ..)| word.as_ref().is_some_and(|word| word.as_str() == *verb))
        else {
            let site = word.as_ref().map_or(self.next_character(), |word| self.builder().site(word));
            self.findings.report(site, Problem::unknown("step", &self.text[site.start..site.end], verbs()));
            return None;
        };
        let (builder, pair) = self.take(rule)?;
        let text = self.text;
        let phrase = |site: Site| Phrase::new(&text[site.start..site.end], site);
        let whole = phrase(builder.site(&pair));
        let value = |pair| Ok(Phrase { tree: Some(builder.tree(&pair)?), ..phrase(builder.site(&pair)) });
        let mut values: Vec<Phrase> = self.accept(children(&pair, Rule::expression).map(value).collect())?;
        let count = child(&pair, Rule::count).map(|count| phrase(builder.site(&count)));
        let target = self.accept(target(builder, &pair))?;
        let has_block = child(&pair, Rule::open_braces).is_some();
        let modifiers: Vec<&str> = children(&pair, Rule::modifier)
            .map(|modifier| if modifier.as_str() == "retain" { "retained" } else { modifier.as_str() })
            .collect();
        let action = match (verb, &modifiers[..], target, values.is_empty()) {
            ("at", ..) => Action::At(values.pop()?),
            ("wait", ..) => Action::Wait(values.pop()?),
            ("repeat", ..) => Action::Repeat(count?, self.steps()?),
            ("set", _, Some(Target::Stream(name)), _) => Action::Set(name, values.pop()?),
            ("down", ..) => Action::Down(values.pop()?, if has_block { self.steps()? } else { Vec::new() }),
            ("give", [], Some(Target::Stream(name)), false) => Action::Give(name, values),
            (
                "publish",
                [] | ["retained" | "stamped"] | ["retained", "stamped"] | ["stamped", "retained"],
                Some(target),
                false,
            ) => {
                let retained = modifiers.contains(&"retained");
                let stamped = modifiers.contains(&"stamped");
                Action::Publish(target, values, Publishing { retained, stamped })
            }
            ("answer", [], Some(target), _) if values.len() == 1 => Action::Answer(target, values.pop()?),
            ("expect", [], Some(target), _) => Action::Expect(target, values, None),
            ("expect", ["retained"], Some(target @ Target::Address(_)), _) => {
                Action::Expect(target, values, Some(true))
            }
            ("expect", ["not", "retained"], Some(target @ Target::Address(_)), _) => {
                Action::Expect(target, values, Some(false))
            }
            ("expect", ["no"], Some(target), true) => Action::ExpectNo(target),
            ("ignore", [], Some(target), true) => Action::Ignore(target),
            _ => {
                let problem =
                    Problem::new(format!("this is no form of `{verb}`")).hint(format!("write it as `{example}`"));
                self.findings.report(whole.site, problem);
                return None;
            }
        };
        Some(Step { whole, action })
    }
}

fn target(builder: Builder, step: &Pair<'_, Rule>) -> Result<Option<Target>, (Site, Problem)> {
    if let Some(string) = child(step, Rule::string) {
        return builder.string(&string).map(|word| Some(Target::Address(Phrase::new(&word.text, word.site))));
    }
    let stream = |path: Pair<'_, Rule>| Phrase::new(&path.as_str().replace('`', ""), builder.site(&path));
    Ok(child(step, Rule::path).map(stream).map(Target::Stream))
}
