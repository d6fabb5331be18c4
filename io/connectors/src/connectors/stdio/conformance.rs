//! The standard streams in the conformance suite.

use crate::conformance::{Case, Counterpart, Fault, Link, Numbers, conforms, lines, numbers_in};
use std::io::{PipeReader, PipeWriter, Read, Write};
use std::process::Command;

const SOURCE: Case = Case {
    guarantee: "standard input",
    network: r#"stream r { int n; } r s = in("-");"#,
    start: |_| Box::new(Writer(None)),
    ..Case::SOURCE
};

const SINK: Case = Case {
    guarantee: "standard output",
    network: r#"out("-", s);"#,
    start: |_| Box::new(Reader::default()),
    test: r#"give s {n: 7}; expect "-" {"n": 7};"#,
    lacks_backlog: true,
    ..Case::SINK
};

conforms!(source, SOURCE);
conforms!(sink, SINK);

struct Writer(Option<PipeWriter>);

impl Writer {
    fn write(&mut self, bytes: &[u8]) -> bool {
        self.0.as_mut().is_some_and(|pipe| pipe.write_all(bytes).is_ok())
    }
}

impl Counterpart for Writer {
    fn link(&self) -> Link {
        Link::Direct
    }

    fn prepare(&mut self, dsm: &mut Command) {
        let (theirs, ours) = std::io::pipe().unwrap();
        dsm.stdin(theirs);
        self.0 = Some(ours);
    }

    fn give(&mut self, numbers: Numbers) -> bool {
        self.write(lines(numbers).as_bytes())
    }

    fn fail(&mut self, fault: Fault) -> bool {
        fault == Fault::Nonsense && self.write(b"\x00\xffnonsense\n")
    }
}

#[derive(Default)]
struct Reader {
    pipe: Option<PipeReader>,
    /// dsm's end of it.
    other_end: Option<PipeWriter>,
    read: Vec<u8>,
}

impl Counterpart for Reader {
    fn link(&self) -> Link {
        Link::Direct
    }

    fn prepare(&mut self, dsm: &mut Command) {
        self.taken();
        let (ours, theirs) = std::io::pipe().unwrap();
        rustix::io::ioctl_fionbio(&ours, true).unwrap();
        self.other_end = theirs.try_clone().ok();
        dsm.stdout(theirs);
        self.pipe = Some(ours);
    }

    /// The pipe is filled with empty lines, and nothing is read until the suite next asks what has arrived.
    fn fail(&mut self, fault: Fault) -> bool {
        if fault == Fault::Hang {
            self.taken();
            let mut other_end = self.other_end.as_ref().unwrap().try_clone().unwrap();
            std::thread::spawn(move || other_end.write_all(&[b'\n'; 128 << 10]));
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        fault == Fault::Hang
    }

    fn taken(&mut self) -> Vec<u64> {
        if let Some(pipe) = &mut self.pipe {
            let _ = pipe.read_to_end(&mut self.read);
        }
        self.read.dedup_by(|a, b| *a == b'\n' && *b == b'\n');
        numbers_in(&String::from_utf8_lossy(&self.read))
    }
}
