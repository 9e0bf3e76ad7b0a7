//! Searches the tasks of all scopes, in the order of their last change.
//!
//! A scope is stored as a hash, and an index on the state would slow every write. So the rows are
//! read in order and filtered here, and one call looks at a bounded number of them.

use std::time::{Duration, SystemTime};

use super::SqlStore;
use super::damage::{identity, state_named};
use super::statement::arguments;
use super::timers::since_epoch;
use crate::support::error::StoreError;
use crate::tasks::store::{Cursor, SearchPage, TaskSearch};

/// How many rows are read at once.
const BATCH_ROWS: usize = 250;
/// A page ends after this many rows, even if none of them has matched.
const MAX_SCANNED_ROWS: usize = 20_000;

/// Selects the time and the id of the rows before a cursor that meet a condition. The parameters
/// are the time and the id of the cursor, and the limit.
macro_rules! select {
    ($condition:literal) => {
        concat!(
            "SELECT * FROM (SELECT changed_at, id FROM toolnexus_tasks WHERE ",
            $condition,
            " AND changed_at <= $1 AND (changed_at, id) < ($1, $2) \
             ORDER BY changed_at DESC, id DESC LIMIT $3) AS part"
        )
    };
}

/// Makes the statement for the latest rows that meet any of the conditions. Each condition is that
/// of an index, and no row meets two.
macro_rules! latest {
    ($first:literal $(, $other:literal)*) => {
        concat!(
            "SELECT changed_at, state || ' ' || ",
            identity!(),
            " FROM toolnexus_tasks WHERE id IN (SELECT id FROM (",
            select!($first),
            $(" UNION ALL ", select!($other),)*
            ") AS latest) ORDER BY changed_at DESC, id DESC LIMIT $3"
        )
    };
}

fn statement_for(search: &TaskSearch) -> &'static str {
    let states = &search.states;
    if search.is_for_waiting() {
        latest!("state IN ('input-required', 'auth-required')")
    } else if !states.is_empty() && states.iter().all(|state| !state.is_settled()) {
        latest!(
            "touched IS NOT NULL",
            "wake_at IS NOT NULL AND touched IS NULL"
        )
    } else {
        latest!("touched IS NOT NULL", "touched IS NULL")
    }
}

fn cursor(millis: u64, id: String) -> Cursor {
    let time = SystemTime::UNIX_EPOCH + Duration::from_millis(millis);
    (Some(time.into()), id)
}

impl SqlStore {
    pub(super) async fn search_page(&self, search: &TaskSearch) -> Result<SearchPage, StoreError> {
        let (mut time, mut id) = match &search.before {
            Some((time, id)) => {
                let millis = time.map_or(0, |time| since_epoch(time).as_millis());
                (millis.try_into().unwrap_or(u64::MAX), id.clone())
            }
            None => (u64::MAX, String::new()),
        };

        let mut tasks = Vec::new();
        let mut has_more = true;
        'scan: for _ in 0..MAX_SCANNED_ROWS / BATCH_ROWS {
            let arguments = arguments![time, &*id, BATCH_ROWS];
            let rows = self.database.run(statement_for(search), arguments).await?;
            let is_last_batch = rows.len() < BATCH_ROWS;
            for (changed_at, text) in rows {
                let (state, identity) = text.split_once(' ').unwrap_or_default();
                let task = self.identify((changed_at, identity.to_owned())).await?;
                let state = state_named(state);
                if let Some(task) = task.filter(|(scope, _)| search.matches(scope, state)) {
                    if tasks.len() == search.limit {
                        break 'scan;
                    }
                    tasks.push(task);
                }
                time = changed_at.unsigned_abs();
                id = identity.split(' ').next().unwrap_or_default().to_owned();
            }
            if is_last_batch {
                has_more = false;
                break;
            }
        }

        let records = self.read_abridged(tasks).await?;
        Ok(SearchPage::new(records, has_more.then(|| cursor(time, id))))
    }
}
