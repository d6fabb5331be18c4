//! The plugin's side of a call.

#![allow(unsafe_code)]

use crate::{Error, Field, Result, Tuple, Type, Value, abi, tuple};
use std::ffi::{CStr, CString};

/// What a callback can ask of dsm.
// Only `export` makes one, from the pointer that dsm passed, and lends it to one callback on one thread. So its pointers
// are valid, and its functions may be called with it.
#[repr(transparent)]
pub struct Call(abi::Call);

pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{FFFD}")).unwrap_or_default()
}

impl Call {
    /// The time of an operator's tuple or timer, or the arrival clock in a poll.
    pub fn now(&self) -> i64 {
        self.0.now
    }

    /// What was last saved before this call: the key's state, or a position. Empty at first.
    pub fn state(&self) -> &[u8] {
        // SAFETY: it lasts as long as the call.
        unsafe { abi::slice(self.0.state.data, self.0.state.size) }
    }

    /// The fields of each input, `ts` first. It fails on a type that is newer than this crate.
    pub fn inputs(&self) -> Result<Vec<Vec<Field>>> {
        let field = |field: &abi::Field| {
            // SAFETY: names end in a NUL.
            let name = unsafe { abi::text(field.name) };
            let unknown = || Error::new(format!("the type of `{name}` is newer than this plugin"));
            let ty = Type::from_code(field.r#type).ok_or_else(unknown)?;
            Ok((name, ty))
        };
        // SAFETY: the schemas and their fields last as long as the call.
        unsafe {
            let schemas = abi::slice(self.0.inputs, self.0.input_count).iter();
            schemas.map(|schema| abi::slice(schema.fields, schema.count).iter().map(field).collect()).collect()
        }
    }

    /// An argument. It is null if it is absent, or waits for `env()` while the network is only being checked.
    pub fn argument(&self, name: &str) -> Value<'_> {
        // SAFETY: the call is live, and the name outlasts the function.
        let value = unsafe { (self.0.argument)(&self.0, c_string(name).as_ptr()) };
        match value.r#type {
            abi::INT | abi::DURATION => Value::Int(value.integer),
            abi::FLOAT => Value::Float(value.real),
            abi::BOOL => Value::Bool(value.integer != 0),
            abi::TIME => Value::Time(value.integer),
            abi::STRING => {
                // SAFETY: the text lasts as long as the call.
                str::from_utf8(unsafe { abi::slice(value.text.data, value.text.size) }).map_or(Value::Null, Value::Text)
            }
            _ => Value::Null,
        }
    }

    /// In `create`: adds an output with these fields, `ts` first.
    pub fn add_output(&self, fields: &[(impl AsRef<str>, Type)]) {
        let names: Vec<_> = fields.iter().map(|(name, ty)| (c_string(name.as_ref()), *ty as u32)).collect();
        let fields: Vec<_> = names.iter().map(|(name, ty)| abi::Field { name: name.as_ptr(), r#type: *ty }).collect();
        // SAFETY: the call is live, and dsm copies the fields.
        unsafe { (self.0.add_output)(&self.0, abi::Schema { fields: fields.as_ptr(), count: fields.len() }) }
    }

    /// Emits a tuple, `ts` first. An operator's `ts` is [`now`](Self::now).
    pub fn emit(&self, output: usize, values: &[Value<'_>]) -> Result {
        // SAFETY: the schemas last as long as the call.
        let schema = unsafe { abi::slice(self.0.outputs, self.0.output_count) }.get(output);
        let schema = schema.filter(|schema| schema.count == values.len());
        let schema = schema.ok_or_else(|| Error::new("the values do not match the output's fields"))?;
        // SAFETY: so do their fields, whose names end in a NUL.
        let names = unsafe {
            abi::slice(schema.fields, schema.count).iter().map(|field| CStr::from_ptr(field.name).to_bytes())
        };
        self.pass(output, Tuple(&tuple::encode(names.zip(values))));
        Ok(())
    }

    /// Sends on a tuple as it is.
    pub fn pass(&self, output: usize, tuple: Tuple<'_>) {
        // SAFETY: the call is live, and dsm copies the bytes.
        unsafe { (self.0.emit)(&self.0, output, tuple.0.into()) }
    }

    /// Replaces the state for later calls. A key with no state and no timer is forgotten.
    pub fn save(&self, state: &[u8]) {
        // SAFETY: the call is live, and dsm copies the bytes.
        unsafe { (self.0.save)(&self.0, state.into()) }
    }

    /// Sets the key's one timer to a time after [`now`](Self::now), or clears it.
    pub fn set_timer(&self, at: Option<i64>) {
        // SAFETY: the call is live.
        unsafe { (self.0.set_timer)(&self.0, at.unwrap_or(abi::NEVER)) }
    }

    /// Sets a record aside. An empty one means the tuple that an operator is handling.
    pub fn reject(&self, record: &str, reason: &str) {
        // SAFETY: the call is live, and dsm copies both.
        unsafe { (self.0.reject)(&self.0, record.as_bytes().into(), c_string(reason).as_ptr()) }
    }

    /// Warns the user.
    pub fn warn(&self, message: &str) {
        // SAFETY: the call is live, and dsm copies the message.
        unsafe { (self.0.warn)(&self.0, c_string(message).as_ptr()) }
    }

    pub(crate) fn fail(&self, error: &Error) {
        // SAFETY: the call is live, and dsm copies both.
        unsafe { (self.0.fail)(&self.0, c_string(error.parameter).as_ptr(), c_string(&error.message).as_ptr()) }
    }
}
