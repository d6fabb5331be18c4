//! The report of `dsm try`.

use crate::page::{Page, Row};
use crate::words::{address, caveat, payload};
use dsm_runtime::past::{Comparison, Difference, LocalTimes};

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn report(comparison: &Comparison, most: usize) -> String {
    let Comparison { scene, span, unaffected, counts: [before, after], differences, .. } = comparison;
    let times = LocalTimes::new(scene.zone(), *span.end());
    let [from, to] = [span.start(), span.end()].map(|ms| times.show_in_full(*ms));
    let added = differences.iter().filter(|difference| difference.is_new).count() as u64;
    let removed = differences.len() as u64 - added;
    let mut page = Page::default();
    if differences.is_empty() {
        page.line(&format!("From {from} to {to}, no output would have differed."));
    } else {
        let at_least = if comparison.is_cut { "at least " } else { "" };
        let (added, removed) = (counted(added, "message"), counted(removed, "message"));
        page.line(&format!(
            "From {from} to {to}, the edit would have added {at_least}{added} (+) and left out {at_least}{removed} (-)."
        ));
    }
    let row = |Difference { ts, message, is_new }: &Difference| Row {
        at: *ts,
        time: format!("{} {}", if *is_new { '+' } else { '-' }, times.show_in_full(*ts)),
        values: address(message, scene.directory()),
        words: payload(message, &comparison.redact) + if message.retained { " (retained)" } else { "" },
    };
    page.rows(&differences.iter().take(most).map(row).collect::<Vec<_>>());
    if differences.len() > most {
        page.line("  … `--all` lists the rest.");
    }
    if before + after > 0 {
        page.line(&format!(
            "The outputs that depend on the edit made {}, and would have made {after}.",
            counted(*before, "message")
        ));
    }
    if *unaffected > 0 {
        let verb = if *unaffected == 1 { "does" } else { "do" };
        page.line(&format!("{} {verb} not depend on the edit.", counted(*unaffected as u64, "output")));
    }
    comparison.caveats.iter().for_each(|it| page.line(&caveat(it, &times, scene.directory())));
    (comparison.redact)(&page.0)
}
