//! Every bound on size, count and time, in one place.

use std::time::Duration;

use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

const MIB: usize = 1024 * 1024;
const MINUTE_MS: u64 = 60_000;
const DAY_MS: u64 = 24 * 60 * MINUTE_MS;

/// The default of [`Limits::journal_bytes`].
pub(crate) const JOURNAL_BYTES: usize = 64 * MIB;
/// The default of [`Limits::caller_share`].
pub(crate) const CALLER_SHARE: u8 = 75;
/// The least that [`Limits::in_flight_bytes`] is if it is not set.
const IN_FLIGHT_BYTES: usize = 384 * MIB;
/// The least memory of a script. Its engine needs a part of that before any code runs.
pub(crate) const MIN_SCRIPT_MEMORY: usize = MIB;
pub(crate) const MIN_SCRIPT_STACK: usize = MIB / 4;
/// rquickjs takes any larger limit for none at all.
pub(crate) const MAX_SCRIPT_STACK: usize = 16 * MIB;
/// The shortest lease, so that renewing one never becomes a busy loop.
const MIN_LEASE_MS: u64 = 100;
/// The longest duration, ten years, so that adding one to an instant cannot overflow.
const MAX_DURATION_MS: u64 = 10 * 365 * DAY_MS;

/// Bounds on what callers, servers and peers can make a program hold.
///
/// In a config file these stand under `toolnexus.limits`, in camel case.
///
/// ```
/// let mut limits = toolnexus::Limits::default();
/// limits.request_bytes = 1024 * 1024;
/// let toolkit = toolnexus::Toolkit::builder().limits(limits);
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// The largest request body, or line on stdio.
    pub request_bytes: usize,
    /// The deepest nesting in a request. The JSON parser itself stops at 128.
    pub json_depth: usize,
    /// The most values in one request, or in one message from a server, a peer or a model provider.
    /// Each number, string, array, object, boolean and null is one.
    #[serde(deserialize_with = "at_least_one")]
    #[schemars(range(min = 1))]
    pub json_values: usize,
    /// Memory for all work in flight: requests, results, tasks at work and responses, as they are
    /// held once parsed. Past it a request is refused with HTTP 429.
    ///
    /// 0 means 384 MiB, or more if `request_bytes`, `message_bytes` or `stored_bytes` has been
    /// raised: 16, 6 or 1.5 times as much as they are.
    #[serde(deserialize_with = "bytes_in_flight")]
    pub in_flight_bytes: usize,
    /// The percentage that one authenticated caller may hold of what the others have left, of the
    /// limits on memory in flight, tasks, connections and sessions. 100 lets one caller take it
    /// all.
    #[serde(deserialize_with = "percentage")]
    #[schemars(range(min = 1, max = 100))]
    pub caller_share: u8,
    /// Open HTTP connections, but fewer if the process's limit on open files calls for that. Past
    /// it those that have been idle the longest are closed.
    #[serde(deserialize_with = "at_least_one")]
    #[schemars(range(min = 1))]
    pub connections: usize,
    /// The memory of the tasks on one page of a list. A larger task has a page to itself.
    pub page_bytes: usize,
    /// Programs built on toolnexus that a request may have passed, so that a circle of them ends.
    pub hops: usize,
    /// How long a client may take to send its headers, and may then pause within its body.
    pub read_timeout_ms: u64,
    /// How long a client may leave a response unread.
    pub write_timeout_ms: u64,
    /// The largest single message from a server, a peer or a model provider.
    pub message_bytes: usize,
    /// The largest SKILL.md, or other file of a skill.
    pub skill_bytes: usize,
    /// The longest catalogue of skills given to a model, and the longest declarations of tools in
    /// code mode. What is past it is found by search.
    pub catalogue_chars: usize,
    /// The largest OpenAPI document, together with the files that it refers to.
    pub document_bytes: usize,
    /// The files that one OpenAPI document may refer to.
    pub document_files: usize,
    /// The largest input schema of a tool from an OpenAPI document. A larger one is shown in
    /// outline, and the tool still takes all that its document allows.
    pub schema_bytes: usize,
    /// How long start-up waits for servers and peers. Slower ones join when they are ready.
    pub startup_wait_ms: u64,
    /// How long a question waits for its answer while it holds an MCP call.
    pub question_ttl_ms: u64,
    /// Sessions or processes that one `perCaller` server may have at once. Past it the one that has
    /// been idle the longest is ended, and if none is idle the call is refused.
    pub caller_sessions: usize,
    /// Tasks that run at once.
    pub running_tasks: usize,
    /// Tasks that wait for their turn to run. More are refused with HTTP 429.
    pub waiting_tasks: usize,
    /// Idle tasks, conversations, MCP sessions and open questions kept in memory, each.
    pub stored_items: usize,
    /// Memory for stored tasks, conversations and MCP sessions together. The messages of tasks at
    /// work may take as much of `in_flight_bytes`.
    pub stored_bytes: usize,
    /// How long an unused task, conversation or MCP session stays in memory.
    pub retention_ms: u64,
    /// How long a task or a conversation stays in a database after its last change.
    pub store_retention_ms: u64,
    /// How long a process may be silent before another takes over its work.
    pub lease_ms: u64,
    /// How often a task may be taken over. After that it fails, since it may be what ends its
    /// process.
    pub task_takeovers: usize,
    /// HTTP requests of one caller in a second, on average. 0 means any number.
    pub requests_per_second: u32,
    /// Requests that a caller may make at once, if that is more than those of a second.
    pub request_burst: u32,
    /// Events that may wait for one stream.
    pub stream_events: usize,
    /// Events that may wait for one webhook. Past it the oldest are dropped.
    pub webhook_events: usize,
    /// Webhooks on one task.
    pub task_webhooks: usize,
    /// Events in the log of one task. A task that makes more fails.
    pub task_events: usize,
    /// The results that one call's journal keeps, as JSON, with those of the calls within it.
    pub journal_bytes: usize,
    /// Scripts of code mode that run at once, each on a thread. More are refused, unless they are
    /// being resumed. One that waits for a person does not count.
    #[serde(deserialize_with = "at_least_one")]
    #[schemars(range(min = 1))]
    pub running_scripts: usize,
    /// The code of one script.
    pub script_code_bytes: usize,
    /// The memory of one script, at least 1 MiB. It also counts towards `in_flight_bytes`.
    #[serde(deserialize_with = "script_memory")]
    #[schemars(range(min = MIN_SCRIPT_MEMORY))]
    pub script_memory_bytes: usize,
    /// The stack of one script, from 256 KiB to 16 MiB.
    #[serde(deserialize_with = "script_stack")]
    #[schemars(range(min = MIN_SCRIPT_STACK, max = MAX_SCRIPT_STACK))]
    pub script_stack_bytes: usize,
    /// The CPU time of one script. Waiting for a call or a person takes none.
    #[serde(deserialize_with = "at_least_one")]
    #[schemars(range(min = 1))]
    pub script_cpu_ms: u64,
    /// The calls that one script may make.
    pub script_calls: usize,
    /// The calls of one script that run at once. The others wait for their turn.
    #[serde(deserialize_with = "at_least_one")]
    #[schemars(range(min = 1))]
    pub script_parallel_calls: usize,
    /// The result of one script, as JSON.
    pub script_output_bytes: usize,
    /// How long a stopping server lets running requests and tasks finish.
    pub shutdown_grace_ms: u64,
}

impl Limits {
    /// The duration of a lease: `lease_ms`, but at least [`MIN_LEASE_MS`].
    pub(crate) fn lease(&self) -> Duration {
        millis(self.lease_ms.max(MIN_LEASE_MS))
    }

    /// The value of `in_flight_bytes`, with 0 worked out.
    pub(crate) fn in_flight(&self) -> usize {
        if self.in_flight_bytes > 0 {
            return self.in_flight_bytes;
        }
        IN_FLIGHT_BYTES
            .max(self.request_bytes.saturating_mul(16))
            .max(self.message_bytes.saturating_mul(6))
            .max(self.stored_bytes.saturating_mul(3) / 2)
    }

    /// The part of `stored_bytes` that one kind of stored thing may take.
    pub(crate) fn stored(&self, kind: Stored) -> usize {
        let eighths = match kind {
            Stored::Tasks => 3,
            Stored::Questions | Stored::Conversations => 2,
            Stored::Sessions => 1,
        };
        self.stored_bytes / 8 * eighths
    }
}

/// What shares [`Limits::stored_bytes`].
#[derive(Clone, Copy)]
pub(crate) enum Stored {
    /// Tasks that have ended, and those that have a wake time.
    Tasks,
    /// Tasks that wait for input for as long as it takes.
    Questions,
    Conversations,
    Sessions,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            request_bytes: 24 * MIB,
            json_depth: 128,
            json_values: 2_000_000,
            in_flight_bytes: 0,
            caller_share: CALLER_SHARE,
            connections: 12_000,
            page_bytes: 8 * MIB,
            hops: 10,
            read_timeout_ms: 30_000,
            write_timeout_ms: 30_000,
            message_bytes: 64 * MIB,
            skill_bytes: 2 * MIB,
            catalogue_chars: 16_000,
            document_bytes: 32 * MIB,
            document_files: 5_000,
            schema_bytes: 32 * 1024,
            startup_wait_ms: 10_000,
            question_ttl_ms: 15 * MINUTE_MS,
            caller_sessions: 100,
            running_tasks: 1024,
            waiting_tasks: 10_000,
            stored_items: 100_000,
            stored_bytes: 256 * MIB,
            retention_ms: DAY_MS,
            store_retention_ms: 30 * DAY_MS,
            lease_ms: 10_000,
            task_takeovers: 20,
            requests_per_second: 0,
            request_burst: 0,
            stream_events: 1024,
            webhook_events: 100,
            task_webhooks: 16,
            task_events: 1_000_000,
            journal_bytes: JOURNAL_BYTES,
            running_scripts: 128,
            script_code_bytes: MIB / 4,
            script_memory_bytes: 64 * MIB,
            script_stack_bytes: MIB,
            script_cpu_ms: 5_000,
            script_calls: 5_000,
            script_parallel_calls: 8,
            script_output_bytes: MIB,
            shutdown_grace_ms: 5_000,
        }
    }
}

/// Reads a number, and fails unless it `is_allowed`.
fn number_that<'de, D: Deserializer<'de>, T: TryFrom<i64>>(
    deserializer: D,
    is_allowed: fn(i64) -> bool,
    expected: &str,
) -> Result<T, D::Error> {
    let number = i64::deserialize(deserializer)?;
    let allowed = T::try_from(number).ok().filter(|_| is_allowed(number));
    allowed.ok_or_else(|| D::Error::custom(format!("expected {expected}, and not {number}")))
}

fn at_least_one<'de, D: Deserializer<'de>, T: TryFrom<i64>>(
    deserializer: D,
) -> Result<T, D::Error> {
    number_that(deserializer, |number| number > 0, "at least 1")
}

fn percentage<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u8, D::Error> {
    let is_allowed = |number| (1..=100).contains(&number);
    number_that(deserializer, is_allowed, "a percentage from 1 to 100")
}

/// A smaller number is most likely meant as megabytes, and would refuse every request.
fn bytes_in_flight<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    let is_allowed = |number| number == 0 || number >= MIB as i64;
    number_that(deserializer, is_allowed, "at least 1048576 bytes")
}

fn script_memory<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    let is_allowed = |number| number >= MIN_SCRIPT_MEMORY as i64;
    number_that(deserializer, is_allowed, "at least 1048576 bytes")
}

fn script_stack<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    let is_allowed = |number| (MIN_SCRIPT_STACK as i64..=MAX_SCRIPT_STACK as i64).contains(&number);
    number_that(deserializer, is_allowed, "from 262144 to 16777216 bytes")
}

/// Converts a setting in milliseconds to a duration that is safe to add to an instant.
pub(crate) fn millis(setting: u64) -> Duration {
    Duration::from_millis(setting.min(MAX_DURATION_MS))
}

/// The error message for something that is over a limit. It names the limit and the setting that
/// changes it.
pub(crate) fn exceeded(what: &str, limit: usize, unit: &str, setting: &str) -> String {
    format!("{what} is over the limit of {limit} {unit} (`toolnexus.limits.{setting}`)")
}
