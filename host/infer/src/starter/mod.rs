//! The files of a new folder: a network, its test and a service file.

mod broker;
mod look;
mod recipes;
mod service;

pub use broker::{Broker, PASSWORD_VARIABLE};
pub use look::look;
pub use recipes::{RECIPES, Recipe};

use std::path::{Path, PathBuf};

/// The name of the network's file.
pub const NETWORK: &str = "home.mdsl";
/// The name of the file that holds the values for `env()`.
pub const ENVIRONMENT: &str = "environment";
const TESTS: &str = "home.test.mdsl";

/// Why a folder cannot be started as asked.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// It does not quote the location, which may hold a password.
    #[error("a broker is written mqtt://HOST, with a port, a topic or USER:PASSWORD@ if it needs them")]
    BadBroker,
    #[error("a service file cannot name {}, since it holds {:?}", .0.display(), .1)]
    BadPath(PathBuf, char),
}

/// The text of a network, and of its tests.
pub struct Program {
    network: String,
    tests: String,
}

pub struct File {
    pub name: String,
    pub text: String,
    /// Only its owner may read it.
    pub is_private: bool,
}

/// All of a new folder but its program.
pub struct Starter {
    service: File,
    environment: Option<File>,
}

impl Starter {
    /// `folder` and `dsm`, the program that the service runs, are absolute paths.
    pub fn new(folder: &Path, dsm: &Path, broker: Option<&Broker>) -> Result<Self, Refusal> {
        let environment = broker.and_then(Broker::environment);
        let environment = environment.map(|text| File { name: ENVIRONMENT.into(), text, is_private: true });
        Ok(Self { service: service::unit(folder, dsm)?, environment })
    }

    /// The names of the files, which are known before there is a program.
    pub fn names(&self) -> Vec<&str> {
        let environment = self.environment.iter().map(|file| file.name.as_str());
        [NETWORK, TESTS, &self.service.name].into_iter().chain(environment).collect()
    }

    pub fn files(self, program: Program) -> Vec<File> {
        let formatted = |name: &str, text: String| {
            let text = dsm_mdsl::format(Path::new(name), &text).unwrap_or(text);
            File { name: name.into(), text, is_private: false }
        };
        let files = [formatted(NETWORK, program.network), formatted(TESTS, program.tests), self.service];
        files.into_iter().chain(self.environment).collect()
    }
}
