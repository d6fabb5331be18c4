//! The fields of a result: the names that their expressions may use, and how they are written.

use super::accumulators::Accumulators;
use super::call::{Call, FUNCTIONS, WINDOW_FUNCTIONS};
use super::functions::Functions;
use super::shape::Shape;
use dsm_runtime::expr::{Ast, Compiler, Env, Expr, Scope, Slot, function_names};
use dsm_runtime::tuple::{Key, Reader, Row, Writer, key_cells};
use dsm_runtime::{Args, Field, Output, Problem, Schema, Type, Value, time};
use std::collections::HashMap;
use std::ops::Range;

/// The groups of slots.
const TUPLE: usize = 0;
const CALLS: usize = 1;
const KEYS: usize = 2;
const EDGES: usize = 3;

const EDGE_NAMES: [&str; 2] = ["start", "end"];

/// The field that has a tuple's own stamp, when it is emitted with its window's.
const AT: &str = "at";
const RANK: &str = "rank";

/// What an operator emits.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Emits {
    /// A tuple for each window.
    Windows,
    /// Every tuple at once, with the results so far.
    Running,
    /// A window's tuples when it ends, with its results.
    Rows,
    /// A window's best tuples when it ends, with their ranks.
    Ranks,
}

fn is_window_function(name: &str) -> bool {
    FUNCTIONS.contains(&name) || WINDOW_FUNCTIONS.contains(&name)
}

/// Whether expressions have a function of this name too, as they have `sum` for a list.
fn is_plain_function(name: &str) -> bool {
    function_names().any(|plain| plain == name)
}

/// The scope of the result expressions. It collects their calls.
struct Names<'a> {
    input: &'a Schema,
    key: &'a Key,
    shape: &'a Shape,
    emits: Emits,
    calls: Vec<Call>,
    /// The position in `calls` of each signature.
    positions: HashMap<String, usize>,
    /// The arguments that were found to be lists made by window functions. None is tried twice.
    lists: Vec<Ast>,
}

impl Names<'_> {
    /// Whether this is a list that window functions make, such as `collect(x)`.
    fn is_list_of_window(&mut self, compiler: &Compiler<'_>, ast: &Ast) -> bool {
        let is_list = compiler.compile(ast, self).is_ok_and(|expr| {
            expr.ty().and_then(Type::item).is_some() && expr.slots().iter().any(|slot| slot.group == CALLS)
        });
        self.lists.extend(is_list.then(|| ast.clone()));
        is_list
    }
}

impl Scope for Names<'_> {
    fn find(&mut self, path: &[String]) -> Option<(Slot, Type)> {
        if self.emits != Emits::Windows {
            let field = Scope::find(&mut self.input, path);
            if field.is_some() || self.shape.extends_tuples() {
                return field;
            }
        }
        let [name] = path else { return None };
        match self.key.fields().iter().position(|field| field.name == *name) {
            Some(index) => Some((Slot { group: KEYS, index }, self.key.fields()[index].ty)),
            None => Some((Slot { group: EDGES, index: EDGE_NAMES.iter().position(|edge| edge == name)? }, Type::Time)),
        }
    }

    fn names(&self) -> Vec<String> {
        let edges = EDGE_NAMES.into_iter().filter(|_| !self.shape.extends_tuples());
        self.input.names().chain(edges).map(String::from).collect()
    }

    fn explain(&self, path: &[String]) -> Option<Problem> {
        let [name] = path else { return None };
        self.input.index_of(name)?;
        let hint = match name.as_str() {
            "ts" => "use `start`, `end` or `last(ts)`".into(),
            _ => format!("sum it up, as in `last({name})`, or make it a key with `by: {name}`"),
        };
        Some(Problem::new(format!("`{name}` has many values in a window")).hint(hint))
    }

    fn call(
        &mut self,
        compiler: &Compiler<'_>,
        name: &str,
        arguments: &[Ast],
    ) -> Option<Result<(Slot, Type), Problem>> {
        let call = Call::compile_for_window(compiler, name, arguments, &mut Argument(self.input))?;
        if let (Err(_), [only]) = (&call, arguments)
            && is_plain_function(name)
            && (self.lists.contains(only) || self.is_list_of_window(compiler, only))
        {
            return None;
        }
        Some(call.and_then(|call| {
            self.shape.admit(name, call.function)?;
            let index = *self.positions.entry(call.signature()).or_insert_with(|| {
                self.calls.push(call);
                self.calls.len() - 1
            });
            Ok((Slot { group: CALLS, index }, self.calls[index].ty))
        }))
    }

    fn functions(&self) -> Vec<String> {
        FUNCTIONS.into_iter().chain(WINDOW_FUNCTIONS).map(String::from).collect()
    }
}

/// The scope of a call's argument: one tuple.
struct Argument<'a>(&'a Schema);

impl Scope for Argument<'_> {
    fn find(&mut self, path: &[String]) -> Option<(Slot, Type)> {
        Scope::find(&mut self.0, path)
    }

    fn names(&self) -> Vec<String> {
        Scope::names(&self.0)
    }

    fn call(&mut self, _: &Compiler<'_>, name: &str, _: &[Ast]) -> Option<Result<(Slot, Type), Problem>> {
        let nested = is_window_function(name) && !is_plain_function(name);
        let problem = || Problem::new(format!("`{name}` cannot stand inside another function that sums up a window"));
        nested.then(|| Err(problem().hint("feed this `aggregate` into a second one")))
    }
}

/// What the result expressions read.
struct Values<'a> {
    row: Option<&'a Row<'a>>,
    calls: &'a [Value<'static>],
    key: &'a [u8],
    key_fields: &'a [Field],
    edges: [i64; 2],
}

impl Env for Values<'_> {
    #[inline]
    fn value(&self, Slot { group, index }: Slot) -> Value<'_> {
        match group {
            CALLS => self.calls[index].borrowed(),
            TUPLE => self.row.map_or(Value::Null, |row| row.get(index)),
            KEYS => key_cells(self.key).nth(index).map_or(Value::Null, |cell| cell.value(self.key_fields[index].ty)),
            _ => Value::Time(self.edges[index].clamp(time::MIN, time::MAX)),
        }
    }

    #[inline]
    fn float(&self, slot: Slot) -> Option<f64> {
        if slot.group == CALLS { self.calls[slot.index].as_float() } else { self.value(slot).as_float() }
    }

    fn says_unknown(&self, slot: Slot) -> bool {
        slot.group == TUPLE && self.row.is_some_and(|row| row.says_unknown(slot))
    }
}

impl Values<'_> {
    #[inline(always)]
    fn write(&self, expr: &Expr, writer: &mut Writer<'_>) {
        if expr.ty() == Some(Type::Float)
            && let Some(x) = expr.float(self)
        {
            writer.float(x);
        } else {
            expr.write(self, writer);
        }
    }
}

/// Writes results.
pub(super) struct Layout {
    input: Schema,
    key: Key,
    pub emits: Emits,
    /// The defined fields, in the order of the output.
    fields: Vec<(Field, Expr)>,
    /// The positions of the input's fields that the first of those replace, rising.
    replaced: Vec<usize>,
    /// Scratch space for the value of each call.
    pub results: Vec<Value<'static>>,
}

impl Layout {
    /// Checks the definitions. Gives also their calls and the output's schema.
    pub fn new(args: &Args<'_>, key: &Key, shape: &Shape, emits: Emits) -> Result<(Self, Vec<Call>, Schema), Problem> {
        let (input, definitions) = (args.input(), args.definitions("fields"));
        let mut names =
            Names { input, key, shape, emits, calls: Vec::new(), positions: HashMap::new(), lists: Vec::new() };
        let mut fields = args.define(definitions, &mut names)?;
        let (mut output, mut replaced) = (Vec::new(), Vec::new());
        if emits != Emits::Windows {
            fields.sort_by_key(|(field, _)| input.index_of(&field.name).unwrap_or(usize::MAX));
            replaced.extend(fields.iter().filter_map(|(field, _)| input.index_of(&field.name)));
            output.extend_from_slice(input.payload());
            replaced.iter().zip(&fields).for_each(|(index, (field, _))| output[index - 1] = field.clone());
        } else {
            output.extend(EDGE_NAMES.map(|name| Field::new(name, Type::Time)));
            output.extend_from_slice(key.fields());
            if let Some(twin) = definitions.iter().find(|one| output.iter().any(|field| field.name == one.name)) {
                let problem = Problem::new(format!("the result already has a field `{}`", twin.name));
                return Err(twin.blame(problem.hint("it always holds `start`, `end` and the keys")));
            }
        }
        output.extend(fields[replaced.len()..].iter().map(|(field, _)| field.clone()));
        if emits == Emits::Rows {
            refuse_clash(&output, AT, "each tuple's own stamp")?;
            output.insert(0, Field::new(AT, Type::Time));
            names.calls.push(Call::rows());
        }
        let results = vec![Value::Null; names.calls.len()];
        let layout = Self { input: input.clone(), key: key.clone(), emits, fields, replaced, results };
        Ok((layout, names.calls, Schema::new(output)?))
    }

    /// That of `top`, whose one call keeps the tuples, and the output's schema.
    pub fn of_ranks(input: &Schema, key: &Key) -> Result<(Self, Schema), Problem> {
        refuse_clash(input.payload(), AT, "each tuple's own stamp")?;
        refuse_clash(input.payload(), RANK, "each tuple's place")?;
        let output = [&[Field::new(AT, Type::Time)][..], input.payload(), &[Field::new(RANK, Type::Int)]].concat();
        let layout = Self {
            input: input.clone(),
            key: key.clone(),
            emits: Emits::Ranks,
            fields: Vec::new(),
            replaced: Vec::new(),
            results: vec![Value::Null],
        };
        Ok((layout, Schema::new(output)?))
    }

    /// Whether it adds one field to a tuple, which is the value of the first call.
    pub fn only_adds_result(&self) -> bool {
        let is_result = |expr: &Expr| expr.as_slot() == Some(Slot { group: CALLS, index: 0 });
        self.replaced.is_empty() && matches!(&self.fields[..], [(_, expr)] if is_result(expr))
    }

    /// How many leading fields of a tuple it reads.
    pub fn reach(&self) -> usize {
        let read = self.fields.iter().map(|(_, expr)| expr.reach()).max().unwrap_or(0);
        if self.replaced.is_empty() { read } else { self.input.fields().len() }
    }

    #[inline]
    fn values<'a>(&'a self, calls: &'a [Value<'static>], key: &'a [u8], edges: Range<i64>) -> Values<'a> {
        Values { row: None, calls, key, key_fields: self.key.fields(), edges: [edges.start, edges.end] }
    }

    /// Writes a closed window, from [`results`](Self::results).
    pub fn write_window(&self, mut writer: Writer<'_>, key: &[u8], edges: Range<i64>) {
        let values = self.values(&self.results, key, edges);
        for index in 0..EDGE_NAMES.len() {
            writer.push(&values.value(Slot { group: EDGES, index }));
        }
        for cell in key_cells(key) {
            writer.cell(cell);
        }
        for (_, expr) in &self.fields {
            values.write(expr, &mut writer);
        }
    }

    /// Emits the tuples that a closed window has kept, stamped `ts`, from [`results`](Self::results).
    pub fn emit_kept(
        &self,
        accumulators: &Accumulators,
        reader: &mut Reader,
        edges: Range<i64>,
        ts: i64,
        out: &mut Output,
    ) {
        let (tuples, is_whole) = accumulators.tuples();
        for (stored, rank) in tuples.iter().zip(1..) {
            let row = reader.read(stored.tuple());
            let mut writer = out.emit_at(0, ts);
            writer.push(&Value::Time(row.tuple().ts()));
            self.write_extended(&row, edges.clone(), &mut writer);
            if self.emits == Emits::Ranks {
                writer.push(&if is_whole { Value::Int(rank) } else { Value::Null });
            }
        }
    }

    /// Emits a tuple with the fields defined, from [`results`](Self::results). `edges` are those of its window, if that has any.
    #[inline(always)]
    pub fn emit_extended(&self, row: &Row<'_>, edges: Range<i64>, out: &mut Output) {
        self.write_extended(row, edges, &mut out.emit(0));
    }

    #[inline(always)]
    fn write_extended(&self, row: &Row<'_>, edges: Range<i64>, writer: &mut Writer<'_>) {
        let values = Values { row: Some(row), ..self.values(&self.results, &[], edges) };
        if self.replaced.is_empty() {
            writer.extend(row.tuple(), &self.input);
        } else {
            let mut from = 1;
            for (&index, (_, expr)) in self.replaced.iter().zip(&self.fields) {
                values.write(expr, writer.copy(row, from..index));
                from = index + 1;
            }
            writer.copy(row, from..self.input.fields().len());
        }
        for (_, expr) in &self.fields[self.replaced.len()..] {
            values.write(expr, writer);
        }
    }

    /// A key, the edges of its open window if it has such, and its results so far, for people.
    pub fn describe(&self, key: &[u8], edges: Option<Range<i64>>, calls: &[Value<'static>]) -> serde_json::Value {
        let values = self.values(calls, key, edges.clone().unwrap_or_default());
        let fields = self.fields.iter().map(|(field, expr)| (field.name.clone(), expr.eval(&values).to_json()));
        let mut json =
            serde_json::json!({ "key": self.key.to_json(key), "so_far": fields.collect::<serde_json::Value>() });
        if let Some(edges) = edges {
            (json["start"], json["end"]) = (time::to_iso(edges.start).into(), time::to_iso(edges.end).into());
        }
        json
    }

    /// As [`describe`](Self::describe), from accumulators. Time-weighted calls cover `span`.
    pub fn describe_accumulators(
        &self,
        key: &[u8],
        edges: Option<Range<i64>>,
        (functions, accumulators): (&Functions, &Accumulators),
        span: Range<i64>,
    ) -> serde_json::Value {
        let mut calls = self.results.clone();
        accumulators.results(functions, span, &mut calls);
        self.describe(key, edges, &calls)
    }
}

/// Refuses fields of which one has the name that the operator gives to `content`.
fn refuse_clash(fields: &[Field], name: &str, content: &str) -> Result<(), Problem> {
    if fields.iter().all(|field| field.name != name) {
        return Ok(());
    }
    let problem = Problem::new(format!("the result has {content} as `{name}`, but another field has that name"));
    Err(problem.hint("rename that field first, or leave it out, with `select`"))
}
