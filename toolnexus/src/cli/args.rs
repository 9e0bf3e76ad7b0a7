//! The commands and flags. Their doc comments are the help text.

use std::path::PathBuf;
use std::time::SystemTime;

use clap::builder::NonEmptyStringValueParser;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, civil};
use serde_json::Value;

use crate::llm::Style;

pub(super) const DEFAULT_CONFIG: &str = "mcp.json";

/// The fields of the flags that only a listener has.
pub(super) const HTTP_FLAGS: [&str; 4] = ["addr", "allow_anonymous", "allow_host", "public_url"];

#[derive(Clone, clap::Subcommand)]
pub(super) enum Command {
    #[command(flatten)]
    WithApp(AppCommand),
    /// Print the JSON Schema of the config file, for completion in editors
    Schema,
    /// Add this program to the MCP servers of a host, with the other flags that are given here
    Install(Install),
    /// Print a script with which a shell completes this command line
    Completions {
        /// The shell that is to read the script
        shell: clap_complete::Shell,
    },
}

// The commands that use the program's tools, its config or its store.
#[derive(Clone, clap::Subcommand)]
pub(super) enum AppCommand {
    /// Serve MCP at /mcp and agents below /a2a, or MCP on stdio
    Serve(Serve),
    /// List the merged tools
    Tools {
        /// Print an array of {name, description, inputSchema, source}
        #[arg(long)]
        json: bool,
    },
    /// Call one tool and print its text; the exit status is 1 for an error result
    Call {
        /// The tool, as `tools` lists it
        name: String,
        /// The arguments, such as '{"a": 2, "b": 3}'
        #[arg(long, value_name = "JSON", default_value = "{}", value_parser = parse_json)]
        args: Value,
    },
    /// Report on the config and the skills, and try each server and peer; the exit status is 1 for
    /// any error
    Check {
        /// Start and contact nothing
        #[arg(long)]
        offline: bool,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Record the definition of every tool in the lock file, and print what has changed
    Lock {
        /// Record only these servers, peers or APIs, and leave the rest of the file as it is
        #[arg(value_name = "SOURCE")]
        only: Vec<String>,
    },
    /// Talk to a model that has the tools
    Chat {
        /// Ask one thing, print the answer and end
        #[arg(long, value_name = "PROMPT")]
        once: Option<String>,
    },
    /// Log in to a remote MCP server; needs the feature `oauth`
    Login {
        /// The server's name in the config
        server: String,
    },
    /// Delete the tokens of a login to a remote MCP server
    Logout {
        /// The server's name in the config
        server: String,
    },
    /// Print the audit from the store, oldest first, as one JSON object on each line
    Audit(AuditFilters),
}

#[derive(Clone, clap::Args)]
pub(super) struct AuditFilters {
    /// Only the events of this tool; `*` stands for any run of characters
    #[arg(long, value_name = "NAME")]
    pub(super) tool: Option<String>,
    /// Only the events since a time such as 2026-03-01T12:00:00Z, a date in UTC, or a span such as
    /// 90m, 24h or 7d
    #[arg(long, value_name = "TIME", value_parser = parse_since)]
    pub(super) since: Option<SystemTime>,
}

#[derive(Clone, clap::Args)]
pub(super) struct Install {
    /// The program that is to start this one
    pub(super) host: Host,
    /// Print the entry, and change nothing
    #[arg(long)]
    pub(super) print: bool,
    /// The name of the entry [default: that of this program]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub(super) entry: Option<String>,
    /// Whose config to change: yours, or that of the project in this folder [default: user]
    #[arg(long)]
    pub(super) scope: Option<Scope>,
    /// The file to change, in place of the host's usual one
    #[arg(long, value_name = "FILE")]
    pub(super) into: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Host {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    #[value(name = "vscode", alias = "vs-code")]
    VsCode,
    Codex,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(super) enum Scope {
    #[default]
    User,
    Project,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Serving")]
pub(super) struct Serve {
    /// Where to listen; port 0 picks a free one [default: 127.0.0.1:8080, unless the program sets
    /// another]
    #[arg(long, value_name = "HOST:PORT")]
    pub(super) addr: Option<String>,
    /// Speak MCP on stdin and stdout instead
    #[arg(long)]
    pub(super) stdio: bool,
    /// Listen beyond loopback with no authentication
    #[arg(long)]
    pub(super) allow_anonymous: bool,
    /// Let callers use the built-in tools that the config turns on; `bash` gives them a shell
    #[arg(long)]
    pub(super) serve_builtins: bool,
    /// Accept this name in the Host and Origin headers; may repeat
    #[arg(long, value_name = "NAME")]
    pub(super) allow_host: Vec<String>,
    /// The URL at which callers reach this server, for agents' cards
    #[arg(long, value_name = "URL")]
    pub(super) public_url: Option<String>,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Config and model")]
pub(super) struct Common {
    /// A config file from any MCP host; may repeat, and the later wins [default: ./mcp.json, except
    /// under --stdio]
    #[arg(long, value_name = "FILE")]
    pub(super) config: Vec<PathBuf>,
    /// A folder to search for SKILL.md files; may repeat
    #[arg(long, value_name = "DIR")]
    pub(super) skills: Vec<PathBuf>,
    /// Where tasks and conversations are kept: memory, sqlite:FILE, file:DIR or postgres://…
    /// [default: memory]
    #[arg(long, value_name = "URL")]
    pub(super) store: Option<String>,
    /// The lock file, in place of the config's `toolnexus.lock`
    #[arg(long, value_name = "FILE")]
    pub(super) lock: Option<PathBuf>,
    /// Who is calling under --stdio, `tools`, `call`, `chat`, `lock`, `login` and `logout`, with
    /// their roles and access rules; for `audit`, whose events to print
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub(super) caller: Option<String>,
    /// The model's server, such as http://127.0.0.1:11434/v1
    #[arg(long, value_name = "URL")]
    pub(super) base_url: Option<String>,
    /// The API that this server speaks [default: openai]
    #[arg(long)]
    pub(super) style: Option<Style>,
    /// The model's id
    #[arg(long, value_name = "ID")]
    pub(super) model: Option<String>,
    /// The form of the log [default: text]
    #[arg(long, value_name = "FORMAT", help_heading = "Logging")]
    pub(super) log_format: Option<super::logging::Format>,
}

impl AppCommand {
    pub(super) fn serves_http(&self) -> bool {
        matches!(self, Self::Serve(options) if !options.stdio)
    }

    pub(super) fn serves_stdio(&self) -> bool {
        matches!(self, Self::Serve(options) if options.stdio)
    }
}

fn parse_json(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))
}

/// Reads a time, a date or a time with no offset, which are in UTC, or a span before now.
fn parse_since(text: &str) -> Result<SystemTime, &'static str> {
    let in_utc = || text.parse::<civil::DateTime>()?.to_zoned(TimeZone::UTC);
    let ago = || {
        Timestamp::now()
            .to_zoned(TimeZone::UTC)
            .checked_sub(text.parse::<Span>()?.abs())
    };
    let time = text
        .parse::<Timestamp>()
        .or_else(|_| in_utc().or_else(|_| ago()).map(|time| time.timestamp()));
    time.map(Into::into).map_err(
        |_| "it is neither a time such as `2026-03-01T12:00:00Z`, a date, nor a span such as `24h`",
    )
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_span_reaches_back_from_now() {
        for (span, minutes) in [("90m", 90), ("24h", 24 * 60), ("7d", 7 * 24 * 60)] {
            let before = SystemTime::now();
            let since = parse_since(span).unwrap();

            let now = since + Duration::from_secs(minutes * 60);
            assert!((before..=SystemTime::now()).contains(&now), "{span}");
        }
    }
}
