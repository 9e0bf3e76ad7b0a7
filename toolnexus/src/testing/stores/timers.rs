//! Checks the wake times of sleeping tasks.

use std::time::Duration;

use super::fixtures::{
    AMPLE_LIMIT, HOUR, adopt_all, create_task, join_batches, race, set_state, status_event,
    unique_scope,
};
use crate::auth::Scope;
use crate::support::clock::later;
use crate::support::error::StoreError;
use crate::tasks::model::{Change, Event, Waiting};
use crate::tasks::store::{Job, TaskStore, TimerStore};
use crate::tool::journal::Waits;
use crate::wire::a2a::{TaskState, Timestamp};

/// The version of a task after the two events that put it to sleep.
const ASLEEP_VERSION: u64 = 2;

/// The version of a task after the two further events that wake it.
const AWAKE_VERSION: u64 = 4;

/// Runs the checks on four tasks, which wake at the [hours](hour) 1 to 4.
pub(super) async fn check(
    store: &dyn TaskStore,
    timers: &dyn TimerStore,
) -> Result<(), StoreError> {
    let scope = unique_scope();
    let mut ids = Vec::new();
    for number in 1..=4 {
        ids.push(create_sleeping_task(store, &scope, hour(number)).await?);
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

    check_sleeping(store, &scope, &ids).await?;
    check_claims(timers, &scope, &ids).await?;
    check_waking(store, timers, &scope, &ids).await
}

/// A time so far in the future that no server on the same store finds these tasks due.
fn hour(number: u32) -> Timestamp {
    const HOURS_AFTER_EPOCH: u32 = 2_000_000;

    let since_epoch = HOUR * (HOURS_AFTER_EPOCH + number);
    Timestamp::from_exact(later(jiff::Timestamp::UNIX_EPOCH, since_epoch))
}

async fn create_sleeping_task(
    store: &dyn TaskStore,
    scope: &Scope,
    wake_at: Timestamp,
) -> Result<String, StoreError> {
    let id = create_task(store, scope, "c").await?;
    let waiting = Waiting {
        waits: Waits::default(),
        wake_at: Some(wake_at.exact()),
        expires: false,
        watch: None,
    };
    let events = [
        Event(Change::Waiting(Box::new(waiting))),
        status_event(TaskState::Working),
    ];
    store.append(scope, &id, 0, &events).await?;
    Ok(id)
}

/// Checks that a sleeping task is neither adopted nor pruned.
async fn check_sleeping(
    store: &dyn TaskStore,
    scope: &Scope,
    ids: &[String],
) -> Result<(), StoreError> {
    let runs: Vec<_> = ids.iter().map(Job::run).collect();
    store.release(&runs).await?;
    let adopted = adopt_all(store, HOUR).await?;
    assert!(
        adopted.iter().all(|job| !runs.contains(job)),
        "a task that sleeps has no run"
    );

    store.prune(Duration::ZERO).await?;
    let record = store.get(scope, &ids[0]).await?;
    assert!(record.is_some(), "a task with a wake time is never pruned");
    Ok(())
}

/// Has several processes race to claim the tasks that are due at hour 3. The claims last until
/// hour 5.
async fn check_claims(
    timers: &dyn TimerStore,
    scope: &Scope,
    ids: &[String],
) -> Result<(), StoreError> {
    const BATCH_SIZE: usize = 2;

    assert_eq!(
        timers.claim_due(hour(0), HOUR, AMPLE_LIMIT).await?,
        [],
        "no task is due before its time"
    );

    let lease = 2 * HOUR;
    let batches = race(4, || timers.claim_due(hour(3), lease, BATCH_SIZE)).await?;
    let mut claimed = join_batches(batches, BATCH_SIZE, scope);
    let rest = timers.claim_due(hour(3), lease, AMPLE_LIMIT).await?;
    claimed.extend(rest.into_iter().map(|(_, id)| id));
    claimed.sort_by_key(|id| ids.iter().position(|known| known == id));

    assert_eq!(claimed, ids[..3], "each task that is due is claimed once");
    assert_eq!(
        timers.next_wake().await?,
        Some(hour(4)),
        "a claim moves a task's time on"
    );
    Ok(())
}

/// Wakes all tasks but the first, whose claim then expires.
async fn check_waking(
    store: &dyn TaskStore,
    timers: &dyn TimerStore,
    scope: &Scope,
    ids: &[String],
) -> Result<(), StoreError> {
    for id in &ids[1..] {
        let events = [Event(Change::Woken), status_event(TaskState::Working)];
        store.append(scope, id, ASLEEP_VERSION, &events).await?;
        set_state(store, scope, id, AWAKE_VERSION, TaskState::Completed).await?;
    }

    let still_asleep = &ids[0];
    assert_eq!(
        timers.claim_due(hour(5), HOUR, AMPLE_LIMIT).await?,
        [(scope.clone(), still_asleep.clone())],
        "a task is due again after its claim, unless it was woken"
    );

    set_state(
        store,
        scope,
        still_asleep,
        ASLEEP_VERSION,
        TaskState::Canceled,
    )
    .await?;
    assert_eq!(
        timers.next_wake().await?,
        None,
        "a task that has ended has no wake time"
    );
    Ok(())
}
