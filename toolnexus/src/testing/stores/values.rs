//! Checks a store of values.

use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::sleep;

use super::fixtures::{EXPIRY_WAIT, HOUR};
use crate::support::error::StoreError;
use crate::support::values::ValueStore;

pub(super) async fn check(store: &dyn ValueStore) -> Result<(), StoreError> {
    check_swaps(store).await?;
    check_deletes(store).await?;
    check_ranges(store).await?;
    check_lifetimes(store).await
}

async fn check_swaps(store: &dyn ValueStore) -> Result<(), StoreError> {
    let mut old = None;
    for contenders in [["a", "b", "c"], ["d", "e", "f"]] {
        let swaps = contenders.map(|new| store.swap("swap", old, new, HOUR));
        let results = try_join_all(swaps).await?;
        let winners: Vec<_> = contenders
            .into_iter()
            .zip(results)
            .filter(|(_, won)| *won)
            .collect();
        assert_eq!(winners.len(), 1, "exactly one swap from a value succeeds");

        old = Some(winners[0].0);
        let stored = store.get("swap").await?;
        assert_eq!(
            stored.as_deref(),
            old,
            "the swap that succeeds sets the value"
        );
    }
    Ok(())
}

async fn check_deletes(store: &dyn ValueStore) -> Result<(), StoreError> {
    store.put("delete", "first", HOUR).await?;
    store.put("delete", "second", HOUR).await?;
    assert!(
        !store.delete("delete", Some("first")).await?,
        "a put replaces a value, and a delete leaves another value than the one that it names"
    );

    let deletes = [Some("second"), None, None].map(|only_if| store.delete("delete", only_if));
    let results = try_join_all(deletes).await?;
    let deleted = results.into_iter().filter(|is_deleted| *is_deleted).count();
    assert_eq!(deleted, 1, "a value is deleted once");
    assert_eq!(store.get("delete").await?, None, "a deleted value is gone");
    Ok(())
}

async fn check_ranges(store: &dyn ValueStore) -> Result<(), StoreError> {
    for key in [
        "range/b", "range/B", "range/a", "range/_", "range/c", "range/d",
    ] {
        store.put(key, &format!("é {key}"), HOUR).await?;
    }
    let entry = |key: &str| (key.to_owned(), format!("é {key}"));

    assert_eq!(
        store.range("range/B", "range/c", 10).await?,
        ["range/_", "range/a", "range/b"].map(entry),
        "a range is ordered byte by byte, and has neither of its bounds"
    );
    assert_eq!(
        store.range("range/", "range/~", 1).await?,
        [entry("range/B")],
        "a range stops at its limit"
    );
    Ok(())
}

async fn check_lifetimes(store: &dyn ValueStore) -> Result<(), StoreError> {
    store
        .put("lifetime/a", "old", Duration::from_millis(1))
        .await?;
    sleep(EXPIRY_WAIT).await;

    let rule = "a value counts as missing after its lifetime";
    assert_eq!(store.get("lifetime/a").await?, None, "{rule}");
    assert_eq!(
        store.range("lifetime/", "lifetime/~", 1).await?,
        [],
        "{rule}"
    );
    assert!(!store.delete("lifetime/a", None).await?, "{rule}");
    assert!(
        !store.swap("lifetime/a", Some("old"), "new", HOUR).await?,
        "{rule}"
    );
    assert!(store.swap("lifetime/a", None, "new", HOUR).await?, "{rule}");
    Ok(())
}
