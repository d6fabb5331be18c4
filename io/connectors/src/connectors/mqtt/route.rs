//! The address and login that a connection uses. An edit can change them while the session goes on.

use super::broker::Broker;
use super::dialer::Dialer;
use super::terms::Terms;
use dsm_runtime::Result;
use std::collections::BTreeMap;
use std::sync::Arc;

pub(super) struct Route {
    pub broker: Broker,
    pub dialer: Dialer,
}

impl Route {
    pub fn new(broker: &Broker) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { broker: broker.clone(), dialer: Dialer::new(broker)? }))
    }
}

/// What each source and sink of a connection asks for. The oldest decides, so a change has no effect until it has taken away the
/// old ones, and none if it is refused.
pub(super) struct Routes {
    current: Arc<Route>,
    members: BTreeMap<u64, Arc<Route>>,
    last_member: u64,
    /// Each member's own terms.
    terms: BTreeMap<u64, Terms>,
    /// Those of all that the first change planned, so that the first login need not be repeated for each that joins.
    planned: Terms,
    /// All of those together. Each read of the socket asks for them.
    combined: Terms,
}

impl Routes {
    pub fn new(first: Arc<Route>, planned: Terms) -> Self {
        let combined = planned.clone();
        Self { current: first, members: BTreeMap::new(), last_member: 0, terms: BTreeMap::new(), planned, combined }
    }

    /// All that the members ask for. Where two differ, the newer has its way.
    pub fn terms(&self) -> Terms {
        self.combined.clone()
    }

    pub fn current(&self) -> Arc<Route> {
        self.current.clone()
    }

    fn all(&self) -> impl Iterator<Item = &Arc<Route>> {
        self.members.values().chain([&self.current])
    }

    /// Whether it has this account, or is about to.
    pub fn has_account(&self, broker: &Broker) -> bool {
        self.all().any(|route| route.broker.is_same_account(broker))
    }

    /// Whether a change is giving it another account.
    pub fn is_moving(&self) -> bool {
        self.all().any(|route| !route.broker.is_same_account(&self.current.broker))
    }

    /// Gives the new member's key.
    pub fn add(&mut self, broker: &Broker, terms: &Terms) -> Result<u64> {
        let known = self.all().find(|route| route.broker == *broker).cloned();
        let route = known.map_or_else(|| Route::new(broker), Ok)?;
        self.last_member += 1;
        self.members.insert(self.last_member, route);
        self.terms.insert(self.last_member, terms.clone());
        self.choose();
        Ok(self.last_member)
    }

    pub fn remove(&mut self, member: u64) {
        self.members.remove(&member);
        // The last member's hold for what it still has to deliver.
        let terms = self.terms.remove(&member).filter(|_| self.members.is_empty());
        if terms.is_some() || !self.members.is_empty() {
            self.planned = terms.unwrap_or_default();
        }
        self.choose();
    }

    fn choose(&mut self) {
        self.combined = self.terms.values().fold(self.planned.clone(), Terms::and);
        if let Some(oldest) = self.members.values().next() {
            self.current = oldest.clone();
        }
    }
}
