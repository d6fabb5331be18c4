//! How the members of a record are read, where a field holds one or a list of them.

use crate::computed::Computed;
use crate::keys::path_of;
use dsm_runtime::Problem;
use dsm_runtime::expr::{Compiler, Declared, Selector};

/// The members of one record type.
#[derive(Clone, Debug, Default)]
pub(crate) struct MemberReadings {
    pub members: Vec<MemberReading>,
    pub computed: Computed,
}

#[derive(Clone, Debug)]
pub(crate) struct MemberReading {
    /// The keys that lead to each of its parts. A computed member has no part.
    pub paths: Vec<Vec<String>>,
    /// Its number among all the members inside its field, from 2.
    pub number: usize,
    pub inner: MemberReadings,
}

impl MemberReadings {
    /// The number that stands for the items of a field that holds no record.
    pub const ITEMS: usize = 1;

    pub fn new(field: &Declared) -> Result<Self, Problem> {
        Self::numbered(&field.members, &mut { Self::ITEMS })
    }

    fn numbered(declared: &[Declared], last: &mut usize) -> Result<Self, Problem> {
        let mut members = Vec::new();
        for member in declared {
            let paths = match &member.from {
                Selector::OwnName => vec![vec![member.name.clone()]],
                Selector::Names(names) => names.iter().map(|name| path_of(name)).collect(),
                Selector::Column(number) => vec![vec![(number - 1).to_string()]],
                Selector::Computed(_) => Vec::new(),
                Selector::Special(name, _) => {
                    let problem =
                        Problem::new(format!("`{}` is inside a record, so it cannot read `${name}`", member.name));
                    return Err(problem.hint("declare that field in the stream itself"));
                }
            };
            let inner = Self::numbered(&member.members, last)?;
            *last += 1;
            members.push(MemberReading { paths, number: *last, inner });
        }
        Ok(Self { members, computed: Computed::default() })
    }

    /// The greatest number of a member.
    pub fn last_number(&self) -> usize {
        self.members.last().map_or(Self::ITEMS, |member| member.number)
    }

    pub fn compile(&mut self, declared: &[Declared], compiler: Compiler<'_>) -> Result<(), Problem> {
        self.computed = Computed::compile(declared, compiler, &|at| at).map_err(|(_, problem)| problem)?;
        self.members
            .iter_mut()
            .zip(declared)
            .try_for_each(|(member, field)| member.inner.compile(&field.members, compiler))
    }
}
