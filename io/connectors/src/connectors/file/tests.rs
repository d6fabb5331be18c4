//! `in` and `out` on real files, under a real manager.

use super::PathSource;
use dsm_formats::Reading;
use dsm_runtime::state::{MemoryStore, StateStore};
use dsm_runtime::{
    Admission, Args, Context, Declaration, Intake, Kind, Manager, Network, OperatorSpec, Options, Parameter, Plan,
    Poll, Source, Status, Tuning,
};
use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use tempfile::TempDir;

const FIELDS: &[&str] = &["time ts", "int n", "string file from $file"];

struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::Builder::new().prefix("odd [name]").tempdir().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text.as_bytes()));
        folder
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        let mut file = std::fs::File::create(self.path(name)).unwrap();
        if name.ends_with(".gz") {
            GzEncoder::new(file, Compression::fast()).write_all(bytes)
        } else {
            file.write_all(bytes)
        }
        .unwrap();
    }

    fn read(&self, name: &str) -> String {
        let mut file = std::fs::File::open(self.path(name)).unwrap();
        let mut text = String::new();
        if name.ends_with(".gz") {
            MultiGzDecoder::new(file).read_to_string(&mut text)
        } else {
            file.read_to_string(&mut text)
        }
        .unwrap();
        text
    }

    /// The rows of a CSV that `out` wrote, without the header and `ts`.
    fn rows(&self, name: &str) -> Vec<String> {
        self.read(name).lines().skip(1).map(|line| line.split_once(',').unwrap().1.into()).collect()
    }

    fn input(&self, name: &str) -> OperatorSpec {
        OperatorSpec::new("in", "s").param("location", self.path(name)).declare(FIELDS)
    }

    fn output(&self, name: &str) -> OperatorSpec {
        OperatorSpec::new("out", name).param("location", self.path(name)).input("s")
    }

    fn copy(&self, from: &str, to: &str) -> Result<(), String> {
        run([self.input(from), self.output(to)])
    }
}

fn network(operators: impl IntoIterator<Item = OperatorSpec>) -> Network {
    Network { operators: operators.into_iter().collect(), ..Network::default() }
}

fn run(operators: impl IntoIterator<Item = OperatorSpec>) -> Result<(), String> {
    let mut manager = Manager::new(crate::catalogue(), Options { log: Arc::new(|_| {}), ..Options::default() });
    manager.apply(&network(operators)).map_err(|refusal| refusal.to_string())?;
    manager.run().map_err(|error| error.to_string())
}

#[track_caller]
fn assert_fails(result: Result<(), String>, words: &str) {
    assert!(result.as_ref().is_err_and(|error| error.contains(words)), "{result:?} should say {words:?}");
}

#[test]
fn a_glob_is_merged_by_time_with_ties_by_name() {
    let folder = Folder::with(&[
        ("b.log", "ts,n\n1,1\n3,4\n"),
        ("a.log.gz", "{\"ts\":2,\"n\":2}\n{\"ts\":3,\"n\":3}"),
        ("c.log", "ts\n9\n"),
        ("d.log", ""),
        (".e.log", "junk"),
    ]);
    folder.copy("*.log*", "out.csv").unwrap();
    assert_eq!(folder.rows("out.csv"), ["1,b.log", "2,a.log.gz", "3,a.log.gz", "4,b.log", ",c.log"]);
    run([folder.input("*.log*").declare(&["int n"]), folder.output("out.csv")]).unwrap();
    assert_eq!(folder.rows("out.csv"), ["2", "3", "1", "4", ""]);
}

#[test]
fn more_files_than_descriptors_can_overlap() {
    let folder = Folder::with(&[]);
    for file in 0..100 {
        let rows: String = (0..300).map(|row| format!("{0},{0},padding\n", row * 100 + file)).collect();
        folder.write(
            &format!("{file}.txt{}", if file % 9 == 0 { ".gz" } else { "" }),
            format!("ts,n,x\n{rows}").as_bytes(),
        );
    }
    run([folder.input("*.txt*").declare(&FIELDS[..2]), folder.output("out.csv")]).unwrap();
    assert!(folder.rows("out.csv").into_iter().eq((0..30_000).map(|n| n.to_string())));
}

#[test]
fn the_rest_of_a_file_or_its_neighbours_resolve_doubts() {
    let folder = Folder::with(&[("1.txt", "ts;n\n01/02/2027;1.500\n;2,5\n"), ("2.txt", "ts;n\n13/02/2027;2\n")]);
    folder.copy("?.txt", "out.csv").unwrap();
    assert_eq!(
        folder.read("out.csv"),
        "ts,n,file\n2027-02-01T00:00:00.000Z,1500,1.txt\n2027-02-13T00:00:00.000Z,2,2.txt\n"
    );
    assert_fails(folder.copy("1.txt", "out.csv"), "time_format");
}

#[test]
fn an_input_that_cannot_be_read_leaves_the_output_alone() {
    let folder = Folder::with(&[
        ("out.csv", "precious"),
        ("a.txt", "ts,m\n1,1\n"),
        ("b.txt", "ts,m\n"),
        ("bad.json", "{\"n\":1}"),
    ]);
    for (input, words) in [
        ("none.txt", "none.txt: No such file"),
        ("*.tsv", "no file matches"),
        ("", "is a folder"),
        ("a.txt", "no column `n`; the columns are `ts`, `m`"),
        ("*.txt", "like every file"),
        ("bad.json", "no record can be read; line 1"),
    ] {
        assert_fails(folder.copy(input, "out.csv"), words);
        assert_eq!(folder.read("out.csv"), "precious");
    }
}

#[test]
fn names_are_checked() {
    let folder = Folder::with(&[("a[1]*.csv", "ts,n\n1,1\n"), ("a1.csv", "ts,n\n2,2\n")]);
    folder.copy("a[1]*.csv", "out.csv").unwrap();
    assert_eq!(folder.rows("out.csv"), ["1,a[1]*.csv"]);
    assert_fails(folder.copy("a?.csv", "a1.csv"), "same file");
    assert_fails(folder.copy("a1.csv", "nowhere/out.csv"), "there is no folder");
    assert_fails(run([folder.input("a1.csv").param("location", "gopher://x")]), "unknown kind of location `gopher://`");
    assert_fails(run([folder.input("a1.csv").param("time_format", "dd/MM/yyyy")]), "does not give a year");
}

#[test]
fn gzip_that_is_cut_short_fails() {
    let folder = Folder::with(&[("a.csv.gz", "ts,n\n1,1\n2,2\n")]);
    let bytes = std::fs::read(folder.path("a.csv.gz")).unwrap();
    std::fs::write(folder.path("a.csv.gz"), &bytes[..bytes.len() - 6]).unwrap();
    assert_fails(folder.copy("a.csv.gz", "out.csv"), "cut short");
}

#[test]
fn an_append_keeps_one_header_and_refuses_other_columns() {
    let folder = Folder::with(&[
        ("a", "ts,n\n1,1\n"),
        ("none", ""),
        ("other.csv", "ts,m\n"),
        ("open.csv", "ts,n,file\r\n0,0,x"),
        ("list.json", "[]"),
    ]);
    let append = |name| run([folder.input("a"), folder.output(name).param("append", true)]);
    for name in ["out.csv", "out.csv.gz"] {
        folder.copy("none", name).unwrap();
        assert_eq!(folder.read(name), "ts,n,file\n");
        (0..2).for_each(|_| append(name).unwrap());
        assert_eq!(folder.rows(name), ["1,a", "1,a"]);
    }
    append("open.csv").unwrap();
    assert_eq!(folder.rows("open.csv"), ["0,x", "1,a"]);
    assert_fails(append("other.csv"), "its columns are `ts,m`");
    assert_fails(append("list.json"), "does not hold JSON lines");
}

/// Files that give so many more polls, so that a test knows where a checkpoint falls.
struct Rationed(PathSource, Arc<AtomicUsize>);

impl Source for Rationed {
    fn open(&mut self, context: &Context) -> dsm_runtime::Result<()> {
        self.0.open(context)
    }

    fn poll(&mut self, intake: &mut Intake) -> dsm_runtime::Result<Poll> {
        if self.1.load(SeqCst) == 0 {
            return Ok(Poll::Idle);
        }
        self.0.poll(intake).inspect(|_| _ = self.1.fetch_sub(1, SeqCst))
    }

    fn position(&mut self) -> dsm_runtime::Result<Vec<u8>> {
        self.0.position()
    }

    fn seek(&mut self, position: &[u8]) -> dsm_runtime::Result<()> {
        self.0.seek(position)
    }

    fn convert_position(&mut self, position: &[u8]) -> dsm_runtime::Result<Vec<u8>> {
        self.0.convert_position(position)
    }

    fn input_name(&self) -> Option<String> {
        self.0.input_name()
    }
}

/// The numbers that a CSV gives, if an option changes its value after three tuples.
fn numbers_across_an_edit(text: &str, option: &str, [before, after]: [&str; 2]) -> String {
    let folder = Folder::with(&[("a.csv", text)]);
    let (path, polls) = (folder.path("a.csv"), Arc::new(AtomicUsize::new(3)));
    let ration = polls.clone();
    let plan = move |args: &Args<'_>| {
        let files = PathSource::new(path.clone().into(), Arc::new(Reading::from_args(args, &["file"])?), true);
        let lateness = args.duration("lateness", 0)?.unwrap_or(0);
        let admission = Admission { stamped: true, file: true, lateness, ..Admission::default() };
        Ok(Plan::source(Rationed(files, ration.clone()), args.source_schema()?, admission).adapts())
    };
    let mut catalogue = crate::catalogue();
    let rationed = Declaration::new("rationed", "", plan).with(Parameter::new("time_format", Kind::Text, ""));
    catalogue.add(rationed.with(Parameter::new("lateness", Kind::Duration, "")).inputs(0..=0));
    let tuning = Tuning { batch_bytes: 1, ..Tuning::default() };
    let mut manager = Manager::new(catalogue, Options { tuning, log: Arc::new(|_| {}), ..Options::default() });
    let reading = |value: &str| {
        network([OperatorSpec::new("rationed", "s").declare(FIELDS).param(option, value), folder.output("o.csv")])
    };
    manager.apply(&reading(before)).unwrap();
    while polls.load(SeqCst) > 0 && manager.poll() == Status::Running {
        std::thread::yield_now();
    }
    manager.hold();
    manager.apply(&reading(after)).unwrap();
    polls.store(usize::MAX, SeqCst);
    manager.release();
    manager.run().unwrap();
    folder.rows("o.csv").iter().map(|row| &row[..1]).collect()
}

#[test]
fn a_half_read_file_keeps_its_place_when_other_records_become_rejects() {
    let text = "ts,n\n2027-02-01,1\n01 02 2027,2\n2027-02-02,3\n2027-02-03,4\n04 02 2027,5\n05 02 2027,6\n";
    assert_eq!(numbers_across_an_edit(text, "time_format", ["%Y-%m-%d", "%d %m %Y"]), "13456");
}

#[test]
fn a_half_read_file_that_loses_its_lateness_first_gives_what_it_held() {
    let text = "ts,n\n2027-02-02,2\n2027-02-01,1\n2027-02-03,3\n2027-02-04,4\n2027-02-05,5\n";
    assert_eq!(numbers_across_an_edit(text, "lateness", ["10d", "0s"]), "12345");
}

#[test]
fn a_run_that_crashes_after_each_checkpoint_writes_the_same_files() {
    let folder = Folder::with(&[("d.txt", "ts,n\n1,1\n"), ("e.txt", "ts,n\n40,1\n")]);
    let rows = |step: usize| (0..30).fold("ts,n\n".to_string(), |text, n| text + &format!("{},{n}\n", n * step));
    folder.write("a.txt", rows(2).as_bytes());
    folder.write("b.txt.gz", rows(3).as_bytes());
    folder
        .write("c.txt", &format!("\u{feff}{}", rows(5)).encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    folder.copy("?.txt*", "unbroken.csv").unwrap();

    let polls = Arc::new(AtomicUsize::new(0));
    let path = folder.path("?.txt*");
    let mut catalogue = crate::catalogue();
    let ration = polls.clone();
    let plan = move |args: &Args<'_>| {
        let source = Rationed(
            PathSource::new(path.clone().into(), Arc::new(Reading::from_args(args, &["file"])?), true),
            ration.clone(),
        );
        Ok(Plan::source(source, args.source_schema()?, Admission { stamped: true, file: true, ..Admission::default() }))
    };
    catalogue.add(Declaration::new("rationed", "", plan).inputs(0..=0));
    let start = |allowed: usize| {
        polls.store(allowed, SeqCst);
        Manager::new(
            catalogue.clone(),
            Options { tuning: Tuning { batch_bytes: 1, ..Tuning::default() }, ..Options::default() },
        )
    };
    let mut first = start(0);
    let mut store = MemoryStore::default();
    first
        .apply(&network([
            OperatorSpec::new("rationed", "s").declare(FIELDS),
            folder.output("out.csv"),
            folder.output("out.csv.gz"),
        ]))
        .unwrap();
    first.checkpoint(&mut store).unwrap();
    drop(first);
    for round in 0..24 {
        let mut manager = start(1 + round % 5);
        manager.recover(&store.load().unwrap().unwrap()).unwrap();
        while polls.load(SeqCst) > 0 && manager.poll() == Status::Running {
            std::thread::yield_now();
        }
        // A checkpoint that is lost leaves rows to be cut off.
        let mut lost = MemoryStore::default();
        manager.checkpoint(if round % 3 == 0 { &mut lost } else { &mut store }).unwrap();
    }
    assert!((20..80).contains(&folder.rows("out.csv").len()));
    let mut last = start(usize::MAX);
    let checkpoint = store.load().unwrap().unwrap();
    last.recover(&checkpoint).unwrap();
    last.run().unwrap();
    assert_eq!([folder.read("out.csv"), folder.read("out.csv.gz")], [(); 2].map(|()| folder.read("unbroken.csv")));

    folder.write("a.txt", b"ts,n\n7,7\n");
    assert_fails(start(0).recover(&checkpoint).map(drop).map_err(|refusal| refusal.to_string()), "has been replaced");
}

#[test]
fn a_file_is_followed_across_rotations_and_a_change() {
    let folder = Folder::with(&[]);
    let append = |name: &str, text: &str| {
        let file = std::fs::File::options().create(true).append(true).open(folder.path(name));
        file.unwrap().write_all(text.as_bytes()).unwrap();
    };
    let wait_for = |rows: &[&str]| {
        let start = std::time::Instant::now();
        while folder.rows("out.csv") != rows {
            assert!(start.elapsed().as_secs() < 20, "{:?} is not {rows:?}", folder.rows("out.csv"));
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    };
    let mut manager = Manager::new(crate::catalogue(), Options { log: Arc::new(|_| {}), ..Options::default() });
    let mut apply = |field: &str, sink: &str| {
        let input = folder.input("log.csv").declare(&[field]).param("follow", true);
        let output = OperatorSpec::new("out", sink).param("location", folder.path("out.csv")).input("s");
        manager.apply(&network([input, output])).map_err(|refusal| refusal.to_string()).unwrap();
    };
    apply("int n", "first");
    append("log.csv", "n,m\n1,10\n2,2");
    wait_for(&["1"]);
    // The new source goes on in the middle of a row, and the new sink continues the file.
    apply("int n from \"m\"", "second");
    append("log.csv", "0\n");
    wait_for(&["1", "20"]);
    std::fs::rename(folder.path("log.csv"), folder.path("log.1")).unwrap();
    append("log.csv", "");
    append("log.1", "3,30\n");
    append("log.csv", "m\n40\n");
    wait_for(&["1", "20", "30", "40"]);
    folder.write("log.csv", b"m\n50\n60\n");
    wait_for(&["1", "20", "30", "40", "50", "60"]);
}
