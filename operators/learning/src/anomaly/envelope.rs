//! The range that a quantity has kept to lately.

use serde::{Deserialize, Serialize};

/// How many blocks are remembered.
const BLOCKS: usize = 64;
/// How many stages make a block.
const STAGES: u64 = 4;
/// An extreme that no more than this many blocks reach may be a glitch.
const RARE: usize = 3;
/// It is one if it lies this many widths outside the range of the other blocks.
const GLITCH: f64 = 5.0;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Span {
    pub low: f64,
    pub high: f64,
}

impl Default for Span {
    /// The span of no values.
    fn default() -> Self {
        Self { low: f64::INFINITY, high: f64::NEG_INFINITY }
    }
}

impl Span {
    #[inline]
    fn include(&mut self, other: Self) {
        self.low = self.low.min(other.low);
        self.high = self.high.max(other.high);
    }

    #[inline]
    pub fn width(self) -> f64 {
        self.high - self.low
    }
}

/// Values come in stages, and count only once the stage after theirs has ended. So a slow rise is held against the time before
/// it, and not against its own beginning.
#[derive(Default, Serialize, Deserialize)]
pub struct Envelope {
    this_stage: Span,
    last_stage: Span,
    /// A ring.
    blocks: Vec<Span>,
    /// The span of the blocks, without glitches.
    pub usual: Span,
}

impl Envelope {
    #[inline]
    pub fn add(&mut self, value: f64) {
        self.this_stage.include(Span { low: value, high: value });
    }

    /// Ends the stage of this number. The values of stage 0 are dropped, since running means have yet to settle in it.
    pub fn end_stage(&mut self, stage: u64) {
        let ended = std::mem::take(&mut self.this_stage);
        let admitted = std::mem::replace(&mut self.last_stage, ended);
        let Some(count) = stage.checked_sub(2) else { return };
        let block = (count / STAGES) as usize % BLOCKS;
        if block == self.blocks.len() {
            self.blocks.push(admitted);
        } else if count.is_multiple_of(STAGES) {
            self.blocks[block] = admitted;
        } else {
            self.blocks[block].include(admitted);
        }
        self.usual = self.without_glitches();
    }

    fn without_glitches(&self) -> Span {
        let highs = greatest(self.blocks.iter().map(|block| block.high));
        let lows = greatest(self.blocks.iter().map(|block| -block.low)).map(|low| -low);
        let rare = RARE.min(self.blocks.len() / 4);
        let common = Span { low: lows[rare], high: highs[rare] };
        let reach = GLITCH * common.width();
        Span {
            low: lows.into_iter().find(|low| *low >= common.low - reach).unwrap_or(common.low),
            high: highs.into_iter().find(|high| *high <= common.high + reach).unwrap_or(common.high),
        }
    }
}

/// The greatest few, from the top down.
fn greatest(values: impl Iterator<Item = f64>) -> [f64; RARE + 1] {
    let mut top = [f64::NEG_INFINITY; RARE + 1];
    for mut value in values {
        if value > top[RARE] {
            for place in &mut top {
                if value > *place {
                    std::mem::swap(place, &mut value);
                }
            }
        }
    }
    top
}
