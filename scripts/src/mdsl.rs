//! `dsm.mdsl`: adds mDSL statements to the network, which is how a script calls the operators that mDSL defines.

use crate::convert::{self, Converted};
use crate::edit::Handle;
use crate::session::{Session, calling_line};
use dsm_diagnostics::Severity;
use dsm_runtime::{Catalogue, Problem, Subject};
use mlua::{Lua, Value};
use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// The name that messages give to the text.
const NAME: &str = "(dsm.mdsl)";

struct Files<'a> {
    catalogue: &'a Catalogue,
    path: &'a Path,
    text: &'a str,
}

impl dsm_mdsl::Host for Files<'_> {
    fn catalogue(&self) -> &Catalogue {
        self.catalogue
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        if path == self.path {
            return Ok(self.text.into());
        }
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(dsm_mdsl::MAX_SOURCE as u64 + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        path.canonicalize()
    }
}

/// Gives a handle for each stream, by name.
pub fn add(lua: &Lua, [text]: &[Value; 1]) -> Converted<BTreeMap<String, Handle>> {
    let text = convert::text(text, "mDSL in a string")?;
    let line = calling_line(lua);
    let mut handles = BTreeMap::new();
    Session::edit(lua, None, |draft, catalogue| {
        let path = draft.network.packages.get("").map(|main| main.directory.join(NAME)).unwrap_or_else(|| NAME.into());
        let compilation = dsm_mdsl::compile_into(&draft.network, &path, &Files { catalogue, path: &path, text: &text });
        if let Some(error) = compilation.diagnostics.iter().find(|it| it.severity == Severity::Error) {
            let mut problem = Problem::new(&error.message);
            problem.hint.clone_from(&error.hint);
            problem.location.clone_from(&error.location);
            return Err(problem);
        }
        for (name, stream) in compilation.streams() {
            handles.insert(
                name.clone(),
                Handle { name: stream.from.clone(), output: Some(stream.output).filter(|&n| n > 0) },
            );
        }
        let made = compilation.network.operators.iter().filter(|spec| draft.network.operator(&spec.name) != Some(spec));
        draft.lines.extend(made.filter_map(|spec| Some((Subject::Operator(spec.name.clone()), line.clone()?))));
        draft.files.extend(compilation.files.into_iter().skip(1));
        draft.network = compilation.network;
        Ok(())
    })?;
    Ok(handles)
}
