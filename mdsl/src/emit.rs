//! A checked network, to the Lua that describes it. Users' text reaches the Lua only through [`string`].

use dsm_runtime::sun::Location;
use dsm_runtime::{Annotation, Catalogue, Input, Network, OperatorSpec, Package, Param};
use std::collections::HashSet;
use std::path::Path;

const WIDTH: usize = 100;
/// Lua allows 200 locals. This leaves some for whoever edits the file; further operators go by their names.
const MAX_LOCALS: usize = 150;
const KEYWORDS: [&str; 22] = [
    "and", "break", "do", "else", "elseif", "end", "false", "for", "function", "goto", "if", "in", "local", "nil",
    "not", "or", "repeat", "return", "then", "true", "until", "while",
];

/// The network's producers must come before their consumers.
pub fn lua(network: &Network, catalogue: &Catalogue, source: &Path) -> String {
    let producers: HashSet<&str> =
        network.operators.iter().flat_map(|spec| &spec.inputs).map(|input| &*input.from).collect();
    let linked = network.operators.iter().filter(|spec| !spec.inputs.is_empty() || producers.contains(&*spec.name));
    let locals = linked.map(|spec| &*spec.name).filter(|&name| is_identifier(name) && !["dsm", "_ENV"].contains(&name));
    let mut writer = Writer { catalogue, text: String::new(), package: "", locals: locals.take(MAX_LOCALS).collect() };

    let name = source.file_name().unwrap_or_default().to_string_lossy();
    writer.line(format!("-- Compiled from {}. Edit it as you like, and start it with `dsm run`.", string(&name)));
    writer.line("local dsm = require \"dsm\"");
    for path in &network.plugins {
        writer.line(format!("dsm.plugin({})", string(&path.to_string_lossy())));
    }
    for path in &network.ontologies {
        writer.line(format!("dsm.import({})", string(&path.to_string_lossy())));
    }
    network.packages.iter().for_each(|(name, package)| writer.settings(name, package));
    network.store.iter().for_each(|store| writer.store(store));
    for (name, value) in &network.overrides {
        writer.line(format!("dsm.override({}, {})", string(name), string(value)));
    }
    network.operators.iter().for_each(|spec| writer.operator(spec));
    for Annotation { from, output, property, mapping } in &network.annotations {
        let stream = if *output == 0 { writer.mention(from) } else { writer.output(from, *output) };
        writer.line(format!("dsm.annotate({stream}, {}, {})", string(property), string(mapping)));
    }
    writer.text
}

struct Writer<'a> {
    catalogue: &'a Catalogue,
    text: String,
    package: &'a str,
    locals: HashSet<&'a str>,
}

impl<'a> Writer<'a> {
    fn line(&mut self, line: impl AsRef<str>) {
        self.text += line.as_ref();
        self.text.push('\n');
    }

    fn store(&mut self, store: &'a dsm_runtime::StoreSpec) {
        let text = |param| if let Node::Plain(text) = value(param) { text } else { "nil".into() };
        let others = store.options.iter().filter(|(name, _)| *name != "location");
        let others: Vec<String> = others.map(|(name, param)| format!("{name} = {}", text(param))).collect();
        let options = if others.is_empty() { String::new() } else { format!(", {{ {} }}", others.join(", ")) };
        self.enter(&store.package);
        self.line(format!("dsm.store({}{options})", store.options.get("location").map(text).unwrap_or_default()));
    }

    /// Starts a paragraph in this package.
    fn enter(&mut self, package: &'a str) {
        self.line("");
        if std::mem::replace(&mut self.package, package) != package {
            self.line(format!("dsm.package({})", if package.is_empty() { String::new() } else { string(package) }));
        }
    }

    fn settings(&mut self, name: &'a str, package: &Package) {
        self.enter(name);
        self.line(format!("dsm.directory({})", string(&package.directory.to_string_lossy())));
        if let Some(zone) = &package.zone {
            self.line(format!("dsm.zone({})", string(zone)));
        }
        if let Some((latitude, longitude)) = package.location.map(Location::degrees) {
            self.line(format!("dsm.location({latitude:?}, {longitude:?})"));
        }
        for (name, namespace) in &package.prefixes {
            self.line(format!("dsm.prefix({}, {})", string(name), string(namespace)));
        }
        for (name, variable) in &package.variables {
            let given = value(&variable.value).flat();
            match package.connections.get(name) {
                Some(options) => {
                    let options = Node::Table(options.iter().map(|(name, param)| (key(name), value(param))).collect());
                    self.line(options.after(format!("dsm.connection({}, {given}, ", string(name)), 0) + ")");
                }
                None => self.line(format!("dsm.var({}, {}, {given})", string(&variable.ty.to_string()), string(name))),
            }
        }
        for text in package.functions.values() {
            self.line(format!("dsm.define({})", long_string(text).unwrap_or_else(|| string(text))));
        }
    }

    fn operator(&mut self, spec: &'a OperatorSpec) {
        self.enter(&spec.package);
        let parameters = self.catalogue.get(&spec.kind).map_or(&[][..], |declaration| &declaration.parameters);
        let names = parameters.iter().map(|parameter| parameter.name.as_str()).chain([dsm_runtime::PER_PARTITION]);
        let given = names.filter_map(|name| spec.params.get_key_value(name));
        let mut entries: Vec<(String, Node)> = given.map(|(name, param)| (key(name), value(param))).collect();
        let mut declared: Vec<(usize, Node)> =
            spec.declared.iter().map(|(&output, fields)| (output, value(&fields.clone().into()))).collect();
        if spec.declared.contains_key(&0) && parameters.iter().all(|parameter| parameter.name != "schema") {
            entries.push((key("schema"), declared.remove(0).1));
        }

        let local = if self.locals.contains(&*spec.name) { format!("local {} = ", spec.name) } else { String::new() };
        let head = format!("{local}dsm.operator({}, {}", string(&spec.kind), string(&spec.name));
        if entries.is_empty() {
            self.line(head + ")");
        } else {
            self.line(Node::Table(entries).after(format!("{head}, "), 0) + ")");
        }
        for (output, fields) in declared {
            self.line(fields.after(format!("{}:declare(", self.output(&spec.name, output)), 0) + ")");
        }
        for Input { from, output, .. } in &spec.inputs {
            let from = if *output == 0 { self.mention(from) } else { self.output(from, *output) };
            self.line(format!("dsm.link({from}, {})", self.mention(&spec.name)));
        }
    }

    fn mention(&self, name: &str) -> String {
        if self.locals.contains(name) { name.into() } else { string(name) }
    }

    fn output(&self, name: &str, output: usize) -> String {
        let handle = if self.locals.contains(name) { name.into() } else { format!("dsm.get({})", string(name)) };
        format!("{handle}:output({})", output + 1)
    }
}

/// A Lua value. A table's entries each have a prefix: `key = `, or nothing.
enum Node {
    Plain(String),
    Table(Vec<(String, Node)>),
}

impl Node {
    fn flat(&self) -> String {
        match self {
            Self::Plain(text) => text.clone(),
            Self::Table(entries) if entries.is_empty() => "{}".into(),
            Self::Table(entries) => {
                let entries: Vec<String> = entries.iter().map(|(prefix, node)| prefix.clone() + &node.flat()).collect();
                format!("{{ {} }}", entries.join(", "))
            }
        }
    }

    /// `head` and then this value: on that line if it fits, and otherwise an entry a line.
    fn after(&self, head: String, indent: usize) -> String {
        let flat = self.flat();
        match self {
            Self::Table(entries) if head.len() + flat.len() >= WIDTH || flat.contains('\n') => {
                let margin = " ".repeat(indent);
                let lines =
                    entries.iter().map(|(prefix, node)| node.after(format!("{margin}  {prefix}"), indent + 2) + ",\n");
                format!("{head}{{\n{}{margin}}}", lines.collect::<String>())
            }
            _ => head + &flat,
        }
    }
}

fn value(param: &Param) -> Node {
    Node::Plain(match param {
        Param::Bool(value) => value.to_string(),
        Param::Int(value) => value.to_string(),
        Param::Float(value) => format!("{value:?}"),
        Param::Text(text) => long_string(text).unwrap_or_else(|| string(text)),
        Param::Expr(text) => format!("dsm.expr({})", string(text)),
        Param::List(items) => return Node::Table(items.iter().map(|item| (String::new(), value(item))).collect()),
    })
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !KEYWORDS.contains(&name)
}

fn key(name: &str) -> String {
    if is_identifier(name) { format!("{name} = ") } else { format!("[{}] = ", string(name)) }
}

/// A string literal on one line, in the quotes that need fewer escapes.
fn string(text: &str) -> String {
    let quote = if text.matches('"').count() > text.matches('\'').count() { '\'' } else { '"' };
    let escape = |c: char| match c {
        '\n' => "\\n".into(),
        '\t' => "\\t".into(),
        c if c == quote || c == '\\' => format!("\\{c}"),
        c if c.is_control() => format!("\\u{{{:x}}}", u32::from(c)),
        c => c.to_string(),
    };
    format!("{quote}{}{quote}", text.chars().map(escape).collect::<String>())
}

/// Text of several lines in long brackets, if they can hold it exactly.
fn long_string(text: &str) -> Option<String> {
    if !text.trim().contains('\n') || text.contains(|c: char| c.is_control() && c != '\n' && c != '\t') {
        return None;
    }
    let level = ["", "=", "=="].into_iter().find(|level| !format!("{text}]").contains(&format!("]{level}]")))?;
    // Lua drops a newline that follows the opening bracket.
    let guard = if text.starts_with('\n') { "\n" } else { "" };
    Some(format!("[{level}[{guard}{text}]{level}]"))
}
