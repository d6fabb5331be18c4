//! `dsm new`.

use crate::failure::Failure;
use crate::terminal;
use dsm_infer::starter::{self, Broker, ENVIRONMENT, File, NETWORK, PASSWORD_VARIABLE, RECIPES, Recipe, Starter};
use dsm_runtime::Error;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

const DETAILS: &str = "It writes the network `home.mdsl`, its tests `home.test.mdsl`, and a systemd unit that runs the \
network where it lies. A broker's password goes only into the file `environment`, which only you can read.";

#[derive(clap::Args)]
#[command(after_help = DETAILS)]
pub struct Arguments {
    /// The folder, which is made if it is not there. No file in it is overwritten
    #[arg(required_unless_present = "list")]
    folder: Option<PathBuf>,
    /// Start from this recipe of the cookbook. With no broker either, it is `washer`
    #[arg(long, value_name = "NAME")]
    recipe: Option<String>,
    /// The recipe's broker, or with no recipe one to listen to: `mqtt://HOST[/TOPIC]`. For a login, write
    /// `mqtt://USER@HOST` and set `DSM_PASSWORD`
    #[arg(long, value_name = "LOCATION")]
    broker: Option<String>,
    /// How many seconds to listen to the broker
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
    /// List the recipes
    #[arg(long, exclusive = true)]
    list: bool,
}

pub fn new(arguments: &Arguments) -> Result<(), Failure> {
    let Some(folder) = arguments.folder.as_ref().filter(|_| !arguments.list) else {
        let line = |recipe: &Recipe| format!("{:<16}{}\n", recipe.name, recipe.summary);
        return terminal::print(&RECIPES.iter().map(line).collect::<String>());
    };
    let recipe = arguments.recipe.as_deref().map(recipe_named).transpose()?;
    let broker = arguments.broker.as_ref().map(|it| Broker::parse(it, std::env::var(PASSWORD_VARIABLE).ok()));
    let broker = broker.transpose().map_err(Failure::usage)?;
    broker.iter().try_for_each(Broker::check)?;

    let unwritable = |error| Error::io(format_args!("cannot write to {}", folder.display()), &error);
    let dsm = std::env::current_exe().map_err(|error| Error::io("cannot find the program dsm", &error))?;
    let starter =
        Starter::new(&resolved(folder).map_err(unwritable)?, &dsm, broker.as_ref()).map_err(Failure::usage)?;
    let names = starter.names();
    if let Some(taken) = names.iter().map(|name| folder.join(name)).find(|path| path.symlink_metadata().is_ok()) {
        return Err(Failure::usage(format_args!("{} is there already; name another folder", taken.display())));
    }

    let program = match (recipe, &broker) {
        (None, Some(broker)) => look(broker, arguments.seconds)?,
        (recipe, broker) => {
            let recipe = recipe.unwrap_or(&RECIPES[0]);
            terminal::say(&format!("The recipe is `{}`. Change its topics to those of your devices.", recipe.name));
            if broker.as_ref().is_some_and(|broker| broker.topic.is_some()) {
                terminal::say("A recipe has its own topics, so the one in --broker is not used.");
            }
            recipe.program(broker.as_ref())
        }
    };
    let files = starter.files(program);
    create(folder, &files).map_err(unwritable)?;
    terminal::print(&files.iter().map(|file| format!("{}\n", folder.join(&file.name).display())).collect::<String>())?;
    terminal::say(&format!("In that folder, try:\n  dsm test {NETWORK}"));
    if files.iter().any(|file| file.name == ENVIRONMENT) {
        terminal::say(&format!("  set -a; . ./{ENVIRONMENT}; set +a    # the password is in that file"));
    }
    terminal::say(&format!("  dsm run {NETWORK} --state state --watch"));
    terminal::say("The first lines of the service file say how to keep it running.");
    Ok(())
}

fn recipe_named(name: &str) -> Result<&'static Recipe, Failure> {
    RECIPES.iter().find(|recipe| recipe.name == name).ok_or_else(|| {
        let advice = match dsm_runtime::nearest(name, RECIPES.iter().map(|recipe| recipe.name)) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => "`dsm new --list` shows them".into(),
        };
        Failure::usage(format_args!("there is no recipe `{name}`; {advice}"))
    })
}

fn look(broker: &Broker, seconds: u32) -> Result<starter::Program, Failure> {
    starter::look(broker, Duration::from_secs(seconds.into()), Arc::new(terminal::say)).map_err(|error| match error {
        dsm_infer::Error::NoMessages(_) => Failure::running(format_args!(
            "{error}; if the broker was reached, give more --seconds, or start from a --recipe"
        )),
        other => other.into(),
    })
}

/// The absolute path of a folder that may not be there yet, with no links and no `..`.
fn resolved(folder: &Path) -> io::Result<PathBuf> {
    let mut path = PathBuf::new();
    for part in std::path::absolute(folder)?.components() {
        match part {
            Component::ParentDir => drop(path.pop()),
            part => path.push(part),
        }
        path = path.canonicalize().unwrap_or(path);
    }
    Ok(path)
}

/// Writes all the files, or leaves none of them.
fn create(folder: &Path, files: &[File]) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut created = Vec::new();
    let outcome = files.iter().try_for_each(|file| {
        let path = folder.join(&file.name);
        let mode = if file.is_private { 0o600 } else { 0o666 };
        let mut opened = std::fs::File::options().write(true).create_new(true).mode(mode).open(&path)?;
        created.push(path);
        opened.write_all(file.text.as_bytes())
    });
    if outcome.is_err() {
        for path in created {
            // The error that is reported is the one that stopped the writing.
            let _ = std::fs::remove_file(path);
        }
    }
    outcome
}
