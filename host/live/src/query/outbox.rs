//! The sink at the end of a query, and the rows that wait there for its reader.

use dsm_runtime::tuple::Batch;
use dsm_runtime::{Context, Declaration, GUEST, Kind, OperatorSpec, Parameter, Plan, Result, Sink, SinkStart, Waker};
use parking_lot::{Condvar, Mutex};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

/// The bytes of rows at which a query that can wait does so.
const AHEAD: usize = 256 << 10;
/// The bytes of rows at which any other is given up.
pub const MAX_WAITING: usize = 16 << 20;

/// An operator is plain data, so it names its outbox by a number.
static OPEN: Mutex<BTreeMap<i64, Weak<Outbox>>> = Mutex::new(BTreeMap::new());
static NEXT: AtomicI64 = AtomicI64::new(1);

/// It is for the managers that serve queries, and no part of the language.
pub fn declare() -> Declaration {
    let plan = |args: &dsm_runtime::Args<'_>| {
        let open = args.int("client").and_then(|number| OPEN.lock().get(&number).cloned());
        Ok(Plan::sink(ReplySink(open.unwrap_or_default())))
    };
    Declaration::new("reply", "Hands a query's rows to its client. `dsm query` adds it.", plan)
        .with(Parameter::new("client", Kind::Int, "The query's number.").required())
}

/// What has come since the reader last looked.
#[derive(Default)]
pub struct News {
    /// Tuples, end to end.
    pub rows: Vec<u8>,
    pub warnings: Vec<String>,
    /// No row follows.
    pub ended: bool,
    /// The rows after these were dropped.
    pub overflowed: bool,
}

#[derive(Default)]
struct Contents {
    news: News,
    /// Waiting for the reader holds up nothing but the query.
    can_wait: bool,
    waker: Option<Waker>,
}

pub struct Outbox {
    pub number: i64,
    contents: Mutex<Contents>,
    changed: Condvar,
}

impl Outbox {
    pub fn new() -> Arc<Self> {
        let number = NEXT.fetch_add(1, Relaxed);
        let mut open = OPEN.lock();
        let this = Arc::new(Self { number, contents: Mutex::default(), changed: Condvar::new() });
        open.retain(|_, outbox| outbox.strong_count() > 0);
        open.insert(number, Arc::downgrade(&this));
        this
    }

    /// What the names of its query's operators start with.
    pub fn prefix(&self) -> String {
        format!("{GUEST}{}.", self.number)
    }

    /// The sink that fills it from this operator.
    pub fn sink(&self, input: &str) -> OperatorSpec {
        OperatorSpec::new("reply", &(self.prefix() + "reply")).param("client", self.number).input(input)
    }

    fn change(&self, change: impl FnOnce(&mut Contents)) {
        change(&mut self.contents.lock());
        self.changed.notify_one();
    }

    pub fn let_wait(&self, can_wait: bool) {
        let mut contents = self.contents.lock();
        contents.can_wait = can_wait;
        contents.waker.iter().for_each(Waker::wake);
    }

    pub fn warn(&self, line: &str) {
        const MAX_WARNINGS: usize = 1000;
        self.change(|Contents { news, .. }| {
            news.warnings.extend((news.warnings.len() < MAX_WARNINGS).then(|| line.into()))
        });
    }

    /// Waits a moment, if there is nothing.
    pub fn take(&self) -> News {
        let mut contents = self.contents.lock();
        if contents.news.rows.is_empty() && !contents.news.ended {
            self.changed.wait_for(&mut contents, Duration::from_millis(100));
        }
        contents.waker.iter().filter(|_| contents.news.rows.len() >= AHEAD).for_each(Waker::wake);
        let overflowed = contents.news.overflowed;
        std::mem::replace(&mut contents.news, News { overflowed, ..News::default() })
    }
}

/// Without its reader, as after a restart, it drops what it is given.
struct ReplySink(Weak<Outbox>);

impl ReplySink {
    fn change(&self, change: impl FnOnce(&mut Contents)) -> Result<()> {
        if let Some(outbox) = self.0.upgrade() {
            outbox.change(change);
        }
        Ok(())
    }
}

impl Sink for ReplySink {
    fn blocks(&self) -> bool {
        false
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        self.change(|contents| contents.waker = Some(context.waker.clone()))
    }

    fn start(&mut self, _: SinkStart<'_>) -> Result<()> {
        Ok(())
    }

    fn ready(&mut self) -> bool {
        self.0.upgrade().is_none_or(|outbox| {
            let contents = outbox.contents.lock();
            !contents.can_wait || contents.news.rows.len() < AHEAD
        })
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        self.change(|Contents { news, can_wait, .. }| {
            news.overflowed |= !*can_wait && news.rows.len() >= MAX_WAITING;
            if !news.overflowed {
                news.rows.extend_from_slice(batch.bytes());
            }
        })
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn input_ended(&mut self) {
        let _ = self.change(|contents| contents.news.ended = true);
    }
}
