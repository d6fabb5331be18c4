//! What `export!` expands to: a [`Node`] as C callbacks, none of which unwinds.

#![allow(unsafe_code)]

use crate::call::c_string;
use crate::{Call, Error, Node, Result, Role, Start, Takes, Tuple, abi};
use std::ffi::{c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

pub fn plugin(kinds: fn() -> Vec<*const abi::Kind>) -> *const abi::Plugin {
    static PLUGIN: OnceLock<AtomicPtr<abi::Plugin>> = OnceLock::new();
    let make = || {
        let kinds = kinds().leak();
        let (size, kind_count) = (size_of::<abi::Plugin>(), kinds.len());
        Box::into_raw(Box::new(abi::Plugin { size, abi: abi::ABI, kinds: kinds.as_ptr(), kind_count })).into()
    };
    PLUGIN.get_or_init(make).load(Ordering::Relaxed)
}

fn lasting(text: &str) -> *const c_char {
    c_string(text).into_raw()
}

pub fn kind<N: Node>() -> *const abi::Kind {
    let flag = |set: bool, flag: u32| if set { flag } else { 0 };
    let parameters = N::PARAMETERS.iter().map(|parameter| abi::Parameter {
        name: lasting(parameter.name),
        help: lasting(parameter.help),
        fallback: lasting(parameter.default),
        r#type: match parameter.takes {
            Takes::Value(ty) => ty as u32,
            Takes::Path | Takes::Destination => abi::PATH,
            Takes::Field => abi::FIELD,
        },
        flags: flag(parameter.positional, abi::POSITIONAL)
            | flag(parameter.required, abi::REQUIRED)
            | flag(matches!(parameter.takes, Takes::Destination), abi::DESTINATION),
    });
    let (role, flags, (min_inputs, max_inputs)) = match N::ROLE {
        Role::Operator { inputs, keyed } => {
            (abi::OPERATOR, flag(keyed, abi::KEYED) | flag(N::NAMED_FIELDS, abi::NAMED_FIELDS), inputs)
        }
        Role::Source { stamped } => (abi::SOURCE, flag(stamped, abi::STAMPED), (0, 0)),
        Role::Sink => (abi::SINK, 0, (1, 1)),
    };
    Box::into_raw(Box::new(abi::Kind {
        size: size_of::<abi::Kind>(),
        name: lasting(N::NAME),
        summary: lasting(N::SUMMARY),
        details: lasting(N::DETAILS),
        example: lasting(N::EXAMPLE),
        parameters: parameters.collect::<Vec<_>>().leak().as_ptr(),
        parameter_count: N::PARAMETERS.len(),
        role,
        flags: flags | abi::NESTED,
        min_inputs,
        max_inputs,
        state_version: N::STATE_VERSION,
        create: Some(create::<N>),
        destroy: Some(destroy::<N>),
        open: Some(open::<N>),
        input: Some(input::<N>),
        timer: Some(timer::<N>),
        poll: Some(poll::<N>),
        start: Some(start::<N>),
        flush: Some(flush::<N>),
        finish: Some(finish::<N>),
    }))
}

/// Reports an error or a panic through `call`, which must be the one that dsm passed.
unsafe fn guarded<T>(call: *const abi::Call, body: impl FnOnce(&Call) -> Result<T>) -> Option<T> {
    // SAFETY: `Call` is transparent, and dsm keeps it alive until the callback returns.
    let call = unsafe { &*call.cast::<Call>() };
    let result = catch_unwind(AssertUnwindSafe(|| body(call))).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::new(format!("it panicked: {}", text.unwrap_or("no message"))))
    });
    result.map_err(|error| call.fail(&error)).ok()
}

unsafe extern "C" fn create<N: Node>(call: *const abi::Call) -> *mut c_void {
    // SAFETY: dsm passed the call.
    unsafe { guarded(call, N::create) }.map_or(std::ptr::null_mut(), |node| Box::into_raw(Box::new(node)).cast())
}

unsafe extern "C" fn destroy<N: Node>(node: *mut c_void) {
    // SAFETY: it is the box from `create`, given back once. A panic has been printed, and there is no call to fail.
    drop(catch_unwind(AssertUnwindSafe(|| drop(unsafe { Box::from_raw(node.cast::<N>()) }))));
}

unsafe extern "C" fn open<N: Node>(node: *mut c_void, call: *const abi::Call) {
    // SAFETY: dsm passed the call and the box from `create`, which no other callback is using.
    unsafe { guarded(call, |call| (*node.cast::<N>()).open(call)) };
}

unsafe extern "C" fn input<N: Node>(node: *mut c_void, call: *const abi::Call, input: usize, batch: abi::Bytes) {
    // SAFETY: as in `open`, and the batch lasts as long as the call.
    unsafe {
        let mut tuples = Tuple::all(abi::slice(batch.data, batch.size));
        guarded(call, |call| tuples.try_for_each(|tuple| (*node.cast::<N>()).tuple(call, input, tuple)));
    }
}

unsafe extern "C" fn timer<N: Node>(node: *mut c_void, call: *const abi::Call) {
    // SAFETY: as in `open`.
    unsafe { guarded(call, |call| (*node.cast::<N>()).timer(call)) };
}

unsafe extern "C" fn poll<N: Node>(node: *mut c_void, call: *const abi::Call) -> i64 {
    // SAFETY: as in `open`.
    let pause = unsafe { guarded(call, |call| (*node.cast::<N>()).poll(call)) };
    pause.flatten().map_or(abi::DONE, |pause| pause.as_millis().try_into().unwrap_or(i64::MAX))
}

unsafe extern "C" fn start<N: Node>(node: *mut c_void, call: *const abi::Call, how: u32) {
    let start = match how {
        abi::FRESH => Start::Fresh,
        abi::RECOVER => Start::Recover,
        _ => Start::Continue,
    };
    // SAFETY: as in `open`.
    unsafe { guarded(call, |call| (*node.cast::<N>()).start(call, start)) };
}

unsafe extern "C" fn flush<N: Node>(node: *mut c_void, call: *const abi::Call, durable: u32) {
    // SAFETY: as in `open`.
    unsafe { guarded(call, |call| (*node.cast::<N>()).flush(call, durable != 0)) };
}

unsafe extern "C" fn finish<N: Node>(node: *mut c_void, call: *const abi::Call) {
    // SAFETY: as in `open`.
    unsafe { guarded(call, |call| (*node.cast::<N>()).finish(call)) };
}
