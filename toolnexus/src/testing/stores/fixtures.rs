//! The values and steps that the checks of a store share.
//!
//! Many strings here contain a NUL, a quote or a non-ASCII letter, because databases tend to
//! mishandle those.

use std::time::Duration;

use futures_util::future::try_join_all;
use serde_json::{Map, json};

use crate::auth::{Caller, Scope};
use crate::support::error::StoreError;
use crate::support::ids::new_id;
use crate::tasks::model::{Change, Delivery, Event, TaskRecord};
use crate::tasks::store::{Job, TaskStore};
use crate::wire::a2a::{Message, TaskState, TaskStatus, Webhook};

pub(super) const HOUR: Duration = Duration::from_secs(3600);

/// How long to wait for something that should happen at once. Only a broken store takes this long.
pub(super) const TIMEOUT: Duration = Duration::from_secs(30);

/// A sleep that outlasts the short leases and lifetimes in the checks.
pub(super) const EXPIRY_WAIT: Duration = Duration::from_millis(30);

/// A limit that is higher than the number of results that any check expects.
pub(super) const AMPLE_LIMIT: usize = 9;

/// A scope that no other check uses, with an awkward caller and a very long tenant.
pub(super) fn unique_scope() -> Scope {
    let caller = Caller::named(format!("{} '\0\u{e9}", new_id()));
    let tenant = "t".repeat(4000);
    Scope::new(&caller, Some(&tenant), "agent")
}

/// The record of a new task. Its data shows up a store that rounds floats.
pub(super) fn new_record(scope: &Scope, context_id: &str) -> TaskRecord {
    let message = Message::user("a\0b")
        .with(json!({ "n": 0.1 + 0.2, "z": 1, "a": 2 }))
        .in_context(context_id);
    TaskRecord::submitted(scope.clone(), message, Map::new())
}

/// Stores a new task, and returns its id.
pub(super) async fn create_task(
    store: &dyn TaskStore,
    scope: &Scope,
    context_id: &str,
) -> Result<String, StoreError> {
    let record = new_record(scope, context_id);
    assert_eq!(
        store.create(&record).await?,
        None,
        "a new message makes a task"
    );
    Ok(record.task.id)
}

/// An event that moves a task to `state`.
pub(super) fn status_event(state: TaskState) -> Event {
    Event(Change::Status(TaskStatus::now(state, None).into()))
}

/// Moves the task `id` to `state` if it is at `version`. Returns whether the store did that.
pub(super) async fn set_state(
    store: &dyn TaskStore,
    scope: &Scope,
    id: &str,
    version: u64,
    state: TaskState,
) -> Result<bool, StoreError> {
    store
        .append(scope, id, version, &[status_event(state)])
        .await
}

/// A webhook whose next delivery is due once its task reaches `next_version`.
pub(super) fn delivery(task_id: &str, webhook_id: &str, next_version: u64) -> Delivery {
    Delivery {
        webhook: Webhook {
            task_id: task_id.into(),
            ..Webhook::new("https://hooks.example/").with_id(webhook_id)
        },
        next: next_version,
        announce_at: None,
        is_legacy: false,
        is_task_due: false,
    }
}

/// Adopts every job that is due and has not been touched for `lease`.
pub(super) async fn adopt_all(
    store: &dyn TaskStore,
    lease: Duration,
) -> Result<Vec<Job>, StoreError> {
    const LIMIT: usize = 100;

    let adopted = store.adopt(lease, LIMIT).await?;
    Ok(adopted.into_iter().map(|(_, job)| job).collect())
}

/// Runs `count` calls of `operation` at once, so that they race, and returns all their results.
pub(super) async fn race<T, F>(
    count: usize,
    operation: impl Fn() -> F,
) -> Result<Vec<T>, StoreError>
where
    F: Future<Output = Result<T, StoreError>>,
{
    try_join_all((0..count).map(|_| operation())).await
}

/// Joins the `batches` that racing calls returned. It asserts that each batch keeps to `limit`, and
/// that everything in it belongs to `scope`.
pub(super) fn join_batches<T>(
    batches: Vec<Vec<(Scope, T)>>,
    limit: usize,
    scope: &Scope,
) -> Vec<T> {
    let mut items = Vec::new();
    for batch in batches {
        assert!(batch.len() <= limit);
        for (item_scope, item) in batch {
            assert!(item_scope == *scope);
            items.push(item);
        }
    }
    items
}
