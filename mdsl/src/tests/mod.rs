mod analysis;
mod definitions;
mod diagnostics;
mod format;
mod layout;
mod networks;

use crate::{Compilation, Host};
use dsm_runtime::{Catalogue, Declaration, Kind, Parameter, Problem};
use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};

const AIR: &str = "stream reading { time ts; string room; float co2; } reading air = in(\"air.csv\");\n";

/// Files under `/home`, which is also the working directory.
struct Memory<'a>(Catalogue, &'a [(&'a str, &'a [u8])]);

impl Host for Memory<'_> {
    fn catalogue(&self) -> &Catalogue {
        &self.0
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let path = self.canonicalize(path)?;
        let file = self.1.iter().find(|(name, _)| Path::new("/home").join(name) == path);
        file.map(|(_, bytes)| bytes.to_vec()).ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        let mut absolute = PathBuf::from("/home");
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => drop(absolute.pop()),
                part => absolute.push(part),
            }
        }
        Ok(absolute)
    }
}

/// The built-in operators, and `echo`, whose error is its body, marked from the second byte to the last but one.
fn catalogue() -> Catalogue {
    let mut catalogue = dsm_catalogue::catalogue();
    let echo = Declaration::new("echo", "", |args| {
        let body = args.text("body").unwrap_or_default();
        Err(Problem::new(body).at(&(1..body.len() - 1)).in_parameter("body"))
    });
    catalogue.add(echo.inputs(0..=1).with(Parameter::new("body", Kind::Body, "").positional()));
    catalogue
}

/// Compiles the first of these files.
fn compile_files(files: &[(&str, &[u8])]) -> Compilation {
    crate::compile(Path::new(files[0].0), &BTreeMap::new(), &Memory(catalogue(), files))
}

fn compile(text: &str) -> Compilation {
    compile_files(&[("net.mdsl", text.as_bytes())])
}
