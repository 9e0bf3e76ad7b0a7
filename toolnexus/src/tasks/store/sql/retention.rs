//! The statements that delete old tasks, old conversations, and expired tickets and values.

use std::time::Duration;

use super::SqlStore;
use super::statement::arguments;
use crate::support::error::StoreError;

/// Deletes a batch of idle tasks. Deliveries that are due keep their task for one more week
/// (604,800,000 ms).
const DELETE_TASKS: &str = "\
             DELETE FROM toolnexus_tasks WHERE {no other prunes} AND id IN
             (SELECT id FROM toolnexus_tasks \
              WHERE touched IS NULL AND wake_at IS NULL AND changed_at <= {now} - $1 \
              AND (changed_at <= {now} - $1 - 604800000
                  OR NOT EXISTS (SELECT 1 FROM toolnexus_webhooks \
                      WHERE task_id = id AND next_version <= task_version))
              LIMIT 500 {skip locked})";

/// Deletes a batch of conversations. One that is locked stays, unless its lease has not been
/// renewed for a day (86,400,000 ms).
const DELETE_CONVERSATIONS: &str = "\
             DELETE FROM toolnexus_conversations WHERE key IN
             (SELECT key FROM toolnexus_conversations \
              WHERE changed_at <= {now} - $1 \
              AND (holder IS NULL OR changed_at <= {now} - 86400000) \
              LIMIT 500 {skip locked})";

const DELETE_TICKETS: &str = "DELETE FROM toolnexus_tickets WHERE expires_at <= {now}";
const DELETE_VALUES: &str = "DELETE FROM toolnexus_values WHERE expires_at <= {now}";

impl SqlStore {
    pub(super) async fn delete_expired(&self, retention: Duration) -> Result<(), StoreError> {
        // Rows are deleted in small batches, so that no other writer waits long.
        for delete in [DELETE_TASKS, DELETE_CONVERSATIONS] {
            while self.database.prune(delete, arguments![retention]).await? {}
        }
        self.database.prune(DELETE_TICKETS, Vec::new()).await?;
        self.database.prune(DELETE_VALUES, Vec::new()).await?;
        Ok(())
    }
}
