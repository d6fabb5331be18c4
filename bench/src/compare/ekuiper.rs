//! Sets eKuiper up: every port on loopback, one shared stream, and some rules.

use super::Peer;
use crate::Result;
use serde_json::json;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};

/// Each rule is a condition, and the topic for the readings that meet it.
pub fn command(folder: &Path, broker_port: u16, input: &str, rules: &[(String, String)]) -> Result<Command> {
    let home = folder.join("ekuiper");
    for name in ["etc", "data", "log", "plugins"] {
        std::fs::create_dir_all(home.join(name))?;
    }
    let listeners = (0..3).map(|_| TcpListener::bind("127.0.0.1:0")).collect::<std::io::Result<Vec<_>>>()?;
    let port = |index: usize| listeners[index].local_addr().map(|address| address.port());
    let server = format!("tcp://127.0.0.1:{broker_port}");

    // JSON is YAML too.
    let settings = json!({
        "basic": {
            "ip": "127.0.0.1", "port": port(0)?, "restIp": "127.0.0.1", "restPort": port(1)?, "pprof": false,
            "logLevel": "error", "fileLog": true, "consoleLog": false, "timezone": "UTC", "rulePatrolInterval": "10s",
        },
        "source": { "httpServerIp": "127.0.0.1", "httpServerPort": port(2)? },
        "store": { "type": "sqlite", "extStateType": "sqlite" },
    });
    let source = json!({ "default": { "server": server, "qos": 0, "protocolVersion": "3.1.1" } });
    let stream = format!(
        r#"CREATE STREAM s (ts bigint, sensorID string, flowrate float) WITH (DATASOURCE="{input}", FORMAT="JSON", SHARED="true")"#
    );
    let rule = |(number, (condition, topic)): (usize, &(String, String))| {
        let id = format!("rule{number}");
        let sql = format!("SELECT ts, sensorID, flowrate FROM s WHERE {condition}");
        let action = json!({ "mqtt": { "server": server, "topic": topic, "qos": 0, "sendSingle": true } });
        (id.clone(), json!({ "id": id, "sql": sql, "actions": [action] }).to_string())
    };
    let rules: serde_json::Value = rules.iter().enumerate().map(rule).collect();
    let ruleset = json!({ "streams": { "s": stream }, "tables": {}, "rules": rules });
    for (name, content) in [("kuiper.yaml", settings), ("mqtt_source.yaml", source), ("init.json", ruleset)] {
        std::fs::write(home.join("etc").join(name), content.to_string())?;
    }
    let mut command = Command::new(Peer::Ekuiper.home().join("kuiperd"));
    command
        .env("KuiperBaseKey", &home)
        .current_dir(&home)
        .stdout(Stdio::null())
        .stderr(std::fs::File::create(home.join("log/stderr"))?);
    Ok(command)
}
