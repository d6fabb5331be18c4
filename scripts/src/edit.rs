//! The edits of a network. Each either succeeds or leaves the network as it was.

use dsm_runtime::{Catalogue, Input, MAX_OPERATORS, Network, OperatorSpec, Param, Problem};

type Edited<T = ()> = Result<T, Problem>;

/// An operator, or one of its outputs.
#[derive(Clone, Debug)]
pub struct Handle {
    pub name: String,
    /// From 0. Without it, a new link starts at the first output, and an old one may start at any.
    pub output: Option<usize>,
}

impl Handle {
    fn feeds(&self, input: &Input) -> bool {
        input.from == self.name && self.output.is_none_or(|output| output == input.output)
    }

    fn as_input(&self) -> Input {
        Input { from: self.name.clone(), output: self.output.unwrap_or(0), queue: None }
    }
}

/// A change to an operator's parameters or declared fields.
pub enum OperatorEdit {
    Parameter(String, Param),
    /// Back to its default.
    Unset(String),
    /// The fields of this output.
    Fields(usize, Vec<String>),
}

/// The position of an operator.
pub fn find(network: &Network, name: &str) -> Edited<usize> {
    let names = || network.operators.iter().map(|spec| &spec.name);
    names().position(|known| known == name).ok_or_else(|| Problem::unknown("operator", name, names()))
}

pub fn add(network: &mut Network, catalogue: &Catalogue, spec: OperatorSpec, settings: Vec<OperatorEdit>) -> Edited {
    if spec.name.is_empty() || spec.name.contains(char::is_control) {
        return Err(Problem::new(format!("{:?} cannot be the name of an operator", spec.name)));
    }
    if network.operator(&spec.name).is_some() {
        return Err(Problem::new(format!("there is already an operator named `{}`", spec.name)));
    }
    // This stops a loop that runs away, which would never reach the checker.
    if network.operators.len() == MAX_OPERATORS {
        return Err(Problem::new(format!("a network can have at most {MAX_OPERATORS} operators")));
    }
    network.operators.push(configured(spec, catalogue, settings)?);
    Ok(())
}

pub fn set(network: &mut Network, catalogue: &Catalogue, name: &str, settings: Vec<OperatorEdit>) -> Edited {
    let at = find(network, name)?;
    network.operators[at] = configured(network.operators[at].clone(), catalogue, settings)?;
    Ok(())
}

fn configured(mut spec: OperatorSpec, catalogue: &Catalogue, settings: Vec<OperatorEdit>) -> Edited<OperatorSpec> {
    let declaration = catalogue.find(&spec.kind)?;
    let unknown = |name: &str| {
        let known = declaration.parameters.iter().map(|parameter| parameter.name.as_str());
        let mut problem = Problem::unknown("option", name, known.chain(["schema"]));
        problem.message = format!("`{}` has no option `{name}`", declaration.name);
        Err(problem)
    };
    for setting in settings {
        match setting {
            OperatorEdit::Fields(output, fields) => drop(spec.declared.insert(output, fields)),
            OperatorEdit::Parameter(name, param) => match declaration.parameter(&name) {
                Some(parameter) if matches!(param, Param::List(_)) && !parameter.kind.is_list() => {
                    return Err(Problem::new(format!("`{name}` takes one value, not a list")));
                }
                Some(_) => drop(spec.params.insert(name, param)),
                None if name == "schema" => drop(spec.declared.insert(0, fields(param)?)),
                None => return unknown(&name),
            },
            OperatorEdit::Unset(name) if declaration.parameter(&name).is_some() => drop(spec.params.remove(&name)),
            OperatorEdit::Unset(name) if name == "schema" => drop(spec.declared.remove(&0)),
            OperatorEdit::Unset(name) => return unknown(&name),
        }
    }
    Ok(spec)
}

/// The text of each field of a schema.
pub fn fields(schema: Param) -> Edited<Vec<String>> {
    let items = if let Param::List(items) = schema { items } else { vec![schema] };
    let text = |item| match item {
        Param::Text(text) => Ok(text),
        _ => Err(Problem::new("a schema is a list of strings").hint(r#"write it as { "time ts", "float co2" }"#)),
    };
    items.into_iter().map(text).collect()
}

/// Adds an input after those that `to` has.
pub fn link(network: &mut Network, catalogue: &Catalogue, from: &Handle, to: &str) -> Edited {
    find(network, &from.name)?;
    let at = find(network, to)?;
    let spec = &mut network.operators[at];
    match *catalogue.find(&spec.kind)?.inputs.end() {
        0 => Err(Problem::new(format!("`{to}` takes no input")).hint("a link goes from the producer to the consumer")),
        most if spec.inputs.len() >= most => {
            Err(Problem::new(format!("`{to}` has all the inputs that it can take")).hint("merge streams with `join`"))
        }
        _ => {
            spec.inputs.push(from.as_input());
            Ok(())
        }
    }
}

/// The position of `to`, which `from` must feed.
fn linked(network: &Network, from: &Handle, to: &str) -> Edited<usize> {
    find(network, &from.name)?;
    let at = find(network, to)?;
    let is_linked = network.operators[at].inputs.iter().any(|input| from.feeds(input));
    if is_linked { Ok(at) } else { Err(Problem::new(format!("`{}` is not linked to `{to}`", from.name))) }
}

pub fn unlink(network: &mut Network, from: &Handle, to: &str) -> Edited {
    let at = linked(network, from, to)?;
    network.operators[at].inputs.retain(|input| !from.feeds(input));
    Ok(())
}

/// Puts a queue on a link, making the link if there is none; or, without a capacity, takes the queue away.
pub fn queue(network: &mut Network, catalogue: &Catalogue, from: &Handle, to: &str, capacity: Option<usize>) -> Edited {
    if capacity.is_some() && linked(network, from, to).is_err() {
        link(network, catalogue, from, to)?;
    }
    let at = linked(network, from, to)?;
    network.operators[at].inputs.iter_mut().filter(|input| from.feeds(input)).for_each(|input| input.queue = capacity);
    Ok(())
}

/// Puts an operator on a link. The consumer's inputs keep their order, and a queue stays before the consumer.
pub fn insert(network: &mut Network, catalogue: &Catalogue, new: &Handle, from: &Handle, to: &str) -> Edited {
    let at = linked(network, from, to)?;
    if new.name == from.name || new.name == to {
        return Err(Problem::new(format!("`{}` cannot be inserted next to itself", new.name)));
    }
    let mut outputs = network.operators[at].inputs.iter().filter(|input| from.feeds(input)).map(|input| input.output);
    let from = Handle { name: from.name.clone(), output: outputs.next() };
    if outputs.any(|other| Some(other) != from.output) {
        let problem = Problem::new(format!("several outputs of `{}` feed `{to}`", from.name));
        return Err(problem.hint("choose one with `op:output(n)`"));
    }
    link(network, catalogue, &from, &new.name)?;
    for input in network.operators[at].inputs.iter_mut().filter(|input| from.feeds(input)) {
        *input = Input { queue: input.queue, ..new.as_input() };
    }
    Ok(())
}

/// Takes an operator out, and gives its consumers its inputs in its place.
pub fn remove(network: &mut Network, name: &str) -> Edited {
    let removed = network.operators.remove(find(network, name)?);
    let bypass = |input: Input| {
        if input.from != name {
            return vec![input];
        }
        let upstream = removed.inputs.iter().filter(|upstream| upstream.from != name);
        upstream.map(|upstream| Input { queue: input.queue.or(upstream.queue), ..upstream.clone() }).collect()
    };
    for spec in &mut network.operators {
        spec.inputs = std::mem::take(&mut spec.inputs).into_iter().flat_map(bypass).collect();
    }
    Ok(())
}
