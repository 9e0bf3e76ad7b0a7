//! Implements [`ValueStore`] on the table `toolnexus_values`.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::database::Database;
use super::statement::{Argument, arguments};
use crate::support::error::StoreError;
use crate::support::values::ValueStore;

pub(super) struct SqlValues(pub(super) Arc<Database>);

#[async_trait]
impl ValueStore for SqlValues {
    async fn get(&self, key: &str) -> Result<Option<String>, StoreError> {
        let select = "SELECT expires_at, value FROM toolnexus_values \
                      WHERE key = $1 AND expires_at > {now}";
        let mut rows = self.0.run(select, arguments![key]).await?;
        Ok(rows.pop().map(|(_, value)| value))
    }

    async fn put(&self, key: &str, value: &str, lifetime: Duration) -> Result<(), StoreError> {
        let insert = "INSERT INTO toolnexus_values VALUES ($1, {now} + $2, $3) \
                      ON CONFLICT (key) DO UPDATE SET expires_at = {now} + $2, value = $3";
        self.0.run(insert, arguments![key, lifetime, value]).await?;
        Ok(())
    }

    async fn swap(
        &self,
        key: &str,
        old: Option<&str>,
        new: &str,
        lifetime: Duration,
    ) -> Result<bool, StoreError> {
        let Some(old) = old else {
            let insert = "INSERT INTO toolnexus_values VALUES ($1, {now} + $2, $3) \
                          ON CONFLICT (key) DO UPDATE SET expires_at = {now} + $2, value = $3 \
                          WHERE toolnexus_values.expires_at <= {now}";
            return self
                .0
                .try_write(insert, arguments![key, lifetime, new])
                .await;
        };
        let update = "UPDATE toolnexus_values SET expires_at = {now} + $2, value = $3 \
                      WHERE key = $1 AND value = $4 AND expires_at > {now}";
        self.0
            .try_write(update, arguments![key, lifetime, new, old])
            .await
    }

    async fn delete(&self, key: &str, only_if: Option<&str>) -> Result<bool, StoreError> {
        let delete = "DELETE FROM toolnexus_values \
                      WHERE key = $1 AND expires_at > {now} AND ($2 IS NULL OR value = $2)";
        let only_if = Argument::Text(only_if.map(Into::into));
        self.0.try_write(delete, arguments![key, only_if]).await
    }

    async fn range(
        &self,
        after: &str,
        before: &str,
        limit: usize,
    ) -> Result<Vec<(String, String)>, StoreError> {
        // A row has one text, and a key has no space.
        let select = "SELECT expires_at, key || ' ' || value FROM toolnexus_values \
                      WHERE key > $1 AND key < $2 AND expires_at > {now} ORDER BY key LIMIT $3";
        let rows = self.0.run(select, arguments![after, before, limit]).await?;
        let entries = rows.iter().filter_map(|(_, entry)| entry.split_once(' '));
        Ok(entries
            .map(|(key, value)| (key.into(), value.into()))
            .collect())
    }
}
