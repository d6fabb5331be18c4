//! The declaration of `dtree`, and its plan.

use super::file::Loaded;
use super::label::{Layout, Predictor};
use super::operator::Dtree;
use super::saver::Saver;
use super::task::{Task, loaded_form, named_form, paper_form};
use super::tree::{ClassLeaf, NumberLeaf};
use dsm_runtime::simulation::StandIn;
use dsm_runtime::{Args, Declaration, Field, Kind, Parameter, Place, Plan, Problem, Schema, Type};
use std::path::Path;

pub fn declare() -> Declaration {
    let number = |name, default, help| Parameter::new(name, Kind::Float, help).default(default);
    let leaves = Kind::Word(&["majority", "bayes", "mean", "linear", "adaptive"]);
    let paper =
        r#"In place of `label:` and `features:`: `"A" {"X", "Y"}, …, delta, tie, purity, grace, "LABEL" {"X", "Y"}`."#;
    Declaration::new("dtree", "Predicts a field with a decision tree, and learns from the tuples that have it.", plan)
        .details(include_str!("help.md"))
        .with(Parameter::new("attributes", Kind::Exprs, paper).positional())
        .with(Parameter::new(
            "label",
            Kind::Names,
            "The field to predict. A float is a number; an int, string, IRI or bool is a class.",
        ))
        .with(Parameter::new("features", Kind::Names, "The fields to predict it from."))
        .with(number("delta", "0.001", "The accepted chance that a leaf splits on the wrong feature."))
        .with(number("tie", "0.05", "A leaf takes the best of near equals once the Hoeffding bound is below this."))
        .with(Parameter::new("grace", Kind::Int, "The labels between a leaf's tries to split.").default("200"))
        .with(number("purity", "1", "A leaf does not split while one class has this share of it."))
        .with(Parameter::new("leaf", leaves, "How a leaf predicts.").default("adaptive"))
        .with(Parameter::new("drift", Kind::Bool, "Replaces the parts of the tree whose errors rise."))
        .with(Parameter::new("memory", Kind::Int, "The most bytes for each tree.").default("16777216"))
        .with(Parameter::new("save", Kind::Path, "A file to write the trees to: at the end, and hourly in a live run."))
        .with(Parameter::new(
            "load",
            Kind::Path,
            "A file of saved trees to start from. It names the label and the features.",
        ))
        .with(Parameter::new("frozen", Kind::Bool, "Learns nothing, and uses labels only to score its predictions."))
        .keyed()
        // Version 2 may add the checksum of a loaded file, and has rows for numbers.
        .state_version(2, |_, _, bytes| Ok(bytes.into()))
        .stand_in(stand_in)
        .example("guessed = dtree(label: room, features: [co2], air);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    plan_saving_to(args, args.text("save").map(Path::new))
}

/// A test writes no file.
fn stand_in(args: &Args<'_>) -> Result<StandIn, Problem> {
    Ok(StandIn::Operator(Box::new(plan_saving_to(args, None)?)))
}

fn plan_saving_to(args: &Args<'_>, file: Option<&Path>) -> Result<Plan, Problem> {
    let loaded = load(args)?;
    let task = match &loaded {
        _ if !args.snippets("attributes").is_empty() => paper_form(args)?,
        Some(loaded) => loaded_form(args, &loaded.header)?,
        None => named_form(args)?,
    };
    let meaning = task.meaning();
    let plan = if task.predicts_numbers() {
        plan_for::<NumberLeaf>(args, task, loaded, file)?.keyed(&["prediction", "deviation"])
    } else {
        plan_for::<ClassLeaf>(args, task, loaded, file)?.keyed(&["prediction", "confidence"])
    };
    let plan = plan.named_fields_only().adapts_if_same(meaning);
    Ok(match file {
        Some(file) => plan.replaces(file.into()).unpartitioned("each partition would save its trees to the same file"),
        None => plan,
    })
}

/// Whether it goes on from the file that it saves to.
fn continues_file(args: &Args<'_>) -> bool {
    args.text("load").is_some_and(|load| args.text("save") == Some(load))
}

fn load(args: &Args<'_>) -> Result<Option<Loaded>, Problem> {
    let Some(path) = args.text("load").map(Path::new) else { return Ok(None) };
    if continues_file(args) && !path.exists() {
        return Ok(None);
    }
    let mut loaded = Loaded::read(path).map_err(|error| Problem::new(error.to_string()).in_parameter("load"))?;
    if continues_file(args) {
        loaded.checksum = None;
    } else {
        args.reads_file(path);
        args.depends_on(format!("{:?}", loaded.checksum));
    }
    Ok(Some(loaded))
}

fn plan_for<L: Predictor>(
    args: &Args<'_>,
    task: Task,
    loaded: Option<Loaded>,
    file: Option<&Path>,
) -> Result<Plan, Problem> {
    let input = args.input();
    let key = args.key(input)?;
    let (layout, output) = output(args, &task)?;
    if loaded.as_ref().is_some_and(|loaded| !loaded.is_readable::<L>()) {
        return Err(Problem::new("the trees in this file are damaged").in_parameter("load"));
    }
    let saver = file.map(|file| Saver::new(file, continues_file(args)));
    let operator = Dtree::<L>::new(task, layout, key, input).with_files(loaded, saver).frozen(args.flag("frozen"));
    Ok(Plan::operator(operator, [output]))
}

fn output(args: &Args<'_>, task: &Task) -> Result<(Layout, Schema), Problem> {
    let input = args.input();
    let label = &task.label;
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
    let quality = if task.predicts_numbers() { "deviation" } else { "confidence" };
    let added = [Field::new("prediction", layout.prediction), Field::new(quality, Type::Float)];
    let schema = Schema::new(kept.map(|index| input.fields()[index].clone()).chain(added).chain(extra));
    Ok((layout, schema.map_err(|problem| problem.hint("rename or drop the input's field with `select`"))?))
}
