//! Reads a task's record and its events, within the reader's memory.

use super::statement::{Argument, Row, arguments};
use super::{SqlStore, key};
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::support::heap_size::Footprint;
use crate::support::json::{from_stored, to_json};
use crate::support::memory;
use crate::tasks::model::{Event, TaskRecord};

/// A longer text is fetched only once the reader has room for it.
const SHORT_ROW_BYTES: usize = 64 * 1024;
/// The most memory that a task may take to count as small.
const SMALL_TASK_BYTES: usize = 64 * 1024;
/// A read saves a new snapshot of the record if it had to apply more than this many appends, or
/// more than [`SNAPSHOT_AFTER_BYTES`] of them.
const SNAPSHOT_AFTER_APPENDS: usize = 32;
const SNAPSHOT_AFTER_BYTES: usize = 256 * 1024;

/// Selects a column of JSON objects or arrays. In place of one that is longer than the parameter
/// `$max`, it selects its length.
macro_rules! unless_longer {
    ($column:literal, $max:literal) => {
        concat!(
            "CASE WHEN octet_length(",
            $column,
            ") > ",
            $max,
            " THEN CAST(octet_length(",
            $column,
            ") AS TEXT) ELSE ",
            $column,
            " END"
        )
    };
}
pub(super) use unless_longer;

/// The snapshot sorts first, as -1 minus the task's version. The appends that it lacks follow in
/// order.
const SELECT_RECORD: &str = concat!(
    "SELECT -1 - version, ",
    unless_longer!("record", "$3"),
    " FROM toolnexus_tasks WHERE id = $1 AND scope = $2
    UNION ALL SELECT from_version, ",
    unless_longer!("events", "$3"),
    " FROM toolnexus_events WHERE task_id = $1 AND from_version >= \
        (SELECT snapshot FROM toolnexus_tasks WHERE id = $1 AND scope = $2)
    ORDER BY 1"
);

/// The result of reading a task only if it is small.
pub(super) enum SmallRead {
    Done(Option<Box<TaskRecord>>),
    Large,
}

impl SqlStore {
    /// Runs a statement whose last parameter is the `$max` of [`unless_longer`], and has the reader
    /// hold room to decode the rows.
    pub(super) async fn select_json(
        &self,
        select: &'static str,
        arguments: Vec<Argument>,
    ) -> Result<Vec<Row>, StoreError> {
        let mut rows = self
            .select_up_to(select, &arguments, SHORT_ROW_BYTES)
            .await?;
        if let Some(length) = length_left_out(&rows) {
            memory::hold_stored(memory::for_text(length)).map_err(StoreError::no_room)?;
            rows = self.select_up_to(select, &arguments, usize::MAX).await?;
        }
        memory::hold_stored(read_bytes(&rows)).map_err(StoreError::no_room)?;
        Ok(rows)
    }

    async fn select_up_to(
        &self,
        select: &'static str,
        arguments: &[Argument],
        max_bytes: usize,
    ) -> Result<Vec<Row>, StoreError> {
        let mut arguments = arguments.to_vec();
        arguments.push(max_bytes.into());
        self.database.run(select, arguments).await
    }

    pub(super) async fn select_record(
        &self,
        scope: &Scope,
        id: &str,
    ) -> Result<Option<TaskRecord>, StoreError> {
        let rows = self
            .select_json(SELECT_RECORD, arguments![id, key(scope)])
            .await?;
        self.record_from(scope, id, rows).await
    }

    /// Reads a task only if it is small enough to be read beside others.
    pub(super) async fn select_small_record(
        &self,
        scope: &Scope,
        id: &str,
    ) -> Result<SmallRead, StoreError> {
        let arguments = arguments![id, key(scope)];
        let rows = self
            .select_up_to(SELECT_RECORD, &arguments, SHORT_ROW_BYTES)
            .await?;
        if length_left_out(&rows).is_some() || read_bytes(&rows) > SMALL_TASK_BYTES {
            return Ok(SmallRead::Large);
        }
        let record = self.record_from(scope, id, rows).await?;
        Ok(SmallRead::Done(record.map(Box::new)))
    }

    /// Builds a record from the rows of [`SELECT_RECORD`].
    async fn record_from(
        &self,
        scope: &Scope,
        id: &str,
        rows: Vec<Row>,
    ) -> Result<Option<TaskRecord>, StoreError> {
        let Some(((number, snapshot), appends)) = rows.split_first() else {
            return Ok(None);
        };
        let version = (number + 1).unsigned_abs();
        let record = match assemble(snapshot, appends, version) {
            Ok(record) => record,
            Err(cause) => return Box::pin(self.stand_in(scope, id, snapshot, &cause)).await,
        };

        if needs_snapshot(snapshot, appends) {
            drop(rows);
            let update = "UPDATE toolnexus_tasks SET snapshot = $2, record = $3 \
                          WHERE id = $1 AND snapshot < $2";
            let arguments = arguments![id, record.version(), to_json(&record)];
            // A failure here only makes later reads slower.
            let _ = self.database.run(update, arguments).await;
        }
        Ok(Some(record))
    }

    pub(super) async fn select_events(
        &self,
        scope: &Scope,
        id: &str,
        after: u64,
        limit: usize,
    ) -> Result<Option<Vec<Event>>, StoreError> {
        // A row is one append, so the first may begin before `after`. The outer join gives a task
        // with no such events one empty row, which tells it from a task that is missing.
        let select = concat!(
            "SELECT COALESCE(from_version, version), COALESCE(",
            unless_longer!("events", "$5"),
            ", '[]') FROM toolnexus_tasks
            LEFT JOIN toolnexus_events \
                ON task_id = id AND to_version > $3 AND from_version - $3 < $4
                AND from_version >= (SELECT COALESCE(max(from_version), 0) FROM toolnexus_events \
                    WHERE task_id = $1 AND from_version <= $3)
            WHERE id = $1 AND scope = $2 ORDER BY 1 LIMIT $4 + 1"
        );
        // The limit is capped so that `$4 + 1` cannot overflow.
        let arguments = arguments![id, key(scope), after, limit.min(u32::MAX as usize)];
        let rows = self.select_json(select, arguments).await?;
        let Some((first_version, _)) = rows.first() else {
            return Ok(None);
        };

        let start = first_version.unsigned_abs().min(after);
        let already_seen = usize::try_from(after - start).unwrap_or(usize::MAX);
        match decode_appends(&rows, start) {
            Ok(events) => Ok(Some(
                events.into_iter().skip(already_seen).take(limit).collect(),
            )),
            Err(cause) => Err(Box::pin(self.damaged(id, &cause)).await),
        }
    }
}

/// The length of all the texts, if the statement has left any out.
fn length_left_out(rows: &[Row]) -> Option<usize> {
    let left_out = |text: &str| text.parse::<usize>().ok();
    rows.iter().find_map(|(_, text)| left_out(text))?;
    let lengths = rows
        .iter()
        .map(|(_, text)| left_out(text).unwrap_or(text.len()));
    Some(lengths.fold(0, usize::saturating_add))
}

fn read_bytes(rows: &[Row]) -> usize {
    let sizes = rows
        .iter()
        .map(|(_, json)| Footprint::of_json(json.as_bytes()).as_result());
    sizes.sum()
}

/// Applies `appends` to `snapshot`, which must bring it to `version`. The error says what is
/// damaged.
fn assemble(snapshot: &str, appends: &[Row], version: u64) -> Result<TaskRecord, String> {
    let mut record: TaskRecord =
        from_stored(snapshot).map_err(|error| format!("its record is invalid: {error}"))?;
    record.apply_all(&decode_appends(appends, record.version())?);
    if record.version() != version {
        return Err(missing_event(record.version()));
    }
    Ok(record)
}

/// Decodes appends that follow one another from the version `start` on.
fn decode_appends(appends: &[Row], start: u64) -> Result<Vec<Event>, String> {
    let mut events = Vec::new();
    for (from_version, json) in appends {
        let version = start + events.len() as u64;
        if from_version.unsigned_abs() != version {
            return Err(missing_event(version));
        }
        let appended: Vec<Event> = from_stored(json)
            .map_err(|error| format!("its events from version {version} are invalid: {error}"))?;
        events.extend(appended);
    }
    Ok(events)
}

fn missing_event(version: u64) -> String {
    format!("its events from version {version} are missing")
}

/// Returns whether `appends`, the rows that follow `snapshot`, call for a new snapshot.
///
/// They must also be larger than the old snapshot. That keeps all the snapshots ever written for a
/// task within about twice the size of its log.
fn needs_snapshot(snapshot: &str, appends: &[Row]) -> bool {
    let bytes: usize = appends.iter().map(|(_, events)| events.len()).sum();
    let is_slow_to_read = appends.len() > SNAPSHOT_AFTER_APPENDS || bytes > SNAPSHOT_AFTER_BYTES;
    is_slow_to_read && bytes > snapshot.len()
}
