//! Values on their way between Lua and the runtime: fields, and state.

use dsm_runtime::{Field, MAX_VALUE_SIZE, Member, Members, Type, Value};
use mlua::{Error, Lua, Result, Table, Value as LuaValue};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

const MAX_DEPTH: usize = 32;
const MAX_STATE: usize = 1 << 20;
/// What each key and each value counts towards a limit in bytes, besides its text.
pub const VALUE_BYTES: usize = 32;

/// Plain Lua data. A float is held as its bits, so that all data has an order.
#[derive(Serialize, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub enum Data {
    Bool(bool),
    Int(i64),
    Float(u64),
    Text(Vec<u8>),
    Table(Entries),
}

/// A table's keys and values, sorted so that equal tables are saved alike.
pub type Entries = Vec<(Data, Data)>;

pub fn capture(state: &Table) -> Result<Entries> {
    entries(state, 0, &mut 0)
}

/// What these entries count towards a limit in bytes.
pub fn size(entries: &Entries) -> usize {
    let of = |data: &Data| match data {
        Data::Text(text) => VALUE_BYTES + text.len(),
        Data::Table(entries) => VALUE_BYTES + size(entries),
        _ => VALUE_BYTES,
    };
    entries.iter().map(|(key, value)| of(key) + of(value)).sum()
}

fn entries(table: &Table, depth: usize, size: &mut usize) -> Result<Entries> {
    if depth > MAX_DEPTH {
        return Err(Error::runtime(format!("the state has a cycle, or nests more than {MAX_DEPTH} deep")));
    }
    if table.has_metatable() {
        return Err(Error::runtime("the state cannot hold a table with a metatable"));
    }
    let mut all = Vec::new();
    table.for_each(|key: LuaValue, value: LuaValue| {
        if key.is_table() {
            return Err(Error::runtime("the state cannot have a table as a key"));
        }
        all.push((data(&key, depth, size)?, data(&value, depth, size)?));
        Ok(())
    })?;
    all.sort_unstable();
    Ok(all)
}

fn data(value: &LuaValue, depth: usize, size: &mut usize) -> Result<Data> {
    *size += VALUE_BYTES + if let LuaValue::String(text) = value { text.as_bytes().len() } else { 0 };
    if *size > MAX_STATE {
        return Err(Error::runtime("the state of one key can be at most 1 MiB"));
    }
    Ok(match value {
        LuaValue::Boolean(x) => Data::Bool(*x),
        LuaValue::Integer(x) => Data::Int(*x),
        LuaValue::Number(x) => Data::Float(x.to_bits()),
        LuaValue::String(text) => Data::Text(text.as_bytes().to_vec()),
        LuaValue::Table(table) => Data::Table(entries(table, depth + 1, size)?),
        other => return Err(Error::runtime(format!("the state cannot hold a {}", other.type_name()))),
    })
}

pub fn revive(lua: &Lua, entries: &Entries) -> Result<Table> {
    let value = |data: &Data| -> Result<LuaValue> {
        Ok(match data {
            Data::Bool(x) => LuaValue::Boolean(*x),
            Data::Int(x) => LuaValue::Integer(*x),
            Data::Float(bits) => LuaValue::Number(f64::from_bits(*bits)),
            Data::Text(text) => LuaValue::String(lua.create_string(text)?),
            Data::Table(entries) => LuaValue::Table(revive(lua, entries)?),
        })
    };
    let table = lua.create_table()?;
    for (key, item) in entries {
        table.raw_set(value(key)?, value(item)?)?;
    }
    Ok(table)
}

pub fn to_json(entries: &Entries) -> Json {
    let json = |data: &Data| match data {
        Data::Bool(x) => Json::from(*x),
        Data::Int(x) => Json::from(*x),
        Data::Float(bits) => Json::from(f64::from_bits(*bits)),
        Data::Text(text) => Json::from(String::from_utf8_lossy(text)),
        Data::Table(entries) => to_json(entries),
    };
    if !entries.is_empty() && entries.iter().zip(1..).all(|((key, _), place)| *key == Data::Int(place)) {
        return entries.iter().map(|(_, value)| json(value)).collect();
    }
    let name = |key: Json| key.as_str().map_or_else(|| key.to_string(), String::from);
    Json::Object(entries.iter().map(|(key, value)| (name(json(key)), json(value))).collect())
}

/// Times and durations are seconds in Lua, bytes are a string, and lists and records are tables.
pub fn to_lua(lua: &Lua, value: &Value<'_>, ty: Type) -> Result<LuaValue> {
    let converted = match ty {
        Type::Bool => value.as_bool().map(LuaValue::Boolean),
        Type::Int => value.as_int().map(LuaValue::Integer),
        Type::Float => value.as_float().map(LuaValue::Number),
        Type::Time | Type::Duration => value.as_int().map(|ms| LuaValue::Number(ms as f64 / 1000.0)),
        Type::String | Type::Iri => {
            value.as_text().map(|text| lua.create_string(text)).transpose()?.map(LuaValue::String)
        }
        Type::Bytes => value.as_bytes().map(|bytes| lua.create_string(bytes)).transpose()?.map(LuaValue::String),
        Type::List(item) => {
            let Some(items) = value.as_list() else { return Ok(LuaValue::Nil) };
            let table = lua.create_table_with_capacity(items.len(), 0)?;
            for (position, value) in (1..).zip(items) {
                table.raw_set(position, to_lua(lua, value, item.ty())?)?;
            }
            // As with `table.pack`, `n` is the length of a list that has holes.
            if items.iter().any(Value::is_null) {
                table.raw_set("n", items.len())?;
            }
            Some(LuaValue::Table(table))
        }
        Type::Record(members) => {
            let Some(record) = value.as_record() else { return Ok(LuaValue::Nil) };
            let table = lua.create_table()?;
            for (member, value) in members.all().iter().zip(&record.values) {
                table.raw_set(member.name.as_str(), to_lua(lua, value, member.ty)?)?;
            }
            Some(LuaValue::Table(table))
        }
    };
    Ok(converted.unwrap_or(LuaValue::Nil))
}

pub fn from_lua(value: &LuaValue, field: &Field) -> Result<Value<'static>> {
    convert(value, field, &mut { MAX_VALUE_SIZE })
}

/// The items of a list or the members of a record. `room` is how many more bytes the whole value may take.
fn nested(table: &Table, field: &Field, room: &mut usize) -> Result<Value<'static>> {
    let refuse =
        |cause: &str| Error::runtime(format!("`{}` is {}, but was given {cause}", field.name, field.ty.with_article()));
    let mut part = |value: LuaValue, part: &Field| {
        let value = if value.is_nil() { Value::Null } else { convert(&value, part, room)? };
        let own_size = if part.ty.is_nested() { Value::Null.size() } else { value.size() };
        *room = room.checked_sub(own_size).ok_or_else(|| refuse("more than 16 MiB"))?;
        Ok::<_, Error>(value)
    };
    let members = field.ty.members().map_or(&[][..], Members::all);
    let mut length = 0;
    table.for_each(|key: LuaValue, value: LuaValue| {
        match (key, value) {
            (LuaValue::Integer(position @ 1..), _) if members.is_empty() => length = length.max(position),
            (LuaValue::String(key), LuaValue::Integer(n)) if members.is_empty() && key == "n" => length = length.max(n),
            (LuaValue::String(key), _) if members.iter().any(|member| key == member.name.as_str()) => {}
            (key, _) => return Err(refuse(&format!("a table with the key `{}`", key.to_string()?))),
        }
        Ok(())
    })?;
    if let Type::Record(types) = field.ty {
        let member = |Member { name, ty }: &Member| {
            part(table.raw_get(name.as_str())?, &Field::new(format!("{}.{name}", field.name), *ty))
        };
        return Ok(Value::record(types, members.iter().map(member).collect::<Result<Vec<_>>>()?));
    }
    let item = Field::new(format!("{}[…]", field.name), field.ty.item().unwrap_or(field.ty));
    Ok(Value::list((1..=length).map(|position| part(table.raw_get(position)?, &item)).collect::<Result<Vec<_>>>()?))
}

fn convert(value: &LuaValue, field: &Field, room: &mut usize) -> Result<Value<'static>> {
    let number = match value {
        LuaValue::Integer(x) => Some(*x as f64),
        LuaValue::Number(x) => Some(*x).filter(|x| x.is_finite()),
        _ => None,
    };
    let whole = |x: f64| (x.fract() == 0.0 && x.abs() < i64::MAX as f64).then_some(x as i64);
    let ms = || whole((number? * 1000.0).round());
    let converted = match (field.ty, value) {
        (Type::Bool, LuaValue::Boolean(x)) => Some(Value::Bool(*x)),
        (Type::Int, LuaValue::Integer(x)) => Some(Value::Int(*x)),
        (Type::Int, _) => number.and_then(whole).map(Value::Int),
        (Type::Float, _) => number.map(Value::float),
        (Type::Time, _) => ms().map(Value::time).filter(|time| !time.is_null()),
        (Type::Duration, _) => ms().map(Value::Duration),
        (Type::String | Type::Iri, LuaValue::String(text)) => {
            text.to_str().ok().map(|text| Value::text(String::from(&*text)))
        }
        (Type::Bytes, LuaValue::String(bytes)) => Some(Value::bytes(&bytes.as_bytes())),
        (Type::List(_) | Type::Record(_), LuaValue::Table(table)) => Some(nested(table, field, room)?),
        _ => None,
    };
    converted.ok_or_else(|| {
        let found = match value {
            LuaValue::Integer(x) => x.to_string(),
            LuaValue::Number(x) => x.to_string(),
            LuaValue::String(_) if field.ty.is_text() => "text that is not UTF-8".into(),
            other => format!("a {}", other.type_name()),
        };
        Error::runtime(format!("`{}` is {}, but was given {found}", field.name, field.ty.with_article()))
    })
}
