//! `kafka://` against a real broker. Apache's Java client writes the input and reads the output.

pub mod broker;
#[path = "../../../../../cluster/e2e/groups.rs"]
mod groups;
mod options;
#[path = "../../../../../cluster/e2e/partitioning.rs"]
mod partitioning;
mod topics;

/// A broker takes a while to start, so the cases share one, each with topics of its own.
#[test]
#[ignore = "needs Maven and a JDK"]
fn against_a_broker() {
    let mut broker = broker::Broker::start(&[topics::TOPICS, groups::TOPICS].join(" "));
    std::thread::scope(|scope| {
        for case in topics::CASES.iter().chain(groups::CASES) {
            scope.spawn(|| case(&broker));
        }
    });
    let outage = topics::Outage::begin(&broker);
    broker.kill();
    let outage = outage.meanwhile();
    broker.restart();
    outage.end(&broker);
}
