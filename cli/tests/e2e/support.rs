//! Runs `dsm` in a scratch folder.

use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use std::fs::File;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// The root of the repository.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Waits for a condition. The limit is generous, since it only ends a test that has already failed.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    /// A file's text; empty if it is not there.
    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn append(&self, name: &str, text: &str) {
        let file = File::options().create(true).append(true).open(self.path(name));
        std::io::Write::write_all(&mut file.unwrap(), text.as_bytes()).unwrap();
    }

    /// The text in a gzip file.
    pub fn gunzip(&self, name: &str) -> String {
        std::io::read_to_string(flate2::read::MultiGzDecoder::new(File::open(self.path(name)).unwrap())).unwrap()
    }

    /// Runs `dsm` until a file has this many lines, and then stops it with SIGTERM.
    pub fn dsm_until(&self, arguments: &str, file: &str, lines: usize) -> Ran {
        let stderr = File::create(self.path("stderr")).unwrap();
        let mut running = Running(self.command(arguments).stderr(stderr).spawn().unwrap());
        let mut has_ended = || running.0.try_wait().unwrap().is_some();
        eventually("the output", || has_ended() || self.read(file).lines().count() >= lines);
        if !has_ended() {
            running.signal(Signal::TERM);
        }
        Ran { status: running.exit_status().unwrap_or(-1), stdout: String::new(), stderr: self.read("stderr") }
    }

    /// Makes the authorities `ours.pem` and `other.pem`, and from the first `hub.pem` and `hub.key` for 127.0.0.1.
    pub fn certificates(&self) {
        let script = "new='openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256'
            for ca in ours other; do $new -subj /CN=$ca -keyout $ca.key -out $ca.pem; done
            $new -subj /CN=hub -keyout hub.key -out hub.pem -CA ours.pem -CAkey ours.key \
                -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
        Ran::from(Command::new("sh").args(["-ec", script]).current_dir(self.0.path()).output().unwrap()).ok();
    }

    /// `dsm` with these arguments, which hold no spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_dsm"));
        command.args(arguments.split_whitespace()).current_dir(self.0.path()).stdin(Stdio::null());
        command
    }

    pub fn dsm(&self, arguments: &str) -> Ran {
        self.command(arguments).output().unwrap().into()
    }
}

/// A finished run.
#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    /// Its standard output, if it succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self.stdout
    }

    /// Demands this status, and these words on standard error.
    #[track_caller]
    pub fn says(self, status: i32, words: &[&str]) -> Self {
        assert_eq!(self.status, status, "{}", self.stderr);
        words.iter().for_each(|word| assert!(self.stderr.contains(word), "no {word:?} in:\n{}", self.stderr));
        self
    }
}

/// A process that is killed when its test ends.
pub struct Running(pub Child);

impl Running {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn exit_status(&mut self) -> Option<i32> {
        eventually("the process to end", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A pseudo-terminal: our end, and the program's.
pub fn terminal() -> (File, File) {
    let ours = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&ours).and_then(|()| unlockpt(&ours)).unwrap();
    rustix::termios::tcsetwinsize(
        &ours,
        rustix::termios::Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 },
    )
    .unwrap();
    let theirs =
        File::options().read(true).write(true).open(ptsname(&ours, Vec::new()).unwrap().to_str().unwrap()).unwrap();
    (ours.into(), theirs)
}

/// A TCP port on loopback that nothing listens on. It lies below the range from which the system picks, so no other test's
/// socket can take it meanwhile.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || (10_000 + (std::process::id() * 101 + TAKEN.fetch_add(1, Relaxed)) % 20_000) as u16;
    std::iter::repeat_with(next).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// Connects on loopback, once something listens. A read fails in the end, where it would hang.
pub fn connect(port: u16) -> TcpStream {
    let mut stream = None;
    eventually("the listener", || {
        stream = TcpStream::connect(("127.0.0.1", port)).ok();
        stream.is_some()
    });
    stream.inspect(|stream| stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap()).unwrap()
}
