//! Which device a location names.

use crate::device::span_option;
use crate::location::{Location, Url};
use bacnet_types::primitives::ObjectIdentifier;
use dsm_runtime::{Args, Problem};
use std::time::Duration;

const USUAL_PORT: u16 = 47_808;
const USUAL_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub(super) struct DeviceOptions {
    /// Its location, for messages.
    pub name: String,
    pub authority: String,
    /// The wildcard stands for whichever device is at that address.
    pub instance: u32,
    pub timeout: Duration,
}

impl DeviceOptions {
    /// For a location that ends with the device's number.
    pub fn of_device(args: &Args<'_>, location: &Location) -> Result<Self, Problem> {
        match Self::with_rest(args, location)? {
            (options, rest) if rest.is_empty() => Ok(options),
            _ => Err(refusal("only the device's number can follow the host; each field names its own object")),
        }
    }

    /// The same, where the number may be left out.
    pub fn of_any_device(args: &Args<'_>, location: &Location) -> Result<Self, Problem> {
        let url = location.url(Some(USUAL_PORT))?;
        if url.path.is_empty() {
            Self::new(args, &url, ObjectIdentifier::WILDCARD_INSTANCE)
        } else {
            Self::of_device(args, location)
        }
    }

    /// Also gives what follows the device's number.
    pub fn with_rest(args: &Args<'_>, location: &Location) -> Result<(Self, String), Problem> {
        let url = location.url(Some(USUAL_PORT))?;
        let (instance, rest) = url.path.split_once('/').unwrap_or((&url.path, ""));
        let instance = instance.parse().ok().filter(|instance| *instance < ObjectIdentifier::WILDCARD_INSTANCE);
        let instance = instance.ok_or_else(|| refusal("the location needs the device's number, from 0 to 4194302"))?;
        Ok((Self::new(args, &url, instance)?, rest.into()))
    }

    fn new(args: &Args<'_>, url: &Url, instance: u32) -> Result<Self, Problem> {
        if url.host.contains(':') {
            return Err(refusal("BACnet/IP has only IPv4 addresses"));
        }
        let authority = url.authority();
        let timeout = span_option(args, "timeout")?.unwrap_or(USUAL_TIMEOUT);
        Ok(Self { name: format!("bacnet://{authority}/{instance}"), authority, instance, timeout })
    }
}

fn refusal(cause: &str) -> Problem {
    let hint = "write `bacnet://host/1234`; `dsm infer bacnet://host` asks for the number";
    Problem::new(cause).hint(hint).in_parameter("location")
}
