//! A network as people see it: for `dsm graph`, and for the dashboard.

mod parts;
pub(crate) mod source;
pub mod svg;
pub mod text;

use dsm_runtime::{Declaration, Network, OperatorSpec};
use serde::Serialize;
use std::collections::HashMap;

/// The most characters in a node's gist.
const GIST: usize = 60;

pub struct Graph {
    pub nodes: Vec<Node>,
    pub links: Vec<Link>,
}

#[derive(Serialize)]
pub struct Node {
    pub name: String,
    pub kind: String,
    pub package: String,
    /// Its parameters, in one short line.
    pub gist: String,
    pub role: Role,
    pub outputs: usize,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Source,
    Operator,
    Sink,
}

/// Its ends are indexes of nodes.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Link {
    pub from: usize,
    pub output: usize,
    pub to: usize,
}

/// What is known of an operator beyond its description.
pub struct Known<'a> {
    pub declaration: Option<&'a Declaration>,
    /// How many outputs it has.
    pub outputs: Option<usize>,
    /// Whether it writes to standard output.
    pub prints: bool,
}

impl Graph {
    pub fn of<'a>(network: &Network, known: impl Fn(&OperatorSpec) -> Known<'a>) -> Self {
        let node = |spec: &OperatorSpec| {
            let Known { declaration, outputs, prints } = known(spec);
            let outputs = outputs.unwrap_or(1);
            let role = match () {
                () if outputs == 0 || prints => Role::Sink,
                () if spec.inputs.is_empty() && declaration.is_some_and(|it| *it.inputs.start() == 0) => Role::Source,
                () => Role::Operator,
            };
            let gist = shorten(&one_line(&source::arguments(spec, declaration).join(", ")), GIST);
            Node {
                name: spec.name.clone(),
                kind: spec.kind.clone(),
                package: spec.package.clone(),
                gist,
                role,
                outputs,
            }
        };
        let specs = || network.operators.iter().enumerate();
        let indexes: HashMap<&str, usize> = specs().map(|(index, spec)| (spec.name.as_str(), index)).collect();
        let inputs = specs().flat_map(|(to, spec)| spec.inputs.iter().map(move |input| (input, to)));
        let links =
            inputs.filter_map(|(input, to)| Some(Link { from: *indexes.get(&*input.from)?, output: input.output, to }));
        Self { nodes: network.operators.iter().map(node).collect(), links: links.collect() }
    }

    /// The number of a link's output, from 1, if its producer has several.
    fn label(&self, link: &Link) -> Option<usize> {
        (self.nodes[link.from].outputs > 1).then_some(link.output + 1)
    }
}

impl Node {
    fn call(&self) -> String {
        format!("{}({})", self.kind, self.gist)
    }
}

fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control() || matches!(c, '\u{FFFE}' | '\u{FFFF}'));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// At most this many characters, of which the last is `…` if any are left out.
pub(crate) fn shorten(text: &str, most: usize) -> String {
    if text.chars().nth(most).is_none() { text.into() } else { text.chars().take(most - 1).chain(['…']).collect() }
}
