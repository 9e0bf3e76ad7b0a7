//! The values and steps that the checks of a store share.

use std::time::Duration;

use serde_json::{Map, json};

use crate::auth::{Caller, Scope};
use crate::support::error::StoreError;
use crate::support::ids::new_id;
use crate::tasks::model::{Change, Delivery, Event, TaskRecord};
use crate::tasks::store::{Job, TaskStore};
use crate::wire::a2a::{Message, TaskState, TaskStatus, Webhook};

pub(super) type Checked = Result<(), StoreError>;

pub(super) const HOUR: Duration = Duration::from_secs(3600);
/// Only a store that is going to fail takes this long.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);

/// A scope of its own, with text that a database may stumble over.
pub(super) fn scope() -> Scope {
    Scope::new(
        &Caller::named(format!("{} '\0\u{e9}", new_id())),
        Some(&"t".repeat(4000)),
        "agent",
    )
}

pub(super) fn submitted(scope: &Scope, context: &str) -> TaskRecord {
    TaskRecord::submitted(
        scope.clone(),
        Message::user("a\0b")
            .with(json!({ "n": 0.1 + 0.2, "z": 1, "a": 2 }))
            .in_context(context),
        Map::new(),
    )
}

pub(super) async fn created(
    store: &dyn TaskStore,
    scope: &Scope,
    context: &str,
) -> Result<String, StoreError> {
    let record = submitted(scope, context);
    assert_eq!(
        store.create(&record).await?,
        None,
        "a new message makes a task"
    );
    Ok(record.task.id)
}

pub(super) fn status(state: TaskState) -> [Event; 1] {
    [Event(Change::Status(TaskStatus::now(state, None)))]
}

pub(super) fn delivery(task_id: &str, id: &str, next: u64) -> Delivery {
    Delivery {
        webhook: Webhook {
            task_id: task_id.into(),
            ..Webhook::new("https://hooks.example/").with_id(id)
        },
        next,
        announce_at: None,
        is_legacy: false,
    }
}

pub(super) async fn adopted(
    store: &dyn TaskStore,
    lease: Duration,
) -> Result<Vec<Job>, StoreError> {
    Ok(store
        .adopt(lease, 100)
        .await?
        .into_iter()
        .map(|(_, job)| job)
        .collect())
}
