//! The model loop, against scripted providers and, on request, a real one.

mod agents;
mod budgets;
mod cassettes;
mod config;
mod conversations;
mod daily_budgets;
mod errors;
mod failures;
mod fallback;
mod files;
mod hand_over;
mod helpers;
mod limits;
mod live;
mod options;
mod profiles;
pub(crate) mod provider;
mod recovery;
mod requests;
mod retries;
mod runs;
mod streams;
mod suspension;
mod tool_calls;
mod typed;
mod version_2;
