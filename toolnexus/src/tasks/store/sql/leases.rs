//! The statements that renew, release and claim the leases of jobs.

use std::time::Duration;

use super::SqlStore;
use super::damage::identity;
use super::statement::arguments;
use super::webhooks::webhook_key;
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::support::json::to_json;
use crate::tasks::store::Job;

/// What to do to a lease.
#[derive(Clone, Copy)]
pub(super) enum LeaseUpdate {
    Renew,
    Release,
}

impl SqlStore {
    /// Renews or releases the leases of `jobs`.
    ///
    /// It skips a row that is locked, since the write that holds the lock renews the lease too.
    pub(super) async fn update_leases(
        &self,
        jobs: &[Job],
        update: LeaseUpdate,
    ) -> Result<(), StoreError> {
        let mut task_ids = Vec::new();
        let mut webhook_keys = Vec::new();
        for job in jobs {
            match &job.webhook_id {
                None => task_ids.push(job.task_id.clone()),
                Some(id) => webhook_keys.push(webhook_key(&job.task_id, id)),
            }
        }

        // The statements multiply the current time by this, since 0 marks a released lease.
        let factor: u64 = match update {
            LeaseUpdate::Renew => 1,
            LeaseUpdate::Release => 0,
        };
        if !task_ids.is_empty() {
            let sql = "UPDATE toolnexus_tasks SET touched = {now} * $2
                    WHERE id IN (SELECT id FROM toolnexus_tasks \
                        WHERE id IN {items of $1} AND touched IS NOT NULL {skip locked})";
            let arguments = arguments![to_json(&task_ids), factor];
            self.database.run(sql, arguments).await?;
        }
        if !webhook_keys.is_empty() {
            let sql = "UPDATE toolnexus_webhooks SET touched = {now} * $2
                          WHERE key IN (SELECT key FROM toolnexus_webhooks \
                              WHERE key IN {items of $1} {skip locked})";
            let arguments = arguments![to_json(&webhook_keys), factor];
            self.database.run(sql, arguments).await?;
        }
        Ok(())
    }

    /// Claims abandoned runs, and then as many abandoned deliveries as `limit` still allows.
    pub(super) async fn claim_abandoned(
        &self,
        lease: Duration,
        limit: usize,
    ) -> Result<Vec<(Scope, Job)>, StoreError> {
        let mut claimed = Vec::new();

        let runs = concat!(
            "UPDATE toolnexus_tasks SET touched = {now}
            WHERE id IN (SELECT id FROM toolnexus_tasks \
                WHERE touched <= {now} - $1 ORDER BY touched LIMIT $2 {skip locked})
            RETURNING version, ",
            identity!()
        );
        for row in self.database.run(runs, arguments![lease, limit]).await? {
            if let Some((scope, id)) = self.identify(row).await? {
                claimed.push((scope, Job::run(id)));
            }
        }

        let deliveries = "UPDATE toolnexus_webhooks SET touched = {now}
                          WHERE key IN (SELECT key FROM toolnexus_webhooks
                              WHERE next_version <= task_version AND touched <= {now} - $1 \
                              ORDER BY touched LIMIT $2 {skip locked})
                          RETURNING next_version, key || ' ' || job";
        let arguments = arguments![lease, limit - claimed.len()];
        for row in self.database.run(deliveries, arguments).await? {
            let Some((scope, task_id, webhook_id)) = self.decode_webhook(row).await? else {
                continue;
            };
            let job = Job {
                task_id,
                webhook_id: Some(webhook_id),
            };
            claimed.push((scope, job));
        }
        Ok(claimed)
    }
}
