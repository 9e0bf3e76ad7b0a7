//! The statements that list tasks.

use std::time::SystemTime;

use futures_util::{StreamExt as _, TryStreamExt as _, stream};

use super::statement::{Argument, arguments};
use super::{SqlStore, key, read};
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::tasks::model::TaskRecord;
use crate::tasks::store::{TaskPage, TaskQuery, TaskStore as _};
use crate::wire::a2a::Timestamp;

/// The statements that count and that page the tasks of a listing. Each choice of filters has its
/// own, since a plan that is made for any would use no index.
macro_rules! listing {
    ($filters:literal) => {
        (
            concat!("SELECT count(*), '' FROM toolnexus_tasks WHERE scope = $1 AND status_at >= $4 AND ", $filters),
            concat!(
                "SELECT status_at, id FROM toolnexus_tasks WHERE scope = $1 AND status_at >= $4 AND ",
                $filters,
                " AND (status_at, id) < ($5, $6) ORDER BY status_at DESC, id DESC LIMIT $7"
            ),
        )
    };
}

pub(super) fn micros(time: Option<Timestamp>) -> u64 {
    let since_1970 = time.and_then(|time| {
        SystemTime::from(time)
            .duration_since(SystemTime::UNIX_EPOCH)
            .ok()
    });
    since_1970.map_or(0, |time| {
        time.as_nanos()
            .div_ceil(1000)
            .try_into()
            .unwrap_or(u64::MAX)
    })
}

impl SqlStore {
    pub(super) async fn select_page(
        &self,
        scope: &Scope,
        query: &TaskQuery,
    ) -> Result<TaskPage, StoreError> {
        let filters = || {
            let (context, state) = (
                query.context_id.as_ref().map(key),
                query.state.map(|state| state.to_string()),
            );
            arguments![
                key(scope),
                Argument::Text(context),
                Argument::Text(state),
                micros(query.since)
            ]
        };
        let (count, select) = match (&query.context_id, query.state) {
            (Some(_), _) => listing!("context = $2 AND ($3 IS NULL OR state = $3)"),
            (None, Some(_)) => listing!("$2 IS NULL AND state = $3"),
            (None, None) => listing!("$2 IS NULL AND $3 IS NULL"),
        };
        let kept = "SELECT CAST(COALESCE(sum(tasks), 0) AS BIGINT), '' FROM toolnexus_counts WHERE scope = $1";
        let total = match query {
            TaskQuery {
                context_id: None,
                state: None,
                since: None,
                ..
            } => self.database.run(kept, arguments![key(scope)]).await?,
            _ => self.database.run(count, filters()).await?,
        };
        let (time, id) = query
            .before
            .as_ref()
            .map_or((u64::MAX, ""), |(time, id)| (micros(*time), id));

        let rows = self
            .database
            .run(
                select,
                filters()
                    .into_iter()
                    .chain(arguments![time, id, query.limit.saturating_add(1)])
                    .collect(),
            )
            .await?;
        let more = rows.len() > query.limit;
        let records = stream::iter(rows)
            .take(query.limit)
            .map(async |(_, id)| self.get(scope, &id).await)
            .buffered(4);
        let tasks = records
            .try_collect::<Vec<_>>()
            .await?
            .into_iter()
            .flatten()
            .map(|record| record.task)
            .collect();
        Ok(TaskPage::new(
            tasks,
            total.first().map_or(0, |(total, _)| *total as usize),
            more,
        ))
    }

    pub(super) async fn select_latest(
        &self,
        waiting: bool,
        limit: usize,
    ) -> Result<Vec<TaskRecord>, StoreError> {
        let select = match waiting {
            true => "SELECT changed_at, record FROM toolnexus_tasks WHERE state IN ('input-required', 'auth-required')
                ORDER BY changed_at DESC LIMIT $1",
            false => "SELECT * FROM (SELECT changed_at, record FROM toolnexus_tasks WHERE touched IS NULL ORDER BY changed_at DESC LIMIT $1) AS idle
                UNION ALL SELECT changed_at, record FROM toolnexus_tasks WHERE touched IS NOT NULL ORDER BY 1 DESC LIMIT $1",
        };
        let current = async |(_, snapshot): (_, String)| {
            let snapshot: TaskRecord = read(&snapshot)?;
            self.get(snapshot.scope(), &snapshot.task.id).await
        };
        let records = stream::iter(self.database.run(select, arguments![limit]).await?)
            .map(current)
            .buffered(4);
        Ok(records
            .try_collect::<Vec<_>>()
            .await?
            .into_iter()
            .flatten()
            .collect())
    }
}
