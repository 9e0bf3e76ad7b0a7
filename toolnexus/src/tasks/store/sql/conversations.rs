//! Conversations as statements, with a lease that lets one run at a time add to each.

use std::convert::Infallible;
use std::time::Duration;

use async_trait::async_trait;
use tokio_util::task::AbortOnDropHandle;

use super::statement::{Argument, arguments};
use super::{SqlStore, key, read};
use crate::auth::Scope;
use crate::llm::{ConversationStore, Message};
use crate::support::backoff::Backoff;
use crate::support::error::StoreError;
use crate::support::ids::new_id;
use crate::support::json::to_json;

const LOCK_POLLS: Backoff = Backoff::new(Duration::from_millis(2), Duration::from_millis(250));

/// One conversation, for as long as its lease is this run's.
struct Locked {
    store: SqlStore,
    key: String,
    holder: String,
    _renewing: AbortOnDropHandle<Infallible>,
}

#[async_trait]
impl ConversationStore for SqlStore {
    async fn load(&self, scope: &Scope, id: &str) -> Result<Vec<Message>, StoreError> {
        let select = "SELECT CAST(-1 AS BIGINT), messages FROM toolnexus_conversations WHERE key = $1
                      UNION ALL SELECT kept, messages FROM toolnexus_messages WHERE conversation = $1
                      ORDER BY 1";
        let mut messages = Vec::new();
        for (kept, added) in self
            .database
            .run(select, arguments![key(&(scope, id))])
            .await?
        {
            messages.truncate(usize::try_from(kept).unwrap_or(0));
            messages.extend(read::<Vec<Message>>(&added)?);
        }
        Ok(messages)
    }

    async fn save(&self, scope: &Scope, id: &str, messages: &[Message]) -> Result<(), StoreError> {
        self.update(scope, id, messages, 0).await
    }

    async fn update(
        &self,
        scope: &Scope,
        id: &str,
        messages: &[Message],
        kept: usize,
    ) -> Result<(), StoreError> {
        let key = key(&(scope, id));
        let create = "INSERT INTO toolnexus_conversations VALUES ($1, NULL, {now}, '[]') ON CONFLICT (key) DO UPDATE SET changed_at = {now}";
        self.database.run(create, arguments![&*key]).await?;
        self.database
            .run(
                "INSERT INTO toolnexus_messages VALUES ($1, $2, $3, $4)",
                write(&key, messages, kept),
            )
            .await
            .map(drop)
    }

    async fn lock(
        &self,
        scope: &Scope,
        id: &str,
    ) -> Result<Option<Box<dyn ConversationStore>>, StoreError> {
        let store = self.clone();
        let key = key(&(scope, id));
        let holder = new_id();
        let take = "INSERT INTO toolnexus_conversations AS known VALUES ($1, $2, {now}, '[]')
                    ON CONFLICT (key) DO UPDATE SET holder = $2, changed_at = {now} WHERE known.holder IS NULL OR known.changed_at <= {now} - $3
                    RETURNING changed_at, ''";
        let mut attempt = 0u32;
        while !self
            .database
            .changes(take, arguments![&*key, &*holder, self.lease])
            .await?
        {
            attempt = attempt.saturating_add(1);
            tokio::time::sleep(LOCK_POLLS.after(attempt)).await;
        }
        let renewing = AbortOnDropHandle::new(tokio::spawn(renew(
            store.clone(),
            key.clone(),
            holder.clone(),
        )));
        Ok(Some(Box::new(Locked {
            store,
            key,
            holder,
            _renewing: renewing,
        })))
    }
}

/// The row that keeps the first `kept` of the stored messages, and adds the rest of `messages`.
fn write(key: &str, messages: &[Message], kept: usize) -> Vec<Argument> {
    let kept = kept.min(messages.len());
    arguments![key, kept, new_id(), to_json(&messages[kept..])]
}

async fn renew(store: SqlStore, key: String, holder: String) -> Infallible {
    loop {
        tokio::time::sleep(store.lease / 5).await;
        let update =
            "UPDATE toolnexus_conversations SET changed_at = {now} WHERE key = $1 AND holder = $2";
        let _ = store
            .database
            .run(update, arguments![&*key, &*holder])
            .await;
    }
}

#[async_trait]
impl ConversationStore for Locked {
    async fn load(&self, scope: &Scope, id: &str) -> Result<Vec<Message>, StoreError> {
        self.store.load(scope, id).await
    }

    async fn save(&self, scope: &Scope, id: &str, messages: &[Message]) -> Result<(), StoreError> {
        self.update(scope, id, messages, 0).await
    }

    async fn update(
        &self,
        _: &Scope,
        _: &str,
        messages: &[Message],
        kept: usize,
    ) -> Result<(), StoreError> {
        let insert = "INSERT INTO toolnexus_messages
                      SELECT key, $2, $3, $4 FROM toolnexus_conversations WHERE key = $1 AND holder = $5 {for share}
                      RETURNING kept, ''";
        let mut row = write(&self.key, messages, kept);
        row.push(self.holder.as_str().into());
        let is_saved = self.store.database.changes(insert, row).await?;
        is_saved
            .then_some(())
            .ok_or_else(|| StoreError::new("another process has taken the conversation over"))
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        let (database, row) = (
            self.store.database.clone(),
            arguments![&*self.key, &*self.holder],
        );
        // If this fails, the lease lapses by itself.
        let releasing = async move {
            database.run("UPDATE toolnexus_conversations SET holder = NULL WHERE key = $1 AND holder = $2", row).await
        };
        let _ = tokio::runtime::Handle::try_current().map(|runtime| runtime.spawn(releasing));
    }
}
