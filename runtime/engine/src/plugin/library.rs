//! Opens a library, and copies out what it declares.

#![allow(unsafe_code)]

use super::image::{self, Stamp};
use crate::Problem;
use dsm_plugin::abi;
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::error::Error;
use std::mem::offset_of;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// The most kinds in a plugin, and parameters of a kind.
const MAX_ITEMS: usize = 256;
/// No version of a struct is larger.
const MAX_SIZE: usize = 4096;
/// The sizes that version 1 began with. They stay as they are when the structs grow.
const FIRST_PLUGIN_SIZE: usize = offset_of!(abi::Plugin, kind_count) + size_of::<usize>();
const FIRST_KIND_SIZE: usize = offset_of!(abi::Kind, finish) + size_of::<usize>();

/// The build in force at each path. A refusal is kept too, so that trying again does not load the same build again.
static LOADED: Mutex<BTreeMap<PathBuf, Build>> = Mutex::new(BTreeMap::new());

struct Build {
    stamp: Stamp,
    kinds: Result<&'static [Kind], Problem>,
}

pub(super) struct Parameter {
    pub name: String,
    pub help: String,
    pub default: String,
    pub ty: u32,
    pub flags: u32,
}

pub(super) struct Kind {
    pub file: PathBuf,
    pub name: String,
    pub summary: String,
    pub details: String,
    pub example: String,
    pub parameters: Vec<Parameter>,
    pub raw: abi::Kind,
    pub instances: AtomicUsize,
}

// SAFETY: the pointers in `raw` are to constants and functions that last as long as the process.
unsafe impl Sync for Kind {}

impl Kind {
    /// A message that says whose it is.
    pub fn blame(&self, cause: &str) -> String {
        format!("`{}` of the plugin {}: {cause}", self.name, self.file.file_name().unwrap_or_default().display())
    }
}

/// Whether the file has changed since the build in force was loaded.
pub(super) fn is_stale(file: &Path) -> bool {
    LOADED.lock().get(file).is_some_and(|build| image::stamp(file).ok() != Some(build.stamp))
}

/// A new build takes over only when the old one has no instances, so a network never mixes the two.
pub(super) fn load(file: &Path) -> Result<&'static [Kind], Problem> {
    // A plugin would bring the system's C library into a process that has its own.
    if cfg!(target_feature = "crt-static") {
        return Err(Problem::new("this dsm is a static binary; plugins need the .deb, or a build by `cargo install`"));
    }
    let (mut loaded, stamp) = (LOADED.lock(), image::stamp(file));
    if let Some(build) = loaded.get(file) {
        let in_use = build.kinds.as_ref().is_ok_and(|kinds| kinds.iter().any(|kind| kind.instances.load(SeqCst) > 0));
        if in_use || stamp == Ok(build.stamp) {
            return build.kinds.clone();
        }
    }
    let (stamp, copy) = (stamp?, image::copy(file)?);
    let name = format!("/proc/self/fd/{}", copy.as_raw_fd());
    // SAFETY: the user named this library, and so trusts its code. Binding now turns an undefined symbol into an error
    // here, rather than a crash later.
    let library = unsafe { Library::open(Some(&name), RTLD_NOW | RTLD_LOCAL) }.map_err(|error| {
        let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
        // The system's loader gives only text, which starts with the name of the copy.
        Problem::new(format!("this machine cannot load it ({})", cause.trim_start_matches(&format!("{name}: "))))
    })?;
    // SAFETY: the header gives the symbol this type.
    let entry = unsafe { library.get::<unsafe extern "C" fn() -> *const abi::Plugin>("dsm_plugin_entry") };
    let entry = entry.map(|entry| *entry);
    // It is never unloaded, since its threads and thread-local destructors may outlast every instance. The copy stays
    // open, since the loader would take a later file of the same name for this one.
    std::mem::forget((library, copy));
    let kinds = match entry {
        // SAFETY: the library stays loaded, and the header says what the function gives.
        Ok(entry) => unsafe { read_plugin(entry(), file) }.map(|kinds| &*kinds.leak()),
        Err(_) => Err(Problem::new("it has no symbol `dsm_plugin_entry`, so it is not a dsm plugin")),
    };
    loaded.insert(file.into(), Build { stamp, kinds: kinds.clone() });
    kinds
}

/// A copy of a struct of `size` bytes, from an older header or a newer one. All zeros must be a valid `T`.
unsafe fn read_sized<T>(given: *const T, size: usize, first_size: usize, name: &str) -> Result<T, Problem> {
    if !(first_size..=MAX_SIZE).contains(&size) {
        return Err(Problem::new(format!("a `size` is wrong; set it to sizeof({name})")));
    }
    let known = size.min(size_of::<T>());
    // SAFETY: the caller's promises.
    unsafe {
        if abi::slice(given.cast::<u8>().add(known), size - known).iter().any(|&byte| byte != 0) {
            return Err(Problem::new(format!(
                "it needs a newer dsm, since it sets a member of `{name}` that this one does not know"
            )));
        }
        let mut copy: T = std::mem::zeroed();
        given.cast::<u8>().copy_to_nonoverlapping((&raw mut copy).cast(), known);
        Ok(copy)
    }
}

unsafe fn read_plugin(plugin: *const abi::Plugin, file: &Path) -> Result<Vec<Kind>, Problem> {
    if plugin.is_null() {
        return Err(Problem::new("`dsm_plugin_entry` gave NULL"));
    }
    // SAFETY: every version starts with these two members.
    let (size, version) = unsafe { ((*plugin).size, (*plugin).abi) };
    if version != abi::ABI {
        return Err(Problem::new(format!(
            "it was built for ABI version {version}, and this dsm has version {}",
            abi::ABI
        )));
    }
    // SAFETY: it has this size, and zero is valid for every member.
    let abi::Plugin { kinds, kind_count: count, .. } =
        unsafe { read_sized(plugin, size, FIRST_PLUGIN_SIZE, "dsm_plugin") }?;
    if kinds.is_null() || !(1..=MAX_ITEMS).contains(&count) {
        return Err(Problem::new(format!("it must declare from 1 to {MAX_ITEMS} kinds")));
    }
    // SAFETY: the header makes this an array of pointers to kinds.
    unsafe { abi::slice(kinds, count).iter().map(|&kind| read_kind(kind, file)).collect() }
}

unsafe fn read_kind(kind: *const abi::Kind, file: &Path) -> Result<Kind, Problem> {
    if kind.is_null() {
        return Err(Problem::new("one of its kinds is NULL"));
    }
    // SAFETY: every kind starts with its size, and zero is valid for every member.
    let raw = unsafe { read_sized(kind, (*kind).size, FIRST_KIND_SIZE, "dsm_kind") }?;
    if raw.parameter_count > MAX_ITEMS {
        return Err(Problem::new(format!("a kind can have at most {MAX_ITEMS} parameters")));
    }
    // SAFETY: by the header, each string is null or ends in a NUL, and the array has this length.
    unsafe {
        let parameters = abi::slice(raw.parameters, raw.parameter_count).iter().map(|parameter| Parameter {
            name: abi::text(parameter.name),
            help: abi::text(parameter.help),
            default: abi::text(parameter.fallback),
            ty: parameter.r#type,
            flags: parameter.flags,
        });
        Ok(Kind {
            file: file.into(),
            name: abi::text(raw.name),
            summary: abi::text(raw.summary),
            details: abi::text(raw.details),
            example: abi::text(raw.example),
            parameters: parameters.collect(),
            raw,
            instances: AtomicUsize::new(0),
        })
    }
}
