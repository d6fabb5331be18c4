//! SQLite in the conformance suite. Its counterpart is the `sqlite3` shell.

use crate::conformance::{Case, Counterpart, Fault, Flow, Link, Numbers, conforms, numbers_in};
use crate::sqlite::{Shell, try_sql};
use std::path::{Path, PathBuf};

const SOURCE: Case = Case {
    guarantee: "SQLite",
    network: r#"stream r { int n; } r s = in("sqlite://peer.db", table: "numbers");"#,
    flow: Flow::Finite,
    start: Database::with_table,
    infer: &["sqlite://peer.db"],
    ..Case::SOURCE
};

const POLLED: Case = Case {
    guarantee: "SQLite with `every:`",
    network: r#"stream r { int n; }
                r s = in("sqlite://peer.db", query: "SELECT n FROM numbers ORDER BY n DESC LIMIT 1", every: 50ms);"#,
    flow: Flow::Latest,
    start: Database::with_table,
    ..Case::SOURCE
};

const SINK: Case = Case {
    guarantee: "SQLite",
    network: r#"out("sqlite://peer.db", table: "numbers", s);"#,
    start: |folder| Box::new(Database { path: folder.join("peer.db"), lock: None }),
    test: r#"give s {n: 7}; expect "numbers" {"n": 7};"#,
    ..Case::SINK
};

conforms!(
    #[ignore = "needs sqlite3"]
    source,
    SOURCE
);
conforms!(
    #[ignore = "needs sqlite3"]
    polled_source,
    POLLED
);
conforms!(
    #[ignore = "needs sqlite3"]
    live_sink,
    SINK
);
conforms!(
    #[ignore = "needs sqlite3"]
    sink,
    Case { flow: Flow::Finite, ..SINK }
);

struct Database {
    path: PathBuf,
    /// A shell that holds the write lock.
    lock: Option<Shell>,
}

impl Database {
    fn with_table(folder: &Path) -> Box<dyn Counterpart> {
        let path = folder.join("peer.db");
        try_sql(&path, "PRAGMA journal_mode = WAL; CREATE TABLE numbers (n INTEGER)").unwrap();
        Box::new(Self { path, lock: None })
    }
}

impl Counterpart for Database {
    fn link(&self) -> Link {
        Link::Direct
    }

    fn give(&mut self, numbers: Numbers) -> bool {
        let rows = format!("SELECT value FROM generate_series({}, {})", numbers.start, numbers.end - 1);
        self.lock.is_none() && try_sql(&self.path, &format!("INSERT INTO numbers {rows}")).is_ok()
    }

    fn taken(&mut self) -> Vec<u64> {
        numbers_in(&try_sql(&self.path, "SELECT n FROM numbers").unwrap_or_default())
    }

    /// It is down while its table has another name. A sink would make that table anew, so its file is not tried so.
    fn fail(&mut self, fault: Fault) -> bool {
        let is_written_by_dsm = try_sql(&self.path, "SELECT ts FROM numbers LIMIT 0").is_ok();
        match fault {
            Fault::Down => !is_written_by_dsm && try_sql(&self.path, "ALTER TABLE numbers RENAME TO gone").is_ok(),
            Fault::Hang => {
                self.lock = Some(Shell::holding(&self.path, "BEGIN IMMEDIATE"));
                true
            }
            Fault::Nonsense => false,
        }
    }

    fn mend(&mut self, fault: Fault) {
        self.lock = None;
        if fault == Fault::Down {
            try_sql(&self.path, "ALTER TABLE gone RENAME TO numbers").unwrap();
        }
    }
}
