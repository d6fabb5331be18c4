//! Reads the declared fields of a reply, and adds them to the tuple that asked.

use crate::message::{Incoming, MessageDecoder, Record};
use dsm_formats::Reading;
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Args, Output, Place, Problem, Result, Schema};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// What became of a request.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Answer {
    /// The tuples of the reply's records, which have only the declared fields.
    Records(Vec<Vec<u8>>),
    Unknown,
}

pub(super) struct ReplyReader {
    input: Schema,
    declared: Schema,
    pub output: Schema,
    decoder: MessageDecoder,
}

impl ReplyReader {
    pub fn from_args(args: &Args<'_>) -> Result<Self, Problem> {
        let input = args.input().clone();
        let fields = args.declared(0).ok_or_else(|| {
            Problem::new("`fetch` needs the fields of the reply")
                .hint("declare them, as in `stream reply { float price; }`, and write `reply s = fetch(…);`")
        })?;
        if let Some(at) = fields.iter().position(|field| input.index_of(&field.name).is_some()) {
            let name = &fields[at].name;
            let hint = format!("declare only what the reply adds; `from \"{name}\"` reads it under another name");
            return Err(Problem::new(format!("the input already has `{name}`"))
                .hint(hint)
                .within(&Place::Declared(0, at)));
        }
        let spanless_fields: Vec<_> = fields.iter().map(|field| field.without_spans()).collect();
        let selectors: Vec<_> = spanless_fields.iter().map(|field| (&field.from, &field.members)).collect();
        args.depends_on(format!("{selectors:?}"));
        let reading = Arc::new(Reading::from_args(args, &["payload"])?);
        let declared = reading.schema.clone();
        let output = Schema::new(input.payload().iter().chain(declared.payload()).cloned())?;
        let decoder = MessageDecoder::new(&reading, args.text("location").unwrap_or(args.name()));
        Ok(Self { input, declared, output, decoder })
    }

    /// Reports what cannot be read. A reply with nothing that can be is unknown.
    pub fn read(&mut self, payload: &[u8], out: &Output) -> Result<Answer> {
        let reporter = out.reporter();
        let mut records = Vec::new();
        self.decoder.arrived(out.now());
        let counts = self.decoder.records(Incoming { payload, ..Incoming::default() }, |record, origin| {
            match record {
                Record::Tuple(tuple) => records.push(tuple.bytes().to_vec()),
                Record::Fault(reason) => reporter.reject(&origin(), reason)?,
                Record::Warning(warning) => reporter.warn("doubtful", || warning.into()),
            }
            Ok(())
        })?;
        self.decoder.note_keys(&counts, reporter);
        Ok(if counts.tuples == 0 && counts.rejects > 0 { Answer::Unknown } else { Answer::Records(records) })
    }

    /// Whether an answer that was stored has the declared fields.
    pub fn fits(&self, answer: &Answer) -> bool {
        let Answer::Records(records) = answer else { return true };
        records.iter().all(|record| Tuple::checked(record, &self.declared).is_ok())
    }

    /// Reports why a tuple has no answer.
    pub fn give_up(&self, tuple: Tuple<'_>, reason: &str, out: &Output) -> Result<Answer> {
        out.reject(tuple, &self.input, reason).map(|()| Answer::Unknown)
    }

    /// Emits the tuple once for each record, or once with nulls if there is none.
    pub fn emit(&self, tuple: Tuple<'_>, answer: &Answer, out: &mut Output) {
        match answer {
            Answer::Unknown => {
                let mut writer = out.emit(0);
                self.declared.payload().iter().fold(writer.extend(tuple, &self.input), |writer, _| writer.unknown());
            }
            Answer::Records(records) if records.is_empty() => {
                out.emit(0).extend(tuple, &self.input);
            }
            Answer::Records(records) => {
                for record in records {
                    out.emit(0).extend(tuple, &self.input).extend(Tuple::new(record), &self.declared);
                }
            }
        }
    }
}
