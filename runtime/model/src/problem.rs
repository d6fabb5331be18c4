//! What the checker finds wrong with a network, and where.

use std::fmt;
use std::ops::Range;

/// A range of bytes in the text of one parameter.
pub type Span = Range<usize>;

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
}

impl Problem {
    /// An error with this cause.
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details { message: message.into(), ..Details::default() }))
    }

    /// An error for a name that is not among `known`, with the nearest of them, or else the choices.
    pub fn unknown<S: AsRef<str>>(what: &str, name: &str, known: impl IntoIterator<Item = S>) -> Self {
        let known: Vec<S> = known.into_iter().collect();
        let problem = Self::new(format!("unknown {what} `{name}`"));
        match nearest(name, known.iter().map(AsRef::as_ref)) {
            Some(meant) => problem.hint(format!("did you mean `{meant}`?")),
            None if known.is_empty() || known.len() > 24 => problem,
            None => {
                let names: Vec<String> = known.iter().map(|name| format!("`{}`", name.as_ref())).collect();
                problem.hint(format!("the choices are {}", names.join(", ")))
            }
        }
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
        match (&self.subject, &self.place) {
            (Subject::Operator(name), Place::Parameter(parameter, _)) => write!(f, "`{name}`, {parameter}: ")?,
            (Subject::Operator(name), _) => write!(f, "`{name}`: ")?,
            (Subject::Store, _) => write!(f, "`store`: ")?,
            (Subject::Variable(_, name), _) => write!(f, "variable `{name}`: ")?,
            (Subject::Network | Subject::Zone(_) | Subject::Ontology(_) | Subject::Prefix(..), _) => {}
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
    use super::nearest;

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
