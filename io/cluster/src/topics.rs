//! Checks a group's topics before it is joined, and creates the one for its state.

use super::Group;
use dsm_connectors::kafka::client::{self, ANSWER, Events};
use dsm_runtime::{Error, Result};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::client::{Client, ClientContext};
use rdkafka::error::RDKafkaErrorCode as Code;

/// How many times a topic that has just been created is looked for.
const LOOKS: usize = 5;

/// Gives the number of partitions. The error is an [outage](Error::outage) if another attempt may succeed.
pub(super) fn prepare<C: ClientContext>(group: &Group, client: &Client<C>) -> Result<i32> {
    let count = |topic: &String| client::partitions(client, &group.cluster, topic, &|| true);
    let counts = group.inputs.iter().map(|topic| Ok((topic, count(topic)?))).collect::<Result<Vec<_>>>()?;
    let (first, partitions) = counts[0];
    if let Some((other, count)) = counts.iter().find(|(_, count)| *count != partitions) {
        return Err(Error::new(format!(
            "the inputs are not partitioned alike: `{first}` has {partitions} partitions, and `{other}` has {count}"
        )));
    }
    group.outputs.iter().try_for_each(|topic| count(topic).map(drop))?;
    let state = group.state_topic();
    let count_state = || client::partitions_if_any(client, &group.cluster, &state);
    let kept = match count_state() {
        Err(error) if !error.is_outage() => None,
        found => Some(found?),
    };
    if let Some(kept) = kept.filter(|kept| *kept != partitions) {
        return Err(Error::new(format!(
            "`{first}` has {partitions} partitions, and the group's state in `{state}` has {kept}; use a new group"
        )));
    }
    let admin: AdminClient<Events> = client::create(&group.cluster.config(&[]), Events::default())?;
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    let runtime = runtime.map_err(|error| Error::io("cannot ask the cluster", &error))?;
    if kept.is_none() {
        runtime.block_on(create(&admin, &state, partitions))?;
        // The controller answers before the brokers know of the topic.
        if !(0..LOOKS).any(|_| count_state() == Ok(partitions)) {
            return Err(Error::outage(format!("`{state}` has been created, but is not there yet")));
        }
    }
    runtime.block_on(check_compacted(&admin, &state)).map(|()| partitions)
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(3 * ANSWER)).operation_timeout(Some(2 * ANSWER))
}

/// Another process may have been first.
async fn create(admin: &AdminClient<Events>, name: &str, partitions: i32) -> Result<()> {
    // Only closed segments are compacted, so their size and age bound what a restore reads in vain.
    let topic = NewTopic::new(name, partitions, TopicReplication::Fixed(-1))
        .set("cleanup.policy", "compact")
        .set("segment.bytes", "67108864")
        .set("segment.ms", "3600000");
    let results = admin.create_topics([&topic], &options()).await;
    match results.map_err(|error| Error::outage(format!("cannot create `{name}`: {error}")))?.pop() {
        Some(Ok(_) | Err((_, Code::TopicAlreadyExists))) => Ok(()),
        Some(Err((_, Code::RequestTimedOut | Code::NotController))) | None => {
            Err(Error::outage(format!("cannot create `{name}` now")))
        }
        Some(Err((_, code))) => Err(Error::new(format!(
            "cannot create `{name}`: {code}; create it with {partitions} partitions and `cleanup.policy=compact`"
        ))),
    }
}

/// A login that may not read the topic's settings is trusted to have it right.
async fn check_compacted(admin: &AdminClient<Events>, name: &str) -> Result<()> {
    let results = admin.describe_configs([&ResourceSpecifier::Topic(name)], &options()).await;
    let results = results.map_err(|error| Error::outage(format!("cannot ask about `{name}`: {error}")))?;
    match results.iter().flatten().find_map(|found| found.get("cleanup.policy")?.value.as_deref()) {
        None | Some("compact") => Ok(()),
        Some(policy) => Err(Error::new(format!(
            "`{name}` has `cleanup.policy={policy}`, which would lose state; set it to `compact`"
        ))),
    }
}
