//! Config files, through `check --offline --json`.

mod forms;
mod mistakes;

use toolnexus::Value;

use crate::support::{program, run, write};

struct Report {
    status: i32,
    servers: Value,
    /// One a line, without the fixture's own warning that it has no model.
    problems: String,
}

async fn check(files: &[(&str, &[u8])]) -> Report {
    let folder = tempfile::tempdir().unwrap();
    let mut command = program(folder.path(), &["check", "--offline", "--json"]);
    for (name, content) in files {
        write(folder.path(), name, content);
        command.args(["--config", name]);
    }
    let ended = run(command.env("SET_TOKEN", "value-from-env"), "").await;
    let report = ended.json();
    let problems = report["problems"]
        .as_array()
        .unwrap()
        .iter()
        .map(|problem| {
            format!(
                "{}: {}",
                problem["level"],
                problem["message"].as_str().unwrap()
            )
        });
    let problems: Vec<_> = problems
        .filter(|problem| !problem.contains("no model is configured"))
        .collect();
    Report {
        status: ended.status,
        servers: report["servers"].clone(),
        problems: problems.join("\n"),
    }
}

async fn check_json(text: impl ToString) -> Report {
    check(&[("mcp.json", text.to_string().as_bytes())]).await
}
