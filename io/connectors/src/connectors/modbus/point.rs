//! The calls by which a field reads a register or a coil, such as `holding(83, i16)`.

use super::register::{RegisterType, WordOrder};
use crate::device::{Answer, Point, PointSyntax, value_of_json};
use dsm_runtime::expr::{Ast, Compiler, Declared, Selector, Syntax};
use dsm_runtime::{Args, Problem, Type, Value};
use serde::{Deserialize, Serialize};
use std::fmt;

/// The four tables of a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Table {
    Holding,
    Input,
    Coil,
    Discrete,
}

impl Table {
    /// In the order of the variants.
    const NAMES: [&str; 4] = ["holding", "input", "coil", "discrete"];

    pub fn named(name: &str) -> Option<Self> {
        [Self::Holding, Self::Input, Self::Coil, Self::Discrete].into_iter().find(|table| table.name() == name)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub fn holds_bits(self) -> bool {
        matches!(self, Self::Coil | Self::Discrete)
    }
}

/// A bit is read as a register that holds 0 or 1.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct ModbusPoint {
    pub table: Table,
    pub address: u16,
    pub ty: RegisterType,
    pub word_order: WordOrder,
    /// The words by which the device says that it has no value.
    pub unknown: Option<Vec<u16>>,
}

impl ModbusPoint {
    /// Fails unless all its registers have an address.
    pub fn new(table: Table, address: i64, ty: RegisterType, word_order: WordOrder) -> Result<Self, Problem> {
        let last = 65_536 - i64::from(ty.registers());
        let address = u16::try_from(address).ok().filter(|_| address <= last).ok_or_else(|| {
            Problem::new(format!("this address must be from 0 to {last}"))
                .hint("it is the one on the wire: a manual's 40001 or 400001 is `holding(0)`")
        })?;
        Ok(Self { table, address, ty, word_order, unknown: None })
    }

    /// The address after its last.
    pub fn end(&self) -> u32 {
        u32::from(self.address) + u32::from(self.ty.registers())
    }

    pub fn decode(&self, words: &[u16]) -> Answer {
        if self.table.holds_bits() {
            Ok(Value::Bool(words[0] != 0))
        } else if self.unknown.as_deref() == Some(words) {
            Ok(Value::Null)
        } else {
            self.ty.decode(words, self.word_order)
        }
    }

    /// The words that hold this value.
    pub fn encode(&self, value: &Value<'_>) -> Result<Vec<u16>, String> {
        let words = self.ty.encode(value, self.word_order);
        if self.table.holds_bits() {
            return words
                .ok()
                .filter(|words| words[0] <= 1)
                .ok_or_else(|| format!("{value} is neither true nor false"));
        }
        words
    }
}

impl fmt::Display for ModbusPoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.table.name(), self.address)
    }
}

impl Point for ModbusPoint {
    /// A test gives the value, or a list of its registers.
    fn simulate(&self, given: &serde_json::Value) -> Answer {
        if !given.is_array() {
            return self.decode(&self.encode(&value_of_json(given))?);
        }
        let count = usize::from(self.ty.registers());
        let words = Vec::<u16>::deserialize(given).ok().filter(|words| words.len() == count);
        self.decode(&words.ok_or_else(|| format!("its list must have {count} numbers from 0 to 65535"))?)
    }
}

pub(super) struct ModbusSyntax {
    pub word_order: WordOrder,
}

impl PointSyntax for ModbusSyntax {
    type Point = ModbusPoint;

    const CALLS: &'static [&'static str] = &Table::NAMES;

    fn named(&self, field: &Declared) -> Result<ModbusPoint, Problem> {
        let problem = Problem::new(format!("`{}` does not say which register it reads", field.name));
        Err(problem.hint("write `from holding(83, i16)`, or `input`, `coil` or `discrete` in place of `holding`"))
    }

    fn called(&self, compiler: Compiler<'_>, name: &str, arguments: &[Ast]) -> Result<(ModbusPoint, Type), Problem> {
        let table = Table::named(name).ok_or_else(|| Problem::unknown("table", name, Table::NAMES))?;
        let int = |ast: &Ast| {
            let value = compiler.constant(ast, Some(Type::Int))?;
            value.as_int().ok_or_else(|| Problem::new("this number must be known before the run").at(&ast.span))
        };
        let positional: Vec<&Ast> = arguments.iter().filter(|ast| !matches!(ast.syntax, Syntax::Named(..))).collect();
        let (address, ty) = match positional[..] {
            [address] if arguments.len() == 1 || !table.holds_bits() => (address, RegisterType::Unsigned(1)),
            _ if table.holds_bits() => return Err(Problem::new(format!("`{name}` takes only an address"))),
            [address, ty] | [address, ty, _] => {
                let length = positional.get(2).map(|length| int(length)).transpose()?;
                (address, RegisterType::named(word(ty)?, length).map_err(|problem| problem.at(&ty.span))?)
            }
            _ => {
                let hint = format!("write `{name}(83, i16)`, or `{name}(10, text, 8)` for text in 8 registers");
                return Err(Problem::new(format!("`{name}` takes an address and a type")).hint(hint));
            }
        };
        let point = ModbusPoint::new(table, int(address)?, ty, self.word_order);
        let mut point = point.map_err(|problem| problem.at(&address.span))?;
        let mut unknown = None;
        for argument in arguments {
            let Syntax::Named(option, value) = &argument.syntax else { continue };
            match option.as_str() {
                "word_order" => point.word_order = WordOrder::named(word(value)?).map_err(|it| it.at(&value.span))?,
                "unknown" => unknown = Some(value),
                _ => return Err(Problem::unknown("option", option, ["word_order", "unknown"]).at(&argument.span)),
            }
        }
        if let Some(ast) = unknown {
            let words = marker_words(&point, &compiler.constant(ast, None)?);
            point.unknown = Some(words.map_err(|cause| Problem::new(cause).at(&ast.span))?);
        }
        Ok((point, if table.holds_bits() { Type::Bool } else { ty.value_type() }))
    }
}

/// A manual gives such a marker as bits, so it may be written with or without a sign: 32768 in an `i16`, or -1 in a `u64`.
fn marker_words(point: &ModbusPoint, marker: &Value<'_>) -> Result<Vec<u16>, String> {
    let other_sign = match point.ty {
        RegisterType::Unsigned(count) => RegisterType::Signed(count),
        RegisterType::Signed(count) => RegisterType::Unsigned(count),
        other => other,
    };
    other_sign.encode(marker, point.word_order).or_else(|_| point.encode(marker))
}

/// A word, bare or in quotes.
fn word(ast: &Ast) -> Result<&str, Problem> {
    match &ast.syntax {
        Syntax::Literal(Value::Text(text)) => Ok(text),
        _ => ast.as_name().ok_or_else(|| Problem::new("expected a word, such as `i16`").at(&ast.span)),
    }
}

/// Whether a field of this source has one of the calls.
pub(super) fn reads_registers(args: &Args<'_>) -> bool {
    fn has_call(ast: &Ast, compiler: Compiler<'_>) -> bool {
        let is_ours = |name: &str| Table::named(name).is_some() && compiler.0.function(name).is_none();
        matches!(&ast.syntax, Syntax::Call(name, _) if is_ours(name))
            || ast.children().into_iter().any(|child| has_call(child, compiler))
    }
    let mut fields = args.declared(0).unwrap_or_default().iter();
    fields.any(|field| matches!(&field.from, Selector::Computed(ast) if has_call(ast, args.compiler())))
}
