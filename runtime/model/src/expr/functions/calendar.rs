//! Functions of times, on the calendar of the package's zone.

use super::declaration::{Accepts, CallSite, INT, Outcome, TEXT, TIME};
use super::text::text;
use super::{Callable, Family, Function};
use crate::expr::compile::Compiled;
use crate::{Problem, Type, Value, time};
use jiff::Span;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;

const TIME_OF_DAY: Accepts = Accepts::Such(|ty| ty.is_text() || ty == Type::Time, "a time of day such as \"22:00\"");
const UNITS: [&str; 6] = ["minute", "hour", "day", "week", "month", "year"];

pub(super) fn family() -> Family {
    let functions = vec![
Function::zoned("year(t)", &[TIME], Type::Int, |a, zone| Some(Value::Int(local(&a[0], zone)?.year().into())))
.help("The year.")
.example(r#"year("2027-02-03 09:41:07")"#, "2027"),
Function::zoned("month(t)", &[TIME], Type::Int, |a, zone| Some(Value::Int(local(&a[0], zone)?.month().into())))
.help("The month, from 1.")
.example(r#"month("2027-02-03 09:41:07")"#, "2"),
Function::zoned("day(t)", &[TIME], Type::Int, |a, zone| Some(Value::Int(local(&a[0], zone)?.day().into())))
.help("The day of the month.")
.example(r#"day("2027-02-03 09:41:07")"#, "3"),
Function::zoned("hour(t)", &[TIME], Type::Int, |a, zone| Some(Value::Int(local(&a[0], zone)?.hour().into())))
.help("The hour, from 0 to 23.")
.example(r#"hour("2027-02-03T08:41Z")"#, "9"),
Function::zoned("minute(t)", &[TIME], Type::Int, |a, zone| Some(Value::Int(local(&a[0], zone)?.minute().into())))
.help("The minute.")
.example(r#"minute("2027-02-03 09:41:07")"#, "41"),
Function::zoned("second(t)", &[TIME], Type::Int, |a, zone| Some(Value::Int(local(&a[0], zone)?.second().into())))
.help("The second.")
.example(r#"second("2027-02-03 09:41:07")"#, "7"),
Function::zoned("weekday(t)", &[TIME], Type::Int, |a, zone| Some(Value::Int(local(&a[0], zone)?.weekday().to_monday_one_offset().into())))
.help("The day of the week. Monday is 1.")
.example(r#"weekday("2027-02-03 09:41:07")"#, "3"),
Function::zoned("week(t)", &[TIME], Type::Int, |a, zone| Some(Value::Int(local(&a[0], zone)?.date().iso_week_date().week().into())))
.help("The week of the year, by ISO 8601.")
.example(r#"week("2027-01-03")"#, "53"),
Function::zoned("day_of_year(t)", &[TIME], Type::Int, |a, zone| Some(Value::Int(local(&a[0], zone)?.day_of_year().into())))
.help("The day of the year, from 1.")
.example(r#"day_of_year("2027-02-03 09:41:07")"#, "34"),
Function::zoned("days_in_month(t)", &[TIME], Type::Int, |a, zone| Some(Value::Int(local(&a[0], zone)?.days_in_month().into())))
.help("How many days its month has.")
.example(r#"days_in_month("2028-02-03")"#, "29"),
Function::prepared("between(t, from, to)", &[TIME, TIME_OF_DAY, TIME_OF_DAY], Type::Bool, between)
.help("Whether the time of day is at or after `from` and before `to`, also over midnight. Of a bound that is a time, only the time of day counts.")
.example(r#"between("2027-02-03 23:10", "22:00", "06:00")"#, "true").example(r#"between("2027-02-03 06:00", "22:00", "06:00")"#, "false").example(r#"between("2027-02-03 07:00", sunset("2027-02-03"), sunrise("2027-02-03"))"#, "true"),
Function::prepared("at(t, time_of_day)", &[TIME, TIME_OF_DAY], Type::Time, at)
.help("That time of day on the day of `t`. One that the clocks skip is later by the gap.")
.example(r#"at("2027-02-03 09:41:07", "07:00")"#, r#""2027-02-03T06:00:00.000Z""#),
Function::prepared("start_of(t, unit)", &[TIME, TEXT], Type::Time, start_of)
.help("The start of its \"minute\", \"hour\", \"day\", \"week\", \"month\" or \"year\".")
.example(r#"start_of("2027-02-03 09:41:07", "week")"#, r#""2027-01-31T23:00:00.000Z""#).example(r#"start_of("2027-10-31T02:30+01:00", "hour")"#, r#""2027-10-31T01:00:00.000Z""#),
Function::zoned("add_days(t, n)", &[TIME, INT], Type::Time, |a, zone| later(&a[0], Span::new().try_days(a[1].as_int()?).ok()?, zone))
.help("The same time of day, so many days later, also when the clocks change.")
.example(r#"add_days("2027-03-27 12:00", 1)"#, r#""2027-03-28T10:00:00.000Z""#),
Function::zoned("add_months(t, n)", &[TIME, INT], Type::Time, |a, zone| later(&a[0], Span::new().try_months(a[1].as_int()?).ok()?, zone))
.help("The same day so many months later, or that month's last.")
.example(r#"add_months("2027-01-31 12:00", 1)"#, r#""2027-02-28T11:00:00.000Z""#),
Function::prepared("format(t, pattern)", &[TIME, TEXT], Type::String, format)
.help("The time as text, by a pattern as strftime has them.")
.example(r#"format("2027-02-03 09:41:07", "%d.%m. %H:%M")"#, r#""03.02. 09:41""#),
];
    Family { name: "Calendar", details: "These go by the package's zone.", functions }
}

fn local(value: &Value, zone: &TimeZone) -> Option<DateTime> {
    Some(zone.to_datetime(time::timestamp(value.as_int()?)))
}

fn in_zone(local: DateTime, zone: &TimeZone) -> Outcome {
    Some(Value::time(zone.to_timestamp(local).ok()?.as_millisecond()))
}

fn later(value: &Value, span: Span, zone: &TimeZone) -> Outcome {
    in_zone(local(value, zone)?.checked_add(span).ok()?, zone)
}

/// The milliseconds since midnight on the clock's face, of a time or of text from `0:00` to `24:00`.
fn time_of_day(value: &Value, zone: &TimeZone) -> Option<i64> {
    let time = match value.as_text().map(str::trim) {
        Some("24:00") => return Some(time::DAY),
        Some(text) => Time::strptime("%H:%M", text).or_else(|_| Time::strptime("%H:%M:%S", text)).ok()?,
        None => local(value, zone)?.time(),
    };
    Some(time.duration_since(Time::midnight()).as_millis() as i64)
}

/// Checks the times of day that follow the first argument, where they are constant text.
fn check_times_of_day(call: &CallSite<'_>) -> Compiled<()> {
    let is_bad = |text: &str| time_of_day(&Value::text(text), &TimeZone::UTC).is_none();
    match (1..call.arguments.len()).find(|&position| call.text(position).is_some_and(is_bad)) {
        Some(position) => {
            Err(call.blame(position, "this is no time of day").hint("write it as \"06:30\" or \"22:00\""))
        }
        None => Ok(()),
    }
}

fn between(call: &CallSite<'_>) -> Compiled<Callable> {
    check_times_of_day(call)?;
    let zone = call.constants.zone();
    Ok(Callable::new(move |a| {
        let now = time_of_day(&a[0], &zone)?;
        let from = time_of_day(&a[1], &zone)?;
        let to = time_of_day(&a[2], &zone)?;
        Some(Value::Bool(if from <= to { from <= now && now < to } else { from <= now || now < to }))
    }))
}

fn at(call: &CallSite<'_>) -> Compiled<Callable> {
    check_times_of_day(call)?;
    let zone = call.constants.zone();
    Ok(Callable::new(move |a| {
        let since_midnight = jiff::SignedDuration::from_millis(time_of_day(&a[1], &zone)?);
        in_zone(local(&a[0], &zone)?.start_of_day().checked_add(since_midnight).ok()?, &zone)
    }))
}

fn start_of(call: &CallSite<'_>) -> Compiled<Callable> {
    if let Some(unit) = call.text(1).filter(|unit| !UNITS.contains(unit)) {
        return Err(Problem::unknown("unit", unit, UNITS).at(&call.written[1].span));
    }
    let zone = call.constants.zone();
    Ok(Callable::new(move |a| {
        let ms = a[0].as_int()?;
        let now = local(&a[0], &zone)?;
        // Counting back keeps the two hours of an autumn night apart.
        let back_to = |unit: i64| Some(Value::time(ms - time_of_day(&a[0], &zone)? % unit));
        let date = match a[1].as_text()? {
            "minute" => return back_to(60_000),
            "hour" => return back_to(3_600_000),
            "day" => now,
            "week" => now.checked_sub(Span::new().days(now.weekday().to_monday_zero_offset())).ok()?,
            "month" => now.first_of_month(),
            "year" => now.first_of_year(),
            _ => return None,
        };
        in_zone(date.start_of_day(), &zone)
    }))
}

fn format(call: &CallSite<'_>) -> Compiled<Callable> {
    let zone = call.constants.zone();
    if let Some(pattern) = call.text(1) {
        if !pattern.contains('%') {
            return Err(call.blame(1, "bad pattern: it has no field").hint("write it as in \"%Y-%m-%d %H:%M\""));
        }
        format_time(0, pattern, &zone).map_err(|error| call.blame(1, format!("bad pattern: {error}")))?;
    }
    Ok(Callable::new(move |a| text(format_time(a[0].as_int()?, a[1].as_text()?, &zone).ok()?)))
}

pub(super) fn format_time(ms: i64, pattern: &str, zone: &TimeZone) -> Result<String, jiff::Error> {
    jiff::fmt::strtime::format(pattern, &time::timestamp(ms).to_zoned_datetime(zone.clone()))
}
