//! A folder with a config, and with the definitions of the mock server `up`.

use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tokio::process::Command;
use toolnexus::{SourceState, Toolkit, ToolkitBuilder, Value, json};

use crate::support::{Ended, MOCK, program, run, with_timeout, write};

pub(super) struct Site {
    _folder: TempDir,
    pub(super) path: PathBuf,
}

/// What the command `check` has found.
pub(super) struct Checked {
    pub(super) status: i32,
    /// One line for each problem, with its level and its message.
    pub(super) problems: String,
    pub(super) servers: Value,
}

/// A tool that gets a record of an organisation.
pub(super) fn get() -> Value {
    json!({
        "name": "get",
        "description": "Gets a record.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "org": { "type": "string" },
                "id": { "type": "integer" },
                "limit": { "type": "integer", "maximum": 500 },
            },
            "required": ["org", "id"],
        },
    })
}

/// A tool that takes any arguments.
pub(super) fn open(name: &str) -> Value {
    json!({ "name": name, "description": "Does a thing.", "inputSchema": { "type": "object" } })
}

/// Adds the members of `more` to the object `base`.
pub(super) fn with(mut base: Value, more: Value) -> Value {
    let more = more.as_object().unwrap().clone();
    base.as_object_mut().unwrap().extend(more);
    base
}

impl Site {
    /// Makes a site whose server has the tools `get` and `put`.
    pub(super) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let site = Self {
            path: folder.path().canonicalize().unwrap(),
            _folder: folder,
        };
        site.define(json!([get(), open("put")]));
        site
    }

    /// Makes a site whose config has `more` in the server's entry, and `settings` as `toolnexus`.
    pub(super) fn with(more: Value, settings: Value) -> Self {
        let site = Self::new();
        site.configure(more, settings);
        site
    }

    pub(super) fn write(&self, name: &str, content: impl ToString) -> PathBuf {
        write(&self.path, name, content.to_string())
    }

    pub(super) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path.join(name)).unwrap_or_default()
    }

    pub(super) fn define(&self, tools: Value) {
        self.write("tools.json", json!({ "tools": tools }));
    }

    /// The config entry of the server, with `more` in it.
    pub(super) fn entry(&self, more: Value) -> Value {
        with(
            json!({ "command": [MOCK, "defined", self.path.join("tools.json")] }),
            more,
        )
    }

    pub(super) fn configure(&self, more: Value, settings: Value) {
        let config = json!({ "mcpServers": { "up": self.entry(more) }, "toolnexus": settings });
        self.write("mcp.json", config);
    }

    /// What the server has done: `start` for each start, and the name of each tool that was called.
    pub(super) fn events(&self) -> Vec<String> {
        self.read("tools.log").lines().map(Into::into).collect()
    }

    pub(super) fn forget_events(&self) {
        self.write("tools.log", "");
    }

    pub(super) fn builder(&self) -> ToolkitBuilder {
        Toolkit::builder().config(self.path.join("mcp.json"))
    }

    pub(super) async fn toolkit(&self) -> Toolkit {
        let toolkit = self.builder().build().await.unwrap();
        with_timeout(toolkit.ready()).await;
        toolkit
    }

    /// The `fixture` program, which reads the site's config.
    pub(super) fn program(&self, arguments: &[&str]) -> Command {
        program(&self.path, arguments)
    }

    pub(super) async fn run(&self, arguments: &[&str]) -> Ended {
        run(&mut self.program(arguments), "").await
    }

    /// Runs `lock`, which must succeed, and forgets that this has started the server.
    pub(super) async fn lock(&self) {
        let ended = self.run(&["lock"]).await;
        assert_eq!(ended.status, 0, "{}", ended.stderr);
        self.forget_events();
    }

    pub(super) async fn check(&self) -> Checked {
        Checked::of(&mut self.program(&["check", "--json"])).await
    }

    pub(super) async fn check_offline(&self) -> Checked {
        Checked::of(&mut self.program(&["check", "--offline", "--json"])).await
    }

    pub(super) fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path.join(name)
    }
}

impl Checked {
    pub(super) async fn of(command: &mut Command) -> Self {
        let ended = run(command, "").await;
        let report = ended.json();
        let problems = report["problems"].as_array().unwrap().iter();
        let text = |problem: &Value, key| problem[key].as_str().unwrap().to_owned();
        let mut lines: Vec<_> = problems
            .map(|problem| format!("{}: {}", text(problem, "level"), text(problem, "message")))
            .collect();
        // The fixture has an agent that needs a model and a server.
        lines.retain(|it| !it.contains("no model is configured") && !it.contains("`Maths Tutor`"));
        Self {
            status: ended.status,
            problems: lines.join("\n"),
            servers: report["servers"].clone(),
        }
    }
}

/// Calls a tool, and returns the text of its result or its error.
pub(super) async fn text(toolkit: &Toolkit, name: &str, arguments: Value) -> String {
    with_timeout(toolkit.execute(name, arguments)).await.text()
}

/// Calls a tool of the mock, and returns what that has seen.
pub(super) async fn seen(toolkit: &Toolkit, name: &str, arguments: Value) -> Value {
    let text = text(toolkit, name, arguments).await;
    serde_json::from_str(&text).expect(&text)
}

pub(super) fn state(toolkit: &Toolkit) -> SourceState {
    toolkit.status()[0].state
}

/// Reloads the config, and waits for the servers that this starts.
pub(super) async fn reload(toolkit: &Toolkit) {
    toolkit.reload().unwrap();
    with_timeout(toolkit.ready()).await;
}
