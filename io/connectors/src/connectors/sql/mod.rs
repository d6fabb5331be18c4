//! What the connectors of SQL databases share. Each brings a [`Database`], and the rest is here.

mod columns;
mod database;
mod inserter;
mod polled;
mod probe;
mod replay;
mod rows;
mod sink;
mod snapshot;
mod source;
mod stand_in;
mod writer;

#[cfg(feature = "sqlite")]
pub(super) use columns::Members;
pub(super) use columns::{Column, ColumnType};
pub(super) use database::{Connection, Database, Query, RowReceiver, Selection, SqlError, quote};

use crate::guarantee::{Delivery, Guarantee, Recovery};
use crate::infer::Probe;
use crate::live::{self, Every, Pace};
use dsm_formats::Reading;
use dsm_runtime::simulation::StandIn;
use dsm_runtime::{Args, Kind, Parameter, Plan, Problem};
use polled::PolledSource;
use sink::TableSink;
use source::QuerySource;
use std::sync::Arc;
use std::time::Duration;

/// How long a database may take over a query's next rows, unless `timeout:` says otherwise.
const QUERY_PATIENCE: Duration = Duration::from_secs(60);

pub(super) fn input_options() -> Vec<Parameter> {
    vec![
        Parameter::new("table", Kind::Text, "The table or view to read."),
        Parameter::new("query", Kind::Text, "A `SELECT` to read, in place of a table."),
        Every::parameter("Reads all the rows again this often."),
        Parameter::new(
            "timeout",
            Kind::Duration,
            "How long a query may take over its next rows. By default it is 1 min.",
        ),
    ]
}

/// The promises of a source that reads once, and of one that polls.
pub(super) fn input_guarantees(once: &'static str, polled: &'static str) -> Vec<Guarantee> {
    let again = "The query runs again, and must begin with the rows that were read.";
    let anew = "The next poll reads the rows as they are then.";
    vec![
        Guarantee { case: once, delivery: Delivery::ExactlyOnce, recovery: Recovery::Checkpoint, note: again },
        Guarantee { case: polled, delivery: Delivery::AtMostOnce, recovery: Recovery::Journal, note: anew },
    ]
}

pub(super) fn output_options() -> Vec<Parameter> {
    vec![Parameter::new("table", Kind::Text, "The table that gets a row for each tuple.")]
}

/// Reads the declaration. Unlike most sources, one without `every:` follows its data.
pub(super) fn reading(args: &Args<'_>) -> Result<Arc<Reading>, Problem> {
    refuse(args, &["format", "encoding", "each", "header", "separator"], "a database")?;
    let mut reading = Reading::from_args(args, &[])?;
    reading.is_live = live::is_on_arrival_clock(args, reading.is_stamped(), pace(args));
    Ok(Arc::new(reading))
}

fn pace(args: &Args<'_>) -> Pace {
    if args.is_given("every") { Pace::Live } else { Pace::File }
}

pub(super) fn source(args: &Args<'_>, database: Arc<dyn Database>) -> Result<Plan, Problem> {
    let reading = reading(args)?;
    let schema = reading.schema.clone();
    let admission = live::admission(args, reading.is_stamped(), pace(args))?;
    let query = query(args, database)?;
    if let Some(every) = Every::from_args(args)? {
        return Ok(Plan::source(PolledSource::new(query, reading, every), schema, admission));
    }
    refuse(args, &["clock", "idle"], "a query without `every:`")?;
    let basis = format!("{} {}", query.database.location(), query.selection.sql(&*query.database));
    Ok(Plan::source(QuerySource::new(query, reading), schema, admission).adapts_if_same(basis))
}

fn query(args: &Args<'_>, database: Arc<dyn Database>) -> Result<Query, Problem> {
    let selection = match (args.is_given("table"), args.is_given("query")) {
        (true, false) => Selection::Table(table(args, &*database)?),
        (false, true) => Selection::Query(args.text("query").unwrap_or_default().into()),
        _ => {
            let problem = Problem::new("a database is read with either `table` or `query`");
            return Err(problem.hint(r#"write `table: "energy"`, or `query: "SELECT …"`"#));
        }
    };
    let timeout = args.duration("timeout", 1)?.map_or(QUERY_PATIENCE, |ms| Duration::from_millis(ms.unsigned_abs()));
    Ok(Query { database, selection, timeout })
}

pub(super) fn sink(args: &Args<'_>, database: Arc<dyn Database>) -> Result<Plan, Problem> {
    refuse(args, &["format", "payload", "zone", "time_format", "header", "separator", "tags"], "a database")?;
    let table = table(args, &*database)?;
    let columns = Column::all_of(args.input());
    database.check_columns(&columns).map_err(|cause| Problem::new(cause).hint("give it another name with `select`"))?;
    Ok(Plan::sink(TableSink::new(database, table, args.input())))
}

fn table(args: &Args<'_>, database: &dyn Database) -> Result<String, Problem> {
    if !args.is_given("table") {
        return Err(Problem::new("an output to a database needs a `table`").hint(r#"write `table: "energy"`"#));
    }
    // While it waits for `env()`, any name will do.
    let table = args.text("table").unwrap_or("table");
    let checked = if table.is_empty() || table.contains('\0') {
        Err("a table's name cannot be empty or hold a NUL".into())
    } else {
        database.check_table(table)
    };
    checked.map(|()| table.into()).map_err(|cause| Problem::new(cause).in_parameter("table"))
}

pub(super) fn probe(args: &Args<'_>, database: Arc<dyn Database>) -> Result<Option<Probe>, Problem> {
    Ok(Some(if args.is_given("table") || args.is_given("query") {
        let query = query(args, database)?;
        Box::new(move |settings| probe::of_query(&query, settings))
    } else {
        Box::new(move |settings| probe::of_all_tables(&database, settings))
    }))
}

pub(super) fn source_stand_in(args: &Args<'_>) -> Result<StandIn, Problem> {
    let unheard = if args.is_given("every") { crate::stand_in::Unheard::Lost } else { crate::stand_in::Unheard::Kept };
    Ok(crate::stand_in::source(args, &reading(args)?, None, unheard))
}

pub(super) fn sink_stand_in(args: &Args<'_>) -> Result<StandIn, Problem> {
    Ok(StandIn::Sink(Box::new(stand_in::TableStandIn::new(args))))
}

fn refuse(args: &Args<'_>, options: &[&str], subject: &str) -> Result<(), Problem> {
    match options.iter().find(|option| args.is_given(option)) {
        Some(option) => Err(Problem::new(format!("`{option}` does not apply to {subject}")).in_parameter(option)),
        None => Ok(()),
    }
}
