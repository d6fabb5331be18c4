//! The other products: fetches each from its own packages, and talks to its driver in `bench/peers`.

use super::contest::{Pass, Round};
use crate::Result;
use crate::subject::Subject;
use std::io::{BufRead, BufReader, Lines, Write};
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Command, Stdio};
use std::time::Instant;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Peer {
    Esper,
    Siddhi,
    Flink,
    FlinkSql,
    Moa,
    NodeRed,
    Duckdb,
    Ekuiper,
}

/// Runs a tool, which is heard only if it fails.
fn quietly(command: &mut Command) -> Result<()> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.output().map_err(|error| format!("cannot start {program}: {error}"))?;
    if !output.status.success() {
        std::io::stderr().write_all(&[output.stdout, output.stderr].concat())?;
        return Err(format!("{program} failed").into());
    }
    Ok(())
}

impl Peer {
    pub fn name(self) -> &'static str {
        match self {
            Self::Esper => "Esper",
            Self::Siddhi => "Siddhi",
            Self::Flink => "Flink",
            Self::FlinkSql => "Flink SQL",
            Self::Ekuiper => "eKuiper",
            Self::Moa => "MOA",
            Self::NodeRed => "Node-RED",
            Self::Duckdb => "DuckDB",
        }
    }

    fn folder(self) -> String {
        self.name().to_lowercase().replace(' ', "-")
    }

    /// The folder of its driver.
    pub fn sources(self) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("peers").join(self.folder())
    }

    /// The folder that it is fetched into.
    pub fn home(self) -> PathBuf {
        crate::target().join("peers").join(self.folder())
    }

    /// The file that names its packages, and the text that stands before the version there.
    fn manifest(self) -> (&'static str, &'static str) {
        match self {
            Self::NodeRed => ("package.json", r#""node-red": ""#),
            Self::Duckdb => ("requirements.txt", "duckdb=="),
            Self::Ekuiper => ("go.mod", "ekuiper/v2 v"),
            _ => ("pom.xml", "<peer.version>"),
        }
    }

    pub fn version(self) -> Result<String> {
        let (manifest, before) = self.manifest();
        let text = std::fs::read_to_string(self.sources().join(manifest))?;
        let (_, rest) = text.split_once(before).ok_or(format!("{manifest} lacks {before}"))?;
        Ok(rest.chars().take_while(|c| c.is_ascii_digit() || *c == '.').collect())
    }

    /// Installs its packages, unless those of this manifest are there, and compiles its driver.
    pub fn fetch(self) -> Result<()> {
        let (name, home) = (self.manifest().0, self.home());
        let (manifest, stamp) = (std::fs::read(self.sources().join(name))?, home.join("fetched"));
        if !std::fs::read(&stamp).is_ok_and(|fetched| fetched == manifest) {
            eprintln!("  fetching {} into {}", self.name(), home.display());
            if home.exists() {
                std::fs::remove_dir_all(&home)?;
            }
            std::fs::create_dir_all(&home)?;
            std::fs::write(home.join(name), &manifest)?;
            let (program, arguments) = match self {
                Self::NodeRed => ("npm", "install --ignore-scripts --no-audit --no-fund"),
                Self::Duckdb => ("python3", "-m pip install --target lib -r requirements.txt"),
                Self::Ekuiper => {
                    ("go", "build -mod=mod -trimpath -tags core github.com/lf-edge/ekuiper/v2/cmd/kuiperd")
                }
                _ => ("mvn", "--quiet --batch-mode dependency:copy-dependencies -DoutputDirectory=lib"),
            };
            // eKuiper's makers build its core without C.
            let environment = (self == Self::Ekuiper).then_some(("CGO_ENABLED", "0"));
            quietly(Command::new(program).args(arguments.split(' ')).envs(environment).current_dir(&home))?;
            std::fs::write(stamp, manifest)?;
        }
        if name == "pom.xml" {
            let mut javac = Command::new("javac");
            javac.args(["-proc:none", "-cp", "lib/*", "-d", "classes"]).current_dir(&home);
            quietly(javac.arg(self.sources().join("Peer.java")).arg(self.sources().with_file_name("Driver.java")))?;
        }
        Ok(())
    }

    fn driver(self) -> Result<Command> {
        let (home, mut command) = (self.home(), Command::new(if self == Self::Duckdb { "python3" } else { "java" }));
        if self == Self::Duckdb {
            command.env("PYTHONPATH", home.join("lib")).arg(self.sources().join("peer.py"));
        } else {
            // The collector with the best throughput, and a heap that it need not grow.
            command.args(["-XX:+UseParallelGC", "-Xms2g", "-Xmx2g", "-cp"]);
            command.arg(std::env::join_paths([home.join("classes"), home.join("lib/*")])?).arg("Peer");
        }
        Ok(command)
    }
}

/// A peer's driver, which lives through all rounds so that it stays warm.
///
/// It prints `ready` once it could take an event, and `loaded` once it has its input. Then it answers each line `check`
/// or `time` with a [`Round`] in JSON.
pub struct Worker {
    process: Subject,
    answers: Lines<BufReader<ChildStdout>>,
    log: PathBuf,
}

impl Worker {
    /// Gives the seconds until it was ready, too.
    pub fn start(peer: Peer, folder: &Path, arguments: &[&str]) -> Result<(Self, f64)> {
        let (mut command, log) = (peer.driver()?, folder.join(format!("{}.log", peer.name())));
        command.args(arguments).current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped());
        let (start, mut process) = (Instant::now(), Subject::start(command.stderr(std::fs::File::create(&log)?))?);
        let answers = BufReader::new(process.0.stdout.take().ok_or("no pipe")?).lines();
        let mut worker = Self { process, answers, log };
        let mut wait_for = |word: &str| match worker.answer() {
            Ok(line) if line == word => Ok(start.elapsed().as_secs_f64()),
            Ok(line) => Err(format!("{} said {line:?} in place of {word:?}", peer.name())),
            Err(error) => Err(format!("{}: {error}", peer.name())),
        };
        let startup = wait_for("ready")?;
        wait_for("loaded")?;
        Ok((worker, startup))
    }

    fn answer(&mut self) -> Result<String> {
        match self.answers.next() {
            Some(line) => Ok(line?),
            None => Err(format!("its driver ended\n{}", std::fs::read_to_string(&self.log)?).into()),
        }
    }

    pub fn round(&mut self, pass: Pass) -> Result<Round> {
        let request = if pass == Pass::Check { "check\n" } else { "time\n" };
        self.process.0.stdin.as_mut().ok_or("no pipe")?.write_all(request.as_bytes())?;
        Ok(serde_json::from_str(&self.answer()?)?)
    }
}
