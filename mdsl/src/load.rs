//! Reads and parses a file and all that it imports.

use crate::findings::Findings;
use crate::source::{Site, Sources};
use crate::syntax::{self, Form, Rules, Statement, Word};
use crate::{Host, MAX_SOURCE, standard};
use dsm_runtime::{Catalogue, Network, Problem, text};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// The most files in a program. It also bounds the recursion over imports.
const MAX_FILES: usize = 128;

/// One file, which is one package.
pub struct Unit {
    /// Its name in the network: empty for the main file.
    pub package: String,
    /// Its number among the sources.
    pub file: usize,
    pub directory: PathBuf,
    /// Where it imports mDSL or rules, and the number of each such file.
    pub imports: Vec<(Site, usize)>,
    /// The packages that it can name, itself included: each as it is written, and as the network has it.
    pub visible: HashMap<String, String>,
    pub statements: Vec<Statement>,
}

/// Every file comes after those that it imports.
pub fn load(path: &Path, host: &dyn Host, sources: &mut Sources, findings: &mut Findings) -> Vec<Unit> {
    let mut loader = Loader {
        host,
        sources,
        findings,
        units: Vec::new(),
        open: Vec::new(),
        done: HashMap::new(),
        size: 0,
        main_directory: PathBuf::new(),
    };
    loader.file(path, None);
    loader.units
}

/// The host's catalogue, with the plugins that any of the files names, or that the running network has.
pub fn plugins(units: &[Unit], running: Option<&Network>, host: &dyn Host, findings: &mut Findings) -> Catalogue {
    let mut catalogue = host.catalogue().clone();
    for path in running.iter().flat_map(|running| &running.plugins) {
        // Checking the whole network reports a failure.
        let _ = host.load_plugin(&mut catalogue, path);
    }
    for unit in units {
        for statement in &unit.statements {
            if let Form::Plugin(file) = &statement.form
                && let Err(problem) = host.load_plugin(&mut catalogue, &unit.directory.join(&file.text))
            {
                findings.report(file.site, problem);
                findings.lacks_foundation = true;
            }
        }
    }
    catalogue
}

/// Whether an import is for the semantic store, which also explains the syntaxes among these that it cannot read.
pub fn is_ontology(file: &str) -> bool {
    const KNOWN: [&str; 16] = [
        "ttl", "nt", "n3", "nq", "trig", "rdf", "rdfs", "xml", "owl", "owx", "ofn", "omn", "jsonld", "json", "swrl",
        "ocl",
    ];
    KNOWN.iter().any(|known| has_extension(file, known))
}

fn has_extension(file: &str, extension: &str) -> bool {
    Path::new(file).extension().is_some_and(|given| given.eq_ignore_ascii_case(extension))
}

struct Loader<'a> {
    host: &'a dyn Host,
    sources: &'a mut Sources,
    findings: &'a mut Findings,
    units: Vec<Unit>,
    /// The chain of imports that is being followed, by canonical path.
    open: Vec<PathBuf>,
    /// The package of each file that has been loaded, by canonical path.
    done: HashMap<PathBuf, String>,
    size: usize,
    main_directory: PathBuf,
}

impl Loader<'_> {
    /// Loads a file unless it has been, and gives its package's name.
    fn file(&mut self, path: &Path, import: Option<Site>) -> Option<String> {
        self.try_file(path, None, import.is_none()).map_err(|problem| self.fail(import, problem)).ok()
    }

    fn fail(&mut self, import: Option<Site>, problem: Problem) {
        self.findings.report(import, problem);
        self.findings.lacks_foundation = true;
    }

    /// `built_in` is the text of a file that is on no disk.
    fn try_file(&mut self, path: &Path, built_in: Option<&str>, is_main: bool) -> Result<String, Problem> {
        // A pipe has no canonical name, and a missing file is better reported by `read`.
        let identity = self.host.canonicalize(path).ok().filter(|_| built_in.is_none()).unwrap_or_else(|| path.into());
        if let Some(package) = self.done.get(&identity) {
            return Ok(package.clone());
        }
        if let Some(first) = self.open.iter().position(|open| *open == identity) {
            let chain = self.open[first..].iter().chain([&identity]);
            let names: Vec<_> = chain.map(|path| path.file_name().unwrap_or_default().to_string_lossy()).collect();
            let problem = Problem::new(format!("these files import each other: {}", names.join(" -> ")));
            return Err(problem.hint("move what they share into a file of its own"));
        }
        if has_extension(&path.to_string_lossy(), "dura") {
            let hint = format!("write a network that defines their streams, with `import \"{}\";`", path.display());
            return Err(Problem::new("rules do not run by themselves").hint(hint));
        }
        let (file, directory) = match built_in {
            Some(text) => (self.sources.add_built_in(path, text), self.main_directory.clone()),
            None => self.read(path)?,
        };
        if is_main {
            self.main_directory.clone_from(&directory);
        }
        let mut parsed = syntax::parse(file, self.sources.file(file), self.findings);
        let stem = || path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let name = parsed.package.map_or_else(stem, |name| name.text);
        let package = if is_main { String::new() } else { name.clone() };

        let mut visible = HashMap::from([(name.clone(), package.clone())]);
        let mut imports = Vec::new();
        self.open.push(identity.clone());
        for statement in &mut parsed.statements {
            match &statement.form {
                Form::Import(target) if has_extension(&target.text, "dura") => match self.rules(path, target) {
                    Ok(rules) => {
                        imports.push((rules.site, rules.text.file));
                        statement.form = Form::Rules(rules);
                    }
                    Err(problem) => self.fail(Some(target.site), problem),
                },
                Form::Import(target) => {
                    let Some(name) = self.import(path, target) else { continue };
                    imports.extend(
                        self.units.iter().find(|unit| unit.package == name).map(|unit| (target.site, unit.file)),
                    );
                    visible.insert(name.clone(), name);
                }
                _ => {}
            }
        }
        self.open.pop();

        let taken = self.units.iter().any(|unit| unit.package == package);
        self.done.insert(identity, name.clone());
        self.units.push(Unit { package, file, directory, imports, visible, statements: parsed.statements });
        if taken {
            let problem = Problem::new(format!("two files are both the package `{name}`"));
            return Err(problem.hint("give one another name, with `package NAME { … }`"));
        }
        Ok(name)
    }

    /// A `.dura` file is a block of the package that imports it, named after the file.
    fn rules(&mut self, from: &Path, target: &Word) -> Result<Rules, Problem> {
        let path = from.with_file_name("").join(&target.text);
        let (file, _) = self.read(&path)?;
        let name = format!("rules_{}", path.file_stem().unwrap_or_default().to_string_lossy());
        let text = Site { file, start: 0, end: self.sources.file(file).len() };
        Ok(Rules { name: Some(name), options: Vec::new(), text, site: target.site })
    }

    fn import(&mut self, from: &Path, target: &Word) -> Option<String> {
        let path = from.with_file_name("").join(&target.text);
        if has_extension(&target.text, "mdsl") {
            return if self.findings.is_full() { None } else { self.file(&path, Some(target.site)) };
        }
        if is_ontology(&target.text) {
            return None;
        }
        if target.text.starts_with(standard::PREFIX) {
            let path = PathBuf::from(format!("{}.mdsl", target.text));
            let loaded = standard::find(&target.text).and_then(|text| self.try_file(&path, Some(text), false));
            return loaded.map_err(|problem| self.fail(Some(target.site), problem)).ok();
        }
        let hint = "`import` reads `.mdsl`, `.dura`, `.swrl` and `.ocl` files, and ontologies: `.ttl`, `.nt`, `.rdf`, `.owl` and `.jsonld`";
        let problem = Problem::new(format!("cannot import `{}`", target.text)).hint(hint);
        self.fail(Some(target.site), problem);
        None
    }

    /// Adds a file to the sources, and gives its number and its absolute directory.
    fn read(&mut self, path: &Path) -> Result<(usize, PathBuf), Problem> {
        if self.open.len() + self.done.len() == MAX_FILES {
            return Err(Problem::new(format!("a program can have at most {MAX_FILES} files")));
        }
        let unreadable = |error| Problem::new(format!("cannot read {}: {error}", path.display()));
        let bytes = self.host.read(path).map_err(unreadable)?;
        self.size += bytes.len();
        if self.size > MAX_SOURCE {
            let limit = format!("a program can be at most {} MiB, with its imports", MAX_SOURCE >> 20);
            return Err(Problem::new(format!("{} is too large: {limit}", path.display())));
        }
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let directory = self.host.canonicalize(parent).map_err(unreadable)?;
        let text = text::decode(&bytes).map_err(|cause| unreadable(std::io::Error::other(cause)))?;
        Ok((self.sources.add(path, &text), directory))
    }
}
