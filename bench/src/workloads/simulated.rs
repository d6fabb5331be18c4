//! A network under `--state` whose 40 sensors each report every 5 s, in simulated time.

use crate::Result;
use dsm_runtime::disk::RealDisk;
use dsm_runtime::state::{DiskStore, Retention, StateFolder};
use dsm_runtime::tuple::{Origin, Tuple, Writer};
use dsm_runtime::{
    Admission, CLOCK_SKEW, Catalogue, Context, Declaration, Intake, Manager, ManualTime, Network, OperatorSpec,
    Options, Plan, Poll, Schema, Source,
};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

const SENSORS: usize = 40;
const PERIOD: i64 = 5000;
const MINUTE: i64 = 60_000;
pub const MINUTES_A_DAY: usize = 1440;

/// Each reading arrives by itself, up to 100 ms after its stamp, and moves the time on.
struct Sensors {
    schema: Schema,
    time: Arc<ManualTime>,
    random: fastrand::Rng,
    /// How many readings it is to give before it says that it is `done`.
    due: Arc<AtomicUsize>,
    done: Sender<()>,
}

impl Sensors {
    fn declare(time: Arc<ManualTime>, due: Arc<AtomicUsize>, done: Sender<()>) -> Declaration {
        let declaration = Declaration::new("sensors", "Simulated readings.", move |args| {
            let schema = args.source_schema()?;
            let random = fastrand::Rng::with_seed(1);
            let source =
                Self { schema: schema.clone(), time: time.clone(), random, due: due.clone(), done: done.clone() };
            Ok(Plan::source(
                source,
                schema,
                Admission { live: true, stamped: true, grace: CLOCK_SKEW, ..Admission::default() },
            ))
        });
        declaration.inputs(0..=0)
    }
}

impl Source for Sensors {
    fn open(&mut self, _: &Context) -> dsm_runtime::Result<()> {
        Ok(())
    }

    fn poll(&mut self, intake: &mut Intake) -> dsm_runtime::Result<Poll> {
        let Ok(due) = self.due.fetch_update(SeqCst, SeqCst, |due| due.checked_sub(1)) else { return Ok(Poll::Idle) };
        let mut bytes = Vec::new();
        let stamp = intake.now() - self.random.i64(0..100);
        let flowrate = f64::from(self.random.u32(1500..2500)) / 100.0;
        Writer::new(&mut bytes, &self.schema, stamp).text(&format!("s{}", due % SENSORS)).float(flowrate);
        intake.admit(Tuple::new(&bytes), Origin::default)?;
        self.time.advance(PERIOD / SENSORS as i64);
        if due == 1 {
            let _ = self.done.send(());
        }
        Ok(Poll::More)
    }
}

/// The bytes that this process has written, as Linux counts them.
fn written() -> Result<u64> {
    let counts = std::fs::read_to_string("/proc/self/io")?;
    let count = counts.lines().find_map(|line| line.strip_prefix("wchar: "));
    Ok(count.ok_or("/proc/self/io has no `wchar`")?.parse()?)
}

/// These operators, below a source of the readings that is called `air`.
pub fn network(operators: impl IntoIterator<Item = OperatorSpec>) -> Network {
    let air = OperatorSpec::new("sensors", "air").declare(super::FIELDS);
    Network { operators: [air].into_iter().chain(operators).collect(), ..Network::default() }
}

/// Bytes that were written.
#[derive(Clone, Copy)]
pub struct Written {
    pub journal: u64,
    pub checkpoint: u64,
}

pub struct Simulated {
    pub manager: Manager,
    pub catalogue: Catalogue,
    folder: Arc<StateFolder>,
    due: Arc<AtomicUsize>,
    minutes: Receiver<()>,
}

impl Simulated {
    pub fn start(network: &Network, state: &Path, past: Option<Retention>) -> Result<Self> {
        let time = Arc::new(ManualTime::default());
        time.step(1_801_612_800_000);
        let due = Arc::new(AtomicUsize::new(0));
        let (done, minutes) = channel();
        let mut catalogue = dsm_catalogue::catalogue();
        catalogue.add(Sensors::declare(time.clone(), due.clone(), done));
        let store = DiskStore::open(Arc::new(RealDisk), state, &|_| {})?;
        let folder = store.folder();
        past.into_iter().for_each(|retention| folder.keep_past(retention));
        let options = Options { time, state: Some(folder.clone()), ..Options::default() };
        let mut manager = Manager::new(catalogue.clone(), options);
        manager.start_kept(network, Box::new(store), Duration::from_secs(60))?;
        Ok(Self { manager, catalogue, folder, due, minutes })
    }

    /// Runs for a minute, which ends with a checkpoint.
    pub fn minute(&mut self) -> Result<Written> {
        let start = written()?;
        let number = self.folder.newest();
        self.due.store(SENSORS * (MINUTE / PERIOD) as usize, SeqCst);
        self.manager.handle().wake();
        self.minutes.recv_timeout(Duration::from_secs(60))?;
        // The last reading is in the journal once the network is at rest.
        self.manager.hold();
        self.manager.release();
        let journalled = written()?;
        self.manager.poll();
        if self.folder.newest() != number + 1 || journalled == start {
            return Err("a minute's readings were not journalled, or no checkpoint followed".into());
        }
        Ok(Written { journal: journalled - start, checkpoint: written()? - journalled })
    }
}
