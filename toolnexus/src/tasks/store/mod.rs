//! The traits that a task store implements, and the stores in memory and in SQL.
//!
//! The rules of a task's life stay in the runtime, so that a new database does not have to
//! implement them again. A store treats records and events as opaque JSON, and offers only
//! operations that fit one short atomic write. The runtime never needs a lock or a transaction to
//! span two calls, so a store need not let a crashed or paused replica block the others.

mod job;
#[cfg(any(feature = "config", feature = "sqlite", feature = "postgres"))]
mod location;
mod memory;
mod query;
mod search;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub(crate) mod sql;
mod timers;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
pub use job::Job;
#[cfg(any(feature = "config", feature = "sqlite", feature = "postgres"))]
pub(crate) use location::Location;
pub use memory::MemoryStore;
pub use query::{Cursor, TaskPage, TaskQuery};
pub use search::{SearchPage, TaskSearch};
pub use timers::TimerStore;

use crate::auth::Scope;
use crate::llm::ConversationStore;
use crate::support::error::StoreError;
use crate::support::limits::Limits;
use crate::support::values::ValueStore;
use crate::tasks::model::{Delivery, Event, TaskRecord};
use crate::toolkit::AuditStore;

/// How long the default [`TaskStore::changed`] sleeps.
const DEFAULT_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How many of the latest tasks the default [`TaskStore::search`] looks through.
const DEFAULT_SEARCH_DEPTH: usize = 1000;

/// Storage for tasks, their events and their webhooks, which several processes may share.
///
/// Implement it with `#[async_trait]`, give it to [`App::store`](crate::App::store), and test it
/// with `testing::check_task_store`, which needs the feature `testing`. Timers and signals also
/// need a [`TimerStore`].
///
/// # Records and the log
///
/// A task is the [`TaskRecord`] given to [`create`](Self::create), plus an append-only log of
/// [`Event`]s. Its *version* is the length of the log, and starts at 0. Its current record is the
/// first record with each event [applied](TaskRecord::apply) in order. A store may update the
/// record on each append, or keep a snapshot and apply the later events on each read.
///
/// Every reader must see the same events in the same order, with no gaps. Keep the whole log for as
/// long as the task exists, because a replay reads it from the start.
///
/// # Compare-and-swap
///
/// A task changes only through [`append`](Self::append), which names the version that the writer
/// last saw. Of several appends at one version, exactly one succeeds. This is the only thing that
/// keeps two processes from both advancing a task, and so from repeating a step such as a payment.
/// It must hold across all the processes that share the store. The store does not check whether the
/// events make sense, since the runtime has done so for that version.
///
/// # Atomicity and durability
///
/// A write takes effect completely or not at all, even if its future is dropped. Methods that act
/// on many jobs or tasks, such as [`renew`](Self::renew) and [`prune`](Self::prune), need to be
/// atomic only for each one. When a write returns, it is committed and every later read in any
/// process sees it. So do not read from a replica that lags.
///
/// Return a [`StoreError`] only for a failure of the store. A missing task and a lost race are
/// ordinary results. A write that returns an error may still have been committed, as when the
/// connection breaks before the acknowledgement arrives.
///
/// # Scopes
///
/// A task belongs to one [`Scope`]: a caller, a tenant and an agent. A method that takes a scope
/// must treat a task of any other scope, and its webhooks, as missing. This is what keeps one
/// caller from reading another's tasks. Task ids are unique across all scopes.
///
/// # Jobs and leases
///
/// A [`Job`] is the run of a task, or the deliveries to one webhook. For each job the store keeps a
/// *lease*: either the time at which it was last renewed, or a mark that it is released. Measure
/// that time with one clock for all processes, such as the database's.
///
/// | Method | Effect on leases |
/// |---|---|
/// | [`create`](Self::create), [`append`](Self::append) | Renews the lease of the task's run |
/// | [`put_webhook`](Self::put_webhook) | Renews the lease of that webhook's deliveries |
/// | [`renew`](Self::renew), [`adopt`](Self::adopt) | Renews the leases of those jobs |
/// | [`release`](Self::release) | Releases the leases of those jobs |
///
/// A lease has no owner. The store does not record which process holds it, and never refuses a
/// write because of it. A lease only decides when another process takes a job over. That process
/// first appends an event, which makes the previous run's next append fail. So a wrong clock can
/// cause an early or late takeover, but never two runs that both write.
///
/// # Retention
///
/// The runtime never deletes a task. It calls [`prune`](Self::prune), which says what may be
/// deleted.
///
/// # Encoding
///
/// [`TaskRecord`], [`Event`], [`Delivery`] and [`Scope`] implement `Serialize` and `Deserialize`.
/// Store them as JSON text. They must come back exactly as they went in, including the order of
/// object keys and every digit of a number, which rules out a type such as PostgreSQL's `jsonb`.
/// They wrap a caller's JSON, and so may nest deeper than `serde_json` reads by default.
///
/// Callers choose tenants, context ids and webhook ids, and may look up any task id. Expect those
/// strings to be thousands of bytes long, or to contain NUL.
#[async_trait]
pub trait TaskStore: Send + Sync + 'static {
    /// Stores a new task with an empty log, starts the lease of its run, and returns `None`.
    ///
    /// The task is `submitted`, unless the store
    /// [accepts one that is `working`](Self::accepts_working_tasks).
    ///
    /// If a task with the same [`message_key`](TaskRecord::message_key) exists, this stores nothing
    /// and returns that task's current record. Of several concurrent calls with one key, exactly
    /// one stores its task. That is what makes it safe for a caller to send a message again.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read or written, or has no room for another task.
    async fn create(&self, record: &TaskRecord) -> Result<Option<TaskRecord>, StoreError>;

    /// Returns the task's record with all its events applied, or `None` if `scope` has no such
    /// task.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read, or what it holds cannot be decoded.
    async fn get(&self, scope: &Scope, id: &str) -> Result<Option<TaskRecord>, StoreError>;

    /// Appends `events` to the task's log if the task is at exactly `version`, and returns whether
    /// it did.
    ///
    /// `events` is never empty. One atomic write must compare the version, add the events in order,
    /// raise the version by their number and renew the lease of the run. The same write updates all
    /// that the store derives from the record: the status for listings, whether the run and the
    /// deliveries are due, and the [wake time](TaskRecord::wake_at).
    ///
    /// It returns `false` and changes nothing if the task is at another version, or if `scope` has
    /// no such task. It must not return `false` for any other reason.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be written, or the outcome is unknown. A running task retries for
    /// about five minutes, and reads the log to learn whether the failed attempt was committed.
    async fn append(
        &self,
        scope: &Scope,
        id: &str,
        version: u64,
        events: &[Event],
    ) -> Result<bool, StoreError>;

    /// Returns up to `limit` events in log order, skipping the first `after`, or `None` if `scope`
    /// has no such task.
    ///
    /// Both numbers count events, not appends, and `limit` may be `usize::MAX`. Return fewer than
    /// `limit` only at the end of the log, and an empty list if `after` is at or past the end.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read, or an event cannot be decoded.
    async fn events(
        &self,
        scope: &Scope,
        id: &str,
        after: u64,
        limit: usize,
    ) -> Result<Option<Vec<Event>>, StoreError>;

    /// Waits until the task's version may be greater than `version`.
    ///
    /// It must return if that is already so, and after an append by any process. Returning early is
    /// harmless, because the caller reads the log and then waits again. So it reports no errors: if
    /// the store fails or the task is missing, return and let that read find out.
    ///
    /// The default sleeps for 50 ms, which makes callers poll.
    async fn changed(&self, scope: &Scope, id: &str, version: u64) {
        let _ = (scope, id, version);
        tokio::time::sleep(DEFAULT_POLL_INTERVAL).await;
    }

    /// Returns one page of the tasks in `scope` that match `query`.
    ///
    /// Tasks are sorted by the timestamp of their status and then by id, both descending. The
    /// result must equal what [`TaskQuery::page_of`] computes from all the tasks of the scope,
    /// except that a store is free in how much it leaves out of what the query does not need, and
    /// in whether it ends a page at [`TaskQuery::max_bytes`].
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read, or a task cannot be decoded.
    async fn list(&self, scope: &Scope, query: &TaskQuery) -> Result<TaskPage, StoreError>;

    /// Returns the current records of up to `limit` recently active tasks of all scopes, in any
    /// order.
    ///
    /// If `waiting` is true, it returns only tasks that are `input-required` or `auth-required`.
    /// The stores of this crate leave out the messages and artifacts of a task that takes more than
    /// 256 KiB.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read, or a task cannot be decoded. The default always fails, so
    /// a store must override it to pass `testing::check_task_store`.
    async fn latest(&self, waiting: bool, limit: usize) -> Result<Vec<TaskRecord>, StoreError> {
        let _ = (waiting, limit);
        Err(StoreError::new("it does not implement `TaskStore::latest`"))
    }

    /// Returns one page of the tasks of all scopes that match `search`, the most recently active
    /// first. The console calls this to list tasks for its operators.
    ///
    /// Following [`SearchPage::next`] must reach each matching task once, unless that task changes
    /// meanwhile. A page may be short or empty and still have a next one, so that a store can bound
    /// the work of one call. It may leave out the content of a large task, as for
    /// [`latest`](Self::latest).
    ///
    /// The default looks through the 1,000 tasks that `latest` returns.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read, or a task cannot be decoded.
    async fn search(&self, search: &TaskSearch) -> Result<SearchPage, StoreError> {
        let records = self
            .latest(search.is_for_waiting(), DEFAULT_SEARCH_DEPTH)
            .await?;
        Ok(search.page_of(records.iter(), |record| record, TaskRecord::clone))
    }

    /// Adds a webhook to its task, and renews the lease of its deliveries.
    ///
    /// A webhook is identified by the task id and the id in [`Delivery::webhook`], and replaces one
    /// with the same ids. If `scope` has no such task, this does nothing and succeeds. No webhook
    /// method changes the task's version.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be written.
    async fn put_webhook(&self, scope: &Scope, delivery: &Delivery) -> Result<(), StoreError>;

    /// Replaces a stored webhook with `new` if it still equals `old`, and returns whether it did.
    ///
    /// This compare-and-swap records the progress of deliveries, so `old` and `new` have the same
    /// ids. Of several concurrent swaps from one value, exactly one succeeds. It returns `false` if
    /// the webhook has changed, was deleted or is not in `scope`. It leaves the lease as it is.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be written.
    async fn swap_webhook(
        &self,
        scope: &Scope,
        old: &Delivery,
        new: &Delivery,
    ) -> Result<bool, StoreError>;

    /// Returns a task's webhooks in ascending order of their ids, or an empty list if `scope` has
    /// no such task.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read, or a webhook cannot be decoded.
    async fn webhooks(&self, scope: &Scope, task_id: &str) -> Result<Vec<Delivery>, StoreError>;

    /// Deletes a webhook, and with it the job of its deliveries. If `scope` has no such webhook,
    /// this does nothing and succeeds.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be written.
    async fn delete_webhook(
        &self,
        scope: &Scope,
        task_id: &str,
        id: &str,
    ) -> Result<(), StoreError>;

    /// Renews the leases of `jobs`, including any that were released.
    ///
    /// Each process calls this five times per [`Limits::lease_ms`] with the jobs that it is working
    /// on, which may be none. Ignore a job that no longer exists. Renewing never makes a job due.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be written. The process then adopts no jobs for half a lease,
    /// since the other processes may have been unable to renew theirs too.
    async fn renew(&self, jobs: &[Job]) -> Result<(), StoreError>;

    /// Releases the leases of `jobs`, so that each can be [adopted](Self::adopt) as soon as it is
    /// due.
    ///
    /// A lease stays released until it is renewed, even if its job is not due yet. Ignore a job
    /// that no longer exists. Releasing never makes a job due.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be written. The leases then expire in the usual way.
    async fn release(&self, jobs: &[Job]) -> Result<(), StoreError>;

    /// Claims up to `limit` abandoned jobs of all scopes, and returns each with its task's scope,
    /// in any order.
    ///
    /// A job is abandoned if it is [due](Job) and its lease is released or was last renewed at
    /// least `lease` ago. Selecting a job and renewing its lease must be one atomic step, so that
    /// only one of several concurrent calls gets it.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read or written. A job that was claimed but not returned is
    /// found again when its lease expires.
    async fn adopt(&self, lease: Duration, limit: usize) -> Result<Vec<(Scope, Job)>, StoreError>;

    /// Stores a *ticket*: a short value that can be [taken](Self::take_ticket) once within
    /// `lifetime`. It replaces a ticket with the same key.
    ///
    /// Tickets belong to no task or scope. The MCP server uses them so that the `requestState` of a
    /// suspended call can be used only once, on any replica. The value is a secret: do not log it.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be written.
    async fn put_ticket(
        &self,
        key: &str,
        value: &str,
        lifetime: Duration,
    ) -> Result<(), StoreError>;

    /// Deletes a ticket and returns its value, or `None` if it is missing or has expired.
    ///
    /// Of several concurrent calls with one key, only one gets the value.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read or written.
    async fn take_ticket(&self, key: &str) -> Result<Option<String>, StoreError>;

    /// Deletes the tasks that have not changed for `retention`, with their logs, webhooks and
    /// message keys.
    ///
    /// It must keep a task that is not [idle](TaskRecord::is_idle), has a
    /// [wake time](TaskRecord::wake_at), or has deliveries that are [due](Job). A store may put a
    /// bound on the last case: `SqlStore` keeps such a task for one more week. This is also the
    /// place to delete expired tickets and old conversations.
    ///
    /// Each process calls it with [`Limits::store_retention_ms`] at start-up and then at least once
    /// a minute, so calls may overlap. The default deletes nothing.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be written. The error is logged at debug level, and the next call
    /// tries again.
    async fn prune(&self, retention: Duration) -> Result<(), StoreError> {
        let _ = retention;
        Ok(())
    }

    /// Checks that the store can be reached and written to. The default always succeeds.
    ///
    /// It is called for `/readyz` and after each [`renew`](Self::renew), so it should be cheap.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be reached, or is read-only.
    async fn check(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// Returns this store's support for timers, expiry and signals. The default is `None`, and a
    /// store that implements [`TimerStore`] returns `Some(self)`.
    ///
    /// Without it, steps, undos and questions still work. A signal, an approval with a time limit
    /// and the methods of [`Service`](crate::Service) that take a task's id fail and say why. A
    /// task that sleeps keeps its running slot, and a question expires only when its task is next
    /// sent a message.
    fn timers(&self) -> Option<&dyn TimerStore> {
        None
    }

    /// Returns a store for the conversations of the app's agents, if this store can hold them. The
    /// default is `None`.
    ///
    /// An app calls this once at start-up with its own limits, unless it was given a store through
    /// [`App::conversations`](crate::App::conversations). With neither, conversations stay in the
    /// memory of one process.
    fn conversation_store(&self, limits: &Limits) -> Option<Arc<dyn ConversationStore>> {
        let _ = limits;
        None
    }

    /// Returns a store for the index of open approvals and for the logins of callers, if this store
    /// can hold them. The default is `None`.
    ///
    /// An app calls this once at start-up. Without one, the index is kept in memory and is rebuilt
    /// at start-up from [`latest`](Self::latest), so a replica lists only the approvals that it has
    /// asked for or found there. Logins are then kept in files.
    fn value_store(&self) -> Option<Arc<dyn ValueStore>> {
        None
    }

    /// Returns a store for the app's audit, if this store can hold it. The default is `None`, and
    /// the audit then goes only to the log or to its callback.
    fn audit_store(&self) -> Option<Arc<dyn AuditStore>> {
        None
    }

    /// Returns whether tasks outlive this process. The default is `true`.
    ///
    /// If they do not, a task that is still running at shutdown fails instead of being handed over
    /// to another process, and a wait with no deadline is bounded by [`Limits::retention_ms`]
    /// instead of [`Limits::store_retention_ms`].
    fn is_durable(&self) -> bool {
        true
    }

    /// Returns whether [`create`](Self::create) may be given a task that is already `working`,
    /// which saves a write for each task that can run at once. The default is `false`.
    ///
    /// A store that returns `true` must take a new task's state from its record. Also, a `create`
    /// that has returned an error must not take effect after a later [`append`](Self::append) to
    /// that task. The task would then appear when nobody runs it, and fail as after a crash.
    fn accepts_working_tasks(&self) -> bool {
        false
    }
}
