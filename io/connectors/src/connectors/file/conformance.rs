//! Files in the conformance suite.

use crate::conformance::{Case, Counterpart, Fault, Flow, Link, Numbers, conforms, lines, numbers_in};
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

const SOURCE: Case = Case {
    guarantee: "a file or a glob",
    network: r#"stream r { int n; } r s = in("peer.jsonl");"#,
    flow: Flow::Finite,
    start: |folder| Log::start(folder, Flow::Finite),
    infer: &["peer.jsonl"],
    ..Case::SOURCE
};

const FOLLOWED: Case = Case {
    guarantee: "`follow: true`",
    network: r#"stream r { int n; } r s = in("peer.jsonl", follow: true);"#,
    start: |folder| Log::start(folder, Flow::Each),
    ..Case::SOURCE
};

const SINK: Case = Case {
    guarantee: "a file, also with `append: true`",
    network: r#"out("peer.jsonl", s);"#,
    start: |folder| Box::new(Output(folder.join("peer.jsonl"))),
    test: r#"give s {n: 7}; expect "peer.jsonl" {"n": 7};"#,
    ..Case::SINK
};

const PIPE_SOURCE: Case =
    Case { guarantee: "a named pipe", flow: Flow::Each, start: NamedPipe::start, infer: &[], ..SOURCE };

const PIPE_SINK: Case = Case { guarantee: "a named pipe", start: NamedPipe::start, ..SINK };

conforms!(pipe_source, PIPE_SOURCE);
conforms!(pipe_sink, PIPE_SINK);
conforms!(source, SOURCE);
conforms!(followed_source, FOLLOWED);
conforms!(live_sink, SINK);
conforms!(sink, Case { flow: Flow::Finite, ..SINK });

/// A file that another program appends to.
struct Log {
    path: PathBuf,
    flow: Flow,
}

impl Log {
    fn start(folder: &Path, flow: Flow) -> Box<dyn Counterpart> {
        Box::new(Self { path: folder.join("peer.jsonl"), flow })
    }

    fn append(&self, bytes: &[u8]) {
        File::options().create(true).append(true).open(&self.path).unwrap().write_all(bytes).unwrap();
    }
}

impl Counterpart for Log {
    fn link(&self) -> Link {
        Link::Direct
    }

    fn give(&mut self, numbers: Numbers) -> bool {
        self.append(lines(numbers).as_bytes());
        true
    }

    /// A followed file is down only until it is first written.
    fn fail(&mut self, fault: Fault) -> bool {
        match fault {
            Fault::Down if self.flow == Flow::Finite => std::fs::remove_file(&self.path).is_ok(),
            Fault::Down => !self.path.exists(),
            Fault::Hang => false,
            Fault::Nonsense => {
                self.append(b"\x00\xffnonsense\n");
                true
            }
        }
    }

    fn mend(&mut self, _: Fault) {
        if self.flow == Flow::Finite {
            std::fs::write(&self.path, "").unwrap();
        }
    }
}

struct Output(PathBuf);

impl Counterpart for Output {
    fn link(&self) -> Link {
        Link::Direct
    }

    fn taken(&mut self) -> Vec<u64> {
        numbers_in(&std::fs::read_to_string(&self.0).unwrap_or_default())
    }
}

/// It holds both ends, so the pipe never ends.
struct NamedPipe {
    pipe: File,
    read: Vec<u8>,
}

impl NamedPipe {
    fn start(folder: &Path) -> Box<dyn Counterpart> {
        let path = folder.join("peer.jsonl");
        assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
        let pipe = File::options().read(true).write(true).open(path).unwrap();
        rustix::io::ioctl_fionbio(&pipe, true).unwrap();
        Box::new(Self { pipe, read: Vec::new() })
    }
}

impl Counterpart for NamedPipe {
    fn link(&self) -> Link {
        Link::Direct
    }

    fn give(&mut self, numbers: Numbers) -> bool {
        self.pipe.write_all(lines(numbers).as_bytes()).is_ok()
    }

    fn taken(&mut self) -> Vec<u64> {
        let _ = self.pipe.read_to_end(&mut self.read);
        numbers_in(&String::from_utf8_lossy(&self.read))
    }
}
