//! Which device a location names, and how it is reached.

use super::RTU_OVER_TCP;
use crate::connectors::serial::LineSettings;
use crate::device::span_option;
use crate::location::{Location, Url};
use dsm_runtime::{Args, Problem};
use std::path::PathBuf;
use std::time::Duration;

const USUAL_PORT: u16 = 502;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Route {
    /// To this host and port.
    Tcp(String),
    RtuOverTcp(String),
    Serial(PathBuf, LineSettings),
}

impl Route {
    /// An RTU answer does not say which request it belongs to.
    pub fn is_rtu(&self) -> bool {
        !matches!(self, Self::Tcp(_))
    }

    /// The socket or the port, which all units behind it share.
    pub fn end(&self) -> String {
        match self {
            Self::Tcp(authority) | Self::RtuOverTcp(authority) => authority.clone(),
            Self::Serial(path, _) => path.display().to_string(),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct DeviceOptions {
    /// Its location, for messages.
    pub name: String,
    pub route: Route,
    pub unit: u8,
    pub timeout: Duration,
    pub pause: Duration,
}

impl DeviceOptions {
    /// `device` is what follows `://`, up to the unit's number.
    pub fn from_args(args: &Args<'_>, location: &Location, device: &str) -> Result<Self, Problem> {
        let refuse = |cause: &str| {
            let hint = "write `modbus://host/1`, or `modbus:///dev/ttyUSB0/1` for a serial line";
            Problem::new(cause).hint(hint).in_parameter("location")
        };
        let parts = device.rsplit_once('/').and_then(|(place, unit)| Some((place, unit.parse::<u8>().ok()?)));
        let (place, unit) = parts.ok_or_else(|| refuse("the location needs a unit's number, from 0 to 255"))?;
        let scheme = location.scheme.name().unwrap_or_default();
        let route = if place.starts_with('/') {
            Route::Serial(place.into(), LineSettings::from_args(args, LineSettings::USUAL_BAUD)?)
        } else if place.contains('/') {
            return Err(refuse("only the unit's number can follow the host"));
        } else if LineSettings::is_given(args) {
            return Err(refuse("`baud`, `parity`, `data_bits` and `stop_bits` are for a serial line"));
        } else {
            let url =
                Url::parse(scheme, place, Some(USUAL_PORT)).map_err(|problem| problem.in_parameter("location"))?;
            if location.scheme == RTU_OVER_TCP {
                Route::RtuOverTcp(url.authority())
            } else {
                Route::Tcp(url.authority())
            }
        };
        if route.is_rtu() && unit == 0 {
            return Err(refuse("on RTU, unit 0 is a broadcast, which no device answers"));
        }
        let usual_timeout = Duration::from_secs(if matches!(route, Route::Serial(..)) { 1 } else { 3 });
        Ok(Self {
            name: format!("{scheme}://{}/{unit}", route.end()),
            route,
            unit,
            timeout: span_option(args, "timeout")?.unwrap_or(usual_timeout),
            pause: span_option(args, "pause")?.unwrap_or_default(),
        })
    }
}
