//! Writes a network that reads a file or an MQTT topic, from a sample of it.

mod file;
mod listen;
mod topics;

pub use dsm_formats::Settings;
pub use file::of_file;
pub use listen::of_topic;

use dsm_formats::Inferred;
use dsm_runtime::Problem;
use dsm_runtime::Type;
use dsm_runtime::expr::{Declared, Selector};

/// Comments line up behind declarations of at most this width.
const MAX_ALIGNED: usize = 48;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The network that listens to a topic does not compile.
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

/// A stream for the network to declare and read.
pub struct Stream {
    pub name: String,
    pub location: String,
    pub inferred: Inferred,
    /// What picks its messages out, if others come from the same location.
    pub condition: Option<String>,
}

/// A network that prints these streams. `with` is more options for each `in`.
pub fn render(streams: &[Stream], with: Option<&str>) -> String {
    let render = |Stream { name, location, inferred, condition }: &Stream| {
        let mut text: String = inferred.notes.iter().map(|note| format!("// {}\n", one_line(note))).collect();
        let lines: Vec<String> = inferred.fields.iter().map(|(field, _)| declaration(field, name, &mut text)).collect();
        let width = lines.iter().map(|line| line.chars().count()).filter(|&width| width <= MAX_ALIGNED).max();
        text += &format!("stream {name}_record {{\n");
        for (line, (_, summary)) in lines.iter().zip(&inferred.fields) {
            text += &format!("  {line:width$}  // {}\n", one_line(summary), width = width.unwrap_or(0));
        }
        let options = inferred.options.iter().map(String::as_str).chain(with);
        let options: String = options.map(|option| format!(", {option}")).collect();
        let source = format!("in({}{options})", quoted(location));
        let definition = match condition {
            None => format!("{name}_record {name} = {source};"),
            Some(condition) => {
                format!("{name}_record all_{name} = {source};\n{name} = filter({condition}, all_{name});")
            }
        };
        text + &format!("}}\n\n{definition}\n{name} |> out(\"-\");\n")
    };
    streams.iter().map(render).collect::<Vec<_>>().join("\n")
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

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Keeps the sample's text inside its comment.
fn one_line(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'), " ")
}
