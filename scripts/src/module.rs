//! The module `dsm`: each function converts its arguments, and then makes one edit.

use crate::convert::{self, Converted, Expression, raise};
use crate::edit::{self, Handle};
use crate::session::Session;
use dsm_runtime::sun::Location;
use dsm_runtime::{Annotation, OperatorSpec, Package, Problem, Subject, Type, Variable, VariableType, expr};
use mlua::{IntoLuaMulti, Lua, Table, Value, Variadic};

/// The batches in a queue whose size is not given.
const DEFAULT_QUEUE: usize = 16;

/// Makes `dsm` a global, and what `require "dsm"` gives.
pub fn install(lua: &Lua, session: Session) -> mlua::Result<Table> {
    lua.set_app_data(session);
    let module = lua.create_table()?;
    define(lua, &module, "operator", operator)?;
    define(lua, &module, "get", get)?;
    define(lua, &module, "link", link)?;
    define(lua, &module, "unlink", unlink)?;
    define(lua, &module, "queue", queue)?;
    define(lua, &module, "insert", insert)?;
    define(lua, &module, "remove", remove)?;
    define(lua, &module, "package", package)?;
    define(lua, &module, "directory", directory)?;
    define(lua, &module, "plugin", plugin)?;
    define(lua, &module, "import", import)?;
    define(lua, &module, "prefix", prefix)?;
    define(lua, &module, "store", store)?;
    define(lua, &module, "annotate", annotate)?;
    define(lua, &module, "zone", zone)?;
    define(lua, &module, "location", location)?;
    define(lua, &module, "var", var)?;
    define(lua, &module, "connection", connection)?;
    define(lua, &module, "define", define_function)?;
    define(lua, &module, "mdsl", crate::mdsl::add)?;
    define(lua, &module, "override", override_variable)?;
    define(lua, &module, "expr", |_, [text]| Ok(Expression(convert::text(text, "an expression in a string")?)))?;
    module.set("list", lua.create_function(list)?)?;
    module.set("apply", lua.create_function(apply)?)?;

    let fallback = lua.create_table_from([("__index", lua.create_function(unknown_function)?)])?;
    module.set_metatable(Some(fallback))?;
    lua.globals().set("dsm", &module)?;
    lua.register_module("dsm", &module)?;
    Ok(module)
}

/// Adds a function of up to `N` arguments, whose problems become errors at the calling line.
fn define<const N: usize, R: IntoLuaMulti + 'static>(
    lua: &Lua,
    module: &Table,
    name: &'static str,
    body: fn(&Lua, &[Value; N]) -> Converted<R>,
) -> mlua::Result<()> {
    let function = lua.create_function(move |lua, given: Variadic<Value>| {
        let result = if given.len() > N {
            Err(Problem::new(format!("`dsm.{name}` takes at most {N} argument{}", if N == 1 { "" } else { "s" })))
        } else {
            body(lua, &std::array::from_fn(|index| given.get(index).cloned().unwrap_or(Value::Nil)))
        };
        result.map_err(|problem| raise(lua, &problem))
    })?;
    module.set(name, function)
}

fn unknown_function(lua: &Lua, (module, name): (Table, Value)) -> mlua::Result<()> {
    let mut known: Vec<String> = module.pairs::<String, Value>().flatten().map(|(name, _)| name).collect();
    known.sort();
    Err(raise(lua, &Problem::unknown("function", &name.to_string()?, known)))
}

fn current_package(lua: &Lua) -> String {
    Session::read(lua, |session| session.draft.package.clone())
}

fn operator(lua: &Lua, [kind, name, parameters]: &[Value; 3]) -> Converted<Handle> {
    let kind = convert::text(kind, "the operator's kind")?;
    let name = convert::text(name, "the operator's name")?;
    let settings = convert::settings(parameters)?;
    let spec = OperatorSpec { package: current_package(lua), ..OperatorSpec::new(&kind, &name) };
    let subject = Some(Subject::Operator(name.clone()));
    Session::edit(lua, subject, |draft, catalogue| edit::add(&mut draft.network, catalogue, spec, settings))?;
    Ok(Handle { name, output: None })
}

fn get(lua: &Lua, [operator]: &[Value; 1]) -> Converted<Handle> {
    let endpoint = convert::endpoint(operator)?;
    Session::read(lua, |session| edit::find(&session.draft.network, &endpoint.name))?;
    Ok(endpoint)
}

fn link(lua: &Lua, [from, to]: &[Value; 2]) -> Converted<()> {
    let from = convert::endpoint(from)?;
    let to = convert::operator(to)?;
    Session::edit(lua, None, |draft, catalogue| edit::link(&mut draft.network, catalogue, &from, &to))
}

fn unlink(lua: &Lua, [from, to]: &[Value; 2]) -> Converted<()> {
    let from = convert::endpoint(from)?;
    let to = convert::operator(to)?;
    Session::edit(lua, None, |draft, _| edit::unlink(&mut draft.network, &from, &to))
}

fn queue(lua: &Lua, [from, to, capacity]: &[Value; 3]) -> Converted<()> {
    let from = convert::endpoint(from)?;
    let to = convert::operator(to)?;
    let capacity = match capacity {
        Value::Nil => Some(DEFAULT_QUEUE),
        Value::Boolean(false) => None,
        other => Some(convert::count(other, "a queue's capacity")?),
    };
    Session::edit(lua, None, |draft, catalogue| edit::queue(&mut draft.network, catalogue, &from, &to, capacity))
}

fn insert(lua: &Lua, [new, from, to]: &[Value; 3]) -> Converted<()> {
    let new = convert::endpoint(new)?;
    let from = convert::endpoint(from)?;
    let to = convert::operator(to)?;
    Session::edit(lua, None, |draft, catalogue| edit::insert(&mut draft.network, catalogue, &new, &from, &to))
}

fn remove(lua: &Lua, [operator]: &[Value; 1]) -> Converted<()> {
    let name = convert::operator(operator)?;
    Session::edit(lua, None, |draft, _| edit::remove(&mut draft.network, &name))
}

fn package(lua: &Lua, [name]: &[Value; 1]) -> Converted<()> {
    let name = if name.is_nil() { String::new() } else { convert::text(name, "a package's name")? };
    let directory = Session::read(lua, |session| session.directory.clone());
    Session::edit(lua, None, |draft, _| {
        draft.network.packages.entry(name.clone()).or_insert(Package { directory, ..Package::default() });
        draft.package = name;
        Ok(())
    })
}

fn directory(lua: &Lua, [path]: &[Value; 1]) -> Converted<()> {
    let path = convert::text(path, "a directory")?;
    let directory = Session::read(lua, |session| session.directory.join(path));
    Session::edit(lua, None, |draft, _| {
        draft.current_package().directory = directory;
        Ok(())
    })
}

fn plugin(lua: &Lua, [path]: &[Value; 1]) -> Converted<()> {
    let path = convert::text(path, "a plugin's file")?;
    Session::edit(lua, None, |draft, catalogue| {
        let path = draft.current_package().directory.join(path);
        catalogue.clone().load_plugin(&path)?;
        if !draft.network.plugins.contains(&path) {
            draft.network.plugins.push(path);
        }
        Ok(())
    })
}

fn import(lua: &Lua, [path]: &[Value; 1]) -> Converted<()> {
    let path = convert::text(path, "an ontology's file")?;
    let path = Session::read(lua, |session| {
        let package = session.draft.network.packages.get(&session.draft.package);
        package.map_or(&session.directory, |package| &package.directory).join(path)
    });
    Session::edit(lua, Some(Subject::Ontology(path.clone())), |draft, _| {
        if !draft.network.ontologies.contains(&path) {
            draft.network.ontologies.push(path);
        }
        Ok(())
    })
}

fn prefix(lua: &Lua, [name, namespace]: &[Value; 2]) -> Converted<()> {
    let name = convert::text(name, "a prefix")?.trim_end_matches(':').to_string();
    let namespace = convert::text(namespace, "an IRI")?;
    Session::edit(lua, Some(Subject::Prefix(current_package(lua), name.clone())), |draft, _| {
        draft.current_package().prefixes.insert(name, namespace);
        Ok(())
    })
}

fn store(lua: &Lua, [location, options]: &[Value; 2]) -> Converted<()> {
    let mut store = dsm_runtime::StoreSpec { package: current_package(lua), options: convert::options(options)? };
    if !location.is_nil() {
        store.options.insert("location".into(), convert::scalar(location)?);
    }
    Session::edit(lua, Some(Subject::Store), |draft, _| {
        draft.network.store = Some(store).filter(|store| !store.options.is_empty());
        Ok(())
    })
}

fn annotate(lua: &Lua, [stream, property, mapping]: &[Value; 3]) -> Converted<()> {
    let Handle { name, output } = convert::endpoint(stream)?;
    let property = convert::text(property, "a property's IRI")?;
    let mapping = convert::text(mapping, "a mapping")?;
    Session::edit(lua, None, |draft, _| {
        edit::find(&draft.network, &name)?;
        draft.network.annotate(Annotation { from: name, output: output.unwrap_or(0), property, mapping });
        Ok(())
    })
}

fn zone(lua: &Lua, [name]: &[Value; 1]) -> Converted<()> {
    let name = convert::text(name, "a zone's name")?;
    Session::edit(lua, Some(Subject::Zone(current_package(lua))), |draft, _| {
        draft.current_package().zone = Some(name);
        Ok(())
    })
}

/// Gives an expression for the variable, so that it can be passed as a parameter.
fn var(lua: &Lua, [ty, name, value]: &[Value; 3]) -> Converted<Expression> {
    let ty = convert::text(ty, "the variable's type")?;
    let name = convert::text(name, "the variable's name")?;
    let unknown = || Problem::unknown("type", &ty, Type::ALL.map(Type::name).into_iter().chain(["path"]));
    let variable = if ty.starts_with(['[', '{']) {
        Variable { ty: VariableType::Value(expr::parse_type(&ty)?), value: convert::param(value)? }
    } else {
        Variable { ty: VariableType::named(&ty).ok_or_else(unknown)?, value: convert::scalar(value)? }
    };
    Session::edit(lua, Some(Subject::Variable(current_package(lua), name.clone())), |draft, _| {
        draft.current_package().variables.insert(name.clone(), variable);
        Ok(())
    })?;
    Ok(Expression(expr::quote_name(&name).into_owned()))
}

/// Gives an expression for the connection, as `var` does.
fn connection(lua: &Lua, [name, location, options]: &[Value; 3]) -> Converted<Expression> {
    let name = convert::text(name, "the connection's name")?;
    let variable = Variable { ty: VariableType::Path, value: convert::scalar(location)? };
    let options = convert::options(options)?;
    let package = current_package(lua);
    let line = crate::session::calling_line(lua);
    Session::edit(lua, Some(Subject::Connection(package.clone(), name.clone())), |draft, _| {
        draft.lines.extend(line.map(|line| (Subject::Variable(package, name.clone()), line)));
        draft.current_package().variables.insert(name.clone(), variable);
        draft.current_package().connections.insert(name.clone(), options);
        Ok(())
    })?;
    Ok(Expression(expr::quote_name(&name).into_owned()))
}

fn define_function(lua: &Lua, [text]: &[Value; 1]) -> Converted<()> {
    let text = convert::text(text, "a function in a string")?;
    let name = expr::parse_function(&text)
        .map_err(|mut problem| {
            problem.hint.get_or_insert_with(|| r#"write it as "twice(float x) = 2 * x""#.into());
            problem
        })?
        .name;
    Session::edit(lua, Some(Subject::Function(current_package(lua), name.clone())), |draft, _| {
        draft.current_package().functions.insert(name, text);
        Ok(())
    })
}

fn location(lua: &Lua, [latitude, longitude]: &[Value; 2]) -> Converted<()> {
    let location = Location::new(convert::number(latitude, "a latitude")?, convert::number(longitude, "a longitude")?)?;
    Session::edit(lua, None, |draft, _| {
        draft.current_package().location = Some(location);
        Ok(())
    })
}

fn override_variable(lua: &Lua, [name, text]: &[Value; 2]) -> Converted<()> {
    let name = convert::text(name, "the variable's name")?;
    let text = convert::text(text, "its value in a string")?;
    Session::edit(lua, None, |draft, _| {
        draft.network.overrides.insert(name, text);
        Ok(())
    })
}

fn list(lua: &Lua, (): ()) -> mlua::Result<Table> {
    let rows = lua.create_table()?;
    for spec in Session::read(lua, |session| session.draft.network.operators.clone()) {
        let row = lua.create_table_from([("name", spec.name), ("kind", spec.kind)])?;
        row.set_metatable(Some(lua.create_table_from([("order", ["name", "kind", "inputs"])])?))?;
        row.set("inputs", lua.create_sequence_from(spec.inputs.into_iter().map(|input| input.from))?)?;
        rows.push(row)?;
    }
    Ok(rows)
}

fn apply(lua: &Lua, edits: Value) -> mlua::Result<()> {
    let Value::Function(edits) = &edits else { return Err(raise(lua, &convert::expected("a function", &edits))) };
    Session::transaction(lua, || edits.call(()))
}
