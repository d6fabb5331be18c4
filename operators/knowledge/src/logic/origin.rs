//! Where rules and invariants are written, and how an error points there.

use crate::{Ontology, load};
use dsm_diagnostics::SourceFile;
use dsm_runtime::{Args, Problem, Subject};
use std::path::Path;
use std::sync::Arc;

const MAX_BYTES: usize = 1 << 20;

/// Whether an import holds rules or invariants, rather than triples.
pub fn is_logic(path: &Path) -> bool {
    has_extension(path, "swrl") || has_extension(path, "ocl")
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|given| given.eq_ignore_ascii_case(wanted))
}

/// Reads an imported `.swrl` or `.ocl` file.
pub fn read_logic(path: &Path) -> Result<SourceFile, Problem> {
    let about_file = |problem: Problem| problem.about(Subject::Ontology(path.into()));
    let text = load::read(path).map_err(about_file)?;
    let path = load::shown(path);
    if text.len() > MAX_BYTES {
        let message = format!("cannot read {}: it can be at most {} MiB", path.display(), MAX_BYTES >> 20);
        return Err(about_file(Problem::new(message)));
    }
    Ok(SourceFile { path: path.into(), text })
}

/// Where a rule or an invariant is written.
#[derive(Debug)]
pub enum RuleSource {
    /// The operator's parameter of this name, and its text.
    Body(&'static str, String),
    File(SourceFile),
    /// A rule in RDF, with its name if it has one.
    Ontology(Option<String>),
}

impl RuleSource {
    /// Whether an operator takes what the network imports.
    pub fn takes_imports(args: &Args<'_>, body: &str) -> bool {
        args.flag("imported") || !args.is_given(body)
    }

    /// An operator's body, and the imported files with this extension if it takes those.
    pub fn texts(args: &Args<'_>, body: &'static str, extension: &str) -> Vec<Arc<Self>> {
        let ontology = args.resource::<Ontology>().filter(|_| Self::takes_imports(args, body));
        let files =
            ontology.iter().flat_map(|ontology| &ontology.texts).filter(|file| has_extension(&file.path, extension));
        let files = files.enumerate().map(|(number, file)| {
            args.depends_on(format!("{number} {}", file.text));
            Self::File(file.clone())
        });
        args.text(body).map(|text| Self::Body(body, text.into())).into_iter().chain(files).map(Arc::new).collect()
    }

    pub fn text(&self) -> &str {
        match self {
            Self::Body(_, text) | Self::File(SourceFile { text, .. }) => text,
            Self::Ontology(_) => "",
        }
    }

    /// Places a problem whose span is in [`text`](Self::text).
    pub fn blame(&self, mut problem: Problem) -> Problem {
        let rule = match self {
            Self::Body(parameter, _) => return problem.in_parameter(parameter),
            Self::File(file) => {
                let location = file.locate(&problem.span.clone().unwrap_or_default());
                return problem.in_file(location);
            }
            Self::Ontology(Some(name)) => format!("the ontology's rule `{name}`"),
            Self::Ontology(None) => "an unnamed rule of the ontology".into(),
        };
        problem.message = format!("in {rule}: {}", problem.message);
        problem.span = None;
        problem
    }
}
