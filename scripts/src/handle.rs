//! An operator as Lua holds it. A handle is only a name, so it stays true to the network through every edit.

use crate::convert::{self, Converted, raise};
use crate::edit::{self, Handle, OperatorEdit};
use crate::session::Session;
use dsm_runtime::Subject;
use mlua::{Lua, MetaMethod, UserData, UserDataFields, UserDataMethods, Value};

type Method = fn(&Lua, &Handle, &Value) -> Converted<Handle>;

const METHODS: [(&str, Method); 4] = [("output", output), ("set", set), ("unset", unset), ("declare", declare)];

impl UserData for Handle {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("name", |_, this| Ok(this.name.clone()));
        fields.add_field_method_get("kind", |lua, this| {
            Ok(Session::read(lua, |session| session.draft.network.operator(&this.name).map(|spec| spec.kind.clone())))
        });
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        for (name, method) in METHODS {
            methods.add_function(name, move |lua, (this, argument): (Value, Value)| {
                let this = convert::endpoint(&this)
                    .map_err(|problem| problem.hint(format!("write `op:{name}`, with a colon")));
                this.and_then(|this| method(lua, &this, &argument)).map_err(|problem| raise(lua, &problem))
            });
        }
        for name in ["stats", "tap", "inspect"] {
            methods.add_function(name, move |lua, (this, count, seconds): (Value, Value, Option<f64>)| {
                crate::live::look(lua, name, &this, &count, seconds).map_err(|problem| raise(lua, &problem))
            });
        }
        methods.add_meta_method(MetaMethod::ToString, |_, this, ()| {
            Ok(this.output.map_or_else(|| this.name.clone(), |output| format!("{}:output({})", this.name, output + 1)))
        });
        methods.add_meta_method(MetaMethod::Eq, |_, this, other: Value| {
            Ok(convert::endpoint(&other).is_ok_and(|other| (&other.name, other.output) == (&this.name, this.output)))
        });
    }
}

fn output(_: &Lua, this: &Handle, number: &Value) -> Converted<Handle> {
    Ok(Handle { name: this.name.clone(), output: Some(convert::count(number, "an output's number")? - 1) })
}

fn set(lua: &Lua, this: &Handle, parameters: &Value) -> Converted<Handle> {
    configure(lua, this, convert::settings(parameters)?)
}

fn unset(lua: &Lua, this: &Handle, name: &Value) -> Converted<Handle> {
    configure(lua, this, vec![OperatorEdit::Unset(convert::text(name, "a parameter's name")?)])
}

fn declare(lua: &Lua, this: &Handle, schema: &Value) -> Converted<Handle> {
    configure(lua, this, vec![OperatorEdit::Fields(this.output.unwrap_or(0), edit::fields(convert::param(schema)?)?)])
}

fn configure(lua: &Lua, this: &Handle, settings: Vec<OperatorEdit>) -> Converted<Handle> {
    let subject = Some(Subject::Operator(this.name.clone()));
    Session::edit(lua, subject, |draft, catalogue| edit::set(&mut draft.network, catalogue, &this.name, settings))?;
    Ok(this.clone())
}
