//! Finds the connection for a source or a sink: that of its account, one that a change leaves vacant, or a new one.
//!
//! Taking over a vacant connection is what carries the session, and the output that waits, over an edit of the host or the user.

use super::broker::Broker;
use super::connection::{Connection, ConnectionState, Shared};
use super::identity;
use super::route::{Route, Routes};
use super::terms::Terms;
use dsm_runtime::{Args, Context, Error, Result};
use parking_lot::Mutex;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

#[derive(Default)]
struct Endpoints(Mutex<Vec<Weak<Endpoint>>>);

#[derive(Default)]
struct Connections(Mutex<Vec<Weak<Connection>>>);

/// The broker of one source or sink, from the moment at which that is planned.
pub(super) struct Endpoint {
    pub broker: Broker,
    terms: Terms,
    planned: Instant,
    opened: OnceLock<Instant>,
}

impl Endpoint {
    pub fn plan(args: &Args<'_>, broker: Broker, terms: Terms) -> Arc<Self> {
        let endpoint = Arc::new(Self { broker, terms, planned: Instant::now(), opened: OnceLock::new() });
        let endpoints = args.services().get::<Endpoints>();
        let mut endpoints = endpoints.0.lock();
        endpoints.retain(|other| other.strong_count() > 0);
        endpoints.push(Arc::downgrade(&endpoint));
        endpoint
    }

    /// `was_here` says whether a connection has the source or sink that this one replaces. `register` runs before a new connection
    /// is tried, so that its warnings have an owner.
    pub fn join<T>(
        &self,
        context: &Context,
        was_here: impl Fn(&ConnectionState) -> bool,
        register: impl FnOnce(&mut ConnectionState) -> T,
    ) -> Result<(Member, T)> {
        self.opened.get_or_init(Instant::now);
        let peers = self.planned_with(&self.broker, context);
        if let Some(option) = peers.iter().find_map(|peer| peer.terms.clash(&self.terms)) {
            let broker = &self.broker;
            return Err(Error::new(format!(
                "the connection to {broker} can have only one {option}; a `client_id` gives an operator a connection of its own"
            )));
        }
        let connections = context.services.get::<Connections>();
        let mut connections = connections.0.lock();
        connections.retain(|connection| connection.strong_count() > 0);
        let open: Vec<Arc<Connection>> = connections.iter().filter_map(Weak::upgrade).collect();
        let mut found = open.iter().find(|connection| connection.shared.routes.lock().has_account(&self.broker));
        if found.is_none() {
            found = open.iter().find(|connection| self.may_take_over(&connection.shared, context, &was_here));
            if let Some(vacant) = found.filter(|vacant| vacant.shared.persistent) {
                identity::inherit(&self.broker, &vacant.shared.client_id, context)?;
            }
        }
        if let Some(connection) = found {
            let member = Member::new(connection.clone(), self)?;
            let place = register(&mut member.shared().state.lock());
            member.shared().work.notify_one();
            return Ok((member, place));
        }
        let terms = peers.iter().fold(Terms::default(), |terms, peer| terms.and(&peer.terms));
        let routes = Routes::new(Route::new(&self.broker)?, terms);
        let is_taken = |id: &str| open.iter().any(|connection| connection.shared.client_id == id);
        let (client_id, persistent) = identity::client_id(&self.broker, context, is_taken)?;
        let (connection, place) = Connection::start(routes, client_id, persistent, context, register)?;
        connections.push(Arc::downgrade(&connection));
        Ok((Member::new(connection, self)?, place))
    }

    fn may_take_over(&self, shared: &Shared, context: &Context, was_here: impl Fn(&ConnectionState) -> bool) -> bool {
        let route = shared.route();
        let old = &route.broker;
        let is_moving = shared.routes.lock().is_moving();
        let has_same_address = old.host == self.broker.host && old.port == self.broker.port;
        !is_moving
            && old.client_id == self.broker.client_id
            && old.share == self.broker.share
            && self.planned_with(old, context).is_empty()
            && (has_same_address || was_here(&shared.state.lock()))
    }

    /// The endpoints with that account, in the network that this one was planned for. A change plans all its operators, also those that
    /// it will keep, before it opens any. So an endpoint that was open when this one was planned belongs to the network before.
    fn planned_with(&self, account: &Broker, context: &Context) -> Vec<Arc<Self>> {
        let endpoints = context.services.get::<Endpoints>();
        let endpoints = endpoints.0.lock();
        let is_fellow = |other: &Arc<Self>| {
            other.broker.is_same_account(account) && other.opened.get().is_none_or(|opened| *opened >= self.planned)
        };
        endpoints.iter().filter_map(Weak::upgrade).filter(is_fellow).collect()
    }
}

/// A source's or a sink's hold on its connection.
pub(super) struct Member {
    connection: Arc<Connection>,
    key: u64,
}

impl Member {
    fn new(connection: Arc<Connection>, endpoint: &Endpoint) -> Result<Self> {
        let key = connection.shared.routes.lock().add(&endpoint.broker, &endpoint.terms)?;
        Ok(Self { connection, key })
    }

    pub fn shared(&self) -> &Shared {
        &self.connection.shared
    }

    /// It has no more say in the connection's address and login.
    pub fn resign(&self) {
        self.shared().routes.lock().remove(self.key);
        self.shared().work.notify_one();
    }

    /// Whether another connection passes this test.
    pub fn is_elsewhere(&self, context: &Context, test: impl Fn(&ConnectionState) -> bool) -> bool {
        let connections = context.services.get::<Connections>();
        let connections = connections.0.lock();
        let mut others = connections.iter().filter_map(Weak::upgrade);
        others.any(|other| !Arc::ptr_eq(&other, &self.connection) && test(&other.shared.state.lock()))
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.resign();
    }
}
