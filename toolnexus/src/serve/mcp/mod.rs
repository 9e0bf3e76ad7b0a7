//! Serves a toolkit over MCP, in every revision of the protocol.
//!
//! MCP has two eras. A *legacy* client (any revision before 2026-07-28) opens a session with
//! `initialize`, and the server can send it requests of its own. A *modern* client has no session:
//! each request states the client's capabilities, and a call that needs an answer returns
//! `input_required` and is sent again. So that each method is written once, every transport reduces
//! a message of either era to one `Request` and one `Client`, and passes them to `dispatch`.
//!
//! The path from `http` through `dispatch`, `call` and `replay` is benchmarked. Rare branches are
//! boxed to keep the future of a plain tool call small.
//!
//! | File | Job |
//! |---|---|
//! | `settings`, `service` | The public settings, and the state that all requests share |
//! | `http`, `sse`, `stdio` | The three transports |
//! | `duplex`, `outbox` | The message loop that `sse` and `stdio` share, and a client's queue |
//! | `batch`, `header_check`, `response_stream` | Batches, mirrored headers, streamed responses |
//! | `resumable`, `event_log` | Lets a legacy request outlive its connection, and be resumed |
//! | `sole_client` | Questions that belong to no call, for the one client on stdio |
//! | `request`, `request_meta` | What is asked |
//! | `client`, `session` | Who asks, and a legacy client's session |
//! | `sessions`, `subscriptions` | The table of sessions, and what one has subscribed to |
//! | `dispatch` | Routes a request by its method |
//! | `handshake` | `initialize` and `server/discover` |
//! | `listing` | The lists, in the form for one kind of client |
//! | `call`, `resources`, `skills` | The methods for tools, prompts and resources, and skills |
//! | `notifications` | The methods that subscribe, and change notifications |
//! | `context`, `replay` | Builds a call's context, and replays the call after each answer |
//! | `progress` | A request's progress, which only ever grows |
//! | `input`, `request_state` | A call's questions, and the state that a modern client carries |
//! | `tasks`, `task_input` | The methods of the tasks extension, and a task's questions |
//! | `legacy_tasks` | The tasks of the revision 2025-11-25 |
//! | `task_worker`, `task_wait` | Runs a call as a task, and waits for it on a client's behalf |
//! | `response`, `errors` | Results and errors |

mod approval_wait;
mod batch;
mod call;
mod call_result;
mod client;
mod context;
mod dispatch;
mod duplex;
mod errors;
mod event_log;
mod handshake;
mod header_check;
pub(crate) mod http;
mod input;
mod legacy_tasks;
mod listing;
mod notifications;
mod outbox;
mod progress;
mod replay;
mod request;
mod request_meta;
mod request_state;
mod resources;
mod response;
mod response_stream;
mod resumable;
mod service;
mod session;
mod sessions;
mod settings;
mod skills;
mod sole_client;
pub(crate) mod sse;
pub(crate) mod stdio;
mod subscriptions;
mod task_input;
mod task_wait;
mod task_worker;
mod tasks;

pub(crate) use service::Service;
pub use settings::{CallEvent, McpProfile};
