//! The examples that read devices, each against its simulator and a real database.

use crate::conformance::SECRET;
use crate::devices::Device;
use crate::postgres::Cluster;
use crate::support::{Folder, Ran, Running, eventually, free_port, root};
use rustix::process::Signal;
use std::process::Command;

/// Runs a copy of an example in the folder, with these variables.
fn run(folder: &Folder, example: &str, settings: &[String]) -> Running {
    std::fs::copy(root().join(format!("examples/{example}/{example}.mdsl")), folder.path("n.mdsl")).unwrap();
    let mut command = folder.command("run n.mdsl --state state");
    command.args(settings.iter().flat_map(|setting| ["--set", setting])).env("PGPASSWORD", SECRET);
    Running(command.spawn().unwrap())
}

fn stop(mut dsm: Running) {
    dsm.signal(Signal::TERM);
    assert_eq!(dsm.exit_status(), Some(0));
}

#[test]
fn they_pass_their_tests() {
    let mut command = Folder::with(&[]).command("test examples/solar examples/air-handler");
    let report = Ran::from(command.current_dir(root()).output().unwrap()).ok();
    let mut warnings = report.lines().filter(|line| line.contains("warning"));
    assert!(report.contains("7 passed") && warnings.all(|line| line.contains("while dsm was down")), "{report}");
}

#[test]
#[ignore = "needs pymodbus in target/peers/python, and sqlite3"]
fn the_car_charges_from_the_sun_and_in_cheap_hours() {
    let folder = Folder::with(&[]);
    let modbus = free_port().to_string();
    let tariff = free_port().to_string();
    let meter = folder.path("p1").display().to_string();
    let options = ["--modbus-port", &modbus, "--tariff-port", &tariff, "--meter", &meter];
    let house = Device::start("examples/solar/equipment.py", &options);
    // The night lasts all day here, so that the time of the test plays no part.
    let settings = |cheap_hours: u32| {
        [
            format!("inverter_unit=modbus://127.0.0.1:{modbus}/1"),
            format!("wallbox_unit=modbus://127.0.0.1:{modbus}/2"),
            format!("meter_port=serial://{meter}"),
            format!("tariff_url=http://127.0.0.1:{tariff}/tariff"),
            format!("cheap_hours={cheap_hours}"),
            "night_from=0".into(),
            "poll=500ms".into(),
            "step=2s".into(),
        ]
    };
    let has_row = |condition: &str| {
        let query = format!("SELECT count(*) > 0 FROM charging WHERE {condition}");
        folder.path("solar.db").exists()
            && crate::sqlite::try_sql(&folder.path("solar.db"), &query).is_ok_and(|it| it == "1\n")
    };

    let dsm = run(&folder, "solar", &settings(0));
    eventually("the surplus", || house.count("the wallbox is set to 11 A") > 0);
    eventually("its history", || {
        has_row("solar_w = 3000 AND car_w = 2530 AND grid_w = -70 AND amps = 11 AND NOT cheap")
    });
    stop(dsm);

    std::fs::remove_dir_all(folder.path("state")).unwrap();
    let _dsm = run(&folder, "solar", &settings(24));
    eventually("the full power", || house.count("the wallbox is set to 16 A") > 0);
    eventually("its history", || has_row("cheap AND amps = 16 AND import_kwh >= 1200"));
}

#[test]
#[ignore = "needs PostgreSQL, and bacpypes3 and DuckDB in target/peers/python"]
fn the_air_handler_is_trended() {
    let folder = Folder::with(&[]);
    std::fs::create_dir(folder.path("trend")).unwrap();
    let cluster = Cluster::start();
    let port = free_port().to_string();
    let _device = Device::start("examples/air-handler/controller.py", &["--port", &port]);
    let settings = [
        format!("device=bacnet://127.0.0.1:{port}/1234"),
        format!("database=postgres://127.0.0.1:{}/postgres", cluster.port),
        "poll=1s".into(),
        "step=2s".into(),
    ];
    let dsm = run(&folder, "air-handler", &settings);
    let query = "SELECT count(*) > 1 FROM air_handler WHERE supply BETWEEN 15 AND 18 AND back BETWEEN 21 AND 23 AND fan_share = 1";
    eventually("the means", || cluster.try_sql(query).is_ok_and(|answer| answer == "t\n"));
    stop(dsm);

    let query = "SELECT count(*) > 2, max(setpoint), bool_and(fan), min(back) > 20 FROM 'trend/*.parquet'";
    let mut python = Command::new("python3");
    python.args(["-c", "import duckdb, sys; print(duckdb.sql(sys.argv[1]).fetchall()[0])", query]);
    python.env("PYTHONPATH", root().join("target/peers/python")).current_dir(folder.path(""));
    assert_eq!(Ran::from(python.output().unwrap()).ok(), "(True, 18.0, True, True)\n");
}
