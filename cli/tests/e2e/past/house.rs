//! A real network with real inputs and a state folder, on a clock that the test moves.

use crate::support::{Folder, eventually};
use dsm_host::{Checkpoints, Host, Program, ProgramFile};
use dsm_runtime::state::Retention;
use dsm_runtime::{ManualTime, Options, TimeSource, time};
use std::sync::Arc;
use std::time::Duration;

pub const MINUTE: i64 = 60_000;
pub const HOUR: i64 = 60 * MINUTE;

pub struct House<'a> {
    folder: &'a Folder,
    file: ProgramFile,
    time: Arc<ManualTime>,
    pub retention: Retention,
    host: Option<Arc<Host>>,
}

impl<'a> House<'a> {
    /// One that has yet to be started, at a time in ISO 8601. Its state will be in the folder `state`.
    pub fn new(folder: &'a Folder, file: ProgramFile, now: &str) -> Self {
        let time = Arc::<ManualTime>::default();
        time.step(time::parse_iso(now, &time::zone("UTC").unwrap()).unwrap());
        let retention = Retention { time: Duration::from_secs(48 * 3600), bytes: 256 << 20 };
        Self { folder, file, time, retention, host: None }
    }

    pub fn start(&mut self) {
        let catalogue = dsm_host::catalogue();
        let program = Program::load(self.file.clone(), &catalogue).unwrap();
        let checkpoints = Checkpoints::open(&self.folder.path("state"), Duration::from_secs(60), &|_| {}).unwrap();
        checkpoints.keep_past(self.retention);
        let options = Options {
            time: self.time.clone(),
            protected: program.files().to_vec(),
            log: Arc::new(|_| {}),
            ..Options::default()
        };
        let host = Host::new(catalogue, options, Some(checkpoints));
        host.start(program).unwrap();
        self.host = Some(host);
    }

    pub fn host(&self) -> &Arc<Host> {
        self.host.as_ref().unwrap()
    }

    pub fn now(&self) -> i64 {
        self.time.wall()
    }

    /// How many tuples an operator has taken or rejected.
    pub fn taken(&self, operator: &str) -> u64 {
        let operators = self.host().lock().manager().operators();
        let stats = &operators.iter().find(|it| it.name == operator).unwrap().stats;
        stats.received + stats.counts.get("rejected").unwrap_or(&0)
    }

    /// Lets time pass. After a minute or more, it waits until every live source has noticed.
    pub fn wait(&self, ms: i64) {
        self.time.advance(ms);
        let Some(host) = &self.host else { return };
        let sources: Vec<String> = host
            .lock()
            .description()
            .operators
            .iter()
            .filter(|spec| spec.kind == "in")
            .map(|spec| spec.name.clone())
            .collect();
        let has_noticed = |name: &String| {
            host.handle().wake();
            let view = host.lock().manager_mut().inspect(name).unwrap();
            view["ended"] == true || view["clock"] == time::to_iso(self.now())
        };
        eventually("the sources' clocks", || ms < MINUTE || sources.iter().all(has_noticed));
        host.poll();
    }

    pub fn stop(&mut self) {
        let host = self.host.take().unwrap();
        host.handle().stop();
        host.wait(None);
        host.finish().unwrap();
    }
}

impl Drop for House<'_> {
    fn drop(&mut self) {
        self.host.iter().for_each(|host| drop(host.finish()));
    }
}
