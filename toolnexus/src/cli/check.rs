//! The command `check`, which reports on the config and the skills, and tries each source.

use std::time::Duration;

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::status::{FAILURE, INTERRUPTED, SUCCESS};
use super::terminal::{self, sanitize};
use super::{inherited, lock};
use crate::app::{App, Plan};
use crate::sources::a2a::Peer;
use crate::sources::mcp::{McpServer, Remote, Transport};
use crate::support::error::{Level, Problem};
use crate::tool::Source;
use crate::toolkit::{SourceState, SourceStatus, Toolkit};

/// How often the user is told which sources are still connecting.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

const HEADINGS: [&str; 6] = ["NAME", "TRANSPORT", "STATUS", "PROTOCOL", "TOOLS", "TIME"];

/// Prints the report, and returns a failure if it has any error. No source is started if `offline`
/// is set, or if a problem would stop start-up.
pub(super) async fn run(
    mut app: App,
    offline: bool,
    as_json: bool,
    stop: &CancellationToken,
) -> i32 {
    let mut problems = Vec::new();
    let is_on_network = false;
    // The config may be meant for stdio, where nobody signs in.
    app.setup.is_without_http = true;
    let (plan, service) = app.plan(is_on_network, &mut problems);
    let mut report = Report::new(&plan, problems);

    if report.problems.iter().any(Problem::is_fatal) {
        // What a pattern matches cannot be told from a config that is read only in part.
    } else if offline {
        report.problems.extend(service.warnings(&plan.unstarted()));
        report.problems.extend(plan.toolkit.check_lock());
    } else {
        let toolkit = plan.eagerly().start();
        let statuses = stop.run_until_cancelled(wait_for_sources(&toolkit)).await;
        report.problems.extend(service.warnings(&[]));
        report.problems.extend(toolkit.check_lock());
        toolkit.close().await;

        let Some(statuses) = statuses else {
            return INTERRUPTED;
        };
        report.add_statuses(&statuses);
    }

    if as_json {
        terminal::print(format_args!("{:#}", report.to_json()));
    } else {
        report.print();
    }
    if report.count_problems(Level::Error) > 0 {
        FAILURE
    } else {
        SUCCESS
    }
}

/// Waits until each source has connected or failed, and returns their statuses.
async fn wait_for_sources(toolkit: &Toolkit) -> Vec<SourceStatus> {
    let mut waited = Duration::ZERO;
    loop {
        let connecting: Vec<_> = toolkit
            .status()
            .into_iter()
            .filter(|status| status.state == SourceState::Connecting)
            .map(|status| status.name)
            .collect();
        if !connecting.is_empty() {
            let names = connecting.join(", ");
            terminal::note(sanitize(&format!(
                "waiting for {names} ({} s)",
                waited.as_secs()
            )));
        }

        if tokio::time::timeout(PROGRESS_INTERVAL, toolkit.ready())
            .await
            .is_ok()
        {
            if toolkit.has_lock() {
                lock::settle(toolkit).await;
            }
            return toolkit.status();
        }
        waited += PROGRESS_INTERVAL;
    }
}

/// Everything that the check has found.
struct Report {
    rows: Vec<Row>,
    /// The name and description of each skill.
    skills: Vec<Value>,
    problems: Vec<Problem>,
    /// The errors of sources that failed. They are kept apart from `problems` because the table
    /// shows each of them under its row.
    failures: Vec<Problem>,
}

impl Report {
    fn new(plan: &Plan, mut problems: Vec<Problem>) -> Self {
        problems.extend(inherited::warnings(plan));
        let mut rows = Vec::new();
        rows.extend(plan.sources.servers.iter().map(Row::for_server));
        rows.extend(plan.sources.peers.iter().map(Row::for_peer));
        #[cfg(feature = "openapi")]
        rows.extend(plan.sources.apis.iter().map(|api| Row::for_api(&api.name)));

        let skills = plan
            .toolkit
            .skills()
            .iter()
            .map(|skill| json!({ "name": skill.name(), "description": skill.description() }))
            .collect();

        Self {
            rows,
            skills,
            problems,
            failures: Vec::new(),
        }
    }

    /// Records how each source's first attempt to connect went.
    fn add_statuses(&mut self, statuses: &[SourceStatus]) {
        for row in &mut self.rows {
            row.status = statuses
                .iter()
                .find(|status| status.source == row.source && status.name == row.name)
                .cloned();
        }

        for status in statuses {
            let label = status.label();
            for skipped in &status.skipped {
                self.problems
                    .push(Problem::warning(format!("{label} leaves out {skipped}")));
            }
            for warning in &status.warnings {
                self.problems
                    .push(Problem::warning(format!("{label} {warning}")));
            }
            if let Some(error) = &status.error {
                self.failures
                    .push(Problem::bad_entry(format!("{label} failed: {error}")));
            }
        }
    }

    fn all_problems(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter().chain(&self.failures)
    }

    fn count_problems(&self, level: Level) -> usize {
        self.all_problems()
            .filter(|problem| problem.level() == level)
            .count()
    }

    fn rows_of(&self, source: Source) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(move |row| row.source == source)
    }

    fn to_json(&self) -> Value {
        let entries_of = |source| self.rows_of(source).map(Row::to_json).collect::<Value>();
        let problems: Vec<_> = self.all_problems().collect();
        json!({
            "servers": entries_of(Source::Mcp),
            "agents": entries_of(Source::A2a),
            "apis": entries_of(Source::OpenApi),
            "skills": self.skills,
            "problems": problems,
        })
    }

    /// Prints the table of sources, the problems, and a line of totals.
    fn print(&self) {
        self.print_table();
        for problem in &self.problems {
            terminal::print(sanitize(&problem.to_string()));
        }

        let totals = [
            count_with_noun(self.rows_of(Source::Mcp).count(), "server"),
            count_with_noun(self.rows_of(Source::A2a).count(), "peer"),
            count_with_noun(self.skills.len(), "skill"),
            count_with_noun(self.count_problems(Level::Error), "error"),
            count_with_noun(self.count_problems(Level::Warning), "warning"),
        ];
        terminal::print(totals.join(", "));
    }

    fn print_table(&self) {
        if self.rows.is_empty() {
            return;
        }

        let mut cells = vec![HEADINGS.map(String::from)];
        cells.extend(self.rows.iter().map(Row::cells));
        let lines = terminal::table(&cells);

        terminal::print(&lines[0]);
        for (line, row) in lines[1..].iter().zip(&self.rows) {
            terminal::print(line);
            row.print_failure();
        }
    }
}

/// One MCP server, A2A peer or OpenAPI document.
struct Row {
    source: Source,
    name: String,
    /// The source's settings, with their variables unexpanded.
    entry: Value,
    /// This is `None` if the source was not tried.
    status: Option<SourceStatus>,
}

impl Row {
    fn new(source: Source, name: &str, entry: Value) -> Self {
        Self {
            source,
            name: name.to_owned(),
            entry,
            status: None,
        }
    }

    fn for_server(server: &McpServer) -> Self {
        let mut entry = match &server.transport {
            Transport::Stdio(command) => {
                json!({ "name": server.name, "transport": "stdio", "command": command })
            }
            Transport::Remote(url, kind) => {
                let transport = if *kind == Remote::Sse { "sse" } else { "http" };
                json!({ "name": server.name, "transport": transport, "url": url })
            }
        };
        entry["enabled"] = server.enabled.into();
        entry["timeoutMs"] = rounded_millis(server.timeout).into();
        Self::new(Source::Mcp, &server.name, entry)
    }

    fn for_peer(peer: &Peer) -> Self {
        let entry = json!({
            "name": peer.name,
            "card": peer.card,
            "enabled": peer.enabled,
            "timeoutMs": rounded_millis(peer.timeout),
        });
        Self::new(Source::A2a, &peer.name, entry)
    }

    #[cfg(feature = "openapi")]
    fn for_api(name: &str) -> Self {
        let entry = json!({ "name": name, "transport": "openapi", "enabled": true });
        Self::new(Source::OpenApi, name, entry)
    }

    fn to_json(&self) -> Value {
        let mut entry = self.entry.clone();
        if let Some(status) = &self.status {
            entry["status"] = json!(status.state);
            entry["protocol"] = json!(status.protocol);
            entry["tools"] = json!(status.tools);
            entry["elapsedMs"] = json!(status.elapsed.map(rounded_millis));
            entry["error"] = json!(status.error);
            entry["stderr"] = json!(status.stderr);
        }
        entry
    }

    /// The cells under [`HEADINGS`].
    fn cells(&self) -> [String; 6] {
        let blank = || "-".to_owned();
        let name = self.name.clone();
        let transport = self.entry["transport"].as_str().unwrap_or("a2a").to_owned();

        let Some(status) = &self.status else {
            let state = if self.entry["enabled"] == true {
                "enabled"
            } else {
                "disabled"
            };
            return [name, transport, state.to_owned(), blank(), blank(), blank()];
        };

        let protocol = status.protocol.clone().unwrap_or_else(blank);
        let tools = match status.state {
            SourceState::Connected => status.tools.to_string(),
            _ => blank(),
        };
        let time = match status.elapsed {
            Some(elapsed) => format!("{} ms", elapsed.as_millis()),
            None => blank(),
        };
        [
            name,
            transport,
            status.state.to_string(),
            protocol,
            tools,
            time,
        ]
    }

    /// If the source failed, prints its error and what it wrote to stderr.
    fn print_failure(&self) {
        if let Some(status) = &self.status
            && let Some(error) = &status.error
        {
            terminal::print(format_args!("    {}", sanitize(error)));
            for line in &status.stderr {
                terminal::print(format_args!("    | {line}"));
            }
        }
    }
}

fn rounded_millis(duration: Duration) -> u64 {
    (duration.as_secs_f64() * 1000.0).round() as u64
}

/// Such as `1 server` or `2 servers`.
fn count_with_noun(count: usize, noun: &str) -> String {
    let suffix = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{suffix}")
}
