//! `fetch` in `dsm test`: it makes its requests and reads its replies as ever, and the test is its peer.

use super::question::Questions;
use super::replies::{Answer, ReplyReader};
use crate::message::{AddressTemplate, Addressing};
use dsm_runtime::past::ReplayedFolder;
use dsm_runtime::simulation::{Message, Sender, StandIn, TestPeer};
use dsm_runtime::state::Table;
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Args, Operator, Output, Plan, Problem, Reporter, Result, Timing};

pub(super) fn plan(args: &Args<'_>) -> Result<StandIn, Problem> {
    if let Some(state) = args.services().get::<ReplayedFolder>().0.get() {
        return super::recalled::plan(args, state);
    }
    let pattern = args.text("location").unwrap_or_default();
    let template = AddressTemplate::new(pattern, Addressing::Url, args.input())?;
    let requests = Requests { pattern: pattern.into(), template, questions: Questions::from_args(args)? };
    let questions = Questions::from_args(args)?;
    let reader = ReplyReader::from_args(args)?;
    let plan = move |peer| {
        let output = reader.output.clone();
        Plan::operator(Answered { questions, reader, peer }, [output])
    };
    Ok(StandIn::Client(Box::new(requests), Box::new(plan)))
}

struct Requests {
    pattern: String,
    template: AddressTemplate,
    questions: Questions,
}

impl Sender for Requests {
    fn pattern(&self) -> &str {
        &self.pattern
    }

    fn address(&self, written: &str) -> Option<String> {
        self.template.can_give(written).then(|| written.into())
    }

    fn make(&mut self, tuple: Tuple<'_>, _: &Reporter) -> Result<Option<Message>> {
        let query = self.questions.of(tuple).ok().flatten();
        Ok(query.map(|query| Message { address: Some(query.request.url), payload: query.payload, retained: false }))
    }
}

struct Answered {
    questions: Questions,
    reader: ReplyReader,
    peer: TestPeer,
}

impl Answered {
    fn answer(&mut self, tuple: Tuple<'_>, out: &Output) -> Result<Answer> {
        let url = match self.questions.of(tuple) {
            Ok(Some(query)) => query.request.url,
            Ok(None) => return Ok(Answer::Records(Vec::new())),
            Err(reason) => return self.reader.give_up(tuple, &reason, out),
        };
        if let Some(reason) = self.questions.staleness(out.freshness(), 0) {
            return self.reader.give_up(tuple, &reason, out);
        }
        match self.peer.ask(tuple, out.reporter())? {
            Some(body) => self.reader.read(&body, out),
            None => self.reader.give_up(tuple, &format!("cannot fetch {url}: the test gives no `answer`"), out),
        }
    }
}

impl Operator for Answered {
    type State = ();

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        let answer = self.answer(tuple, out)?;
        self.reader.emit(tuple, &answer, out);
        Ok(())
    }
}
