//! What every store must do. The stores of this crate pass the same checks.

mod conversations;
mod fixtures;
mod leases;
mod tasks;
mod tickets;
mod timers;
mod webhooks;

pub use conversations::check_conversation_store;

use crate::support::error::StoreError;
use crate::tasks::store::TaskStore;

/// Checks a task store, which must be empty, against all that the runtime relies on.
///
/// # Panics
///
/// At the first thing that the store gets wrong.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), toolnexus::store::StoreError> {
/// toolnexus::testing::check_task_store(&toolnexus::store::MemoryStore::default()).await
/// # }
/// ```
pub async fn check_task_store(store: &dyn TaskStore) -> Result<(), StoreError> {
    store.check().await?;
    leases::leases(store).await?;
    webhooks::deliveries(store).await?;
    tasks::creating(store).await?;
    tasks::appending(store).await?;
    tasks::scopes(store).await?;
    tasks::listing(store).await?;
    if let Some(timers) = store.timers() {
        timers::waking(store, timers).await?;
    }
    tickets::tickets(store).await
}
