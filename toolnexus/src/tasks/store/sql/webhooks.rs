//! The statements that store webhooks and the progress of their deliveries.

use super::statement::arguments;
use super::{SqlStore, key, read};
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::support::json::to_json;
use crate::tasks::model::Delivery;

pub(super) fn webhook_key(task_id: &str, id: &str) -> String {
    key(&(task_id, id))
}

impl SqlStore {
    pub(super) async fn upsert_webhook(
        &self,
        scope: &Scope,
        delivery: &Delivery,
    ) -> Result<(), StoreError> {
        let (task_id, id) = (delivery.webhook.task_id(), delivery.webhook.id());
        let insert = "INSERT INTO toolnexus_webhooks
                      SELECT id, $3, $4, version, {now}, $5, $6 FROM toolnexus_tasks WHERE id = $1 AND scope = $2 {for share}
                      ON CONFLICT (key) DO UPDATE SET next_version = $4, touched = {now}, delivery = $6";
        let row = arguments![
            task_id,
            key(scope),
            webhook_key(task_id, id),
            delivery.next(),
            to_json(&(scope, task_id, id)),
            to_json(delivery)
        ];
        self.database.run(insert, row).await.map(drop)
    }

    pub(super) async fn update_webhook(
        &self,
        scope: &Scope,
        old: &Delivery,
        new: &Delivery,
    ) -> Result<bool, StoreError> {
        let (task_id, id) = (old.webhook.task_id(), old.webhook.id());
        let update = "UPDATE toolnexus_webhooks SET next_version = $4, delivery = $5
                      WHERE key = $1 AND delivery = $3 AND (SELECT scope FROM toolnexus_tasks WHERE id = task_id) = $2 RETURNING next_version, ''";
        self.database
            .changes(
                update,
                arguments![
                    webhook_key(task_id, id),
                    key(scope),
                    to_json(old),
                    new.next(),
                    to_json(new)
                ],
            )
            .await
    }

    pub(super) async fn select_webhooks(
        &self,
        scope: &Scope,
        task_id: &str,
    ) -> Result<Vec<Delivery>, StoreError> {
        let select = "SELECT next_version, delivery FROM toolnexus_webhooks JOIN toolnexus_tasks ON id = task_id WHERE id = $1 AND scope = $2";
        let rows = self
            .database
            .run(select, arguments![task_id, key(scope)])
            .await?;
        let mut deliveries = rows
            .iter()
            .map(|(_, delivery)| read(delivery))
            .collect::<Result<Vec<Delivery>, _>>()?;
        deliveries.sort_by(|a, b| a.webhook.id.cmp(&b.webhook.id));
        Ok(deliveries)
    }

    pub(super) async fn remove_webhook(
        &self,
        scope: &Scope,
        task_id: &str,
        id: &str,
    ) -> Result<(), StoreError> {
        let delete = "DELETE FROM toolnexus_webhooks WHERE key = $1 AND (SELECT scope FROM toolnexus_tasks WHERE id = task_id) = $2";
        self.database
            .run(delete, arguments![webhook_key(task_id, id), key(scope)])
            .await
            .map(drop)
    }
}
