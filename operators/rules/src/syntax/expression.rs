//! Reads conditions and values.

use super::lex::{Cursor, MAX_DEPTH, Token};
use super::{Expr, Form, Result};
use dsm_runtime::Value;

/// From loosest to tightest.
const LEVELS: [&[&str]; 5] =
    [&["or"], &["and"], &["==", "=", "!=", "<=", ">=", "<", ">"], &["+", "-"], &["*", "/", "%"]];
const COMPARISON: usize = 2;
const RELATIONS: [&str; 15] = [
    "before",
    "after",
    "meets",
    "met_by",
    "overlaps",
    "overlapped_by",
    "starts",
    "started_by",
    "during",
    "contains",
    "finishes",
    "finished_by",
    "equals",
    "valid_at",
    "valid_during",
];

impl Expr {
    /// How tightly it binds, as an index of the levels; past them for an operand.
    pub(super) fn level(&self) -> usize {
        match &self.form {
            Form::Binary(op) => LEVELS.iter().position(|level| level.contains(op)).unwrap_or(0),
            Form::Not => 1,
            Form::Relation(_) | Form::Within => COMPARISON,
            _ => LEVELS.len(),
        }
    }

    fn depth(&self) -> usize {
        1 + self.args.iter().map(Self::depth).max().unwrap_or(0)
    }
}

impl Cursor {
    pub fn expression(&mut self) -> Result<Expr> {
        self.nested(|cursor| cursor.level(0))
    }

    fn level(&mut self, level: usize) -> Result<Expr> {
        let start = self.span();
        let Some(operators) = LEVELS.get(level) else { return self.operand() };
        if level == COMPARISON && self.eat("not") {
            let inner = self.nested(|cursor| cursor.level(level))?;
            return Ok(Expr { form: Form::Not, args: vec![inner], span: self.since(&start) });
        }
        // In a condition, braces either list intervals or group.
        if level == COMPARISON && self.sees(0, "{") {
            let mut args = self.braced(Self::expression)?;
            if self.eat("within") {
                args.push(self.level(level + 1)?);
                return Ok(Expr { form: Form::Within, args, span: self.since(&start) });
            }
            let all = args.into_iter().map(Ok).reduce(|left, right| shallow(left?.binary("and", right?)));
            return all.unwrap_or_else(|| Err(self.expected("a condition between the braces")));
        }
        let mut left = self.level(level + 1)?;
        if let Some(relation) = RELATIONS.into_iter().find(|relation| level == COMPARISON && self.eat(relation)) {
            let args = vec![left, self.level(level + 1)?];
            return Ok(Expr { form: Form::Relation(relation), args, span: self.since(&start) });
        }
        while let Some(&op) = operators.iter().find(|op| self.eat(op)) {
            left = shallow(left.binary(if op == "=" { "==" } else { op }, self.level(level + 1)?))?;
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expr> {
        let start = self.span();
        let mut args = Vec::new();
        let form = match self.peek(0).clone() {
            Token::Literal(value) => {
                self.skip();
                Form::Literal(value)
            }
            Token::Symbol("(") => {
                self.skip();
                let inner = self.expression()?;
                return self.expect(")").map(|()| inner);
            }
            Token::Symbol("-") => {
                self.skip();
                args.push(self.nested(Self::operand)?);
                Form::Negate
            }
            _ => match self.name("a value")?.text.as_str() {
                "var" => Form::Var(self.name("the name of a variable")?.text),
                "action" if matches!(self.peek(0), Token::Word(_)) && self.sees(1, "}") => {
                    Form::Id(self.name("a label")?.text)
                }
                "true" => Form::Literal(Value::Bool(true)),
                "false" => Form::Literal(Value::Bool(false)),
                "null" => Form::Literal(Value::Null),
                name if self.eat("(") => {
                    while !self.eat(")") {
                        args.push(self.expression()?);
                        if !self.eat(",") && !self.sees(0, ")") {
                            return Err(self.expected("`,` or `)`"));
                        }
                    }
                    Form::Call(name.into())
                }
                name => Form::Name(name.into()),
            },
        };
        Ok(Expr { form, args, span: self.since(&start) })
    }
}

fn shallow(expr: Expr) -> Result<Expr> {
    if expr.depth() > MAX_DEPTH {
        return Err(expr.error(format!("an expression can nest or chain at most {MAX_DEPTH} deep")));
    }
    Ok(expr)
}
