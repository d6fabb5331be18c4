//! The declaration of `dtree`, and the check of its two forms.

use super::column::{Column, Listed, MAX_CLASSES, MAX_VALUES};
use super::operator::{Dtree, Layout, Task};
use super::tree::{LeafKind, Settings};
use dsm_runtime::expr::{Ast, Syntax};
use dsm_runtime::tuple::Reader;
use dsm_runtime::{Args, Declaration, Field, Kind, Parameter, Place, Plan, Problem, Schema, Snippet, Type, Value};

/// The numbers of the paper's form, in order.
const NUMBERS: [&str; 4] = ["delta", "tie", "purity", "grace"];
const PAPER_FORM: &str = r#"write `dtree(label: x, features: [a, b], s)`, or `dtree("A" {"X", "Y"}, …, delta, tie, purity, grace, "LABEL" {"X", "Y"}, s)`"#;

pub fn declare() -> Declaration {
    let number = |name, default, help| Parameter::new(name, Kind::Float, help).default(default);
    let leaves = Kind::Word(&["majority", "bayes", "adaptive"]);
    let paper =
        r#"In place of `label:` and `features:`: `"A" {"X", "Y"}, …, delta, tie, purity, grace, "LABEL" {"X", "Y"}`."#;
    Declaration::new("dtree", "Predicts a field with a decision tree, and learns from the tuples that have it.", plan)
        .details(
            "Adds `prediction` and `confidence`, which are null until it has learned from a tuple. Ints and floats are numeric \
             features; strings, IRIs and bools are nominal.",
        )
        .with(Parameter::new("attributes", Kind::Exprs, paper).positional())
        .with(Parameter::new("label", Kind::Names, "The field to predict: an int, string, IRI or bool."))
        .with(Parameter::new("features", Kind::Names, "The fields to predict it from."))
        .with(number("delta", "0.001", "The accepted chance that a leaf splits on the wrong feature."))
        .with(number("tie", "0.05", "A leaf takes the best of near equals once the Hoeffding bound is below this."))
        .with(Parameter::new("grace", Kind::Int, "The labels between a leaf's tries to split.").default("200"))
        .with(number("purity", "1", "A leaf does not split while one class has this share of it."))
        .with(Parameter::new("leaf", leaves, "How a leaf votes.").default("adaptive"))
        .with(Parameter::new("drift", Kind::Bool, "Replaces the parts of the tree whose errors rise."))
        .with(Parameter::new("memory", Kind::Int, "The most bytes for each tree.").default("16777216"))
        .keyed()
        .example("guessed = dtree(label: room, features: [co2], air);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let input = args.input();
    let task = if args.snippets("attributes").is_empty() { named_form(args)? } else { paper_form(args)? };
    let (layout, output) = output(args, &task.label)?;
    let operator = Dtree::new(task, layout, args.key(input)?, Reader::new(input));
    Ok(Plan::operator(operator, [output]).keyed(&["prediction", "confidence"]).named_fields_only())
}

fn named_form(args: &Args<'_>) -> Result<Task, Problem> {
    let input = args.input();
    let column = |index: usize| {
        let Field { name, ty, .. } = input.fields()[index].clone();
        Column { name, index: Some(index), ty, listed: None }
    };
    if let Some(name) = ["label", "features"].into_iter().find(|name| args.snippets(name).is_empty()) {
        return Err(Problem::new(format!("`dtree` needs `{name}:`")).hint(PAPER_FORM));
    }
    let [label_name] = args.snippets("label") else {
        return Err(args.snippets("label")[1].blame(Problem::new("a tree has one label")));
    };
    let label = column(args.field(label_name, input)?);
    if matches!(label.ty, Type::Float | Type::Time | Type::Duration) {
        let problem = Problem::new(format!("a label is a class, so it cannot be {}", label.ty.with_article()));
        return Err(label_name.blame(problem.hint("make an int, string or bool of it in a `map` first")));
    }
    let features: Vec<Column> = args.fields("features", input)?.into_iter().map(column).collect();
    for (feature, snippet) in features.iter().zip(args.snippets("features")) {
        if feature.index == label.index {
            return Err(snippet.blame(Problem::new("the label cannot be a feature too")));
        }
        if matches!(feature.ty, Type::Time | Type::Duration) {
            let problem = Problem::new(format!("a feature cannot be {}", feature.ty.with_article()));
            let hint = "make a number of it in a `map` first, with `hour`, `weekday` or `seconds`";
            return Err(snippet.blame(problem.hint(hint)));
        }
    }
    let (numeric, nominal) = features.into_iter().partition(|feature| feature.ty.is_number());
    Ok(Task { label, numeric, nominal, settings: settings(args, &[])? })
}

fn paper_form(args: &Args<'_>) -> Result<Task, Problem> {
    let all = args.snippets("attributes");
    let is_attribute = |snippet: &&Snippet| matches!(snippet.ast.syntax, Syntax::Object(_));
    let (features, rest) = all.split_at(all.iter().take_while(is_attribute).count());
    let misfit = |at: &Snippet| at.blame(Problem::new("`dtree` has no place for this argument").hint(PAPER_FORM));
    let (features, numbers, label) = match (features, rest) {
        ([features @ .., label], []) if !features.is_empty() => (features, rest, label),
        ([_, ..], [numbers @ .., label]) if numbers.len() == NUMBERS.len() => (features, numbers, label),
        _ => return Err(misfit(rest.first().unwrap_or(&all[0]))),
    };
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
    Ok(Task { label, numeric: Vec::new(), nominal, settings: settings(args, numbers)? })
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

/// `numbers` are those of the paper's form, if it has them.
fn settings(args: &Args<'_>, numbers: &[Snippet]) -> Result<Settings, Problem> {
    let number = |position: usize, wanted: &str, fits: fn(f64) -> bool| {
        let (name, snippet) = (NUMBERS[position], numbers.get(position));
        let value = match snippet {
            Some(snippet) => args.compile(snippet, Some(Type::Float), &mut ())?.eval(&()).as_float(),
            None => args.float(name),
        };
        let problem = Problem::new(format!("`{name}` must be {wanted}"));
        match (value, snippet) {
            (Some(value), _) if fits(value) => Ok(value),
            (None, _) if args.awaits_env() => Ok(1.0),
            (_, Some(snippet)) => Err(snippet.blame(problem)),
            (_, None) => Err(problem.in_parameter(name)),
        }
    };
    Ok(Settings {
        delta: number(0, "above 0 and below 1", |x| x > 0.0 && x < 1.0)?,
        tie: number(1, "from 0 to 1", |x| (0.0..=1.0).contains(&x))?,
        purity: number(2, "above 0 and at most 1", |x| x > 0.0 && x <= 1.0)?,
        grace: number(3, "a whole number from 1 to 1000000000", |x| (1.0..=1e9).contains(&x) && x.fract() == 0.0)?
            as u32,
        leaf: match args.text("leaf") {
            Some("majority") => LeafKind::Majority,
            Some("bayes") => LeafKind::Bayes,
            _ => LeafKind::Adaptive,
        },
        drift: args.flag("drift"),
        memory: args.count("memory", 16_384..=1 << 31)?.unwrap_or(0) as u64,
    })
}

fn output(args: &Args<'_>, label: &Column) -> Result<(Layout, Schema), Problem> {
    let input = args.input();
    let declared: Vec<_> =
        args.declared(0).unwrap_or_default().iter().enumerate().filter(|(_, f)| f.name != "ts").collect();
    let mut layout = Layout { dropped: None, prediction: label.ty, declared: None };
    let mut extra = None;
    if let ([(at, field)], Some(_)) = (declared.as_slice(), &label.listed)
        && field.name != "confidence"
    {
        if !(field.ty == label.ty || field.ty == Type::Int || field.ty.is_text()) {
            let problem = format!("`{}` gets the prediction, so it cannot be {}", field.name, field.ty.with_article());
            return Err(Problem::new(problem)
                .hint("declare it as an int or a string")
                .within(&Place::Declared(0, *at)));
        }
        layout.dropped = input.index_of(&field.name);
        if field.name == "prediction" {
            layout.prediction = field.ty;
        } else {
            (layout.declared, extra) = (Some(field.ty), Some(Field::new(&field.name, field.ty)));
        }
    }
    let kept = (1..input.fields().len()).filter(|&index| Some(index) != layout.dropped);
    let added = [Field::new("prediction", layout.prediction), Field::new("confidence", Type::Float)];
    let schema = Schema::new(kept.map(|index| input.fields()[index].clone()).chain(added).chain(extra));
    Ok((layout, schema.map_err(|problem| problem.hint("rename or drop the input's field with `select`"))?))
}
