//! Writes tuples to a topic.

use super::client::RECORD_LIMIT;
use super::cluster::Cluster;
use super::outlet::Outlet;
use super::{Survey, Use};
use crate::location::Url;
use crate::message::{Addressing, Maker};
use dsm_runtime::expr::Expr;
use dsm_runtime::tuple::{Batch, Origin, Reader};
use dsm_runtime::{Args, Context, Plan, Problem, Reporter, Result, Sink, SinkStart, Value};

pub fn plan(args: &Args<'_>, url: &Url) -> Result<Plan, Problem> {
    let cluster = Cluster::from_args(args, url)?;
    let key = args.snippet("key").map(|key| args.compile(key, None, &mut args.input())).transpose()?;
    let key = key.map(|key| (Reader::first(args.input(), key.reach()), key));
    let maker = Maker::from_args(args, "", Addressing::Url)?;
    let writes = Some(url.path.clone());
    let used = Use { cluster: cluster.clone(), reads: None, writes, key_fields: Vec::new(), ends: false };
    args.services().get::<Survey>().note(args.name(), used);
    Ok(Plan::sink(Publisher { cluster, topic: url.path.clone(), key, maker, open: None }))
}

struct Publisher {
    cluster: Cluster,
    topic: String,
    key: Option<(Reader, Expr)>,
    maker: Maker,
    open: Option<(Outlet, Reporter)>,
}

impl Publisher {
    fn outlet(&self) -> Option<&Outlet> {
        self.open.as_ref().map(|(outlet, _)| outlet)
    }
}

impl Sink for Publisher {
    fn blocks(&self) -> bool {
        false
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        self.open = Some((Outlet::open(&self.cluster, &self.topic, context)?, context.reporter.clone()));
        Ok(())
    }

    fn start(&mut self, start: SinkStart<'_>) -> Result<()> {
        self.outlet().map_or(Ok(()), |outlet| outlet.start(start))
    }

    fn ready(&mut self) -> bool {
        self.outlet().is_none_or(Outlet::has_room)
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        let Some((outlet, reporter)) = &self.open else { return Ok(()) };
        for tuple in batch.iter() {
            let Some(message) = self.maker.make(tuple, reporter)? else { continue };
            let key = self.key.as_mut().and_then(|(reader, key)| match key.eval(&reader.read(tuple)) {
                Value::Null => None,
                value => Some(value.to_string()),
            });
            if key.as_ref().map_or(0, String::len) + message.payload.len() <= RECORD_LIMIT {
                outlet.push(tuple.ts(), key.as_deref(), message.payload);
                continue;
            }
            let raw = String::from_utf8_lossy(message.payload).into();
            let reason = format!("not sent: the record is larger than {RECORD_LIMIT} bytes");
            reporter.reject(&Origin { source: reporter.name().into(), line: None, raw }, &reason)?;
        }
        outlet.check()
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn prepare(&mut self) -> Result<Vec<u8>> {
        self.outlet().map_or(Ok(Vec::new()), Outlet::prepare)
    }

    fn commit(&mut self) -> Result<()> {
        self.outlet().inspect(|outlet| outlet.commit());
        Ok(())
    }

    fn dismiss(&mut self) -> bool {
        self.open.as_mut().is_some_and(|(outlet, _)| outlet.dismiss())
    }

    fn close(&mut self) -> Result<()> {
        self.open.take().map_or(Ok(()), |(outlet, _)| outlet.close())
    }
}
