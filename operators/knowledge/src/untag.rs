//! `untag`: removes tags.

use dsm_runtime::state::Table;
use dsm_runtime::tuple::{Reader, Tuple};
use dsm_runtime::{Args, Declaration, Kind, Operator, Output, Parameter, Plan, Problem, Result, Schema, Timing};

pub fn declare() -> Declaration {
    Declaration::new("untag", "Removes the fields that came from the semantic store.", plan)
        .with(Parameter::new("tags", Kind::Names, "The tags to remove; by default, all.").positional())
        .example("plain = air |> tag({ SELECT ?r WHERE { ?r rdfs:label $room } }) |> untag();")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let named = args.fields("tags", args.input())?;
    let fields = args.input().fields();
    if let Some(at) = named.iter().position(|&index| !fields[index].is_tag) {
        let problem = Problem::new(format!("`{}` is not a tag", fields[named[at]].name));
        return Err(args.snippets("tags")[at].blame(problem.hint("`select` keeps only the fields that it names")));
    }
    let goes = |index: &usize| if named.is_empty() { fields[*index].is_tag } else { named.contains(index) };
    let kept: Vec<usize> = (1..fields.len()).filter(|index| !goes(index)).collect();
    let output = Schema::new(kept.iter().map(|&index| fields[index].clone()))?;
    Ok(Plan::operator(Untag { kept, reader: Reader::new(args.input()) }, [output]).stateless().named_fields_only())
}

struct Untag {
    kept: Vec<usize>,
    reader: Reader,
}

impl Operator for Untag {
    type State = ();

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        let row = self.reader.read(tuple);
        let mut writer = out.emit(0);
        for &index in &self.kept {
            writer.cell(row.cell(index));
        }
        Ok(())
    }
}
