//! Invariants and their expressions. What follows `.` and `->` is in [`super::calls`].

use super::syntax::{Expr, Invariant, Logic, MAX_DEPTH, Operation, Single, Ty, TypeName, Typed, too_deep, unsupported};
use crate::logic::{Arithmetic, Dialect, EntityKind, Name, NameResolver, Node, Token, Tokens};
use dsm_runtime::{Problem, Span};
use std::cmp::Ordering;

const MAX_INVARIANTS: usize = 1000;
const OTHER_CONSTRAINTS: [&str; 8] = ["pre", "post", "body", "def", "init", "derive", "static", "import"];
const KEYWORDS: [&str; 12] =
    ["and", "or", "xor", "implies", "then", "else", "endif", "in", "inv", "context", "package", "endpackage"];

#[derive(Clone, Copy)]
enum Infix {
    Logic(Logic),
    Equal(bool),
    Order(fn(Ordering) -> bool),
    Arithmetic(Arithmetic),
}

/// Each operator, and how tightly it binds.
const INFIXES: [(&str, u8, Infix); 16] = [
    ("implies", 1, Infix::Logic(Logic::Implies)),
    ("xor", 2, Infix::Logic(Logic::Xor)),
    ("or", 3, Infix::Logic(Logic::Or)),
    ("and", 4, Infix::Logic(Logic::And)),
    ("=", 5, Infix::Equal(true)),
    ("<>", 5, Infix::Equal(false)),
    ("<", 6, Infix::Order(Ordering::is_lt)),
    ("<=", 6, Infix::Order(Ordering::is_le)),
    (">", 6, Infix::Order(Ordering::is_gt)),
    (">=", 6, Infix::Order(Ordering::is_ge)),
    ("+", 7, Infix::Arithmetic(Arithmetic::Add)),
    ("-", 7, Infix::Arithmetic(Arithmetic::Subtract)),
    ("*", 8, Infix::Arithmetic(Arithmetic::Multiply)),
    ("/", 8, Infix::Arithmetic(Arithmetic::Divide)),
    ("div", 8, Infix::Arithmetic(Arithmetic::Quotient)),
    ("mod", 8, Infix::Arithmetic(Arithmetic::Remainder)),
];
const PREFIX: u8 = 9;

/// Adds the invariants of a text. `about` says whether `self` is also an individual of the store.
pub fn invariants(text: &str, names: &NameResolver<'_>, about: bool, all: &mut Vec<Invariant>) -> Result<(), Problem> {
    let tokens = Tokens::new(text, Dialect::Ocl, &|prefix| names.is_prefix(prefix))?;
    Parser { tokens, names, about, variables: Vec::new(), nesting: 0 }.document(all)
}

pub(super) struct Parser<'a> {
    pub tokens: Tokens<'a>,
    pub names: &'a NameResolver<'a>,
    pub about: bool,
    /// From the outermost. An iterator that is left out has no name.
    pub variables: Vec<(Option<String>, Ty)>,
    nesting: usize,
}

impl Parser<'_> {
    fn document(&mut self, all: &mut Vec<Invariant>) -> Result<(), Problem> {
        let mut context = None;
        let mut label = None;
        while *self.tokens.peek() != Token::End {
            let span = self.tokens.span();
            if self.tokens.eat("package") {
                self.tokens.name("the package's name")?;
            } else if self.tokens.eat("context") {
                context = self.context(&mut label)?;
            } else if self.tokens.eat("inv") {
                let invariant = self.invariant(context.clone(), all)?;
                all.push(invariant);
            } else if let Some(word) = OTHER_CONSTRAINTS.iter().find(|word| self.tokens.sees(word)) {
                return Err(unsupported(&format!("`{word}`")).hint("only `inv` is checked").at(&span));
            } else if !(self.tokens.eat("endpackage") || self.tokens.eat(";")) {
                return Err(self.tokens.expected(if all.is_empty() {
                    "`inv name:`"
                } else {
                    "an operator, or the next `inv`"
                }));
            }
        }
        Ok(())
    }

    /// Without `about:` the context can only be a name for the tuple, which `label` remembers.
    fn context(&mut self, label: &mut Option<Name>) -> Result<Option<Node>, Problem> {
        let (name, span) = self.tokens.name("a class")?;
        if self.tokens.sees("(") || self.tokens.sees("::") || self.tokens.sees(":") {
            return Err(unsupported("a context that is an operation, an attribute or a variable").at(&span));
        }
        if self.about {
            return self.names.resolve(&name, EntityKind::Class, &span).map(Some);
        }
        let is_class = if let Name::Bare(bare) = &name {
            self.names.find(bare, EntityKind::Class, &span)?.is_some()
        } else {
            true
        };
        if is_class || *label.get_or_insert_with(|| name.clone()) != name {
            let problem = Problem::new(format!("nothing tells whether a tuple is a `{}`", self.tokens.source(&span)));
            return Err(problem.hint("name the field that holds its individual with `about:`").at(&span));
        }
        Ok(None)
    }

    fn invariant(&mut self, context: Option<Node>, earlier: &[Invariant]) -> Result<Invariant, Problem> {
        let span = self.tokens.span();
        if earlier.len() == MAX_INVARIANTS {
            return Err(Problem::new(format!("`ocl` can check at most {MAX_INVARIANTS} invariants")).at(&span));
        }
        let name = if self.tokens.sees(":") {
            format!("inv{}", earlier.len() + 1)
        } else {
            self.word("the invariant's name")?
        };
        if earlier.iter().any(|other| other.name == name && other.context == context) {
            return Err(Problem::new(format!("there are two invariants named `{name}`")).at(&span));
        }
        self.tokens.expect(":")?;
        Ok(Invariant { name, context, condition: self.typed(Ty::Boolean)?.expr })
    }

    pub fn word(&mut self, what: &str) -> Result<String, Problem> {
        match self.tokens.name(what)? {
            (Name::Bare(word), _) => Ok(word),
            (_, span) => Err(Problem::new(format!("expected {what}, without a prefix")).at(&span)),
        }
    }

    pub fn typed(&mut self, ty: Ty) -> Result<Typed, Problem> {
        let expression = self.expression(0)?;
        expression.must_be(ty)?;
        Ok(expression)
    }

    /// An expression whose operators bind more tightly than `looser`.
    fn expression(&mut self, looser: u8) -> Result<Typed, Problem> {
        self.nested(|parser| {
            let mut left = parser.operand()?;
            while let Some(&(_, level, infix)) =
                INFIXES.iter().find(|(symbol, level, _)| *level > looser && parser.tokens.sees(symbol))
            {
                parser.tokens.skip();
                left = combine(infix, left, parser.expression(level)?)?;
            }
            parser.refuse_foreign_operator()?;
            Ok(left)
        })
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T, Problem>) -> Result<T, Problem> {
        if self.nesting == MAX_DEPTH {
            return Err(too_deep().at(&self.tokens.span()));
        }
        self.nesting += 1;
        let result = parse(self);
        self.nesting -= 1;
        result
    }

    fn refuse_foreign_operator(&self) -> Result<(), Problem> {
        let problem = match self.tokens.peek() {
            Token::Symbol("==") => Problem::new("OCL compares with `=`"),
            Token::Symbol("!=") => Problem::new("OCL writes `<>` for `!=`"),
            Token::Symbol("@") => unsupported("`@pre`"),
            Token::Symbol("^" | "^^") => unsupported("a message expression"),
            Token::Symbol("..") => unsupported("a range"),
            Token::Symbol("[") => unsupported("a qualifier"),
            _ => return Ok(()),
        };
        Err(problem.at(&self.tokens.span()))
    }

    fn operand(&mut self) -> Result<Typed, Problem> {
        let start = self.tokens.span();
        let (operation, ty) = match () {
            () if self.tokens.eat("not") => (Single::Not, Ty::Boolean),
            () if self.tokens.eat("-") => (Single::Unary(Node::negated), Ty::Number),
            () if self.tokens.eat("let") => return self.binding(&start),
            () => return self.primary().and_then(|source| self.calls(source)),
        };
        let operand = self.expression(PREFIX)?;
        operand.must_be(ty)?;
        Typed::list(vec![operand], ty, self.tokens.since(&start), |operand| {
            Expr::Call(Operation::Single(operation), operand)
        })
    }

    /// What follows `let`, or a comma within it.
    fn binding(&mut self, start: &Span) -> Result<Typed, Problem> {
        let name = self.word("a variable's name")?;
        let declared = if self.tokens.eat(":") { self.declared_type()? } else { Ty::Any };
        self.tokens.expect("=")?;
        let value = self.typed(declared)?;
        self.variables.push((Some(name), value.ty));
        let body = if self.tokens.eat(",") {
            self.nested(|parser| parser.binding(start))?
        } else {
            self.tokens.expect("in")?;
            self.expression(0)?
        };
        self.variables.pop();
        let ty = body.ty;
        Typed::of([value, body], ty, self.tokens.since(start), |parts| Expr::Let(parts.into()))
    }

    pub fn declared_type(&mut self) -> Result<Ty, Problem> {
        if ["Set", "Bag", "Collection", "Sequence", "OrderedSet"].iter().any(|collection| self.tokens.eat(collection)) {
            self.tokens.expect("(")?;
            self.nested(Self::declared_type)?;
            return self.tokens.expect(")").map(|()| Ty::Any);
        }
        Ok(match self.kind()? {
            TypeName::Any => Ty::Any,
            TypeName::Boolean => Ty::Boolean,
            TypeName::Integer | TypeName::Real => Ty::Number,
            TypeName::String => Ty::String,
            TypeName::Class(_) => Ty::Individual,
        })
    }

    pub fn kind(&mut self) -> Result<TypeName, Problem> {
        let (name, span) = self.tokens.name("a type or a class")?;
        Ok(match self.tokens.source(&span) {
            "OclAny" => TypeName::Any,
            "Boolean" => TypeName::Boolean,
            "Integer" => TypeName::Integer,
            "Real" => TypeName::Real,
            "String" => TypeName::String,
            "Tuple" => return Err(unsupported("`Tuple`").at(&span)),
            _ => TypeName::Class(self.names.resolve(&name, EntityKind::Class, &span)?),
        })
    }

    fn primary(&mut self) -> Result<Typed, Problem> {
        let span = self.tokens.span();
        let (expr, ty) = match self.tokens.peek().clone() {
            Token::Number(number) => (Expr::Constant(number), Ty::Number),
            Token::Text(text) => (Expr::Constant(Node::text(text)), Ty::String),
            Token::Symbol("(") => {
                self.tokens.skip();
                let inner = self.expression(0)?;
                self.tokens.expect(")")?;
                return Ok(Typed { span: self.tokens.since(&span), ..inner });
            }
            Token::Word(word) if *self.tokens.ahead(1) == Token::Symbol("{") => return self.collection(&word),
            Token::Word(word) => match word.as_str() {
                "true" | "false" => (Expr::Constant(Node::Bool(word == "true")), Ty::Boolean),
                "null" => (Expr::Null, Ty::Any),
                "invalid" => (Expr::Invalid, Ty::Any),
                "self" => (Expr::This, Ty::Individual),
                "if" => return self.conditional(),
                word if KEYWORDS.contains(&word) => return Err(self.tokens.expected("an expression")),
                _ => return self.named(),
            },
            Token::Name(_) => return self.named(),
            _ => return Err(self.tokens.expected("an expression")),
        };
        self.tokens.skip();
        Ok(Typed::leaf(expr, ty, span))
    }

    fn conditional(&mut self) -> Result<Typed, Problem> {
        let start = self.tokens.span();
        let mut part = |keyword, ty| self.tokens.expect(keyword).and_then(|()| self.typed(ty));
        let parts = [part("if", Ty::Boolean)?, part("then", Ty::Any)?, part("else", Ty::Any)?];
        self.tokens.expect("endif")?;
        let ty = if parts[1].ty == parts[2].ty { parts[1].ty } else { Ty::Any };
        Typed::of(parts, ty, self.tokens.since(&start), |parts| Expr::If(parts.into()))
    }

    fn collection(&mut self, kind: &str) -> Result<Typed, Problem> {
        let start = self.tokens.span();
        if kind != "Set" && kind != "Bag" {
            return Err(unsupported(&format!("`{kind}{{…}}`")).hint("there are `Set{…}` and `Bag{…}`").at(&start));
        }
        self.tokens.skip();
        self.tokens.skip();
        let members = self.expressions("}")?;
        let bag = Typed::list(members, Ty::Collection, self.tokens.since(&start), Expr::Collection)?;
        if kind == "Bag" { Ok(bag) } else { super::calls::as_set(bag) }
    }

    /// Expressions between commas, and the bracket that closes them.
    pub fn expressions(&mut self, close: &str) -> Result<Vec<Typed>, Problem> {
        let mut all = Vec::new();
        while !self.tokens.eat(close) {
            if !all.is_empty() && !self.tokens.eat(",") {
                return Err(self.tokens.expected(&format!("`,` or `{close}`")));
            }
            all.push(self.expression(0)?);
        }
        Ok(all)
    }
}

fn combine(infix: Infix, left: Typed, right: Typed) -> Result<Typed, Problem> {
    let span = left.span.start..right.span.end;
    let (operation, ty) = match infix {
        Infix::Logic(logic) => {
            left.must_be(Ty::Boolean).and_then(|()| right.must_be(Ty::Boolean))?;
            return Typed::of([left, right], Ty::Boolean, span, |parts| Expr::Logic(logic, parts.into()));
        }
        Infix::Equal(wanted) => right.must_be(left.ty).map(|()| (Operation::Equal(wanted), Ty::Boolean))?,
        Infix::Order(wanted) => {
            for side in [&left, &right].into_iter().filter(|side| !matches!(side.ty, Ty::String | Ty::Time)) {
                side.must_be(Ty::Number)?;
            }
            right.must_be(left.ty).map(|()| (Operation::Single(Single::Order(wanted)), Ty::Boolean))?
        }
        Infix::Arithmetic(operation) => {
            (Operation::Single(Single::Arithmetic(operation)), arithmetic(operation, &left, &right)?)
        }
    };
    Typed::list(vec![left, right], ty, span, |operands| Expr::Call(operation, operands))
}

/// The type of a result. Besides numbers, strings add up, and times move by seconds.
fn arithmetic(operation: Arithmetic, left: &Typed, right: &Typed) -> Result<Ty, Problem> {
    use Arithmetic::{Add, Subtract};
    match (left.ty, operation, right.ty) {
        (Ty::String, Add, Ty::String | Ty::Any) | (Ty::Any, Add, Ty::String) => Ok(Ty::String),
        (Ty::Time | Ty::Any, Subtract, Ty::Time) => Ok(Ty::Number),
        (Ty::Time, Add | Subtract, Ty::Number) | (Ty::Number | Ty::Any, Add, Ty::Time) => Ok(Ty::Time),
        (Ty::Time | Ty::Any | Ty::Number, Add | Subtract, Ty::Any) | (Ty::Any, Add | Subtract, Ty::Number) => {
            Ok(Ty::Any)
        }
        _ => left.must_be(Ty::Number).and_then(|()| right.must_be(Ty::Number)).map(|()| Ty::Number),
    }
}
