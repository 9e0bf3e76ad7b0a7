//! The JSON Schema of a config file, for completion in editors.
//!
//! The schema shows one spelling of each key. The readers accept the spellings of other hosts too,
//! so the schema forbids no key outside `toolnexus`.
//!
//! The names and doc comments of the types in this file are published as part of the schema.

#![expect(dead_code, reason = "these types are described, and never built")]

use std::collections::BTreeMap;

use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::Value;

use super::settings::{A2aBlock, McpServerBlock, Settings};

/// Generates the schema, in draft 7 of JSON Schema.
pub(crate) fn generate() -> Value {
    schemars::generate::SchemaSettings::draft07()
        .with_transform(RecursiveTransform(allow_variable))
        .into_generator()
        .into_root_schema_for::<File>()
        .to_value()
}

/// Lets a variable stand wherever a number may.
fn allow_variable(schema: &mut Schema) {
    let mut types = match schema.get("type") {
        Some(Value::Array(types)) => types.clone(),
        Some(single) => vec![single.clone()],
        None => return,
    };
    if types.iter().any(|it| it == "integer" || it == "number") {
        types.push("string".into());
        schema.insert("type".into(), types.into());
        schema.insert("pattern".into(), r"^\$\w+$|\$\{|\{(env|file):".into());
    }
}

/// A config file of toolnexus.
#[derive(JsonSchema)]
#[schemars(title = "toolnexus config", rename_all = "camelCase")]
struct File {
    /// MCP servers by name. Their tools are called `{name}_{tool}`.
    mcp_servers: Option<BTreeMap<String, Server>>,
    /// A2A peers by name. Their skills become tools called `{card name}_{skill id}`.
    agents: Option<BTreeMap<String, Peer>>,
    a2a: Option<A2aBlock>,
    mcp_server: Option<McpServerBlock>,
    /// `true`, or {"tools": {"bash": false, …}} to leave some out.
    builtins: Option<Value>,
    /// The rules for each server that has `sandboxEnabled`.
    sandbox: Option<Sandbox>,
    toolnexus: Option<Settings>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
struct Server {
    /// How it is reached. It follows from `command` or `url` if left out.
    #[schemars(extend("examples" = ["local", "remote", "stdio", "http", "sse"]))]
    r#type: Option<String>,
    /// The program of a local server, or the program and its arguments.
    command: Option<Command>,
    /// The program's arguments.
    args: Option<Vec<Value>>,
    /// Variables added to its environment.
    env: Option<BTreeMap<String, Value>>,
    /// A file of `NAME=value` lines.
    env_file: Option<String>,
    /// Its working directory.
    cwd: Option<String>,
    /// The endpoint of a remote server.
    url: Option<String>,
    /// The time for each phase of start-up.
    startup_timeout: Option<Time>,
    /// Has its calls take turns, so that each question reaches its caller.
    serial: Option<bool>,
    /// Gives each caller their own session or process, and their own login.
    per_caller: Option<bool>,
    /// Starts it at its first call. Until then its tools are listed from the lock file.
    lazy: Option<bool>,
    /// How long a session or a process may go unused before it is ended.
    idle_ms: Option<Time>,
    /// What its tools' names start with in place of its own name, or `false` for nothing.
    prefix: Option<FlagOr<String>>,
    /// `false`, or the only variables that it inherits beside those that a process needs.
    inherit_env: Option<FlagOr<Vec<String>>>,
    /// Confines it with bubblewrap.
    sandbox_enabled: Option<bool>,
    /// Rules for its sandbox, beside those at the top level.
    sandbox: Option<Sandbox>,
    /// Headers of a caller's request to pass on to it.
    forward_headers: Option<Vec<String>>,
    /// `false`, or `clientId`, `clientSecret`, `clientMetadataUrl`, `scopes` and `callbackPort`.
    /// With `grant`, also `tokenUrl`, `privateKey`, `keyId`, `audience`, `subjectToken`,
    /// `subjectTokenType` and `identityProvider`.
    oauth: Option<Value>,
    #[schemars(flatten)]
    common: Common,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
struct Peer {
    /// The URL of the agent's card.
    card: String,
    /// The longest pause between two polls of a task.
    poll_every: Option<Time>,
    /// The tenant to name in each request.
    tenant: Option<String>,
    /// The URIs of the extensions to activate in each request.
    extensions: Option<Vec<String>>,
    /// Also serves it as an agent: `true` for `/a2a/{its name}`, or a path below `/a2a/`.
    serve: Option<Value>,
    /// The public keys of which one must have signed its card: PEM, JSON Web Keys, or the URL of a
    /// key set.
    verify_keys: Option<Value>,
    #[schemars(flatten)]
    common: Common,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
struct Common {
    /// Headers for each request. `${NAME}` is taken from the environment.
    headers: Option<BTreeMap<String, String>>,
    /// `false` leaves it out.
    enabled: Option<bool>,
    /// The time for one call.
    timeout: Option<Time>,
    /// Any `true` makes this an allowlist, and only `false` a drop list.
    tools: Option<Tools>,
    /// Take only these tools.
    include_tools: Option<Vec<String>>,
    /// Leave out these tools.
    exclude_tools: Option<Vec<String>>,
}

#[derive(JsonSchema)]
struct Sandbox {
    filesystem: Option<SandboxFiles>,
    network: Option<SandboxNetwork>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
struct SandboxFiles {
    /// The only files and folders that the server may write.
    allow_write: Option<Vec<String>>,
    /// Paths among those that stay read-only.
    deny_write: Option<Vec<String>>,
    /// Paths that it cannot read.
    deny_read: Option<Vec<String>>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
struct SandboxNetwork {
    /// The only hosts that the server may reach. `*` stands for any run of characters.
    allowed_domains: Option<Vec<String>>,
    /// Hosts among those that it may not reach.
    denied_domains: Option<Vec<String>>,
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
enum FlagOr<T> {
    Flag(bool),
    Other(T),
}

#[derive(JsonSchema)]
#[schemars(untagged)]
enum Command {
    Program(String),
    Words(Vec<String>),
}

/// Milliseconds, or a string such as "90s".
#[derive(JsonSchema)]
#[schemars(untagged)]
enum Time {
    Milliseconds(f64),
    WithUnit(String),
}

#[derive(JsonSchema)]
#[schemars(untagged)]
enum Tools {
    Verdicts(BTreeMap<String, bool>),
    Names(Vec<String>),
}
