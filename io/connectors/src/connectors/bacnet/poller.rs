//! Reads all the points of a source, and keeps them up to date between polls.

use super::options::DeviceOptions;
use super::point::{BacnetPoint, Reference, has_bit};
use super::session::{Property, Refusal, Session};
use super::subscriptions::{News, Subscriptions};
use crate::device::{Answer, Outage, Poller, Polls};
use bacnet_types::enums::{ErrorCode, PropertyIdentifier};
use dsm_runtime::Value;
use std::collections::HashMap;
use std::time::Duration;

/// The place of `fault` among an object's status flags.
const FAULT_BIT: usize = 1;

pub(super) struct BacnetPoller {
    options: DeviceOptions,
    points: Vec<BacnetPoint>,
    /// What a poll reads: each point's property, and the flags of each present value.
    references: Vec<Reference>,
    /// That of the subscriptions, if there are to be any.
    lifetime: Option<Duration>,
    /// The last that is known of each reference.
    properties: HashMap<Reference, Property>,
}

impl Poller for BacnetPoller {
    /// A device that was away may have restarted or been replaced, so each outage ends the session.
    async fn run(mut self, mut polls: Polls) {
        loop {
            polls.schedule.due().await;
            let Err(outage) = self.serve(&mut polls).await;
            polls.finish(Err(outage)).await;
        }
    }
}

impl BacnetPoller {
    pub fn new(options: DeviceOptions, points: &[BacnetPoint], lifetime: Option<Duration>) -> Self {
        let mut references = Vec::new();
        for reference in
            points.iter().flat_map(|point| [Some(point.reference), point.reference.status_flags()]).flatten()
        {
            if !references.contains(&reference) {
                references.push(reference);
            }
        }
        Self { options, points: points.into(), references, lifetime, properties: HashMap::new() }
    }

    async fn serve(&mut self, polls: &mut Polls) -> Result<std::convert::Infallible, Outage> {
        let mut session = Session::open(&self.options).await?;
        self.poll(&mut session, polls).await?;
        let watched = if self.lifetime.is_some() { &self.references[..] } else { &[] };
        let mut subscriptions = Subscriptions::new(&session, watched, self.lifetime.unwrap_or_default());
        loop {
            let news = tokio::select! {
                () = polls.schedule.due() => None,
                news = subscriptions.next() => Some(news),
            };
            match news {
                None | Some(News::Missed) => self.poll(&mut session, polls).await?,
                Some(News::Due(position)) => subscriptions.renew(position, &polls.reporter).await?,
                Some(News::Changed(changes)) if self.would_end_a_fault(&changes) => {
                    self.poll(&mut session, polls).await?
                }
                Some(News::Changed(changes)) => self.take_in(changes, polls).await,
            }
        }
    }

    async fn poll(&mut self, session: &mut Session, polls: &mut Polls) -> Result<(), Outage> {
        let properties = session.read_all(&self.references).await?;
        self.properties = self.references.iter().copied().zip(properties).collect();
        polls.finish(Ok(self.answers())).await;
        Ok(())
    }

    /// Some devices notify with the flags that they had when the subscription was made, so only a poll can end a fault.
    fn would_end_a_fault(&self, changes: &[(Reference, Property)]) -> bool {
        let shows_fault = |flags: &Property| flags.as_ref().is_ok_and(|flags| has_bit(flags, FAULT_BIT));
        let mut flags = changes.iter().filter(|(reference, _)| reference.property == PropertyIdentifier::STATUS_FLAGS);
        flags.any(|(reference, new)| self.properties.get(reference).is_some_and(shows_fault) && !shows_fault(new))
    }

    /// A device repeats its values at each renewal, and that gives no tuple.
    async fn take_in(&mut self, changes: Vec<(Reference, Property)>, polls: &mut Polls) {
        let before = self.answers();
        for (reference, property) in changes {
            self.properties.entry(reference).and_modify(|known| *known = property);
        }
        let after = self.answers();
        if after != before {
            polls.tell(after).await;
        }
    }

    fn answers(&self) -> Vec<Answer> {
        self.points.iter().map(|point| self.answer(point)).collect()
    }

    fn answer(&self, point: &BacnetPoint) -> Answer {
        let value = self.properties[&point.reference].as_ref().map_err(Refusal::to_string)?;
        match point.reference.status_flags().map(|flags| &self.properties[&flags]) {
            Some(Ok(flags)) if has_bit(flags, FAULT_BIT) => Ok(Value::Null),
            None | Some(Ok(_) | Err(Refusal::Error(ErrorCode::UNKNOWN_PROPERTY))) => point.answer(value),
            Some(Err(refusal)) => Err(format!("its status flags cannot be read: {refusal}")),
        }
    }
}
