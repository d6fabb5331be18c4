//! Subscriptions to changes of value, and their renewal.

use super::point::Reference;
use super::session::{Property, Refusal, Session, decode, sorted};
use crate::device::Outage;
use bacnet_client::client::{BACnetClient, ReceivedCOVNotification};
use bacnet_transport::bip::BipTransport;
use bacnet_types::enums::PropertyIdentifier;
use bacnet_types::primitives::ObjectIdentifier;
use dsm_runtime::Reporter;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::broadcast::{Receiver, error::RecvError};
use tokio::time::{Instant, sleep_until};

/// Each source has a port of its own, and that is how a device tells subscribers apart.
const PROCESS: u32 = 1;

struct Subscription {
    object: ObjectIdentifier,
    renew_at: Instant,
    /// Why the device did not take it last time.
    refusal: Option<Refusal>,
}

/// What [`Subscriptions::next`] has waited for.
pub(super) enum News {
    Changed(Vec<(Reference, Property)>),
    /// Notifications came faster than they were read.
    Missed,
    /// The subscription at this position is to be made or renewed.
    Due(usize),
}

/// Those of one session. Dropping them cancels them, since a small device has room for few.
pub(super) struct Subscriptions {
    client: Arc<BACnetClient<BipTransport>>,
    address: [u8; 6],
    lifetime: Duration,
    all: Vec<Subscription>,
    notifications: Receiver<ReceivedCOVNotification>,
}

impl Subscriptions {
    /// One for each object whose present value is among the references. All are due at once.
    pub fn new(session: &Session, references: &[Reference], lifetime: Duration) -> Self {
        let values = references.iter().filter(|reference| reference.property == PropertyIdentifier::PRESENT_VALUE);
        let subscription = |it: &Reference| Subscription { object: it.object, renew_at: Instant::now(), refusal: None };
        Self {
            client: session.client.clone(),
            address: session.address,
            lifetime: Duration::from_secs(lifetime.as_secs()),
            all: values.map(subscription).collect(),
            notifications: session.client.cov_notifications(),
        }
    }

    /// It can be cancelled, as in `select!`.
    pub async fn next(&mut self) -> News {
        let soonest = self.all.iter().enumerate().min_by_key(|(_, subscription)| subscription.renew_at);
        let Some((position, renew_at)) = soonest.map(|(position, it)| (position, it.renew_at)) else {
            return std::future::pending().await;
        };
        loop {
            tokio::select! {
                received = self.notifications.recv() => match received {
                    Ok(received) if received.source_mac[..] == self.address && received.source_network.is_none() => {
                        return News::Changed(changes(&received));
                    }
                    Ok(_) => {}
                    Err(RecvError::Lagged(_)) => return News::Missed,
                    Err(RecvError::Closed) => return std::future::pending().await,
                },
                () = sleep_until(renew_at) => return News::Due(position),
            }
        }
    }

    /// An object that the device refuses is still polled, and is asked for again at its next renewal.
    pub async fn renew(&mut self, position: usize, reporter: &Reporter) -> Result<(), Outage> {
        let subscription = &mut self.all[position];
        let seconds = Some(self.lifetime.as_secs() as u32);
        let outcome = self.client.subscribe_cov(&self.address, PROCESS, subscription.object, true, seconds).await;
        let refusal = sorted(outcome)?.err();
        if let Some(refusal) = refusal.as_ref().filter(|_| refusal != subscription.refusal) {
            let point = Reference::new(subscription.object, PropertyIdentifier::PRESENT_VALUE);
            reporter.warn("not subscribed", || {
                format!("{point} is only polled, since it takes no subscription: {refusal}")
            });
        }
        subscription.refusal = refusal;
        subscription.renew_at = Instant::now() + self.lifetime / 2;
        Ok(())
    }
}

fn changes(received: &ReceivedCOVNotification) -> Vec<(Reference, Property)> {
    let object = received.notification.monitored_object_identifier;
    let values = received.notification.list_of_values.iter();
    values
        .map(|it| {
            (Reference { object, property: it.property_identifier, index: it.property_array_index }, decode(&it.value))
        })
        .collect()
}

impl Drop for Subscriptions {
    fn drop(&mut self) {
        let Ok(thread) = tokio::runtime::Handle::try_current() else { return };
        let client = self.client.clone();
        let address = self.address;
        let taken = std::mem::take(&mut self.all).into_iter().filter(|subscription| subscription.refusal.is_none());
        thread.spawn(async move {
            for Subscription { object, .. } in taken {
                if sorted(client.unsubscribe_cov(&address, PROCESS, object).await).is_err() {
                    return;
                }
            }
        });
    }
}
