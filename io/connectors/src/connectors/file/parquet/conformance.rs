//! Parquet in the conformance suite. Its counterpart is DuckDB.

use crate::conformance::{Case, Counterpart, Fault, Flow, Link, Numbers, conforms, numbers_in};
use crate::parquet::try_python;
use std::path::{Path, PathBuf};

const SOURCE: Case = Case {
    guarantee: "a file or a glob",
    network: r#"stream r { int n; } r s = in("peer.parquet");"#,
    flow: Flow::Finite,
    start: DuckDb::start,
    infer: &["peer.parquet"],
    ..Case::SOURCE
};

const SINK: Case = Case {
    guarantee: "a Parquet file",
    network: r#"out("peer.parquet", s);"#,
    start: DuckDb::start,
    test: r#"give s {n: 7}; expect "peer.parquet" {"n": 7};"#,
    ..Case::SINK
};

conforms!(
    #[ignore = "needs DuckDB in target/peers/python"]
    source,
    SOURCE
);
conforms!(
    #[ignore = "needs DuckDB in target/peers/python"]
    live_sink,
    SINK
);
conforms!(
    #[ignore = "needs DuckDB in target/peers/python"]
    sink,
    Case { flow: Flow::Finite, ..SINK }
);

struct DuckDb {
    folder: PathBuf,
}

impl DuckDb {
    fn start(folder: &Path) -> Box<dyn Counterpart> {
        Box::new(Self { folder: folder.into() })
    }
}

impl Counterpart for DuckDb {
    fn link(&self) -> Link {
        Link::Direct
    }

    fn give(&mut self, Numbers { start, end }: Numbers) -> bool {
        let copy =
            format!("COPY (SELECT range AS n FROM range({start}, {end})) TO 'peer.parquet' (ROW_GROUP_SIZE 4096)");
        try_python(&self.folder, &format!("import duckdb; duckdb.sql({copy:?})")).unwrap();
        true
    }

    fn taken(&mut self) -> Vec<u64> {
        let print = "import duckdb\nfor (n,) in duckdb.sql(\"SELECT n FROM 'peer.parquet'\").fetchall(): print(n)";
        numbers_in(&try_python(&self.folder, print).unwrap_or_default())
    }

    /// Only an input can be missing or nonsense. An output is told by its note.
    fn fail(&mut self, fault: Fault) -> bool {
        let path = self.folder.join("peer.parquet");
        let is_output = std::fs::read(&path).is_ok_and(|bytes| bytes.windows(11).any(|part| part == b"dsm version"));
        match fault {
            Fault::Down => !is_output && std::fs::remove_file(path).is_ok(),
            Fault::Nonsense => !is_output && std::fs::write(path, b"PAR1 nonsense\x04\0\0\0PAR1").is_ok(),
            Fault::Hang => false,
        }
    }
}
