//! `fetch`: asks a URL for each tuple, and adds the fields of the reply.

mod asker;
mod operator;
mod question;
mod recalled;
mod replies;
mod reply_log;
mod stand_in;

use super::options::{self, client_options};
use crate::live::tls;
use crate::location::Location;
use dsm_formats::{Direction, Format, Reading};
use dsm_runtime::{Args, Declaration, Kind, Parameter, Plan, Problem};
use operator::Fetch;
use question::Questions;
use replies::ReplyReader;

pub(crate) fn declare() -> Declaration {
    let location = "An `http://` or `https://` URL. `{field}` in the path or the query is filled in, and escaped.";
    let payload = "The body of the request: a value or an object. With a null, nothing is asked.";
    let headers = "HTTP headers to send, one `Name: value` a line. `{field}` in a value is filled in.";
    let expire = "Unless the method is `GET`: sends nothing if the tuple's cause is older than this, by default 5 min.";
    let declaration = Declaration::new("fetch", "Asks a URL for each tuple, and adds the fields of the reply.", plan)
        .details(include_str!("help.md"))
        .example(
            "stream advice { float limit from \"/limits/co2\"; }\n\
             advice advised = fetch(\"http://hub/rooms/{room}\", air);",
        )
        .stand_in(stand_in::plan)
        .with(Parameter::new("location", Kind::Path, location).positional().required())
        .with(options::method_parameter())
        .with(Parameter::new("payload", Kind::Expr, payload))
        .with(Parameter::new("headers", Kind::Text, headers).secret())
        .with(Parameter::new("token", Kind::Text, "A bearer token to send with each request.").secret())
        .with_all(options::login_parameters())
        .with(tls::ca_parameter())
        .with(options::timeout_parameter())
        .with(Parameter::new("expire", Kind::DurationOrNever, expire))
        .with_all(Reading::parameters());
    let groups = Format::all().map(|format| (format.title(), format.parameters(Direction::In)));
    let groups = groups.filter(|(_, options)| !options.is_empty());
    groups.fold(declaration, |declaration, (title, options)| declaration.with_group(title, "", options))
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let location = args.text("location").map(web_location).transpose()?;
    let client = client_options(args, location.as_ref())?;
    let reader = ReplyReader::from_args(args)?;
    let output = reader.output.clone();
    let fetch = Fetch::new(Questions::from_args(args)?, reader, client);
    Ok(Plan::operator(fetch, [output]).stateless().has_side_effects().may_be_slow())
}

fn web_location(text: &str) -> Result<Location, Problem> {
    let location = Location::parse(text, Direction::In).map_err(|problem| problem.in_parameter("location"))?;
    if !matches!(location.scheme.name(), Some("http" | "https")) {
        return Err(Problem::new("`fetch` asks an `http://` or `https://` URL").in_parameter("location"));
    }
    Ok(location)
}
