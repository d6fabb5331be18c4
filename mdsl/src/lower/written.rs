//! Source text, as the network must have it.
//!
//! As a rule that is the text itself. In a definition, parameters give way to their arguments. Text that is read in another
//! package than its own has its variables and functions qualified. No name changes its meaning by either.

use super::{Key, Lowering, Scope};
use crate::origins::{Change, Origin};
use crate::source::{Site, Sources};
use crate::syntax::{Token, tokens};
use dsm_runtime::Problem;
use dsm_runtime::expr::{BUILT_IN, quote_name};
use std::cell::Cell;
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

/// The most bytes that definitions and stream types can expand to.
const MAX_EXPANSION: usize = 8 << 20;

/// What has been expanded so far.
#[derive(Default)]
pub(super) struct Budget {
    spent: Cell<usize>,
    ran_out_at: Cell<Option<Site>>,
}

impl Budget {
    /// Gives whether there was enough left.
    pub fn spend(&self, bytes: usize, site: Site) -> bool {
        self.spent.set(self.spent.get().saturating_add(bytes));
        if self.spent.get() > MAX_EXPANSION && self.ran_out_at.get().is_none() {
            self.ran_out_at.set(Some(site));
        }
        self.ran_out_at.get().is_none()
    }

    pub fn overrun(&self) -> Option<(Site, Problem)> {
        let message =
            format!("the program's operators and stream types expand to more than {} MiB", MAX_EXPANSION >> 20);
        Some((self.ran_out_at.get()?, Problem::new(message)))
    }
}

pub(super) struct Written {
    pub text: String,
    pub origin: Origin,
}

/// Other text for a part of the source.
pub(super) struct Edit {
    site: Site,
    text: String,
    /// The argument that the text is, and where in the text it starts.
    argument: Option<(usize, Arc<Origin>)>,
}

impl Edit {
    pub fn new(site: Site, text: String) -> Self {
        Self { site, text, argument: None }
    }
}

/// A name that a lambda gives.
struct Local<'t> {
    name: &'t str,
    /// Its new name, if an argument has the old one.
    renamed: Option<String>,
    /// How many brackets are open around its lambda.
    depth: usize,
}

pub(super) struct Writer<'w> {
    pub sources: &'w Sources,
    pub scope: &'w Scope<'w>,
    variables: &'w BTreeSet<Key>,
    functions: &'w BTreeSet<Key>,
    budget: &'w Budget,
}

impl Lowering<'_> {
    pub(super) fn writer<'w>(&'w self, scope: &'w Scope<'w>) -> Writer<'w> {
        Writer {
            sources: self.sources,
            scope,
            variables: &self.variables,
            functions: &self.functions,
            budget: &self.budget,
        }
    }
}

/// Where the names of the lambda that starts here stand among the tokens, if one does.
pub fn lambda_head(tokens: &[Token<'_>]) -> Option<Vec<usize>> {
    let text = |at: usize| tokens.get(at).map_or("", |token| token.text);
    if tokens[0].name().is_some() {
        return (text(1) == "=>").then(|| vec![0]);
    }
    let count = tokens[1..].iter().take_while(|token| token.name().is_some() || token.text == ",").count();
    (text(0) == "(" && text(count + 1) == ")" && text(count + 2) == "=>").then(|| (1..=count).step_by(2).collect())
}

impl Writer<'_> {
    /// An expression, or a body that is made of them.
    pub fn expression(&self, site: Site) -> Written {
        self.splice(site, self.edits(site, &[]))
    }

    /// The text at a site with these edits, which are in order.
    pub fn splice(&self, site: Site, edits: Vec<Edit>) -> Written {
        let mut text = String::new();
        let mut changes = Vec::new();
        let mut at = site.start;
        for edit in edits {
            text += self.sources.text(Site { start: at, end: edit.site.start, ..site });
            changes.push(Change {
                site: edit.site,
                span: text.len()..text.len() + edit.text.len(),
                argument: edit.argument,
            });
            text += &edit.text;
            at = edit.site.end;
        }
        text += self.sources.text(Site { start: at, ..site });
        Written { text, origin: Origin { changes: Some(changes), ..self.scope.origin(site) } }
    }

    /// What must change in an expression or a body. It goes by tokens, since only its operator knows the syntax of a body.
    /// `fields` are known to hide any variable.
    pub fn edits(&self, site: Site, fields: &[&str]) -> Vec<Edit> {
        if self.scope.instance.is_none() && self.scope.package == self.scope.unit.package {
            return Vec::new();
        }
        let tokens: Vec<Token<'_>> = tokens(self.sources.text(site)).collect();
        let text = |at: usize| tokens.get(at).map_or("", |token| token.text);
        let mut edits = Vec::new();
        let mut locals = Vec::<Local<'_>>::new();
        let mut depth = 0;
        for (at, token) in tokens.iter().enumerate() {
            for offset in lambda_head(&tokens[at..]).into_iter().flatten() {
                let name = tokens[at + offset].name().unwrap_or_default();
                locals.push(Local { name, renamed: self.rename(name, &tokens), depth });
            }
            match token.text {
                "(" | "[" | "{" => depth += 1,
                ")" | "]" | "}" => {
                    locals.retain(|local| local.depth < depth);
                    depth = depth.saturating_sub(1);
                }
                "," | ";" => locals.retain(|local| local.depth < depth),
                _ => {}
            }
            let Some(name) = token.name() else { continue };
            let before = text(at.wrapping_sub(1));
            let after = text(at + 1);
            // As in the step `not b for 2 * span: …`.
            let ends_duration = matches!(before, "for" | "+" | "-" | "*" | "/");
            // A member, a label, a field that is being defined, or a state.
            if matches!(before, "." | "->") || matches!(after, "=" | "->") || after == ":" && !ends_duration {
                continue;
            }
            let site = site.part(&token.span);
            let edit = match locals.iter().rfind(|local| local.name == name) {
                _ if after == "(" => self.function(name).map(|text| Edit::new(site, text)),
                Some(local) => local.renamed.clone().map(|text| Edit::new(site, text)),
                None if fields.contains(&name) => None,
                None => self.value(name, site, tokens.len() == 1),
            };
            match edit {
                Some(edit) if self.budget.spend(edit.text.len(), site) => edits.push(edit),
                Some(_) => break,
                None => {}
            }
        }
        edits
    }

    /// Another name for a lambda's parameter, if it would capture a name in an argument.
    fn rename(&self, name: &str, around: &[Token<'_>]) -> Option<String> {
        let bindings = self.scope.instance.iter().flat_map(|instance| instance.bindings.values());
        let arguments: Vec<&str> = bindings.filter(|it| it.origin.is_some()).map(|it| it.text.as_str()).collect();
        let is_in_argument =
            |name: &str| arguments.iter().flat_map(|argument| tokens(argument)).any(|token| token.text.contains(name));
        if !is_in_argument(name) && name != self.scope.unit.package {
            return None;
        }
        let taken: HashSet<&str> = around.iter().filter_map(Token::name).collect();
        let fresh =
            (1..).map(|number| format!("{name}_{number}")).find(|new| !is_in_argument(new) && !taken.contains(&**new));
        fresh.map(|name| quote_name(&name).into_owned())
    }

    /// The qualified name of something that the text's own package has, if the text is read in another.
    fn qualify(&self, name: &str, among: &BTreeSet<Key>) -> Option<String> {
        let own = &self.scope.unit.package;
        let is_needed = own != self.scope.package && among.contains(&(own.clone(), name.into()));
        is_needed.then(|| format!("{}.{}", quote_name(own), quote_name(name)))
    }

    fn function(&self, name: &str) -> Option<String> {
        let is_hidden = self.scope.unit.package != self.scope.package
            && self.functions.contains(&(self.scope.package.into(), name.into()));
        self.qualify(name, self.functions).or_else(|| is_hidden.then(|| format!("{BUILT_IN}.{}", quote_name(name))))
    }

    fn value(&self, name: &str, site: Site, is_alone: bool) -> Option<Edit> {
        let Some(binding) = self.scope.binding(name) else {
            return self.qualify(name, self.variables).map(|text| Edit::new(site, text));
        };
        let needs_brackets = binding.is_compound && !is_alone;
        let text = if needs_brackets { format!("({})", binding.text) } else { binding.text.clone() };
        Some(Edit { site, text, argument: binding.origin.clone().map(|origin| (usize::from(needs_brackets), origin)) })
    }
}
