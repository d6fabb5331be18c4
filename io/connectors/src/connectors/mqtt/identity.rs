//! The client id by which a broker knows a state folder, and keeps its session.

use super::broker::Broker;
use crate::delivery::digest;
use dsm_runtime::disk::{Disk, Entry, Format, RecordReader, RecordWriter, folder_of};
use dsm_runtime::{Context, Error, Result};
use std::io;
use std::path::Path;

const FORMAT: Format = Format { name: "MQTT identity", magic: *b"dsm-mqid", version: 1 };
const PART: &str = "the MQTT client id";

/// The id to log in with, and whether the broker should keep its session.
pub(super) fn client_id(broker: &Broker, context: &Context) -> Result<(String, bool)> {
    if let Some(id) = &broker.client_id {
        return Ok((id.clone(), context.state.is_some()));
    }
    let seed = context.state.as_ref().map(|state| seed(&state.path().join("mqtt-id"), context)).transpose()?.flatten();
    let Some(seed) = seed else { return Ok((format!("dsm{:016x}", fastrand::u64(..)), false)) };
    let [user, ca] = [&broker.user, &broker.ca].map(|text| text.as_deref().unwrap_or_default().as_bytes());
    Ok((format!("dsm{:016x}", digest(&[&seed, broker.to_string().as_bytes(), user, ca])), true))
}

/// The folder's random bytes; none if they cannot be kept.
fn seed(path: &Path, context: &Context) -> Result<Option<Vec<u8>>> {
    let disk = &*context.disk;
    if path.exists() {
        if let Entry::Record(_, seed) = RecordReader::open(disk, path, &FORMAT)?.read()? {
            return Ok(Some(seed.into()));
        }
        let aside = path.with_extension("damaged");
        disk.rename(path, &aside).map_err(|error| Error::io(format_args!("cannot move {}", path.display()), &error))?;
        context.reporter.log(&format!(
            "warning: {PART} is damaged, and kept in {}; what a broker held for it is lost",
            aside.display()
        ));
    }
    let seed = fastrand::u64(..).to_le_bytes();
    if let Err(error) = write(disk, path, &seed) {
        let cause = Error::io(format_args!("cannot write {}", path.display()), &error);
        context.reporter.log(&format!("warning: {cause}; the broker will keep nothing while dsm is away"));
        context.health.degrade(PART, cause);
        return Ok(None);
    }
    Ok(Some(seed.into()))
}

fn write(disk: &dyn Disk, path: &Path, seed: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("new");
    let mut writer = RecordWriter::create_private(disk, &draft, &FORMAT)?;
    writer.push(seed).and_then(|_| writer.sync())?;
    disk.rename(&draft, path).and_then(|()| disk.sync_folder(folder_of(path)))
}
