//! The broker that the user names, with its login.

use super::Refusal;
use crate::{Error, quoted};
use percent_encoding::percent_decode_str;

/// The environment variable from which a new network reads the password.
pub const PASSWORD_VARIABLE: &str = "DSM_PASSWORD";

/// It holds a password, so it has no `Debug`.
pub struct Broker {
    /// `mqtt://host:port`
    pub address: String,
    pub topic: Option<String>,
    user: Option<String>,
    password: Option<String>,
}

impl Broker {
    /// Reads `mqtt://[USER[:PASSWORD]@]HOST[/TOPIC]`. `usual_password` serves a user for whom it gives none.
    pub fn parse(location: &str, usual_password: Option<String>) -> Result<Self, Refusal> {
        let Some((scheme @ ("mqtt" | "mqtts"), rest)) = location.split_once("://") else {
            return Err(Refusal::BadBroker);
        };
        // People paste passwords as they are, so an `@` after a `/` ends a login too, unless a host and a port come first.
        let authority = rest.split('/').next().unwrap_or_default();
        let is_host =
            authority.ends_with(']') || authority.rsplit_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_ok());
        let login_end = if is_host { authority.rfind('@') } else { authority.rfind('@').or(rest.rfind('@')) };
        let (login, place) = login_end.map_or(("", rest), |at| (&rest[..at], &rest[at + 1..]));
        let (host, topic) = place.split_once('/').unwrap_or((place, ""));
        let decoded =
            |text: &str| Some(percent_decode_str(text).decode_utf8_lossy().into_owned()).filter(|it| !it.is_empty());
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let user = decoded(user);
        let password = decoded(password).or(usual_password.filter(|_| user.is_some()));
        if host.is_empty() || password.is_some() && user.is_none() {
            return Err(Refusal::BadBroker);
        }
        let topic = Some(topic.trim_end_matches('/').to_string()).filter(|topic| !topic.is_empty());
        Ok(Self { address: format!("{scheme}://{host}"), topic, user, password })
    }

    /// Has the compiler judge the address. It opens nothing.
    pub fn check(&self) -> Result<(), Error> {
        let text = format!("{}\nstream any {{}} any all = in(broker + \"/#\");", self.statement());
        dsm_host::network_of_text(&text, &dsm_host::catalogue())?;
        Ok(())
    }

    /// The statement that gives a network the variable `broker`.
    pub(super) fn statement(&self) -> String {
        let address = quoted(&self.address);
        match self.login(&format!("env({})", quoted(PASSWORD_VARIABLE))) {
            Some(options) => format!("connection broker = {address} {{ {options} }};"),
            None => format!("string broker = {address};"),
        }
    }

    /// The options of an `in` that is never written to a file.
    pub(super) fn options_with_password(&self) -> Option<String> {
        self.login(&quoted(self.password.as_deref().unwrap_or_default()))
    }

    fn login(&self, password: &str) -> Option<String> {
        Some(format!("user: {}, password: {password}", quoted(self.user.as_ref()?)))
    }

    /// The file that sets the password. systemd and a shell read it alike.
    pub(super) fn environment(&self) -> Option<String> {
        self.user.as_ref()?;
        let mut escaped = String::new();
        for c in self.password.iter().flat_map(|password| password.chars()) {
            if matches!(c, '"' | '\\' | '$' | '`') {
                escaped.push('\\');
            }
            escaped.push(c);
        }
        Some(format!("# The broker's password. Keep this file private.\n{PASSWORD_VARIABLE}=\"{escaped}\"\n"))
    }
}
