//! Checks webhooks and the jobs that deliver to them.

use std::time::Duration;

use futures_util::future::try_join_all;

use super::fixtures::{Checked, HOUR, adopted, created, delivery, scope, status};
use crate::tasks::store::{Job, TaskStore};
use crate::wire::a2a::TaskState;

pub(super) async fn deliveries(store: &dyn TaskStore) -> Checked {
    let scope = scope();
    let id = created(store, &scope, "c").await?;
    let (first, other) = (delivery(&id, "b\0", 1), delivery(&id, "a", 9));
    let job = [Job::delivery(&first)];
    for delivery in [&delivery(&id, "b\0", 7), &first, &other] {
        store.put_webhook(&scope, delivery).await?;
    }
    assert_eq!(
        store.webhooks(&scope, &id).await?,
        [other.clone(), first.clone()],
        "a webhook replaces the one of its id"
    );
    store.release(&job).await?;
    assert_eq!(
        adopted(store, HOUR).await?,
        [],
        "deliveries are not due before their version"
    );
    store
        .append(&scope, &id, 0, &status(TaskState::Completed))
        .await?;
    store.prune(Duration::ZERO).await?;
    assert_eq!(
        store.adopt(HOUR, 9).await?,
        [(scope.clone(), job[0].clone())],
        "deliveries are due from their version on"
    );
    assert_eq!(adopted(store, HOUR).await?, [], "to adopt a job touches it");

    let done = delivery(&id, "b\0", 2);
    let swapped = try_join_all([(); 4].map(|()| store.swap_webhook(&scope, &first, &done))).await?;
    assert_eq!(
        swapped.iter().filter(|swapped| **swapped).count(),
        1,
        "of several swaps from one state, one goes in"
    );
    store.release(&job).await?;
    assert_eq!(
        adopted(store, HOUR).await?,
        [],
        "deliveries that are done are not due"
    );
    store.delete_webhook(&scope, &id, "b\0").await?;
    assert!(
        store.webhooks(&scope, &id).await? == [other]
            && !store.swap_webhook(&scope, &done, &first).await?,
        "a deleted webhook is gone"
    );
    Ok(())
}
