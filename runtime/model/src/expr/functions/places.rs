//! Functions of the sun, and of places on earth.

use super::declaration::{CallSite, NUMBER, Outcome, TIME};
use super::{Callable, Family, Function};
use crate::expr::compile::Compiled;
use crate::sun::{Crossing, Location};
use crate::{Type, Value};

pub(super) fn family() -> Family {
    let functions = vec![
Function::prepared("sun_elevation(t)", &[TIME], Type::Float, |call| angle(call, Location::elevation))
.help("The degrees by which the sun's centre stands above the horizon, without refraction. Civil dusk is at -6.")
.example(r#"round(sun_elevation("2027-06-21 13:44"), 1)"#, "62.6"),
Function::prepared("sun_azimuth(t)", &[TIME], Type::Float, |call| angle(call, Location::azimuth))
.help("The sun's direction, in degrees clockwise from north.")
.example(r#"round(sun_azimuth("2027-06-21 13:44"))"#, "180.0"),
Function::prepared("sunrise(t)", &[TIME], Type::Time, |call| crossing(call, Crossing::Sunrise))
.help("The sunrise of that local day, or null if it has none.")
.example(r#"format(sunrise("2027-06-21"), "%H:%M")"#, r#""05:28""#),
Function::prepared("sunset(t)", &[TIME], Type::Time, |call| crossing(call, Crossing::Sunset))
.help("The sunset of that local day, or null. Far north it can lie just after midnight.")
.example(r#"format(sunset("2027-04-09"), "%H:%M")"#, r#""20:27""#),
Function::plain("distance(latitude, longitude, latitude2, longitude2)", &[NUMBER; 4], Type::Float, distance)
.help("The metres between two places, on a sphere.")
.example("round(distance(50, 4, 51, 4), -2)", "111200.0"),
];
    Family {
        name: "Sun and places",
        details: "The functions of the sun need a statement such as `location 50.85, 4.35;`, with the latitude first.",
        functions,
    }
}

fn angle(call: &CallSite<'_>, angle: fn(Location, i64) -> f64) -> Compiled<Callable> {
    let location = call.constants.location().ok_or_else(Location::missing)?;
    Ok(Callable::new(move |a| Some(Value::float(angle(location, a[0].as_int()?)))))
}

fn crossing(call: &CallSite<'_>, crossing: Crossing) -> Compiled<Callable> {
    let location = call.constants.location().ok_or_else(Location::missing)?;
    let zone = call.constants.zone();
    Ok(Callable::new(move |a| location.crossing(crossing, a[0].as_int()?, &zone).map(Value::time)))
}

fn distance(arguments: &[Value]) -> Outcome {
    const EARTH_RADIUS: f64 = 6_371_008.8;
    let angle = |position: usize| arguments[position].as_float().map(f64::to_radians);
    let haversine = |angle: f64| (angle / 2.0).sin().powi(2);
    let across =
        haversine(angle(2)? - angle(0)?) + angle(0)?.cos() * angle(2)?.cos() * haversine(angle(3)? - angle(1)?);
    Some(Value::float(2.0 * EARTH_RADIUS * across.clamp(0.0, 1.0).sqrt().asin()))
}
