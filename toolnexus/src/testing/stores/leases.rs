//! Checks the leases on the runs of tasks.

use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::sleep;

use super::fixtures::{Checked, HOUR, adopted, created, scope, status};
use crate::tasks::store::{Job, TaskStore};
use crate::wire::a2a::TaskState;

pub(super) async fn leases(store: &dyn TaskStore) -> Checked {
    let scope = scope();
    let mut jobs: Vec<_> = try_join_all([(); 6].map(|()| created(store, &scope, "c")))
        .await?
        .into_iter()
        .map(Job::run)
        .collect();
    jobs.sort();
    assert_eq!(
        adopted(store, HOUR).await?,
        [],
        "a new task's run has a lease"
    );
    store.release(&jobs).await?;
    store.renew(&jobs[..1]).await?;
    let shares = try_join_all([(); 4].map(|()| store.adopt(HOUR, 2))).await?;
    assert!(
        shares
            .iter()
            .all(|share| share.len() <= 2 && share.iter().all(|(found, _)| *found == scope))
    );
    let mut taken: Vec<_> = shares
        .into_iter()
        .flatten()
        .map(|(_, job)| job)
        .chain(adopted(store, HOUR).await?)
        .collect();
    taken.sort();
    assert_eq!(taken, jobs[1..], "each released run is adopted once");

    for (job, state) in jobs[1..].iter().zip(
        [TaskState::InputRequired, TaskState::Completed]
            .into_iter()
            .cycle(),
    ) {
        store
            .append(&scope, &job.task_id, 0, &status(state))
            .await?;
    }
    store.release(&jobs[1..]).await?;
    sleep(Duration::from_millis(30)).await;
    assert_eq!(
        adopted(store, Duration::from_millis(10)).await?,
        jobs[..1],
        "a lease lapses, and a settled task has no run"
    );
    store
        .append(&scope, &jobs[1].task_id, 1, &status(TaskState::Working))
        .await?;
    assert_eq!(adopted(store, HOUR).await?, [], "an append touches the run");
    store.prune(Duration::ZERO).await?;
    for (job, version) in jobs.iter().zip([0, 2]) {
        assert!(
            store
                .append(&scope, &job.task_id, version, &status(TaskState::Failed))
                .await?,
            "a task at work is never pruned"
        );
    }
    Ok(())
}
