//! The QUDT units that buildings use, and the conversions between them.

#[derive(Clone, Copy, PartialEq)]
enum Quantity {
    Temperature,
    Pressure,
    Flow,
    Power,
    Energy,
    Volume,
    Speed,
    Ratio,
}

/// A unit's name in QUDT, and how many of its quantity's first unit it is.
type Unit = (&'static str, Quantity, f64);

const FOOT: f64 = 0.3048;
const CUBIC_FOOT: f64 = FOOT * FOOT * FOOT;
const US_GALLON: f64 = 0.003_785_411_784;
/// In joules.
const BTU: f64 = 1_055.055_852_62;

#[rustfmt::skip]
const UNITS: &[Unit] = {
    use Quantity::{Energy, Flow, Power, Pressure, Ratio, Speed, Temperature, Volume};
    &[
        ("DEG_C", Temperature, 1.0), ("DEG_F", Temperature, 5.0 / 9.0), ("K", Temperature, 1.0),
        ("PA", Pressure, 1.0), ("HectoPA", Pressure, 1e2), ("KiloPA", Pressure, 1e3), ("MilliBAR", Pressure, 1e2),
        ("BAR", Pressure, 1e5), ("IN_H2O", Pressure, 249.088_91), ("PSI", Pressure, 6_894.757_293_168),
        ("M3-PER-SEC", Flow, 1.0), ("M3-PER-MIN", Flow, 1.0 / 60.0), ("M3-PER-HR", Flow, 1.0 / 3600.0),
        ("L-PER-SEC", Flow, 1e-3), ("L-PER-MIN", Flow, 1e-3 / 60.0), ("L-PER-HR", Flow, 1e-3 / 3600.0),
        ("FT3-PER-MIN", Flow, CUBIC_FOOT / 60.0), ("GAL_US-PER-MIN", Flow, US_GALLON / 60.0),
        ("W", Power, 1.0), ("KiloW", Power, 1e3), ("MegaW", Power, 1e6), ("BTU_IT-PER-HR", Power, BTU / 3600.0),
        ("KiloBTU_IT-PER-HR", Power, BTU / 3.6), ("TON_FG", Power, 12_000.0 * BTU / 3600.0),
        ("KiloW-HR", Energy, 1.0), ("W-HR", Energy, 1e-3), ("MegaW-HR", Energy, 1e3), ("J", Energy, 1.0 / 3.6e6),
        ("KiloJ", Energy, 1.0 / 3.6e3), ("MegaJ", Energy, 1.0 / 3.6), ("GigaJ", Energy, 1e3 / 3.6),
        ("BTU_IT", Energy, BTU / 3.6e6), ("KiloBTU_IT", Energy, BTU / 3.6e3),
        ("M3", Volume, 1.0), ("L", Volume, 1e-3), ("FT3", Volume, CUBIC_FOOT), ("GAL_US", Volume, US_GALLON),
        ("M-PER-SEC", Speed, 1.0), ("KiloM-PER-HR", Speed, 1.0 / 3.6), ("FT-PER-MIN", Speed, FOOT / 60.0),
        ("MI-PER-HR", Speed, 5280.0 * FOOT / 3600.0),
        (UNITLESS, Ratio, 1.0), ("FRACTION", Ratio, 1.0), ("PERCENT", Ratio, 1e-2), ("PERCENT_RH", Ratio, 1e-2),
    ]
};

pub const UNITLESS: &str = "UNITLESS";

fn find(name: &str) -> Option<&'static Unit> {
    UNITS.iter().find(|(known, ..)| *known == name)
}

/// The names of the units that can be converted.
pub fn names() -> impl Iterator<Item = &'static str> {
    UNITS.iter().map(|(name, ..)| *name)
}

/// The unit that values in this one get if no other is asked for. A ratio keeps its scale, since no scale suits them all.
pub fn usual(name: &str) -> &str {
    match find(name) {
        Some(("PERCENT" | "PERCENT_RH", ..)) => "PERCENT",
        Some((_, quantity, _)) => {
            UNITS.iter().find(|(_, other, _)| other == quantity).map_or(name, |(first, ..)| first)
        }
        None => name,
    }
}

/// What the unit shows at 0 °C.
fn freezing_point(name: &str) -> f64 {
    match name {
        "DEG_F" => 32.0,
        "K" => 273.15,
        _ => 0.0,
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conversion {
    from_zero: f64,
    factor: f64,
    to_zero: f64,
}

impl Conversion {
    pub const NONE: Self = Self { from_zero: 0.0, factor: 1.0, to_zero: 0.0 };

    /// None if the units are of different quantities, or if one is not known. A difference of temperatures is only scaled.
    pub fn between(from: &str, to: &str, is_difference: bool) -> Option<Self> {
        if from == to {
            return Some(Self::NONE);
        }
        let (_, from_quantity, from_size) = find(from)?;
        let (_, to_quantity, to_size) = find(to)?;
        let zero = |name| if is_difference { 0.0 } else { freezing_point(name) };
        let conversion = Self { from_zero: zero(from), factor: from_size / to_size, to_zero: zero(to) };
        (from_quantity == to_quantity).then_some(conversion)
    }

    /// The result has the twelve digits that mean something, so that 57 % is 0.57 and not 0.5700000000000001.
    pub fn apply(self, value: f64) -> f64 {
        let exact = (value - self.from_zero) * self.factor + self.to_zero;
        if self == Self::NONE || !(1e-9..1e11).contains(&exact.abs()) {
            return exact;
        }
        let scale = 10_f64.powi(11 - exact.abs().log10().floor() as i32);
        (exact * scale).round() / scale
    }
}

#[cfg(test)]
mod tests {
    use super::Conversion;

    #[test]
    fn known_values_convert() {
        let cases = [
            (68.0, "DEG_F", "DEG_C", 20.0),
            (-40.0, "DEG_C", "DEG_F", -40.0),
            (300.0, "K", "DEG_F", 80.33),
            (57.0, "PERCENT", "UNITLESS", 0.57),
            (1000.0, "FT3-PER-MIN", "L-PER-SEC", 471.947_443_2),
            (1.0, "TON_FG", "KiloW", 3.516_852_842_07),
            (3.6, "GigaJ", "MegaW-HR", 1.0),
            (60.0, "GAL_US-PER-MIN", "L-PER-SEC", 3.785_411_784),
        ];
        for (value, from, to, expected) in cases {
            assert_eq!(Conversion::between(from, to, false).unwrap().apply(value), expected, "{from} to {to}");
        }
        assert_eq!(Conversion::between("DEG_F", "DEG_C", true).unwrap().apply(9.0), 5.0);
        assert_eq!(Conversion::between("HZ", "PERCENT", false), None);
        assert_eq!(Conversion::between("W", "KiloW-HR", false), None);
    }
}
