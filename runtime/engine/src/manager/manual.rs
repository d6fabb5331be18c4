//! A manager that starts no stage: its caller turns the network by hand, on one thread.

use crate::Catalogue;
use crate::Manager;
use crate::Options;
use crate::flow::layout::single_stage;
use crate::flow::node::Work;
use crate::flow::stage::Stage;
use crate::tuple::Batch;

impl Manager {
    /// A manager in which tuples flow only during [`turn`](Self::turn), and `env()` is null.
    pub(crate) fn manual(catalogue: Catalogue, options: Options) -> Self {
        let mut manager = Self::new(catalogue, options);
        manager.reads_env = false;
        manager.is_manual = true;
        manager.hold();
        manager
    }

    /// Polls each source until it has nothing, and lets all that follows from that happen.
    ///
    /// Merges do not wait for more tuples of the present millisecond, so the tuples of one turn go before those of the next.
    pub(crate) fn turn(&mut self) {
        self.by_hand(|stage| {
            for at in 0..stage.nodes.len() {
                let mut merge = stage.nodes[at].merge.take();
                stage.with(at, |core, down| {
                    if let Work::Source(source) = &mut core.work {
                        while !core.outlets.progress.closed
                            && source.turn(&core.info.context, &mut core.outlets, down)?
                        {}
                    }
                    let Some(merge) = &mut merge else { return Ok(()) };
                    let lanes: Vec<usize> = (0..merge.lanes.len()).collect();
                    core.take_released(down, |take| merge.drain(&lanes, take))?;
                    core.settle(down)
                });
                stage.nodes[at].merge = merge;
            }
        });
    }

    /// Sends tuples as if this operator had made them.
    pub(crate) fn inject(&mut self, name: &str, output: usize, batch: &mut Batch) {
        self.by_hand(|stage| {
            let Some(at) = stage.nodes.iter().position(|node| node.info().name == name) else { return };
            stage.with(at, |core, down| {
                core.outlets.send(output, batch, down);
                Ok(())
            });
        });
    }

    pub(crate) fn by_hand(&mut self, work: impl FnOnce(&mut Stage)) {
        if let Some(mut stage) = single_stage(std::mem::take(&mut self.nodes), &self.shared) {
            work(&mut stage);
            self.nodes = stage.nodes;
        }
    }
}
