//! The networks of `examples/cookbook`, built into the binary.

use super::{Broker, Program};

/// How each recipe names its broker.
const LOCAL_BROKER: &str = r#"string broker = "mqtt://localhost";"#;

pub struct Recipe {
    pub name: &'static str,
    /// What it is for, in a few words.
    pub summary: &'static str,
    network: &'static str,
    tests: &'static str,
}

macro_rules! recipe {
    ($name:literal, $summary:literal) => {
        Recipe {
            name: $name,
            summary: $summary,
            network: include_str!(concat!("../../../../examples/cookbook/", $name, ".mdsl")),
            tests: include_str!(concat!("../../../../examples/cookbook/", $name, ".test.mdsl")),
        }
    };
}

/// In the order of the cookbook.
pub const RECIPES: &[Recipe] = &[
    recipe!("washer", "The washer has finished"),
    recipe!("door-cooling", "A door is open while the cooling runs"),
    recipe!("no-motion", "No motion by 10:00"),
    recipe!("silent-sensor", "A sensor has gone silent"),
    recipe!("daily-energy", "Energy for each local day"),
    recipe!("shower-fan", "The shower fan"),
    recipe!("occupied", "A room is occupied while someone sits still"),
    recipe!("window-heating", "Any open window turns the heating off, and back"),
    recipe!("water-flow", "Water flows without a break"),
    recipe!("confirmed-plug", "Switch off, and be sure"),
    recipe!("motion-lights", "Motion lights for twelve rooms"),
    recipe!("cheapest-hours", "Charging in the three cheapest hours"),
    recipe!("cost-today", "Today's cost so far"),
    recipe!("low-batteries", "One weekly message for all low batteries"),
    recipe!("button-presses", "Single, double and long presses"),
    recipe!("alarm-panel", "An alarm panel"),
    recipe!("lorawan-uplink", "A binary LoRaWAN uplink"),
];

impl Recipe {
    /// The recipe, for this broker or else for one on this machine.
    pub fn program(&self, broker: Option<&Broker>) -> Program {
        let statement = broker.map_or(LOCAL_BROKER.into(), Broker::statement);
        Program { network: self.network.replacen(LOCAL_BROKER, &statement, 1), tests: self.tests.into() }
    }
}
