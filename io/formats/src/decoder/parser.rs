//! The parser that a decoder has chosen, and how a checkpoint holds it.

use crate::codec::RecordParser;
use crate::codecs::{bson::Bson, csv::Csv, json::Json};
use crate::{Format, Reading};
use dsm_runtime::{Error, Result};
use serde::{Deserialize, Serialize};

/// The formats that can be told by their content are called directly. Any other is [`Dynamic`](Self::Dynamic).
pub(crate) enum Parser {
    Unknown,
    Csv(Csv),
    Json(Json),
    Bson(Bson),
    /// A message that is one value.
    Bare {
        is_read: bool,
    },
    Dynamic(Format, Box<dyn RecordParser>),
    /// The caller gives it rows.
    Rows,
}

/// Checkpoints hold the number of the variant, so the order must not change.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum SavedParser {
    Unknown,
    Csv(Csv),
    Json(Json),
    Bson(Bson),
    /// How version 0.1 saved `text` and `influx`.
    Lines {
        is_influx: bool,
        seen: usize,
        discarding: bool,
    },
    Bare {
        is_read: bool,
    },
    Dynamic {
        format: String,
        saved: Vec<u8>,
    },
}

impl Parser {
    pub fn dynamic(format: Format, parser: impl RecordParser + 'static) -> Self {
        Self::Dynamic(format, Box::new(parser))
    }

    pub(super) fn save(&self) -> SavedParser {
        match self {
            Self::Unknown | Self::Rows => SavedParser::Unknown,
            Self::Csv(csv) => SavedParser::Csv(csv.clone()),
            Self::Json(json) => SavedParser::Json(json.clone()),
            Self::Bson(bson) => SavedParser::Bson(bson.clone()),
            Self::Bare { is_read } => SavedParser::Bare { is_read: *is_read },
            Self::Dynamic(format, parser) => {
                SavedParser::Dynamic { format: format.name().into(), saved: parser.save() }
            }
        }
    }
}

impl SavedParser {
    pub fn restore(self, reading: &Reading) -> Result<Parser> {
        match self {
            Self::Unknown => Ok(Parser::Unknown),
            Self::Csv(csv) => Ok(Parser::Csv(csv)),
            Self::Json(json) => json.rebound(reading).map(Parser::Json),
            Self::Bson(mut bson) => bson.bind(reading).map(|()| Parser::Bson(bson)),
            Self::Bare { is_read } => Ok(Parser::Bare { is_read }),
            Self::Lines { is_influx, seen, discarding } => {
                let format = if is_influx { Format::INFLUX } else { Format::TEXT };
                restore_dynamic(format, &postcard::to_stdvec(&(seen, discarding))?, reading)
            }
            Self::Dynamic { format, saved } => {
                let unknown =
                    || Error::new(format!("the saved state is for the format `{format}`, which this build lacks"));
                restore_dynamic(Format::named(&format).ok_or_else(unknown)?, &saved, reading)
            }
        }
    }
}

fn restore_dynamic(format: Format, saved: &[u8], reading: &Reading) -> Result<Parser> {
    let mut parser = format.0.parser(reading)?;
    if let Parser::Dynamic(_, parser) = &mut parser {
        parser.restore(saved)?;
    }
    Ok(parser)
}

#[cfg(test)]
mod tests {
    use super::*;
    use dsm_runtime::Schema;

    #[test]
    fn a_line_parser_that_the_first_release_saved_is_read() {
        let reading = Reading::new(Schema::new([]).unwrap(), &[], true).unwrap();
        for (bytes, expected) in [([4, 1, 7, 1], Format::INFLUX), ([4, 0, 7, 1], Format::TEXT)] {
            let saved: SavedParser = postcard::from_bytes(&bytes).unwrap();
            let Parser::Dynamic(format, parser) = saved.restore(&reading).unwrap() else { panic!("no line parser") };
            assert_eq!(format, expected);
            assert_eq!(parser.save(), [7, 1]);
        }
    }
}
