//! PostgreSQL: `postgres://host/database`.

mod client;
mod select;
mod server;
mod table;

use super::sql;
use crate::connector::{Connector, Description};
use crate::guarantee::{Delivery, Guarantee, Recovery};
use crate::infer::Probe;
use crate::live::tls;
use crate::location::{Location, Scheme};
use crate::registry::Registration;
use dsm_formats::Reading;
use dsm_runtime::simulation::StandIn;
use dsm_runtime::{Args, Kind, Parameter, Plan, Problem};
use server::Server;
use std::sync::Arc;

struct Postgres;

inventory::submit!(Registration(&Postgres));

impl Connector for Postgres {
    fn name(&self) -> &'static str {
        "PostgreSQL"
    }

    fn help(&self) -> &'static str {
        dsm_runtime::long_help(include_str!("help.md"))
    }

    fn schemes(&self) -> &'static [Scheme] {
        &[Scheme::Plain("postgres"), Scheme::Plain("postgresql")]
    }

    fn input(&self) -> Option<Description> {
        Some(Description {
            help: "`postgres://host/database` reads a table or a query, once or with `every:`.",
            options: sql::input_options().into_iter().chain(login_options()).collect(),
            guarantees: sql::input_guarantees("PostgreSQL", "PostgreSQL with `every:`"),
        })
    }

    fn output(&self) -> Option<Description> {
        let note = "The database notes which rows it has.";
        Some(Description {
            help: "`postgres://host/database` adds a row to `table:` for each tuple. It makes the table and its columns.",
            options: sql::output_options().into_iter().chain(login_options()).collect(),
            guarantees: vec![Guarantee {
                case: "PostgreSQL",
                delivery: Delivery::ExactlyOnce,
                recovery: Recovery::Backlog,
                note,
            }],
        })
    }

    fn source(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        sql::source(args, Arc::new(Server::from_args(args, location)?))
    }

    fn sink(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        sql::sink(args, Arc::new(Server::from_args(args, location)?))
    }

    fn source_stand_in(&self, args: &Args<'_>, _: &Location) -> Result<StandIn, Problem> {
        sql::source_stand_in(args)
    }

    fn sink_stand_in(&self, args: &Args<'_>, _: &Location) -> Result<StandIn, Problem> {
        sql::sink_stand_in(args)
    }

    fn probe(&self, args: &Args<'_>, location: &Location) -> Result<Option<Probe>, Problem> {
        sql::probe(args, Arc::new(Server::from_args(args, location)?))
    }

    fn reading(&self, args: &Args<'_>) -> Result<Arc<Reading>, Problem> {
        sql::reading(args)
    }
}

fn login_options() -> [Parameter; 4] {
    [
        Parameter::new("user", Kind::Text, "The role to log in as. By default it has the name of the system's user."),
        Parameter::new("password", Kind::Text, "The user's password. Give it as `env(\"NAME\")`.").secret(),
        Parameter::new("tls", Kind::Bool, "Speaks TLS to PostgreSQL, as `ca:` also makes it."),
        tls::ca_parameter(),
    ]
}
