//! A case at work: its folder, its counterpart, the `dsm` that runs, and the account of the numbers.

use super::proxy::Proxy;
use super::{Case, Counterpart, Fault, Flow, Link, Numbers, lines, numbers_in};
use crate::support::{Folder, Running, free_port};
use dsm_connectors::Delivery;
use dsm_formats::Direction;
use rustix::process::Signal;
use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::net::TcpStream;
use std::process::Command;
use std::time::{Duration, Instant};

/// Far from 0, which a failed read must never become.
const FIRST_NUMBER: u64 = 1001;
/// It only ends a test that has already failed.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Site<'a> {
    pub case: &'a Case,
    pub delivery: Delivery,
    pub dsm: Option<Running>,
    pub proxy: Option<Proxy>,
    pub counterpart: Box<dyn Counterpart>,
    pub folder: Folder,
    /// What `SECRET` gives.
    pub secret: String,
    /// Where the suite's own source listens. It feeds a sink, and a branch that no fault may delay.
    pub feed_port: u16,
    pub health_port: u16,
    scenario: &'static str,
    next_number: u64,
    /// The first number of this scenario.
    first_number: u64,
    /// Those of this scenario that the guarantee covers.
    promised: Vec<u64>,
}

impl<'a> Site<'a> {
    pub fn new(case: &'a Case) -> Self {
        let mut declared = dsm_connectors::guarantees(case.direction).into_iter();
        let (_, guarantee) = declared
            .find(|(_, guarantee)| guarantee.case == case.guarantee)
            .unwrap_or_else(|| panic!("no connector declares a guarantee for {:?}", case.guarantee));
        let folder = Folder::with(&[]);
        let counterpart = (case.start)(&folder.path(""));
        Self {
            case,
            delivery: guarantee.delivery,
            dsm: None,
            proxy: Proxy::before(counterpart.link(), &folder.path("")),
            secret: counterpart.secret(),
            counterpart,
            folder,
            feed_port: free_port(),
            health_port: free_port(),
            scenario: "",
            next_number: FIRST_NUMBER,
            first_number: FIRST_NUMBER,
            promised: Vec::new(),
        }
    }

    pub fn is_source(&self) -> bool {
        self.case.direction == Direction::In
    }

    /// Names what follows, and opens a new account.
    pub fn begin(&mut self, scenario: &'static str) {
        self.scenario = scenario;
        self.first_number = self.next_number;
        self.promised.clear();
    }

    /// Fills in a text of the case.
    pub fn fill(&self, text: &str) -> String {
        let address = match (&self.proxy, self.counterpart.link()) {
            (Some(proxy), _) => proxy.address.clone(),
            (None, Link::TcpListener(port) | Link::UdpListener(port)) => format!("127.0.0.1:{port}"),
            (None, _) => String::new(),
        };
        text.replace("ADDRESS", &address).replace("SECRET", &format!("{:?}", self.secret))
    }

    /// A `dsm` whose standard error is added to `dsm.log`.
    pub fn command(&mut self, arguments: &str) -> Command {
        let mut command = self.folder.command(arguments);
        let log = File::options().create(true).append(true).open(self.folder.path("dsm.log")).unwrap();
        // An inferred network takes its secrets from these.
        command.env("DSM_PASSWORD", &self.secret).env("DSM_TOKEN", &self.secret).stderr(log);
        self.counterpart.prepare(&mut command);
        command
    }

    pub fn stop(&mut self) {
        self.stop_with_status(0);
    }

    pub fn stop_with_status(&mut self, status: i32) {
        let mut dsm = self.dsm.take().unwrap();
        dsm.signal(Signal::TERM);
        assert_eq!(dsm.exit_status(), Some(status));
    }

    pub fn kill(&mut self) {
        self.dsm = None;
    }

    /// Begins a fault of the peer that dsm goes to, and gives `false` if there is no such thing.
    pub fn fail(&mut self, fault: Fault) -> bool {
        self.proxy.as_ref().inspect(|proxy| proxy.fail(fault)).is_some() || self.counterpart.fail(fault)
    }

    pub fn mend(&mut self, fault: Fault) {
        match &self.proxy {
            Some(proxy) => proxy.mend(),
            None => self.counterpart.mend(fault),
        }
    }

    /// Waits for a condition, while dsm must keep running. It looks less and less often, since a look may start a program.
    #[track_caller]
    pub fn wait(&mut self, what: &str, mut condition: impl FnMut(&mut Self) -> bool) {
        let start = Instant::now();
        while !condition(self) {
            let ended = self.dsm.as_mut().and_then(|dsm| dsm.0.try_wait().unwrap());
            assert!(ended.is_none(), "dsm ended with {ended:?}, in the wait for {what}");
            assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
            std::thread::sleep(Duration::from_millis(10) + start.elapsed() / 8);
        }
    }

    pub fn new_numbers(&mut self, count: u64) -> Numbers {
        self.next_number += count;
        self.next_number - count..self.next_number
    }

    /// Sends new numbers on their way: from the counterpart to a source, or from the suite's own source to a sink.
    pub fn offer(&mut self, count: u64) -> Numbers {
        let numbers = self.new_numbers(count);
        let is_taken =
            if self.is_source() { self.counterpart.give(numbers.clone()) } else { self.feed(&lines(numbers.clone())) };
        if is_taken {
            self.promise(numbers.clone());
        }
        numbers
    }

    pub fn promise(&mut self, numbers: Numbers) {
        self.promised.extend(numbers);
    }

    /// Posts records to the suite's own source, and gives whether it took them.
    pub fn feed(&self, records: &str) -> bool {
        post(self.feed_port, "/", "", records)
    }

    /// Every number that has come through the connector.
    pub fn arrived(&mut self) -> Vec<u64> {
        if self.is_source() { numbers_in(&self.folder.read("read.jsonl")) } else { self.counterpart.taken() }
    }

    /// Waits until a new number gets through. One that is lost or overwritten on its way is followed by another.
    #[track_caller]
    pub fn passes(&mut self) {
        let first = self.next_number;
        self.wait("a number to get through", |site| {
            let has_passed = site.arrived().iter().any(|n| *n >= first);
            if !has_passed {
                site.offer(1);
            }
            has_passed
        });
    }

    /// Holds the numbers of this scenario to a guarantee. No number may come that was never sent.
    #[track_caller]
    pub fn demand(&mut self, delivery: Delivery) {
        let counts_each = self.case.flow != Flow::Latest;
        if counts_each && matches!(delivery, Delivery::ExactlyOnce | Delivery::AtLeastOnce) {
            self.wait("every number that the guarantee covers", |site| site.missing().is_empty());
        }
        let counts = self.counts();
        let invented: Vec<_> = counts.keys().filter(|n| !(FIRST_NUMBER..self.next_number).contains(n)).collect();
        assert!(invented.is_empty(), "these numbers were never sent: {invented:?}");
        if counts_each && matches!(delivery, Delivery::ExactlyOnce | Delivery::AtMostOnce) {
            let repeated: Vec<_> = (self.first_number..self.next_number).filter(|n| counts.get(n) > Some(&1)).collect();
            assert!(repeated.is_empty(), "{delivery}, but these came again: {repeated:?}");
        }
    }

    fn counts(&mut self) -> HashMap<u64, usize> {
        let mut counts = HashMap::new();
        self.arrived().into_iter().for_each(|n| *counts.entry(n).or_default() += 1);
        counts
    }

    fn missing(&mut self) -> Vec<u64> {
        let counts = self.counts();
        self.promised.iter().copied().filter(|n| !counts.contains_key(n)).collect()
    }
}

impl Drop for Site<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "in the scenario `{}`, with the numbers {:?}",
                self.scenario,
                self.first_number..self.next_number
            );
            for file in ["n.mdsl", "dsm.log", "rejects.jsonl", "status.jsonl", "read.jsonl"] {
                let text = self.folder.read(file);
                let last: Vec<&str> = text.lines().rev().take(30).collect();
                eprintln!("--- {file}");
                last.iter().rev().for_each(|line| eprintln!("{line:.300}"));
            }
        }
    }
}

/// Gives whether the answer was 204. Each of the `headers` ends in CR LF.
pub fn post(port: u16, path: &str, headers: &str, body: &str) -> bool {
    let rest = format!("{headers}content-length: {}\r\n\r\n{body}", body.len());
    request(port, &format!("POST {path}"), &rest).starts_with("HTTP/1.1 204")
}

/// The whole answer, which is empty if nothing listens.
pub fn request(port: u16, method_and_path: &str, rest: &str) -> String {
    let text = format!("{method_and_path} HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\nconnection: close\r\n{rest}");
    let answer = TcpStream::connect(("127.0.0.1", port)).and_then(|mut stream| {
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(text.as_bytes())?;
        std::io::read_to_string(stream)
    });
    answer.unwrap_or_default()
}
