//! Holds a query's clauses to its streams and the ontology.

use super::model::{Event, Name, Query, Size, Stream, Window, as_aggregate, parts};
use super::parse::{self, Clauses};
use super::patterns::Pattern;
use super::text::{Kind, Text};
use super::{Outcome, range, split, types};
use dsm_runtime::expr::{Ast, BinaryOp, Calendar, Compiler, Length, Syntax};
use dsm_runtime::rdf::Vocabulary;
use dsm_runtime::{Problem, Span, Type};
use std::collections::{BTreeMap, BTreeSet};

/// The most event variables, and the most patterns.
const MAX_EVENTS: usize = 16;
const MAX_PATTERNS: usize = 64;

/// What a query's names can mean.
pub struct Setting<'a> {
    /// One for each entry of `FROM`.
    pub streams: Vec<Stream>,
    pub ontology: Option<&'a dyn Vocabulary>,
    pub compiler: Compiler<'a>,
    pub is_utc: bool,
    pub now: i64,
    /// It stands in a file, and so is compiled again at each start and reload.
    pub is_statement: bool,
}

/// Gives the query, and its warnings.
pub fn resolve<'a>(text: &'a Text, clauses: &'a Clauses, setting: &Setting<'_>) -> Outcome<(Query<'a>, Vec<Problem>)> {
    if let Some(extra) = clauses.patterns.get(MAX_PATTERNS) {
        return Err(
            Problem::new(format!("a query can have at most {MAX_PATTERNS} triple patterns")).at(&extra.spans[2])
        );
    }
    let mut query = Query {
        text,
        events: events(text, clauses, setting)?,
        patterns: &clauses.patterns,
        variables: BTreeMap::new(),
        columns: Vec::new(),
        conditions: clauses.condition.iter().flat_map(conjuncts).collect(),
        keys: clauses.group.clone(),
        is_aggregate: written(clauses).any(|ast| as_aggregate(ast).is_some()),
        has_aliases: setting.ontology.is_some_and(|ontology| ontology.has_aliases()),
        window: clauses.window.as_ref().map(|given| window(text, given, setting)).transpose()?,
        range: clauses.range.as_ref().map(|given| range::ends(given, setting)).transpose()?,
    };
    for ast in written(clauses) {
        if let Some(Name::Attribute(event, attribute)) = Name::of(ast)
            && let Some(event) = query.position(event)
        {
            find_attribute(&mut query.events[event], attribute, setting.ontology)
                .map_err(|problem| problem.at(&ast.span))?;
        }
    }
    columns(&mut query, clauses)?;
    let fields = query.events.iter().flat_map(|event| &event.streams).flat_map(|stream| stream.schema.names());
    let attributes = query.events.iter().flat_map(|event| event.attributes.keys()).cloned();
    let mut taken: BTreeSet<String> = fields.map(String::from).chain(attributes).collect();
    taken.extend(["start", "end"].map(String::from));
    let hidden = written(clauses).find(|ast| ast.as_name().is_some_and(|name| taken.contains(name)));
    taken.extend(setting.compiler.0.names());
    split::share_patterns(&mut query, setting.ontology, &taken)?;
    types::check(&query, setting.compiler)?;
    if let Some(ast) = hidden {
        return Err(Problem::new("a field has the name of this variable").hint("rename the variable").at(&ast.span));
    }
    check_shape(&query, clauses)?;
    let expiry = clauses.range.as_ref().and_then(|given| range::expiry(given, setting));
    let warnings = surprising_order(&query, clauses).into_iter().chain(expiry).collect();
    Ok((query, warnings))
}

/// Every part of every expression.
fn written(clauses: &Clauses) -> impl Iterator<Item = &Ast> {
    let selected = clauses.select.iter().filter_map(|item| item.value.as_ref());
    selected.chain(&clauses.condition).chain(&clauses.group).flat_map(parts)
}

fn conjuncts(ast: &Ast) -> Vec<Ast> {
    match &ast.syntax {
        Syntax::Binary(BinaryOp::And, left, right) => [conjuncts(left), conjuncts(right)].concat(),
        _ => vec![ast.clone()],
    }
}

fn events(text: &Text, clauses: &Clauses, setting: &Setting<'_>) -> Outcome<Vec<Event>> {
    let streams_of = |event: Option<&str>| -> Vec<Stream> {
        let own = clauses
            .from
            .iter()
            .zip(&setting.streams)
            .filter(|(from, _)| from.event.as_ref().map(|token| &*token.value) == event);
        own.map(|(_, stream)| stream.clone()).collect()
    };
    let common = streams_of(None);
    let mut found: BTreeSet<&str> =
        clauses.from.iter().flat_map(|from| &from.event).chain(&clauses.seq).map(|token| &*token.value).collect();
    let in_patterns =
        |name: &str| clauses.patterns.iter().any(|pattern| pattern.variables().any(|other| other == name));
    let is_value = |name: &str| clauses.patterns.iter().any(|pattern| pattern.terms[2].variable() == Some(name));
    for name in written(clauses).filter_map(Name::of) {
        match name {
            Name::Attribute(event, _) => found.insert(event),
            Name::Variable(event) => !common.is_empty() && !in_patterns(event) && found.insert(event),
        };
    }
    for pattern in &clauses.patterns {
        let is_annotated = |property| common.iter().any(|stream| stream.mappings.contains_key(property));
        found.extend(
            pattern.terms[0]
                .variable()
                .filter(|name| !is_value(name) && pattern.terms[1].iri().is_some_and(is_annotated)),
        );
    }
    if found.is_empty() {
        let is_inferred = |pattern: &&Pattern| {
            common
                .iter()
                .any(|stream| split::sources(stream, pattern, setting.ontology).is_some_and(|all| !all.is_empty()))
        };
        let mut subjects =
            clauses.patterns.iter().filter(is_inferred).filter_map(|pattern| pattern.terms[0].variable());
        found.extend(subjects.find(|name| !is_value(name)));
    }
    let mentions = text.tokens.iter().filter(|token| token.kind == Kind::Variable && found.contains(&*token.value));
    let mut events = Vec::<Event>::new();
    let event = |name: &str, streams| Event {
        name: name.into(),
        streams,
        attributes: BTreeMap::from([("ts".into(), Type::Time)]),
        patterns: BTreeSet::new(),
        variables: BTreeSet::new(),
    };
    for (at, token) in clauses.seq.iter().chain(mentions).enumerate() {
        let name = &token.value;
        let is_listed = at < clauses.seq.len();
        let own = Some(streams_of(Some(name))).filter(|own| !own.is_empty()).unwrap_or_else(|| common.clone());
        let problem = match events.iter().any(|event| event.name == *name) {
            true if is_listed => Problem::new(format!("`?{name}` is in `SEQ` twice")),
            true => continue,
            false if own.is_empty() => {
                let declared =
                    clauses.from.iter().flat_map(|from| &from.event).map(|token| format!("?{}", token.value));
                Problem::unknown("event variable", &format!("?{name}"), declared.collect::<BTreeSet<_>>())
            }
            false if !is_listed && !clauses.seq.is_empty() => Problem::new(format!("`SEQ` lacks the event `?{name}`")),
            false if events.len() == MAX_EVENTS => {
                Problem::new(format!("a sequence can have at most {MAX_EVENTS} events"))
            }
            false => {
                events.push(event(name, own));
                continue;
            }
        };
        return Err(problem.at(&token.span));
    }
    if events.is_empty() {
        let unused = (1..).map(|count| "e".repeat(count)).find(|name| !in_patterns(name)).unwrap_or_default();
        events.push(event(&unused, common));
    }
    events
        .iter_mut()
        .flat_map(|event| &mut event.streams)
        .for_each(|stream| drop(stream.fields.insert("ts".into(), "ts".into())));
    Ok(events)
}

fn surprising_order(query: &Query<'_>, clauses: &Clauses) -> Option<Problem> {
    let declared: Vec<_> = clauses.from.iter().flat_map(|from| &from.event).collect();
    let pair = declared.windows(2).find(|pair| query.position(&pair[0].value) > query.position(&pair[1].value));
    let [first, second] = pair.filter(|_| clauses.seq.is_empty())? else { return None };
    let problem =
        Problem::new(format!("`?{}` comes before `?{}`, since it is mentioned first", second.value, first.value));
    Some(
        problem
            .hint(format!("say which you mean, as in `SEQ(?{}, ?{})`", first.value, second.value))
            .at(&second.span)
            .as_warning(),
    )
}

fn find_attribute(event: &mut Event, attribute: &str, ontology: Option<&dyn Vocabulary>) -> Outcome<()> {
    if event.attributes.contains_key(attribute) {
        return Ok(());
    }
    for stream in &mut event.streams {
        let field = field_for(stream, attribute, ontology)?;
        stream.fields.insert(attribute.into(), field);
    }
    note_type(event, attribute)
}

fn field_for(stream: &Stream, attribute: &str, ontology: Option<&dyn Vocabulary>) -> Outcome<String> {
    if stream.schema.index_of(attribute).is_some() {
        return Ok(attribute.into());
    }
    for synonyms in ontology.map(|ontology| ontology.synonyms(attribute)).unwrap_or_default() {
        let fields: Vec<&str> = stream.schema.names().filter(|field| synonyms.contains(*field)).collect();
        match fields[..] {
            [] => {}
            [only] => return Ok(only.into()),
            _ => {
                let message = format!("in `{}`, `{attribute}` could be `{}`", stream.name, fields.join("` or `"));
                return Err(Problem::new(message).hint("name the field itself"));
            }
        }
    }
    let mut problem = Problem::unknown("attribute", attribute, stream.schema.names());
    problem.message =
        format!("`{}` has no attribute `{attribute}`, nor one that the ontology gives for it", stream.name);
    Err(problem)
}

fn note_type(event: &mut Event, attribute: &str) -> Outcome<()> {
    for stream in &event.streams {
        let Some(index) = stream.fields.get(attribute).and_then(|field| stream.schema.index_of(field)) else {
            continue;
        };
        let here = stream.schema.fields()[index].ty;
        let known = event.attributes.entry(attribute.into()).or_insert(here);
        *known = known.unify(here).ok_or_else(|| {
            let here = here.with_article();
            let before = known.with_article();
            Problem::new(format!("`{attribute}` is {here} in `{}`, but {before} in an earlier stream", stream.name))
        })?;
    }
    Ok(())
}

/// The attributes that `?e` stands for: its streams' fields and, in a union, what the query calls them.
fn all_attributes(event: &mut Event) -> Outcome<Vec<String>> {
    let mut all: Vec<String> = Vec::new();
    for stream in &mut event.streams {
        for field in stream.schema.names() {
            stream.fields.insert(field.into(), field.into());
            all.extend((!all.iter().any(|known| known == field)).then(|| field.into()));
        }
    }
    if event.streams.len() > 1 {
        all.extend(event.attributes.keys().filter(|name| !all.contains(name)).cloned().collect::<Vec<_>>());
    }
    all.iter().try_for_each(|attribute| note_type(event, attribute))?;
    Ok(all)
}

fn columns(query: &mut Query<'_>, clauses: &Clauses) -> Outcome<()> {
    if let Some(key) = clauses.group.iter().find(|key| Name::of(key).is_none()) {
        return Err(Problem::new("`GROUP BY` takes attributes and variables").at(&key.span));
    }
    let mut columns: Vec<(Option<String>, Ast)> = Vec::new();
    for item in &clauses.select {
        let events = match item.value.as_ref().map(|value| (value, Name::of(value))) {
            None => 0..query.events.len(),
            Some((_, Some(Name::Variable(name)))) if let Some(event) = query.position(name) => event..event + 1,
            Some((value, _)) => {
                columns.push((item.name.clone(), value.clone()));
                continue;
            }
        };
        if item.name.is_some() {
            return Err(Problem::new("`AS` names one value, and an event has several").at(&item.span));
        }
        for event in &mut query.events[events] {
            for attribute in all_attributes(event).map_err(|problem| problem.at(&item.span))? {
                let syntax = Syntax::Name(vec![format!("${}", event.name), attribute]);
                columns.push((None, Ast { syntax, span: item.span.clone() }));
            }
        }
    }
    let unselected = clauses.group.iter().filter(|key| columns.iter().all(|(_, value)| value.syntax != key.syntax));
    let keys: Vec<_> = unselected.map(|key| (None, key.clone())).collect();
    for (given, value) in keys.into_iter().chain(columns) {
        let name = given.or_else(|| usual_name(query, &value));
        let name = name.ok_or_else(|| Problem::new("this value needs a name").hint("add `AS name`").at(&value.span))?;
        if name == "ts"
            && matches!(Name::of(&value), Some(Name::Attribute(_, "ts")))
            && query.events.len() == 1
            && !query.is_batched()
        {
            continue;
        }
        let is_fixed = name == "ts" || query.is_batched() && ["start", "end"].contains(&name.as_str());
        if is_fixed || query.columns.iter().any(|(known, _)| *known == name) {
            let problem = Problem::new(format!("the result would have two fields named `{name}`"));
            return Err(problem.hint("rename one with `AS`").at(&value.span));
        }
        query.columns.push((name, value));
    }
    Ok(())
}

fn usual_name(query: &Query<'_>, value: &Ast) -> Option<String> {
    match (Name::of(value), as_aggregate(value)) {
        (Some(Name::Attribute(event, attribute)), _) if query.events.len() > 1 => Some(format!("{event}_{attribute}")),
        (Some(Name::Attribute(_, name) | Name::Variable(name)), _) => Some(name.into()),
        (_, Some((function, [only]))) if !types::is_event(query, only) => {
            Some(format!("{function}_{}", usual_name(query, only)?))
        }
        (_, Some((function, _))) => Some(function.into()),
        _ => value.as_name().map(String::from),
    }
}

fn window(text: &Text, given: &parse::Window, setting: &Setting<'_>) -> Outcome<Window> {
    let constant = |ty| setting.compiler.constant(&given.size, Some(ty)).map(|value| value.as_int().unwrap_or(0));
    let size = match given.size.syntax {
        _ if !given.by_time => Size::Count(constant(Type::Int)?),
        Syntax::Duration(length @ Length::Calendar(_, unit))
            if !(given.sliding || unit == Calendar::Days && setting.is_utc) =>
        {
            Size::Time(length)
        }
        _ => Size::Time(Length::Fixed(constant(Type::Duration)?)),
    };
    if let Size::Count(..=0) | Size::Time(Length::Fixed(..=0) | Length::Calendar(..=0, _)) = size {
        return Err(Problem::new("a window's size must be above zero").at(&given.size.span));
    }
    Ok(Window { size, written: text.slice(&given.size.span).into(), sliding: given.sliding, span: given.span.clone() })
}

fn check_shape(query: &Query<'_>, clauses: &Clauses) -> Outcome<()> {
    let refuse = |message: &str, hint: &str, span: &Span| Err(Problem::new(message).hint(hint).at(span));
    let aggregate = written(clauses).find(|ast| as_aggregate(ast).is_some());
    match (&query.events[..], aggregate, &query.window) {
        ([first, second, ..], _, None) => {
            let mention =
                query.text.tokens.iter().find(|token| token.kind == Kind::Variable && token.value == second.name);
            let message = format!("`?{}` and `?{}` are a sequence, which needs a window", first.name, second.name);
            refuse(
                &message,
                "add one, such as `WINDOW(time, 5min, sliding)`",
                &mention.map_or(0..0, |token| token.span.clone()),
            )
        }
        ([_, _, ..], Some(aggregate), _) => refuse(
            "an aggregate is over single events, and this is a sequence",
            "name this query's result, and aggregate that in a second query",
            &aggregate.span,
        ),
        (_, Some(aggregate), None) => {
            refuse("an aggregate needs a window", "add one, such as `WINDOW(time, 5min, batch)`", &aggregate.span)
        }
        (_, None, _) if !query.keys.is_empty() => refuse(
            "`GROUP BY` needs an aggregate",
            "to keep a sequence to one sensor, write `WHERE ?e1.sensor = ?e2.sensor`",
            &query.keys[0].span,
        ),
        ([first, _, ..], _, Some(window)) => match window.size {
            Size::Count(_)
                if query
                    .events
                    .iter()
                    .any(|event| event.streams.len() > 1 || event.streams[0].output != first.streams[0].output) =>
            {
                refuse("a sequence within a length has one stream", "merge the streams with `join` first", &window.span)
            }
            Size::Time(Length::Calendar(2.., _)) => refuse(
                "a sequence's batch by the calendar is one day, week or month",
                "give the size in hours",
                &window.span,
            ),
            _ => Ok(()),
        },
        _ => Ok(()),
    }
}
