//! Checks a conversation store.

use futures_util::future::join_all;
use tokio::time::timeout;

use super::fixtures::{TIMEOUT, unique_scope};
use crate::auth::Scope;
use crate::llm::{ConversationStore, Message};
use crate::support::error::StoreError;

/// Checks that a conversation store saves, loads and updates transcripts correctly.
///
/// Its [`lock`](ConversationStore::lock) is checked too, if it has one.
///
/// # Errors
///
/// Returns the first error that the store itself returns.
///
/// # Panics
///
/// Panics at the first thing that the store gets wrong.
pub async fn check_conversation_store(store: &dyn ConversationStore) -> Result<(), StoreError> {
    let scope = unique_scope();
    check_save(store, &scope).await?;
    check_update(store, &scope).await?;
    check_lock(store, &scope).await
}

async fn check_save(store: &dyn ConversationStore, scope: &Scope) -> Result<(), StoreError> {
    let other_scope = unique_scope();
    let exchange = [Message::user("a\0b"), Message::assistant("c")];

    for messages in [&exchange[..1], &exchange, &[]] {
        store.save(scope, "id\0", messages).await?;
        assert_eq!(
            store.load(scope, "id\0").await?,
            messages,
            "a save replaces the transcript"
        );
        assert!(
            store.load(&other_scope, "id\0").await?.is_empty()
                && store.load(scope, "id").await?.is_empty(),
            "a transcript is of one scope and id"
        );
    }
    Ok(())
}

async fn check_update(store: &dyn ConversationStore, scope: &Scope) -> Result<(), StoreError> {
    // Each step is a transcript with one digit for each message, and the number of messages at its
    // start that are unchanged from the step before.
    let steps = [
        ("12", 0),
        ("1234", 2),
        ("1235", 3),
        ("1235", 4),
        ("16", 1),
        ("167", 2),
        ("8", 0),
    ];

    for (digits, unchanged) in steps {
        let messages: Vec<_> = digits
            .chars()
            .map(|digit| Message::user(digit.to_string()))
            .collect();
        store.update(scope, "updated", &messages, unchanged).await?;
        assert_eq!(
            store.load(scope, "updated").await?,
            messages,
            "an update replaces all but what it keeps"
        );
    }
    Ok(())
}

/// Has several runs add a message to one conversation at once, each under the lock.
async fn check_lock(store: &dyn ConversationStore, scope: &Scope) -> Result<(), StoreError> {
    let runs = (0..4).map(|_| add_under_lock(store, scope, "shared"));
    let results = timeout(TIMEOUT, join_all(runs))
        .await
        .expect("a lock is given up when it is dropped");

    let transcript = store.load(scope, "shared").await?;
    let mut added = 0;
    for is_added in results {
        added += usize::from(is_added?);
    }
    assert_eq!(transcript.len(), added, "runs that lock lose no turn");
    Ok(())
}

/// Adds a message to the conversation `id`. Returns `false` if the store has no lock to take.
async fn add_under_lock(
    store: &dyn ConversationStore,
    scope: &Scope,
    id: &str,
) -> Result<bool, StoreError> {
    let Some(locked) = store.lock(scope, id).await? else {
        return Ok(false);
    };

    let mut messages = locked.load(scope, id).await?;
    messages.push(Message::user("a\0b"));
    locked.save(scope, id, &messages).await?;
    Ok(true)
}
