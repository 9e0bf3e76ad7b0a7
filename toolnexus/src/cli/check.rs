//! The command `check`: what the config and the skills mean, and whether each source answers.

use std::time::Duration;

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::terminal::{self, inert};
use crate::app::App;
use crate::sources::a2a::Peer;
use crate::sources::mcp::{McpServer, Remote, Transport};
use crate::support::error::{Level, Problem};
use crate::tool::Source;
use crate::toolkit::{SourceState, SourceStatus, Toolkit};

const PROGRESS_EVERY: Duration = Duration::from_secs(2);

/// One server or peer.
struct Row {
    source: Source,
    name: String,
    /// As the config has it, with its variables unexpanded.
    entry: Value,
    status: Option<SourceStatus>,
}

pub(super) async fn run(app: App, offline: bool, as_json: bool, stop: &CancellationToken) -> i32 {
    let mut problems = Vec::new();
    let (plan, _) = app.plan(false, &mut problems);
    let skills = plan.toolkit.skills();
    let mut rows: Vec<_> = plan
        .sources
        .servers
        .iter()
        .map(server_row)
        .chain(plan.sources.peers.iter().map(peer_row))
        .collect();
    #[cfg(feature = "openapi")]
    rows.extend(plan.sources.apis.iter().map(|api| Row {
        source: Source::OpenApi,
        name: api.name.clone(),
        entry: json!({ "name": api.name, "transport": "openapi", "enabled": true }),
        status: None,
    }));
    let mut failures = Vec::new();
    if !offline && !problems.iter().any(Problem::is_fatal) {
        let toolkit = plan.start();
        let statuses = stop.run_until_cancelled(first_results(&toolkit)).await;
        toolkit.close().await;
        let Some(statuses) = statuses else {
            return super::status::INTERRUPTED;
        };
        for row in &mut rows {
            row.status = statuses
                .iter()
                .find(|status| status.source == row.source && status.name == row.name)
                .cloned();
        }
        for status in &statuses {
            problems.extend(status.skipped.iter().map(|skipped| {
                Problem::warning(format!("{} leaves out {skipped}", status.label()))
            }));
        }
        failures.extend(statuses.iter().filter_map(|status| {
            Some(Problem::bad_entry(format!(
                "{} failed: {}",
                status.label(),
                status.error.as_ref()?
            )))
        }));
    }
    let count = |level| {
        problems
            .iter()
            .chain(&failures)
            .filter(|problem| problem.level() == level)
            .count()
    };
    let (errors, warnings) = (count(Level::Error), count(Level::Warning));
    if as_json {
        let of = |source| {
            rows.iter()
                .filter(|row| row.source == source)
                .map(Row::to_json)
                .collect::<Value>()
        };
        let skills: Value = skills
            .iter()
            .map(|skill| json!({ "name": skill.name(), "description": skill.description() }))
            .collect();
        let report = json!({ "servers": of(Source::Mcp), "agents": of(Source::A2a), "apis": of(Source::OpenApi), "skills": skills, "problems": ([problems, failures].concat()) });
        terminal::print(format_args!("{report:#}"));
    } else {
        print_table(&rows);
        problems
            .iter()
            .for_each(|problem| terminal::print(inert(&problem.to_string())));
        let of = |source| rows.iter().filter(|row| row.source == source).count();
        let counts = [
            (of(Source::Mcp), "server"),
            (of(Source::A2a), "peer"),
            (skills.len(), "skill"),
            (errors, "error"),
            (warnings, "warning"),
        ];
        terminal::print(
            counts
                .map(|(count, noun)| format!("{count} {noun}{}", if count == 1 { "" } else { "s" }))
                .join(", "),
        );
    }
    (errors > 0).into()
}

async fn first_results(toolkit: &Toolkit) -> Vec<SourceStatus> {
    let mut waited = Duration::ZERO;
    loop {
        let waiting: Vec<_> = toolkit
            .status()
            .into_iter()
            .filter(|status| status.state == SourceState::Connecting)
            .map(|status| status.name)
            .collect();
        if !waiting.is_empty() {
            terminal::note(inert(&format!(
                "waiting for {} ({} s)",
                waiting.join(", "),
                waited.as_secs()
            )));
        }
        if tokio::time::timeout(PROGRESS_EVERY, toolkit.ready())
            .await
            .is_ok()
        {
            return toolkit.status();
        }
        waited += PROGRESS_EVERY;
    }
}

fn server_row(server: &McpServer) -> Row {
    let mut entry = match &server.transport {
        Transport::Stdio(command) => {
            json!({ "name": server.name, "transport": "stdio", "command": command })
        }
        Transport::Remote(url, kind) => {
            json!({ "name": server.name, "transport": if *kind == Remote::Sse { "sse" } else { "http" }, "url": url })
        }
    };
    (entry["enabled"], entry["timeoutMs"]) = (server.enabled.into(), milliseconds(server.timeout));
    Row {
        source: Source::Mcp,
        name: server.name.clone(),
        entry,
        status: None,
    }
}

fn peer_row(peer: &Peer) -> Row {
    let entry = json!({ "name": peer.name, "card": peer.card, "enabled": peer.enabled, "timeoutMs": milliseconds(peer.timeout) });
    Row {
        source: Source::A2a,
        name: peer.name.clone(),
        entry,
        status: None,
    }
}

fn milliseconds(time: Duration) -> Value {
    ((time.as_secs_f64() * 1000.0).round() as u64).into()
}

impl Row {
    fn to_json(&self) -> Value {
        let mut entry = self.entry.clone();
        if let (Some(status), Value::Object(members)) = (&self.status, &mut entry) {
            let (elapsed, error, stderr) = (
                status.elapsed.map(milliseconds),
                json!(status.error),
                json!(status.stderr),
            );
            let found = [
                ("status", json!(status.state)),
                ("protocol", json!(status.protocol)),
                ("tools", status.tools.into()),
                ("elapsedMs", elapsed.into()),
            ];
            members.extend(
                found
                    .into_iter()
                    .chain([("error", error), ("stderr", stderr)])
                    .map(|(name, value)| (name.to_owned(), value)),
            );
        }
        entry
    }

    fn cells(&self) -> [String; 6] {
        let (name, kind) = (
            self.name.clone(),
            self.entry["transport"].as_str().unwrap_or("a2a").to_owned(),
        );
        let Some(status) = &self.status else {
            return [
                name,
                kind,
                if self.entry["enabled"] == true {
                    "enabled"
                } else {
                    "disabled"
                }
                .into(),
                "-".into(),
                "-".into(),
                "-".into(),
            ];
        };
        let tools = (status.state == SourceState::Connected).then(|| status.tools.to_string());
        let [protocol, tools, time] = [
            status.protocol.clone(),
            tools,
            status
                .elapsed
                .map(|time| format!("{} ms", time.as_millis())),
        ]
        .map(|cell| cell.unwrap_or("-".into()));
        [name, kind, status.state.to_string(), protocol, tools, time]
    }
}

fn print_table(rows: &[Row]) {
    let heading = ["NAME", "TRANSPORT", "STATUS", "PROTOCOL", "TOOLS", "TIME"].map(String::from);
    let cells: Vec<_> = (!rows.is_empty())
        .then_some(heading)
        .into_iter()
        .chain(rows.iter().map(Row::cells))
        .collect();
    let statuses = [None]
        .into_iter()
        .chain(rows.iter().map(|row| row.status.as_ref()));
    for (line, status) in terminal::table(&cells).into_iter().zip(statuses) {
        terminal::print(line);
        if let Some((error, stderr)) =
            status.and_then(|status| Some((status.error.as_ref()?, &status.stderr)))
        {
            terminal::print(format_args!("    {}", inert(error)));
            stderr
                .iter()
                .for_each(|line| terminal::print(format_args!("    | {line}")));
        }
    }
}
