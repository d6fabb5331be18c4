//! `archive`: stores tuples, and passes them on.

use super::Folder;
use super::placement::Placement;
use super::rows::Rows;
use super::store::{Appender, Settings, Store};
use super::writer::{LOCK, Position, Retention};
use dsm_runtime::disk::{Disk, RealDisk};
use dsm_runtime::simulation::StandIn;
use dsm_runtime::state::Table;
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{
    Args, ArrivalClock, Context, Declaration, Error, Kind, Operator, Output, Parameter, Plan, Problem, Result, Timing,
};
use std::sync::Arc;
use std::time::Duration;

const LEAST_SIZE: u64 = 64_000;

pub(crate) fn declare() -> Declaration {
    declare_on(Arc::new(RealDisk))
}

pub(super) fn declare_on(disk: Arc<dyn Disk>) -> Declaration {
    let option = Parameter::new;
    Declaration::new("archive", "Stores tuples in a folder, and passes them on.", move |args| plan(args, &disk))
        .details(include_str!("operator.md"))
        .keeping_annotations()
        .example("stored = archive(\"air\", retain: 90d, max_size: \"500MB\", air);")
        .stand_in(|_| Ok(StandIn::Pass))
        .with(option("folder", Kind::Path, "The archive's own folder. It is made if need be.").positional().required())
        .with(option("retain", Kind::Duration, "Deletes tuples that are this far behind the stream's clock."))
        .with(option(
            "max_size",
            Kind::Text,
            "Deletes the oldest tuples past this size, such as `\"500MB\"` or `\"2GiB\"`.",
        ))
        .with(
            option("flush", Kind::Duration, "The longest that a tuple waits to be written and synced.").default("10s"),
        )
}

fn plan(args: &Args<'_>, disk: &Arc<dyn Disk>) -> Result<Plan, Problem> {
    let folder = Folder { disk: disk.clone(), path: super::folder(args)? };
    let settings = Settings {
        retention: Retention { age: args.duration("retain", 1)?, size: args.text("max_size").map(size).transpose()? },
        flush: Duration::from_millis(args.duration("flush", 0)?.unwrap_or_default() as u64),
        is_live: false,
    };
    let (lock, pending) = (folder.path.join(LOCK), Rows::new(0, args.input()));
    let archive = Archive { folder, settings, pending, link: None, wall: None, began: None, finished: false };
    Ok(Plan::operator(archive, [args.input().clone()]).stores(lock))
}

fn size(text: &str) -> Result<u64, Problem> {
    let refuse = |cause: String| Problem::new(cause).hint(r#"such as "500MB" or "2GiB""#).in_parameter("max_size");
    let bytes = dsm_runtime::parse_size(text).ok_or_else(|| refuse(format!("{text:?} is not a size")))?;
    if bytes < LEAST_SIZE { Err(refuse("an archive needs at least 64 kB".into())) } else { Ok(bytes) }
}

struct Archive {
    folder: Folder,
    settings: Settings,
    /// The tuples of the batch in hand.
    pending: Rows,
    link: Option<(Arc<Store>, Appender)>,
    /// It tells how old a live tuple is when it is stored.
    wall: Option<Arc<ArrivalClock>>,
    /// The stream's first clock, until it has been stored with a tuple.
    began: Option<i64>,
    finished: bool,
}

impl Archive {
    fn link(&mut self) -> Result<&mut (Arc<Store>, Appender)> {
        self.link.as_mut().ok_or_else(|| Error::new("the archive is not open"))
    }
}

impl Operator for Archive {
    type State = ();

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        let store = Store::open(&self.folder, context)?;
        self.settings.is_live = context.timeline.is_live && context.timeline.is_fleeting;
        let appender = store.appender(self.settings, &context.reporter);
        self.link = Some((store, appender));
        self.wall = Some(context.clock.clone());
        Ok(())
    }

    fn begin(&mut self, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        self.began = Some(out.now());
        Ok(())
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        if let Some(clock) = self.began.take() {
            self.pending.mark(clock);
        }
        match &self.wall {
            Some(wall) if out.timeline().is_live => self.pending.place(Placement::of(out, wall)),
            _ if out.is_late() => self.pending.mark(out.clock().ms()),
            _ => {}
        }
        self.pending.push(tuple);
        out.pass(0, tuple);
        Ok(())
    }

    fn settled(&mut self, out: &Output) {
        if let Some((_, appender)) = &mut self.link {
            appender.append(&self.pending, self.began, out.clock().ms());
            self.finished &= self.pending.len() == 0;
            self.pending.clear();
        }
    }

    fn finish(&mut self, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        self.settled(out);
        self.finished = true;
        let (store, appender) = self.link()?;
        appender.end();
        store.flush()
    }

    fn step(&mut self, delta: i64, _: &mut Table<()>, _: &mut Output) -> Result<()> {
        self.began = self.began.map(|clock| clock + delta);
        Ok(())
    }

    fn save(&mut self) -> Result<Vec<u8>> {
        let (began, finished, (store, _)) = (self.began, self.finished, self.link()?);
        // A checkpoint would let go of the input from which a restart can store what waits. But a disk that stays broken
        // must not stop checkpoints for ever, and by then the loss has been reported.
        store.flush().or_else(|error| if store.is_dropping() { Ok(()) } else { Err(error) })?;
        Ok(postcard::to_stdvec(&(store.position(), began, finished))?)
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        let ((position, clock), began, finished): ((Position, i64), _, _) = postcard::from_bytes(saved)?;
        (self.began, self.finished) = (began, finished);
        let (store, appender) = self.link()?;
        store.go_back(position)?;
        appender.announce(began, clock);
        if finished {
            appender.end();
        }
        Ok(())
    }
}
