//! A graph in the languages of other tools. Nodes go by number, so names and parameters appear only in escaped labels.

use super::{Graph, Role, one_line};

pub fn dot(graph: &Graph) -> String {
    let escape = |text: &str| one_line(text).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
    let mut text = String::from("digraph network {\n");
    text += "  node [shape=box, style=\"rounded,filled\", fillcolor=white, fontname=\"sans-serif\", fontsize=11];\n";
    for (index, node) in graph.nodes.iter().enumerate() {
        let fill = match node.role {
            Role::Source => ", fillcolor=\"#d9f2ec\"",
            Role::Operator => "",
            Role::Sink => ", fillcolor=\"#ece4fb\"",
        };
        text += &format!("  n{index} [label=\"{}\\n{}\"{fill}];\n", escape(&node.name), escape(&node.call()));
    }
    for link in &graph.links {
        let label = graph.label(link).map(|label| format!(" [label=\"{label}\"]")).unwrap_or_default();
        text += &format!("  n{} -> n{}{label};\n", link.from, link.to);
    }
    text + "}\n"
}

pub fn mermaid(graph: &Graph) -> String {
    // Mermaid reads HTML, Markdown, formulas, icons and directives inside a label, so little is left as it is.
    // It finds a formula's `$$` even when that is escaped.
    let escape = |text: &str| -> String {
        let is_plain = |c: char| c.is_alphanumeric() || !c.is_ascii() || " ()_.,=/+-".contains(c);
        one_line(text)
            .replace("$$", "$\u{200B}$\u{200B}")
            .chars()
            .map(|c| if is_plain(c) { c.into() } else { format!("#{};", u32::from(c)) })
            .collect()
    };
    let mut text = String::from("flowchart TD\n");
    for (index, node) in graph.nodes.iter().enumerate() {
        let (open, close) = match node.role {
            Role::Source => ("([", "])"),
            Role::Operator => ("(", ")"),
            Role::Sink => ("[[", "]]"),
        };
        text += &format!("  n{index}{open}\"{}<br>{}\"{close}\n", escape(&node.name), escape(&node.call()));
    }
    for link in &graph.links {
        let label = graph.label(link).map(|label| format!("|{label}|")).unwrap_or_default();
        text += &format!("  n{} -->{label} n{}\n", link.from, link.to);
    }
    text
}
