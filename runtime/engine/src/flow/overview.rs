//! Says how a network would be laid out, for people.

use crate::flow::fan_out::FanOut;
use crate::flow::node::Node;
use crate::flow::stage::Stage;
use crate::flow::{hidden, layout, turns};
use crate::{Checked, Manager, Schema};
use std::collections::BTreeSet;

/// What one thread runs.
pub struct ThreadPlan {
    /// Producers come before their consumers.
    pub operators: Vec<String>,
    /// The streams whose readers share work.
    pub shared: Vec<SharedColumns>,
}

/// Operators that read the same columns of each batch of a stream.
pub struct SharedColumns {
    /// The operator that the stream comes from.
    pub stream: String,
    /// The fields that are found, or grouped by, once for all of them.
    pub fields: Vec<String>,
    /// Their names.
    pub readers: Vec<String>,
}

fn shared_columns(fan_out: &FanOut, schema: &Schema, nodes: &[Node]) -> Option<SharedColumns> {
    let readers: Vec<&Node> = fan_out.sharers().map(|at| &nodes[at]).collect();
    let indexes: BTreeSet<usize> = readers.iter().filter_map(|node| node.columns()).flatten().collect();
    Some(SharedColumns {
        stream: readers.first()?.info().inputs[0].from.clone(),
        fields: indexes.into_iter().map(|index| schema.fields()[index].name.clone()).collect(),
        readers: readers.iter().map(|node| node.info().name.clone()).collect(),
    })
}

fn thread_plan(Stage { nodes, inlets, .. }: &Stage) -> ThreadPlan {
    let mut shared: Vec<_> =
        inlets.iter().filter_map(|inlet| shared_columns(&inlet.readers, &inlet.schema, nodes)).collect();
    for (at, node) in nodes.iter().enumerate() {
        let outlets = node.core.outlets.all.iter();
        shared.extend(outlets.filter_map(|outlet| shared_columns(&outlet.local, &outlet.schema, &nodes[at + 1..])));
    }
    let names = nodes.iter().map(|node| node.info().name.clone());
    ThreadPlan { operators: names.filter(|name| !hidden::is_hidden(name)).collect(), shared }
}

impl Manager {
    /// How it would lay out a network that has passed its check. Nothing is opened.
    pub fn thread_plans(&self, checked: Checked) -> Vec<ThreadPlan> {
        let mut planned = checked.planned;
        hidden::add_to(&mut planned, &self.shared.options);
        turns::add_to(&mut planned);
        crate::clock::timeline::assign(&mut planned);
        let nodes = planned.into_iter().map(|planned| Node::new(planned, &self.shared, &self.services)).collect();
        let stages = layout::stages(nodes, &self.shared, self.cores);
        stages.iter().map(thread_plan).filter(|plan| !plan.operators.is_empty()).collect()
    }
}
