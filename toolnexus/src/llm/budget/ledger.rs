//! What each caller has spent today, in a store that replicas share.

use std::hash::BuildHasher as _;
use std::sync::Arc;
use std::time::Duration;

use foldhash::fast::FixedState;
use jiff::tz::TimeZone;
use tokio::sync::Mutex;

use crate::llm::Limit;
use crate::support::clock::Clock;
use crate::support::error::StoreError;
use crate::support::ids::fingerprint;
use crate::support::json::to_json;
use crate::support::values::ValueStore;
use crate::tool::journal::Spending;

const NAME_HASH_BYTES: usize = 16;
/// An entry outlasts its day even for a replica whose clock is an hour behind.
const LIFETIME: Duration = Duration::from_secs(25 * 60 * 60);
/// How often a write is tried while other replicas keep changing the same entry.
const MAX_SWAPS: usize = 100;
const LOCKS: usize = 32;

/// One entry for each caller and day. Callers without a name share one.
pub(crate) struct Ledger {
    values: Arc<dyn ValueStore>,
    clock: Clock,
    /// The writers of an entry in this process take turns, so that only replicas can collide.
    locks: [Mutex<()>; LOCKS],
}

impl Ledger {
    pub(crate) fn new(values: Arc<dyn ValueStore>, clock: Clock) -> Self {
        Self {
            values,
            clock,
            locks: Default::default(),
        }
    }

    /// The key of today's entry. It is part of the stored format.
    fn key(&self, caller: Option<&str>) -> String {
        let today = TimeZone::UTC.to_datetime(self.clock.now()).date();
        let hash = fingerprint(&[to_json(&caller).as_bytes()], NAME_HASH_BYTES);
        format!("spent/{today}/{hash}")
    }

    /// Returns what `caller` has spent today.
    ///
    /// A missing entry is created, so that a store which has no room for it fails before any money
    /// is spent.
    pub(in crate::llm) async fn today(&self, caller: Option<&str>) -> Result<Spending, StoreError> {
        let key = self.key(caller);
        let stored = self.values.get(&key).await?;
        let spent = decode(stored.as_deref())?;
        if stored.is_none() {
            let zero = to_json(&spent);
            self.values.swap(&key, None, &zero, LIFETIME).await?;
        }
        Ok(spent)
    }

    /// Adds `more` to what `caller` has spent today, unless `check` refuses the total so far.
    pub(in crate::llm) async fn add(
        &self,
        caller: Option<&str>,
        more: &Spending,
        check: impl Fn(&Spending) -> Result<(), Limit>,
    ) -> Result<Result<(), Limit>, StoreError> {
        let key = self.key(caller);
        let lock = FixedState::default().hash_one(&key) as usize % LOCKS;
        let _turn = self.locks[lock].lock().await;

        for _ in 0..MAX_SWAPS {
            let stored = self.values.get(&key).await?;
            let mut spent = decode(stored.as_deref())?;
            if let Err(limit) = check(&spent) {
                return Ok(Err(limit));
            }
            spent.add(more);
            let new = to_json(&spent);
            if self
                .values
                .swap(&key, stored.as_deref(), &new, LIFETIME)
                .await?
            {
                return Ok(Ok(()));
            }
        }
        Err(StoreError::new("the caller's entry keeps changing"))
    }
}

fn decode(stored: Option<&str>) -> Result<Spending, StoreError> {
    let spent = stored.map(serde_json::from_str).transpose();
    let damaged = |error| StoreError::damaged(format!("a caller's spending: {error}"));
    Ok(spent.map_err(damaged)?.unwrap_or_default())
}
