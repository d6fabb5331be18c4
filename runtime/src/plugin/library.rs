//! Opens a library, and copies out what it declares.

#![allow(unsafe_code)]

use dsm_plugin::abi;
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::error::Error;
use std::mem::offset_of;
use std::path::{Path, PathBuf};

/// The most kinds in a plugin, and parameters of a kind.
const MAX_ITEMS: usize = 256;
/// The sizes that version 1 began with. They stay as they are when the structs grow.
const FIRST_PLUGIN_SIZE: usize = offset_of!(abi::Plugin, kind_count) + size_of::<usize>();
const FIRST_KIND_SIZE: usize = offset_of!(abi::Kind, finish) + size_of::<usize>();

/// Libraries are never unloaded, since their threads and thread-local destructors may outlast every instance.
static LOADED: Mutex<BTreeMap<PathBuf, &'static [Kind]>> = Mutex::new(BTreeMap::new());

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
}

// SAFETY: the pointers in `raw` are to constants and functions that last as long as the process.
unsafe impl Sync for Kind {}

impl Kind {
    /// A message that says whose it is.
    pub fn blame(&self, cause: &str) -> String {
        format!("`{}` of the plugin {}: {cause}", self.name, self.file.file_name().unwrap_or_default().display())
    }
}

/// `file` is canonical.
pub(super) fn load(file: &Path) -> Result<&'static [Kind], String> {
    let mut loaded = LOADED.lock();
    if let Some(kinds) = loaded.get(file) {
        return Ok(kinds);
    }
    if !file.is_file() {
        return Err("it is not a file".into());
    }
    // SAFETY: the user named this library, and so trusts its code. Binding now turns an undefined symbol into an error
    // here, rather than a crash later.
    let library = unsafe { Library::open(Some(file), RTLD_NOW | RTLD_LOCAL) }.map_err(|error| {
        let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
        let cause = cause.trim_start_matches(&format!("{}: ", file.display()));
        format!("it is not a shared library that this machine can load ({cause})")
    })?;
    // SAFETY: the header gives the symbol this type.
    let entry = *unsafe { library.get::<unsafe extern "C" fn() -> *const abi::Plugin>("dsm_plugin_entry") }
        .map_err(|_| "it has no symbol `dsm_plugin_entry`, so it is not a dsm plugin")?;
    std::mem::forget(library);
    // SAFETY: the library stays loaded, and the header says what the function gives.
    let kinds = unsafe { read_plugin(entry(), file) }?.leak();
    loaded.insert(file.into(), kinds);
    Ok(kinds)
}

unsafe fn read_plugin(plugin: *const abi::Plugin, file: &Path) -> Result<Vec<Kind>, String> {
    if plugin.is_null() {
        return Err("`dsm_plugin_entry` gave NULL".into());
    }
    // SAFETY: every version starts with these two members.
    let (size, version) = unsafe { ((*plugin).size, (*plugin).abi) };
    if version != abi::ABI {
        return Err(format!("it was built for ABI version {version}, and this dsm has version {}", abi::ABI));
    }
    if size < FIRST_PLUGIN_SIZE {
        return Err("its `size` is too small; set it to sizeof(dsm_plugin)".into());
    }
    // SAFETY: its size covers these members.
    let (kinds, count) = unsafe { ((*plugin).kinds, (*plugin).kind_count) };
    if kinds.is_null() || !(1..=MAX_ITEMS).contains(&count) {
        return Err(format!("it must declare from 1 to {MAX_ITEMS} kinds"));
    }
    // SAFETY: the header makes this an array of pointers to kinds.
    unsafe { abi::slice(kinds, count).iter().map(|&kind| read_kind(kind, file)).collect() }
}

unsafe fn read_kind(kind: *const abi::Kind, file: &Path) -> Result<Kind, String> {
    // SAFETY: every kind starts with its size.
    let size = if kind.is_null() { 0 } else { unsafe { (*kind).size } };
    if size < FIRST_KIND_SIZE {
        return Err("a kind is NULL, or its `size` is too small; set it to sizeof(dsm_kind)".into());
    }
    // SAFETY: zero is valid for every member, and only the bytes that both sides know are copied.
    let raw = unsafe {
        let mut raw: abi::Kind = std::mem::zeroed();
        kind.cast::<u8>().copy_to_nonoverlapping((&raw mut raw).cast(), size.min(size_of::<abi::Kind>()));
        raw
    };
    if raw.parameter_count > MAX_ITEMS {
        return Err(format!("a kind can have at most {MAX_ITEMS} parameters"));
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
        })
    }
}
