//! The statements that store webhooks and the progress of their deliveries.

use serde::de::DeserializeOwned;

use super::statement::{Row, arguments};
use super::{SqlStore, key};
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::support::json::{from_stored, to_json};
use crate::tasks::model::Delivery;

/// Returns the primary key of a webhook's row.
pub(super) fn webhook_key(task_id: &str, id: &str) -> String {
    key(&(task_id, id))
}

impl SqlStore {
    pub(super) async fn upsert_webhook(
        &self,
        scope: &Scope,
        delivery: &Delivery,
    ) -> Result<(), StoreError> {
        let task_id = delivery.webhook.task_id();
        let id = delivery.webhook.id();
        let insert = "INSERT INTO toolnexus_webhooks
                      SELECT id, $3, $4, version, {now}, $5, $6 FROM toolnexus_tasks \
                      WHERE id = $1 AND scope = $2 {for share}
                      ON CONFLICT (key) DO UPDATE \
                      SET next_version = $4, touched = {now}, delivery = $6";
        let arguments = arguments![
            task_id,
            key(scope),
            webhook_key(task_id, id),
            delivery.next(),
            to_json(&(scope, task_id, id)),
            to_json(delivery)
        ];
        self.database.run(insert, arguments).await?;
        Ok(())
    }

    pub(super) async fn update_webhook(
        &self,
        scope: &Scope,
        old: &Delivery,
        new: &Delivery,
    ) -> Result<bool, StoreError> {
        let update = "UPDATE toolnexus_webhooks SET next_version = $4, delivery = $5
                      WHERE key = $1 AND delivery = $3 \
                      AND (SELECT scope FROM toolnexus_tasks WHERE id = task_id) = $2";
        let arguments = arguments![
            webhook_key(old.webhook.task_id(), old.webhook.id()),
            key(scope),
            to_json(old),
            new.next(),
            to_json(new)
        ];
        self.database.try_write(update, arguments).await
    }

    pub(super) async fn select_webhooks(
        &self,
        scope: &Scope,
        task_id: &str,
    ) -> Result<Vec<Delivery>, StoreError> {
        let select = "SELECT next_version, key || ' ' || delivery FROM toolnexus_webhooks \
                      JOIN toolnexus_tasks ON id = task_id WHERE id = $1 AND scope = $2";
        let rows = self
            .database
            .run(select, arguments![task_id, key(scope)])
            .await?;

        let mut deliveries: Vec<Delivery> = Vec::new();
        for row in rows {
            deliveries.extend(self.decode_webhook(row).await?);
        }
        deliveries.sort_by(|left, right| left.webhook.id.cmp(&right.webhook.id));
        Ok(deliveries)
    }

    /// Decodes the JSON that follows a webhook's key and a space.
    ///
    /// If it is damaged, the webhook gets no more deliveries, and the log names it. Its row stays
    /// until its task is deleted.
    pub(super) async fn decode_webhook<T: DeserializeOwned>(
        &self,
        (_, text): Row,
    ) -> Result<Option<T>, StoreError> {
        let (key, json) = text.split_once(' ').unwrap_or((&text, ""));
        let error = match from_stored(json) {
            Ok(decoded) => return Ok(Some(decoded)),
            Err(error) => error,
        };

        let never_due = "UPDATE toolnexus_webhooks SET next_version = $2 \
                         WHERE key = $1 AND next_version < $2 RETURNING next_version, task_id";
        for (_, task_id) in self
            .database
            .run(never_due, arguments![key, u64::MAX])
            .await?
        {
            tracing::error!(
                "the webhook {key} of the task {task_id} is damaged in the store, and is sent \
                 nothing more: {error}"
            );
        }
        Ok(None)
    }

    pub(super) async fn remove_webhook(
        &self,
        scope: &Scope,
        task_id: &str,
        id: &str,
    ) -> Result<(), StoreError> {
        let delete = "DELETE FROM toolnexus_webhooks WHERE key = $1 \
                      AND (SELECT scope FROM toolnexus_tasks WHERE id = task_id) = $2";
        let arguments = arguments![webhook_key(task_id, id), key(scope)];
        self.database.run(delete, arguments).await?;
        Ok(())
    }
}
