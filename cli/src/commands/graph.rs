//! `dsm graph`.

use crate::failure::Failure;
use crate::program;
use crate::terminal;
use dsm_dashboard::graph::{Graph, Known, svg, text};
use dsm_runtime::{Manager, Options, SharedColumns, ThreadPlan};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    program: program::Arguments,
    /// What to print
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    /// Print, as text, which operators would share a thread and which would share their work
    #[arg(long, conflicts_with = "format")]
    plan: bool,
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
    let catalogue = dsm_host::catalogue();
    let program = program::load(arguments.program.program_file(), &catalogue)?;
    let checked = dsm_runtime::check(program.network(), &catalogue, &Default::default());
    if arguments.plan {
        return terminal::print(&describe(&Manager::new(catalogue, Options::default()).thread_plans(checked)));
    }
    let graph = Graph::of(program.network(), |spec| Known {
        declaration: catalogue.get(&spec.kind).or_else(|| checked.plugins.iter().find(|it| it.name == spec.kind)),
        outputs: checked.outputs(&spec.name).map(<[_]>::len),
        prints: checked.properties(&spec.name).is_some_and(|properties| properties.prints),
    });
    terminal::print(&match arguments.format {
        Format::Dot => text::dot(&graph),
        Format::Mermaid => text::mermaid(&graph),
        Format::Svg => svg::draw(&graph),
    })
}

fn describe(threads: &[ThreadPlan]) -> String {
    let mut text = String::new();
    for (ThreadPlan { operators, shared }, number) in threads.iter().zip(1..) {
        text += &format!("thread {number}: {}\n", operators.join(", "));
        for SharedColumns { stream, fields, readers } in shared {
            text += &format!("  {} of `{stream}`: read once for {}\n", fields.join(", "), readers.join(", "));
        }
    }
    text
}
