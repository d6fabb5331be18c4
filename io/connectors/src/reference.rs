//! What the connectors and the formats say about themselves, for the help and the manual.

use crate::connector::{Connector, Description};
use crate::guarantee::Guarantee;
use crate::registry::{self, capitalised};
use dsm_formats::{Direction, Format};
use dsm_runtime::Parameter;

/// The entry of one connector or format.
pub struct Entry {
    /// Its name, as a heading.
    pub title: String,
    /// The words by which `dsm help` finds it. The first is the usual one.
    pub topics: Vec<String>,
    /// What it is for, an example, and any sections, in Markdown.
    pub help: &'static str,
    /// How a network chooses it, in sentences.
    pub usage: String,
    /// The options that it adds to `in` and to `out`.
    pub options: Vec<(Direction, Parameter)>,
    /// What its sources and sinks promise.
    pub guarantees: Vec<(Direction, Guarantee)>,
}

/// The entries of this build's connectors, in order of their names.
pub fn connectors() -> Vec<Entry> {
    registry::connectors().map(of_connector).collect()
}

/// The entries of the formats, in order of their names.
pub fn formats() -> Vec<Entry> {
    Format::all().map(of_format).collect()
}

fn of_connector(connector: &dyn Connector) -> Entry {
    let mut topics = vec![connector.name().to_lowercase().replace(' ', "-")];
    topics.extend(connector.schemes().iter().filter_map(|scheme| scheme.name()).map(String::from));
    let mut usage = Vec::new();
    let mut all_options = Vec::new();
    let mut all_guarantees = Vec::new();
    for (direction, description) in [(Direction::In, connector.input()), (Direction::Out, connector.output())] {
        let Some(Description { help, options, guarantees }) = description else { continue };
        usage.push(format!("- `{}`: {help}", operator_name(direction)));
        all_options.extend(options.into_iter().map(|option| (direction, option)));
        all_guarantees.extend(guarantees.into_iter().map(|guarantee| (direction, guarantee)));
    }
    Entry {
        title: capitalised(connector.name()),
        topics,
        help: connector.help(),
        usage: usage.join("\n"),
        options: all_options,
        guarantees: all_guarantees,
    }
}

fn of_format(format: Format) -> Entry {
    let mut usage = format!("Choose it with `format: {}`", format.name());
    let extensions: Vec<String> = format.extensions().iter().map(|extension| format!("`.{extension}`")).collect();
    if !extensions.is_empty() {
        usage += &format!(", or with the extension {}", extensions.join(" or "));
    }
    let options = |direction| format.parameters(direction).into_iter().map(move |option| (direction, option));
    Entry {
        title: capitalised(format.title()),
        topics: vec![format.name().into()],
        help: format.help(),
        usage: usage + ".",
        options: options(Direction::In).chain(options(Direction::Out)).collect(),
        guarantees: Vec::new(),
    }
}

/// `in` or `out`.
pub fn operator_name(direction: Direction) -> &'static str {
    match direction {
        Direction::In => "in",
        Direction::Out => "out",
    }
}
