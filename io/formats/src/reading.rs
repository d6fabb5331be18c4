//! What a source reads from each record, and how.

use super::each::Each;
use super::envelope::Part;
use super::{Format, convert, separator};
use dsm_runtime::expr::{Declared, Selector};
use dsm_runtime::{Args, Place, Problem, Schema, Type};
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
}

/// The declared fields and the options of one source, which all its decoders share.
#[derive(Clone, Debug)]
pub struct Reading {
    /// The tuples' schema.
    pub schema: Schema,
    /// The format, if the user chose one.
    pub format: Option<Format>,
    /// The separator of CSV cells, if the user chose one.
    pub separator: Option<u8>,
    /// The zone of times without an offset.
    pub zone: TimeZone,
    /// The `strptime` pattern of times, if the user gave one.
    pub time_format: Option<String>,
    /// What the user is told to do when day and month cannot be told apart.
    pub(super) date_advice: &'static str,
    pub(super) header: bool,
    pub(super) each: Option<Each>,
    pub(super) slots: Vec<Slot>,
    /// One for each field of the schema.
    pub(super) supplies: Vec<Supply>,
}

impl Reading {
    /// The `$` names of a file or a stream of bytes.
    pub const FILE: &[&str] = &["file"];
    /// The `$` names of a datagram or a request.
    pub const MESSAGE: &[&str] = &["payload"];
    /// The `$` names of an MQTT message.
    pub const MQTT: &[&str] = &["topic", "payload", "retained"];
    /// The `$` names of a Kafka record.
    pub const KAFKA: &[&str] = &["key", "record_key", "topic", "payload"];
    /// The `$` names of a source whose kind is not known.
    pub const ANY: &[&str] = &["file", "topic", "payload", "retained", "key", "record_key"];

    /// Reads the declaration and the options of a source that offers [`FILE`](Self::FILE).
    pub fn from_args(args: &Args<'_>) -> Result<Self, Problem> {
        Self::offering(args, Self::FILE)
    }

    /// Reads the declaration and the options of a source that offers these `$` names.
    pub fn offering(args: &Args<'_>, offers: &[&str]) -> Result<Self, Problem> {
        let (schema, declared) = (args.source_schema()?, args.declared(0).unwrap_or_default());
        let time_format = args.text("time_format").map(String::from);
        if let Some(pattern) = &time_format {
            convert::check_pattern(pattern).map_err(|problem| problem.in_parameter("time_format"))?;
        }
        let header = args.flag("header") || !args.is_given("header");
        let (format, each) = (Format::given(args)?, args.text("each").map(Each::new).transpose()?);
        let mut offers = offers.to_vec();
        offers.extend(args.is_given("each").then_some(["key", "value"]).into_iter().flatten());
        offers.extend((format == Some(Format::Text) && !offers.contains(&"payload")).then_some("payload"));
        let plain = Self::with_offers(schema, declared, header, &offers)?;
        if each.is_some() && !(header && matches!(format, None | Some(Format::Csv | Format::Json))) {
            return Err(Problem::new(EACH_APPLIES).in_parameter("each"));
        }
        if format == Some(Format::Text) && plain.slots.len() > 1 {
            let problem = Problem::new("a line of `text` is one value, but several fields are declared");
            return Err(problem.in_parameter("format"));
        }
        Ok(Self { format, each, separator: separator(args)?, zone: args.zone_from("zone")?, time_format, ..plain })
    }

    /// Reads these fields, which make up `schema`, with no options. `header` says whether a CSV names its columns.
    pub fn new(schema: Schema, declared: &[Declared], header: bool) -> Result<Self, Problem> {
        Self::with_offers(schema, declared, header, Self::FILE)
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
        let numbered = declared.iter().any(|field| matches!(field.from, Selector::Column(_)));
        let mut columns = 0..;
        for (at, field) in declared.iter().enumerate() {
            let refuse = |problem: Problem| Err(problem.within(&Place::Declared(0, at)));
            if field.name == "ts" && field.ty != Type::Time {
                return refuse(Problem::new("`ts` must be a time"));
            }
            supplies[schema.find(&field.name)?] = match &field.from {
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
                    Ok(part) => Supply::Envelope(part),
                    Err(problem) => return refuse(problem),
                },
                Selector::Column(_) | Selector::OwnName => return refuse(Problem::new("columns are counted from 1")),
            };
        }
        Ok(Self {
            schema,
            format: None,
            separator: None,
            zone: TimeZone::UTC,
            time_format: None,
            date_advice: r#"say which with `time_format`, as in `time_format: "%d/%m/%Y %H:%M"`"#,
            header,
            each: None,
            slots,
            supplies,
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
        self.supplies.iter().any(|supply| matches!(supply, Supply::Envelope(Part::Payload)))
    }

    /// The slots that `ts` is read from.
    pub(super) fn stamp_slots(&self) -> &[usize] {
        match &self.supplies[0] {
            Supply::Slot(slot) => std::slice::from_ref(slot),
            Supply::Joined(slots) => slots,
            Supply::Envelope(_) | Supply::Arrival => &[],
        }
    }
}
