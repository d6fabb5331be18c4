//! `replay`: reads an archive as a file is read. It writes nothing, and takes no lock.

use super::Folder;
use super::playback::{self, Playback};
use super::scan::Scan;
use dsm_runtime::{
    Admission, Args, Context, Declaration, Error, Intake, Kind, Parameter, Plan, Poll, Problem, Reporter, Result,
    Source, Value,
};
use std::sync::Arc;

pub(crate) fn declare() -> Declaration {
    Declaration::new("replay", "Reads the tuples that an archive holds now, and ends.", plan)
        .details(
            "It only reads, so another process may be writing the archive. A declared stream takes the fields of \
             those names; without a declaration it has every field that is stored, and the folder must be there when \
             the network is checked. A sort takes temporary files as large as the data.",
        )
        .example("stream reading { time ts; float co2; }\nreading january = replay(\"air\", from: \"2027-01-01\", to: \"2027-02-01\");")
        .inputs(0..=0)
        // In version 2, a position may be that of a sort which nobody asked for.
        .state_version(2, |_, _, bytes| Ok(bytes.into()))
        .with(Parameter::new("folder", Kind::Path, "The archive's folder.").positional().required())
        .with_all(playback::options())
        .with(Parameter::new("sort", Kind::Bool, "Whether to sort by `ts`, so that no tuple is late. By default it sorts if the range is out of order."))
        .with(Parameter::new("live", Kind::Bool, "Plays the archive of a live stream as that stream came, so that a late tuple is treated as it was then."))
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let folder = Folder::new(&super::folder(args)?);
    let mut fields = match args.declared(0) {
        None if !args.awaits_env() => folder
            .info()
            .map(|info| info.schema)
            .map_err(|error| Problem::new(error.to_string()).in_parameter("folder"))?,
        _ => args.source_schema()?,
    };
    if args.declared(0).is_some() {
        let stored = fields.payload().iter().filter(|field| Some(field.name.as_str()) != args.text("sequence"));
        fields = dsm_runtime::Schema::new(stored.cloned())?;
    }
    args.same_state_as("sort", Value::Bool(false));
    let is_live = args.flag("live");
    if is_live && args.flag("sort") {
        return Err(Problem::new("`live` keeps the order in which tuples came, so it cannot sort").in_parameter("sort"));
    }
    let sort = (is_live || args.is_given("sort")).then(|| args.flag("sort"));
    let mut playback = Playback::new(args, &fields)?;
    playback.moves_clock = sort != Some(true);
    let schema = playback.schema.clone();
    let source = folder.path.display().to_string().into();
    let replay = Replay { folder, source, playback, sort, end: 0, reporter: None };
    Ok(Plan::source(replay, schema, Admission { stamped: true, file: true, ..Admission::default() })
        .replays_live_stream(is_live))
}

struct Replay {
    folder: Folder,
    source: Arc<str>,
    playback: Playback,
    /// What the user has asked for, or else what `open` has found.
    sort: Option<bool>,
    /// The end of the archive when it was first opened.
    end: u64,
    reporter: Option<Reporter>,
}

impl Source for Replay {
    fn open(&mut self, context: &Context) -> Result<()> {
        self.playback.timeline = context.timeline;
        let numbers = self.folder.numbers()?;
        (self.playback.place.next, self.end) = (numbers.start, numbers.end);
        if self.sort.is_none() {
            self.sort = Some(!Scan::new(&self.folder, self.playback.span, numbers)?.check_order()?);
        }
        self.reporter = Some(context.reporter.clone());
        self.playback.note_start(&self.folder, None, &context.reporter)
    }

    fn needs_sorting(&self) -> bool {
        self.sort == Some(true)
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
        let (playback, reporter) =
            (&mut self.playback, self.reporter.as_ref().ok_or_else(|| Error::new("it is not open"))?);
        if playback.play(intake, &self.source)? || playback.read(&self.folder, self.end, intake, reporter)? {
            return Ok(Poll::More);
        }
        playback.finish(intake);
        Ok(Poll::Done)
    }

    fn position(&mut self) -> Result<Vec<u8>> {
        Ok(postcard::to_stdvec(&(self.playback.place, self.end))?)
    }

    fn seek(&mut self, position: &[u8]) -> Result<()> {
        (self.playback.place, self.end) = postcard::from_bytes(position)?;
        Ok(())
    }
}
