//! The one budget for the memory of all work in flight: requests, results, tasks and responses.
//!
//! A request, a call and a task's run each have a *scope*, which holds one [`Reservation`] of their
//! caller's. Code that is about to read or parse something large asks its scope to [`hold`] that
//! much first, and gives up if there is no room. The scope is a task-local, because that code is
//! often behind a public trait, such as a store, whose methods know no caller. Outside any scope,
//! as in a client that the program uses on its own, nothing is counted or refused.
//!
//! A scope holds the most that it has been asked for, and not the sum, so a call that polls a
//! server for hours holds one reply. What outlives its scope, such as a message in a queue, takes a
//! reservation of its own along.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::allocator;
use super::budget::{Account, Budget, CallerName, Exhausted, Reservation, Resource};
use super::heap_size::Footprint;
use super::limits::{Limits, exceeded};

/// What a request or a task is charged for its own state. A scope may use half as much again
/// without asking, so that small messages never touch the budget.
pub(crate) const BASE_BYTES: usize = 8 * 1024;
const UNCOUNTED_BYTES: usize = BASE_BYTES / 2;
const SHORT_RESPONSE_BYTES: usize = 16 * 1024;
/// JSON up to this length is not worth measuring exactly, if a quick bound shows that it is small.
const SHORT_JSON_BYTES: usize = 2048;
/// The copies of a message's text that can exist at once: as it was read, in the strings that were
/// parsed from it, in what a tool or a store was given, and as it is sent on.
const TEXT_COPIES: usize = 4;
/// The part of the budget that large reservations leave to small ones.
const HEADROOM_DIVISOR: usize = 16;
/// How long the result of work that has been done waits for room, before it is given up.
const RESULT_PATIENCE: Duration = Duration::from_secs(2);

impl Footprint {
    /// The memory that a request takes. It has two trees: ours, and that of the code which gets it.
    pub(crate) fn as_request(self) -> usize {
        self.as_result().saturating_add(self.tree)
    }

    /// The memory that a result takes, from a server or from a store.
    pub(crate) fn as_result(self) -> usize {
        for_text(self.text).saturating_add(self.tree)
    }
}

/// The memory that a message of `length` bytes takes, apart from its tree.
pub(crate) fn for_text(length: usize) -> usize {
    length.saturating_mul(TEXT_COPIES)
}

/// The budget of [`Limits::in_flight_bytes`].
#[derive(Clone)]
pub(crate) struct Memory {
    budget: Arc<Budget>,
    max_values: usize,
}

struct Scope {
    reservation: Reservation,
    max_values: usize,
}

tokio::task_local! {
    static SCOPE: Option<RefCell<Scope>>;
}

impl Memory {
    pub(crate) fn new(limits: &Limits) -> Self {
        let bytes = limits.in_flight();
        let resource = Resource {
            what: "the memory for work in flight",
            unit: "bytes",
            setting: "inFlightBytes",
            value: bytes,
        };
        let headroom = bytes / HEADROOM_DIVISOR;
        Self {
            budget: Budget::with_headroom(bytes, limits.caller_share, headroom, resource),
            max_values: limits.json_values,
        }
    }

    pub(crate) fn account(&self, caller: CallerName) -> Account {
        self.budget.account(caller)
    }

    pub(crate) fn used(&self) -> usize {
        self.budget.used()
    }

    /// Runs `work` in a new scope of `caller`.
    pub(crate) fn scope<F: Future>(
        &self,
        caller: CallerName,
        work: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        let scope = Scope {
            reservation: self.account(caller).empty(),
            max_values: self.max_values,
        };
        SCOPE.scope(Some(scope.into()), work)
    }
}

fn with_scope<T>(act: impl FnOnce(&mut Scope) -> T) -> Option<T> {
    let result = SCOPE.try_with(|scope| Some(act(&mut scope.as_ref()?.borrow_mut())));
    result.ok().flatten()
}

/// Moves what the current scope holds into a new one around `work`, which may outlive it.
pub(crate) fn carry<F: Future>(work: F) -> impl Future<Output = F::Output> {
    let carried = with_scope(|scope| Scope {
        reservation: scope.reservation.take(),
        max_values: scope.max_values,
    });
    SCOPE.scope(carried.map(RefCell::new), work)
}

/// Runs `work` outside any scope, for a short read that must not be refused.
pub(crate) fn uncounted<F: Future>(work: F) -> impl Future<Output = F::Output> {
    SCOPE.scope(None, work)
}

/// Returns the account of the current scope.
pub(crate) fn account() -> Option<Account> {
    with_scope(|scope| scope.reservation.account().clone())
}

/// Returns the name of the caller for whom the current scope works.
pub(crate) fn caller() -> CallerName {
    with_scope(|scope| scope.reservation.account().caller().clone()).flatten()
}

/// Has the current scope hold at least `bytes`.
pub(crate) fn hold(bytes: usize) -> Result<(), Exhausted> {
    grow(bytes, |reservation| reservation.try_grow_to(bytes))
}

/// Grows the reservation of the current scope with `attempt`, unless `bytes` are too few to count.
fn grow(
    bytes: usize,
    attempt: impl FnOnce(&mut Reservation) -> Result<(), Exhausted>,
) -> Result<(), Exhausted> {
    if bytes <= UNCOUNTED_BYTES {
        return Ok(());
    }
    let growth = with_scope(|Scope { reservation, .. }| {
        let before = reservation.amount();
        attempt(reservation).map(|()| reservation.amount() - before)
    });
    allocator::prepare_for(growth.transpose()?.unwrap_or(0));
    Ok(())
}

/// Has the current scope hold `bytes` on top of what it holds.
pub(crate) fn hold_more(bytes: usize) -> Result<(), Exhausted> {
    let held = with_scope(|scope| scope.reservation.amount()).unwrap_or(0);
    hold(held.saturating_add(bytes))
}

/// Has the current scope hold room for a response of `length` bytes. A short one is never refused,
/// since it may be all that tells its client of an effect.
pub(crate) fn hold_response(length: usize) -> Result<(), Exhausted> {
    if length <= SHORT_RESPONSE_BYTES {
        return Ok(());
    }
    hold(length)
}

/// Has the current scope hold room for something that is read from a store.
///
/// What has been stored must stay readable. So a read may go past the share that the caller's tasks
/// have filled, and never counts as more than [`largest_stored`], even if the limits are lower than
/// they were.
pub(crate) fn hold_stored(bytes: usize) -> Result<(), Exhausted> {
    grow(bytes, |reservation| {
        reservation.try_grow_past_share(bytes.min(largest_stored(reservation.account())))
    })
}

/// The most that a stored task counts as, and that a caller can make one grow to.
pub(crate) fn largest_stored(account: &Account) -> usize {
    account.capacity() / 3 * 2
}

/// Does what [`hold`] does for the result of work that has been done, which is worth a short wait.
pub(crate) async fn hold_result(bytes: usize) -> Result<(), Exhausted> {
    let refusal = match hold(bytes) {
        Err(refusal) if !refusal.is_too_large => refusal,
        result => return result,
    };
    let waiting = with_scope(|Scope { reservation, .. }| {
        let account = reservation.account().clone();
        account.reserve_towards(bytes - reservation.amount(), bytes)
    });
    let Some(waiting) = waiting else {
        return Ok(());
    };

    let granted = Box::pin(tokio::time::timeout(RESULT_PATIENCE, waiting)).await;
    let granted = granted.map_err(|_| refusal)?;
    allocator::prepare_for(granted.amount());
    with_scope(|scope| scope.reservation.merge(granted));
    Ok(())
}

/// Has the current scope give back up to `bytes`.
pub(crate) fn release(bytes: usize) {
    with_scope(|Scope { reservation, .. }| {
        reservation.resize(reservation.amount().saturating_sub(bytes));
    });
}

/// Has the current scope give back all that it holds, as a reader does between two messages.
#[cfg(feature = "client")]
pub(crate) fn release_all() {
    release(usize::MAX);
}

/// Takes what the current scope holds out of it.
pub(crate) fn take() -> Option<Reservation> {
    with_scope(|scope| scope.reservation.take())
}

/// Measures JSON that is about to be parsed, and fails if it has more values than `jsonValues`.
pub(crate) fn measure(json: &[u8]) -> Result<Footprint, Exhausted> {
    let limit = with_scope(|scope| scope.max_values).unwrap_or(usize::MAX);
    if json.len() <= SHORT_JSON_BYTES {
        let bound = Footprint::at_most(json);
        if bound.tree <= BASE_BYTES && bound.values <= limit {
            return Ok(bound);
        }
    }

    let footprint = Footprint::of_json(json);
    if footprint.values > limit {
        return Err(Exhausted {
            message: exceeded("the JSON", limit, "values", "jsonValues"),
            is_too_large: true,
        });
    }
    Ok(footprint)
}

/// Has the current scope hold room to parse a result.
#[cfg(feature = "client")]
pub(crate) async fn hold_json(json: &[u8]) -> Result<(), Exhausted> {
    hold_result(measure(json)?.as_result()).await
}

/// Parses JSON that has been counted only as text, such as that within a string. Returns `None` if
/// it is not a `T`, or if there is no room for it.
pub(crate) fn parse_uncounted<T: DeserializeOwned>(json: impl AsRef<[u8]>) -> Option<T> {
    let json = json.as_ref();
    let tree = measure(json).ok()?.tree;
    if tree > UNCOUNTED_BYTES {
        hold_more(tree).ok()?;
    }
    serde_json::from_slice(json).ok()
}

/// Something that waits in a queue, with the reservation for its memory.
pub(crate) struct Queued<T> {
    pub(crate) item: T,
    _reservation: Option<Reservation>,
}

impl<T> Queued<T> {
    pub(crate) fn new(item: T, reservation: Option<Reservation>) -> Self {
        Self {
            item,
            _reservation: reservation,
        }
    }

    /// Returns the item, and gives its memory back.
    pub(crate) fn into_item(self) -> T {
        self.item
    }
}

impl<T: AsRef<[u8]>> AsRef<[u8]> for Queued<T> {
    fn as_ref(&self) -> &[u8] {
        self.item.as_ref()
    }
}
