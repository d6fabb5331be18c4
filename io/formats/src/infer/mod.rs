//! Works out a stream's declaration from a sample. Every guess is tried with the real [`Decoder`](super::Decoder).

mod columns;
mod lists;
mod merge;
mod names;
mod rows;
mod trial;
mod types;

pub use names::FieldNames;
pub use rows::RowSample;

use super::{DecodeError, Format};
use crate::convert::check_pattern;
use crate::reading::encoding_named;
use columns::Layout;
use dsm_runtime::expr::{Declared, Selector};
use dsm_runtime::{Error, Problem, Type, Value, time};
use jiff::tz::TimeZone;
use trial::Trial;
use types::Profile;

type Result<T> = std::result::Result<T, DecodeError>;

/// The start of an input.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    /// The file or location, whose extension may show the format.
    pub name: &'a str,
    /// Its bytes, unzipped.
    pub bytes: &'a [u8],
    /// Nothing follows them.
    pub is_whole: bool,
    /// Nor does the input have any other file or message.
    pub is_all: bool,
    /// Its records are stamped as they arrive, so none of its times is `ts`.
    pub is_live: bool,
    /// What the user has said about it.
    pub settings: Settings<'a>,
}

/// Options of `in` that the user has given for a sample.
#[derive(Clone, Copy, Default)]
pub struct Settings<'a> {
    /// How times are written.
    pub time_format: Option<&'a str>,
    /// The zone of times without an offset.
    pub zone: Option<&'a str>,
    /// The encoding of text without a byte order mark.
    pub encoding: Option<&'a str>,
    /// What the user is told to do when day and month cannot be told apart, if not to give `in` a `time_format`.
    pub date_advice: Option<&'static str>,
}

/// What reads a sample.
#[derive(Debug, Default)]
pub struct Inferred {
    /// The fields, each with a few words on its values.
    pub fields: Vec<(Declared, String)>,
    /// The options that `in` needs, as mDSL writes them.
    pub options: Vec<String>,
    /// What the user should know, in sentences.
    pub notes: Vec<String>,
    /// How many records the sample holds.
    pub records: usize,
}

/// The declaration and the options that read this sample.
pub fn infer(sample: Sample<'_>) -> std::result::Result<Inferred, DecodeError> {
    let Settings { time_format, zone: zone_name, encoding: encoding_name, .. } = sample.settings;
    let invalid = |problem: Problem| DecodeError::unreadable(sample.name, Error::new(problem.to_string()));
    time_format.map(check_pattern).transpose().map_err(invalid)?;
    let encoding = encoding_named(encoding_name).map_err(invalid)?;
    let zone = match zone_name {
        Some(name) => time::zone(name).ok_or_else(|| invalid(Problem::new(format!("unknown zone `{name}`"))))?,
        None => TimeZone::UTC,
    };
    let Layout { format, header, columns, left_out, is_text } = Layout::of(sample, encoding)?;
    let trial = Trial { sample, format, header, encoding, zone };
    let mut profiles = Profile::all(&trial, columns)?;
    if !sample.is_live {
        types::choose_stamp(&trial, &mut profiles)?;
    }
    if !sample.is_live
        && time_format.is_none()
        && let Some(format) = types::numeric_date_format(&profiles)
    {
        let settings = Settings { time_format: Some(format), ..sample.settings };
        let mut inferred = infer(Sample { settings, ..sample })?;
        inferred.notes.push(format!("The times are numbers, which `time_format: \"{format}\"` reads as dates."));
        return Ok(inferred);
    }
    let mut names = FieldNames::default();
    let declare = |profile: &Profile| {
        let name = if profile.is_stamp { "ts".into() } else { names.take(&profile.column.label) };
        let from = match &profile.column.from {
            Selector::Names(names) if *names == [name.as_str()] => Selector::OwnName,
            from => from.clone(),
        };
        let (ty, members) = lists::list_type(&profile.texts, sample).unwrap_or((profile.ty, Vec::new()));
        (Declared { name, ty, from, members }, profile.summary())
    };
    let fields: Vec<_> = profiles.iter().map(declare).collect();
    let read = trial.read(&fields.iter().map(|(field, _)| field.clone()).collect::<Vec<_>>())?;
    let mut options = Vec::new();
    let mut notes = Vec::new();
    let named = Format::of_file(sample.name.as_ref());
    let needs_format =
        named.map_or([Format::SENML, Format::INFLUX, Format::P1].contains(&format), |named| named != format);
    options.extend(needs_format.then(|| format!("format: {}", format.name())));
    options.extend((!header).then(|| "header: false".into()));
    for (name, value) in [("encoding", encoding_name), ("zone", zone_name), ("time_format", time_format)] {
        options.extend(value.map(|value| format!("{name}: {}", serde_json::Value::from(value))));
    }
    if !is_text {
        notes.push("Some bytes are not valid text. Name the encoding, as in `--encoding windows-1252`.".into());
    }
    match profiles.first().filter(|profile| profile.is_stamp) {
        Some(stamp) => {
            let stamps =
                read.columns[0].iter().filter_map(|ts| if let Value::Time(ts) = ts { Some(*ts) } else { None });
            if !stamps.is_sorted() {
                options.push("sort: true".into());
                notes.push("Some records are out of order, so `sort: true` puts them in order of `ts`.".into());
            }
            if zone_name.is_none() && stamp.is_local_time(time_format) {
                notes
                    .push("The times have no offset, and are read as UTC. For local time, add: zone \"local\";".into());
            }
        }
        None if sample.is_live => {}
        None => notes
            .push("No column holds a time, so `ts` is the time of reading. See `--time-format` and `--zone`.".into()),
    }
    notes.extend(profiles.iter().zip(&fields).filter_map(|(profile, (field, _))| profile.surprise(&field.name)));
    notes.extend((left_out > 0).then(|| format!("{left_out} more columns are left out.")));
    if let Some(first) = read.first_fault {
        notes.push(format!("{} of the records cannot be read whole. The first is {first}", read.faults));
    }
    match read.columns.first().map_or(0, Vec::len) {
        0 => Err(no_records(sample)),
        records => Ok(Inferred { fields, options, notes, records }),
    }
}

fn no_records(sample: Sample<'_>) -> DecodeError {
    DecodeError::unreadable(sample.name, Error::new("there are no records to learn from"))
}

/// A field with a name that no other has.
fn numbered(index: usize, ty: Type, from: &Selector) -> Declared {
    Declared { name: format!("f{index}"), ty, from: from.clone(), members: Vec::new() }
}
