//! The steps and the changes on the page `upgrading.md` that no other module tests.
//!
//! The tasks that the first release stored are resumed in `stores::versions`.

mod agents;
mod config;
mod models;
mod operating;
mod servers;
mod steps;
mod tools;

use tempfile::TempDir;
use toolnexus::Value;

use crate::support::{Ended, program, run, write};

/// A working directory whose `mcp.json` has `config`.
fn folder_with(config: impl ToString) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "mcp.json", config.to_string());
    folder
}

async fn run_in(folder: &TempDir, arguments: &[&str]) -> Ended {
    run(&mut program(folder.path(), arguments), "").await
}

/// The members `key` of the objects in `list`.
fn members<'a>(list: &'a Value, key: &str) -> Vec<&'a Value> {
    let items = list.as_array().unwrap().iter();
    items.map(|item| &item[key]).collect()
}
