//! The registry of formats, by name and by extension.

use crate::codec::Codec;
use dsm_runtime::{Args, Kind, Parameter, Problem};
use std::fmt;
use std::path::Path;
use std::sync::LazyLock;

/// Which way records go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Into a network, through `in`.
    In,
    /// Out of a network, through `out`.
    Out,
}

/// A way to write records as bytes. Each is registered by `inventory::submit!`, next to its [`Codec`].
#[derive(Clone, Copy)]
pub struct Format(pub(crate) &'static dyn Codec);

inventory::collect!(Format);

static FORMATS: LazyLock<Vec<Format>> = LazyLock::new(|| {
    let mut formats: Vec<Format> = inventory::iter::<Format>().copied().collect();
    formats.sort_by_key(|format| format.name());
    formats
});

static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| Format::all().map(Format::name).collect());

impl Format {
    /// Every format, in order of their names.
    pub fn all() -> impl Iterator<Item = Self> {
        FORMATS.iter().copied()
    }

    /// What the option `format:` takes.
    pub fn choice() -> Kind {
        Kind::Word(&NAMES)
    }

    /// The format of this name or extension.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|format| format.name() == name || format.0.extensions().contains(&name))
    }

    /// The format that a file's name shows.
    pub fn of_file(path: &Path) -> Option<Self> {
        let extension = extension(path)?;
        Self::all().find(|format| format.0.extensions().contains(&extension.as_str()))
    }

    /// Its word for `format:`.
    pub fn name(self) -> &'static str {
        self.0.name()
    }

    /// Its name in a sentence.
    pub fn title(self) -> &'static str {
        self.0.title()
    }

    /// Its part of the reference, in Markdown.
    pub fn help(self) -> &'static str {
        self.0.help()
    }

    /// The extensions of its files, in lower case.
    pub fn extensions(self) -> &'static [&'static str] {
        self.0.extensions()
    }

    /// Its media type.
    pub fn media_type(self) -> &'static str {
        self.0.media_type()
    }

    /// Whether its records are not lines of text, and so have no line end.
    pub fn is_binary(self) -> bool {
        self.0.is_binary()
    }

    /// The format of its records in `dsm test`. One that exists only as a whole file has JSON there.
    pub fn in_tests(self) -> Self {
        if self.0.needs_file() { Self::JSON } else { self }
    }

    /// Refuses a format that exists only as a whole file.
    pub(crate) fn check_needs_no_file(self) -> Result<(), Problem> {
        if self.0.needs_file() {
            return Err(Problem::new(format!("{} is for files only", self.title())).in_parameter("format"));
        }
        Ok(())
    }

    /// Its own options.
    pub fn parameters(self, direction: Direction) -> Vec<Parameter> {
        self.0.parameters(direction)
    }

    /// The format that `format:` names, or that one of its own options implies. Another format's option is an error.
    pub(crate) fn given(args: &Args<'_>, direction: Direction) -> Result<Option<Self>, Problem> {
        let mut chosen = args.text("format").and_then(Self::named);
        for owner in Self::all() {
            for option in owner.parameters(direction).iter().filter(|option| args.is_given(&option.name)) {
                let name = &option.name;
                let takes = |format: Self| format.parameters(direction).iter().any(|own| own.name == *name);
                if !takes(*chosen.get_or_insert(owner)) {
                    return Err(Self::only_for(name, takes));
                }
            }
        }
        Ok(chosen)
    }

    /// The error for an option that only some formats take.
    pub(crate) fn only_for(option: &str, takes: impl Fn(Self) -> bool) -> Problem {
        let titles: Vec<_> = Self::all().filter(|format| takes(*format)).map(Self::title).collect();
        Problem::new(format!("`{option}` is for {} only", titles.join(" and "))).in_parameter(option)
    }
}

impl PartialEq for Format {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl fmt::Debug for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The extension of a file that other programs would expect to be in a format that dsm does not write.
pub(crate) fn foreign_extension(path: &Path) -> Option<String> {
    const FOREIGN: &str = "xlsx xlsm xlsb xls ods numbers doc docx odt pdf png jpg svg arrow feather orc avro h5 hdf5 \
        nc mat npy pkl rds msgpack cbor db sqlite sqlite3 duckdb sql xml html htm yaml yml toml ttl nt rdf zip tar tgz 7z zst \
        bz2 xz lz4";
    extension(path).filter(|extension| FOREIGN.split(' ').any(|foreign| foreign == extension))
}

/// Fails if a file that begins with these bytes is a database, which no format reads.
pub fn check_is_no_database(path: &Path, opening: &[u8]) -> dsm_runtime::Result<()> {
    if opening.starts_with(b"SQLite format 3\0") {
        let name = path.display();
        return Err(dsm_runtime::Error::new(format!("{name} is a database; its location is `sqlite://{name}`")));
    }
    Ok(())
}

/// The extension in lower case, looking past `.gz`.
pub(crate) fn extension(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
    Some(name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.')?.1.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_formats_share_a_name_or_an_extension() {
        assert!(Format::all().any(|format| format == Format::CSV));
        for format in Format::all() {
            assert_eq!(Format::all().filter(|other| *other == format).count(), 1, "{format:?}");
            assert_eq!(Format::named(format.name()), Some(format));
            for extension in format.0.extensions() {
                assert_eq!(Format::of_file(format!("a.{extension}.GZ").as_ref()), Some(format));
            }
        }
    }
}
