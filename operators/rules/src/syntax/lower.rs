//! Dura's expressions as the runtime's, which checks and evaluates them.

use super::{Expr, Form, Result};
use dsm_runtime::expr::{Ast, BinaryOp, Syntax};

const OPERATORS: [BinaryOp; 13] = {
    use BinaryOp::*;
    [Or, And, Equal, Unequal, Less, AtMost, Greater, AtLeast, Add, Subtract, Multiply, Divide, Remainder]
};

impl Expr {
    /// `special` can take over any part, and must take the variables.
    pub fn lowered(&self, special: &dyn Fn(&Expr) -> Result<Option<Syntax>>) -> Result<Ast> {
        let arg = |index: usize| self.args[index].lowered(special).map(Box::new);
        let syntax = match (special(self)?, &self.form) {
            (Some(syntax), _) => syntax,
            (_, Form::Literal(value)) => Syntax::Literal(value.clone()),
            (_, Form::Name(name)) => Syntax::Name(name.split('.').map(String::from).collect()),
            (_, Form::Call(name)) if ["init", "succ", "fail"].contains(&name.as_str()) => {
                return Err(self.error(format!("`{name}` can only stand in a complex action")));
            }
            (_, Form::Call(name)) => {
                Syntax::Call(name.clone(), self.args.iter().map(|arg| arg.lowered(special)).collect::<Result<_>>()?)
            }
            (_, Form::Not) => Syntax::Not(arg(0)?),
            (_, Form::Negate) => Syntax::Negate(arg(0)?),
            (_, Form::Binary(symbol)) => {
                let op = OPERATORS.into_iter().find(|op| op.symbol() == *symbol).expect("the parser knows no other");
                Syntax::Binary(op, arg(0)?, arg(1)?)
            }
            (_, Form::Var(name)) => {
                let problem = self.error(format!("the variable `{name}` is unbound here"));
                return Err(problem.hint("a pattern must bind it, in every alternative and outside any `not`"));
            }
            (_, Form::Id(_)) => return Err(self.error("only a complex action can name a sub-action's id")),
            (_, Form::Relation(_) | Form::Within) => return Err(self.error("a relation is a condition, not a value")),
        };
        Ok(Ast { syntax, span: self.span.clone() })
    }

    /// None if it has a variable, or is no value.
    pub fn to_constant(&self) -> Option<Ast> {
        self.lowered(&|_| Ok(None)).ok()
    }
}
