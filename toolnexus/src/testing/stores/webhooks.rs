//! Checks webhooks, and the jobs that deliver notifications to them.

use std::time::Duration;

use super::fixtures::{
    AMPLE_LIMIT, HOUR, adopt_all, create_task, delivery, race, set_state, unique_scope,
};
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::tasks::model::Delivery;
use crate::tasks::store::{Job, TaskStore};
use crate::wire::a2a::TaskState;

const WEBHOOK_ID: &str = "b\0";

pub(super) async fn check(store: &dyn TaskStore) -> Result<(), StoreError> {
    let scope = unique_scope();
    let task_id = create_task(store, &scope, "c").await?;

    let replaced = delivery(&task_id, WEBHOOK_ID, 7);
    let pending = delivery(&task_id, WEBHOOK_ID, 1);
    let never_due = delivery(&task_id, "a", 9);
    for webhook in [&replaced, &pending, &never_due] {
        store.put_webhook(&scope, webhook).await?;
    }
    assert_eq!(
        store.webhooks(&scope, &task_id).await?,
        [never_due.clone(), pending.clone()],
        "a webhook replaces the one of its id"
    );

    check_becomes_due(store, &scope, &task_id, &pending).await?;

    let done = delivery(&task_id, WEBHOOK_ID, 2);
    let swaps = race(4, || store.swap_webhook(&scope, &pending, &done)).await?;
    let successes = swaps.iter().filter(|is_swapped| **is_swapped).count();
    assert_eq!(successes, 1, "of several swaps from one state, one goes in");
    store.release(&[Job::delivery(&pending)]).await?;
    assert_eq!(
        adopt_all(store, HOUR).await?,
        [],
        "deliveries that are done are not due"
    );

    store.delete_webhook(&scope, &task_id, WEBHOOK_ID).await?;
    assert!(
        store.webhooks(&scope, &task_id).await? == [never_due]
            && !store.swap_webhook(&scope, &done, &pending).await?,
        "a deleted webhook is gone"
    );
    Ok(())
}

/// Checks that the job of `pending` becomes due with the task's first event, and survives pruning.
async fn check_becomes_due(
    store: &dyn TaskStore,
    scope: &Scope,
    task_id: &str,
    pending: &Delivery,
) -> Result<(), StoreError> {
    let job = Job::delivery(pending);
    store.release(std::slice::from_ref(&job)).await?;
    assert_eq!(
        adopt_all(store, HOUR).await?,
        [],
        "deliveries are not due before their version"
    );

    set_state(store, scope, task_id, 0, TaskState::Completed).await?;
    store.prune(Duration::ZERO).await?;
    assert_eq!(
        store.adopt(HOUR, AMPLE_LIMIT).await?,
        [(scope.clone(), job)],
        "deliveries are due from their version on"
    );
    assert_eq!(
        adopt_all(store, HOUR).await?,
        [],
        "to adopt a job touches it"
    );
    Ok(())
}
