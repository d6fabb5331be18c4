//! One alternative with its patterns resolved: each field a cell, and each variable a typed slot.

use super::kinds::{SymbolTable, fits, unknown};
use crate::logic::{Alternative, ConditionReader, Environment, Formula};
use crate::program::{Column, Operand, Program};
use crate::syntax::{Expr, Form, Grouping, Name, Result};
use dsm_operators::GroupFunction;
use dsm_runtime::expr::{self, Ast, Scope, Slot, Syntax};
use dsm_runtime::tuple::pack;
use dsm_runtime::{Span, Type, Value};

/// The group of slots that are variables.
pub const VARIABLES: usize = 0;
/// The group of slots that are points in time.
const POINTS: usize = 1;
/// The group of slots that tell each atom's event from all others.
pub const TURNS: usize = 2;

pub enum PatternPart {
    Var(usize),
    Constant(Vec<u8>),
}

pub struct TypedAlternative<'a> {
    pub branch: Alternative,
    pub kinds: Vec<usize>,
    /// For each atom, what stands in some of its cells.
    pub patterns: Vec<Vec<(usize, PatternPart)>>,
    /// A variable `X` that stands for several fields has a slot `X.field` for each.
    pub vars: Vec<Column>,
    /// The atoms of `group by`, and the slots of its aggregates.
    pub grouped: Vec<usize>,
    pub results: Vec<usize>,
    pub environment: &'a Environment<'a>,
}

/// A field of a head.
pub struct HeadField {
    pub name: Name,
    pub source: Operand,
    pub ty: Option<Type>,
    /// It comes from a bare `var X`.
    pub is_rest: bool,
}

impl<'a> TypedAlternative<'a> {
    pub fn new(
        branch: &Alternative,
        names: &SymbolTable,
        program: &Program,
        environment: &'a Environment<'a>,
    ) -> Result<Self> {
        let kinds = branch.atoms.iter().map(|atom| names.kind_of(atom, program)).collect::<Result<_>>()?;
        let mut typed = Self {
            branch: branch.clone(),
            kinds,
            patterns: Vec::new(),
            vars: Vec::new(),
            grouped: Vec::new(),
            results: Vec::new(),
            environment,
        };
        for atom in 0..branch.atoms.len() {
            let columns = &program.kinds[typed.kinds[atom]].columns;
            let mut pattern = Vec::new();
            for field in 0..branch.atoms[atom].term.fields.len() {
                typed.field(atom, field, columns, &mut pattern)?;
            }
            pattern.sort_by_key(|(cell, _)| *cell);
            typed.patterns.push(pattern);
        }
        Ok(typed)
    }

    fn field(
        &mut self,
        atom: usize,
        field: usize,
        columns: &[Column],
        pattern: &mut Vec<(usize, PatternPart)>,
    ) -> Result<()> {
        let term = &self.branch.atoms[atom].term;
        let (name, value) = term.fields[field].clone();
        let Some(cell) = columns.iter().position(|column| column.name == name.text) else {
            let is_rest = |column: &&String| !super::is_system(column) && term.get(column).is_none();
            let inner = |(cell, column): (usize, &Column)| match name.text.as_str() {
                "" => Some((cell, Some(&column.name).filter(is_rest)?.clone())),
                outer => Some((cell, column.name.strip_prefix(outer)?.strip_prefix('_')?.into())),
            };
            let parts: Vec<(usize, String)> = columns.iter().enumerate().filter_map(inner).collect();
            let Some(var) = value.as_var().filter(|_| !parts.is_empty() || name.text.is_empty()) else {
                let mut problem = unknown("field", &name, columns.iter().map(|column| &column.name));
                problem.message = format!("`{}` has no field `{name}`", term.name);
                return Err(problem);
            };
            for (cell, part) in parts {
                pattern.push((cell, PatternPart::Var(self.bind(&format!("{var}.{part}"), columns[cell].ty, &value)?)));
            }
            return Ok(());
        };
        let ty = columns[cell].ty;
        let constant = value.to_constant().and_then(|ast| self.environment.compiler.constant(&ast, ty).ok());
        let part = match (value.as_var(), constant) {
            (Some(var), _) => PatternPart::Var(self.bind(var, ty, &value)?),
            (_, Some(constant)) => PatternPart::Constant(packed(&constant)),
            _ => {
                let var = Expr::var(&format!("${atom}${field}"), &value.span);
                self.branch.conditions.push(var.clone().binary("==", value));
                self.branch.atoms[atom].term.fields[field].1 = var.clone();
                PatternPart::Var(self.bind(var.as_var().unwrap_or_default(), ty, &var)?)
            }
        };
        pattern.push((cell, part));
        Ok(())
    }

    fn bind(&mut self, name: &str, ty: Option<Type>, place: &Expr) -> Result<usize> {
        let Some(slot) = self.slot(name) else {
            self.vars.push(Column { name: name.into(), ty });
            return Ok(self.vars.len() - 1);
        };
        let known = &mut self.vars[slot].ty;
        *known = match known.zip(ty) {
            Some((a, b)) => Some(a.unify(b).ok_or_else(|| {
                place.error(format!(
                    "the variable `{name}` is {} here, but {} before",
                    b.with_article(),
                    a.with_article()
                ))
            })?),
            None => known.or(ty),
        };
        Ok(slot)
    }

    /// Adds the variables of a grouping, whose aggregates have these types.
    pub fn group(&mut self, grouping: &Grouping, types: &[Option<Type>]) {
        self.grouped = grouping.events.iter().filter_map(|label| self.branch.labelled(&label.text)).collect();
        for ((name, _), &ty) in grouping.aggregates.iter().zip(types) {
            self.results.push(self.vars.len());
            self.vars.push(Column { name: name.text.clone(), ty });
        }
    }

    /// Gives a cell of an atom a variable, unless something stands there.
    pub fn expose(&mut self, atom: usize, cell: usize, ty: Option<Type>) {
        if self.patterns[atom].iter().all(|(other, _)| *other != cell) {
            self.patterns[atom].push((cell, PatternPart::Var(self.vars.len())));
            self.patterns[atom].sort_by_key(|(cell, _)| *cell);
            self.vars.push(Column { name: format!("${atom}.{cell}"), ty });
        }
    }

    pub fn slot(&self, name: &str) -> Option<usize> {
        self.vars.iter().position(|var| var.name == name)
    }

    /// The slot of a variable, or those of the fields that it stands for.
    pub fn slots_of(&self, var: &str) -> Vec<usize> {
        let names = self.members(var).map(|member| format!("{var}.{member}")).chain([var.into()]);
        names.filter_map(|name| self.slot(&name)).collect()
    }

    /// The slots of an atom's pattern, as often as they stand there.
    pub fn slots(&self, atom: usize) -> impl Iterator<Item = usize> {
        self.patterns[atom]
            .iter()
            .filter_map(|(_, part)| if let PatternPart::Var(slot) = part { Some(*slot) } else { None })
    }

    fn reading(&self) -> ConditionReader<'_> {
        ConditionReader { branch: &self.branch, environment: self.environment }
    }

    /// An expression over slots. It sees what a match has, and what this negation has.
    fn lowered(&self, expr: &Expr, negation: Option<usize>) -> Result<Ast> {
        let sees = |atom: usize| !self.branch.atoms[atom].negated || negation == Some(atom);
        let variable = |name: &str| {
            let slot = self.slot(name).filter(|slot| {
                self.results.contains(slot)
                    || (0..self.kinds.len()).any(|atom| sees(atom) && self.slots(atom).any(|own| own == *slot))
            })?;
            Some(if self.vars[slot].ty.is_some() { named(VARIABLES, slot) } else { Syntax::Literal(Value::Null) })
        };
        let special = |part: &Expr| match (&part.form, part.args.as_slice(), self.reading().point(part)) {
            (_, _, Some(point)) if sees(point / 2) => Ok(Some(named(POINTS, point))),
            (_, _, Some(_)) => Err(part.error("a negated event has no time to give")),
            (Form::Call(side), [inner], _) if side == "begin" || side == "end" => {
                let var = inner.as_var().unwrap_or_default();
                let found = variable(&format!("{var}.{side}")).or_else(|| variable(var));
                found.map_or_else(|| inner.lowered(&|_| Ok(None)).map(|ast| Some(ast.syntax)), |found| Ok(Some(found)))
            }
            (Form::Var(var), ..) if self.members(var).next().is_some() => {
                Err(part.error(format!("`{var}` stands for several fields, so it is no single value")))
            }
            (Form::Var(var), ..) => Ok(variable(var)),
            (Form::Name(label), ..) if self.branch.labelled(label).is_some() => {
                Err(part.error("an interval is no single value").hint(format!("take `begin({part})` or `end({part})`")))
            }
            _ => Ok(None),
        };
        expr.lowered(&special)
    }

    fn expression(&self, expr: &Expr, ty: Option<Type>, negation: Option<usize>) -> Result<expr::Expr> {
        let ast = self.lowered(expr, negation)?;
        let scope = &mut Slots(&self.vars);
        let compiler = self.environment.compiler;
        match ty {
            Some(ty) => compiler.compile_as(&ast, ty, scope),
            None => compiler.compile(&ast, scope),
        }
    }

    /// A condition on a group.
    pub fn test(&self, condition: &Expr) -> Result<expr::Expr> {
        self.expression(&self.reading().simplified(condition)?, Some(Type::Bool), None)
    }

    pub fn function(&self, name: &str, arguments: &[Expr]) -> Result<GroupFunction> {
        let lowered = |argument: &Expr| self.lowered(&self.reading().simplified(argument)?, None);
        let arguments = arguments.iter().map(lowered).collect::<Result<Vec<_>>>()?;
        GroupFunction::compile(&self.environment.compiler, name, &arguments, &mut Slots(&self.vars))
    }

    /// The function that counts the events of a label. If each is in one match, it need not remember them.
    pub fn count(&self, label: &str, is_once_each: bool, span: &Span) -> Result<GroupFunction> {
        let atom = self.branch.labelled(label).unwrap_or_default();
        let name = if is_once_each && !self.grouped.contains(&atom) { "count" } else { "distinct" };
        let turn = Ast { syntax: named(TURNS, atom), span: span.clone() };
        GroupFunction::compile(&self.environment.compiler, name, &[turn], &mut Slots(&self.vars))
    }

    pub fn condition(&self, formula: &Formula, negation: Option<usize>) -> Result<Formula<expr::Expr>> {
        let each = |parts: &[Formula]| parts.iter().map(|part| self.condition(part, negation)).collect::<Result<_>>();
        Ok(match *formula {
            Formula::Gap { from, to, most } => Formula::Gap { from, to, most },
            Formula::Handled { first, second, wanted } => Formula::Handled { first, second, wanted },
            Formula::Value(ref value) => Formula::Value(self.expression(value, Some(Type::Bool), negation)?),
            Formula::All(ref parts) => Formula::All(each(parts)?),
            Formula::Any(ref parts) => Formula::Any(each(parts)?),
        })
    }

    /// The fields that a variable stands for, if it stands for several.
    fn members(&self, var: &str) -> impl Iterator<Item = &str> {
        self.vars.iter().filter_map(move |known| known.name.strip_prefix(var)?.strip_prefix('.'))
    }

    /// The fields of a head, with those written out that a variable or a label stands for. `wanted` gives a field's type.
    pub fn given(&self, fields: &[(Name, Expr)], wanted: &dyn Fn(&str) -> Option<Type>) -> Result<Vec<HeadField>> {
        let mut all: Vec<HeadField> = Vec::new();
        for (outer, value) in fields {
            let inner = |part: &str| match outer.text.as_str() {
                "" => Name::new(part, &outer.span),
                text => Name::new(format!("{text}_{part}"), &outer.span),
            };
            let var = value.as_var().unwrap_or_default();
            let mut parts: Vec<(Name, Expr)> =
                self.members(var).map(|part| (inner(part), Expr::var(&format!("{var}.{part}"), &value.span))).collect();
            if value.as_name().is_some_and(|label| self.branch.labelled(label).is_some()) {
                parts.extend(["begin", "end"].map(|side| (inner(side), Expr::call(side, vec![value.clone()]))));
            } else if outer.text.is_empty() && (self.slot(var).is_some() || !self.branch.binds(var)) {
                return Err(value.error("this needs a field's name").hint("write it as in `area{var A}`"));
            } else if parts.is_empty() && !outer.text.is_empty() {
                parts.push((outer.clone(), value.clone()));
            }
            for (name, value) in parts {
                if all.iter().any(|given| given.name.text == name.text) {
                    return Err(name.error(format!("the field `{name}` is given twice")));
                }
                let compiled = self.expression(&self.reading().simplified(&value)?, wanted(&name.text), None)?;
                let ty = compiled.ty();
                let source = match (compiled.as_slot(), compiled.as_constant()) {
                    (Some(Slot { group: VARIABLES, index }), _) => Operand::Slot(index),
                    (_, Some(constant)) => Operand::Constant(packed(constant)),
                    _ => Operand::Computed(compiled),
                };
                all.push(HeadField { name, source, ty, is_rest: outer.text.is_empty() });
            }
        }
        Ok(all)
    }

    /// What stands in a cell of an atom, if it is known from these slots and has the very type of the cell.
    pub fn known(
        &self,
        atom: usize,
        cell: usize,
        column: &Column,
        is_bound: &dyn Fn(usize) -> bool,
    ) -> Option<Operand> {
        let is_alike = |slot: usize| self.vars[slot].ty.zip(column.ty).is_some_and(|(var, field)| fits(var, field));
        self.patterns[atom].iter().filter(|(at, _)| *at == cell).find_map(|(_, part)| match part {
            PatternPart::Var(slot) => (is_bound(*slot) && is_alike(*slot)).then_some(Operand::Slot(*slot)),
            PatternPart::Constant(bytes) => Some(Operand::Constant(bytes.clone())),
        })
    }
}

pub fn packed(value: &Value<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    pack(&mut bytes, value);
    bytes
}

/// A name that no package can have.
fn named(group: usize, index: usize) -> Syntax {
    Syntax::Name(vec![String::new(), group.to_string(), index.to_string()])
}

struct Slots<'a>(&'a [Column]);

impl Scope for Slots<'_> {
    fn find(&mut self, path: &[String]) -> Option<(Slot, Type)> {
        let [_, group, index] = path else { return None };
        let slot = Slot { group: group.parse().ok()?, index: index.parse().ok()? };
        let ty = match slot.group {
            POINTS => Type::Time,
            TURNS => Type::Int,
            _ => self.0.get(slot.index)?.ty?,
        };
        Some((slot, ty))
    }

    fn names(&self) -> Vec<String> {
        Vec::new()
    }
}
