//! A systemd unit for one folder, made from the one that dsm ships.

use super::{ENVIRONMENT, File, NETWORK, Refusal};
use std::path::Path;

const SHIPPED: &str = include_str!("../../../../packaging/dsm.service");
/// The folders that the shipped unit hides from dsm.
const HIDDEN: [&str; 6] = ["/home", "/root", "/run/user", "/tmp", "/var/home", "/var/tmp"];
/// The most characters of the folder's name in the unit's. The path of a control socket must be short.
const MAX_NAME: usize = 40;

/// The unit runs the network where it lies, and has a state and a control socket of its own.
pub fn unit(folder: &Path, dsm: &Path) -> Result<File, Refusal> {
    let own_name = folder.file_name().unwrap_or_default().to_string_lossy();
    let plain = own_name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(MAX_NAME);
    let name = format!("dsm-{}", plain.collect::<String>());
    let place = escaped(folder)?;
    let program = word(&escaped(dsm)?);
    let hidden = [folder, dsm].into_iter().filter(|path| HIDDEN.iter().any(|hidden| path.starts_with(hidden)));
    let hidden = hidden.map(|path| Ok(word(&escaped(path)?))).collect::<Result<Vec<_>, _>>()?;

    let argument = |argument: &str| match argument {
        _ if argument.ends_with(".mdsl") => word(&format!("{place}/{NETWORK}")),
        _ => argument.replace("/dsm/", &format!("/{name}/")),
    };
    let mut text = format!(
        "# Runs the network in this folder, which the user dsm must be able to read. The service has a state of its own, so stop\n\
         # your own run first, or both will act. Then, as root, in this folder:\n\
         #   id dsm || useradd --system dsm\n\
         #   cp {name}.service /etc/systemd/system/ && systemctl enable --now {name}\n\
         # After an edit, run `systemctl reload {name}`. The network can write only below /var/lib/{name}.\n\n"
    );
    for line in SHIPPED.lines().skip_while(|line| !line.starts_with('[')) {
        let (key, value) = line.split_once('=').unwrap_or((line, ""));
        text += &match key {
            "Description" => format!("{line} ({name})\n"),
            "EnvironmentFile" => format!("{key}=-{place}/{ENVIRONMENT}\n"),
            "StateDirectory" | "RuntimeDirectory" => format!("{key}={name}\n"),
            "ProtectHome" if !hidden.is_empty() => format!("{key}=tmpfs\nBindReadOnlyPaths={}\n", hidden.join(" ")),
            _ if key.starts_with("Exec") => {
                let arguments: Vec<String> = value.split_whitespace().skip(1).map(argument).collect();
                format!("{key}={program} {}\n", arguments.join(" "))
            }
            _ => format!("{line}\n"),
        };
    }
    Ok(File { name: format!("{name}.service"), text, is_private: false })
}

/// A path as a unit writes it. Each setting has its own escapes for the characters that are refused, or has none.
fn escaped(path: &Path) -> Result<String, Refusal> {
    let text = path.to_string_lossy();
    match text.chars().find(|&c| c.is_control() || "\"'\\$:*?[\u{FFFD}".contains(c)) {
        Some(refused) => Err(Refusal::BadPath(path.into(), refused)),
        None => Ok(text.replace('%', "%%")),
    }
}

/// One word of a command or of a list.
fn word(text: &str) -> String {
    if text.contains(' ') { format!("\"{text}\"") } else { text.into() }
}
