//! What every connector must do, tried on the `dsm` binary against the connector's real counterpart.
//!
//! All that travels is a number, in the field `n`. A connector describes one of its sides as a [`Case`], and joins with
//! [`conforms!`].
//!
//! | Scenario | What is demanded |
//! |---|---|
//! | the peer is down at the start, or the connection is cut | `status` is false and `/healthz` says so. Both recover, and the declared guarantee holds |
//! | a reload | nothing is lost or repeated. A connector that one reload removes works when the next adds it |
//! | `kill -9`, with numbers on their way, after they have arrived, and while the peer hangs | the declared guarantee holds |
//! | the peer hangs | another branch, a reload and a stop all go on. With `times_out`, the connector gives up on that connection |
//! | the peer answers nonsense, without an end | there is a warning or a reject, and the run goes on |
//! | the peer dies and comes back | numbers get through again |
//! | a stale command, with `sends_commands` | it is a reject, and is not sent |
//! | a `Finite` run | the guarantee holds across `kill -9`. Input that is missing or nonsense gets a message |
//! | `dsm test` | the case's steps pass, with no connection and no new file |
//! | `dsm infer`, if the case has its arguments | the network that it prints gives a number that the peer has |
//! | secrets, right and wrong | none is in the log, the rejects or the state folder |
//!
//! In every scenario, no number may come that was never sent. So a failed read that becomes 0 fails the suite.

mod case;
mod finite;
mod live;
mod proxy;
mod site;
mod tools;

#[cfg(feature = "bacnet")]
#[path = "../connectors/bacnet/conformance.rs"]
mod bacnet;
#[path = "../connectors/file/conformance.rs"]
mod file;
#[cfg(feature = "websocket")]
#[path = "../connectors/home_assistant/conformance.rs"]
mod home_assistant;
#[path = "../connectors/http/conformance.rs"]
mod http;
#[cfg(feature = "kafka")]
#[path = "../connectors/kafka/conformance.rs"]
mod kafka;
#[cfg(feature = "modbus")]
#[path = "../connectors/modbus/conformance.rs"]
mod modbus;
#[path = "../connectors/mqtt/conformance.rs"]
mod mqtt;
#[cfg(feature = "parquet")]
#[path = "../connectors/file/parquet/conformance.rs"]
mod parquet;
#[cfg(feature = "postgres")]
#[path = "../connectors/postgres/conformance.rs"]
mod postgres;
#[path = "../connectors/serial/conformance.rs"]
mod serial;
#[cfg(feature = "sqlite")]
#[path = "../connectors/sqlite/conformance.rs"]
mod sqlite;
#[path = "../connectors/stdio/conformance.rs"]
mod stdio;
#[path = "../connectors/tcp/conformance.rs"]
mod tcp;
#[path = "../connectors/udp/conformance.rs"]
mod udp;
#[cfg(feature = "websocket")]
#[path = "../connectors/websocket/conformance.rs"]
mod websocket;

pub use case::{Case, Counterpart, Fault, Flow, Link, Numbers, SECRET, lines, numbers_in};

use dsm_formats::Direction;
use site::Site;

/// Makes a test of a [`Case`], and counts it for its connector. Attributes apply to the test.
macro_rules! conforms {
    ($(#[$attribute:meta])* $name:ident, $case:expr) => {
        inventory::submit!($case);

        #[test]
        $(#[$attribute])*
        fn $name() {
            $crate::conformance::run(&$case);
        }
    };
}
pub(crate) use conforms;

inventory::collect!(Case);

/// The scenarios follow each other on one counterpart, since starting that is what costs most.
pub fn run(case: &Case) {
    let mut site = Site::new(case);
    tools::stand_in(&mut site);
    match case.flow {
        Flow::Each | Flow::Latest => live::run(&mut site),
        Flow::Finite => finite::run(&mut site),
    }
    tools::infer(&mut site);
    tools::secrets(&mut site);
}

#[test]
fn every_side_of_every_connector_is_in_the_suite() {
    for direction in [Direction::In, Direction::Out] {
        let declared = dsm_connectors::guarantees(direction);
        let is_tried = |guarantee: &str| {
            inventory::iter::<Case>().any(|case| case.direction == direction && case.guarantee == guarantee)
        };
        for (connector, _) in declared.iter().filter(|(name, _)| *name != "Kafka" || cfg!(feature = "kafka")) {
            let mut own = declared.iter().filter(|(owner, _)| owner == connector);
            assert!(own.any(|(_, it)| is_tried(it.case)), "{connector} has no `conforms!` for {direction:?}");
        }
    }
}
