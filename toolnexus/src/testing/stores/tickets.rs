//! Checks tickets, which are values that expire and can be taken only once.

use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::sleep;

use super::fixtures::{EXPIRY_WAIT, HOUR};
use crate::support::error::StoreError;
use crate::support::ids::new_id;
use crate::tasks::store::TaskStore;

pub(super) async fn check(store: &dyn TaskStore) -> Result<(), StoreError> {
    let valid = new_id();
    let expired = new_id();
    store.put_ticket(&valid, "value", HOUR).await?;
    store
        .put_ticket(&expired, "value", Duration::from_millis(1))
        .await?;
    sleep(EXPIRY_WAIT).await;

    let keys = [&valid, &valid, &valid, &expired];
    let results = try_join_all(keys.map(|key| store.take_ticket(key))).await?;
    let taken: Vec<_> = results.into_iter().flatten().collect();
    assert_eq!(
        taken,
        ["value"],
        "a ticket is taken once, and not after its lifetime"
    );
    Ok(())
}
