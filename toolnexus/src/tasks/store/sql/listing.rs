//! The statements that list tasks.

use futures_util::{StreamExt as _, stream};

use super::damage::identity;
use super::records::SmallRead;
use super::statement::{Argument, arguments};
use super::timers::since_epoch;
use super::{SqlStore, key};
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::tasks::model::TaskRecord;
use crate::tasks::store::query::PageBuilder;
use crate::tasks::store::{TaskPage, TaskQuery};
use crate::wire::a2a::Timestamp;

/// How many records of one listing are read at once.
const CONCURRENT_READS: usize = 4;
const NANOS_PER_MICRO: u128 = 1000;

/// The statements for one combination of filters. Each combination has its own, because a query
/// plan that had to suit all of them would use no index.
///
/// The parameters are the scope, the context, the state and the earliest time. `page` also takes
/// the time and the id of the cursor, and the limit.
struct Listing {
    count: &'static str,
    page: &'static str,
}

macro_rules! listing {
    ($time:literal, $filters:literal) => {
        Listing {
            count: concat!(
                "SELECT count(*), '' FROM toolnexus_tasks WHERE scope = $1 AND ",
                $time,
                " >= $4 AND ",
                $filters
            ),
            page: concat!(
                "SELECT ",
                $time,
                ", id FROM toolnexus_tasks WHERE scope = $1 AND ",
                $time,
                " >= $4 AND ",
                $filters,
                " AND (",
                $time,
                ", id) < ($5, $6) ORDER BY 1 DESC, id DESC LIMIT $7"
            ),
        }
    };
}

impl Listing {
    fn of(query: &TaskQuery) -> Self {
        match (&query.context_id, query.state) {
            // With `+ 0`, no planner walks the whole scope in order to save itself a small sort.
            (Some(_), _) => listing!(
                "status_at + 0",
                "context IN ($2, substr($2, 9)) AND ($3 IS NULL OR state = $3)"
            ),
            (None, Some(_)) => listing!("status_at", "$2 IS NULL AND state = $3"),
            (None, None) => listing!("status_at", "$2 IS NULL AND $3 IS NULL"),
        }
    }
}

/// Returns the parameters that both statements of a [`Listing`] take.
fn filter_arguments(scope: &Scope, query: &TaskQuery) -> Vec<Argument> {
    arguments![
        key(scope),
        Argument::Text(query.context_id.as_deref().map(context_key)),
        Argument::Text(query.state.map(|state| state.to_string())),
        status_micros(query.since)
    ]
}

/// Returns the first four bytes of a context's id in hex, and then its hash. So the index keeps ids
/// that were made at one moment together, and a commit of many new tasks rewrites few of its pages.
///
/// A row of format version 1 has only the hash, so a listing also looks for the key without its
/// first eight characters.
pub(super) fn context_key(context_id: &str) -> String {
    let start = context_id.as_bytes().first_chunk().unwrap_or(&[0; 4]);
    hex::encode(start) + &key(&context_id)
}

/// Converts the timestamp of a status to the microseconds of its column, with 0 for none.
pub(super) fn status_micros(time: Option<Timestamp>) -> u64 {
    let Some(time) = time else {
        return 0;
    };
    let micros = since_epoch(time).as_nanos().div_ceil(NANOS_PER_MICRO);
    micros.try_into().unwrap_or(u64::MAX)
}

impl SqlStore {
    pub(super) async fn select_page(
        &self,
        scope: &Scope,
        query: &TaskQuery,
    ) -> Result<TaskPage, StoreError> {
        let total = self.count_matching(scope, query).await?;

        let (cursor_time, cursor_id) = match &query.before {
            Some((time, id)) => (status_micros(*time), id.as_str()),
            None => (u64::MAX, ""),
        };
        // One row past the limit shows whether another page follows.
        let row_limit = query.limit.saturating_add(1);
        let mut arguments = filter_arguments(scope, query);
        arguments.extend(arguments![cursor_time, cursor_id, row_limit]);
        let rows = self
            .database
            .run(Listing::of(query).page, arguments)
            .await?;
        let has_more = rows.len() > query.limit;

        let mut page = PageBuilder::new(query, total, has_more);
        let tasks = rows.into_iter().take(query.limit);
        let tasks = tasks.map(|(_, id)| (scope.clone(), id)).collect();
        self.read_each(tasks, |record| page.push(record.task))
            .await?;
        Ok(page.finish())
    }

    /// Passes the record of each task to `accept` in order, until that returns false. A task that
    /// has been pruned in the meantime is left out.
    async fn read_each(
        &self,
        tasks: Vec<(Scope, String)>,
        mut accept: impl FnMut(TaskRecord) -> bool,
    ) -> Result<(), StoreError> {
        // Small tasks are read side by side, and a large one only when its turn has come.
        let read_if_small = async |(scope, id): (Scope, String)| {
            let read = self.select_small_record(&scope, &id).await;
            (scope, id, read)
        };
        let mut reads = stream::iter(tasks)
            .map(read_if_small)
            .buffered(CONCURRENT_READS);

        while let Some((scope, id, read)) = reads.next().await {
            let record = match read? {
                SmallRead::Done(record) => record.map(|record| *record),
                SmallRead::Large => self.select_record(&scope, &id).await?,
            };
            if record.is_some_and(|record| !accept(record)) {
                break;
            }
        }
        Ok(())
    }

    async fn count_matching(&self, scope: &Scope, query: &TaskQuery) -> Result<usize, StoreError> {
        let has_filter =
            query.context_id.is_some() || query.state.is_some() || query.since.is_some();
        let rows = if has_filter {
            let arguments = filter_arguments(scope, query);
            self.database
                .run(Listing::of(query).count, arguments)
                .await?
        } else {
            // Triggers keep the count of each scope, which saves a scan.
            let select = "SELECT CAST(COALESCE(sum(tasks), 0) AS BIGINT), '' \
                          FROM toolnexus_counts WHERE scope = $1";
            self.database.run(select, arguments![key(scope)]).await?
        };
        Ok(rows.first().map_or(0, |(total, _)| *total as usize))
    }

    pub(super) async fn select_latest(
        &self,
        only_waiting: bool,
        limit: usize,
    ) -> Result<Vec<TaskRecord>, StoreError> {
        let select = if only_waiting {
            concat!(
                "SELECT changed_at, ",
                identity!(),
                " FROM toolnexus_tasks WHERE state IN ('input-required', 'auth-required')
                ORDER BY changed_at DESC LIMIT $1"
            )
        } else {
            concat!(
                "SELECT changed_at, ",
                identity!(),
                " FROM toolnexus_tasks WHERE id IN (SELECT id FROM
                    (SELECT * FROM (SELECT changed_at, id FROM toolnexus_tasks \
                        WHERE touched IS NULL ORDER BY changed_at DESC LIMIT $1) AS idle
                    UNION ALL SELECT changed_at, id FROM toolnexus_tasks \
                        WHERE touched IS NOT NULL ORDER BY 1 DESC LIMIT $1) AS latest)
                ORDER BY changed_at DESC"
            )
        };
        let mut tasks = Vec::new();
        for row in self.database.run(select, arguments![limit]).await? {
            tasks.extend(self.identify(row).await?);
        }

        self.read_abridged(tasks).await
    }

    /// Reads the records of `tasks` in order, without the content of those that are large.
    pub(super) async fn read_abridged(
        &self,
        tasks: Vec<(Scope, String)>,
    ) -> Result<Vec<TaskRecord>, StoreError> {
        let mut records = Vec::new();
        let accept = |record: TaskRecord| {
            records.push(record.abridged());
            true
        };
        self.read_each(tasks, accept).await?;
        Ok(records)
    }
}
