//! The bytes that a day-long sliding mean writes under `--state`, in simulated time.

use crate::report::{figure, goal};
use crate::{Result, Setup};
use dsm_runtime::disk::RealDisk;
use dsm_runtime::state::DiskStore;
use dsm_runtime::tuple::{Origin, Tuple, Writer};
use dsm_runtime::{
    Admission, CLOCK_SKEW, Context, Declaration, Intake, Manager, ManualTime, Network, OperatorSpec, Options, Plan,
    Poll, Schema, Source,
};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

const SENSORS: usize = 40;
const PERIOD: i64 = 5000;
const MINUTE: i64 = 60_000;
const MINUTES_A_DAY: usize = 1440;
/// How many lengths of the window are measured, once it is full. Each file of checkpoints is written anew within them.
const WINDOWS: usize = 8;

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

/// `--shrink` shortens the window and the run alike, and the bytes are scaled to a day.
pub fn sliding(setup: &Setup) -> Result<()> {
    let window = setup.size(MINUTES_A_DAY);
    let time = Arc::new(ManualTime::default());
    time.step(1_801_612_800_000);
    let due = Arc::new(AtomicUsize::new(0));
    let (done, minutes) = channel();
    let mut catalogue = dsm_catalogue::catalogue();
    catalogue.add(Sensors::declare(time.clone(), due.clone(), done));
    let mean = OperatorSpec::new("aggregate", "mean")
        .param("fields", ["mean = avg(flowrate)"])
        .param("by", "sensorID")
        .param("window", format!("sliding({window}min)"))
        .input("air");
    let operators = vec![OperatorSpec::new("sensors", "air").declare(super::FIELDS), mean];
    let store = DiskStore::open(Arc::new(RealDisk), &setup.scratch.path().join("state"), &|_| {})?;
    let options = Options { time, state: Some(store.folder()), ..Options::default() };
    let folder = store.folder();
    let mut manager = Manager::new(catalogue, options);
    manager.start_kept(&Network { operators, ..Network::default() }, Box::new(store), Duration::from_secs(60))?;

    let mut journal = 0;
    let mut checkpoints = 0;
    for minute in 0..(1 + WINDOWS) * window {
        let start = written()?;
        let number = folder.newest();
        due.store(SENSORS * (MINUTE / PERIOD) as usize, SeqCst);
        manager.handle().wake();
        minutes.recv_timeout(Duration::from_secs(60))?;
        // The last reading is in the journal once the network is at rest.
        manager.hold();
        manager.release();
        let journalled = written()?;
        manager.poll();
        if folder.newest() != number + 1 || journalled == start {
            return Err("a minute's readings were not journalled, or no checkpoint followed".into());
        }
        if minute >= window {
            journal += journalled - start;
            checkpoints += written()? - journalled;
        }
    }
    let a_day = |bytes: u64| bytes as f64 * MINUTES_A_DAY as f64 / (WINDOWS * window) as f64 / 1e6;
    figure("to the journal", "MB a day", [a_day(journal)]);
    figure("to checkpoints", "MB a day", [a_day(checkpoints)]);
    goal("MB a day in all", a_day(journal + checkpoints), ..100.0);
    Ok(manager.finish()?)
}
