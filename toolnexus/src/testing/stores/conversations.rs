//! Checks a conversation store.

use futures_util::future::join_all;
use tokio::time::timeout;

use super::fixtures::{PATIENCE, scope};
use crate::llm::{self, ConversationStore};
use crate::support::error::StoreError;

/// Checks a conversation store, and its [`lock`](ConversationStore::lock) if it has one.
///
/// # Panics
///
/// At the first thing that the store gets wrong.
pub async fn check_conversation_store(store: &dyn ConversationStore) -> Result<(), StoreError> {
    let (own, other, said) = (
        scope(),
        scope(),
        [llm::Message::user("a\0b"), llm::Message::assistant("c")],
    );
    for messages in [&said[..1], &said, &[]] {
        store.save(&own, "id\0", messages).await?;
        assert_eq!(
            store.load(&own, "id\0").await?,
            messages,
            "a save replaces the transcript"
        );
        assert!(
            store.load(&other, "id\0").await?.is_empty()
                && store.load(&own, "id").await?.is_empty(),
            "a transcript is of one scope and id"
        );
    }
    let numbers = |text: &str| {
        text.chars()
            .map(|digit| llm::Message::user(digit.to_string()))
            .collect::<Vec<_>>()
    };
    for (text, kept) in [
        ("12", 0),
        ("1234", 2),
        ("1235", 3),
        ("1235", 4),
        ("16", 1),
        ("167", 2),
        ("8", 0),
    ] {
        store.update(&own, "updated", &numbers(text), kept).await?;
        assert_eq!(
            store.load(&own, "updated").await?,
            numbers(text),
            "an update replaces all but what it keeps"
        );
    }
    let add = async || {
        let Some(locked) = store.lock(&own, "shared").await? else {
            return Ok(0);
        };
        let before = locked.load(&own, "shared").await?;
        locked
            .save(&own, "shared", &[&before, &said[..1]].concat())
            .await
            .map(|()| 1)
    };
    let added = timeout(PATIENCE, join_all([(); 4].map(|()| add())))
        .await
        .expect("a lock is given up when it is dropped");
    assert_eq!(
        store.load(&own, "shared").await?.len(),
        added.into_iter().sum::<Result<usize, StoreError>>()?,
        "runs that lock lose no turn"
    );
    Ok(())
}
