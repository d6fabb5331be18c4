//! The fields that conclusions become.

use super::cardinality::single_valued;
use super::engine::FactBase;
use super::layer::Fact;
use super::program::field_of;
use super::rule::{Argument, Pattern, Rule};
use crate::logic::{EvaluationError, Facts, Node, local_name, terms};
use crate::{Ontology, term};
use dsm_runtime::{Args, Field, Problem, Reporter, Schema, Type, Value};

/// How many rules deep a value is followed to tell its type.
const TYPE_DEPTH: usize = 8;

pub struct Conclusion {
    pub field: Field,
    /// `this` or a `$field`.
    subject: Argument,
    property: Node,
    /// Set if the tag says whether the subject is of this class.
    class: Option<Node>,
    /// Its values are strings because nothing tells their type.
    is_untyped: bool,
}

impl Conclusion {
    /// The least comes first. Of the names of one individual, only the least is there.
    pub fn values(&self, fact_base: &mut FactBase<'_>) -> Result<Vec<Node>, EvaluationError> {
        let Some(subject) = fact_base.value(&self.subject, &[]) else { return Ok(Vec::new()) };
        if let Some(class) = &self.class {
            return Ok(vec![Node::Bool(fact_base.holds(&Fact::new(&subject, &self.property, class))?)]);
        }
        let mut all: Vec<Node> =
            fact_base.pairs(Some(&subject), &self.property, None)?.into_iter().map(|(_, value)| value).collect();
        if all.len() <= 1 {
            return Ok(all);
        }
        all.sort_by(Node::order);
        let mut values = Vec::new();
        for value in all {
            let aliases = fact_base.pairs(Some(&value), &terms().same_as, None)?;
            if aliases.iter().all(|(_, alias)| alias.order(&value).is_ge()) {
                values.push(value);
            }
        }
        Ok(values)
    }

    /// What the field holds for these [`values`](Self::values).
    pub fn to_field(&self, values: &[Node], reporter: &Reporter) -> Value<'static> {
        let Field { name, ty, .. } = &self.field;
        let item = ty.item().unwrap_or(*ty);
        let convert = |node: &Node| {
            if self.is_untyped && node.as_float().is_some() {
                reporter.warn("untyped", || term::held_as_text(name));
            }
            node.to_field(item).map(Value::into_owned).unwrap_or_else(|| {
                let value = node.to_text().unwrap_or("an unnamed individual".into());
                reporter.warn("unconverted", || {
                    format!("{value} is not {}, so it is null in `{name}`", item.with_article())
                });
                Value::Null
            })
        };
        if ty.item().is_some() {
            return Value::list(values.iter().map(convert));
        }
        if values.len() > 1 {
            reporter.warn("several values", || {
                format!(
                    "`{name}` has several values, and holds the least; to have all, declare it as `[{item}] {name};`"
                )
            });
        }
        values.first().map(convert).unwrap_or_default()
    }
}

/// A tag for each class and property in a head, or for those that `tags:` names.
pub fn tags(rules: &[Rule], args: &Args<'_>) -> Result<Vec<Conclusion>, Problem> {
    let wanted: Vec<&str> = args.snippets("tags").iter().filter_map(|snippet| snippet.ast.as_name()).collect();
    let ontology = args.resource::<Ontology>();
    let types = Types::new(rules, args.input(), ontology);
    let single = single_valued(rules, args.input(), args.is_given("about"), ontology.map(Facts::of_files))
        .map_err(|fault| Problem::new(fault.to_string()))?;
    let mut tags = Vec::<Conclusion>::new();
    let mut offered = Vec::new();
    for (rule, pattern) in rules.iter().flat_map(|rule| rule.head.iter().map(move |pattern| (rule, pattern))) {
        let Some(mut tag) = tag(pattern, &types) else { continue };
        let name = tag.field.name.clone();
        offered.push(name.clone());
        if args.is_given("tags") && !wanted.contains(&name.as_str()) {
            continue;
        }
        let fault = |message: String, hint: &str| rule.origin.blame(Problem::new(message).hint(hint).at(&pattern.span));
        if args.input().index_of(&name).is_some() {
            let hint = "conclude another name, or list the tags that you want in `tags:`";
            return Err(fault(format!("the tag `{name}` has the name of a field"), hint));
        }
        if let Argument::Field(index) = tag.subject
            && args.input().fields()[index].ty != Type::Iri
        {
            let field = &args.input().fields()[index].name;
            return Err(fault(
                format!("`${field}` is a value, and conclusions are about individuals"),
                "write `this`, or declare the field an `iri`",
            ));
        }
        match tags.iter().find(|known| known.field.name == name) {
            Some(known)
                if (&known.subject, &known.property, &known.class) == (&tag.subject, &tag.property, &tag.class) => {}
            Some(_) => {
                return Err(fault(
                    format!("two different conclusions would both be the tag `{name}`"),
                    "give one another name",
                ));
            }
            None => {
                match args.declared_type(&name) {
                    _ if tag.class.is_some() => {}
                    Some(declared) => {
                        tag.field.ty = declared;
                        tag.is_untyped = false;
                    }
                    None if single.contains(&tag.property) => {}
                    None => tag.field.ty = Type::list(tag.field.ty)?,
                }
                tags.push(tag);
            }
        }
    }
    for snippet in args.snippets("tags") {
        let name = snippet.ast.as_name().unwrap_or_default();
        if !offered.iter().any(|offered| offered == name) {
            return Err(snippet.blame(Problem::unknown("conclusion", name, &offered)));
        }
    }
    // An ontology's rules have no order.
    tags.sort_by(|a, b| a.field.name.cmp(&b.field.name));
    Ok(tags)
}

fn tag(pattern: &Pattern, types: &Types<'_>) -> Option<Conclusion> {
    let subject = match &pattern.subject {
        Argument::Constant(_) => return None,
        Argument::Field(index) => Argument::Field(*index),
        Argument::This | Argument::Variable(_) => Argument::This,
    };
    let class = match &pattern.object {
        Argument::Constant(class) if pattern.property == terms().is_a => Some(class.clone()),
        _ if terms().is_logical(&pattern.property) => return None,
        _ => None,
    };
    let name = match pattern.predicate() {
        Node::Iri(iri) => local_name(iri),
        other => other.as_text()?,
    };
    let ty = if class.is_some() { Some(Type::Bool) } else { types.concluded(&pattern.property) };
    let field = Field::tag(name, ty.unwrap_or(Type::String));
    Some(Conclusion { field, subject, property: pattern.property.clone(), class, is_untyped: ty.is_none() })
}

/// The types of the values that rules conclude, as far as the rules, the input and the store tell.
struct Types<'a> {
    input: &'a Schema,
    /// Those of the store's properties whose values are no text.
    stored: foldhash::HashMap<&'a Node, Type>,
    properties: foldhash::HashMap<&'a Node, Type>,
}

impl<'a> Types<'a> {
    fn new(rules: &'a [Rule], input: &'a Schema, ontology: Option<&Ontology>) -> Self {
        let read: foldhash::HashSet<&Node> =
            rules.iter().flat_map(|rule| &rule.body).map(|atom| &atom.property).collect();
        let stored_type = |property: &'a Node| match property {
            Node::Iri(iri) => Some((property, ontology?.names.value_type(iri).filter(|ty| !ty.is_text())?)),
            _ => None,
        };
        let stored = read.into_iter().filter_map(stored_type).collect();
        let mut types = Self { input, stored, properties: foldhash::HashMap::default() };
        for _ in 0..TYPE_DEPTH {
            let mut found = foldhash::HashMap::default();
            for rule in rules {
                let variables = types.variables(rule);
                for pattern in &rule.head {
                    if let Some(ty) = types.argument(&pattern.object, &variables) {
                        let known = found.entry(&pattern.property).or_insert(ty);
                        *known = known.unify(ty).unwrap_or(Type::String);
                    }
                }
            }
            if found == types.properties {
                break;
            }
            types.properties = found;
        }
        types
    }

    fn concluded(&self, property: &Node) -> Option<Type> {
        self.properties.get(property).copied()
    }

    fn variables(&self, rule: &Rule) -> Vec<Option<Type>> {
        let mut variables = vec![None; rule.variables.len()];
        let note = |variables: &mut [Option<Type>], argument: &Argument, ty: Option<Type>| {
            if let Argument::Variable(index) = argument {
                variables[*index] = variables[*index].or(ty);
            }
        };
        for pattern in rule.patterns() {
            note(&mut variables, &pattern.subject, Some(Type::Iri));
        }
        for Pattern { property, object, .. } in &rule.body {
            let field = field_of(property, self.input).map(|index| self.input.fields()[index].ty);
            // A whole number of the store is a float to built-ins, so that a reload can bring a fraction.
            let stored = self.stored.get(property).copied().filter(|ty| *ty != Type::Int);
            let logical = terms().is_logical(property).then_some(Type::Iri);
            note(&mut variables, object, field.or(logical).or_else(|| self.concluded(property)).or(stored));
        }
        // Built-ins can stand in any order, so each round starts from what the atoms tell.
        let from_atoms = variables.clone();
        for _ in &rule.calls {
            let earlier = std::mem::replace(&mut variables, from_atoms.clone());
            for call in rule.calls.iter().filter(|call| call.builtin.computes()) {
                let operands: Vec<_> =
                    call.arguments[1..].iter().map(|operand| self.argument(operand, &earlier)).collect();
                note(&mut variables, &call.arguments[0], call.builtin.result_type(&operands));
            }
        }
        rule.body.iter().for_each(|atom| note(&mut variables, &atom.object, self.stored.get(&atom.property).copied()));
        variables
    }

    fn argument(&self, argument: &Argument, variables: &[Option<Type>]) -> Option<Type> {
        Some(match argument {
            Argument::Variable(index) => return variables[*index],
            Argument::Field(index) => self.input.fields()[*index].ty,
            Argument::This | Argument::Constant(Node::Iri(_)) => Type::Iri,
            Argument::Constant(Node::Bool(_)) => Type::Bool,
            Argument::Constant(Node::Int(_)) => Type::Int,
            Argument::Constant(Node::Real(_)) => Type::Float,
            Argument::Constant(Node::Time(_)) => Type::Time,
            Argument::Constant(_) => Type::String,
        })
    }
}
