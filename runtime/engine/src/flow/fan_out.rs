//! Hands one message to several nodes of a stage, so that they share the work on it.
//!
//! Operators that can take a whole batch read the same [`Columns`]. A merge of many inputs releases once, when all have had the message.

use crate::Schema;
use crate::flow::node::{Node, Work};
use crate::flow::queue::Message;
use crate::flow::stage::StageContext;
use crate::tuple::Columns;
use std::cell::Cell;

/// With fewer readers, working columns out costs more than it saves.
const LEAST_SHARERS: usize = 3;

/// An input of a node of the same stage.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    /// Its position among the nodes that the message can reach.
    pub node: usize,
    pub input: usize,
    pub takes_columns: bool,
}

/// The nodes of one stage that read a stream.
#[derive(Default)]
pub(crate) struct FanOut {
    links: Vec<Link>,
    sharers: usize,
}

/// Whether a stage's merges wait for the end of a fan-out.
#[derive(Default)]
pub(crate) struct Postponing {
    is_on: Cell<bool>,
    any_waits: Cell<bool>,
}

impl Postponing {
    /// Gives whether a merge is to wait, and then [`Node::release`] will be called.
    pub fn postpones(&self) -> bool {
        self.any_waits.set(self.is_on.get());
        self.is_on.get()
    }
}

impl Node {
    /// The indexes of the fields whose columns it reads. None if it takes no whole batches.
    pub fn columns(&self) -> Option<Vec<usize>> {
        match &self.core.work {
            Work::Operator(runner, out) if self.merge.is_none() && !self.takes_turns => {
                runner.task.columns().filter(|_| !runner.needs_late_handling(out))
            }
            _ => None,
        }
    }
}

impl FanOut {
    pub fn add(&mut self, link: Link) {
        self.sharers += usize::from(link.takes_columns);
        self.links.push(link);
    }

    pub fn is_empty(&self) -> bool {
        self.links.is_empty()
    }

    /// The positions of the nodes that share columns.
    pub fn sharers(&self) -> impl Iterator<Item = usize> {
        self.links.iter().filter(|link| link.takes_columns && self.sharers >= LEAST_SHARERS).map(|link| link.node)
    }

    #[inline]
    pub fn deliver(&self, message: &Message, schema: &Schema, nodes: &mut [Node], stage: &StageContext) {
        match self.links[..] {
            [] => {}
            [only] => Node::deliver(&mut nodes[only.node..], only.input, message, stage),
            _ => self.deliver_to_several(message, schema, nodes, stage),
        }
    }

    fn deliver_to_several(&self, message: &Message, schema: &Schema, nodes: &mut [Node], stage: &StageContext) {
        let least_tuples = stage.shared.options.tuning.column_tuples;
        let columns = match message {
            Message::Data(batch)
                if self.sharers >= LEAST_SHARERS && batch.len() >= least_tuples && !batch.has_late() =>
            {
                Some(Columns::new(schema, batch.iter(), batch.len()))
            }
            _ => None,
        };
        let is_outermost = !stage.postponing.is_on.replace(true);
        for link in &self.links {
            let nodes = &mut nodes[link.node..];
            if !columns.as_ref().is_some_and(|columns| link.takes_columns && Node::offer(nodes, columns, stage)) {
                Node::deliver(nodes, link.input, message, stage);
            }
        }
        if is_outermost && stage.postponing.any_waits.take() {
            // What a merge releases reaches only later nodes, so one pass leaves none waiting.
            for at in 0..nodes.len() {
                if std::mem::take(&mut nodes[at].is_postponed) {
                    Node::release(&mut nodes[at..], stage);
                }
            }
            stage.postponing.any_waits.set(false);
        }
        stage.postponing.is_on.set(!is_outermost);
    }
}
