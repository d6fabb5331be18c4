//! Calls into a plugin, and takes its calls back. Those only copy into a [`Reply`], so nothing unwinds through C.

#![allow(unsafe_code)]

use super::declare::code;
use super::library::Kind;
use super::reply::Reply;
use crate::{Error, MAX_FIELDS, Result, Schema, Value};
use dsm_plugin::abi;
use std::ffi::{CString, c_char, c_void};
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;

pub(super) type Arguments = Vec<(String, Value<'static>)>;

/// A callback, with its own arguments.
#[derive(Clone, Copy)]
pub(super) enum Event<'a> {
    Open,
    Input(usize, &'a [u8]),
    Timer,
    Poll,
    Start(u32),
    Flush { durable: bool },
    Finish,
}

/// Schemas as C sees them, with the memory that they point to.
#[derive(Default)]
struct Schemas {
    raw: Vec<abi::Schema>,
    fields: Vec<Vec<abi::Field>>,
    names: Vec<CString>,
}

impl Schemas {
    fn new(schemas: &[Schema]) -> Self {
        let mut all = Self::default();
        for schema in schemas {
            let first = all.names.len();
            all.names.extend(schema.names().map(|name| CString::new(name).unwrap_or_default()));
            let fields = all.names[first..].iter().zip(schema.fields());
            all.fields
                .push(fields.map(|(name, field)| abi::Field { name: name.as_ptr(), r#type: code(field.ty) }).collect());
        }
        all.raw =
            all.fields.iter().map(|fields| abi::Schema { fields: fields.as_ptr(), count: fields.len() }).collect();
        all
    }
}

pub(super) struct Instance {
    pub kind: &'static Kind,
    this: *mut c_void,
    arguments: Arguments,
    inputs: Schemas,
    outputs: Schemas,
}

// SAFETY: the header lets an instance move between threads, and the other pointers are to memory that it owns.
unsafe impl Send for Instance {}

struct Host<'a> {
    arguments: &'a Arguments,
    reply: Reply,
}

impl Instance {
    /// If the reply holds a failure, the instance must only be dropped.
    pub fn create(kind: &'static Kind, arguments: Arguments, inputs: &[Schema]) -> (Self, Reply) {
        kind.instances.fetch_add(1, SeqCst);
        let (mut this, inputs) = (std::ptr::null_mut(), Schemas::new(inputs));
        let mut instance = Self { kind, this, arguments, inputs, outputs: Schemas::default() };
        // SAFETY: the call is as the header describes it.
        let reply = instance.with_call(0, &[], |call| this = kind.raw.create.map_or(this, |f| unsafe { f(call) }));
        instance.this = this;
        (instance, reply)
    }

    /// The arguments of its path parameters that have these flags.
    pub fn paths(&self, flags: u32) -> impl Iterator<Item = PathBuf> {
        self.kind.parameters.iter().zip(&self.arguments).filter_map(move |(parameter, (_, value))| match value {
            Value::Text(path) if parameter.ty == abi::PATH && parameter.flags & flags == flags => {
                Some(path.as_ref().into())
            }
            _ => None,
        })
    }

    pub fn set_outputs(&mut self, outputs: &[Schema]) {
        self.outputs = Schemas::new(outputs);
    }

    pub fn call(&mut self, event: Event<'_>, now: i64, state: &[u8]) -> Result<Reply> {
        let (raw, this, mut pause) = (&self.kind.raw, self.this, None);
        // SAFETY: `this` came from this kind's `create`, `&mut self` keeps callbacks apart, and the call and the batch
        // outlast the callback.
        let reply = self.with_call(now, state, |call| unsafe {
            match event {
                Event::Open => raw.open.iter().for_each(|f| f(this, call)),
                Event::Input(input, batch) => raw.input.iter().for_each(|f| f(this, call, input, batch.into())),
                Event::Timer => raw.timer.iter().for_each(|f| f(this, call)),
                Event::Poll => pause = raw.poll.and_then(|f| u64::try_from(f(this, call)).ok()),
                Event::Start(how) => raw.start.iter().for_each(|f| f(this, call, how)),
                Event::Flush { durable } => raw.flush.iter().for_each(|f| f(this, call, durable.into())),
                Event::Finish => raw.finish.iter().for_each(|f| f(this, call)),
            }
        });
        match (&reply.failure, reply.misplaced(Some(event), raw.role)) {
            (Some((_, message)), _) => Err(self.error(message)),
            (None, Some(cause)) => Err(self.error(&cause)),
            (None, None) => Ok(Reply { pause, ..reply }),
        }
    }

    pub fn error(&self, cause: &str) -> Error {
        Error::new(self.kind.blame(cause))
    }

    fn with_call(&self, now: i64, state: &[u8], callback: impl FnOnce(*const abi::Call)) -> Reply {
        let mut host = Host { arguments: &self.arguments, reply: Reply::default() };
        callback(&abi::Call {
            size: size_of::<abi::Call>(),
            host: (&raw mut host).cast(),
            now,
            state: state.into(),
            inputs: self.inputs.raw.as_ptr(),
            input_count: self.inputs.raw.len(),
            outputs: self.outputs.raw.as_ptr(),
            output_count: self.outputs.raw.len(),
            argument,
            add_output,
            emit,
            save,
            set_timer,
            reject,
            warn,
            fail,
        });
        host.reply
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if let Some(destroy) = self.kind.raw.destroy.filter(|_| !self.this.is_null()) {
            // SAFETY: `this` came from this kind's `create`, and is not used again.
            unsafe { destroy(self.this) }
        }
        self.kind.instances.fetch_sub(1, SeqCst);
    }
}

unsafe fn host<'a>(call: *const abi::Call) -> &'a mut Host<'a> {
    // SAFETY: the header lets a plugin use a call only within its callback and on that thread, so `with_call` is waiting
    // and nothing else refers to its host.
    unsafe { &mut *(*call).host.cast() }
}

unsafe extern "C" fn argument(call: *const abi::Call, name: *const c_char) -> abi::Value {
    // SAFETY: the call is live, and the name ends in a NUL.
    let (host, name) = unsafe { (host(call), abi::text(name)) };
    let null = abi::Value { r#type: abi::NULL, integer: 0, real: 0.0, text: b""[..].into() };
    match host.arguments.iter().find(|(known, _)| *known == name).map(|(_, value)| value) {
        Some(&Value::Int(integer)) => abi::Value { r#type: abi::INT, integer, ..null },
        Some(&Value::Duration(integer)) => abi::Value { r#type: abi::DURATION, integer, ..null },
        Some(&Value::Time(integer)) => abi::Value { r#type: abi::TIME, integer, ..null },
        Some(&Value::Bool(b)) => abi::Value { r#type: abi::BOOL, integer: b.into(), ..null },
        Some(&Value::Float(real)) => abi::Value { r#type: abi::FLOAT, real, ..null },
        Some(Value::Text(text)) => abi::Value { r#type: abi::STRING, text: text.as_bytes().into(), ..null },
        // A plugin can declare no parameter of the other types.
        Some(Value::Null | Value::Bytes(_) | Value::List(_) | Value::Record(_)) => null,
        None => {
            host.reply.fail(format!("it asked for `{name}`, which is not one of its parameters"));
            null
        }
    }
}

unsafe extern "C" fn add_output(call: *const abi::Call, schema: abi::Schema) {
    // SAFETY: the call is live, the array has at least this length, and the names end in a NUL.
    unsafe {
        let (reply, fields) = (&mut host(call).reply, abi::slice(schema.fields, schema.count.min(MAX_FIELDS + 1)));
        if reply.admits(size_of_val(fields)) {
            reply.outputs.push(fields.iter().map(|field| (abi::text(field.name), field.r#type)).collect());
        }
    }
}

unsafe extern "C" fn emit(call: *const abi::Call, output: usize, batch: abi::Bytes) {
    // SAFETY: the call is live, and the bytes have this length.
    unsafe {
        let reply = &mut host(call).reply;
        if reply.admits(batch.size) {
            reply.batches.push((output, abi::slice(batch.data, batch.size).into()));
        }
    }
}

unsafe extern "C" fn save(call: *const abi::Call, state: abi::Bytes) {
    // SAFETY: the call is live, and the bytes have this length.
    unsafe {
        let reply = &mut host(call).reply;
        if reply.admits(state.size) {
            reply.saved = Some(abi::slice(state.data, state.size).into());
        }
    }
}

unsafe extern "C" fn set_timer(call: *const abi::Call, at: i64) {
    // SAFETY: the call is live.
    unsafe { host(call) }.reply.timer = Some(at);
}

unsafe extern "C" fn reject(call: *const abi::Call, record: abi::Bytes, reason: *const c_char) {
    // SAFETY: the call is live, the bytes have this length, and the reason ends in a NUL.
    unsafe {
        let (reply, reason) = (&mut host(call).reply, abi::text(reason));
        if reply.admits(record.size.saturating_add(reason.len())) {
            reply.rejects.push((String::from_utf8_lossy(abi::slice(record.data, record.size)).into(), reason));
        }
    }
}

unsafe extern "C" fn warn(call: *const abi::Call, message: *const c_char) {
    // SAFETY: the call is live, and the message ends in a NUL.
    let (reply, message) = unsafe { (&mut host(call).reply, abi::text(message)) };
    if reply.admits(message.len()) {
        reply.warnings.push(message);
    }
}

unsafe extern "C" fn fail(call: *const abi::Call, parameter: *const c_char, message: *const c_char) {
    // SAFETY: the call is live, and each string is null or ends in a NUL.
    unsafe { host(call).reply.failure.get_or_insert((abi::text(parameter), abi::text(message))) };
}
