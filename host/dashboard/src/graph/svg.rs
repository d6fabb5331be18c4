//! A graph as a picture that needs nothing else.

use super::layout::{self, Size};
use super::{Graph, Role, one_line, shorten};

const NODE: Size = Size { width: 220, height: 52 };
const MARGIN: i32 = 20;
/// How many characters fit in a node's first line, and in its second. The font is monospaced so that this is known.
const FITS: (usize, usize) = (25, 30);
const STYLE: &str = "text{font:11px ui-monospace,Menlo,Consolas,monospace;fill:#566173}\
    .name{font-size:13px;font-weight:600;fill:#18202c}.link{fill:none;stroke:#8793a5;stroke-width:1.5}\
    .operator{fill:#fff;stroke:#b4bdca}.source{fill:#e3f6f1;stroke:#0c8571}.sink{fill:#f1ebfd;stroke:#7a52d1}";
const ARROW: &str = r##"<marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="5" markerHeight="5" orient="auto"><path d="M0 0L8 4L0 8z" fill="#8793a5"/></marker>"##;

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

pub fn draw(graph: &Graph) -> String {
    let (mut body, mut left, mut tallest) = (String::new(), MARGIN, 0);
    for part in layout::parts(graph.nodes.len(), &graph.links, NODE) {
        body += &format!("<g transform=\"translate({left} {MARGIN})\">\n");
        for route in &part.routes {
            body += &format!("<path class=\"link\" d=\"{}\" marker-end=\"url(#arrow)\"/>\n", route.path);
            if let Some(label) = graph.label(&route.link) {
                body += &format!("<text x=\"{}\" y=\"{}\">{label}</text>\n", route.x + 6, route.y - 8);
            }
        }
        for place in &part.places {
            let node = &graph.nodes[place.node];
            let (name, call) = (one_line(&node.name), one_line(&node.call()));
            let class = match node.role {
                Role::Source => "source",
                Role::Operator => "operator",
                Role::Sink => "sink",
            };
            body += &format!(
                "<g transform=\"translate({} {})\"><title>{}</title><rect class=\"{class}\" width=\"{}\" height=\"{}\" rx=\"8\"/>\
                 <text class=\"name\" x=\"11\" y=\"22\">{}</text><text x=\"11\" y=\"39\">{}</text></g>\n",
                place.x,
                place.y,
                escape(&format!("{name} = {call}")),
                NODE.width,
                NODE.height,
                escape(&shorten(&name, FITS.0)),
                escape(&shorten(&call, FITS.1)),
            );
        }
        body += "</g>\n";
        (left, tallest) = (left + part.size.width + MARGIN, tallest.max(part.size.height));
    }
    let height = tallest + 2 * MARGIN;
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{left}\" height=\"{height}\" viewBox=\"0 0 {left} {height}\">\n\
         <style>{STYLE}</style>\n{ARROW}\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{body}</svg>\n"
    )
}
