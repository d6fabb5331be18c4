//! The sink that calls a service for each tuple.

use super::api::Login;
use super::caller::Caller;
use super::instance::Instance;
use super::patterns::is_dotted_name;
use crate::delivery::{Destination, Expiry, ForwardingSink, Purpose, task_transport};
use crate::message::{AddressTemplate, Addressing, MessageEncoder};
use crate::stand_in;
use dsm_runtime::expr::Syntax;
use dsm_runtime::simulation::StandIn;
use dsm_runtime::{Args, Plan, Problem, Type};
use std::sync::{Arc, OnceLock};

/// `service` is a name such as `light.turn_on`, which tuples fill in, and stands in the parameter `parameter`.
pub(super) fn plan(args: &Args<'_>, instance: Instance, service: &str, parameter: &str) -> Result<Plan, Problem> {
    check_service(args, service).map_err(|problem| problem.in_parameter(parameter))?;
    check_payload(args)?;
    let encoder = MessageEncoder::from_args(args, service, Addressing::Url)?;
    let expiry = Expiry::from_args(args, Purpose::Commands)?;
    let location = instance.address.to_string();
    // All calls to one Home Assistant share a backlog, which keeps them in order.
    let identity = format!("calls {instance:?}");
    let place = format!("calls {location}");
    let context = Arc::new(OnceLock::new());
    let opened = context.clone();
    let transport = move || {
        let caller = Caller::new(Login::new(&instance)?, instance.address.to_string(), opened.clone());
        task_transport(|requests| caller.serve(requests))
    };
    let destination = Destination { identity, place, ..Destination::new(location, transport) };
    Ok(expiry.plan(ForwardingSink::new(destination, encoder, expiry.wait).lending_context(context)))
}

pub(super) fn stand_in(args: &Args<'_>, service: &str) -> Result<StandIn, Problem> {
    stand_in::message_sink(args, service, Addressing::Url)
}

fn check_service(args: &Args<'_>, service: &str) -> Result<(), Problem> {
    let template = AddressTemplate::new(service, Addressing::Url, args.input())?;
    if template.fill_with(&mut std::iter::repeat("x")).is_some_and(|name| is_dotted_name(&name)) {
        return Ok(());
    }
    Err(Problem::new(format!("{service:?} is no service"))
        .hint("write its domain and its name, as in \"light.turn_on\""))
}

fn check_payload(args: &Args<'_>) -> Result<(), Problem> {
    let wrong = || {
        Problem::new("a call needs an object as its `payload`")
            .hint("write `payload: {entity_id: \"light.hall\"}`, or `payload: {}`")
    };
    let payload = args.snippet("payload").ok_or_else(wrong)?;
    let is_object = matches!(payload.ast.syntax, Syntax::Object(_))
        || matches!(args.compile(payload, None, &mut args.input())?.ty(), Some(Type::Record(_)));
    if is_object { Ok(()) } else { Err(payload.blame(wrong())) }
}
