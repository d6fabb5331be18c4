//! Rewrites complex actions into plain rules, joined by provenance ids.
//!
//! Each rule of a complex action `x` starts from `x$initiated`, and finds what else has happened to that instance through `prov`.
//! Besides starts and outcomes it derives marks, such as `x$if-1`, which happen at most once for an instance.

mod constraints;
mod exhaustion;
mod qualify;
mod workflow;

use crate::logic::{Alternative, Environment, PART, UNBOUNDED, branches, needs_first};
use crate::syntax::{
    Atom, Expr, FieldDeclaration, Group, Head, ID, MAX_STATEMENTS, Name, PlainRules, Query, Result, Rule,
    SchemaDeclaration, Statement, Term,
};
use dsm_runtime::Span;
use std::collections::{BTreeSet, HashMap, HashSet};

struct Rewriter<'a> {
    plain: PlainRules,
    environment: &'a Environment<'a>,
    /// The actions and states that have a field `id` of their own.
    with_own_id: HashSet<String>,
    /// The events that `DETECT` rules derive.
    derived: HashSet<String>,
    /// How many reactive rules have had each name.
    reactions: HashMap<String, usize>,
}

pub fn rewrite(statements: &[Statement], environment: &Environment<'_>) -> Result<PlainRules> {
    refuse_recursion(statements)?;
    let own_id = |statement: &Statement| match statement {
        Statement::Action(schema, _) | Statement::State(crate::syntax::StateDeclaration { schema, .. }) => {
            schema.fields.iter().any(|field| field.name.text == "id").then(|| schema.name.text.clone())
        }
        Statement::For(head, _) => head.get("id").map(|_| head.name.text.clone()),
        _ => None,
    };
    let derived = statements.iter().filter_map(|statement| match statement {
        Statement::Plain(Rule { head: head @ Head::Detect(term), .. }) if head.owner().is_none() => {
            Some(term.name.text.clone())
        }
        _ => None,
    });
    let with_own_id = statements.iter().filter_map(own_id).collect();
    let mut rewriter = Rewriter {
        plain: PlainRules::default(),
        environment,
        with_own_id,
        derived: derived.collect(),
        reactions: HashMap::new(),
    };
    for statement in statements {
        match statement {
            Statement::Event(event) => rewriter.plain.events.push(event.clone()),
            Statement::State(state) => rewriter.plain.states.push(state.clone()),
            Statement::Action(action, group) => {
                rewriter.plain.actions.push(action.clone());
                workflow::rewrite(&mut rewriter, &Term::new(&action.name.text, &action.name.span), group, None)?;
            }
            Statement::For(head, group) => rewriter.complex(head, group, None)?,
            Statement::Plain(rule) => rewriter.add(rule.clone())?,
            Statement::React(query, group, span) => rewriter.reaction(query, group, span)?,
        }
    }
    Ok(rewriter.plain)
}

impl Rewriter<'_> {
    fn add(&mut self, mut rule: Rule) -> Result<()> {
        if self.plain.rules.len() == MAX_STATEMENTS {
            return Err(rule.head.terms()[0]
                .name
                .error(format!("a block can make at most {MAX_STATEMENTS} plain rules")));
        }
        self.environment.spend(PART * rule.query.exprs().len(), &rule.head.terms()[0].name.span)?;
        rule.query.atoms_mut().into_iter().for_each(|atom| self.name_id(&mut atom.term));
        if let Head::Detect(term) = &mut rule.head {
            self.name_id(term);
        }
        self.plain.rules.push(rule);
        Ok(())
    }

    /// The most that an event can last, for all that is known before types are.
    fn longest(&self, atom: &Atom) -> i64 {
        if self.derived.contains(&atom.term.name.text) { UNBOUNDED } else { 0 }
    }

    /// Spells out `id` in an event of an action.
    fn name_id(&self, term: &mut Term) {
        if let Some((action, "initiated" | "succeeded" | "failed")) = term.name.split() {
            let state = action.rsplit_once('$').map_or(action, |(state, _)| state);
            if !self.with_own_id.contains(action) && !self.with_own_id.contains(state) {
                term.fields
                    .iter_mut()
                    .filter(|(name, _)| name.text == "id")
                    .for_each(|(name, _)| name.text = ID.into());
            }
        }
    }

    fn complex(&mut self, head: &Term, group: &Group, cause: Option<&str>) -> Result<()> {
        let parameter = |(name, value): &(Name, Expr)| match value.as_var() {
            Some(var) if head.vars().filter(|other| *other == var).count() > 1 => {
                Err(value.error("each parameter needs a variable of its own"))
            }
            Some(_) if !name.text.is_empty() => {
                Ok(FieldDeclaration { name: name.clone(), ty: None, is_identifier: false })
            }
            _ => Err(value.error("a parameter is written `name{var X}`")),
        };
        let fields = head.fields.iter().map(parameter).collect::<Result<_>>()?;
        self.plain.actions.push(SchemaDeclaration { name: head.name.clone(), fields });
        workflow::rewrite(self, head, group, cause)
    }

    /// Gives the action of a reactive rule a name. It comes from the query alone, so it outlives an edit of the action.
    fn reaction(&mut self, query: &Query, group: &Group, span: &Span) -> Result<()> {
        let base = format!("on${:04x}", crate::digest(&query.to_string()) >> 48);
        let twin = *self.reactions.entry(base.clone()).and_modify(|twins| *twins += 1).or_insert(1);
        let name = if twin == 1 { base } else { format!("{base}_{twin}") };
        let cases = branches(query, &Alternative::default(), self.environment, span)?;
        let mut vars = bound_in_all(&cases);
        vars.extend(query.grouping().iter().flat_map(|grouping| &grouping.aggregates).map(|(var, _)| var.text.clone()));
        let head = passing(Term::new(name, span), vars.iter().filter(|var| group.uses(var)));
        self.add(Rule { query: query.clone(), head: Head::Start(vec![(None, head.clone())]) })?;
        self.complex(&head, group, self.instant_of(&cases).filter(|_| query.grouping().is_none()))
    }

    /// The label of an event that is the very instant of each match, and so of the start of its action.
    fn instant_of<'b>(&self, cases: &'b [Alternative]) -> Option<&'b str> {
        let label = |case: &'b Alternative| match case
            .atoms
            .iter()
            .filter(|atom| !case.is_current(atom))
            .collect::<Vec<_>>()[..]
        {
            [only] if only.is_awaited() && self.longest(only) == 0 => {
                only.label.as_ref().map(|label| label.text.as_str())
            }
            _ => None,
        };
        label(cases.first()?).filter(|first| cases.iter().all(|case| label(case) == Some(first)))
    }
}

/// The variables that every match binds.
fn bound_in_all(branches: &[Alternative]) -> BTreeSet<String> {
    let vars = branches.iter().take(1).flat_map(|branch| &branch.atoms).flat_map(|atom| atom.term.vars());
    vars.filter(|var| branches.iter().all(|branch| branch.binds(var))).map(String::from).collect()
}

/// Adds a field for each of these variables.
fn passing<'a>(term: Term, vars: impl IntoIterator<Item = &'a String>) -> Term {
    let span = term.name.span.clone();
    vars.into_iter().fold(term, |term, var| term.with(&format!("v_{var}"), Expr::var(var, &span)))
}

fn refuse_recursion(statements: &[Statement]) -> Result<()> {
    let complex: Vec<(&Name, Vec<&Term>)> =
        statements
            .iter()
            .filter_map(|statement| {
                if let Statement::For(head, group) = statement { Some((&head.name, group.calls())) } else { None }
            })
            .collect();
    let positions: HashMap<&str, usize> =
        complex.iter().zip(0..).map(|((name, _), at)| (name.text.as_str(), at)).collect();
    let position = |call: &&Term| positions.get(call.name.text.as_str()).copied();
    let needs: Vec<Vec<usize>> = complex.iter().map(|(_, calls)| calls.iter().filter_map(position).collect()).collect();
    let Some(cycle) = needs_first(&needs).1 else { return Ok(()) };
    let names: Vec<String> = cycle.iter().chain(&cycle[..1]).map(|&at| complex[at].0.to_string()).collect();
    let closing = complex[cycle[cycle.len() - 1]].1.iter().find(|call| position(call) == Some(cycle[0]));
    let problem =
        closing.map_or(complex[cycle[0]].0, |call| &call.name).error(format!("recursion: {}", names.join(" -> ")));
    Err(problem.hint("write each retry out, as in `IF event: a$failed{} THEN action b: … END`"))
}
