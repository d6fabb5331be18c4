//! `dsm lsp`.

use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Arguments {
    /// Load the plugins that a file names, so that their operators are checked too. This runs their code
    #[arg(long)]
    plugins: bool,
    /// Many editors say this. The server always talks on standard input and output
    #[arg(long = "stdio", hide = true)]
    _stdio: bool,
}

#[cfg(feature = "lsp")]
pub fn lsp(arguments: &Arguments) -> Result<(), Failure> {
    use dsm_lsp::Plugins;
    let plugins = if arguments.plugins { Plugins::Load } else { Plugins::Skip };
    dsm_lsp::serve(dsm_host::catalogue(), plugins).map_err(Failure::running)
}

#[cfg(not(feature = "lsp"))]
pub fn lsp(arguments: &Arguments) -> Result<(), Failure> {
    Err(Failure::lacks_feature(if arguments.plugins { "`dsm lsp --plugins`" } else { "`dsm lsp`" }, "lsp"))
}
