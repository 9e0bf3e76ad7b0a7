//! What each caller has spent today, in a store that replicas share.

use std::hash::BuildHasher as _;
use std::sync::{Arc, Weak};
use std::time::Duration;

use foldhash::fast::FixedState;
use jiff::tz::TimeZone;
use tokio::sync::{Mutex, Notify};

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
const SHARDS: usize = 32;

/// One entry for each caller and day. Callers without a name share one.
pub(crate) struct Ledger {
    values: Arc<dyn ValueStore>,
    clock: Clock,
    shards: [Shard; SHARDS],
}

/// What this process knows of some of the entries.
#[derive(Default)]
struct Shard {
    /// The users of an entry take turns at this lock, so that only replicas can collide.
    holds: Mutex<Vec<Weak<Hold>>>,
    released: Arc<Notify>,
}

/// The part of a caller's budget that is set aside for a request, until this is dropped.
pub(in crate::llm) struct Hold {
    key: String,
    amount: Spending,
    released: Arc<Notify>,
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.released.notify_waiters();
    }
}

impl Ledger {
    pub(crate) fn new(values: Arc<dyn ValueStore>, clock: Clock) -> Self {
        Self {
            values,
            clock,
            shards: Default::default(),
        }
    }

    /// The key of today's entry. It is part of the stored format.
    fn key(&self, caller: Option<&str>) -> String {
        let today = TimeZone::UTC.to_datetime(self.clock.now()).date();
        let hash = fingerprint(&[to_json(&caller).as_bytes()], NAME_HASH_BYTES);
        format!("spent/{today}/{hash}")
    }

    fn shard(&self, key: &str) -> &Shard {
        &self.shards[FixedState::default().hash_one(key) as usize % SHARDS]
    }

    /// Sets `amount` aside for a request of `caller`, unless `check` refuses what they have spent
    /// today. If it refuses only the sum of that and their other holds, this waits for those.
    pub(in crate::llm) async fn hold(
        &self,
        caller: Option<&str>,
        amount: Spending,
        check: impl Fn(&Spending) -> Result<(), Limit>,
    ) -> Result<Result<Arc<Hold>, Limit>, StoreError> {
        loop {
            let key = self.key(caller);
            let shard = self.shard(&key);
            let mut holds = shard.holds.lock().await;
            let mut total = self.read(&key).await?;
            if let Err(limit) = check(&total) {
                return Ok(Err(limit));
            }

            let released = shard.released.notified();
            holds.retain(|hold| hold.strong_count() > 0);
            for hold in holds.iter().filter_map(Weak::upgrade) {
                if hold.key == key {
                    total.add(&hold.amount);
                }
            }
            if check(&total).is_ok() {
                let hold = Arc::new(Hold {
                    key,
                    amount,
                    released: shard.released.clone(),
                });
                holds.push(Arc::downgrade(&hold));
                return Ok(Ok(hold));
            }
            drop(holds);
            released.await;
        }
    }

    /// Reads an entry. A missing one is created, so that a store which has no room for it fails
    /// before any money is spent.
    async fn read(&self, key: &str) -> Result<Spending, StoreError> {
        let stored = self.values.get(key).await?;
        let spent = decode(stored.as_deref())?;
        if stored.is_none() {
            let zero = to_json(&spent);
            self.values.swap(key, None, &zero, LIFETIME).await?;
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
        let _turn = self.shard(&key).holds.lock().await;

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
