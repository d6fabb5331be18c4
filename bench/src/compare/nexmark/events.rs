//! Generates an auction site's events in Nexmark's proportions: of each 50, one is a person, three are auctions and 46 are bids.

use crate::Result;
use crate::workloads::write_lines;
use fastrand::Rng;
use std::path::Path;

const START: i64 = 1_801_641_600_000;
const FIRST_ID: usize = 1000;
const STATES: [&str; 6] = ["AZ", "CA", "ID", "OR", "WA", "WY"];
const CITIES: [&str; 5] = ["Bend", "Boise", "Kent", "Phoenix", "Redmond"];
const CHANNELS: [&str; 4] = ["Apple", "Baidu", "Facebook", "Google"];
/// How many of the latest auctions take bids, and how many of the latest people are active.
const OPEN_AUCTIONS: usize = 100;
const ACTIVE_PEOPLE: usize = 1000;

/// Ten thousand events a second. Stamps are multiples of 3 ms, so that no gap is just 10 s: there the products' sessions differ.
fn stamp(number: usize) -> i64 {
    START + number as i64 / 30 * 3
}

/// One of the latest `active` among `count`. In `hot` of four cases it is the one that is in fashion.
fn pick(random: &mut Rng, count: usize, active: usize, hot: u8) -> usize {
    FIRST_ID
        + if random.u8(..4) < hot { (count - 1) / 100 * 100 } else { random.usize(count.saturating_sub(active)..count) }
}

fn word(random: &mut Rng) -> String {
    (0..random.usize(3..9)).map(|_| random.lowercase()).collect()
}

fn price(random: &mut Rng) -> u64 {
    (10f64.powf(random.f64() * 6.0) * 100.0) as u64
}

fn person(number: usize, random: &mut Rng) -> String {
    let (city, state) = (CITIES[random.usize(..CITIES.len())], STATES[random.usize(..STATES.len())]);
    format!("{},{},{},{city},{state}", stamp(number), FIRST_ID + number / 50, word(random))
}

fn auction(number: usize, random: &mut Rng) -> String {
    let id = FIRST_ID + number / 50 * 3 + number % 50 - 1;
    let seller = pick(random, number / 50 + 1, ACTIVE_PEOPLE, 3);
    format!("{},{id},{},{},{seller},{}", stamp(number), word(random), price(random), random.u8(10..15))
}

fn bid(number: usize, random: &mut Rng) -> String {
    let auction = pick(random, number / 50 * 3 + 3, OPEN_AUCTIONS, 2);
    let bidder = pick(random, number / 50 + 1, ACTIVE_PEOPLE, 3);
    let path = format!("https://shop.example/{}/{}/{}/item.htm?query=1", word(random), word(random), word(random));
    let (channel, url) = match random.usize(..2 * CHANNELS.len()) {
        known if known < CHANNELS.len() => (CHANNELS[known].into(), path),
        _ if random.u8(..10) == 0 => ("other".into(), path),
        _ => {
            let id = random.u16(..10_000);
            (format!("channel-{id}"), format!("{path}&channel_id={id}"))
        }
    };
    format!("{},{auction},{bidder},{},{channel},{url}", stamp(number), price(random))
}

/// Writes `person.csv`, `auction.csv` and `bid.csv`, without headers.
pub fn write(folder: &Path, count: usize) -> Result<()> {
    type Row = fn(usize, &mut Rng) -> String;
    for (name, places, row) in [("person", 0..1, person as Row), ("auction", 1..4, auction), ("bid", 4..50, bid)] {
        let mut random = Rng::with_seed(places.start as u64);
        let numbers = (0..count).filter(|number| places.contains(&(number % 50)));
        write_lines(&folder.join(format!("{name}.csv")), numbers.map(|number| row(number, &mut random)))?;
    }
    Ok(())
}
