//! What a tree learns, from what: the check of both forms of `dtree`.

use super::column::{Column, Listed, MAX_CLASSES, MAX_VALUES};
use super::file::Header;
use super::settings::{NUMBERS, settings};
use super::tree::Settings;
use dsm_runtime::expr::{Ast, Syntax};
use dsm_runtime::{Args, Field, Problem, Schema, Snippet, Type, Value};

const PAPER_FORM: &str = r#"write `dtree(label: x, features: [a, b], s)`, or `dtree("A" {"X", "Y"}, …, delta, tie, purity, grace, "LABEL" {"X", "Y"}, s)`"#;

pub struct Task {
    pub label: Column,
    pub numeric: Vec<Column>,
    pub nominal: Vec<Column>,
    pub settings: Settings,
}

impl Task {
    /// Whether the label is a number, and not a class.
    pub fn predicts_numbers(&self) -> bool {
        self.label.ty == Type::Float && self.label.listed.is_none()
    }

    /// The label and the nominal features, in the order of a model's dictionaries.
    pub fn named(&self) -> impl Iterator<Item = &Column> {
        std::iter::once(&self.label).chain(&self.nominal)
    }

    /// All that the meaning of a tree depends on.
    pub fn meaning(&self) -> String {
        let numeric: Vec<&String> = self.numeric.iter().map(|column| &column.name).collect();
        let named: Vec<String> = self.named().map(Column::meaning).collect();
        format!("{numeric:?} {named:?} {}", self.settings.drift)
    }
}

fn column(input: &Schema, index: usize) -> Column {
    let Field { name, ty, .. } = input.fields()[index].clone();
    Column { name, index: Some(index), ty, listed: None }
}

/// Refuses a field that is neither a number nor a class.
fn check_type(role: &str, column: &Column, snippet: &Snippet) -> Result<(), Problem> {
    let hint = match column.ty {
        Type::Time | Type::Duration => "make a number of it in a `map` first, with `hour`, `weekday` or `seconds`",
        Type::Bytes | Type::List(_) | Type::Record(_) => "take a number, a string or a bool from it in a `map` first",
        _ => return Ok(()),
    };
    Err(snippet.blame(Problem::new(format!("a {role} cannot be {}", column.ty.with_article())).hint(hint)))
}

pub fn named_form(args: &Args<'_>) -> Result<Task, Problem> {
    let input = args.input();
    if let Some(name) = ["label", "features"].into_iter().find(|name| args.snippets(name).is_empty()) {
        return Err(Problem::new(format!("`dtree` needs `{name}:`")).hint(PAPER_FORM));
    }
    let [label_name] = args.snippets("label") else {
        return Err(args.snippets("label")[1].blame(Problem::new("a tree has one label")));
    };
    let label = column(input, args.field(label_name, input)?);
    check_type("label", &label, label_name)?;
    let features: Vec<Column> = args.fields("features", input)?.into_iter().map(|index| column(input, index)).collect();
    for (feature, snippet) in features.iter().zip(args.snippets("features")) {
        if feature.index == label.index {
            return Err(snippet.blame(Problem::new("the label cannot be a feature too")));
        }
        check_type("feature", feature, snippet)?;
    }
    let (numeric, nominal) = features.into_iter().partition(|feature| feature.ty.is_number());
    let settings = settings(args, &[], label.ty == Type::Float)?;
    Ok(Task { label, numeric, nominal, settings })
}

/// The task of the trees in a file. What the call says of it must agree.
pub fn loaded_form(args: &Args<'_>, header: &Header) -> Result<Task, Problem> {
    let input = args.input();
    let features = || header.numeric.iter().chain(&header.nominal);
    check_names(args, "label", [&header.label].into_iter())?;
    check_names(args, "features", features())?;
    let key = args.key(input)?;
    let is_same_key = |(field, (_, ty)): (&Field, &(String, Type))| is_alike(field.ty, *ty);
    if key.fields().len() != header.key.len() || !key.fields().iter().zip(&header.key).all(is_same_key) {
        let fields: Vec<String> = header.key.iter().map(|(name, ty)| format!("{} {name}", ty.name())).collect();
        let message = match fields.as_slice() {
            [] => "the file has one tree for all tuples, so it takes no `by:`".into(),
            _ => format!("the file has a tree for each `{}`, so it needs such a `by:`", fields.join(", ")),
        };
        return Err(Problem::new(message).in_parameter("load"));
    }
    let find = |(name, ty): &(String, Type), is_numeric: bool| {
        let fail = |message: String| Problem::new(message).in_parameter("load");
        let index = input.index_of(name).ok_or_else(|| fail(format!("the file's trees need the field `{name}`")))?;
        let column = column(input, index);
        if !(is_alike(column.ty, *ty) || is_numeric && column.ty.is_number()) {
            let (found, wanted) = (column.ty.with_article(), ty.with_article());
            return Err(fail(format!("`{name}` is {found} here, but was {wanted} for the file's trees")));
        }
        Ok(column)
    };
    let (name, ty) = header.label.clone();
    let label = match input.index_of(&name) {
        Some(_) => find(&header.label, false)?,
        None => Column { name, index: None, ty, listed: None },
    };
    let numeric = args.all(header.numeric.iter().map(|feature| find(feature, true)))?;
    let nominal = args.all(header.nominal.iter().map(|feature| find(feature, false)))?;
    let mut settings = settings(args, &[], ty == Type::Float)?;
    if args.is_given("drift") && settings.drift != header.drift {
        return Err(Problem::new(format!("the file's trees have `drift: {}`", header.drift)).in_parameter("drift"));
    }
    settings.drift = header.drift;
    if !args.is_given("leaf") {
        settings.leaf = header.leaf;
    }
    if !args.is_given("memory") {
        settings.memory = header.memory;
    }
    Ok(Task { label, numeric, nominal, settings })
}

fn is_alike(one: Type, other: Type) -> bool {
    one == other || one.is_text() && other.is_text()
}

/// If the parameter is given, it must name these fields, in any order.
fn check_names<'a>(
    args: &Args<'_>,
    parameter: &str,
    fields: impl Iterator<Item = &'a (String, Type)>,
) -> Result<(), Problem> {
    let mut given: Vec<&str> = args.snippets(parameter).iter().filter_map(|snippet| snippet.ast.as_name()).collect();
    let mut saved: Vec<&str> = fields.map(|(name, _)| name.as_str()).collect();
    given.sort_unstable();
    saved.sort_unstable();
    if given.is_empty() || given == saved {
        return Ok(());
    }
    Err(Problem::new(format!("the file's trees have `{parameter}: {}`", saved.join(", "))).in_parameter(parameter))
}

pub fn paper_form(args: &Args<'_>) -> Result<Task, Problem> {
    let all = args.snippets("attributes");
    let is_attribute = |snippet: &&Snippet| matches!(snippet.ast.syntax, Syntax::Object(_));
    let (features, rest) = all.split_at(all.iter().take_while(is_attribute).count());
    let misfit = |at: &Snippet| at.blame(Problem::new("`dtree` has no place for this argument").hint(PAPER_FORM));
    let (features, numbers, label) = match (features, rest) {
        ([features @ .., label], []) if !features.is_empty() => (features, rest, label),
        ([_, ..], [numbers @ .., label]) if numbers.len() == NUMBERS.len() => (features, numbers, label),
        _ => return Err(misfit(rest.first().unwrap_or(&all[0]))),
    };
    if let Some(name) = ["save", "load"].into_iter().find(|name| args.is_given(name)) {
        let problem = Problem::new(format!("`{name}` needs `label:` and `features:` in place of listed values"));
        return Err(problem.in_parameter(name));
    }
    let replaced = ["label", "features"].iter().chain(&NUMBERS[..numbers.len()]);
    if let Some(name) = replaced.into_iter().find(|name| args.is_given(name)) {
        return Err(Problem::new(format!("`{name}` is given twice")).in_parameter(name));
    }
    let mut nominal = Vec::<Column>::new();
    for snippet in features.iter().chain([label]) {
        let column = attribute(args, snippet, nominal.len() == features.len())?;
        if nominal.iter().any(|known| known.name == column.name) {
            return Err(snippet.blame(Problem::new("this attribute is named twice")));
        }
        nominal.push(column);
    }
    let label = nominal.remove(features.len());
    Ok(Task { label, numeric: Vec::new(), nominal, settings: settings(args, numbers, false)? })
}

/// `{"NAME": ["X", "Y"]}`, which is what mDSL makes of `"NAME" {"X", "Y"}`.
fn attribute(args: &Args<'_>, snippet: &Snippet, is_label: bool) -> Result<Column, Problem> {
    let fail = |message: String| snippet.blame(Problem::new(message));
    let malformed = || fail(r#"expected a name and its values in quotes, as in `"DOOR" {"OPEN", "SHUT"}`"#.into());
    let Syntax::Object(members) = &snippet.ast.syntax else { return Err(malformed()) };
    let [(name, Ast { syntax: Syntax::List(items), .. })] = members.as_slice() else { return Err(malformed()) };
    let word = |item: &Ast| match &item.syntax {
        Syntax::Literal(Value::Text(word)) => Ok(word.to_string()),
        _ => Err(malformed()),
    };
    let words: Vec<String> = items.iter().map(word).collect::<Result<_, _>>()?;
    let most = if is_label { MAX_CLASSES } else { MAX_VALUES };
    if !(2..=most).contains(&words.len()) {
        return Err(fail(format!("`{name}` must have from 2 to {most} values")));
    }
    if let Some(at) = (1..words.len()).find(|&at| words[..at].contains(&words[at])) {
        return Err(fail(format!("the value {:?} is listed twice", words[at])));
    }
    let input = args.input();
    let index = input.index_of(name).or_else(|| input.names().position(|known| known.eq_ignore_ascii_case(name)));
    if index.is_none() {
        let outcome = if is_label { "the tree learns nothing" } else { "it counts as missing" };
        let mut problem = Problem::unknown("field", name, input.names());
        problem.message = format!("the stream has no field `{name}`, so {outcome}");
        args.report(snippet.blame(problem).as_warning());
    }
    let Field { name, ty, .. } = index.map_or_else(|| Field::new(name, Type::String), |at| input.fields()[at].clone());
    // Its words number its values, so the model does not depend on the field's type, or on its being there.
    let unfit = || fail(format!("`{name}` is {}, which cannot tell these values apart", ty.with_article()));
    let listed = Some(Listed::new(words, ty).ok_or_else(unfit)?);
    Ok(Column { name, index, ty, listed })
}
