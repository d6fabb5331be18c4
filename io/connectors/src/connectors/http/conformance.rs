//! The HTTP server and the HTTP sink in the conformance suite.

use crate::conformance::site::post;
use crate::conformance::{Case, Counterpart, Link, Numbers, SECRET, conforms, lines, numbers_in};
use crate::support::{Running, connect, free_port};
use std::path::{Path, PathBuf};
use std::process::Command;

const SERVER: Case = Case {
    guarantee: "HTTP",
    network: r#"stream r { int n; } r s = in("http://ADDRESS/in", token: SECRET);"#,
    start: |_| Box::new(Client(free_port())),
    ..Case::SOURCE
};

const SINK: Case = Case {
    guarantee: "HTTP",
    network: r#"out("http://ADDRESS/hook/{n}", payload: n, token: SECRET, s);"#,
    start: Nginx::start,
    test: r#"give s {n: 7}; expect "http://ADDRESS/hook/7" "7";"#,
    sends_commands: true,
    ..Case::SINK
};

conforms!(server, SERVER);
conforms!(
    #[ignore = "needs nginx"]
    sink,
    SINK
);

struct Client(u16);

impl Counterpart for Client {
    fn link(&self) -> Link {
        Link::TcpListener(self.0)
    }

    fn give(&mut self, numbers: Numbers) -> bool {
        post(self.0, "/in", &format!("authorization: Bearer {SECRET}\r\n"), &lines(numbers))
    }
}

/// It logs the path of each post that has the token.
struct Nginx {
    folder: PathBuf,
    port: u16,
    process: Option<Running>,
}

impl Nginx {
    fn start(folder: &Path) -> Box<dyn Counterpart> {
        let port = free_port();
        let temporary: String =
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path .;")).concat();
        let settings = format!(
            r#"daemon off; master_process off; pid nginx.pid; events {{}}
               http {{ {temporary} log_format taken '$status $uri';
                 server {{ listen 127.0.0.1:{port}; access_log posts taken;
                   if ($http_authorization != "Bearer {SECRET}") {{ return 401; }}
                   return 204; }} }}"#
        );
        let folder = folder.join("nginx");
        std::fs::create_dir(&folder).unwrap();
        std::fs::write(folder.join("nginx.conf"), settings).unwrap();
        let mut nginx = Self { folder, port, process: None };
        nginx.restart();
        Box::new(nginx)
    }
}

impl Counterpart for Nginx {
    fn link(&self) -> Link {
        Link::Tcp(self.port)
    }

    fn taken(&mut self) -> Vec<u64> {
        numbers_in(&std::fs::read_to_string(self.folder.join("posts")).unwrap().replace("204 /hook/", ""))
    }

    fn restart(&mut self) {
        self.process = None;
        let mut command = Command::new("nginx");
        command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
        command.args(["-e", "errors", "-c", "nginx.conf", "-p"]).arg(&self.folder);
        self.process = Some(Running(command.spawn().unwrap()));
        connect(self.port);
    }
}
