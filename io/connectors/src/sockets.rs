//! Plans `in` and `out` for TCP, UDP and HTTP.

use super::connector::{http_sink, http_source::HttpSource, tcp_sink::TcpSink, tcp_source::TcpSource, udp};
use super::live::{self, Courier, Pace};
use super::location::{Location, Url, refuse_options};
use super::message::{Addressing, Maker, Reader};
use dsm_formats::{Encoder, Reading};
use dsm_runtime::{Args, Plan, Problem};
use std::sync::Arc;

/// The source at this location, if it is one of ours. `in(IRI, host, port)` is, whatever its IRI looks like.
pub(super) fn source(args: &Args<'_>) -> Result<Option<Plan>, Problem> {
    let (url, name) = if args.is_given("host") || args.is_given("port") {
        let url = named_peer(args)?;
        Location::Network(url.clone()).check_options(args)?;
        (url, args.text("location").unwrap_or_default().to_string())
    } else {
        match Location::from_args(args, "-")? {
            Location::Network(url) if matches!(url.scheme, "tcp" | "udp" | "http") => (url.clone(), url.to_string()),
            _ => return Ok(None),
        }
    };
    refuse_path(&url)?;
    let reading = Arc::new(if url.scheme == "tcp" {
        Reading::from_args(args)
    } else {
        Reading::offering(args, Reading::MESSAGE)
    }?);
    let (schema, admission) = (reading.schema.clone(), live::admission(args, reading.is_stamped(), Pace::Live)?);
    let reader = Reader::new(&reading, &name);
    Ok(Some(match url.scheme {
        "tcp" => Plan::source(TcpSource::new(url, name, args.flag("listen"), reading), schema, admission),
        "udp" => Plan::source(udp::UdpSource::new(url, reader), schema, admission),
        _ if url.path.contains(['?', '#', ' ']) => {
            return Err(Problem::new("the path to accept holds no `?`, `#` or space").in_parameter("location"));
        }
        _ if args.text("token") == Some("") => return Err(Problem::new("the token is empty").in_parameter("token")),
        _ => Plan::source(HttpSource::new(url, args.text("token").map(String::from), reader), schema, admission),
    }))
}

/// The peer of `in(IRI, host, port)`. A part that waits for `env()` is checked as any other value would be.
fn named_peer(args: &Args<'_>) -> Result<Url, Problem> {
    if !(args.is_given("host") && args.is_given("port")) {
        return Err(Problem::new("a named source needs both a host and a port").hint("write `in(IRI, host, port)`"));
    }
    let port = args.count("port", 1..=usize::from(u16::MAX))?.unwrap_or(1);
    let host = args.text("host").unwrap_or("localhost").trim_matches(['[', ']']);
    let authority = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
    Url::parse("tcp", &authority).map_err(|problem| problem.in_parameter("host"))
}

/// The sink at this location, if it is one of ours.
pub(super) fn sink(args: &Args<'_>) -> Result<Option<Plan>, Problem> {
    let url = match Location::from_args(args, "-")? {
        Location::Network(url) if matches!(url.scheme, "tcp" | "udp" | "http" | "https") => url,
        _ => return Ok(None),
    };
    refuse_path(&url)?;
    let expire = live::expiry(args)?;
    Ok(Some(match url.scheme {
        "tcp" => Plan::sink(TcpSink::new(url, args.flag("listen"), Encoder::from_args(args, None)?, expire)),
        "udp" => {
            refuse_options(args, &["listen"], "a UDP output")?;
            Plan::sink(Courier::new(udp::destination(url), Maker::from_args(args, "", Addressing::Url)?, expire))
        }
        _ => {
            let maker = Maker::from_args(args, args.text("location").unwrap_or_default(), Addressing::Url)?;
            Plan::sink(Courier::new(http_sink::destination(args, &url, maker.content_type())?, maker, expire))
        }
    }))
}

fn refuse_path(url: &Url) -> Result<(), Problem> {
    if matches!(url.scheme, "tcp" | "udp") && !url.path.is_empty() {
        return Err(Problem::new(format!("a `{}://` location has no path", url.scheme)).in_parameter("location"));
    }
    Ok(())
}
