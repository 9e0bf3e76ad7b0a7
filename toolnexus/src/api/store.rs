//! Storage for tasks.
//!
//! A task is a versioned [`TaskRecord`] plus an ordered log of [`Event`]s. It changes only by
//! compare-and-swap, so a finished task never changes again, and streams and webhooks read the log
//! at their own pace.
//!
//! - [`MemoryStore`] is the default. Its tasks are lost when the process ends.
//! - `SqlStore` keeps tasks in SQLite or PostgreSQL, with the feature `sqlite` or `postgres`.
//! - For another database, implement [`TaskStore`] and [`TimerStore`], whose pages give the whole
//!   contract. Add a [`ValueStore`] for approvals and logins on several replicas, and an
//!   [`AuditStore`] for the audit. Test the result with `testing::check_task_store`.
//!
//! Give the store to [`App::store`](crate::App::store).

pub use crate::auth::scope::Scope;
pub use crate::support::error::StoreError;
pub use crate::support::values::ValueStore;
pub use crate::tasks::model::{Delivery, Event, TaskRecord};
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use crate::tasks::store::sql::SqlStore;
pub use crate::tasks::store::{
    Cursor, Job, MemoryStore, SearchPage, TaskPage, TaskQuery, TaskSearch, TaskStore, TimerStore,
};
pub use crate::toolkit::{AuditQuery, AuditRecord, AuditStore};
