//! The command line of a `serve!()` program.

mod commands;
mod flags;
mod install;
mod own_flags;
mod sources;
mod variables;

use std::path::Path;

use tokio::process::Command;

use crate::support::program;

/// The fixture in its form with flags of its own.
pub(crate) fn with_own_flags(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = program(folder, arguments);
    command.env("FIXTURE_OWN_FLAGS", "1");
    command
}
