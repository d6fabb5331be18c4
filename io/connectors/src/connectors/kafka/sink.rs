//! Writes tuples to a topic.

use super::client::RECORD_LIMIT;
use super::cluster::Cluster;
use super::options::OutputOptions;
use super::topic_writer::TopicWriter;
use super::{TopicUsage, TopicUse};
use crate::message::{Addressing, MessageEncoder};
use dsm_runtime::expr::Expr;
use dsm_runtime::tuple::{Batch, Origin, Reader};
use dsm_runtime::{Args, Context, Plan, Problem, Reporter, Result, Sink, SinkStart, Value};

pub(super) fn plan(args: &Args<'_>, options: OutputOptions) -> Result<Plan, Problem> {
    let OutputOptions { cluster, topic, key } = options;
    let key = key.map(|key| (Reader::first(args.input(), key.reach()), key));
    let encoder = MessageEncoder::from_args(args, "", Addressing::Url)?;
    let writes = Some(topic.clone());
    let used = TopicUse { cluster: cluster.clone(), reads: None, writes, key_fields: Vec::new(), ends: false };
    args.services().get::<TopicUsage>().note(args.name(), used);
    Ok(Plan::sink(Publisher { cluster, topic, key, encoder, open: None }).stateless())
}

struct Publisher {
    cluster: Cluster,
    topic: String,
    key: Option<(Reader, Expr)>,
    encoder: MessageEncoder,
    open: Option<(TopicWriter, Reporter)>,
}

impl Publisher {
    fn writer(&self) -> Option<&TopicWriter> {
        self.open.as_ref().map(|(writer, _)| writer)
    }
}

impl Sink for Publisher {
    fn blocks(&self) -> bool {
        false
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        self.open = Some((TopicWriter::open(&self.cluster, &self.topic, context)?, context.reporter.clone()));
        Ok(())
    }

    fn start(&mut self, start: SinkStart<'_>) -> Result<()> {
        self.writer().map_or(Ok(()), |writer| writer.start(start))
    }

    fn ready(&mut self) -> bool {
        self.writer().is_none_or(TopicWriter::has_room)
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        let Some((writer, reporter)) = &self.open else { return Ok(()) };
        for tuple in batch.iter() {
            let Some(message) = self.encoder.make(tuple, reporter)? else { continue };
            let key = self.key.as_mut().and_then(|(reader, key)| match key.eval(&reader.read(tuple)) {
                Value::Null => None,
                value => Some(value.to_string()),
            });
            if key.as_ref().map_or(0, String::len) + message.payload.len() <= RECORD_LIMIT {
                writer.push(tuple.ts(), key.as_deref(), message.payload);
                continue;
            }
            let raw = String::from_utf8_lossy(message.payload).into();
            let reason = format!("not sent: the record is larger than {RECORD_LIMIT} bytes");
            reporter.reject(&Origin { source: reporter.name().into(), line: None, raw }, &reason)?;
        }
        writer.check()
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn prepare(&mut self) -> Result<Vec<u8>> {
        self.writer().map_or(Ok(Vec::new()), TopicWriter::prepare)
    }

    fn commit(&mut self) -> Result<()> {
        self.writer().inspect(|writer| writer.commit());
        Ok(())
    }

    fn dismiss(&mut self) -> bool {
        self.open.as_mut().is_some_and(|(writer, _)| writer.dismiss())
    }

    fn close(&mut self) -> Result<()> {
        self.open.take().map_or(Ok(()), |(writer, _)| writer.close())
    }
}
