//! Plain rules to a [`Program`]: checks names and types against the streams, and plans the joins.

mod groups;
mod heads;
mod joins;
mod kinds;
mod lifetimes;
mod order;
mod typed;

pub use typed::{TURNS, VARIABLES};

use crate::digest;
use crate::interface::Interface;
use crate::logic::{self, Environment, PART, Timeline, branches};
use crate::program::{Branch, Column, CompiledHead, EventOrigin, Groups, Operand, Precondition, Program};
use crate::syntax::{self, Atom, Expr, ID, PROV, PlainRules, Result, Rule, spelled};
use dsm_runtime::{Field, Problem, Schema, Type};
use kinds::{SymbolTable, TAIL};
use lifetimes::{Lifetime, Lifetimes};
use std::collections::{BTreeSet, HashMap, VecDeque};
use typed::TypedAlternative;

/// Whether the system fills in this field of an action's events.
fn is_system(field: &str) -> bool {
    field == "ts" || field == ID || TAIL.contains(&field)
}

struct Compilation<'a> {
    rules: &'a [Rule],
    /// The alternatives of each rule.
    branches: Vec<Vec<logic::Alternative>>,
    owners: Vec<Option<usize>>,
    names: SymbolTable,
    program: Program,
    environment: &'a Environment<'a>,
    /// The most that an event of each kind can last, as a gap.
    longest: Vec<i64>,
}

/// One alternative, up to the planning of its joins.
struct AnalysedAlternative<'a> {
    typed: TypedAlternative<'a>,
    timeline: Timeline,
    lifetimes: Lifetimes,
    groups: Option<Groups>,
    head: CompiledHead,
}

pub fn compile(
    plain: &PlainRules,
    interface: &Interface,
    inputs: &[(&str, &Schema)],
    environment: &Environment<'_>,
    report: &dyn Fn(Problem),
) -> Result<Program> {
    let mut program = Program::default();
    let rules = plain.rules.as_slice();
    let names = SymbolTable::declare(plain, inputs, &mut program)?;
    for Rule { head, .. } in rules {
        head.terms().into_iter().try_for_each(|term| heads::target(head, term, &names, &program).map(drop))?;
    }
    let expand =
        |rule: &Rule| branches(&rule.query, &Default::default(), environment, &rule.query.atoms()[0].term.name.span);
    let branches: Vec<_> = rules.iter().map(expand).collect::<Result<_>>()?;
    let owners: Vec<_> = rules.iter().map(|rule| order::owner(rule, &names, &program)).collect::<Result<_>>()?;
    for (index, owner) in
        branches.iter().zip(&owners).flat_map(|(all, owner)| all.iter().map(move |_| owner)).enumerate()
    {
        owner.iter().for_each(|&action| program.actions[action].branches.push(index));
    }
    let derivations = order::derivations(rules, &names, &program)?;
    let longest = vec![0; program.kinds.len()];
    let mut this = Compilation { rules, branches, owners, names, program, environment, longest };
    this.infer(&derivations)?;

    // The first error is the cause; later rules may only lack the fields that it would have given.
    let mut analysed: Vec<Option<Vec<AnalysedAlternative>>> = rules.iter().map(|_| None).collect();
    for rule in derivations
        .into_iter()
        .chain((0..rules.len()).filter(|&rule| this.owners[rule].is_none()))
        .chain(0..rules.len())
        .collect::<Vec<_>>()
    {
        if analysed[rule].is_none() {
            analysed[rule] = Some(this.analyse_rule(rule)?);
        }
    }
    this.name_kinds();
    let ranks = order::ranks(rules, &this.owners, &this.names, &this.program);
    let mut twins = HashMap::new();
    for (rule, alternatives) in analysed.into_iter().flatten().enumerate() {
        let text = this.identity(rule, &alternatives);
        let twin = twins.entry(digest(&text)).and_modify(|twins| *twins += 1).or_insert(0);
        this.plan(alternatives, digest(&format!("{text} {twin}")), ranks[rule])?;
    }
    this.finish(interface)?;
    this.warn(plain, report);
    Ok(this.program)
}

impl<'a> Compilation<'a> {
    /// Lets types flow from the inputs through the heads until none changes. Errors are left for later, when all are known.
    fn infer(&mut self, first: &[usize]) -> Result<()> {
        let mut readers = vec![Vec::new(); self.program.kinds.len()];
        for (index, rule) in self.rules.iter().enumerate() {
            for atom in rule.query.atoms() {
                readers[self.names.kind_of(atom, &self.program)?].push(index);
            }
        }
        let mut is_open = vec![false; self.rules.len()];
        let mut open = VecDeque::new();
        let mut again: Vec<usize> = first.iter().copied().chain(0..self.rules.len()).collect();
        loop {
            open.extend(again.drain(..).filter(|&rule| !std::mem::replace(&mut is_open[rule], true)));
            let Some(index) = open.pop_front() else { return Ok(()) };
            let rule = &self.rules[index];
            is_open[index] = false;
            let result_types = self.result_types(index);
            for branch in &self.branches[index] {
                let width = |atom| {
                    self.names.kind_of(atom, &self.program).map_or(0, |kind| self.program.kinds[kind].columns.len())
                };
                self.environment
                    .spend(PART * branch.atoms.iter().map(width).sum::<usize>(), &rule.head.terms()[0].name.span)?;
                let typed = self.typed(rule, branch, &result_types);
                let changed = typed.and_then(|typed| heads::infer(&rule.head, &typed, &self.names, &mut self.program));
                again.extend(changed.into_iter().flatten().flat_map(|kind| &readers[kind]));
            }
        }
    }

    /// The types of a rule's aggregates, as far as they are known yet.
    fn result_types(&self, rule: usize) -> Vec<Option<Type>> {
        let Some(grouping) = self.rules[rule].query.grouping() else { return Vec::new() };
        let alternatives = &self.branches[rule];
        let typed: Vec<_> = alternatives.iter().flat_map(|branch| self.typed(&self.rules[rule], branch, &[])).collect();
        groups::types(grouping, &typed, alternatives)
    }

    fn typed(
        &self,
        rule: &Rule,
        branch: &logic::Alternative,
        result_types: &[Option<Type>],
    ) -> Result<TypedAlternative<'a>> {
        let mut typed = TypedAlternative::new(branch, &self.names, &self.program, self.environment)?;
        if let Some(grouping) = rule.query.grouping() {
            groups::check_names(rule, grouping, branch)?;
            typed.group(grouping, result_types);
        }
        Ok(typed)
    }

    fn analyse_rule(&mut self, rule: usize) -> Result<Vec<AnalysedAlternative<'a>>> {
        let result_types = self.result_types(rule);
        let alternatives = (0..self.branches[rule].len()).map(|at| self.analyse(rule, at, &result_types));
        let mut alternatives = alternatives.collect::<Result<Vec<_>>>()?;
        if let Some(grouping) = self.rules[rule].query.grouping() {
            let longest = groups::compile(grouping, &mut alternatives, &self.branches[rule])?;
            if let CompiledHead::Derive(kind, _) = alternatives[0].head {
                self.longest[kind] = self.longest[kind].max(longest);
            }
        }
        Ok(alternatives)
    }

    fn analyse(&mut self, rule: usize, at: usize, result_types: &[Option<Type>]) -> Result<AnalysedAlternative<'a>> {
        let head = &self.rules[rule].head;
        let names = &self.names;
        let program = &self.program;
        let mut typed = self.typed(&self.rules[rule], &self.branches[rule][at], result_types)?;
        let longest = |atom: &Atom| names.kind_of(atom, program).map_or(0, |kind| self.longest[kind]);
        let timeline = Timeline::new(&typed.branch, &longest, self.environment)?;
        let compiled = heads::compile(head, &typed, names, program)?;
        let owner = head.owner().and_then(Expr::as_var).and_then(|var| typed.slot(var));
        if let Some(wrong) =
            head.owner().filter(|_| !owner.is_some_and(|slot| typed.vars[slot].ty.is_some_and(Type::is_text)))
        {
            return Err(wrong.error("an action's id is a string"));
        }
        let lifetimes = lifetimes::analyse(&typed, &timeline, owner, program)?;
        for &atom in &lifetimes.revisited {
            let kind = &program.kinds[typed.kinds[atom]];
            if let EventOrigin::Version(state) = kind.origin {
                program.states[state].key.iter().for_each(|&cell| typed.expose(atom, cell, kind.columns[cell].ty));
            }
        }
        if let CompiledHead::Derive(kind, _) = compiled {
            self.longest[kind] = self.longest[kind].max(lifetimes.longest);
        }
        Ok(AnalysedAlternative { typed, timeline, lifetimes, groups: None, head: compiled })
    }

    fn name_kinds(&mut self) {
        for kind in &mut self.program.kinds {
            let column = |Column { name, ty }: &Column| format!(" {name}:{}", ty.map_or("", Type::name));
            let fields: String =
                kind.columns.iter().filter(|_| kind.origin != EventOrigin::Input).map(column).collect();
            kind.digest = digest(&format!("event {}{fields}", kind.name));
        }
        for state in &mut self.program.states {
            state.digest = digest(&format!("state {:x} {:?}", self.program.kinds[state.kind].digest, state.key));
        }
    }

    /// All that the saved events and matches of a rule depend on: its text, its types, and the package's values that it uses.
    fn identity(&self, rule: usize, alternatives: &[AnalysedAlternative<'_>]) -> String {
        let rule = &self.rules[rule];
        let compiler = self.environment.compiler;
        let results = rule.head.terms().into_iter().flat_map(|term| &term.fields).map(|(_, value)| value);
        let names = rule.query.exprs().into_iter().chain(results).flat_map(Expr::parts).filter_map(Expr::as_name);
        let values =
            names.filter_map(|name| compiler.0.variable(&name.split('.').map(String::from).collect::<Vec<_>>()));
        let mut text = values.fold(rule.to_string(), |text, (value, _)| format!("{text} {value}"));
        for AnalysedAlternative { typed, .. } in alternatives {
            let cells = |atom: usize| {
                typed.patterns[atom]
                    .iter()
                    .map(move |(cell, _)| &self.program.kinds[typed.kinds[atom]].columns[*cell].name)
            };
            text.extend((0..typed.kinds.len()).flat_map(cells).map(|name| format!(" {name}")));
            text.extend(typed.vars.iter().map(|var| format!(" {}", var.ty.map_or("", Type::name))));
        }
        text
    }

    fn plan(&mut self, alternatives: Vec<AnalysedAlternative<'_>>, rule: u64, rank: u32) -> Result<()> {
        let events = |one: &AnalysedAlternative<'_>| {
            (0..one.typed.kinds.len()).filter(|&atom| one.typed.branch.atoms[atom].is_awaited()).collect::<Vec<_>>()
        };
        let kinds: Vec<BTreeSet<usize>> = alternatives
            .iter()
            .map(|one| events(one).into_iter().map(|atom| one.typed.kinds[atom]).collect())
            .collect();
        let wait = alternatives.iter().map(|one| one.lifetimes.wait).max().unwrap_or(0);
        for (at, one) in alternatives.into_iter().enumerate() {
            let events = events(&one);
            let digest = digest(&format!("{rule:x} {at}"));
            let AnalysedAlternative { typed, timeline, lifetimes, groups, head } = one;
            let groups = groups.map(|groups| Groups { rule, ..groups });
            self.program.group_memory = self.program.group_memory.max(groups.as_ref().map(|groups| groups.memory));
            let mut read = results(&head);
            read.extend(groups.iter().flat_map(groups::slots));
            let planner = joins::Planner::new(&typed, &timeline, &lifetimes, read, digest, &mut self.program)?;
            let (last_steps, extents) = planner.plan();
            let linger = lifetimes.anchor.and_then(|anchor| anchor.linger);
            for (index, action) in self.program.actions.iter_mut().enumerate().take_while(|_| linger.is_some()) {
                action.linger = action.linger.max(linger.filter(|_| lifetimes.action.is_none_or(|own| own == index)));
            }
            let is_owned = lifetimes.anchor.is_some() && linger.is_none();
            let overlaps = !is_owned && kinds.iter().filter(|other| **other == kinds[at]).count() > 1;
            let (needs, listens) = self.outline(&typed, &lifetimes);
            self.program.positions.insert(digest, self.program.branches.len());
            self.program.branches.push(Branch {
                digest,
                rank,
                atoms: typed.kinds.len(),
                slots: typed.vars.iter().map(|var| var.ty).collect(),
                events,
                anchor: lifetimes.anchor,
                waits: lifetimes.waits,
                last_steps,
                extents,
                overlap: overlaps.then_some((rule, wait)),
                groups,
                head,
                needs,
                listens,
            });
        }
        Ok(())
    }

    /// What a rule needs of its action, and what it listens for outside.
    fn outline(&self, typed: &TypedAlternative<'_>, lifetimes: &Lifetimes) -> (Vec<Precondition>, Vec<String>) {
        let mut needs = Vec::new();
        let mut listens = Vec::new();
        for (index, Atom { term, negated, .. }) in
            typed.branch.atoms.iter().enumerate().filter(|(_, atom)| !atom.is_state)
        {
            match self.program.kinds[typed.kinds[index]].origin {
                _ if lifetimes.lives[index] != Lifetime::Fact => {
                    listens.push(format!("{}{}", if *negated { "no " } else { "" }, term.name))
                }
                _ if *negated || term.get(PROV).is_none() => {}
                EventOrigin::Action(action, phase) => needs
                    .push(Precondition::Step(term.step().unwrap_or(&self.program.actions[action].name).into(), phase)),
                _ => needs.push(Precondition::Mark(
                    term.name.text.clone(),
                    term.get("taken").and_then(|taken| taken.to_string().parse().ok()),
                )),
            }
        }
        (needs, listens)
    }

    fn finish(&mut self, interface: &Interface) -> Result<()> {
        let program = &mut self.program;
        for (output, (name, span)) in interface.outputs.iter().enumerate() {
            let kind = &mut program.kinds[self.names.events[name]];
            let hidden = if matches!(kind.origin, EventOrigin::Action(..)) { TAIL.len() } else { 0 };
            let field = |column: &Column| Field::new(&column.name, column.ty.unwrap_or(Type::String));
            let schema = Schema::new(kind.columns[1..kind.columns.len() - hidden].iter().map(field));
            program.outputs.push(schema.map_err(|problem| problem.at(span))?);
            kind.output = Some(output);
        }
        for index in 0..program.actions.len() {
            let action = &program.actions[index];
            let kind = |kind: usize| format!("{:x}", program.kinds[kind].digest);
            let parts = action.branches.iter().flat_map(|&branch| match &program.branches[branch].head {
                CompiledHead::Start(starts) => starts
                    .iter()
                    .map(|start| format!("{}:{}", start.label, kind(program.actions[start.action].kinds[0])))
                    .collect(),
                CompiledHead::Mark(mark, _) => vec![kind(*mark)],
                _ => Vec::new(),
            });
            let parts = Vec::from_iter(parts.collect::<BTreeSet<String>>()).join(" ");
            let digest = digest(&format!("action {} {parts}", kind(action.kinds[0])));
            program.actions[index].digest = digest;
            program.positions.insert(digest, index);
        }
        program.positions.extend(program.states.iter().map(|state| state.digest).zip(0..));
        let kinds = program.kinds.iter().map(|kind| kind.digest);
        let all = kinds
            .chain(program.branches.iter().map(|branch| branch.digest))
            .chain(program.states.iter().map(|state| state.digest));
        program.digest = digest(&all.map(|part| format!("{part:x}")).collect::<String>());
        Ok(())
    }

    fn warn(&self, plain: &PlainRules, report: &dyn Fn(Problem)) {
        let program = &self.program;
        for syntax::SchemaDeclaration { name, .. } in &plain.actions {
            let rules = &program.actions[self.names.actions[&name.text]].branches;
            if !rules.is_empty()
                && !rules.iter().any(|&branch| matches!(program.branches[branch].head, CompiledHead::End { .. }))
            {
                report(name.error(format!("no rule gives `{name}` an outcome, so it never ends")).as_warning());
            }
        }
        let starts = self.rules.iter().flat_map(|rule| rule.head.terms());
        let written: BTreeSet<(&str, &str)> = starts
            .flat_map(|term| {
                term.fields.iter().filter_map(|(field, _)| Some((term.name.split()?.0, field.text.as_str())))
            })
            .collect();
        for (state, sources) in program.inputs.iter().flat_map(|input| &input.feeds) {
            let schema = &plain.states[*state].schema;
            let from = plain.states[*state].from.iter();
            let is_set =
                |field: &str| written.iter().any(|&(name, given)| name == schema.name.text && field.starts_with(given));
            for (field, _) in schema
                .fields
                .iter()
                .zip(sources)
                .filter(|(field, source)| source.is_none() && !is_set(&field.name.text))
            {
                let from: String = from.clone().map(|from| spelled(&from.text)).collect();
                report(
                    field
                        .name
                        .error(format!(
                            "`{}` is always null: `{from}` has no such field, and no rule sets it",
                            field.name
                        ))
                        .as_warning(),
                );
            }
        }
    }
}

/// The slots that a head reads.
fn results(head: &CompiledHead) -> BTreeSet<usize> {
    let sources: Vec<&Operand> = match head {
        CompiledHead::Derive(_, values) | CompiledHead::Mark(_, values) => values.iter().collect(),
        CompiledHead::End { because, .. } => vec![because],
        CompiledHead::Start(starts) => starts.iter().flat_map(|start| &start.values).collect(),
    };
    let slots = sources.into_iter().flat_map(|source| match source {
        Operand::Slot(slot) => vec![*slot],
        Operand::Constant(_) => Vec::new(),
        Operand::Computed(expr) => {
            expr.slots().iter().filter(|slot| slot.group == VARIABLES).map(|slot| slot.index).collect()
        }
    });
    slots.collect()
}
