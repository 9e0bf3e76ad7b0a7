//! Implements [`AuditStore`] on the table `toolnexus_audit`.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use serde_json::json;

use super::database::Database;
use super::key;
use super::statement::{Argument, arguments};
use crate::support::error::StoreError;
use crate::support::json::{from_stored, to_json};
use crate::toolkit::{AuditQuery, AuditRecord, AuditStore};

pub(super) struct SqlAudit(pub(super) Arc<Database>);

/// The statements for one combination of filters, oldest first and newest first. Each has its own,
/// so that it can use its index.
macro_rules! select {
    ($filters:literal) => {
        [
            select!($filters, "at, id"),
            select!($filters, "at DESC, id DESC"),
        ]
    };
    ($filters:literal, $order:literal) => {
        concat!(
            "SELECT at, id || ' ' || record FROM toolnexus_audit WHERE ",
            $filters,
            " AND (at, id) > ($3, $4) AND (at, id) < ($5, $6) ORDER BY ",
            $order,
            " LIMIT $7"
        )
    };
}

fn micros(time: SystemTime) -> u64 {
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH);
    u64::try_from(since_epoch.unwrap_or_default().as_micros()).unwrap_or(u64::MAX)
}

#[async_trait]
impl AuditStore for SqlAudit {
    async fn append(&self, records: &[AuditRecord]) -> Result<(), StoreError> {
        let row = |record: &AuditRecord| {
            let time = micros(record.time());
            json!([
                time,
                record.id(),
                key(&record.caller()),
                key(&record.tool()),
                to_json(record)
            ])
        };
        let rows: Vec<_> = records.iter().map(row).collect();

        // SQLite needs the `WHERE` to tell `ON CONFLICT` from a join's `ON`.
        let insert = "INSERT INTO toolnexus_audit \
                      SELECT CAST(value ->> 0 AS BIGINT), \
                          value ->> 1, value ->> 2, value ->> 3, value ->> 4 \
                      FROM {rows of $1} WHERE true ON CONFLICT DO NOTHING";
        self.0.run(insert, arguments![to_json(&rows)]).await?;
        Ok(())
    }

    async fn read(&self, query: &AuditQuery) -> Result<Vec<AuditRecord>, StoreError> {
        let [oldest_first, newest_first] = match (&query.caller, &query.tool) {
            (Some(_), _) => select!("caller = $1 AND ($2 IS NULL OR tool = $2)"),
            (None, Some(_)) => select!("$1 IS NULL AND tool = $2"),
            (None, None) => select!("$1 IS NULL AND $2 IS NULL"),
        };
        let select = if query.newest_first {
            newest_first
        } else {
            oldest_first
        };
        let bound = |position: &Option<(SystemTime, String)>, default| match position {
            Some((time, id)) => (micros(*time), id.clone()),
            None => (default, String::new()),
        };
        let mut after = bound(&query.after, 0);
        let mut before = bound(&query.before, u64::MAX);
        let caller = Argument::Text(query.caller.as_ref().map(key));
        let tool = Argument::Text(query.tool.as_ref().map(key));

        // A short page means the end, so more rows are read in place of those that are damaged.
        let mut records = Vec::new();
        loop {
            let wanted = query.limit - records.len();
            let arguments = arguments![
                caller.clone(),
                tool.clone(),
                after.0,
                &*after.1,
                before.0,
                &*before.1,
                wanted
            ];
            let rows = self.0.run(select, arguments).await?;
            for (at, text) in &rows {
                let (row_id, json) = text.split_once(' ').unwrap_or((text, ""));
                let reached = if query.newest_first {
                    &mut before
                } else {
                    &mut after
                };
                *reached = (at.unsigned_abs(), row_id.to_owned());
                match from_stored(json) {
                    Ok(record) => records.push(record),
                    Err(error) => tracing::error!("the audit record {row_id} is damaged: {error}"),
                }
            }
            if rows.len() < wanted || records.len() == query.limit {
                return Ok(records);
            }
        }
    }

    async fn prune(&self, retention: Duration) -> Result<(), StoreError> {
        // Rows are deleted in small batches, so that no other writer waits long.
        let delete = "DELETE FROM toolnexus_audit WHERE (at, id) IN \
                      (SELECT at, id FROM toolnexus_audit WHERE at <= ({now} - $1) * 1000 \
                       LIMIT 1000 {skip locked})";
        while self.0.prune(delete, arguments![retention]).await? {}
        Ok(())
    }
}
