//! `history`: the stored past, and then the live tuples.
//!
//! It is a source that follows the archive by sequence number, so there is no change-over at which a tuple could be missed or
//! repeated, and nothing upstream waits for it.

use super::playback::{self, Playback};
use super::store::{Follower, Found, Store};
use super::{Folder, Span};
use dsm_runtime::simulation::StandIn;
use dsm_runtime::state::Table;
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{
    Admission, Args, Context, Declaration, Error, Intake, Operator, Output, Place, Plan, Poll, Problem, Reporter,
    Result, Schema, Source, Timing, Value, time,
};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The most tuples that it reads, while the network waits, in order to step with the wall clock.
const NEAR: u64 = 100_000;

pub(crate) fn declare() -> Declaration {
    Declaration::new("history", "Gives an archive's stored tuples and then its live ones, each exactly once.", plan)
        .details(include_str!("history.md"))
        .keeping_annotations()
        .example("since_nine = history(from: \"2027-02-03T09:00\", archive(\"air\", air));")
        .stand_in(stand_in)
        .with_all(playback::options())
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let Some(folder) = args.input_store().and_then(Path::parent) else {
        let problem = Problem::new("`history` takes a stream that comes straight from `archive`");
        return Err(problem.hint("write `history(archive(\"folder\", stream))`").within(&Place::Input(0)));
    };
    args.depends_on(folder.display().to_string());
    let playback = Playback::new(args, args.input())?;
    let schema = playback.schema.clone();
    let history = History { folder: folder.into(), playback, link: None, fresh: true, caught_up: false, saved: None };
    let admission = Admission { stamped: true, file: true, ..Admission::default() };
    // Its state is a sequence number, so it goes on from there when the stream gains or loses fields.
    Ok(Plan::source(history, schema, admission).named_fields_only())
}

struct Link {
    store: Arc<Store>,
    follower: Arc<Follower>,
    reporter: Reporter,
    source: Arc<str>,
}

struct History {
    folder: PathBuf,
    playback: Playback,
    link: Option<Link>,
    /// It has neither been polled nor been restored.
    fresh: bool,
    caught_up: bool,
    /// With a state folder: its next number at the last cut, and in the newest checkpoint.
    saved: Option<(u64, u64)>,
}

impl History {
    /// The first number that it still needs.
    fn needed(&self) -> u64 {
        if self.playback.place.ended { u64::MAX } else { self.playback.place.next }
    }

    /// Keeps retention from what it would read again if it were restarted from here.
    fn start_here(&mut self) {
        let needed = self.needed();
        if let (Some(link), Some(saved)) = (&self.link, &mut self.saved) {
            *saved = (needed, needed);
            link.follower.may_return_to(needed);
        }
    }
}

impl Source for History {
    fn open(&mut self, context: &Context) -> Result<()> {
        let store = Store::open(&Folder::new(&self.folder), context)?;
        self.playback.timeline = context.timeline;
        let place = &mut self.playback.place;
        place.live_from = store.next();
        place.next = store.folder().first()?.unwrap_or(0);
        let (follower, source) = (store.follower(&context.waker), self.folder.display().to_string().into());
        self.link = Some(Link { store, follower, reporter: context.reporter.clone(), source });
        self.saved = context.state.as_ref().map(|_| (0, 0));
        self.start_here();
        Ok(())
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
        let Link { store, follower, reporter, source } =
            self.link.as_ref().ok_or_else(|| Error::new("it is not open"))?;
        let playback = &mut self.playback;
        if std::mem::take(&mut self.fresh) {
            let unwritten = match store.find(playback.place.next, follower) {
                Found::InMemory(rows) if rows.first < playback.place.live_from => Some(rows),
                _ => None,
            };
            playback.note_start(store.folder(), unwritten.as_deref(), reporter)?;
        }
        if playback.place.ended {
            playback.finish(intake);
            follower.leave();
            return Ok(Poll::Done);
        }
        if playback.play(intake, source)? {
            return Ok(Poll::More);
        }
        match store.find(playback.place.next, follower) {
            Found::OnDisk(end) => drop(playback.read(store.folder(), end, intake, reporter)?),
            Found::InMemory(rows) => playback.load(rows, reporter),
            Found::Nowhere { stream, ended } => {
                self.caught_up = true;
                stream.began.into_iter().chain([stream.clock]).for_each(|clock| playback.advance(clock, intake));
                playback.place.ended = ended || stream.clock >= playback.end();
                if !playback.place.ended {
                    return Ok(Poll::Idle);
                }
            }
        }
        Ok(Poll::More)
    }

    /// In the middle of the past it is stopped as a file is. After that, it owes its consumers every live tuple.
    fn ends_with_network(&self) -> bool {
        self.caught_up || self.playback.place.next >= self.playback.place.live_from
    }

    fn can_step(&self, delta: i64) -> bool {
        let Playback { span, place, .. } = &self.playback;
        self.link.as_ref().is_some_and(|Link { store, .. }| {
            let clock = store.clock();
            store.next().saturating_sub(place.next) <= NEAR && span.contains(clock) && span.contains(clock + delta)
        })
    }

    fn awaited(&self) -> Option<i64> {
        Some(self.playback.end()).filter(|end| *end <= time::MAX && !self.playback.place.ended)
    }

    fn position(&mut self) -> Result<Vec<u8>> {
        self.saved = self.saved.map(|(_, newest)| (self.needed(), newest));
        Ok(postcard::to_stdvec(&self.playback.place)?)
    }

    fn seek(&mut self, position: &[u8]) -> Result<()> {
        (self.playback.place, self.fresh) = (postcard::from_bytes(position)?, false);
        if let (Some(link), true) = (&self.link, self.playback.place.ended) {
            link.follower.leave();
        }
        self.start_here();
        Ok(())
    }

    /// Recovery may fall back to the checkpoint before this one.
    fn acknowledge(&mut self) -> Result<()> {
        if let (Some(link), Some((cut, newest))) = (&self.link, &mut self.saved) {
            link.follower.may_return_to(std::mem::replace(newest, *cut));
        }
        Ok(())
    }
}

fn stand_in(args: &Args<'_>) -> Result<StandIn, Problem> {
    let Playback { schema, span, .. } = Playback::new(args, args.input())?;
    let within = Within { span, input: args.input().clone(), numbered: schema != *args.input(), next: 0 };
    Ok(StandIn::Operator(Plan::operator(within, [schema]).into()))
}

/// `history` in a test, whose archive starts empty.
struct Within {
    span: Span,
    input: Schema,
    numbered: bool,
    next: i64,
}

impl Operator for Within {
    type State = ();

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        if self.span.contains(tuple.ts()) {
            let mut writer = out.emit(0);
            writer.extend(tuple, &self.input);
            if self.numbered {
                writer.push(&Value::Int(self.next));
            }
        }
        self.next += 1;
        Ok(())
    }

    fn save(&mut self) -> Result<Vec<u8>> {
        Ok(self.next.to_le_bytes().into())
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        self.next = saved.try_into().map_or(0, i64::from_le_bytes);
        Ok(())
    }
}
