//! The statements that renew, release and claim the leases of jobs.

use std::time::Duration;

use super::statement::arguments;
use super::webhooks::webhook_key;
use super::{SqlStore, read};
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::support::json::to_json;
use crate::tasks::model::TaskRecord;
use crate::tasks::store::Job;

impl SqlStore {
    /// Sets the leases of `jobs` to now, or releases them.
    pub(super) async fn touch(&self, jobs: &[Job], is_held: bool) -> Result<(), StoreError> {
        let runs: Vec<_> = jobs
            .iter()
            .filter(|job| job.webhook_id.is_none())
            .map(|job| job.task_id.clone())
            .collect();
        let deliveries: Vec<_> = jobs
            .iter()
            .filter_map(|job| Some(webhook_key(&job.task_id, job.webhook_id.as_ref()?)))
            .collect();
        // A row that is locked is being written to, which touches it as well.
        let statements = [
            (runs, "UPDATE toolnexus_tasks SET touched = {now} * $2
                    WHERE id IN (SELECT id FROM toolnexus_tasks WHERE id IN {items of $1} AND touched IS NOT NULL {skip locked})"),
            (deliveries, "UPDATE toolnexus_webhooks SET touched = {now} * $2
                          WHERE key IN (SELECT key FROM toolnexus_webhooks WHERE key IN {items of $1} {skip locked})"),
        ];
        for (keys, sql) in statements.into_iter().filter(|(keys, _)| !keys.is_empty()) {
            self.database
                .run(sql, arguments![to_json(&keys), u64::from(is_held)])
                .await?;
        }
        Ok(())
    }

    pub(super) async fn claim_abandoned(
        &self,
        lease: Duration,
        limit: usize,
    ) -> Result<Vec<(Scope, Job)>, StoreError> {
        let runs = "UPDATE toolnexus_tasks SET touched = {now}
                    WHERE id IN (SELECT id FROM toolnexus_tasks WHERE touched <= {now} - $1 ORDER BY touched LIMIT $2 {skip locked})
                    RETURNING version, record";
        let mut adopted = Vec::new();
        for (_, record) in self.database.run(runs, arguments![lease, limit]).await? {
            let record: TaskRecord = read(&record)?;
            adopted.push((record.scope().clone(), Job::run(record.task.id)));
        }
        let deliveries = "UPDATE toolnexus_webhooks SET touched = {now}
                          WHERE key IN (SELECT key FROM toolnexus_webhooks
                              WHERE next_version <= task_version AND touched <= {now} - $1 ORDER BY touched LIMIT $2 {skip locked})
                          RETURNING next_version, job";
        for (_, job) in self
            .database
            .run(deliveries, arguments![lease, limit - adopted.len()])
            .await?
        {
            let (scope, task_id, id) = read(&job)?;
            adopted.push((
                scope,
                Job {
                    task_id,
                    webhook_id: Some(id),
                },
            ));
        }
        Ok(adopted)
    }
}
