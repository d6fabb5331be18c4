//! What the module `dsm` works on. It lives in the Lua state's app data.

use crate::Host;
use dsm_diagnostics::Location;
use dsm_runtime::{Catalogue, Network, Package, Problem, Subject};
use mlua::Lua;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

/// The line of the Lua code that is calling into Rust.
pub fn calling_line(lua: &Lua) -> Option<Location> {
    let line_at = |level| {
        lua.inspect_stack(level, |frame| {
            let source = frame.source().source?;
            Some(Location::of_line(source.strip_prefix('@')?, frame.current_line()?))
        })
    };
    (0..).map_while(line_at).flatten().next()
}

/// All that an edit can change.
#[derive(Clone, Default)]
pub struct Draft {
    pub network: Network,
    /// The line that made or last set each operator, variable and zone.
    pub lines: HashMap<Subject, Location>,
    /// The files that `dsm.mdsl` has imported.
    pub files: Vec<PathBuf>,
    /// The package to which new operators and variables belong.
    pub package: String,
}

impl Draft {
    pub fn current_package(&mut self) -> &mut Package {
        self.network.packages.entry(self.package.clone()).or_default()
    }
}

pub struct Session {
    pub catalogue: Catalogue,
    /// The script's own directory.
    pub directory: PathBuf,
    pub draft: Draft,
    /// The running network, at a console. Others edit it too, so the draft is only a copy.
    pub host: Option<Rc<dyn Host>>,
    in_transaction: bool,
}

impl Session {
    /// A session on the empty network.
    pub fn new(catalogue: Catalogue, directory: PathBuf) -> Self {
        let mut draft = Draft::default();
        draft.current_package().directory = directory.clone();
        Self { catalogue, directory, draft, host: None, in_transaction: false }
    }

    /// Looks at the session. `look` must not call Lua, whose finalizers could come back here.
    pub fn read<T>(lua: &Lua, look: impl FnOnce(&Session) -> T) -> T {
        Self::with(lua, |session| {
            if let Some(host) = session.followed() {
                session.draft.network = host.network();
            }
            look(session)
        })
    }

    /// The one way to change the network. `change` must be all or nothing, and must not call Lua.
    ///
    /// If the change makes or sets `subject`, the calling line is noted for it.
    pub fn edit(
        lua: &Lua,
        subject: Option<Subject>,
        change: impl FnOnce(&mut Draft, &Catalogue) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let origin = subject.and_then(|subject| Some((subject, calling_line(lua)?)));
        let session = &mut *lua.app_data_mut::<Self>().expect("the module is installed with a session");
        let change = |draft: &mut Draft, built_in: &Catalogue| {
            let catalogue = built_in.with_plugins(&draft.network)?;
            change(draft, &catalogue)
        };
        if let Some(host) = session.followed() {
            let mut change = Some(change);
            return host.edit(&mut |network| {
                std::mem::swap(network, &mut session.draft.network);
                let changed = change.take().map_or(Ok(()), |change| change(&mut session.draft, &session.catalogue));
                std::mem::swap(network, &mut session.draft.network);
                changed
            });
        }
        change(&mut session.draft, &session.catalogue)?;
        session.draft.lines.extend(origin);
        Ok(())
    }

    /// Runs several edits as one: if `edits` fails, none of them is kept.
    pub fn transaction(lua: &Lua, edits: impl FnOnce() -> mlua::Result<()>) -> mlua::Result<()> {
        let before = Self::read(lua, |session| session.draft.clone());
        let was_nested = Self::with(lua, |session| std::mem::replace(&mut session.in_transaction, true));
        let outcome = edits();
        let after = Self::with(lua, |session| {
            session.in_transaction = was_nested;
            session.draft.network.clone()
        });
        let mut commit = |network: &mut Network| {
            if *network != before.network {
                return Err(Problem::new("the network was changed from elsewhere meanwhile").hint("try again"));
            }
            network.clone_from(&after);
            Ok(())
        };
        let outcome = outcome.and_then(|()| match Self::host(lua).filter(|_| !was_nested) {
            Some(host) => host.edit(&mut commit).map_err(|problem| crate::convert::raise(lua, &problem)),
            None => Ok(()),
        });
        outcome.inspect_err(|_| Self::with(lua, |session| session.draft = before))
    }

    pub fn host(lua: &Lua) -> Option<Rc<dyn Host>> {
        Self::with(lua, |session| session.host.clone())
    }

    fn with<T>(lua: &Lua, work: impl FnOnce(&mut Self) -> T) -> T {
        work(&mut lua.app_data_mut::<Self>().expect("the module is installed with a session"))
    }

    /// The running network, unless a transaction keeps the draft apart from it.
    fn followed(&self) -> Option<Rc<dyn Host>> {
        self.host.clone().filter(|_| !self.in_transaction)
    }
}
