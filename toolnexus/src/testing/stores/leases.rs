//! Checks the leases by which one process at a time runs a task.

use std::time::Duration;

use tokio::time::sleep;

use super::fixtures::{
    EXPIRY_WAIT, HOUR, adopt_all, create_task, join_batches, race, set_state, unique_scope,
};
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::tasks::store::{Job, TaskStore};
use crate::wire::a2a::TaskState;

/// A lease that has expired after [`EXPIRY_WAIT`].
const SHORT_LEASE: Duration = Duration::from_millis(10);

pub(super) async fn check(store: &dyn TaskStore) -> Result<(), StoreError> {
    let scope = unique_scope();
    let ids = race(6, || create_task(store, &scope, "c")).await?;
    let mut runs: Vec<_> = ids.into_iter().map(Job::run).collect();
    runs.sort();
    assert_eq!(
        adopt_all(store, HOUR).await?,
        [],
        "a new task's run has a lease"
    );

    check_adoption(store, &scope, &runs).await?;
    check_expiry(store, &scope, &runs).await
}

/// Releases all `runs` but the first, and has several processes race to adopt them.
async fn check_adoption(
    store: &dyn TaskStore,
    scope: &Scope,
    runs: &[Job],
) -> Result<(), StoreError> {
    const BATCH_SIZE: usize = 2;

    let (renewed, released) = runs.split_at(1);
    store.release(runs).await?;
    store.renew(renewed).await?;

    let batches = race(4, || store.adopt(HOUR, BATCH_SIZE)).await?;
    let mut adopted = join_batches(batches, BATCH_SIZE, scope);
    adopted.extend(adopt_all(store, HOUR).await?);
    adopted.sort();
    assert_eq!(adopted, released, "each released run is adopted once");
    Ok(())
}

/// Pauses or completes the tasks of all `runs` but the first, and lets the leases expire.
async fn check_expiry(
    store: &dyn TaskStore,
    scope: &Scope,
    runs: &[Job],
) -> Result<(), StoreError> {
    let (running, settled) = runs.split_at(1);
    for (index, run) in settled.iter().enumerate() {
        let state = [TaskState::InputRequired, TaskState::Completed][index % 2];
        set_state(store, scope, &run.task_id, 0, state).await?;
    }
    store.release(settled).await?;
    sleep(EXPIRY_WAIT).await;
    assert_eq!(
        adopt_all(store, SHORT_LEASE).await?,
        running,
        "a lease lapses, and a settled task has no run"
    );

    let resumed = &settled[0];
    set_state(store, scope, &resumed.task_id, 1, TaskState::Working).await?;
    assert_eq!(
        adopt_all(store, HOUR).await?,
        [],
        "an append touches the run"
    );

    store.prune(Duration::ZERO).await?;
    for (run, version) in [(&running[0], 0), (resumed, 2)] {
        let still_exists =
            set_state(store, scope, &run.task_id, version, TaskState::Failed).await?;
        assert!(still_exists, "a task at work is never pruned");
    }
    Ok(())
}
