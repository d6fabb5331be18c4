//! Where the sun stands, by the low-precision formulas in Meeus, *Astronomical Algorithms*, chapters 25 and 28.

use crate::Problem;
use crate::time::{self, DAY};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

/// The elevation of the sun's centre when its upper edge is seen on the horizon, in degrees.
const HORIZON: f64 = -0.833;
/// Noon on 1 January 2000, in milliseconds.
const J2000: f64 = 946_728_000_000.0;

/// A place on earth, in degrees north and east.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Location {
    latitude: f64,
    longitude: f64,
}

/// A crossing of the horizon.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crossing {
    /// Upward.
    Sunrise,
    /// Downward.
    Sunset,
}

impl Location {
    /// The place at this latitude and longitude.
    pub fn new(latitude: f64, longitude: f64) -> Result<Self, Problem> {
        if !(-90.0..=90.0).contains(&latitude) {
            return Err(
                Problem::new("a latitude is from -90 to 90").hint("the latitude comes first; south is negative")
            );
        }
        if !(-180.0..=180.0).contains(&longitude) {
            return Err(Problem::new("a longitude is from -180 to 180").hint("west is negative"));
        }
        Ok(Self { latitude, longitude })
    }

    /// The error for a package that asks for the sun and has no location.
    pub fn missing() -> Problem {
        Problem::new("the sun's position depends on where you are")
            .of_kind(crate::ProblemKind::NoLocation)
            .hint("add your latitude and longitude, as in `location 50.85, 4.35;`")
    }

    /// Its latitude and its longitude.
    pub fn degrees(self) -> (f64, f64) {
        (self.latitude, self.longitude)
    }

    /// The degrees by which the sun's centre stands above the horizon, without refraction.
    pub fn elevation(self, ms: i64) -> f64 {
        let (declination, hour_angle) = self.sun(ms);
        let latitude = self.latitude.to_radians();
        let sine = latitude.sin() * declination.sin() + latitude.cos() * declination.cos() * hour_angle.cos();
        sine.clamp(-1.0, 1.0).asin().to_degrees()
    }

    /// The sun's direction, in degrees clockwise from north.
    pub fn azimuth(self, ms: i64) -> f64 {
        let (declination, hour_angle) = self.sun(ms);
        let latitude = self.latitude.to_radians();
        let from_south = hour_angle.sin().atan2(hour_angle.cos() * latitude.sin() - declination.tan() * latitude.cos());
        (from_south.to_degrees() + 180.0) % 360.0
    }

    /// The sunrise before, or the sunset after, the sun's highest point on the local day of `ms`, to the second.
    pub fn crossing(self, crossing: Crossing, ms: i64, zone: &TimeZone) -> Option<i64> {
        let date = zone.to_datetime(time::timestamp(ms)).date();
        let midday = zone.to_timestamp(date.at(12, 0, 0, 0)).ok()?.as_millisecond();
        let turned = self.sun(midday).1 / std::f64::consts::TAU;
        let noon = midday - ((turned - turned.round()) * DAY as f64) as i64;
        let is_up = |ms| self.elevation(ms) > HORIZON;
        let mut up = noon;
        let mut down = if crossing == Crossing::Sunrise { noon - DAY / 2 } else { noon + DAY / 2 };
        if !is_up(up) || is_up(down) {
            return None;
        }
        while (up - down).abs() > 250 {
            let middle = up.midpoint(down);
            if is_up(middle) { up = middle } else { down = middle }
        }
        Some((up + 500).div_euclid(1000) * 1000)
    }

    /// The sun's declination and its hour angle here, in radians.
    fn sun(self, ms: i64) -> (f64, f64) {
        let days = (ms as f64 - J2000) / DAY as f64;
        let centuries = days / 36_525.0;
        let mean_longitude = 280.466_46 + 36_000.769_83 * centuries;
        let anomaly = (357.529_11 + 35_999.050_29 * centuries).to_radians();
        let centre = (1.914_602 - 0.004_817 * centuries) * anomaly.sin() + 0.019_993 * (2.0 * anomaly).sin();
        let aberration = 0.005_69;
        let longitude = (mean_longitude + centre - aberration).to_radians();
        let obliquity = (23.439_291 - 0.013_004_2 * centuries).to_radians();
        let declination = (obliquity.sin() * longitude.sin()).asin();
        let right_ascension = (obliquity.cos() * longitude.sin()).atan2(longitude.cos());
        let sidereal = (280.460_618_37 + 360.985_647_366_29 * days + self.longitude).to_radians();
        (declination, sidereal - right_ascension)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(text: &str) -> i64 {
        time::parse_iso(text, &TimeZone::UTC).unwrap()
    }

    /// The worked example of NREL's solar position algorithm, whose zenith of 50.1116 includes 0.0163 of refraction.
    #[test]
    fn it_agrees_with_a_published_position() {
        let golden = Location::new(39.742_476, -105.1786).unwrap();
        let moment = ms("2003-10-17T12:30:30-07:00");
        assert!((golden.elevation(moment) - (90.0 - 50.1279)).abs() < 0.02);
        assert!((golden.azimuth(moment) - 194.3402).abs() < 0.02);
        let sunrise = golden.crossing(Crossing::Sunrise, moment, &time::zone("America/Phoenix").unwrap());
        assert!((sunrise.unwrap() - ms("2003-10-17T06:12:43-07:00")).abs() < 10_000);
    }

    #[test]
    fn the_polar_day_and_night_have_no_crossing() {
        let tromso = Location::new(69.65, 18.96).unwrap();
        let zone = time::zone("Europe/Oslo").unwrap();
        for crossing in [Crossing::Sunrise, Crossing::Sunset] {
            assert_eq!(tromso.crossing(crossing, ms("2027-06-21T12:00Z"), &zone), None);
            assert_eq!(tromso.crossing(crossing, ms("2027-12-21T12:00Z"), &zone), None);
            assert!(tromso.crossing(crossing, ms("2027-03-21T12:00Z"), &zone).is_some());
        }
    }

    #[test]
    fn a_crossing_is_on_the_local_day_beside_the_date_line() {
        let kiritimati = Location::new(1.87, -157.4).unwrap();
        let zone = time::zone("Pacific/Kiritimati").unwrap();
        let midnight = ms("2027-03-21T00:00+14:00");
        let sunrise = kiritimati.crossing(Crossing::Sunrise, midnight, &zone).unwrap();
        assert_eq!((sunrise - midnight) / 3_600_000, 6);
    }
}
