//! What a source reads from each record, and how.

use super::each::Each;
use super::envelope::Part;
use super::{Direction, Format, convert};
use crate::codec::FormatOptions;
use crate::codecs::csv::CsvOptions;
use crate::computed::Computed;
use crate::members::MemberReadings;
use dsm_runtime::expr::{Compiler, Declared, Selector};
use dsm_runtime::text::{self, Encoding, UTF_8};
use dsm_runtime::{Args, Kind, Parameter, Place, Problem, Schema, Type};
use jiff::tz::TimeZone;

pub(super) const EACH_APPLIES: &str = "`each` is for JSON, and for CSV with a header";

/// A place in a record.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Slot {
    /// A column, a key or a JSON pointer.
    Name(String),
    /// A column, counted from 0.
    Column(usize),
}

/// Where a field's value comes from.
#[derive(Clone, Debug)]
pub(super) enum Supply {
    Slot(usize),
    Joined(Vec<usize>),
    Envelope(Part),
    /// `ts`, when it is not declared.
    Arrival,
    /// It is worked out once the others have been read.
    Computed,
}

/// The declared fields and the options of one source, which all its decoders share.
#[derive(Clone, Debug)]
pub struct Reading {
    /// The tuples' schema.
    pub schema: Schema,
    /// The format, if the user chose one.
    pub format: Option<Format>,
    pub(super) options: FormatOptions,
    /// The encoding of text that has no byte order mark.
    pub(super) encoding: &'static Encoding,
    /// The zone of times without an offset.
    pub zone: TimeZone,
    /// The `strptime` pattern of times, if the user gave one.
    pub time_format: Option<String>,
    /// The source is on the arrival clock. A record whose `ts` is missing or unreadable is then no reject, and has
    /// [`time::MIN`](dsm_runtime::time::MIN) for it.
    pub is_live: bool,
    /// What the user is told to do when day and month cannot be told apart.
    pub(super) date_advice: &'static str,
    pub(super) header: bool,
    pub(super) each: Option<Each>,
    pub(super) slots: Vec<Slot>,
    /// One for each field of the schema.
    pub(super) supplies: Vec<Supply>,
    /// One for each field of the schema, which is empty unless the field holds records.
    pub(super) members: Vec<MemberReadings>,
    pub(super) computed: Computed,
}

impl Reading {
    /// The options of `in` that no single format owns.
    pub fn parameters() -> [Parameter; 5] {
        let encoding =
            "The encoding of text without a byte order mark, such as `\"windows-1252\"`. By default it is UTF-8.";
        let time_format = "How times are written, such as `\"%d/%m/%Y %H:%M\"`, or `\"spreadsheet\"` for day numbers.";
        let each = "Makes a tuple, with `$key` and `$value`, for every key or column that matches.";
        [
            Parameter::new("format", Format::choice(), "By default the extension decides, or else the content."),
            Parameter::new("encoding", Kind::Text, encoding),
            Parameter::new("zone", Kind::Text, "The zone of times without an offset. By default it is the package's."),
            Parameter::new("time_format", Kind::Text, time_format),
            Parameter::new("each", Kind::Text, each),
        ]
    }

    /// Reads the declaration and the options of a source that offers these `$` names.
    pub fn from_args(args: &Args<'_>, offers: &[&str]) -> Result<Self, Problem> {
        let schema = args.source_schema()?;
        let time_format = args.text("time_format").map(String::from);
        if let Some(pattern) = &time_format {
            convert::check_pattern(pattern).map_err(|problem| problem.in_parameter("time_format"))?;
        }
        let format = Format::given(args, Direction::In)?;
        let options = format.map(|format| format.0.options(args, None)).transpose()?.unwrap_or_default();
        let header = options.get::<CsvOptions>().header;
        let each = args.text("each").map(Each::new).transpose()?;
        let of_format = format.map_or(&[][..], |format| format.0.dollar_names());
        let mut all_offers = offers.to_vec();
        if args.is_given("each") {
            all_offers.extend(["key", "value"]);
        }
        all_offers.extend(of_format.iter().filter(|name| !offers.contains(name)));
        let declared = args.declared(0).unwrap_or_default();
        let plain = Self::with_offers(schema, declared, header, &all_offers)?.computing(declared, args.compiler())?;
        if each.is_some() && !(header && format.is_none_or(|format| format.0.takes_each())) {
            return Err(Problem::new(EACH_APPLIES).in_parameter("each"));
        }
        if let Some(format) = format {
            format.0.check(&plain)?;
            if !offers.contains(&"file") {
                format.check_needs_no_file()?;
            }
        }
        let encoding = encoding_named(args.text("encoding")).map_err(|problem| problem.in_parameter("encoding"))?;
        Ok(Self { format, options, each, encoding, zone: args.zone_from("zone")?, time_format, ..plain })
    }

    /// Compiles the fields and members that are computed.
    fn computing(mut self, declared: &[Declared], compiler: Compiler<'_>) -> Result<Self, Problem> {
        let places = declared.iter().map(|field| self.schema.find(&field.name)).collect::<Result<Vec<_>, _>>()?;
        let within = |at: usize, problem: Problem| problem.within(&Place::Declared(0, at));
        self.computed =
            Computed::compile(declared, compiler, &|at| places[at]).map_err(|(at, problem)| within(at, problem))?;
        for (at, field) in declared.iter().enumerate() {
            self.members[places[at]].compile(&field.members, compiler).map_err(|problem| within(at, problem))?;
        }
        Ok(self)
    }

    /// Reads these fields, which make up `schema`, with no options. `header` says whether a CSV names its columns.
    pub fn new(schema: Schema, declared: &[Declared], header: bool) -> Result<Self, Problem> {
        Self::with_offers(schema, declared, header, &["file"])
    }

    /// As [`new`](Self::new), for a source that offers these `$` names.
    pub fn with_offers(schema: Schema, declared: &[Declared], header: bool, offers: &[&str]) -> Result<Self, Problem> {
        let mut slots = Vec::new();
        let mut slot = |slot: Slot| {
            slots.iter().position(|known| *known == slot).unwrap_or_else(|| {
                slots.push(slot);
                slots.len() - 1
            })
        };
        let mut supplies = vec![Supply::Arrival; schema.fields().len()];
        let mut members = vec![MemberReadings::default(); supplies.len()];
        let numbered = declared.iter().any(|field| matches!(field.from, Selector::Column(_)));
        let mut columns = 0..;
        for (at, field) in declared.iter().enumerate() {
            let refuse = |problem: Problem| Err(problem.within(&Place::Declared(0, at)));
            if field.name == "ts" && field.ty != Type::Time {
                return refuse(Problem::new("`ts` must be a time"));
            }
            let index = schema.find(&field.name)?;
            members[index] = MemberReadings::new(field).map_err(|problem| problem.within(&Place::Declared(0, at)))?;
            supplies[index] = match &field.from {
                Selector::OwnName if header => Supply::Slot(slot(Slot::Name(field.name.clone()))),
                Selector::OwnName if !numbered => Supply::Slot(slot(Slot::Column(columns.next().unwrap_or_default()))),
                Selector::OwnName | Selector::Names(_) if !header => {
                    let problem = Problem::new(format!("with `header: false`, `{}` needs a column number", field.name));
                    return refuse(problem.hint("write `from 2` for the second column"));
                }
                Selector::Names(names) => {
                    match names.iter().map(|name| slot(Slot::Name(name.clone()))).collect::<Vec<_>>() {
                        one if one.len() == 1 => Supply::Slot(one[0]),
                        several => Supply::Joined(several),
                    }
                }
                Selector::Column(number @ 1..) => Supply::Slot(slot(Slot::Column(number - 1))),
                Selector::Special(name, index) => match Part::named(name, *index, offers) {
                    Ok(part) if field.ty == Type::Bytes => Supply::Envelope(part.as_bytes()),
                    Ok(part) => Supply::Envelope(part),
                    Err(problem) => return refuse(problem),
                },
                Selector::Computed(_) => Supply::Computed,
                Selector::Column(_) | Selector::OwnName => return refuse(Problem::new("columns are counted from 1")),
            };
        }
        Ok(Self {
            schema,
            format: None,
            options: FormatOptions::default(),
            encoding: UTF_8,
            zone: TimeZone::UTC,
            time_format: None,
            is_live: false,
            date_advice: r#"say which with `time_format`, as in `time_format: "%d/%m/%Y %H:%M"`"#,
            header,
            each: None,
            slots,
            supplies,
            members,
            computed: Computed::default(),
        })
    }

    /// Whether records carry their own `ts`.
    pub fn is_stamped(&self) -> bool {
        !matches!(self.supplies[0], Supply::Arrival)
    }

    /// The fields that hold a Kafka record's key, and are equal only where that is.
    pub fn key_fields(&self) -> Vec<String> {
        let fields = self.schema.fields().iter().zip(&self.supplies);
        let keys = fields.filter(|(field, supply)| {
            matches!(supply, Supply::Envelope(Part::RecordKey))
                && matches!(field.ty, Type::String | Type::Iri | Type::Int)
        });
        keys.map(|(field, _)| field.name.clone()).collect()
    }

    pub(super) fn reads_payload(&self) -> bool {
        self.supplies.iter().any(|supply| matches!(supply, Supply::Envelope(Part::Payload | Part::PayloadBytes)))
    }

    pub(super) fn reads_payload_bytes(&self) -> bool {
        self.supplies.iter().any(|supply| matches!(supply, Supply::Envelope(Part::PayloadBytes)))
    }

    /// The slots that `ts` is read from.
    pub(super) fn stamp_slots(&self) -> &[usize] {
        match &self.supplies[0] {
            Supply::Slot(slot) => std::slice::from_ref(slot),
            Supply::Joined(slots) => slots,
            Supply::Envelope(_) | Supply::Arrival | Supply::Computed => &[],
        }
    }
}

/// The encoding that the user has named, or else UTF-8.
pub(crate) fn encoding_named(name: Option<&str>) -> Result<&'static Encoding, Problem> {
    let Some(name) = name else { return Ok(UTF_8) };
    text::encoding_named(name).ok_or_else(|| {
        Problem::new(format!("unknown encoding `{name}`"))
            .hint(r#"encodings have names such as "windows-1252", "iso-8859-2", "utf-16le" and "shift_jis""#)
    })
}
