//! What `machine` says of itself: the transition that a key took, or why it took none.

use super::{Machine, Stays};
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Event, Output, Remark, Result, time};

impl Machine {
    pub(super) fn explain_event(
        &mut self,
        event: Event<'_>,
        table: &mut Stays,
        out: &mut Output,
        remark: &mut Remark,
    ) -> Result<()> {
        match event {
            Event::Tuple(_, tuple) => self.explain_tuple(tuple, table, remark),
            Event::Timer(id) | Event::Standing(id) => {
                let Some(stay) = *table.get(id) else { return event.apply(self, table, out) };
                let name = |state: usize| &self.chart.states[state];
                let timeout = self.chart.timeout(stay.state, table.key(id));
                if let (Event::Timer(_), Some(timeout)) = (event, timeout) {
                    let wait = time::duration_text(timeout.wait);
                    remark.say(format!("after {wait} in `{}`, it went to `{}`", name(stay.state), name(timeout.to)));
                } else {
                    remark.say(format!("it had been in `{}` since {}", name(stay.state), remark.time(stay.since)));
                    if let Some((timeout, due)) = timeout.zip(table.timer(id)) {
                        remark.say(format!("it was due to go to `{}` at {}", name(timeout.to), remark.time(due.ms())));
                    }
                }
            }
        }
        event.apply(self, table, out)
    }

    fn explain_tuple(&mut self, tuple: Tuple<'_>, table: &Stays, remark: &mut Remark) {
        let row = self.reader.read(tuple);
        let key = self.key.of(&row);
        let state = table.find(key).map_or(0, |id| match *table.get(id) {
            Some(stay) if table.timer(id).is_some() && stay.since <= tuple.ts() => stay.state,
            stay => stay.map_or(0, |stay| self.chart.on_cycle_at(tuple.ts(), stay, key).state),
        });
        let from = &self.chart.states[state];
        let exits = || self.chart.conditional_exits(state);
        if let Some(taken) = exits().find(|transition| transition.expr.holds(&row)) {
            remark.show(&taken.expr);
            let (condition, to) = (taken.clauses.text(), &self.chart.states[taken.to]);
            return remark.say(format!("{condition} was true, so it went from `{from}` to `{to}`"));
        }
        remark.say(format!("it stayed in `{from}`"));
        for transition in exits() {
            remark.show(&transition.expr);
            remark.say(format!("for `{}`, {}", self.chart.states[transition.to], transition.clauses.why_not(&row)));
        }
        if exits().next().is_none() {
            remark.say("no tuple leads out of that");
        }
    }
}
