//! Checks the wake times of sleeping tasks.

use std::time::Duration;

use futures_util::future::try_join_all;

use super::fixtures::{Checked, HOUR, adopted, created, scope, status};
use crate::support::clock::later;
use crate::tasks::model::{Change, Event, Waiting};
use crate::tasks::store::{Job, TaskStore, TimerStore};
use crate::tool::journal::Waits;
use crate::wire::a2a::{TaskState, Timestamp};

pub(super) async fn waking(store: &dyn TaskStore, timers: &dyn TimerStore) -> Checked {
    let scope = scope();
    // So far ahead that no server on the same store takes these tasks for due.
    let hour = |number: u32| {
        Timestamp::from_exact(later(
            jiff::Timestamp::UNIX_EPOCH,
            HOUR * (2_000_000 + number),
        ))
    };
    let mut ids = Vec::new();
    for number in 1..=4 {
        let id = created(store, &scope, "c").await?;
        let waiting = Waiting {
            waits: Waits::default(),
            wake_at: Some(hour(number).exact()),
            expires: false,
        };
        let [working] = status(TaskState::Working);
        store
            .append(
                &scope,
                &id,
                0,
                &[Event(Change::Waiting(Box::new(waiting))), working],
            )
            .await?;
        ids.push(id);
    }
    assert_eq!(
        timers.scope_of(&ids[0]).await?,
        Some(scope.clone()),
        "a task is found by its id alone"
    );
    assert_eq!(timers.scope_of("no\0such").await?, None);
    assert_eq!(
        timers.next_wake().await?,
        Some(hour(1)),
        "the next wake time is the earliest"
    );

    let runs: Vec<_> = ids.iter().map(Job::run).collect();
    store.release(&runs).await?;
    assert!(
        adopted(store, HOUR)
            .await?
            .iter()
            .all(|job| !runs.contains(job)),
        "a task that sleeps has no run"
    );
    store.prune(Duration::ZERO).await?;
    assert!(
        store.get(&scope, &ids[0]).await?.is_some(),
        "a task with a wake time is never pruned"
    );

    assert_eq!(
        timers.claim_due(hour(0), HOUR, 9).await?,
        [],
        "no task is due before its time"
    );
    let shares = try_join_all([(); 4].map(|()| timers.claim_due(hour(3), 2 * HOUR, 2))).await?;
    assert!(
        shares
            .iter()
            .all(|share| share.len() <= 2 && share.iter().all(|(found, _)| *found == scope))
    );
    let rest = timers.claim_due(hour(3), 2 * HOUR, 9).await?;
    let mut claimed: Vec<_> = shares
        .into_iter()
        .flatten()
        .chain(rest)
        .map(|(_, id)| id)
        .collect();
    claimed.sort_by_key(|id| ids.iter().position(|known| known == id));
    assert_eq!(claimed, ids[..3], "each task that is due is claimed once");
    assert_eq!(
        timers.next_wake().await?,
        Some(hour(4)),
        "a claim moves a task's time on"
    );

    for id in &ids[1..] {
        let [working] = status(TaskState::Working);
        store
            .append(&scope, id, 2, &[Event(Change::Woken), working])
            .await?;
        store
            .append(&scope, id, 4, &status(TaskState::Completed))
            .await?;
    }
    let again = timers.claim_due(hour(5), HOUR, 9).await?;
    assert_eq!(
        again,
        [(scope.clone(), ids[0].clone())],
        "a task is due again after its claim, unless it was woken"
    );
    store
        .append(&scope, &ids[0], 2, &status(TaskState::Canceled))
        .await?;
    assert_eq!(
        timers.next_wake().await?,
        None,
        "a task that has ended has no wake time"
    );
    Ok(())
}
