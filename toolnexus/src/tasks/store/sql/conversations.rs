//! The statements that store conversations, with a lease that lets one run at a time add to each.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio_util::task::AbortOnDropHandle;

use super::records::unless_longer;
use super::statement::{Argument, arguments};
use super::values::SqlValues;
use super::{SqlStore, key};
use crate::auth::Scope;
use crate::llm::{ConversationStore, Message};
use crate::support::backoff::Backoff;
use crate::support::error::StoreError;
use crate::support::ids::new_id;
use crate::support::json::{from_stored, to_json};
use crate::support::messages::quoted;
use crate::support::values::ValueStore;

/// The pauses between attempts to lock a conversation that another run holds.
const LOCK_BACKOFF: Backoff = Backoff::new(Duration::from_millis(2), Duration::from_millis(250));
/// How many times a lease is renewed within its own length.
const RENEWALS_PER_LEASE: u32 = 5;

/// A lock on one conversation. Writes through it succeed only while this run holds the lease.
struct Locked {
    store: SqlStore,
    key: String,
    /// A random id that marks the lease as this run's.
    holder: String,
    _renewing: AbortOnDropHandle<Infallible>,
}

#[async_trait]
impl ConversationStore for SqlStore {
    async fn load(&self, scope: &Scope, id: &str) -> Result<Vec<Message>, StoreError> {
        // The messages that schema version 1 stored sort first, as -1. Each later row keeps some of
        // the messages so far, and adds its own.
        let select = concat!(
            "SELECT CAST(-1 AS BIGINT), ",
            unless_longer!("messages", "$2"),
            " FROM toolnexus_conversations WHERE key = $1 UNION ALL SELECT kept, ",
            unless_longer!("messages", "$2"),
            " FROM toolnexus_messages WHERE conversation = $1 ORDER BY 1"
        );
        let key = key(&(scope, id));
        let rows = self.select_json(select, arguments![&*key]).await?;

        let mut messages = Vec::new();
        for (kept, added) in rows {
            messages.truncate(usize::try_from(kept).unwrap_or(0));
            let added: Vec<Message> = from_stored(&added).map_err(|error| {
                let id = quoted(id);
                let cause =
                    format!("the conversation {id}, with the key {key}, is damaged: {error}");
                StoreError::damaged(cause)
            })?;
            messages.extend(added);
        }
        Ok(messages)
    }

    fn peer_contexts(&self) -> Option<Arc<dyn ValueStore>> {
        Some(Arc::new(SqlValues(self.database.clone())))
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
        let create = "INSERT INTO toolnexus_conversations VALUES ($1, NULL, {now}, '[]') \
                      ON CONFLICT (key) DO UPDATE SET changed_at = {now}";
        self.database.run(create, arguments![&*key]).await?;

        let insert = "INSERT INTO toolnexus_messages VALUES ($1, $2, $3, $4)";
        self.database
            .run(insert, messages_row(&key, messages, kept))
            .await?;
        Ok(())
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
                    ON CONFLICT (key) DO UPDATE SET holder = $2, changed_at = {now} \
                    WHERE known.holder IS NULL OR known.changed_at <= {now} - $3";
        let mut attempt = 0u32;
        while !self
            .database
            .try_write(take, arguments![&*key, &*holder, self.lease])
            .await?
        {
            attempt = attempt.saturating_add(1);
            tokio::time::sleep(LOCK_BACKOFF.after(attempt)).await;
        }

        let renewing = tokio::spawn(renew(store.clone(), key.clone(), holder.clone()));
        Ok(Some(Box::new(Locked {
            store,
            key,
            holder,
            _renewing: AbortOnDropHandle::new(renewing),
        })))
    }
}

/// Returns the row that keeps the first `kept` stored messages, and adds the rest of `messages`.
fn messages_row(key: &str, messages: &[Message], kept: usize) -> Vec<Argument> {
    let kept = kept.min(messages.len());
    arguments![key, kept, new_id(), to_json(&messages[kept..])]
}

/// Renews the lease on a conversation until it is aborted.
async fn renew(store: SqlStore, key: String, holder: String) -> Infallible {
    loop {
        tokio::time::sleep(store.lease / RENEWALS_PER_LEASE).await;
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
                      SELECT key, $2, $3, $4 FROM toolnexus_conversations \
                      WHERE key = $1 AND holder = $5 {for share}";
        let mut row = messages_row(&self.key, messages, kept);
        row.push(self.holder.as_str().into());
        if self.store.database.try_write(insert, row).await? {
            Ok(())
        } else {
            Err(StoreError::new(
                "another process has taken the conversation over",
            ))
        }
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        let database = self.store.database.clone();
        let release =
            "UPDATE toolnexus_conversations SET holder = NULL WHERE key = $1 AND holder = $2";
        let arguments = arguments![&*self.key, &*self.holder];
        // If there is no runtime, or the statement fails, the lease expires by itself.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { database.run(release, arguments).await });
        }
    }
}
