//! SQLite: `sqlite://home.db`.

mod file;
mod table;
mod watchdog;

use super::sql;
use crate::connector::{Connector, Description};
use crate::guarantee::{Delivery, Guarantee, Recovery};
use crate::infer::Probe;
use crate::location::{Location, Scheme};
use crate::registry::Registration;
use dsm_formats::Reading;
use dsm_runtime::simulation::StandIn;
use dsm_runtime::{Args, Plan, Problem};
use file::SqliteFile;
use std::sync::Arc;

struct Sqlite;

inventory::submit!(Registration(&Sqlite));

impl Connector for Sqlite {
    fn name(&self) -> &'static str {
        "SQLite"
    }

    fn help(&self) -> &'static str {
        dsm_runtime::long_help(include_str!("help.md"))
    }

    fn schemes(&self) -> &'static [Scheme] {
        &[Scheme::Plain("sqlite")]
    }

    fn input(&self) -> Option<Description> {
        Some(Description {
            help: "`sqlite://home.db` reads a table or a query, once or with `every:`.",
            options: sql::input_options(),
            guarantees: sql::input_guarantees("SQLite", "SQLite with `every:`"),
        })
    }

    fn output(&self) -> Option<Description> {
        let note = "The database notes which rows it has.";
        Some(Description {
            help: "`sqlite://home.db` adds a row to `table:` for each tuple. It makes the file, the table and its columns.",
            options: sql::output_options(),
            guarantees: vec![Guarantee {
                case: "SQLite",
                delivery: Delivery::ExactlyOnce,
                recovery: Recovery::Backlog,
                note,
            }],
        })
    }

    fn source(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        sql::source(args, database(args, location)?)
    }

    fn sink(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        sql::sink(args, database(args, location)?)
    }

    fn source_stand_in(&self, args: &Args<'_>, _: &Location) -> Result<StandIn, Problem> {
        sql::source_stand_in(args)
    }

    fn sink_stand_in(&self, args: &Args<'_>, _: &Location) -> Result<StandIn, Problem> {
        sql::sink_stand_in(args)
    }

    fn probe(&self, args: &Args<'_>, location: &Location) -> Result<Option<Probe>, Problem> {
        sql::probe(args, database(args, location)?)
    }

    fn reading(&self, args: &Args<'_>) -> Result<Arc<Reading>, Problem> {
        sql::reading(args)
    }
}

fn database(args: &Args<'_>, location: &Location) -> Result<Arc<SqliteFile>, Problem> {
    if location.rest.is_empty() {
        let hint = "write `sqlite://home.db`, or `sqlite:///var/lib/dsm/home.db`";
        return Err(Problem::new("the location names no file").hint(hint).in_parameter("location"));
    }
    Ok(Arc::new(SqliteFile::new(&location.rest, args.resolve_path(&location.rest))))
}
