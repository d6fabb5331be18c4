//! The stream, the archive and the SPARQL engine agree. `DSM_RANDOM_QUERIES=50` tries more seeds.

use super::twin::{self, Query};
use super::{FILES, ON_ARCHIVES, ask, campus, folder, rows};

#[test]
fn random_queries_give_the_same_rows_on_the_stream_the_archive_and_sparql() {
    let seeds = std::env::var("DSM_RANDOM_QUERIES").map_or(3, |count| count.parse().unwrap());
    let (mut asked, mut answered) = (0, 0);
    for seed in 0..seeds {
        let mut random = fastrand::Rng::with_seed(seed);
        let events = twin::events(&mut random, 50);
        let queries: Vec<Query> = (0..16).map(|_| Query::random(&mut random, &events)).collect();
        let statement = |(at, query): (usize, &Query)| format!("out(\"{at}.jsonl\", scep {{ {} }});\n", query.text());
        let network = campus(FILES, "10s");
        let folder = folder(&network, [&twin::lines(&events, 0), &twin::lines(&events, 1)]);
        folder.write("all.mdsl", &(network + &queries.iter().enumerate().map(statement).collect::<String>()));
        folder.dsm("run all.mdsl").ok();
        for (at, query) in queries.iter().enumerate() {
            let (live, text) = (rows(&folder.read(&format!("{at}.jsonl"))), query.text());
            twin::check(query, &events, &live, &format!("seed {seed}, on the stream"));
            // The rewriting rules cover no window of a length.
            for engine in ["native", "sparql"].into_iter().take(if query.by_length { 1 } else { 2 }) {
                let stored = rows(&ask(&folder, &format!("{ON_ARCHIVES} --engine {engine}"), &text).ok());
                twin::same(&twin::plain(&stored), &twin::plain(&live), &format!("seed {seed}, {engine}: {text}"));
            }
            (asked, answered) = (asked + 1, answered + usize::from(!live.is_empty()));
        }
    }
    assert!(answered * 3 > asked * 2, "only {answered} of {asked} queries had rows");
}
