//! Where tasks are kept.
//!
//! A task is a versioned [`TaskRecord`] plus an ordered log of [`Event`]s. It changes only by
//! compare-and-swap, so a finished task never changes again, and streams and webhooks read the log
//! at their own pace. [`MemoryStore`] is the default, and `SqlStore` outlives the process.
//! Implement [`TaskStore`] for another, and test it with `testing::check_task_store`.

pub use crate::auth::scope::Scope;
pub use crate::support::error::StoreError;
pub use crate::tasks::model::{Delivery, Event, TaskRecord};
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use crate::tasks::store::sql::SqlStore;
pub use crate::tasks::store::{
    Cursor, Job, MemoryStore, TaskPage, TaskQuery, TaskStore, TimerStore,
};
