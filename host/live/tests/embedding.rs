//! Uses the host as another program would: through its public API alone.

use dsm_host::control::{Client, Request, Socket};
use dsm_host::{Checkpoints, Error, Host, Program, ProgramFile, Recipient};
use dsm_runtime::Options;
use parking_lot::Mutex;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

const READINGS: &str = "ts,co2\n2027-01-04T08:00:00Z,900\n2027-01-04T08:01:00Z,1200\n";
const NETWORK: &str = r#"
stream reading { time ts; float co2; }
int limit = 1000;
reading air = in("air.csv");
stuffy = filter(co2 > limit, air);
out("-", stuffy);
"#;
const STUFFY_ROW: &str = "{\"ts\":\"2027-01-04T08:01:00.000Z\",\"co2\":1200.0}\n";

/// A started host, with what it has printed and logged.
struct Embedded {
    host: Arc<Host>,
    printed: Arc<Mutex<Vec<u8>>>,
    logged: Arc<Mutex<Vec<String>>>,
}

impl Embedded {
    fn start(file: ProgramFile, interactive: bool, checkpoints: Option<Checkpoints>) -> Self {
        let catalogue = dsm_host::catalogue();
        let program = Program::load(file, &catalogue).unwrap();
        let printed = Arc::new(Mutex::new(Vec::new()));
        let logged = Arc::new(Mutex::new(Vec::new()));
        let log = logged.clone();
        let options = Options {
            interactive,
            protected: program.files().to_vec(),
            stdout: Some(printed.clone()),
            log: Arc::new(move |line| log.lock().push(line.to_string())),
            ..Options::default()
        };
        let host = Host::new(catalogue, options, checkpoints);
        host.start(program).unwrap();
        Self { host, printed, logged }
    }

    fn printed(&self) -> String {
        String::from_utf8(self.printed.lock().clone()).unwrap()
    }
}

#[derive(Default)]
struct Collected(String);

impl Recipient for Collected {
    fn output(&mut self, bytes: &[u8]) -> dsm_runtime::Result<ControlFlow<()>> {
        self.0 += std::str::from_utf8(bytes).unwrap();
        Ok(ControlFlow::Continue(()))
    }

    fn warn(&mut self, text: &str) {
        panic!("unexpected warning: {text}");
    }
}

/// The limit is generous, since it only ends a test that has already failed.
fn eventually(what: &str, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn write_program(folder: &Path) -> ProgramFile {
    std::fs::write(folder.join("air.csv"), READINGS).unwrap();
    std::fs::write(folder.join("air.mdsl"), NETWORK).unwrap();
    ProgramFile::new(folder.join("air.mdsl"))
}

#[test]
fn runs_a_program_to_its_end_and_resumes_from_its_checkpoint() {
    let folder = tempfile::tempdir().unwrap();
    let file = write_program(folder.path());
    let run = || {
        let warn = |warning: &str| panic!("unexpected warning: {warning}");
        let checkpoints = Checkpoints::open(&folder.path().join("state"), Duration::from_secs(60), &warn).unwrap();
        let embedded = Embedded::start(file.clone(), false, Some(checkpoints));
        embedded.host.wait(None);
        embedded.host.finish().unwrap();
        embedded
    };
    assert_eq!(run().printed(), STUFFY_ROW);

    let second = run();
    assert_eq!(second.printed(), "");
    assert!(second.logged.lock()[0].starts_with("resumed from checkpoint"));
}

#[test]
fn reloads_serves_clients_and_lets_go_of_the_host() {
    let folder = tempfile::tempdir().unwrap();
    let file = write_program(folder.path());
    let embedded = Embedded::start(file.clone(), true, None);
    let host = embedded.host.clone();
    eventually("the row", || embedded.printed() == STUFFY_ROW);
    host.wait_until_idle();

    std::fs::write(&file.path, NETWORK.replace("co2 > limit", "co3 > limit")).unwrap();
    assert!(matches!(host.reload(), Err(Error::Invalid(errors)) if errors.to_string().contains("co3")));
    assert!(host.lock().is_outdated());
    assert!(embedded.logged.lock().last().unwrap().ends_with("the network runs on as it was"));

    std::fs::write(&file.path, format!("{NETWORK}fresh = filter(co2 < 500, air); out(\"fresh.jsonl\", fresh);"))
        .unwrap();
    let change = host.reload().unwrap().change;
    assert!(change.added.contains(&"fresh".into()) && change.kept.contains(&"stuffy".into()));
    assert!(!host.lock().is_outdated());

    let path = folder.path().join("control");
    let socket = Socket::bind(&path).unwrap();
    socket.serve(host.clone()).unwrap();
    let mut client = Client::connect(&path).unwrap();
    let mut answer = Collected::default();
    client.execute(&Request::Eval { code: "print(dsm.get('air'):stats().emitted)".into() }, &mut answer).unwrap();
    assert_eq!(answer.0, "2\n");
    let query = Request::Query { text: "SELECT ?e FROM ?e nowhere".into(), table: false };
    assert!(matches!(client.execute(&query, &mut answer), Err(Error::Remote(why)) if why.contains("nowhere")));

    host.handle().stop();
    host.wait(None);
    host.finish().unwrap();
    assert!(matches!(host.reload(), Err(Error::Stopping)));

    drop((client, socket, embedded));
    assert!(!path.exists());
    eventually("the threads to let go", || Arc::strong_count(&host) == 1);
}
