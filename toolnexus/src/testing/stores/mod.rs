//! The conformance checks that every store must pass, including the stores of this crate.
//!
//! The runtime relies on guarantees that a trait cannot express, such as that only one of several
//! concurrent appends succeeds. These checks state those guarantees as code. Each subject has a
//! file, and the message of each assertion names the rule that the store has broken.

mod audit;
mod conversations;
mod fixtures;
mod leases;
mod tasks;
mod tickets;
mod timers;
mod values;
mod webhooks;

pub use conversations::check_conversation_store;

use crate::support::error::StoreError;
use crate::tasks::store::TaskStore;

/// Checks that a task store does everything that the runtime relies on.
///
/// The store must be empty, and is left with the tasks that the checks create. Its
/// [timers](TaskStore::timers), its [values](TaskStore::value_store) and its
/// [audit](TaskStore::audit_store) are checked too, if it has them.
///
/// # Errors
///
/// Returns the first error that the store itself returns.
///
/// # Panics
///
/// Panics at the first thing that the store gets wrong.
///
/// # Examples
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), toolnexus::store::StoreError> {
/// toolnexus::testing::check_task_store(&toolnexus::store::MemoryStore::default()).await
/// # }
/// ```
pub async fn check_task_store(store: &dyn TaskStore) -> Result<(), StoreError> {
    store.check().await?;

    // These two assert which jobs the whole store has, so they run before others leave any behind.
    leases::check(store).await?;
    webhooks::check(store).await?;

    tasks::check(store).await?;
    if let Some(timers) = store.timers() {
        timers::check(store, timers).await?;
    }
    if let Some(values) = store.value_store() {
        values::check(&*values).await?;
    }
    if let Some(audit) = store.audit_store() {
        audit::check(&*audit).await?;
    }
    tickets::check(store).await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::llm::MemoryConversations;
    use crate::tasks::store::MemoryStore;

    fn assert_send(_: impl Send) {}

    #[test]
    fn the_checks_can_be_spawned_on_another_thread() {
        assert_send(check_task_store(&MemoryStore::default()));
        assert_send(check_conversation_store(&MemoryConversations::default()));
    }
}
