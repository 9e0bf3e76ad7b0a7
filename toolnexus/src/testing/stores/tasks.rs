//! Checks how a store creates, changes and lists tasks.

use futures_util::future::try_join_all;
use serde_json::Map;
use tokio::time::timeout;

use super::fixtures::{Checked, PATIENCE, created, delivery, scope, status, submitted};
use crate::auth::{Caller, Scope};
use crate::support::ids::new_id;
use crate::tasks::model::{Change, Event, TaskRecord};
use crate::tasks::store::{TaskQuery, TaskStore};
use crate::wire::a2a::{Artifact, Message, TaskState};

pub(super) async fn creating(store: &dyn TaskStore) -> Checked {
    let (scope, message) = (scope(), Message::user("twice"));
    let twins = [(); 8].map(|()| TaskRecord::submitted(scope.clone(), message.clone(), Map::new()));
    let found = try_join_all(twins.iter().map(|twin| store.create(twin))).await?;
    let first = &twins[found
        .iter()
        .position(Option::is_none)
        .expect("one of the same messages is stored")];
    assert_eq!(
        found
            .iter()
            .filter(|found| found.as_ref() == Some(first))
            .count(),
        7,
        "each of the others gets the first"
    );
    assert_eq!(store.get(&scope, "no\0such").await?, None);
    Ok(())
}

pub(super) async fn appending(store: &dyn TaskStore) -> Checked {
    let (scope, mut log) = (scope(), Vec::new());
    let mut record = submitted(&scope, "c");
    let id = record.task.id.clone();
    store.create(&record).await?;
    for round in 0..50 {
        let chunk = |writer: usize| {
            Event(Change::Artifact {
                chunk: Artifact::new(format!("{round} {writer}")).with_id("a"),
                append: true,
                last: false,
                pieces: None,
            })
        };
        let rivals = [0, 1, 2].map(|writer| vec![chunk(writer); 1 + round % 3]);
        let won = try_join_all(
            rivals
                .iter()
                .map(|events| store.append(&scope, &id, record.version(), events)),
        )
        .await?;
        assert_eq!(
            won.iter().filter(|won| **won).count(),
            1,
            "of several appends at one version, one goes in"
        );
        log.extend(
            rivals
                .into_iter()
                .zip(won)
                .filter(|(_, won)| *won)
                .flat_map(|(events, _)| events),
        );
        log[record.version() as usize..]
            .iter()
            .for_each(|event| record.apply(event));
        assert_eq!(
            store.get(&scope, &id).await?.as_ref(),
            Some(&record),
            "a record has all its events applied"
        );
    }
    for version in [0, record.version() + 1] {
        assert!(
            !store
                .append(&scope, &id, version, &status(TaskState::Failed))
                .await?,
            "an append at another version is refused"
        );
    }
    for (after, limit) in [
        (0, usize::MAX),
        (0, 1),
        (2, 1),
        (4, 5),
        (97, 64),
        (99, 1),
        (5000, 1),
    ] {
        let expected: Vec<_> = log.iter().skip(after).take(limit).cloned().collect();
        assert_eq!(
            store.events(&scope, &id, after as u64, limit).await?,
            Some(expected),
            "{limit} events after {after}"
        );
    }
    let (version, done) = (record.version(), status(TaskState::Completed));
    timeout(PATIENCE, store.changed(&scope, &id, version - 1))
        .await
        .expect("nobody waits for a change that has been made");
    let (woken, written) = tokio::join!(
        timeout(PATIENCE, store.changed(&scope, &id, version)),
        store.append(&scope, &id, version, &done)
    );
    assert!(
        woken.is_ok() && written?,
        "an append wakes whoever waits for it"
    );
    Ok(())
}

pub(super) async fn scopes(store: &dyn TaskStore) -> Checked {
    let ann = Caller::named(new_id());
    let own = Scope::new(&ann, Some("t"), "a");
    let id = created(store, &own, "c").await?;
    let (kept, planted) = (delivery(&id, "w", 9), delivery(&id, "w", 8));
    store.put_webhook(&own, &kept).await?;
    for other in [
        Scope::new(&Caller::default(), Some("t"), "a"),
        Scope::new(&ann, None, "a"),
        Scope::new(&ann, Some("t"), "b"),
    ] {
        assert!(
            store.get(&other, &id).await?.is_none()
                && store.events(&other, &id, 0, 1).await?.is_none(),
            "another scope reads no task"
        );
        assert!(
            !store
                .append(&other, &id, 0, &status(TaskState::Canceled))
                .await?,
            "another scope changes no task"
        );
        assert_eq!(
            store
                .list(
                    &other,
                    &TaskQuery {
                        limit: 9,
                        ..TaskQuery::default()
                    }
                )
                .await?
                .total,
            0,
            "another scope lists no task"
        );
        assert!(
            store.webhooks(&other, &id).await?.is_empty()
                && !store.swap_webhook(&other, &kept, &planted).await?,
            "another scope reaches no webhook"
        );
        store.put_webhook(&other, &planted).await?;
        store.delete_webhook(&other, &id, "w").await?;
    }
    assert_eq!(
        store.webhooks(&own, &id).await?,
        [kept],
        "another scope changes no webhook"
    );
    Ok(())
}

pub(super) async fn listing(store: &dyn TaskStore) -> Checked {
    let (scope, mut tasks, shared) = (scope(), Vec::new(), status(TaskState::Completed));
    for n in 0..9 {
        let id = created(store, &scope, ["a", "b\0"][n % 2]).await?;
        // Some have the same time, so that their ids decide.
        store
            .append(
                &scope,
                &id,
                0,
                &if n % 3 == 0 {
                    shared.clone()
                } else {
                    status(TaskState::InputRequired)
                },
            )
            .await?;
        tasks.extend(store.get(&scope, &id).await?.map(|record| record.task));
    }
    for (waiting, expected) in [(false, 9), (true, 6)] {
        let latest = store.latest(waiting, 1000).await?;
        assert_eq!(
            latest
                .iter()
                .filter(|record| tasks.contains(&record.task))
                .count(),
            expected,
            "the latest tasks are whole"
        );
        assert_eq!(store.latest(waiting, 2).await?.len(), 2);
    }
    let all = TaskQuery {
        limit: 2,
        artifacts: true,
        ..TaskQuery::default()
    };
    for mut query in [
        all.clone(),
        TaskQuery {
            context_id: Some("b\0".into()),
            ..all.clone()
        },
        TaskQuery {
            state: Some(TaskState::Completed),
            ..all.clone()
        },
        TaskQuery {
            since: tasks[4].status.timestamp,
            ..all
        },
    ] {
        loop {
            let page = store.list(&scope, &query).await?;
            assert_eq!(page, query.page_of(tasks.iter()), "{query:?}");
            let Some(last) = page.tasks.last().filter(|_| page.more) else {
                break;
            };
            query.before = Some((last.status.timestamp, last.id.clone()));
        }
    }
    Ok(())
}
