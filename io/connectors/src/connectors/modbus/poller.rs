//! Reads all the points of a source, and learns which requests its device takes.

use super::blocks::Block;
use super::link::{Failure, Unit};
use super::point::ModbusPoint;
use crate::device::{Answer, Outage, Poller, Polls};
use dsm_runtime::Value;
use std::collections::VecDeque;
use std::time::{Duration, Instant};
use tokio_modbus::Response;

/// On RTU, more unwanted registers than these take longer than a further request.
const WIDEST_RTU_GAP: u32 = 16;
/// How soon blocks that were split are tried whole again. An inverter may refuse at night what it gives by day.
const REGROUP_AFTER: Duration = Duration::from_secs(3600);

pub(super) struct ModbusPoller {
    unit: Unit,
    /// The blocks before any was split.
    whole: Vec<Block>,
    /// In the order in which they are read.
    blocks: VecDeque<Block>,
    regroup_at: Instant,
}

impl Poller for ModbusPoller {
    async fn run(mut self, mut polls: Polls) {
        loop {
            polls.schedule.due().await;
            let sample = self.poll().await;
            polls.finish(sample).await;
        }
    }
}

impl ModbusPoller {
    pub fn new(unit: Unit, points: &[ModbusPoint]) -> Self {
        let widest_gap = if unit.options.route.is_rtu() { WIDEST_RTU_GAP } else { u32::MAX };
        let whole = Block::group(points.iter().cloned().enumerate().collect(), widest_gap);
        Self { unit, blocks: whole.clone().into(), whole, regroup_at: Instant::now() + REGROUP_AFTER }
    }

    async fn poll(&mut self) -> Result<Vec<Answer>, Outage> {
        let mut answers = vec![Ok(Value::Null); self.whole.iter().map(|block| block.0.len()).sum()];
        let mut waiting = std::mem::take(&mut self.blocks);
        while let Some(block) = waiting.pop_front() {
            let failure = match self.unit.call(block.request(), None).await.and_then(|answer| words(answer, &block)) {
                Ok(words) => {
                    decode(&block, &words, &mut answers);
                    self.blocks.push_back(block);
                    continue;
                }
                Err(failure) => failure,
            };
            if let Some(parts) = smaller_blocks(&block, &failure) {
                parts.into_iter().rev().for_each(|part| waiting.push_front(part));
            } else if failure.is_refusal() {
                fail(&block, &failure, &mut answers);
                self.blocks.push_back(block);
            } else {
                // It goes last from now on, so an address that is never answered costs no other its turn.
                waiting.push_back(block);
                waiting.iter().for_each(|unread| fail(unread, &failure, &mut answers));
                let has_answered = !self.blocks.is_empty();
                self.blocks.append(&mut waiting);
                return if has_answered { Ok(answers) } else { Err(self.outage(&failure)) };
            }
        }
        if self.regroup_at <= Instant::now() && answers.iter().all(Result::is_ok) {
            self.blocks = self.whole.clone().into();
            self.regroup_at = Instant::now() + REGROUP_AFTER;
        }
        Ok(answers)
    }

    /// What was split in an outage was split in vain, so it is put together after the next good poll.
    fn outage(&mut self, failure: &Failure) -> Outage {
        self.regroup_at = Instant::now();
        let cause = failure.to_string();
        if matches!(failure, Failure::Garbled(_)) { Outage::Garbled(cause) } else { Outage::Unreachable(cause) }
    }
}

/// What to ask for in place of a block that failed. Most devices refuse an address that they lack, but some keep silent,
/// hang up or cut their answer short.
fn smaller_blocks(block: &Block, failure: &Failure) -> Option<Vec<Block>> {
    match failure {
        Failure::Unreachable(_) => None,
        _ if failure.is_refusal() => block.without_gaps().or_else(|| block.halves()),
        _ => block.without_gaps(),
    }
}

/// One for each address of the block. The library does not check their number.
fn words(answer: Response, block: &Block) -> Result<Vec<u16>, Failure> {
    let count = usize::from(block.count());
    let (words, expected) = match answer {
        Response::ReadHoldingRegisters(words) | Response::ReadInputRegisters(words) => (words, count),
        Response::ReadCoils(bits) | Response::ReadDiscreteInputs(bits) => {
            (bits.into_iter().map(u16::from).collect(), count.next_multiple_of(8))
        }
        _ => (Vec::new(), count),
    };
    if words.len() != expected {
        return Err(Failure::Garbled(format!("it has {} values, and {count} were asked for", words.len())));
    }
    Ok(words)
}

fn decode(block: &Block, words: &[u16], answers: &mut [Answer]) {
    for (position, point) in &block.0 {
        let offset = usize::from(point.address - block.start());
        answers[*position] = point.decode(&words[offset..][..point.ty.registers().into()]);
    }
}

fn fail(block: &Block, failure: &Failure, answers: &mut [Answer]) {
    block.0.iter().for_each(|(position, _)| answers[*position] = Err(failure.to_string()));
}
