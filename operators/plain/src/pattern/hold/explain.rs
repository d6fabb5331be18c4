//! What `hold` says of itself, from a key's phase before and after an event.

use super::{Hold, HoldState, Phase};
use dsm_runtime::state::{Id, Table};
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Event, Output, Remark, Result, time};

impl Hold {
    pub(super) fn explain_event(
        &mut self,
        event: Event<'_>,
        table: &mut Table<HoldState>,
        out: &mut Output,
        remark: &mut Remark,
    ) -> Result<()> {
        match event {
            Event::Tuple(_, tuple) => {
                let before = self.phase_for(tuple, table);
                event.apply(self, table, out)?;
                let after = self.phase_for(tuple, table);
                self.explain_tuple(tuple, [before, after], remark);
            }
            Event::Timer(id) => {
                let before = table.get(id).phase;
                event.apply(self, table, out)?;
                let condition = self.clauses[0].text();
                let lasted = time::duration_text(out.now() - before.since().unwrap_or(out.now()));
                remark.say(match (before, self.stale.filter(|_| !remark.has_emitted(out))) {
                    (_, Some(stale)) => {
                        let stale = time::duration_text(stale);
                        format!("no tuple had shown {condition} for {stale} (`stale:`), so the wait ended")
                    }
                    (Phase::Fired(_), _) => "it had not been cleared, so it fired again".into(),
                    _ => format!("{condition} had held for {lasted}, so it fired"),
                });
            }
            Event::Standing(id) => remark.say(self.standing(id, table, remark)),
        }
        Ok(())
    }

    fn phase_for(&mut self, tuple: Tuple<'_>, table: &Table<HoldState>) -> Phase {
        let found = table.find(self.key.of(&self.reader.read(tuple)));
        found.map_or(Phase::first(self.starts_armed), |id| table.get(id).phase)
    }

    fn explain_tuple(&mut self, tuple: Tuple<'_>, [before, after]: [Phase; 2], remark: &mut Remark) {
        let row = self.reader.read(tuple);
        let [condition, clear] = &self.clauses;
        remark.show(&self.condition);
        self.clear.iter().for_each(|clear| remark.show(clear));
        let not_cleared = || match self.clear {
            Some(_) => format!("`clear:` {}", clear.why_not(&row)),
            None => format!("{} had not been false since", condition.text()),
        };
        let is_true = self.condition.holds(&row);
        let is_spent = |phase| matches!(phase, Phase::Unarmed | Phase::Fired(_));
        let is_cleared = is_spent(before) && after != before;
        if is_cleared {
            let cause =
                if self.clear.is_some() { format!("{} was true", clear.text()) } else { condition.why_not(&row) };
            remark.say(format!("{cause}, so it was {}", if before == Phase::Unarmed { "armed" } else { "cleared" }));
        }
        let wait = time::duration_text(self.wait.length(&row).unwrap_or_default());
        remark.say(match after {
            Phase::Unarmed => format!("it was not armed, since {}", not_cleared()),
            Phase::Fired(_) if after == before => format!("it had fired, and {}", not_cleared()),
            Phase::Fired(_) => format!("{} was true, so it fired", condition.text()),
            Phase::Armed if is_cleared => return,
            Phase::Armed if before.is_waiting() => format!("{}, so the wait ended", condition.why_not(&row)),
            Phase::Armed if is_true => "`for:` was null, so no wait began".into(),
            Phase::Armed => condition.why_not(&row),
            _ if !before.is_waiting() => format!("the wait of {wait} began"),
            _ if is_true => "the wait went on".into(),
            _ => format!("{}, which leaves a wait as it is", condition.why_not(&row)),
        });
    }

    fn standing(&self, id: Id, table: &Table<HoldState>, remark: &Remark) -> String {
        let waiting = |since, due| {
            format!("it had been waiting since {}, and was due to fire at {}", remark.time(since), remark.time(due))
        };
        match table.get(id).phase {
            Phase::Unarmed => "it was not armed".into(),
            Phase::Armed => "it was armed, and no wait had begun".into(),
            Phase::Waiting(since) => waiting(since, table.timer(id).map_or(since, |due| due.ms())),
            Phase::WaitingWhileFresh { since, due, .. } => waiting(since, due),
            Phase::Fired(since) => {
                format!("it had fired for the wait that began at {}, and had not been cleared", remark.time(since))
            }
        }
    }
}
