//! Tells a message that a peer will never take from an outage, by whether the peer takes other messages meanwhile.

use super::{QueuedMessage, digest};
use std::collections::HashSet;

/// How often in a row the oldest message is refused before a later one is tried.
const REFUSALS: u32 = 4;
/// How many later messages must be taken, each between two such series of refusals.
const WITNESSES: u32 = 2;
/// The most messages that are passed over to reach one that the peer may take.
const FURTHEST: usize = 256;
/// The most targets that are remembered as refused.
const MAX_TARGETS: usize = 1024;

/// What to do after the oldest message has been refused.
#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    TryAgain,
    /// Pass over this many messages, and try the next.
    TryLater(usize),
    SetAside,
}

/// The oldest message, while it is being refused.
struct Suspect {
    /// Its stamp and a digest of it.
    id: (i64, u64),
    refusals: u32,
    witnesses: u32,
    /// Whether one of those had another target.
    has_other_target: bool,
    passed_over: usize,
}

#[derive(Default)]
pub(super) struct Suspects {
    current: Option<Suspect>,
    /// The targets that the peer refuses while it serves others. Their messages are set aside at the first refusal.
    refused_targets: HashSet<String>,
}

impl Suspects {
    /// `blames_target` says that the peer objects to where the message goes, and not to what it holds.
    pub fn oldest_refused(&mut self, message: &QueuedMessage, blames_target: bool) -> Verdict {
        if blames_target && self.refused_targets.contains(&message.target) {
            return Verdict::SetAside;
        }
        let id = (message.ts, digest(&[message.target.as_bytes(), &message.payload]));
        self.current.take_if(|suspect| suspect.id != id);
        let suspect = self.current.get_or_insert(Suspect {
            id,
            refusals: 0,
            witnesses: 0,
            has_other_target: false,
            passed_over: 1,
        });
        suspect.refusals = suspect.refusals.saturating_add(1);
        if suspect.refusals < REFUSALS {
            return Verdict::TryAgain;
        }
        if suspect.witnesses < WITNESSES {
            return Verdict::TryLater(suspect.passed_over);
        }
        if blames_target && suspect.has_other_target && self.refused_targets.len() < MAX_TARGETS {
            self.refused_targets.insert(message.target.clone());
        }
        self.current = None;
        Verdict::SetAside
    }

    /// A later message was refused too, so the next that is tried lies further on, or at the front again.
    pub fn later_refused(&mut self, was_last: bool) {
        if let Some(Suspect { passed_over, .. }) = &mut self.current {
            *passed_over = if was_last || *passed_over >= FURTHEST { 1 } else { *passed_over * 2 };
        }
    }

    /// The peer has taken a message, ahead of `oldest` if there is one.
    pub fn taken(&mut self, message: &QueuedMessage, oldest: Option<&QueuedMessage>) {
        self.refused_targets.remove(&message.target);
        match (&mut self.current, oldest) {
            (Some(suspect), Some(oldest)) => {
                suspect.refusals = 0;
                suspect.witnesses += 1;
                suspect.has_other_target |= message.target != oldest.target;
            }
            _ => self.current = None,
        }
    }

    /// The peer as a whole has failed, so its earlier refusals prove nothing.
    pub fn outage(&mut self) {
        self.current = None;
    }
}
