//! Where rules and invariants are written, and how an error points there.

use crate::{Ontology, load};
use dsm_runtime::{Args, Problem, Subject};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const MAX_BYTES: usize = 1 << 20;
/// How much of a line an error shows, from the place that it is about.
const EXCERPT: usize = 60;

/// Whether an import holds rules or invariants, rather than triples.
pub fn is_logic(path: &Path) -> bool {
    has_extension(path, "swrl") || has_extension(path, "ocl")
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|given| given.eq_ignore_ascii_case(wanted))
}

/// An imported `.swrl` or `.ocl` file.
#[derive(Clone, Debug)]
pub struct Text {
    path: PathBuf,
    contents: String,
}

impl Text {
    pub fn read(path: &Path) -> Result<Self, Problem> {
        let unfit = |cause: &str| Problem::new(format!("cannot read {}: {cause}", load::shown(path)));
        let contents = load::read(path).and_then(|text| match text.len() {
            ..=MAX_BYTES => Ok(text),
            _ => Err(unfit(&format!("it can be at most {} MiB", MAX_BYTES >> 20))),
        });
        Ok(Self {
            path: path.into(),
            contents: contents.map_err(|problem| problem.about(Subject::Ontology(path.into())))?,
        })
    }
}

#[derive(Debug)]
pub enum Origin {
    /// The operator's parameter of this name, and its text.
    Body(&'static str, String),
    File(Text),
    /// A rule in RDF, with its name if it has one.
    Ontology(Option<String>),
}

impl Origin {
    /// Whether an operator takes what the network imports.
    pub fn takes_imports(args: &Args<'_>, body: &str) -> bool {
        args.flag("imported") || !args.is_given(body)
    }

    /// An operator's body, and the imported files with this extension if it takes those.
    pub fn texts(args: &Args<'_>, body: &'static str, extension: &str) -> Vec<Arc<Self>> {
        let ontology = args.ontology::<Ontology>().filter(|_| Self::takes_imports(args, body));
        let files =
            ontology.iter().flat_map(|ontology| &ontology.texts).filter(|text| has_extension(&text.path, extension));
        let files = files.enumerate().map(|(number, text)| {
            args.depends_on(format!("{number} {}", text.contents));
            Self::File(text.clone())
        });
        args.text(body).map(|text| Self::Body(body, text.into())).into_iter().chain(files).map(Arc::new).collect()
    }

    pub fn text(&self) -> &str {
        match self {
            Self::Body(_, text) | Self::File(Text { contents: text, .. }) => text,
            Self::Ontology(_) => "",
        }
    }

    /// Places a problem whose span is in [`text`](Self::text).
    pub fn blame(&self, mut problem: Problem) -> Problem {
        let place = match self {
            Self::Body(parameter, _) => return problem.in_parameter(parameter),
            Self::Ontology(Some(name)) => format!("in the ontology's rule `{name}`"),
            Self::Ontology(None) => "in an unnamed rule of the ontology".into(),
            Self::File(Text { path, contents }) => {
                let (before, rest) = contents.split_at(problem.span.as_ref().map_or(0, |span| span.start));
                let (line, column) =
                    (before.split('\n').count(), before.chars().rev().take_while(|c| *c != '\n').count() + 1);
                let excerpt: String = rest.lines().next().unwrap_or_default().chars().take(EXCERPT).collect();
                let at = if excerpt.is_empty() { String::new() } else { format!(", at `{excerpt}`") };
                format!("{}:{line}:{column}{at}", load::shown(path))
            }
        };
        (problem.message, problem.span) = (format!("{place}: {}", problem.message), None);
        problem
    }
}
