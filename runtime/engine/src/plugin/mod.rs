//! Operators, sources and sinks in shared libraries. `plugin/include/dsm_plugin.h` is the contract.
//!
//! Only `library` and `instance` touch foreign memory. What they copy out is validated before the engine sees it.

mod declare;
mod image;
mod instance;
mod library;
mod operator;
mod reply;
mod sink;
mod source;

use crate::{Catalogue, Network, Problem};
use std::borrow::Cow;
use std::path::Path;

impl Catalogue {
    /// Adds all that a plugin declares, or nothing. This runs the library's code. Loading it again changes nothing.
    pub fn load_plugin(&mut self, path: &Path) -> Result<(), Problem> {
        let refuse = |cause: String| Problem::new(format!("cannot load the plugin {}: {cause}", path.display()));
        // A link to the library is not followed, so that pointing it elsewhere counts as a new build.
        let file = std::path::absolute(path).unwrap_or_else(|_| path.into());
        let resolved = || Some(file.parent()?.canonicalize().ok()?.join(file.file_name()?));
        let file = resolved().unwrap_or(file);
        if self.iter().any(|known| known.plugin.as_ref() == Some(&file)) {
            return Ok(());
        }
        let mut extended = self.clone();
        for kind in library::load(&file).map_err(|cause| refuse(cause.to_string()))? {
            let name = &kind.name;
            match extended.get(name).map(|known| &known.plugin) {
                Some(None) => return Err(refuse(format!("`{name}` is the name of a built-in operator"))),
                Some(Some(other)) => {
                    return Err(refuse(format!("`{name}` is already declared by {}", other.display())));
                }
                None => extended.add(declare::declaration(kind).map_err(|cause| refuse(format!("`{name}` {cause}")))?),
            }
        }
        *self = extended;
        Ok(())
    }

    /// This catalogue, with the plugins of a network.
    pub fn with_plugins(&self, network: &Network) -> Result<Cow<'_, Self>, Problem> {
        let mut catalogue = Cow::Borrowed(self);
        network.plugins.iter().try_for_each(|path| catalogue.to_mut().load_plugin(path))?;
        Ok(catalogue)
    }
}
