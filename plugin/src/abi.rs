//! The definitions of `include/dsm_plugin.h`, which documents them. A test holds the two to one layout.
//!
//! A member that is added must leave no padding, since dsm demands zero in the bytes that it does not know.

#![allow(missing_docs, unsafe_code)]

use std::ffi::{CStr, c_char, c_void};

pub const ABI: u32 = 1;
pub const DONE: i64 = -1;
pub const NEVER: i64 = i64::MAX;

pub const NULL: u32 = 0;
pub const INT: u32 = 1;
pub const FLOAT: u32 = 2;
pub const BOOL: u32 = 3;
pub const STRING: u32 = 4;
pub const TIME: u32 = 5;
pub const DURATION: u32 = 6;
pub const IRI: u32 = 7;
pub const PATH: u32 = 8;
pub const FIELD: u32 = 9;
pub const BYTES: u32 = 10;
pub const LIST: u32 = 11;
pub const RECORD: u32 = 12;

pub const OPERATOR: u32 = 1;
pub const SOURCE: u32 = 2;
pub const SINK: u32 = 3;

pub const POSITIONAL: u32 = 1;
pub const REQUIRED: u32 = 2;
pub const DESTINATION: u32 = 4;

pub const KEYED: u32 = 1;
pub const STAMPED: u32 = 2;
pub const NAMED_FIELDS: u32 = 4;
pub const NESTED: u32 = 8;

pub const FRESH: u32 = 0;
pub const CONTINUE: u32 = 1;
pub const RECOVER: u32 = 2;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Bytes {
    pub data: *const u8,
    pub size: usize,
}

impl From<&[u8]> for Bytes {
    fn from(bytes: &[u8]) -> Self {
        Self { data: bytes.as_ptr(), size: bytes.len() }
    }
}

#[repr(C)]
pub struct Field {
    pub name: *const c_char,
    pub r#type: u32,
}

#[repr(C)]
pub struct Schema {
    pub fields: *const Field,
    pub count: usize,
}

#[repr(C)]
pub struct Value {
    pub r#type: u32,
    pub integer: i64,
    pub real: f64,
    pub text: Bytes,
}

#[repr(C)]
pub struct Parameter {
    pub name: *const c_char,
    pub help: *const c_char,
    pub fallback: *const c_char,
    pub r#type: u32,
    pub flags: u32,
}

#[repr(C)]
pub struct Call {
    pub size: usize,
    pub host: *mut c_void,
    pub now: i64,
    pub state: Bytes,
    pub inputs: *const Schema,
    pub input_count: usize,
    pub outputs: *const Schema,
    pub output_count: usize,
    pub argument: unsafe extern "C" fn(*const Call, *const c_char) -> Value,
    pub add_output: unsafe extern "C" fn(*const Call, Schema),
    pub emit: unsafe extern "C" fn(*const Call, usize, Bytes),
    pub save: unsafe extern "C" fn(*const Call, Bytes),
    pub set_timer: unsafe extern "C" fn(*const Call, i64),
    pub reject: unsafe extern "C" fn(*const Call, Bytes, *const c_char),
    pub warn: unsafe extern "C" fn(*const Call, *const c_char),
    pub fail: unsafe extern "C" fn(*const Call, *const c_char, *const c_char),
}

#[repr(C)]
pub struct Kind {
    pub size: usize,
    pub name: *const c_char,
    pub summary: *const c_char,
    pub details: *const c_char,
    pub example: *const c_char,
    pub parameters: *const Parameter,
    pub parameter_count: usize,
    pub role: u32,
    pub flags: u32,
    pub min_inputs: u32,
    pub max_inputs: u32,
    pub state_version: u64,
    pub create: Option<unsafe extern "C" fn(*const Call) -> *mut c_void>,
    pub destroy: Option<unsafe extern "C" fn(*mut c_void)>,
    pub open: Option<unsafe extern "C" fn(*mut c_void, *const Call)>,
    pub input: Option<unsafe extern "C" fn(*mut c_void, *const Call, usize, Bytes)>,
    pub timer: Option<unsafe extern "C" fn(*mut c_void, *const Call)>,
    pub poll: Option<unsafe extern "C" fn(*mut c_void, *const Call) -> i64>,
    pub start: Option<unsafe extern "C" fn(*mut c_void, *const Call, u32)>,
    pub flush: Option<unsafe extern "C" fn(*mut c_void, *const Call, u32)>,
    pub finish: Option<unsafe extern "C" fn(*mut c_void, *const Call)>,
}

#[repr(C)]
pub struct Plugin {
    pub size: usize,
    pub abi: u32,
    pub kinds: *const *const Kind,
    pub kind_count: usize,
}

/// An array from the other side. Null is empty.
///
/// # Safety
/// Unless it is null, `items` points to `count` items that do not change during `'a`.
pub unsafe fn slice<'a, T>(items: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if items.is_null() || count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(items, count) } }
}

/// A copy of a string from the other side. Null is empty.
///
/// # Safety
/// Unless it is null, `text` ends in a NUL.
pub unsafe fn text(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned() }
}
