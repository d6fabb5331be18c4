//! What the checker finds wrong with a network, and where.

use dsm_diagnostics::{Diagnostic, Location, Severity};
use std::fmt;

pub use dsm_diagnostics::Span;

/// What kind of mistake a [`Problem`] is. Code decides by this, and never by the message or the hint.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ProblemKind {
    /// An expression has a token that cannot stand there.
    UnexpectedToken {
        /// What could stand there, in words.
        expected: &'static str,
        /// The token, which is empty at the end of the text.
        found: String,
    },
    /// Nothing has this name.
    UnknownName {
        /// The known name that it is most likely a slip for.
        suggestion: Option<String>,
    },
    /// Streams feed one another in a circle.
    Cycle,
    /// `--set` names no variable, or gives one a value that does not fit.
    Override,
    /// A source has no stream type.
    Undeclared,
    /// The sun is asked for in a package that has no location.
    NoLocation,
    /// It follows from an error in a definition, which is reported there. The checker shows none of these.
    Echo,
    /// Any other mistake.
    #[default]
    Other,
}

/// The part of an operator's description that a problem is about.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Place {
    /// The operator as a whole.
    #[default]
    Whole,
    /// A parameter, and which item of it if it is a list.
    Parameter(String, usize),
    /// One of its inputs.
    Input(usize),
    /// The declaration of an output, and which field of it.
    Declared(usize, usize),
}

/// The part of a network that a problem is about.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Subject {
    /// The network as a whole.
    #[default]
    Network,
    /// The operator of this name.
    Operator(String),
    /// A package's variable: the package, then the name.
    Variable(String, String),
    /// A package's function: the package, then the name.
    Function(String, String),
    /// The options of a package's connection: the package, then the name.
    Connection(String, String),
    /// A package's zone.
    Zone(String),
    /// An imported ontology.
    Ontology(std::path::PathBuf),
    /// A package's prefix: the package, then the name.
    Prefix(String, String),
    /// The `store` statement.
    Store,
}

/// A compile error or warning. A front end maps its subject, place and span back to a source line.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Problem(Box<Details>);

/// The contents of a [`Problem`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Details {
    /// What kind of mistake it is.
    pub kind: ProblemKind,
    /// The cause.
    pub message: String,
    /// What to do about it, such as the name that was meant.
    pub hint: Option<String>,
    /// A warning does not stop the network.
    pub warning: bool,
    /// Whose problem it is.
    pub subject: Subject,
    /// Where in the subject.
    pub place: Place,
    /// Where in that place's text.
    pub span: Option<Span>,
    /// Its place in a file that the subject reads, such as an ontology. A front end does not have such a file's text.
    pub location: Option<Location>,
}

impl Problem {
    /// An error with this cause.
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details { message: message.into(), ..Details::default() }))
    }

    /// An error for a name that is not among `known`, with the nearest of them, or else the choices.
    pub fn unknown<S: AsRef<str>>(what: &str, name: &str, known: impl IntoIterator<Item = S>) -> Self {
        let known: Vec<S> = known.into_iter().collect();
        let suggestion = nearest(name, known.iter().map(AsRef::as_ref));
        let kind = ProblemKind::UnknownName { suggestion: suggestion.map(String::from) };
        let problem = Self::new(format!("unknown {what} `{name}`")).of_kind(kind);
        match suggestion {
            Some(meant) => problem.hint(format!("did you mean `{meant}`?")),
            None if known.is_empty() || known.len() > 24 => problem,
            None => {
                let names: Vec<String> = known.iter().map(|name| format!("`{}`", name.as_ref())).collect();
                problem.hint(format!("the choices are {}", names.join(", ")))
            }
        }
    }

    /// Sets the kind.
    pub fn of_kind(mut self, kind: ProblemKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Adds advice.
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Points at this part of the text, unless it already points somewhere.
    pub fn at(mut self, span: &Span) -> Self {
        self.0.span.get_or_insert_with(|| span.clone());
        self
    }

    /// Sets the place, unless it has one.
    pub fn within(mut self, place: &Place) -> Self {
        if self.0.place == Place::Whole {
            self.0.place = place.clone();
        }
        self
    }

    /// Sets the place to a parameter, unless it has one.
    pub fn in_parameter(self, name: &str) -> Self {
        self.within(&Place::Parameter(name.into(), 0))
    }

    /// Points into a file that the subject reads, in place of any span.
    pub fn in_file(mut self, location: Location) -> Self {
        self.0.location = Some(location);
        self.0.span = None;
        self
    }

    /// Says whose problem it is.
    pub fn about(mut self, subject: Subject) -> Self {
        self.0.subject = subject;
        self
    }

    /// Makes it a warning.
    pub fn as_warning(mut self) -> Self {
        self.0.warning = true;
        self
    }

    /// The problem as a person reads it. `written_at` is where the front end found its subject, place and span.
    pub fn diagnostic(&self, written_at: Option<Location>) -> Diagnostic {
        let (location, used_at) = match &self.location {
            Some(in_file) => (Some(in_file.clone()), written_at),
            None => (written_at, None),
        };
        Diagnostic {
            severity: if self.warning { Severity::Warning } else { Severity::Error },
            message: self.message.clone(),
            hint: self.hint.clone(),
            location,
            used_at,
            called_at: Vec::new(),
        }
    }

    /// The words that name the subject in front of the message, where no caret points at it.
    pub fn subject_prefix(&self) -> String {
        match (&self.subject, &self.place) {
            (Subject::Operator(name), Place::Parameter(parameter, _)) => format!("`{name}`, {parameter}: "),
            (Subject::Operator(name), _) => format!("`{name}`: "),
            (Subject::Store, _) => "`store`: ".into(),
            (Subject::Variable(_, name), _) => format!("variable `{name}`: "),
            (Subject::Function(_, name), _) => format!("function `{name}`: "),
            (Subject::Connection(_, name), _) => format!("connection `{name}`: "),
            (Subject::Network | Subject::Zone(_) | Subject::Ontology(_) | Subject::Prefix(..), _) => String::new(),
        }
    }
}

impl std::ops::Deref for Problem {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl std::ops::DerefMut for Problem {
    fn deref_mut(&mut self) -> &mut Details {
        &mut self.0
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.subject_prefix())?;
        if let Some(location) = &self.location {
            write!(f, "{location}: ")?;
        }
        f.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, "; {hint}"))
    }
}

/// The known name that `name` is most likely a slip for, if any is near.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST: usize = 200;
    let name = name.to_lowercase();
    let allowed = (name.chars().count() + 1) / 3;
    known
        .into_iter()
        .filter(|candidate| name.len() <= LONGEST && candidate.len().abs_diff(name.len()) <= allowed * 4)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::{Location, Problem, ProblemKind, Subject, nearest};

    #[test]
    fn an_unknown_name_carries_its_suggestion() {
        let kind = |name| Problem::unknown("field", name, ["light"]).kind.clone();
        assert_eq!(kind("ligth"), ProblemKind::UnknownName { suggestion: Some("light".into()) });
        assert_eq!(kind("humidity"), ProblemKind::UnknownName { suggestion: None });
    }

    #[test]
    fn a_problem_on_one_line_keeps_its_place_in_a_file() {
        let problem = Problem::new("wrong").in_file(Location::of_line("a.ttl", 3)).hint("mend it");
        assert_eq!(problem.about(Subject::Operator("f".into())).to_string(), "`f`: a.ttl:3: wrong; mend it");
    }

    #[test]
    fn suggests_slips_but_not_strangers() {
        let known = ["light", "co2", "Temperature"];
        assert_eq!(nearest("ligth", known), Some("light"));
        assert_eq!(nearest("CO2", known), Some("co2"));
        assert_eq!(nearest("temprature", known), Some("Temperature"));
        assert_eq!(nearest("x", known), None);
        assert_eq!(nearest("humidity", known), None);
    }
}
