//! Checks how a store creates, changes and lists tasks, and keeps scopes apart.

use futures_util::future::try_join_all;
use serde_json::Map;
use tokio::time::timeout;

use super::fixtures::{
    AMPLE_LIMIT, TIMEOUT, create_task, delivery, new_record, set_state, status_event, unique_scope,
};
use crate::auth::{Caller, Scope};
use crate::support::error::StoreError;
use crate::support::ids::new_id;
use crate::tasks::model::{Change, Event, TaskRecord};
use crate::tasks::store::{TaskQuery, TaskSearch, TaskStore};
use crate::wire::a2a::{Artifact, Message, Task, TaskState};

pub(super) async fn check(store: &dyn TaskStore) -> Result<(), StoreError> {
    check_create(store).await?;
    if store.accepts_working_tasks() {
        check_create_working(store).await?;
    }
    check_append(store).await?;
    check_scopes(store).await?;
    check_listing(store).await
}

/// Checks that one message makes one task, even if it is sent several times at once.
async fn check_create(store: &dyn TaskStore) -> Result<(), StoreError> {
    const DUPLICATES: usize = 8;

    let scope = unique_scope();
    let message = Message::user("twice");
    let records: Vec<_> = (0..DUPLICATES)
        .map(|_| TaskRecord::submitted(scope.clone(), message.clone(), Map::new()))
        .collect();

    let results = try_join_all(records.iter().map(|record| store.create(record))).await?;
    let winner = results
        .iter()
        .position(Option::is_none)
        .expect("one of the same messages is stored");
    let stored = &records[winner];
    let got_stored = results
        .iter()
        .flatten()
        .filter(|existing| *existing == stored)
        .count();
    assert_eq!(
        got_stored,
        DUPLICATES - 1,
        "each of the others gets the first"
    );

    assert_eq!(store.get(&scope, "no\0such").await?, None);
    Ok(())
}

async fn check_create_working(store: &dyn TaskStore) -> Result<(), StoreError> {
    let scope = unique_scope();
    let mut record = new_record(&scope, "c");
    record.start_at_once();
    store.create(&record).await?;

    let query = TaskQuery {
        state: Some(TaskState::Working),
        limit: AMPLE_LIMIT,
        ..TaskQuery::default()
    };
    let listed = store.list(&scope, &query).await?.tasks;
    assert_eq!(listed, [record.task], "a new task has its record's state");
    Ok(())
}

async fn check_append(store: &dyn TaskStore) -> Result<(), StoreError> {
    let scope = unique_scope();
    let mut record = new_record(&scope, "c");
    let id = record.task.id.clone();
    store.create(&record).await?;

    let mut log = Vec::new();
    for round in 0..50 {
        for event in race_appends(store, &record, round).await? {
            record.apply(&event);
            log.push(event);
        }
        assert_eq!(
            store.get(&scope, &id).await?.as_ref(),
            Some(&record),
            "a record has all its events applied"
        );
    }

    for wrong_version in [0, record.version() + 1] {
        let is_appended = set_state(store, &scope, &id, wrong_version, TaskState::Failed).await?;
        assert!(!is_appended, "an append at another version is refused");
    }

    check_events(store, &record, &log).await?;
    check_changed(store, &record).await
}

/// Has three writers append at the version of `record`, and returns the events of the winner.
/// Depending on the `round`, each writes one, two or three events.
async fn race_appends(
    store: &dyn TaskStore,
    record: &TaskRecord,
    round: usize,
) -> Result<Vec<Event>, StoreError> {
    let events_of = |writer: usize| {
        let chunk = Event(Change::Artifact {
            chunk: Artifact::new(format!("{round} {writer}")).with_id("a"),
            append: true,
            last: false,
            pieces: None,
            metadata: None,
        });
        vec![chunk; 1 + round % 3]
    };
    let batches = [0, 1, 2].map(events_of);

    let appends = batches
        .iter()
        .map(|events| store.append(record.scope(), &record.task.id, record.version(), events));
    let results = try_join_all(appends).await?;

    let mut winners = Vec::new();
    for (events, is_appended) in batches.into_iter().zip(results) {
        if is_appended {
            winners.push(events);
        }
    }
    assert_eq!(
        winners.len(),
        1,
        "of several appends at one version, one goes in"
    );
    Ok(winners.remove(0))
}

/// Reads ranges of the `log`, which has 99 events: at its start, across its end, and beyond it.
async fn check_events(
    store: &dyn TaskStore,
    record: &TaskRecord,
    log: &[Event],
) -> Result<(), StoreError> {
    let ranges = [
        (0, usize::MAX),
        (0, 1),
        (2, 1),
        (4, 5),
        (97, 64),
        (99, 1),
        (5000, 1),
    ];
    for (after, limit) in ranges {
        let expected: Vec<_> = log.iter().skip(after).take(limit).cloned().collect();
        let events = store
            .events(record.scope(), &record.task.id, after as u64, limit)
            .await?;
        assert_eq!(events, Some(expected), "{limit} events after {after}");
    }
    Ok(())
}

/// Checks that waiting for a change ends, whether the change comes before or during the wait.
async fn check_changed(store: &dyn TaskStore, record: &TaskRecord) -> Result<(), StoreError> {
    let scope = record.scope();
    let id = &record.task.id;
    let version = record.version();

    timeout(TIMEOUT, store.changed(scope, id, version - 1))
        .await
        .expect("nobody waits for a change that has been made");

    let (waited, appended) = tokio::join!(
        timeout(TIMEOUT, store.changed(scope, id, version)),
        set_state(store, scope, id, version, TaskState::Completed)
    );
    assert!(
        waited.is_ok() && appended?,
        "an append wakes whoever waits for it"
    );
    Ok(())
}

/// Checks that a scope with another caller, tenant or agent can neither see nor change a task.
async fn check_scopes(store: &dyn TaskStore) -> Result<(), StoreError> {
    let caller = Caller::named(new_id());
    let owner = Scope::new(&caller, Some("t"), "a");
    let id = create_task(store, &owner, "c").await?;
    let original = delivery(&id, "w", 9);
    let forged = delivery(&id, "w", 8);
    store.put_webhook(&owner, &original).await?;

    let other_caller = Scope::new(&Caller::default(), Some("t"), "a");
    let other_tenant = Scope::new(&caller, None, "a");
    let other_agent = Scope::new(&caller, Some("t"), "b");
    for other in [other_caller, other_tenant, other_agent] {
        assert!(
            store.get(&other, &id).await?.is_none()
                && store.events(&other, &id, 0, 1).await?.is_none(),
            "another scope reads no task"
        );

        let is_appended = set_state(store, &other, &id, 0, TaskState::Canceled).await?;
        assert!(!is_appended, "another scope changes no task");

        let query = TaskQuery {
            limit: AMPLE_LIMIT,
            ..TaskQuery::default()
        };
        let page = store.list(&other, &query).await?;
        assert_eq!(page.total, 0, "another scope lists no task");

        assert!(
            store.webhooks(&other, &id).await?.is_empty()
                && !store.swap_webhook(&other, &original, &forged).await?,
            "another scope reaches no webhook"
        );
        store.put_webhook(&other, &forged).await?;
        store.delete_webhook(&other, &id, "w").await?;
    }

    assert_eq!(
        store.webhooks(&owner, &id).await?,
        [original],
        "another scope changes no webhook"
    );
    Ok(())
}

/// Lists nine tasks in two contexts. Three are completed, and six wait for input.
async fn check_listing(store: &dyn TaskStore) -> Result<(), StoreError> {
    let scope = unique_scope();
    // The completed tasks share one timestamp, so that their ids decide their order.
    let completed = status_event(TaskState::Completed);

    let mut tasks = Vec::new();
    for index in 0..9 {
        let context_id = ["a", "b\0"][index % 2];
        let id = create_task(store, &scope, context_id).await?;
        let event = if index % 3 == 0 {
            completed.clone()
        } else {
            status_event(TaskState::InputRequired)
        };
        store.append(&scope, &id, 0, &[event]).await?;
        tasks.extend(store.get(&scope, &id).await?.map(|record| record.task));
    }

    for (only_waiting, expected) in [(false, 9), (true, 6)] {
        let latest = store.latest(only_waiting, 1000).await?;
        let found = latest
            .iter()
            .filter(|record| tasks.contains(&record.task))
            .count();
        assert_eq!(found, expected, "the latest tasks are whole");
        assert_eq!(store.latest(only_waiting, 2).await?.len(), 2);
    }
    check_search(store, &scope, &tasks).await?;

    let unfiltered = TaskQuery {
        limit: 2,
        artifacts: true,
        ..TaskQuery::default()
    };
    let by_context = TaskQuery {
        context_id: Some("b\0".into()),
        ..unfiltered.clone()
    };
    let by_state = TaskQuery {
        state: Some(TaskState::Completed),
        ..unfiltered.clone()
    };
    let by_time = TaskQuery {
        since: tasks[4].status.timestamp,
        ..unfiltered.clone()
    };
    for query in [unfiltered, by_context, by_state, by_time] {
        check_pages(store, &scope, query, &tasks).await?;
    }
    Ok(())
}

/// Checks that each page of `query` is what [`TaskQuery::page_of`] selects from `tasks`.
async fn check_pages(
    store: &dyn TaskStore,
    scope: &Scope,
    mut query: TaskQuery,
    tasks: &[Task],
) -> Result<(), StoreError> {
    loop {
        let page = store.list(scope, &query).await?;
        assert_eq!(page, query.page_of(tasks.iter()), "{query:?}");

        match page.tasks.last() {
            Some(last) if page.more => {
                query.before = Some((last.status.timestamp, last.id.clone()));
            }
            _ => return Ok(()),
        }
    }
}

/// Checks that paging through a search finds each matching task once. `tasks` are all of `scope`.
async fn check_search(
    store: &dyn TaskStore,
    scope: &Scope,
    tasks: &[Task],
) -> Result<(), StoreError> {
    let by_state = [
        vec![],
        vec![TaskState::InputRequired],
        vec![TaskState::Completed],
    ];
    for states in by_state {
        let mut search = TaskSearch {
            states,
            caller: scope.caller().map(Into::into),
            agent: Some(scope.agent().to_owned()),
            before: None,
            limit: 2,
        };
        let matching = tasks.iter().filter(|it| search.matches(scope, it.state()));
        let mut expected: Vec<_> = matching.cloned().collect();

        let mut found = Vec::new();
        loop {
            let page = store.search(&search).await?;
            assert!(page.records.len() <= 2, "a page keeps to its limit");
            found.extend(page.records.into_iter().map(|record| record.task));
            search.before = page.next;
            if search.before.is_none() || found.len() > tasks.len() {
                break;
            }
        }

        for tasks in [&mut found, &mut expected] {
            tasks.sort_by(|left, right| left.id.cmp(&right.id));
        }
        assert_eq!(found, expected, "the tasks of {search:?}");
    }
    Ok(())
}
