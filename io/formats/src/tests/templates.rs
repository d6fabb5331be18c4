//! Templates are held to the parsers: the same tuples, reports and bookmarks, for alike records with every kind of damage.

use super::reading;
use crate::{Decoder, Reading, Step};
use dsm_runtime::time;
use dsm_runtime::tuple::Batch;
use fastrand::Rng;
use std::sync::Arc;

/// All that came of the input, and how many tuples came through templates.
pub fn decode(reading: &Arc<Reading>, bytes: &[u8], repeats: bool) -> ((Batch, Vec<String>), usize) {
    let mut decoder = Decoder::new(reading, "in");
    let mut chunks = bytes.chunks(1500);
    let mut batch = Batch::default();
    let mut notes = Vec::new();
    let mut clock = time::MIN;
    let mut repeated = 0;
    while let Ok(step) = decoder.step().inspect_err(|error| notes.push(error.to_string())) {
        notes.extend(decoder.take_warning());
        if matches!(step, Step::Flawed | Step::Reject) {
            notes.push(format!("{:?}: {}", decoder.origin(), decoder.reason()));
        }
        match step {
            Step::Tuple | Step::Flawed => {
                batch.push(decoder.tuple());
                notes.extend((decoder.tuple().ts() < clock).then(|| format!("late: {:?}", decoder.origin())));
                clock = clock.max(decoder.tuple().ts());
                if repeats {
                    let before = batch.len();
                    clock = decoder.repeat(&mut batch, 1000, clock..=time::MAX);
                    repeated += batch.len() - before;
                }
            }
            Step::Ambiguity(ambiguity) if decoder.settle(ambiguity, decoder.conventions()).is_err() => break,
            Step::Starved => match chunks.next() {
                Some(chunk) => decoder.feed(chunk),
                None => decoder.end(),
            },
            Step::End => break,
            Step::Ambiguity(_) | Step::Reject => {}
        }
    }
    notes.push(format!("{:?}", postcard::to_stdvec(&decoder.bookmark()).unwrap()));
    ((batch, notes), repeated)
}

fn value(kind: char, row: i64, random: &mut Rng) -> String {
    // The stamps cross the hour that Oslo repeats.
    let ms = 1_824_945_000_000 + row * 150_000;
    let digits = |random: &mut Rng, most: u32| {
        let size = random.u32(1..=most);
        random.u64(..10_u64.pow(size))
    };
    match kind {
        'E' => ms.to_string(),
        'Z' => time::to_iso(ms),
        'L' => time::to_iso(ms - i64::from(row >= 28) * 3_600_000)[..19].replace('T', " "),
        'X' => format!("{}{}.{}", ["", "-"][random.usize(..2)], digits(random, 9), digits(random, 9)),
        'N' => digits(random, 18).to_string(),
        'B' => random.bool().to_string(),
        _ => ["a", "room 12", "a rather long name", "café"][random.usize(..4)].into(),
    }
}

#[test]
fn templates_give_what_the_parsers_give() {
    const ODD: [&str; 24] = [
        "",
        " ",
        "null",
        "0",
        "007",
        "1.",
        ".5",
        "1e3",
        "-",
        "-0",
        "1.234",
        "1,5",
        "'=1",
        " a ",
        "\\n",
        "\"",
        "\"\"",
        "NaN",
        "-inf",
        "nan",
        "5 kW",
        "2027020322",
        "99999999999999999999",
        "[1]",
    ];
    let layouts = [
        ("", "{\"ts\":%E,\"s\":\"%S\",\"x\":%X,\"n\":%N,\"b\":%B}\n"),
        (
            "[",
            "{\"B\": %B, \"unused and long key\": [%N, \"%S\", null], \"x\": \"%X\", \"ts\": \"%Z\", \"s\": null},\r\n",
        ),
        ("", "{\"ts\":\"%L\",\"d\":{\"t\":%E,\"u\":%B},\"x\":%N,\"x\":%X} "),
        ("ts,s,x,n,b,/d/t\n", "%E,%S,%X,%N,%B,%Z\n"),
        ("other;x;ts;n;b;/d/t;s\r\n", "%S;%X;%L;;%B;%L;%S\r\n"),
        ("ts,s,x,n,b,/d/t,other\n", "\"%Z\", \"%S\", %X ,\"%N\",\"%B\",,\"%S\",\n\n"),
        ("s\tx\tn\tb\t/d/t\tts\r", "%S\t%X\t%N\t%B\t%E\t%E\r"),
    ];
    let fields = r#"time ts; string s; float x; int n; bool b; time t from "/d/t""#;
    let reading = Arc::new(Reading { zone: time::zone("Europe/Oslo").unwrap(), ..reading(fields) });
    for seed in 0..700 {
        let mut random = Rng::with_seed(seed);
        let (head, layout) = layouts[seed as usize % layouts.len()];
        let mut bytes = head.as_bytes().to_vec();
        let damage = if seed < 35 { 0 } else { random.u32(1..40) };
        for row in 0..60 {
            let mut parts = layout.split('%');
            bytes.extend(parts.next().unwrap().bytes());
            for part in parts {
                let usual = value(part.chars().next().unwrap(), row, &mut random);
                let text = if random.u32(..1000) < damage { ODD[random.usize(..ODD.len())] } else { &usual };
                bytes.extend(text.bytes().chain(part.bytes().skip(1)));
            }
            if random.u32(..200) < damage {
                let at = bytes.len() - random.usize(1..20);
                let byte = random.u8(..);
                match random.u8(..3) {
                    0 => bytes[at] = byte,
                    1 => drop(bytes.remove(at)),
                    _ => bytes.insert(at, random.choice(*b"\"\\{}[],;.\r\n\t09 -e").unwrap()),
                }
            }
        }
        let (quick, repeated) = decode(&reading, &bytes, true);
        let (plain, _) = decode(&reading, &bytes, false);
        assert!(quick == plain, "seed {seed}: {:#?}\nis not\n{:#?}\nfor {}", quick.1, plain.1, bytes.escape_ascii());
        assert!(damage > 0 || repeated > 20, "only {repeated} records went through the template of {layout:?}");
    }
}
