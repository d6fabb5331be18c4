//! The option `ca:`, which says whom a secure connection trusts.

use crate::location::Location;
use dsm_runtime::{Args, Kind, Parameter, Problem};

pub fn ca_parameter() -> Parameter {
    Parameter::new("ca", Kind::Path, "A PEM file of the authorities to trust, in place of the system's.")
}

/// Reads `ca:`, for a protocol whose scheme says whether it uses TLS.
pub fn ca<'a>(args: &'a Args<'_>, location: &Location) -> Result<Option<&'a str>, Problem> {
    refuse_unless_secure(args, location, "ca")?;
    Ok(args.text("ca"))
}

/// Fails if an option of TLS is given for a plain scheme.
pub fn refuse_unless_secure(args: &Args<'_>, location: &Location, option: &str) -> Result<(), Problem> {
    if args.is_given(option) && !location.is_secure() {
        let secure = location.connector.schemes().iter().filter(|scheme| scheme.is_secure());
        let secure: Vec<String> = secure.map(ToString::to_string).collect();
        let problem = Problem::new(format!("`{option}` does not apply to {}", location.scheme));
        return Err(problem.hint(format!("it is for {}", secure.join(" and "))).in_parameter(option));
    }
    Ok(())
}
