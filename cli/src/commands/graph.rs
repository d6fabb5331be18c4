//! `dsm graph`.

use crate::failure::Failure;
use crate::graph::{Graph, svg, text};
use crate::program::{self, Program};
use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    program: program::Arguments,
    /// What to print
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// For Graphviz
    #[default]
    Dot,
    /// A flowchart, for Markdown
    Mermaid,
    /// A finished picture
    Svg,
}

pub fn graph(arguments: &Arguments) -> Result<(), Failure> {
    let catalogue = crate::catalogue::built_in();
    let program = Program::load(&arguments.program, &catalogue)?;
    terminal::say(&program.warnings);
    let checked = dsm_runtime::check(program.network(), &catalogue, &Default::default());
    let graph = Graph::of(program.network(), |spec| {
        let declaration = catalogue.get(&spec.kind).or_else(|| checked.plugins.iter().find(|it| it.name == spec.kind));
        (declaration, checked.outputs(&spec.name).map(<[_]>::len))
    });
    terminal::print(&match arguments.format {
        Format::Dot => text::dot(&graph),
        Format::Mermaid => text::mermaid(&graph),
        Format::Svg => svg::draw(&graph),
    })
}
