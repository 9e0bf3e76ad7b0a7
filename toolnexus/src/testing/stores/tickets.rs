//! Checks tickets: values that expire and can be taken only once.

use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::sleep;

use super::fixtures::{Checked, HOUR};
use crate::support::ids::new_id;
use crate::tasks::store::TaskStore;

pub(super) async fn tickets(store: &dyn TaskStore) -> Checked {
    let [kept, brief] = [(); 2].map(|()| new_id());
    store.put_ticket(&kept, "value", HOUR).await?;
    store
        .put_ticket(&brief, "value", Duration::from_millis(1))
        .await?;
    sleep(Duration::from_millis(30)).await;
    let taken =
        try_join_all([&kept, &kept, &kept, &brief].map(|key| store.take_ticket(key))).await?;
    assert_eq!(
        Vec::from_iter(taken.into_iter().flatten()),
        ["value"],
        "a ticket is taken once, and not after its lifetime"
    );
    Ok(())
}
