//! Asks a location's connector what the location holds.

use crate::{Error, Settings, Stream, quoted};
use dsm_connectors::infer;
use dsm_runtime::{CheckOptions, Problem};

/// `with` is more options for `in`. Gives none if the connector has no way of its own to tell, as for a file of text.
pub fn of_connector(location: &str, with: Option<&str>, settings: Settings<'_>) -> Result<Option<Vec<Stream>>, Error> {
    let mut catalogue = dsm_host::catalogue();
    catalogue.add(infer::declare());
    let with = with.map(|with| format!(", {with}")).unwrap_or_default();
    let text = format!(
        "stream unknown {{ string value; }}\nunknown sample = in({}{with});\nout(\"-\", sample);",
        quoted(location)
    );
    let network = dsm_host::network_of_text(&text, &catalogue)?;
    let options = CheckOptions { starting: true, ..CheckOptions::default() };
    let checked = dsm_runtime::check(&network, &catalogue, &options);
    if !checked.is_ok() {
        return Err(Error::Invalid(checked.problems));
    }
    let redact = checked.redactor();
    let probe = infer::planned_probe(&options.services).map_err(|mut problem: Problem| {
        problem.message = redact(&problem.message);
        Error::Invalid(vec![problem])
    })?;
    let streams = probe.map(|probe| probe(settings)).transpose();
    streams.map_err(|error| dsm_runtime::Error::of_kind(error.kind(), redact(&error.to_string())).into())
}
