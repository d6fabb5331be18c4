//! Writes a network that reads a location, from a sample or a description of it. [`starter`] writes a whole folder.

mod file;
mod listen;
mod probe;
mod secrets;
pub mod starter;
mod topics;

pub use dsm_connectors::infer::InferredStream as Stream;
pub use dsm_formats::Settings;
pub use file::of_file;
pub use listen::of_topic;
pub use probe::of_connector;

use dsm_runtime::Problem;
use dsm_runtime::Type;
use dsm_runtime::expr::{Declared, Selector};
use secrets::Secrets;

/// Comments line up behind declarations of at most this width.
const MAX_ALIGNED: usize = 48;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The network that asks the location does not compile.
    #[error(transparent)]
    Load(#[from] dsm_host::Error),
    /// It compiles, but does not check where it is to run.
    #[error("{}", .0.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))]
    Invalid(Vec<Problem>),
    #[error("no message came from {0}")]
    NoMessages(String),
    /// The sample cannot be had, or cannot be understood.
    #[error(transparent)]
    Failed(#[from] dsm_runtime::Error),
}

/// A network that prints these streams of the location that was `asked`. `with` is more options for each source.
pub fn render(streams: &[Stream], asked: &str, with: Option<&str>) -> String {
    let mut secrets = Secrets::default();
    let given = secrets.options(with.unwrap_or_default());
    let is_given = |option: &&String| given.iter().any(|(name, _)| option.split(':').next() == Some(name));
    let render = |stream: &Stream| {
        let Stream { operator, location, connection, inferred, .. } = stream;
        let options = inferred.options.iter().filter(|option| !is_given(option));
        let options = options.chain(given.iter().map(|(_, option)| option).filter(|_| connection.is_none()));
        let options: String = options.map(|option| format!(", {option}")).collect();
        let source = format!("{operator}({}{options})", secrets.location(location.as_deref().unwrap_or(asked)));
        statements(stream, &source)
    };
    let connection = streams.iter().find_map(|stream| stream.connection.as_ref()).map(|(name, location)| {
        let options: Vec<String> = given.iter().map(|(_, option)| format!(" {option}")).collect();
        format!("connection {name} = {} {{{} }};\n", quoted(location), options.join(","))
    });
    let network = connection.into_iter().chain(streams.iter().map(render)).collect::<Vec<_>>().join("\n");
    secrets.note().map(|note| format!("// {note}\n")).unwrap_or_default() + &network
}

/// The statements that declare a stream, read it with the call `source`, and print it.
fn statements(Stream { name, inferred, condition, .. }: &Stream, source: &str) -> String {
    let mut text: String = inferred.notes.iter().map(|note| format!("// {}\n", one_line(note))).collect();
    let lines: Vec<String> = inferred.fields.iter().map(|(field, _)| declaration(field, name, &mut text)).collect();
    let width = lines.iter().map(|line| line.chars().count()).filter(|&width| width <= MAX_ALIGNED).max();
    text += &format!("stream {name}_record {{\n");
    for (line, (_, summary)) in lines.iter().zip(&inferred.fields) {
        text += &format!("  {line:width$}  // {}\n", one_line(summary), width = width.unwrap_or(0));
    }
    let definition = match condition {
        None => format!("{name}_record {name} = {source};"),
        Some(condition) => format!("{name}_record all_{name} = {source};\n{name} = filter({condition}, all_{name});"),
    };
    text + &format!("}}\n\n{definition}\n{name} |> out(\"-\");\n")
}

/// A field of the type named after `owner`. The stream types that its records need are added to `above`.
fn declaration(Declared { name, ty, from, members }: &Declared, owner: &str, above: &mut String) -> String {
    let ty = type_name(*ty, members, &format!("{owner}_{name}"), above);
    let from = match from {
        Selector::OwnName | Selector::Computed(_) => return format!("{ty} {name};"),
        Selector::Names(names) => names.iter().map(|name| quoted(name)).collect::<Vec<_>>().join(" "),
        Selector::Column(number) => number.to_string(),
        Selector::Special(part, None) => format!("${part}"),
        Selector::Special(part, Some(level)) => format!("${part}[{level}]"),
    };
    format!("{ty} {name} from {from};")
}

fn type_name(ty: Type, members: &[Declared], name: &str, above: &mut String) -> String {
    match ty {
        Type::List(item) => format!("[{}]", type_name(item.ty(), members, name, above)),
        Type::Record(types) => {
            let typed =
                members.iter().zip(types.all()).map(|(member, known)| Declared { ty: known.ty, ..member.clone() });
            let lines: String = typed.map(|member| format!("  {}\n", declaration(&member, name, above))).collect();
            *above += &format!("stream {name}_item {{\n{lines}}}\n\n");
            format!("{name}_item")
        }
        _ => ty.to_string(),
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Keeps the sample's text inside its comment.
fn one_line(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'), " ")
}
