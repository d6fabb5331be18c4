//! `fetch` in a replay of the past: it asks nothing, and has the answers that the run had.

use super::operator::key;
use super::replies::{Answer, ReplyReader};
use super::reply_log::kept_answers;
use dsm_runtime::simulation::StandIn;
use dsm_runtime::state::Table;
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Args, Context, Operator, Output, Plan, Problem, Result, Timing};
use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};

pub(super) fn plan(args: &Args<'_>, state: &Path) -> Result<StandIn, Problem> {
    let reader = ReplyReader::from_args(args)?;
    let output = reader.output.clone();
    let recalled = Recalled { reader, state: state.into(), answers: HashMap::new() };
    Ok(StandIn::Operator(Plan::operator(recalled, [output]).stateless().into()))
}

struct Recalled {
    reader: ReplyReader,
    state: PathBuf,
    answers: HashMap<u64, VecDeque<Answer>>,
}

impl Operator for Recalled {
    type State = ();

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        self.answers = kept_answers(&self.state, context.reporter.name())?;
        Ok(())
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        let kept = self.answers.get_mut(&key(tuple, out)).and_then(VecDeque::pop_front);
        let answer = kept.filter(|answer| self.reader.fits(answer)).unwrap_or_else(|| {
            out.reporter().warn("unanswered", || "no request was made for this tuple, so it has no reply".into());
            Answer::Unknown
        });
        self.reader.emit(tuple, &answer, out);
        Ok(())
    }
}
