//! nginx, InfluxDB and VictoriaMetrics, on loopback.

use crate::support::{Running, connect, eventually, free_port};
use std::fs::File;
use std::io::Write;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

/// It serves the files that are [`put`](Self::put).
pub struct Nginx {
    pub port: u16,
    folder: PathBuf,
    versions: u64,
    process: Option<Running>,
}

impl Nginx {
    /// In the directives of its `server`, `PORT` stands for its port, and `OTHER` for a second one, which is another origin.
    pub fn start(parent: &Path, directives: &str) -> Self {
        let port = free_port();
        let other_port = free_port();
        let directives = directives.replace("PORT", &port.to_string()).replace("OTHER", &other_port.to_string());
        let temporary: String =
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path .;")).concat();
        let settings = format!(
            r#"daemon off; master_process off; pid nginx.pid; events {{}}
               http {{ {temporary} default_type application/json;
                 log_format seen '$status $request_method $request_uri $http_authorization $http_x_key $gzip_ratio';
                 server {{ listen 127.0.0.1:{port}; listen 127.0.0.1:{other_port}; root www; access_log requests seen;
                   {directives} }} }}"#
        );
        let folder = parent.join("nginx");
        std::fs::create_dir_all(folder.join("www")).unwrap();
        std::fs::write(folder.join("nginx.conf"), settings).unwrap();
        let mut nginx = Self { port, folder, versions: 0, process: None };
        nginx.restart();
        nginx
    }

    pub fn stop(&mut self) {
        self.process = None;
    }

    pub fn restart(&mut self) {
        self.stop();
        let mut command = Command::new("nginx");
        command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
        command.args(["-e", "errors", "-c", "nginx.conf", "-p"]).arg(&self.folder);
        self.process = Some(Running(command.spawn().unwrap()));
        connect(self.port);
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Each version gets a second of its own, since nginx makes the ETag of that and the size.
    pub fn put(&mut self, name: &str, contents: impl AsRef<[u8]>) {
        self.versions += 1;
        let draft = self.folder.join("draft");
        let mut file = File::create(&draft).unwrap();
        file.write_all(contents.as_ref()).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(self.versions)).unwrap();
        std::fs::rename(draft, self.folder.join("www").join(name)).unwrap();
    }

    /// A line for each request: its status, method, target, `Authorization`, `X-Key` and ratio of compression.
    pub fn requests(&self) -> String {
        std::fs::read_to_string(self.folder.join("requests")).unwrap()
    }
}

/// A server that takes line protocol.
pub struct Database {
    pub port: u16,
    command: Command,
    process: Option<Running>,
}

impl Database {
    /// It has the database `home`, for the user `dsm` with this password.
    pub fn influx(parent: &Path, password: &str) -> Self {
        let port = free_port();
        let folder = parent.join("influx");
        let path = folder.display();
        let settings = format!(
            "reporting-enabled = false\nreporting-disabled = true\nbind-address = '127.0.0.1:{}'\n\
             [meta]\ndir = '{path}/meta'\n[data]\ndir = '{path}/data'\nwal-dir = '{path}/wal'\n\
             [monitor]\nstore-enabled = false\n[http]\nbind-address = '127.0.0.1:{port}'\nauth-enabled = true\n",
            free_port()
        );
        std::fs::create_dir(&folder).unwrap();
        std::fs::write(folder.join("influxdb.conf"), settings).unwrap();
        let mut command = Command::new("influxd");
        command.arg("-config").arg(folder.join("influxdb.conf"));
        let database = Self::start(port, command, &folder);
        database.query(password, &format!("CREATE USER dsm WITH PASSWORD '{password}' WITH ALL PRIVILEGES"));
        database.query(password, "CREATE DATABASE home");
        database
    }

    pub fn victoria_metrics(parent: &Path) -> Self {
        let port = free_port();
        let folder = parent.join("victoria");
        std::fs::create_dir(&folder).unwrap();
        let mut command = Command::new("victoria-metrics");
        command.arg(format!("-httpListenAddr=127.0.0.1:{port}")).arg(format!("-storageDataPath={}", folder.display()));
        Self::start(port, command, &folder)
    }

    fn start(port: u16, mut command: Command, folder: &Path) -> Self {
        command.stdout(Stdio::null()).stderr(File::create(folder.join("log")).unwrap());
        let mut database = Self { port, command, process: None };
        database.restart();
        database
    }

    pub fn restart(&mut self) {
        self.process = None;
        self.process = Some(Running(self.command.spawn().unwrap()));
        eventually("the database", || TcpStream::connect(("127.0.0.1", self.port)).is_ok());
    }

    /// The body of the answer to a request such as `GET /ping`.
    pub fn ask(&self, request: &str) -> String {
        let mut stream = connect(self.port);
        write!(stream, "{request} HTTP/1.0\r\naccept: application/csv\r\n\r\n").unwrap();
        std::io::read_to_string(stream).unwrap().split_once("\r\n\r\n").unwrap().1.into()
    }

    /// The last cell of each row that InfluxDB gives.
    pub fn query(&self, password: &str, query: &str) -> Vec<String> {
        let rows = self.ask(&format!("POST /query?db=home&u=dsm&p={password}&q={}", query.replace(' ', "+")));
        rows.lines().skip(1).filter_map(|row| row.rsplit(',').next()).map(String::from).collect()
    }
}
