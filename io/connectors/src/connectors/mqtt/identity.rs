//! The client id by which a broker knows a state folder, and keeps its session.

use super::broker::Broker;
use crate::delivery::digest;
use dsm_runtime::disk::{Disk, Entry, Format, RecordReader, RecordWriter, folder_of};
use dsm_runtime::{Context, Error, Result};
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

const FORMAT: Format = Format { name: "MQTT identity", magic: *b"dsm-mqid", version: 1 };
const SESSIONS: Format = Format { name: "list of MQTT sessions", magic: *b"dsm-mqss", version: 1 };
const PART: &str = "the MQTT client id";

/// The id to log in with, and whether the broker should keep its session. `is_taken` says whether another connection has an id.
pub(super) fn client_id(broker: &Broker, context: &Context, is_taken: impl Fn(&str) -> bool) -> Result<(String, bool)> {
    if let Some(id) = &broker.client_id {
        // The other sources and sinks may have the same id, for a connection of their own.
        let suffix = broker.share.as_ref().map(|share| format!("-{:08x}", digest(&[share.as_bytes()]) as u32));
        return Ok((format!("{id}{}", suffix.unwrap_or_default()), context.state.is_some()));
    }
    let Some(mut account) = Account::read(broker, context)? else { return Ok((random_id(), false)) };
    if is_taken(account.id()) {
        account.set_id(&random_id(), context);
    }
    Ok((account.id().into(), true))
}

/// From now on this account logs in with the id of the one that it replaces.
pub(super) fn inherit(broker: &Broker, id: &str, context: &Context) -> Result<()> {
    if broker.client_id.is_none()
        && let Some(mut account) = Account::read(broker, context)?
        && account.id() != id
    {
        account.set_id(id, context);
    }
    Ok(())
}

fn default_id(seed: &[u8], address: &str, user: &[u8], ca: &[u8]) -> String {
    format!("dsm{:016x}", digest(&[seed, address.as_bytes(), user, ca]))
}

fn random_id() -> String {
    format!("dsm{:016x}", fastrand::u64(..))
}

type Replacements = BTreeMap<String, String>;

/// An address, `user` and `ca`, with any `client_cert` and shared subscription, as the state folder knows them.
struct Account {
    default_id: String,
    /// The ids that are used in place of default ones, and their file.
    replacements: Replacements,
    path: PathBuf,
}

impl Account {
    fn read(broker: &Broker, context: &Context) -> Result<Option<Self>> {
        let Some(state) = &context.state else { return Ok(None) };
        let Some(seed) = seed(&state.path().join("mqtt-id"), context)? else { return Ok(None) };
        let [user, ca] = [&broker.user, &broker.ca].map(|text| text.as_deref().unwrap_or_default().as_bytes());
        let more = broker.client_cert.iter().chain(&broker.share);
        let address = more.fold(broker.to_string(), |address, part| format!("{address} {part}"));
        let default_id = default_id(&seed, &address, user, ca);
        let path = state.path().join("mqtt-sessions");
        let replacements = read(&path, &SESSIONS, context)?.map(|record| postcard::from_bytes(&record)).transpose()?;
        Ok(Some(Self { default_id, replacements: replacements.unwrap_or_default(), path }))
    }

    fn id(&self) -> &str {
        self.replacements.get(&self.default_id).unwrap_or(&self.default_id)
    }

    fn set_id(&mut self, id: &str, context: &Context) {
        self.replacements.insert(self.default_id.clone(), id.into());
        let record = postcard::to_stdvec(&self.replacements).map_err(io::Error::other);
        if let Err(error) = record.and_then(|record| write(&*context.disk, &self.path, &SESSIONS, &record)) {
            let cause = Error::io(format_args!("cannot write {}", self.path.display()), &error);
            context.reporter.log(&format!("warning: {cause}; the next run will not find the session of client {id:?}"));
            context.health.degrade(PART, cause);
        }
    }
}

/// The one record of a file. A damaged file is set aside.
fn read(path: &Path, format: &Format, context: &Context) -> Result<Option<Vec<u8>>> {
    let disk = &*context.disk;
    if !path.exists() {
        return Ok(None);
    }
    if let Entry::Record(_, record) = RecordReader::open(disk, path, format)?.read()? {
        return Ok(Some(record.into()));
    }
    let aside = path.with_extension("damaged");
    disk.rename(path, &aside).map_err(|error| Error::io(format_args!("cannot move {}", path.display()), &error))?;
    let aside = aside.display();
    context
        .reporter
        .log(&format!("warning: {PART} is damaged, and kept in {aside}; what a broker held for it is lost"));
    Ok(None)
}

/// The folder's random bytes; none if they cannot be kept.
fn seed(path: &Path, context: &Context) -> Result<Option<Vec<u8>>> {
    if let Some(seed) = read(path, &FORMAT, context)? {
        return Ok(Some(seed));
    }
    let seed = fastrand::u64(..).to_le_bytes();
    if let Err(error) = write(&*context.disk, path, &FORMAT, &seed) {
        let cause = Error::io(format_args!("cannot write {}", path.display()), &error);
        context.reporter.log(&format!("warning: {cause}; the broker will keep nothing while dsm is away"));
        context.health.degrade(PART, cause);
        return Ok(None);
    }
    Ok(Some(seed.into()))
}

fn write(disk: &dyn Disk, path: &Path, format: &Format, record: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("new");
    let mut writer = RecordWriter::create_private(disk, &draft, format)?;
    writer.push(record).and_then(|_| writer.sync())?;
    disk.rename(&draft, path).and_then(|()| disk.sync_folder(folder_of(path)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use dsm_runtime::disk::RealDisk;

    fn fixture(name: &str, format: &Format) -> Vec<u8> {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../cli/tests/fixtures").join(name);
        let mut reader = RecordReader::open(&RealDisk, &path, format).unwrap();
        let Entry::Record(_, record) = reader.read().unwrap() else { panic!("{name} has no record") };
        record.into()
    }

    /// The fixture is from a run in which an edit added `user: "gate"`.
    #[test]
    fn version_1_of_the_sessions_still_leads_to_the_old_id() {
        let seed = fixture("mqtt-id-1", &FORMAT);
        let id = |user: &[u8]| default_id(&seed, "mqtt://127.0.0.1:28831", user, b"");
        let replacements: Replacements = postcard::from_bytes(&fixture("mqtt-sessions-1", &SESSIONS)).unwrap();
        assert_eq!(replacements, [(id(b"gate"), id(b""))].into());
    }
}
