//! Writes a parsed query or update as SPARQL that means the same.
//!
//! `spargebra`'s own printer leaves out brackets and braces that matter: around a sum in a product, around a filter that is
//! joined with more, and around a subquery. It is used here only for the parts that hold no expression or pattern.

use spargebra::algebra::{AggregateExpression, AggregateFunction, Expression, GraphPattern, OrderExpression};
use spargebra::term::Literal;
use spargebra::{GraphUpdateOperation, Query, Update};
use std::fmt::Display;

pub fn query(query: &Query) -> String {
    let (Query::Select { dataset, pattern, base_iri }
    | Query::Ask { dataset, pattern, base_iri }
    | Query::Construct { dataset, pattern, base_iri, .. }
    | Query::Describe { dataset, pattern, base_iri }) = query;
    let dataset = dataset.as_ref().map(ToString::to_string).unwrap_or_default();
    let with_form = |form: &str| format!("{form}{dataset} WHERE {{ {} }}", select(pattern, ""));
    let text = match query {
        Query::Select { .. } => select(pattern, &dataset),
        Query::Ask { .. } => with_form("ASK"),
        Query::Construct { template, .. } => with_form(&format!("CONSTRUCT {{ {} }}", triples(template))),
        Query::Describe { .. } => with_form("DESCRIBE *"),
    };
    base(base_iri.as_ref()) + &text
}

pub fn update(update: &Update) -> String {
    base(update.base_iri.as_ref()) + &joined(update.operations.iter().map(operation), " ;\n")
}

fn base(iri: Option<&impl Display>) -> String {
    iri.map(|iri| format!("BASE <{iri}>\n")).unwrap_or_default()
}

fn operation(operation: &GraphUpdateOperation) -> String {
    let GraphUpdateOperation::DeleteInsert { delete, insert, using, pattern } = operation else {
        return operation.to_string();
    };
    let mut text = String::new();
    if !delete.is_empty() {
        text += &format!("DELETE {{ {} }} ", triples(delete));
    }
    if !insert.is_empty() || delete.is_empty() {
        text += &format!("INSERT {{ {} }} ", triples(insert));
    }
    if let Some(using) = using {
        text.extend(using.default.iter().map(|graph| format!("USING {graph} ")));
        text.extend(using.named.iter().flatten().map(|graph| format!("USING NAMED {graph} ")));
    }
    text + "WHERE " + &group(pattern)
}

fn joined(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

fn triples(all: &[impl Display]) -> String {
    joined(all.iter().map(|triple| format!("{triple} .")), " ")
}

/// Takes each modifier at most once, in the order in which one `SELECT` applies them. Any below those is a subquery's.
fn select(mut pattern: &GraphPattern, dataset: &str) -> String {
    let mut slice = String::new();
    if let GraphPattern::Slice { inner, start, length } = pattern {
        slice.extend((*start > 0).then(|| format!(" OFFSET {start}")));
        slice.extend(length.map(|length| format!(" LIMIT {length}")));
        pattern = inner;
    }
    let mut duplicates = "";
    if let GraphPattern::Distinct { inner } | GraphPattern::Reduced { inner } = pattern {
        duplicates = if matches!(pattern, GraphPattern::Distinct { .. }) { " DISTINCT" } else { " REDUCED" };
        pattern = inner;
    }
    let mut projection = "*".to_string();
    if let GraphPattern::Project { inner, variables } = pattern {
        if !variables.is_empty() {
            projection = joined(variables, " ");
        }
        pattern = inner;
    }
    let mut order = String::new();
    if let GraphPattern::OrderBy { inner, expression: keys } = pattern {
        let key = |key: &OrderExpression| match key {
            OrderExpression::Asc(value) => format!("ASC({})", expression(value)),
            OrderExpression::Desc(value) => format!("DESC({})", expression(value)),
        };
        order = format!(" ORDER BY {}", joined(keys.iter().map(key), " "));
        pattern = inner;
    }
    format!("SELECT{duplicates} {projection}{dataset} WHERE {}{order}{slice}", group(pattern))
}

fn group(pattern: &GraphPattern) -> String {
    format!("{{ {} }}", elements(pattern))
}

/// The elements of a group that has no others.
fn elements(pattern: &GraphPattern) -> String {
    use GraphPattern::*;
    match pattern {
        Bgp { patterns } => triples(patterns),
        Path { .. } | Values { .. } => pattern.to_string(),
        Join { left, right } if only_joins(right) => format!("{} {}", leading(left), elements(right)),
        Join { left, right } => format!("{} {}", leading(left), group(right)),
        LeftJoin { left, right, expression: None } => format!("{} OPTIONAL {{ {} }}", leading(left), leading(right)),
        LeftJoin { left, right, expression: Some(condition) } => {
            format!("{} OPTIONAL {{ {} FILTER({}) }}", leading(left), leading(right), expression(condition))
        }
        Lateral { left, right } => format!("{} LATERAL {}", leading(left), group(right)),
        Minus { left, right } => format!("{} MINUS {}", leading(left), group(right)),
        Union { left, right } if matches!(**left, Union { .. }) => format!("{} UNION {}", elements(left), group(right)),
        Union { left, right } => format!("{} UNION {}", group(left), group(right)),
        Filter { expr, inner } => format!("{} FILTER({})", leading(inner), expression(expr)),
        Extend { inner, variable, expression: value } => {
            format!("{} BIND({} AS {variable})", leading(inner), expression(value))
        }
        Graph { name, inner } => format!("GRAPH {name} {}", group(inner)),
        Service { name, inner, silent } => {
            format!("SERVICE {}{name} {}", if *silent { "SILENT " } else { "" }, group(inner))
        }
        Group { inner, variables, aggregates } => {
            let values = aggregates.iter().map(|(name, value)| format!("({} AS {name})", aggregate(value)));
            let keys = joined(variables, " ");
            let clause = if keys.is_empty() { "" } else { "GROUP BY" };
            format!("{{ SELECT {} {keys} WHERE {} {clause} {keys} }}", joined(values, " "), group(inner))
        }
        OrderBy { .. } | Project { .. } | Distinct { .. } | Reduced { .. } | Slice { .. } => {
            format!("{{ {} }}", select(pattern, ""))
        }
    }
}

/// The first elements of a group. A filter applies to its whole group, so it needs one of its own.
fn leading(pattern: &GraphPattern) -> String {
    if matches!(pattern, GraphPattern::Filter { .. }) { group(pattern) } else { elements(pattern) }
}

/// Whether its elements do nothing to those before them but join. They then stay in that group, as triples and paths that
/// share a blank node must.
fn only_joins(pattern: &GraphPattern) -> bool {
    use GraphPattern::*;
    match pattern {
        Join { left, right } => only_joins(left) && only_joins(right),
        LeftJoin { .. } | Lateral { .. } | Minus { .. } | Filter { .. } | Extend { .. } => false,
        _ => true,
    }
}

fn aggregate(aggregate: &AggregateExpression) -> String {
    let AggregateExpression::FunctionCall { name, expr, distinct } = aggregate else { return aggregate.to_string() };
    let argument = format!("{}{}", if *distinct { "DISTINCT " } else { "" }, expression(expr));
    match name {
        AggregateFunction::GroupConcat { separator: Some(separator) } => {
            format!("GROUP_CONCAT({argument}; SEPARATOR = {})", Literal::new_simple_literal(separator))
        }
        _ => format!("{name}({argument})"),
    }
}

/// How tightly an operator binds, from the loosest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Precedence {
    Or,
    And,
    Comparison,
    Sum,
    Product,
    Unary,
    Primary,
}

fn expression(value: &Expression) -> String {
    operand(value, Precedence::Or)
}

/// An expression, in brackets if it binds more loosely than `least`.
fn operand(value: &Expression, least: Precedence) -> String {
    use Expression::*;
    use Precedence::{Comparison, Primary, Product, Sum, Unary};
    let infix = |a: &Expression, left, symbol: &str, b: &Expression, right| {
        format!("{} {symbol} {}", operand(a, left), operand(b, right))
    };
    let comparison = |a: &Expression, symbol: &str, b: &Expression| (Comparison, infix(a, Sum, symbol, b, Sum));
    // Some stores read `a - b - c` from the right, so a difference or a quotient on the left has brackets too.
    let arithmetic = |own, tighter, a: &Expression, symbol: &str, b: &Expression| {
        let is_inverse = if own == Sum { matches!(a, Subtract(..)) } else { matches!(a, Divide(..)) };
        (own, infix(a, if is_inverse { tighter } else { own }, symbol, b, tighter))
    };
    let list = |all: &[Expression]| joined(all.iter().map(expression), ", ");
    let (precedence, text) = match value {
        NamedNode(_) | Literal(_) | Variable(_) | Bound(_) => (Primary, value.to_string()),
        Or(a, b) => (Precedence::Or, infix(a, Precedence::Or, "||", b, Precedence::And)),
        And(a, b) => (Precedence::And, infix(a, Precedence::And, "&&", b, Comparison)),
        Equal(a, b) => comparison(a, "=", b),
        Greater(a, b) => comparison(a, ">", b),
        GreaterOrEqual(a, b) => comparison(a, ">=", b),
        Less(a, b) => comparison(a, "<", b),
        LessOrEqual(a, b) => comparison(a, "<=", b),
        In(a, all) => (Comparison, format!("{} IN ({})", operand(a, Sum), list(all))),
        Add(a, b) => arithmetic(Sum, Product, a, "+", b),
        Subtract(a, b) => arithmetic(Sum, Product, a, "-", b),
        Multiply(a, b) => arithmetic(Product, Unary, a, "*", b),
        Divide(a, b) => arithmetic(Product, Unary, a, "/", b),
        UnaryPlus(a) => (Unary, format!("+{}", operand(a, Primary))),
        UnaryMinus(a) => (Unary, format!("-{}", operand(a, Primary))),
        Not(a) => match &**a {
            Exists(pattern) => (Primary, format!("NOT EXISTS {}", group(pattern))),
            a => (Unary, format!("!{}", operand(a, Primary))),
        },
        Exists(pattern) => (Primary, format!("EXISTS {}", group(pattern))),
        SameTerm(a, b) => (Primary, format!("sameTerm({}, {})", expression(a), expression(b))),
        If(a, b, c) => (Primary, format!("IF({}, {}, {})", expression(a), expression(b), expression(c))),
        Coalesce(all) => (Primary, format!("COALESCE({})", list(all))),
        FunctionCall(function, all) => (Primary, format!("{function}({})", list(all))),
    };
    if precedence < least { format!("({text})") } else { text }
}

#[cfg(test)]
mod tests {
    use crate::Store;
    use fastrand::Rng;
    use spargebra::SparqlParser;

    fn parser() -> SparqlParser {
        SparqlParser::new().with_prefix("", "a:").unwrap()
    }

    fn random_expression(random: &mut Rng, depth: u32) -> String {
        let kind = if depth == 0 { 0 } else { random.u8(..8) };
        let symbol = random.choice(["+", "-", "*", "/", "<", "<=", "=", "!=", "&&", "||"]).unwrap();
        let leaf = random.choice(["?a", "?b", "2", "-3", "BOUND(?c)"]).unwrap();
        let sign = random.choice(["-", "+", "!"]).unwrap();
        let mut part = || random_expression(random, depth - 1);
        match kind {
            0 => leaf.into(),
            1 => format!("({sign}({}))", part()),
            2 => format!("(IF({}, {}, 1) IN ({}, 2))", part(), part(), part()),
            3 => format!("NOT EXISTS {{ ?a :p ?b FILTER({}) }}", part()),
            _ => format!("({} {symbol} {})", part(), part()),
        }
    }

    fn random_group(random: &mut Rng, depth: u32) -> String {
        let kind = if depth == 0 { 0 } else { random.u8(..9) };
        let value = random_expression(random, 3);
        let number = random.u32(..);
        let mut part = || random_group(random, depth - 1);
        match kind {
            0 => format!("{{ ?a :p{number}+ ?b }}"),
            1 => format!("{{ {} FILTER({value}) }}", part()),
            2 => format!("{{ {} OPTIONAL {} }}", part(), part()),
            3 => format!("{{ {} MINUS {} }}", part(), part()),
            4 => format!("{{ {} UNION {} }}", part(), part()),
            5 => format!("{{ {} BIND({value} AS ?v{number}) }}", part()),
            6 => format!("{{ SELECT DISTINCT ?a {} ORDER BY DESC({value}) LIMIT 2 }}", part()),
            7 => format!("{{ SELECT ?b {} OFFSET 1 }}", part()),
            _ => format!("{{ {} VALUES ?a {{ 1 UNDEF }} }}", part()),
        }
    }

    #[test]
    fn random_queries_and_updates_parse_back_as_they_were() {
        for seed in 0..300 {
            let group = random_group(&mut Rng::with_seed(seed), 3);
            let query = parser().parse_query(&format!("SELECT ?a {group} ORDER BY ?b")).unwrap();
            let printed = super::query(&query);
            assert_eq!(parser().parse_query(&printed).expect(&printed), query, "{printed}");
            let update =
                parser().parse_update(&format!("DELETE {{ ?a :p ?b }} INSERT {{ ?b :p 1 }} WHERE {group}")).unwrap();
            let printed = super::update(&update);
            assert_eq!(parser().parse_update(&printed).expect(&printed), update, "{printed}");
        }
    }

    /// The parser makes up names for aggregates and blank nodes, so these are compared by their answers.
    #[test]
    fn aggregates_paths_and_other_forms_give_the_same_answers() {
        let store = Store::default();
        store
            .update(&parser().parse_update("INSERT DATA { :a :n 10, 7; :in :b . :b :n 4; :in :c . :c :n 2 }").unwrap())
            .unwrap();
        for text in [
            "SELECT ?s (SUM((?n - 1) * 2) / (COUNT(*) + 1) AS ?v) { ?s :n ?n } GROUP BY ?s HAVING (MAX(?n) > 2) ORDER BY ?v",
            "SELECT (GROUP_CONCAT(DISTINCT STR(1 - (?n - ?n)); SEPARATOR = '\"') AS ?v) { ?s :n ?n }",
            "SELECT ?k (COUNT(?s) AS ?v) { ?s :n ?n } GROUP BY ((?n + 1) * 2 > 12 AS ?k) ORDER BY DESC(SUM(?n))",
            "SELECT ?n { VALUES ?m { 4 2 } [ :in/:in* ?o ; :n ?m ] . ?o ^:in/:n ?n } ORDER BY ?n",
            "SELECT ?n { ?s :n ?n { ?s :in :b OPTIONAL { ?s :m ?m } ?s :in ?o } } ORDER BY ?n",
            "ASK { :a :n ?n FILTER((?n + 2) * 2 = 24) }",
            "CONSTRUCT { :a :m ?v } { :c :n ?n BIND(-(?n + 1) AS ?v) }",
        ] {
            let query = parser().parse_query(text).unwrap();
            let printed = super::query(&query);
            let again = parser().parse_query(&printed).expect(&printed);
            assert_eq!(store.query(&again).unwrap(), store.query(&query).unwrap(), "{printed}");
        }
    }
}
