//! Config files, as `check --offline --json` reads them. That command starts no server and connects
//! to no URL.

mod forms;
mod hosts;
mod keys;
mod mistakes;
mod numbers;
mod reloading;
mod skills;

use toolnexus::Value;

use crate::support::{program, run, write};

/// What the command `check` found.
struct Report {
    /// The exit status of the program.
    status: i32,
    /// An array with an object for each server that was read.
    servers: Value,
    /// One line for each problem, with its level and its message.
    problems: String,
}

/// Checks config files, each given as its name and its content. The environment variable
/// `SET_TOKEN` is set to `value-from-env`.
async fn check(files: &[(&str, &[u8])]) -> Report {
    let folder = tempfile::tempdir().unwrap();
    let mut command = program(folder.path(), &["check", "--offline", "--json"]);
    command.env("SET_TOKEN", "value-from-env");
    for (name, content) in files {
        write(folder.path(), name, content);
        command.args(["--config", name]);
    }

    let ended = run(&mut command, "").await;

    let report = ended.json();
    let mut problems = Vec::new();
    for problem in report["problems"].as_array().unwrap() {
        let message = problem["message"].as_str().unwrap();
        // The fixture has an agent that needs a model and a server, so any file gets these
        // warnings.
        if !message.contains("no model is configured") && !message.contains("`Maths Tutor` names") {
            problems.push(format!("{}: {message}", problem["level"]));
        }
    }
    Report {
        status: ended.status,
        servers: report["servers"].clone(),
        problems: problems.join("\n"),
    }
}

/// Checks one file named `mcp.json`, whose content is `text`.
async fn check_json(text: impl ToString) -> Report {
    check(&[("mcp.json", text.to_string().as_bytes())]).await
}
