//! PostgreSQL, against a server of the test's own.

use crate::conformance::SECRET;
use crate::connectors::{EVERY_TYPE, EVERY_TYPE_STREAM, shows, start};
use crate::support::{Folder, Ran, Running, eventually, free_port};
use rustix::process::{Signal, geteuid};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

/// The server refuses to run as root.
const NOBODY: u32 = 65534;

/// A server on loopback, with the superuser `dsm`. It speaks TLS if asked, with a certificate from `ours.pem`.
pub struct Cluster {
    pub port: u16,
    server: Option<Running>,
    folder: Folder,
}

/// Debian keeps the server's programs off the path.
fn program(name: &str) -> PathBuf {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    versions
        .map(|version| version.path().join("bin").join(name))
        .filter(|path| path.exists())
        .max()
        .unwrap_or(name.into())
}

impl Cluster {
    pub fn start() -> Self {
        let folder = Folder::with(&[("password", SECRET)]);
        folder.certificates();
        std::fs::set_permissions(folder.path("hub.key"), PermissionsExt::from_mode(0o600)).unwrap();
        for name in ["", "hub.key"].iter().filter(|_| geteuid().is_root()) {
            chown(folder.path(name), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let mut cluster = Self { port: free_port(), server: None, folder };
        let options = "-D data -U dsm --pwfile password --auth scram-sha-256 --no-sync --encoding UTF8 --no-locale";
        Ran::from(cluster.command("initdb").args(options.split(' ')).output().unwrap()).ok();
        cluster.serve();
        cluster
    }

    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(program(name));
        command.current_dir(self.folder.path(""));
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    pub fn serve(&mut self) {
        let settings = "listen_addresses=127.0.0.1 unix_socket_directories= fsync=off shared_buffers=16MB \
                        ssl=on ssl_cert_file=../hub.pem ssl_key_file=../hub.key timezone=America/Denver";
        let mut command = self.command("postgres");
        command
            .args(["-D", "data", "-p", &self.port.to_string()])
            .args(settings.split_whitespace().flat_map(|it| ["-c", it]));
        self.server = Some(Running(command.stderr(Stdio::null()).spawn().unwrap()));
        eventually("the server", || self.try_sql("SELECT 1").is_ok());
    }

    /// Ends the server at once, so that it must recover from its log.
    pub fn crash(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.signal(Signal::QUIT);
            server.exit_status();
        }
    }

    pub fn try_sql(&self, sql: &str) -> Result<String, String> {
        let mut psql = Command::new(program("psql"));
        psql.args(["-XAtq", "-h", "127.0.0.1", "-p", &self.port.to_string(), "-U", "dsm", "-d", "postgres", "-c", sql]);
        let ran =
            Ran::from(psql.env("PGPASSWORD", SECRET).env("PGTZ", "UTC").env("PGSSLMODE", "disable").output().unwrap());
        if ran.status == 0 { Ok(ran.stdout) } else { Err(ran.stderr) }
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.try_sql(sql).unwrap()
    }

    /// A network in which `SERVER` stands for the location and the login.
    fn fill(&self, network: &str) -> String {
        network.replace(
            "SERVER",
            &format!(r#""postgres://127.0.0.1:{}/postgres", user: "dsm", password: "{SECRET}""#, self.port),
        )
    }

    fn run(&self, network: &str) -> Ran {
        self.folder.write("n.mdsl", &self.fill(network));
        self.folder.dsm("run n.mdsl --rejects rejects")
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.crash();
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_type_has_its_column_and_comes_back_over_tls() {
    let cluster = Cluster::start();
    cluster.folder.write("all.jsonl", EVERY_TYPE);
    cluster.sql("CREATE SCHEMA home");
    let table = r#"SERVER, table: "home.A \"t\"", ca: "ours.pem""#;
    cluster.run(&format!(r#"{EVERY_TYPE_STREAM} r s = in("all.jsonl"); out({table}, s);"#)).ok();
    let query = r#"SELECT ts, pg_typeof(n), x, ok, took, raw, list -> 0, slot ->> 'name' FROM home."A ""t""" LIMIT 1"#;
    assert_eq!(cluster.sql(query), "2027-02-03 04:05:06.789+00|bigint|0.1|t|00:01:30.5|\\x00ff10|1.5|a\n");
    assert_eq!(cluster.run(&format!(r#"{EVERY_TYPE_STREAM} r s = in({table}); out("-", s);"#)).ok(), EVERY_TYPE);

    let read = |options: &str, query: &str| {
        cluster.run(&format!(
            r#"stream r {{ bool ssl; }} r s = in(SERVER, query: "{query}"{options}); out("-", payload: ssl, s);"#
        ))
    };
    let query = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid() -- this connection";
    assert_eq!(read(r#", ca: "ours.pem""#, query).ok(), "true\n");
    read(r#", ca: "other.pem""#, query).says(1, &["not signed by a trusted authority"]);
    read("", "SELECT nothing").says(1, &[r#"column "nothing" does not exist"#]);
    read(", timeout: 1s", "SELECT pg_sleep(30) IS NULL AS ssl").says(1, &["statement timeout"]);
    cluster.sql("CREATE SEQUENCE counter");
    read("", "SELECT nextval('counter') > 0 AS ssl").says(1, &["read-only transaction"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn any_column_is_inferred_and_read() {
    let cluster = Cluster::start();
    cluster.sql(
        r#"CREATE TYPE mood AS ENUM ('calm'); CREATE TABLE empty (ts timestamptz, n integer);
           CREATE TABLE t AS SELECT timestamp '2027-07-01 12:00:00.1239' AS taken, 21.3::real AS "Temp (C)", 12.50::numeric AS eur,
           'NaN'::float8 AS nan, '007'::text AS code, ARRAY[1, NULL] AS list, '{"a": [1]}'::jsonb AS doc, 'calm'::mood AS mood,
           interval '1 day 2 hours' AS took, date '2027-01-02' AS day, inet '192.0.2.1' AS address"#,
    );
    let mut infer =
        cluster.folder.command(&format!("infer postgres://127.0.0.1:{}/postgres --zone Europe/Oslo", cluster.port));
    let inferred =
        Ran::from(infer.args(["--with", &format!(r#"user: "dsm", password: "{SECRET}""#)]).output().unwrap()).ok();
    assert!(!inferred.contains(SECRET) && inferred.contains(r#"table: "empty""#), "{inferred}");
    cluster.folder.write("n.mdsl", &inferred);
    let printed =
        Ran::from(cluster.folder.command("run n.mdsl --strict").env("DSM_PASSWORD", SECRET).output().unwrap()).ok();
    let expected = r#"{"ts":"2027-07-01T10:00:00.123Z","temp_c":21.3,"eur":12.5,"nan":null,"code":"007","list":[1,null],"doc":"{\"a\": [1]}","mood":"calm","took":93600.0,"day":"2027-01-01T23:00:00.000Z","address":"192.0.2.1"}"#;
    assert_eq!(printed.trim(), expected, "{inferred}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_refused_row_costs_no_other_and_a_column_of_the_wrong_type_costs_none() {
    let cluster = Cluster::start();
    cluster.sql("CREATE TABLE t (id serial, n smallint CHECK (n <> 3) UNIQUE DEFERRABLE INITIALLY DEFERRED, word varchar(3), x integer)");
    let network = r#"stream r { int n; string word; float x; } r s = in("-"); out(SERVER, table: "t", s);"#;
    let (folder, mut dsm) = start(&cluster.fill(network));
    let rows = [(1, "a"), (2, "long"), (3, "c"), (70_000, "d"), (1, "e"), (4, "\\u0000"), (5, "g")];
    let lines: String = rows.iter().map(|(n, word)| format!("{{\"n\":{n},\"word\":\"{word}\",\"x\":0.5}}\n")).collect();
    dsm.0.stdin.as_ref().unwrap().write_all(lines.as_bytes()).unwrap();
    shows(&folder, "err", "the column `x` is integer, and the field needs double precision");
    cluster.sql("ALTER TABLE t ALTER x TYPE numeric");
    eventually("the rows", || cluster.sql("SELECT n, word, x FROM t ORDER BY id") == "1|a|0.5\n5|g|0.5\n");
    drop(dsm.0.stdin.take());
    assert_eq!(dsm.exit_status(), Some(0));
    assert_eq!(folder.read("err").matches("the database refused it").count(), 5, "{}", folder.read("err"));
}
