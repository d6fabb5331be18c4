//! The settings of glibc that a small gateway and a static binary need.

// Neither setting has a safe interface. Without the first, 30 operators take 1 GiB of address space in place of 40 MiB.
#![allow(unsafe_code)]

use rustix::process::{Resource, getrlimit};
use std::ffi::{c_char, c_int};

/// Under a limit on address space, the allocator gets one arena more for each so many bytes.
const SPACE_PER_ARENA: u64 = 1 << 30;

unsafe extern "C" {
    /// From `nss.h`.
    fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
}

/// It must be called before any thread starts.
pub fn configure() {
    limit_arenas();
    if cfg!(target_feature = "crt-static") {
        keep_to_built_in_name_services();
    }
}

/// Each thread gets an arena, so that threads do not wait for each other. On a 64-bit machine that reserves 64 MiB, which costs
/// nothing unless `ulimit -v` counts it.
fn limit_arenas() {
    if let Some(limit) = getrlimit(Resource::As).current {
        let arenas = c_int::try_from(1 + limit / SPACE_PER_ARENA).unwrap_or(c_int::MAX);
        // SAFETY: it takes two numbers, and no other thread is allocating.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, arenas) };
    }
}

/// A static glibc would load the modules that `nsswitch.conf` names. They are made for the system's glibc, and can crash another.
fn keep_to_built_in_name_services() {
    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files"), (c"services", c"files")] {
        // SAFETY: both strings are constants that end in a null, and no other thread is looking up a name.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
