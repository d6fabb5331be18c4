//! `dtree`: its rate on generated streams, and its accuracy on two public data sets.

use crate::measure::{self, Batches};
use crate::report::{figure, goal};
use crate::{Result, Setup};
use dsm_runtime::tuple::{Batch, Writer};
use dsm_runtime::{Field, OperatorSpec, Schema, Type, Value};
use fastrand::Rng;
use std::fs::File;
use std::path::Path;
use std::process::Command;

/// The variable that names the folder with `occupancy/` and `electricity/`.
const DATA: &str = "DSM_BENCH_DATA";

pub struct Generator {
    pub name: &'static str,
    /// The features, and then `bool class`.
    fields: &'static [&'static str],
    write: fn(&mut Rng, &mut Writer<'_>),
}

pub const GENERATORS: [Generator; 2] = [
    Generator { name: "SEA", fields: &["float a", "float b", "float c", "bool class"], write: sea },
    Generator {
        name: "Agrawal",
        fields: &[
            "float salary",
            "float commission",
            "float age",
            "string education",
            "string car",
            "string zip",
            "float house",
            "float years",
            "float loan",
            "bool class",
        ],
        write: agrawal,
    },
];

/// The first concept of Street and Kim (2001), with a tenth of the labels wrong.
fn sea(random: &mut Rng, writer: &mut Writer<'_>) {
    let [a, b, c] = [(); 3].map(|()| random.f64() * 10.0);
    writer.float(a).float(b).float(c).push(&Value::Bool((a + b <= 8.0) != (random.f64() < 0.1)));
}

/// The first function of Agrawal, Imielinski and Swami (1993). Numbers are then moved by up to 5% of their range.
fn agrawal(random: &mut Rng, writer: &mut Writer<'_>) {
    let (age, education, car, zip) = (random.u8(20..=80), random.u8(..5), random.u8(1..=20), random.u8(..9));
    let [salary, commission, house, years, loan] = [(); 5].map(|()| random.f64());
    let mut blurred = |share: f64, least: f64, most: f64| {
        least + (most - least) * (share + 0.1 * (random.f64() - 0.5)).clamp(0.0, 1.0)
    };
    writer.float(blurred(salary, 20e3, 150e3));
    writer.float(if 20e3 + 130e3 * salary >= 75e3 { 0.0 } else { blurred(commission, 10e3, 75e3) });
    writer.float(blurred(f64::from(age - 20) / 60.0, 20.0, 80.0).round());
    writer.text(&education.to_string()).text(&car.to_string()).text(&zip.to_string());
    writer.float(blurred(house, 50e3, 150e3) * f64::from(9 - zip));
    writer.float(blurred(years, 1.0, 30.0).round()).float(blurred(loan, 0.0, 500e3));
    writer.push(&Value::Bool(!(40..60).contains(&age)));
}

impl Generator {
    /// The stream's declaration.
    pub fn declared(&self) -> Vec<&'static str> {
        [&["time ts"], self.fields].concat()
    }

    pub fn features(&self) -> Vec<String> {
        self.columns().map(|field| field.name).filter(|name| name != "class").collect()
    }

    /// A tree with the default options.
    pub fn tree(&self) -> OperatorSpec {
        OperatorSpec::new("dtree", "tree").param("label", "class").param("features", self.features())
    }

    pub fn schema(&self) -> Result<Schema> {
        Ok(Schema::new(self.columns()).map_err(|problem| problem.to_string())?)
    }

    fn columns(&self) -> impl Iterator<Item = Field> {
        self.fields
            .iter()
            .filter_map(|field| field.split_once(' '))
            .filter_map(|(ty, name)| Some(Field::new(name, Type::named(ty)?)))
    }

    pub fn batches(&self, count: usize) -> Result<Batches> {
        let schema = self.schema()?;
        let (mut random, mut batches, mut batch) = (Rng::with_seed(1), Vec::new(), Batch::default());
        let size = dsm_runtime::Tuning::default().batch_bytes;
        for ts in 0..count as i64 {
            (self.write)(&mut random, &mut batch.write(&schema, ts));
            batches.extend((batch.bytes().len() >= size).then(|| std::mem::take(&mut batch)));
        }
        Ok(batches.into_iter().chain([batch]).collect())
    }
}

pub fn rate(setup: &Setup) -> Result<()> {
    let count = setup.size(1_000_000);
    for generator in &GENERATORS {
        let (batches, fields) = (generator.batches(count)?, generator.declared());
        for (drift, name) in [(false, generator.name.into()), (true, format!("{}, drift", generator.name))] {
            let (mut rates, mut accuracies) = (Vec::new(), Vec::new());
            for _ in 0..setup.rounds() {
                let (seconds, passed, stats) =
                    measure::with_stats(&fields, &batches, generator.tree().param("drift", drift))?;
                if passed != count {
                    return Err(format!("{passed} of {count} tuples came through").into());
                }
                rates.push(count as f64 / seconds / 1e6);
                accuracies.push(100.0 * stats.measures.get("accuracy").ok_or("the tree has no accuracy")?);
            }
            figure(&name, "M tuples/s", rates);
            figure(&format!("{name}, accuracy"), "%", accuracies);
        }
    }
    Ok(())
}

/// A data set's name, files, fields and features, and MOA's accuracy without drift and, if known, with it.
type DataSet = (&'static str, &'static str, &'static str, &'static str, [Option<f64>; 2]);

const DATA_SETS: [DataSet; 2] = [
    (
        "occupancy",
        "occupancy/data*.txt",
        r#"time ts from "date"; int class from "Occupancy";"#,
        "Temperature, Humidity, Light, CO2, HumidityRatio",
        [Some(98.92), None],
    ),
    (
        "electricity",
        "electricity/electricity.csv",
        "int class;",
        "period, nswprice, nswdemand, vicprice, vicdemand, transfer",
        [Some(78.28), Some(80.94)],
    ),
];

/// Trains on one file of the occupancy data and saves the tree, which another network then tests on the other two.
fn frozen_accuracy(setup: &Setup, data: &Path) -> Result<()> {
    let folder = setup.scratch.path();
    let (_, _, fields, features, _) = DATA_SETS[0];
    let floats: String = features.split(", ").map(|feature| format!("float {feature}; ")).collect();
    let run = |file: &str, options: &str| -> Result<f64> {
        let network = format!(
            r#"path input = "-"; stream row {{ {fields} {floats} }} row s = in(input);
               dtree({options}, s) |> aggregate(right = avg(if(prediction == class, 100, 0)), window: all) |> out("-");"#
        );
        std::fs::write(folder.join("n.mdsl"), network)?;
        let mut command = Command::new(&setup.dsm);
        command.arg("run").arg(folder.join("n.mdsl")).args(["--set", &format!("input={}", data.join(file).display())]);
        measure::process(command.stdout(File::create(folder.join("out.json"))?))?;
        let result: serde_json::Value = serde_json::from_reader(File::open(folder.join("out.json"))?)?;
        Ok(result["right"].as_f64().ok_or("the tree made no predictions")?)
    };
    run("datatraining.txt", &format!(r#"label: class, features: [{features}], save: "occupancy.tree""#))?;
    for (file, river) in [("datatest.txt", 96.47), ("datatest2.txt", 97.71)] {
        goal(&format!("frozen, {file}, %"), run(file, r#"load: "occupancy.tree", frozen: true"#)?, river..);
    }
    Ok(())
}

pub fn accuracy(setup: &Setup) -> Result<()> {
    let (data, folder) = (std::env::var_os(DATA).unwrap_or_default(), setup.scratch.path());
    let occupancy = Path::new(&data).join("occupancy");
    if !data.is_empty() && occupancy.is_dir() {
        frozen_accuracy(setup, &occupancy)?;
    }
    for (name, files, fields, features, peers) in DATA_SETS {
        if data.is_empty() || !Path::new(&data).join(name).is_dir() {
            println!("  {name}: skipped, since {DATA} names no folder that holds it");
            continue;
        }
        let floats: String = features.split(", ").map(|feature| format!("float {feature}; ")).collect();
        for (drift, peer) in [false, true].into_iter().zip(peers) {
            let network = format!(
                r#"path input = "-"; stream row {{ {fields} {floats} }} row s = in(input);
                   dtree(label: class, features: [{features}], drift: {drift}, s) |> select(class, prediction) |> out("-", format: csv);"#
            );
            std::fs::write(folder.join("n.mdsl"), network)?;
            let input = format!("input={}", Path::new(&data).join(files).display());
            let mut command = Command::new(&setup.dsm);
            command.arg("run").arg(folder.join("n.mdsl")).args(["--strict", "--set", &input]);
            measure::process(command.stdout(File::create(folder.join("out.csv"))?))?;
            let output = std::fs::read_to_string(folder.join("out.csv"))?;
            let rows: Vec<(&str, &str)> =
                output.lines().skip(1).filter_map(|line| line.split_once(',')?.1.split_once(',')).collect();
            let percent = |right: usize| 100.0 * right as f64 / rows.len() as f64;
            let ours = percent(rows.iter().filter(|(class, prediction)| class == prediction).count());
            let what = format!("{name}{}, %", if drift { ", drift" } else { "" });
            match peer {
                Some(peer) => goal(&what, ours, peer - 0.5..),
                None => println!("  {what:<44}{ours:>9.2}"),
            }
            if drift {
                let repeated = percent(rows.windows(2).filter(|pair| pair[0].0 == pair[1].0).count());
                println!("  {:<44}{repeated:>9.2}", format!("{name}, repeating the last label, %"));
            }
        }
    }
    Ok(())
}
