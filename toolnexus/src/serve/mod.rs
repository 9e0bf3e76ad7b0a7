//! The servers, and the checks that a request passes before it reaches one.
//!
//! One program speaks several protocols, and a caller must have the same identity, rights and
//! limits in all of them. The servers therefore share one toolkit, one task runtime and one
//! `Admission`, and each adds only the translation to and from its own protocol. The MCP and A2A
//! servers do not depend on each other. `app` builds the shared parts and merges the routes.
//!
//! | Module | Job |
//! |---|---|
//! | `policy` | Says who may call, what they may use, and how fast |
//! | `admission` | Checks the host, caller, rate and size of an HTTP request |
//! | `mcp` | Serves tools, prompts, resources and skills over MCP, on HTTP and stdio |
//! | `a2a` | Serves agents over A2A |
//! | `console` | Serves the web console |
//! | `approvals` | Lets approvers list and decide approvals |
//! | `approval_webhook` | Describes the URL that is told of new approvals |
//! | `discovery` | Serves the OAuth resource metadata |
//! | `cors` | Lets pages of other origins use the protocols |
//! | `logins` | Receives the browser after a login to an MCP server |
//! | `probes` | Serves the health probes and the metrics |
//! | `signals` | Receives the signals that tasks wait for |

pub(crate) mod a2a;
pub(crate) mod admission;
#[cfg(feature = "client")]
pub(crate) mod approval_webhook;
pub(crate) mod approvals;
#[cfg(feature = "console")]
pub(crate) mod console;
pub(crate) mod cors;
pub(crate) mod discovery;
#[cfg(feature = "oauth")]
pub(crate) mod logins;
pub(crate) mod mcp;
pub(crate) mod policy;
pub(crate) mod probes;
pub(crate) mod signals;
