//! A plugin's sink. It may block, so the engine gives it a thread.

use super::instance::{Event, Instance};
use crate::tuple::Batch;
use crate::{Context, Reporter, Result, Sink, SinkStart};
use dsm_plugin::abi;
use std::path::PathBuf;

pub(super) struct PluginSink {
    instance: Instance,
    position: Vec<u8>,
    /// None until it is open.
    reporter: Option<Reporter>,
}

impl PluginSink {
    pub fn new(instance: Instance) -> Self {
        Self { instance, position: Vec::new(), reporter: None }
    }

    fn call(&mut self, event: Event<'_>) -> Result<()> {
        let Some(reporter) = &self.reporter else { return Ok(()) };
        if let Some(position) = self.instance.call(event, 0, &self.position)?.settle(reporter)? {
            self.position = position;
        }
        Ok(())
    }
}

impl Sink for PluginSink {
    fn file(&self) -> Option<PathBuf> {
        self.instance.paths(abi::DESTINATION).next()
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        self.reporter = Some(context.reporter.clone());
        self.call(Event::Open)
    }

    fn start(&mut self, start: SinkStart<'_>) -> Result<()> {
        let how = match start {
            SinkStart::Fresh => abi::FRESH,
            SinkStart::Continue => abi::CONTINUE,
            SinkStart::Recover(position) => {
                self.position = position.into();
                abi::RECOVER
            }
        };
        self.call(Event::Start(how))
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        let mut documents = Vec::with_capacity(batch.bytes().len());
        batch.iter().for_each(|tuple| tuple.export(&mut documents));
        self.call(Event::Input(0, &documents))
    }

    fn flush(&mut self) -> Result<()> {
        self.call(Event::Flush { durable: false })
    }

    fn prepare(&mut self) -> Result<Vec<u8>> {
        self.call(Event::Flush { durable: true }).map(|()| self.position.clone())
    }

    fn close(&mut self) -> Result<()> {
        self.flush()?;
        self.call(Event::Finish)
    }
}
