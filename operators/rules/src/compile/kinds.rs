//! The kinds of event, the actions and the states that a block declares or implies.

use crate::program::{Action, Change, Column, EventKind, EventOrigin, Implied, Input, ObjectType, Phase, Program};
use crate::syntax::{self, Atom, BECAUSE, Head, ID, Name, PROV, PlainRules, Result, STEP, SchemaDeclaration, spelled};
use dsm_runtime::{Problem, Schema, Type};
use std::collections::HashMap;

/// The cells of an action's events after its parameters.
pub const TAIL: [&str; 3] = [PROV, STEP, BECAUSE];
const PHASES: [(Phase, &str); 3] =
    [(Phase::Initiated, "initiated"), (Phase::Succeeded, "succeeded"), (Phase::Failed, "failed")];

#[derive(Default)]
pub struct SymbolTable {
    pub events: HashMap<String, usize>,
    pub actions: HashMap<String, usize>,
    pub states: HashMap<String, usize>,
    /// For each kind, what its declaration says of each field. None if it has no declaration.
    pub declared: Vec<Option<Vec<Column>>>,
}

pub fn column(name: &str, ty: Type) -> Column {
    Column { name: name.into(), ty: Some(ty) }
}

/// Whether a field of type `to` can take a value of type `from`.
pub fn fits(from: Type, to: Type) -> bool {
    from == to || (from, to) == (Type::Int, Type::Float) || from.is_text() && to.is_text()
}

pub fn unknown<'a>(what: &str, name: &Name, known: impl Iterator<Item = &'a String>) -> Problem {
    let mut known: Vec<String> = known.filter(|known| !known.starts_with("on$")).map(|known| spelled(known)).collect();
    known.sort();
    Problem::unknown(what, &name.to_string(), known).at(&name.span)
}

/// The declared fields, none of which may have a reserved name.
fn columns(declaration: &SchemaDeclaration, reserved: &[&str]) -> Result<Vec<Column>> {
    let mut columns: Vec<Column> = Vec::new();
    for syntax::FieldDeclaration { name, ty, .. } in &declaration.fields {
        if reserved.contains(&name.text.as_str()) {
            return Err(name.error(format!("`{name}` is filled in by the system")).hint("give the field another name"));
        }
        if columns.iter().any(|column| column.name == name.text) {
            return Err(name.error(format!("the field `{name}` is declared twice")));
        }
        columns.push(Column { name: name.text.clone(), ty: *ty });
    }
    Ok(columns)
}

impl SymbolTable {
    pub fn declare(plain: &PlainRules, inputs: &[(&str, &Schema)], program: &mut Program) -> Result<Self> {
        let mut names = Self::default();
        for (name, schema) in inputs {
            let columns = schema.fields().iter().map(|field| column(&field.name, field.ty)).collect();
            let kind = names.add(program, &Name::new(*name, &(0..0)), EventOrigin::Input, columns, None)?;
            program.inputs.push(Input { schema: (*schema).clone(), kind, implied: Vec::new(), feeds: Vec::new() });
        }
        plain.states.iter().try_for_each(|state| names.state(program, state))?;
        for action in &plain.actions {
            names.action(program, &action.name, columns(action, &["ts", ID, PROV, STEP, BECAUSE])?, None)?;
        }
        for rule in &plain.rules {
            let Head::Detect(term) = &rule.head else { continue };
            let known = names.events.get(&term.name.text).map(|&kind| program.kinds[kind].origin);
            let (origin, second) = match (known, rule.head.owner()) {
                (Some(EventOrigin::Derived), _) | (Some(EventOrigin::Mark), Some(_)) => continue,
                (Some(EventOrigin::Action(_, Phase::Succeeded | Phase::Failed)), Some(_)) => continue,
                (None, Some(_)) if term.get(PROV).is_some() => (EventOrigin::Mark, column(PROV, Type::String)),
                (None, _) if term.name.split().is_none() => (EventOrigin::Derived, column("begin", Type::Time)),
                _ => {
                    let hint = "`DETECT` takes a new name without `$`, or an outcome such as `x$failed{ id{var Id} }`";
                    return Err(term.name.error(format!("a rule cannot derive `{}` like this", term.name)).hint(hint));
                }
            };
            names.add(program, &term.name, origin, vec![column("ts", Type::Time), second], None)?;
        }
        plain.events.iter().try_for_each(|event| names.event(program, event))?;
        Ok(names)
    }

    fn add(
        &mut self,
        program: &mut Program,
        name: &Name,
        origin: EventOrigin,
        columns: Vec<Column>,
        declared: Option<&[Column]>,
    ) -> Result<usize> {
        let kind = program.kinds.len();
        if !matches!(origin, EventOrigin::Version(_)) && self.events.insert(name.text.clone(), kind).is_some() {
            return Err(name.error(format!("`{name}` is defined twice")));
        }
        self.declared.push(declared.map(<[Column]>::to_vec));
        let name = name.text.clone();
        program.kinds.push(EventKind { name, digest: 0, origin, columns, output: None, triggers: Vec::new() });
        Ok(kind)
    }

    fn action(
        &mut self,
        program: &mut Program,
        name: &Name,
        parameters: Vec<Column>,
        change: Option<(usize, Change)>,
    ) -> Result<()> {
        let index = program.actions.len();
        let mut kinds = [0; 3];
        if self.actions.insert(name.text.clone(), index).is_some() {
            return Err(name.error(format!("the action `{name}` is defined twice")));
        }
        let head = [column("ts", Type::Time), column(ID, Type::String)];
        let columns = [&head[..], &parameters, &TAIL.map(|name| column(name, Type::String))].concat();
        for (phase, word) in PHASES {
            let name = Name::new(format!("{}${word}", name.text), &name.span);
            kinds[phase as usize] =
                self.add(program, &name, EventOrigin::Action(index, phase), columns.clone(), Some(&parameters))?;
        }
        let name = name.text.clone();
        let parameters = parameters.len();
        program.actions.push(Action { name, digest: 0, kinds, parameters, change, branches: Vec::new(), linger: None });
        Ok(())
    }

    fn state(&mut self, program: &mut Program, state: &syntax::StateDeclaration) -> Result<()> {
        let name = &state.schema.name;
        let index = program.states.len();
        if self.states.insert(name.text.clone(), index).is_some() {
            return Err(name.error(format!("the state `{name}` is defined twice")));
        }
        if let Some(field) = state.schema.fields.iter().find(|field| field.ty.is_none()) {
            return Err(field.name.error("a state's field needs a type"));
        }
        let fields = columns(&state.schema, &["ts", ID, PROV, STEP, BECAUSE])?;
        let position = |key: &Name| {
            let at = fields.iter().position(|field| field.name == key.text);
            at.map(|at| at + 1).ok_or_else(|| unknown("field", key, fields.iter().map(|field| &field.name)))
        };
        let key: Vec<usize> = state.key.iter().map(position).collect::<Result<_>>()?;
        let cells = [&[column("ts", Type::Time)], &fields[..]].concat();
        let mut changes = [0; 3];
        let part = |word: &str| Name::new(format!("{}${word}", name.text), &name.span);
        let kind = self.add(program, name, EventOrigin::Version(index), cells.clone(), Some(&fields))?;
        for (change, word) in changes.iter_mut().zip(["created", "updated", "terminated"]) {
            *change = self.add(program, &part(word), EventOrigin::Change, cells.clone(), Some(&fields))?;
        }
        for (word, change) in [("create", Change::Write), ("update", Change::Write), ("terminate", Change::Terminate)] {
            self.action(program, &part(word), fields.clone(), Some((index, change)))?;
        }
        if let Some(from) = &state.from {
            let input = self.events.get(&from.text).and_then(|&kind| program.inputs.get_mut(kind));
            let hint = "a state is fed from outside its block; inside, use its `$update`";
            let input =
                input.ok_or_else(|| from.error(format!("`{from}` is not an input of this block")).hint(hint))?;
            let mut sources = Vec::new();
            for (field, at) in state.schema.fields.iter().zip(1..) {
                let source = input.schema.index_of(&field.name.text);
                match source {
                    Some(source) => agree(field, input.schema.fields()[source].ty, from)?,
                    None if key.contains(&at) => return Err(lacks(&field.name, from, &input.schema)),
                    None => {}
                }
                sources.push(source);
            }
            input.feeds.push((index, sources));
        }
        let name = name.text.clone();
        let indexes = Vec::new();
        let pins = Vec::new();
        program.states.push(ObjectType { name, digest: 0, kind, changes, key, indexes, history: None, pins });
        Ok(())
    }

    /// Holds a stream to its `EVENT`, or gives a derived event its fields.
    fn event(&mut self, program: &mut Program, event: &SchemaDeclaration) -> Result<()> {
        let name = &event.name;
        let &index = self.events.get(&name.text).ok_or_else(|| unknown("event", name, self.events.keys()))?;
        let kind = &mut program.kinds[index];
        let fields = columns(event, if kind.origin == EventOrigin::Input { &[] } else { &["ts", "begin"] })?;
        if self.declared[index].replace(fields.clone()).is_some() {
            return Err(name.error(format!("`{name}` is declared twice")));
        }
        let Some(input) = program.inputs.get_mut(index) else {
            kind.columns.extend(fields);
            return Ok(());
        };
        for (field, column) in event.fields.iter().zip(fields) {
            let implied = match (input.schema.index_of(&column.name), column.name.as_str()) {
                (Some(at), _) => match input.schema.fields()[at].ty {
                    Type::Int if field.is_identifier => continue,
                    found => {
                        agree(field, found, name)?;
                        continue;
                    }
                },
                (None, "id") if field.is_identifier => Implied::Id,
                (None, "reception_time_begin" | "reception_time_end") if column.ty == Some(Type::Time) => {
                    Implied::ReceptionTime
                }
                (None, _) => return Err(lacks(&field.name, name, &input.schema)),
            };
            input.implied.push(implied);
            kind.columns.push(column);
        }
        Ok(())
    }

    pub fn kind_of(&self, atom: &Atom, program: &Program) -> Result<usize> {
        let name = &atom.term.name;
        match (atom.is_state, self.states.get(&name.text), self.events.get(&name.text)) {
            (true, Some(&state), _) => Ok(program.states[state].kind),
            (false, _, Some(&kind)) => Ok(kind),
            (true, ..) => Err(unknown("state", name, self.states.keys())),
            (false, Some(_), _) => Err(name.error(format!("`{name}` is a state")).hint("query it with `state`")),
            (false, ..) => Err(unknown("event", name, self.events.keys())),
        }
    }
}

fn agree(field: &syntax::FieldDeclaration, found: Type, stream: &Name) -> Result<()> {
    match field.ty.filter(|&ty| !fits(found, ty)) {
        Some(ty) => {
            let name = &field.name;
            let declared = ty.with_article();
            let found = found.with_article();
            Err(name.error(format!("`{name}` is declared as {declared}, but in `{stream}` it is {found}")))
        }
        None => Ok(()),
    }
}

fn lacks(field: &Name, stream: &Name, schema: &Schema) -> Problem {
    let mut problem = unknown("field", field, schema.fields().iter().map(|field| &field.name));
    problem.message = format!("the stream `{stream}` has no field `{field}`");
    problem
}
