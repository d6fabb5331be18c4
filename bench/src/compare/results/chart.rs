//! The outcomes as SVG: a panel of bars for each measure, on a scale of its own that starts at zero.

use super::{Measure, Outcome, number};

const PANEL: usize = 480;
const MARGIN: usize = 20;
/// The room for a side's name, and for the longest bar.
const LABEL: f64 = 72.0;
const BAR: f64 = 330.0;
const ROW: usize = 18;
const HEADING: usize = 42;

const STYLE: &str = "text{font:12px sans-serif;fill:#24292f}.title{font-weight:bold;font-size:13px}.note{fill:#57606a}\
                     line{stroke:#24292f}";

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

fn panel(title: &str, measure: &Measure) -> String {
    let note = escape(format!("{}; {}", measure.unit, measure.comparison()).trim_end_matches("; "));
    let title = escape(&format!("{title}: {}", measure.name));
    let mut svg = format!(r#"<text class="title" y="14">{title}</text><text class="note" y="31">{note}</text>"#);
    let scale = BAR / measure.figures.iter().map(|figure| figure.max).fold(f64::MIN_POSITIVE, f64::max);
    for (index, figure) in measure.figures.iter().enumerate() {
        let (top, colour) = (HEADING + index * ROW - 3, if index == 0 { "#0969da" } else { "#afb8c1" });
        let (side, value, width) = (escape(&figure.side), number(figure.median), figure.median * scale);
        let (min, max, middle, base) = (LABEL + figure.min * scale, LABEL + figure.max * scale, top + 7, top + 11);
        svg += &format!(r#"<text y="{base}">{side}</text>"#);
        svg += &format!(r#"<rect x="{LABEL}" y="{top}" width="{width:.1}" height="14" fill="{colour}"/>"#);
        svg += &format!(r#"<line x1="{min:.1}" x2="{max:.1}" y1="{middle}" y2="{middle}"/>"#);
        svg += &format!(r#"<text x="{:.1}" y="{base}">{value}</text>"#, max + 6.0);
    }
    svg
}

pub fn svg(outcomes: &[Outcome]) -> String {
    let panels: Vec<(&str, &Measure)> = outcomes
        .iter()
        .flat_map(|outcome| outcome.measures.iter().map(|measure| (outcome.title.as_str(), measure)))
        .collect();
    let (mut body, mut top) = (String::new(), MARGIN);
    for pair in panels.chunks(2) {
        for (column, (title, measure)) in pair.iter().enumerate() {
            let left = MARGIN + column * PANEL;
            body += &format!("<g transform=\"translate({left} {top})\">{}</g>\n", panel(title, measure));
        }
        top += HEADING + ROW * pair.iter().map(|(_, measure)| measure.figures.len()).max().unwrap_or(0) + MARGIN / 2;
    }
    let (width, height, foot) = (2 * (PANEL + MARGIN), top + 2 * MARGIN, top + MARGIN);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img">
<title>dsm beside its peers</title>
<style>{STYLE}</style>
<rect width="{width}" height="{height}" fill="#fff"/>
{body}<text class="note" x="{MARGIN}" y="{foot}">Bars are medians, and lines the range of the rounds. Each panel has its own scale, from zero.</text>
</svg>
"##
    )
}
