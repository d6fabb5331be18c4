//! Lets every tuple through the operators that may hold one back, to see which key the operators below would have made of it.

use crate::check::Planned;
use crate::contract::plan::Body;
use crate::state::Table;
use crate::tuple::Tuple;
use crate::{Args, Catalogue, Checked, Kind, Network, Operator, Output, Plan, Result, Schema, Timing};
use std::collections::HashSet;

/// The operators that wait, or only choose among their tuples. The others compute, so they may make a key.
pub(super) fn holding_back(network: &Network, checked: &Checked, catalogue: &Catalogue) -> HashSet<String> {
    let holds_back = |planned: &&Planned| {
        let Plan { body, outputs, properties, .. } = &planned.plan;
        let declaration = network.operator(&planned.name).and_then(|spec| catalogue.get(&spec.kind));
        let may_compute = |kind| matches!(kind, Kind::Definitions | Kind::Body | Kind::Path);
        let only_chooses = declaration.is_some_and(|it| !it.parameters.iter().any(|it| may_compute(it.kind)))
            && matches!(&planned.input_schemas[..], [input] if outputs.iter().all(|output| output == input));
        let waits = properties.timing != Timing::Ignores && properties.sides.is_empty() && !planned.inputs.is_empty();
        matches!(body, Body::Operator(_)) && (only_chooses || waits)
    };
    checked.planned.iter().filter(holds_back).map(|planned| planned.name.clone()).collect()
}

/// What stands in for one of those. Each tuple goes to all its outputs, with null in the fields that it would have added.
pub(super) fn plan(real: &Plan, args: &Args<'_>) -> Plan {
    let bypass = Bypass { inputs: args.inputs().into(), outputs: real.outputs.clone(), buffer: Vec::new() };
    Plan::operator(bypass, real.outputs.clone())
}

struct Bypass {
    inputs: Vec<Schema>,
    outputs: Vec<Schema>,
    buffer: Vec<u8>,
}

impl Operator for Bypass {
    type State = ();

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn tuple(&mut self, input: usize, tuple: Tuple<'_>, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        for (output, schema) in self.outputs.iter().enumerate() {
            self.buffer.clear();
            tuple.convert(&self.inputs[input], schema, &mut self.buffer);
            out.pass(output, Tuple::new(&self.buffer));
        }
        Ok(())
    }
}
