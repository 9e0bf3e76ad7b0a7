//! Other people's tools: overrides, endpoints, the lock file, lazy start, confinement and
//! redaction.

// Helpers.
mod site;

// Tests.
mod arguments;
mod builders;
mod contract;
#[cfg(target_os = "linux")]
mod denied_domains;
mod endpoints;
mod environment;
mod hosts;
mod lazy;
mod lock;
mod lock_file;
mod names;
mod override_mistakes;
mod overrides;
mod peers;
#[cfg(target_os = "linux")]
mod real_servers;
mod redaction;
#[cfg(target_os = "linux")]
mod sandbox;
