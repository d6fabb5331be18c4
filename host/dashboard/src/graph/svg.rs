//! A graph as a picture that needs nothing else. The crate `dagre` lays out each [part](super::parts), and the parts fill rows.

use super::parts::{self, Part};
use super::{Graph, Link, Role, one_line, shorten};
use dagre::graph::GraphOptions;
use dagre::layout::types::Point;
use dagre::{EdgeLabel, LayoutOptions, NodeLabel};

const LEAST_WIDTH: f64 = 220.0;
/// The height of a node's name and call, and of each line that names the ends of links which are not drawn.
const HEIGHT: f64 = 52.0;
const LINE: f64 = 16.0;
const PADDING: f64 = 11.0;
const MARGIN: f64 = 28.0;
/// The width of a character in a node's name, and in its other lines. The font is monospaced so that this is known.
const CHARACTER: (f64, f64) = (7.9, 6.6);
const LONGEST_NAME: usize = 80;
/// Rows are about this wide. In a larger picture they are as wide as makes it square.
const ROW_WIDTH: f64 = 1300.0;
const STYLE: &str = "text{font:11px ui-monospace,Menlo,Consolas,monospace;fill:#566173}\
    .name{font-size:13px;font-weight:600;fill:#18202c}.link{fill:none;stroke:#8793a5;stroke-width:1.5;stroke-linejoin:round}\
    .ends{fill:#2563d8}\
    .operator{fill:#fff;stroke:#b4bdca}.source{fill:#e3f6f1;stroke:#0c8571}.sink{fill:#f1ebfd;stroke:#7a52d1}";
const ARROW: &str = r##"<marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="5" markerHeight="5" orient="auto"><path d="M0 0L8 4L0 8z" fill="#8793a5"/></marker>"##;

/// Some SVG, with its top left corner at the origin.
struct Drawing {
    text: String,
    width: f64,
    height: f64,
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

pub fn draw(graph: &Graph) -> String {
    let (parts, cut) = parts::split(graph.nodes.len(), &graph.links);
    let drawings: Vec<Drawing> = parts.iter().map(|part| draw_part(graph, part, &cut)).collect();
    let area: f64 = drawings.iter().map(|it| (it.width + MARGIN) * (it.height + MARGIN)).sum();
    let row_width = area.sqrt().max(ROW_WIDTH);
    let mut body = String::new();
    let (mut left, mut top) = (MARGIN, MARGIN);
    let (mut width, mut height) = (MARGIN, MARGIN);
    for drawing in drawings {
        if left > MARGIN && left + drawing.width > row_width {
            (left, top) = (MARGIN, height + MARGIN / 2.0);
        }
        body += &format!("<g transform=\"translate({left:.0} {top:.0})\">\n{}</g>\n", drawing.text);
        left += drawing.width + MARGIN;
        width = width.max(left);
        height = height.max(top + drawing.height + MARGIN);
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width:.0}\" height=\"{height:.0}\" viewBox=\"0 0 {width:.0} {height:.0}\">\n\
         <style>{STYLE}</style>\n{ARROW}\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{body}</svg>\n"
    )
}

fn draw_part(graph: &Graph, part: &Part, cut: &[Link]) -> Drawing {
    let boxes: Vec<Drawing> = part.nodes.iter().map(|&node| draw_node(graph, node, cut)).collect();
    let mut layout =
        dagre::graph::Graph::with_options(GraphOptions { directed: true, multigraph: true, compound: true });
    for (node, drawing) in part.nodes.iter().zip(&boxes) {
        let size = NodeLabel { width: drawing.width, height: drawing.height, ..NodeLabel::default() };
        layout.set_node(node.to_string(), Some(size));
    }
    for (at, link) in part.links.iter().enumerate() {
        layout.set_edge(link.from.to_string(), link.to.to_string(), Some(EdgeLabel::default()), Some(&at.to_string()));
    }
    dagre::layout(&mut layout, Some(LayoutOptions { nodesep: 20.0, ranksep: 40.0, ..LayoutOptions::default() }));

    let mut whole = Drawing { text: String::new(), width: 0.0, height: 0.0 };
    for (at, link) in part.links.iter().enumerate() {
        let edge = layout.edge(&link.from.to_string(), &link.to.to_string(), Some(&at.to_string()));
        let points = edge.map_or(&[][..], |edge| &edge.points);
        whole.text += &draw_link(points, graph.label(link));
        whole.width = points.iter().map(|point| point.x).fold(whole.width, f64::max);
    }
    for (node, drawing) in part.nodes.iter().zip(&boxes) {
        let middle = layout.node(&node.to_string()).and_then(|node| node.x.zip(node.y)).unwrap_or_default();
        let (x, y) = (middle.0 - drawing.width / 2.0, middle.1 - drawing.height / 2.0);
        whole.text += &format!("<g transform=\"translate({x:.0} {y:.0})\">{}</g>\n", drawing.text);
        whole.width = whole.width.max(x + drawing.width);
        whole.height = whole.height.max(y + drawing.height);
    }
    whole
}

fn draw_link(points: &[Point], label: Option<usize>) -> String {
    let path: Vec<_> = points.iter().map(|Point { x, y }| format!("{x:.0} {y:.0}")).collect();
    let mut text = format!("<path class=\"link\" d=\"M{}\" marker-end=\"url(#arrow)\"/>\n", path.join("L"));
    if let (Some(label), Some(Point { x, y })) = (label, points.get(1)) {
        text += &format!("<text x=\"{:.0}\" y=\"{y:.0}\">{label}</text>\n", x + 6.0);
    }
    text
}

fn draw_node(graph: &Graph, index: usize, cut: &[Link]) -> Drawing {
    let node = &graph.nodes[index];
    let (name, call) = (one_line(&node.name), one_line(&node.call()));
    let shown_name = shorten(&name, LONGEST_NAME);
    let width = (shown_name.chars().count() as f64 * CHARACTER.0 + 2.0 * PADDING).ceil().max(LEAST_WIDTH);
    let fits = ((width - 2.0 * PADDING) / CHARACTER.1) as usize;
    let producer = |link: &Link| {
        let output = graph.label(link).map(|output| format!(" ({output})"));
        one_line(&graph.nodes[link.from].name) + &output.unwrap_or_default()
    };
    let producers = cut.iter().filter(|link| link.to == index).map(producer);
    let consumers = cut.iter().filter(|link| link.from == index).map(|link| one_line(&graph.nodes[link.to].name));
    let lines = [
        ends("from", producers.collect(), fits).map(|text| (" class=\"ends\"", text)),
        Some((" class=\"name\"", shown_name)),
        Some(("", shorten(&call, fits))),
        ends("to", consumers.collect(), fits).map(|text| (" class=\"ends\"", text)),
    ];
    let height = HEIGHT + LINE * (lines.iter().flatten().count() - 2) as f64;
    let class = match node.role {
        Role::Source => "source",
        Role::Operator => "operator",
        Role::Sink => "sink",
    };
    let title = escape(&format!("{name} = {call}"));
    let mut text =
        format!("<title>{title}</title><rect class=\"{class}\" width=\"{width}\" height=\"{height}\" rx=\"8\"/>");
    for (row, (class, line)) in lines.iter().flatten().enumerate() {
        text += &format!("<text{class} x=\"{PADDING}\" y=\"{}\">{}</text>", 22.0 + LINE * row as f64, escape(line));
    }
    Drawing { text, width, height }
}

/// Names the far ends of the links that are not drawn, or counts them if they are too many.
fn ends(direction: &str, names: Vec<String>, fits: usize) -> Option<String> {
    let listed = format!("{direction} {}", names.join(", "));
    match names.len() {
        0 => None,
        count if count > 1 && listed.chars().count() > fits => Some(format!("{direction} {count} operators")),
        _ => Some(shorten(&listed, fits)),
    }
}
