//! The statements that delete old tasks, old conversations and expired tickets.

use std::time::Duration;

use super::SqlStore;
use super::statement::arguments;
use crate::support::error::StoreError;

impl SqlStore {
    pub(super) async fn delete_expired(&self, retention: Duration) -> Result<(), StoreError> {
        // A little at a time, so that no other writer waits long. Deliveries that are owed keep
        // their task for a week more, and a run keeps its conversation unless it has been silent
        // for a day.
        for delete in [
            "DELETE FROM toolnexus_tasks WHERE {no other prunes} AND id IN
             (SELECT id FROM toolnexus_tasks WHERE touched IS NULL AND wake_at IS NULL AND changed_at <= {now} - $1 AND (changed_at <= {now} - $1 - 604800000
                  OR NOT EXISTS (SELECT 1 FROM toolnexus_webhooks WHERE task_id = id AND next_version <= task_version))
              LIMIT 500 {skip locked}) RETURNING version, ''",
            "DELETE FROM toolnexus_conversations WHERE key IN
             (SELECT key FROM toolnexus_conversations WHERE changed_at <= {now} - $1 AND (holder IS NULL OR changed_at <= {now} - 86400000) LIMIT 500 {skip locked}) RETURNING changed_at, ''",
        ] {
            while self.database.changes(delete, arguments![retention]).await? {}
        }
        self.database
            .run(
                "DELETE FROM toolnexus_tickets WHERE expires_at <= {now}",
                Vec::new(),
            )
            .await
            .map(drop)
    }
}
