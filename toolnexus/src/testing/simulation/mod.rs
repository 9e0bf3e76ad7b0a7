//! Runs an app on a simulated machine, with a disk that survives a crash and a clock that the test
//! moves.
//!
//! Durable work goes wrong when a process dies between two writes, which a real process can hardly
//! be made to do on demand. Here the store decides when the process dies, so a test can try every
//! such point in turn. Everything above the store is the real runtime.

mod crash;
mod disk;
mod process;
mod values;

use std::sync::Arc;
use std::time::Duration;

pub use crash::{Crash, each_crash};
use disk::Disk;
use process::Process;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::ORIGIN;
use crate::app::{App, Service, TaskError};
use crate::auth::{Caller, Scope};
use crate::llm::{Conversations, MemoryConversations};
use crate::support::clock::Clock;
use crate::support::error::Error;
use crate::support::messages::quoted;
use crate::tasks::model::TaskRecord;
use crate::tasks::runtime::Refusal;
use crate::tasks::store::{Job, TaskStore as _};
use crate::tool::Answer;
use crate::wire::a2a::{Message, Task, Timestamp};

/// Runs durable work with no real process, database or wait.
///
/// Each method that acts on a task waits until no task can make progress, and returns the task as
/// it is then. Time stands still until you [`advance`](Self::advance) it. After a crash, the app is
/// built again and takes over its tasks as a new process would, and the method carries on.
///
/// ```
/// use std::sync::atomic::{AtomicU32, Ordering};
/// use std::time::Duration;
/// use toolnexus::testing::{Simulation, each_crash};
/// use toolnexus::{App, Context, ToolError, Toolkit, json, tool};
///
/// static REMINDERS: AtomicU32 = AtomicU32::new(0);
///
/// /// Send a reminder tomorrow.
/// #[tool(durable)]
/// async fn remind(cx: Context) -> Result<u32, ToolError> {
///     cx.sleep(Duration::from_secs(86_400)).await?;
///     cx.step("send", |_| async {
///         Ok::<_, ToolError>(REMINDERS.fetch_add(1, Ordering::Relaxed))
///     })
///     .await
/// }
///
/// # #[tokio::main] async fn main() {
/// each_crash(async |crash| {
///     REMINDERS.store(0, Ordering::Relaxed);
///     let app = || App::new(Toolkit::builder().function(remind));
///     let mut simulation = Simulation::start_with(app, crash).await.unwrap();
///
///     let task = simulation.call("remind", json!({})).await.unwrap();
///     assert_eq!(REMINDERS.load(Ordering::Relaxed), 0);
///     simulation.advance(Duration::from_secs(86_400)).await.unwrap();
///     assert!(simulation.task(&task.id).await.unwrap().state().is_final());
///     assert!(REMINDERS.load(Ordering::Relaxed) <= 1);
/// })
/// .await;
/// # }
/// ```
pub struct Simulation {
    machine: Machine,
    process: Process,
    service: Service,
    caller: Caller,
}

/// The parts of a simulation that survive a crash.
struct Machine {
    make_app: Box<dyn Fn() -> App + Send + Sync>,
    disk: Arc<Disk>,
    conversations: Arc<MemoryConversations>,
    clock: Clock,
}

impl Machine {
    /// Starts a new process, and builds the app in it.
    async fn boot(&self) -> Result<(Process, Service), Error> {
        let process = Process::new(self.disk.clone());
        let mut app = (self.make_app)().store(process.clone());
        app.setup.simulate(
            self.clock.clone(),
            Conversations::new(self.conversations.clone()),
            ORIGIN,
        );
        let service = app.build().await?;

        process.attach(&service.runtime);
        // A crash during the build could not halt the runtime, which was not attached yet.
        if process.killed().is_cancelled() {
            process.kill();
        }
        Ok((process, service))
    }
}

impl Simulation {
    /// Starts a simulation of the app that `app` returns.
    ///
    /// `app` is called again after each crash. It must return the same app each time, unless you
    /// are testing a deployment of new code. The simulation gives the app a store of its own, and
    /// serves it over MCP and A2A.
    ///
    /// # Errors
    ///
    /// Fails if [`App::build`] does.
    pub async fn start(app: impl Fn() -> App + Send + Sync + 'static) -> Result<Self, Error> {
        Self::new(Box::new(app), None).await
    }

    /// Starts a simulation that crashes once, at a point that [`each_crash`] has chosen.
    ///
    /// # Errors
    ///
    /// Fails if [`App::build`] does.
    pub async fn start_with(
        app: impl Fn() -> App + Send + Sync + 'static,
        crash: Crash,
    ) -> Result<Self, Error> {
        Self::new(Box::new(app), Some(crash)).await
    }

    async fn new(
        make_app: Box<dyn Fn() -> App + Send + Sync>,
        crash: Option<Crash>,
    ) -> Result<Self, Error> {
        let machine = Machine {
            make_app,
            disk: Arc::new(Disk::new(crash)),
            conversations: Arc::default(),
            clock: Clock::manual(),
        };
        let (process, service) = machine.boot().await?;
        Ok(Self {
            machine,
            process,
            service,
            caller: Caller::default(),
        })
    }

    /// Sets who makes the calls and gives the answers from now on. The default is the
    /// anonymous caller.
    pub fn set_caller(&mut self, caller: Caller) {
        self.caller = caller;
    }

    /// Returns the service of the current process, for use with [`McpClient`](super::McpClient) or
    /// [`a2a_client`](super::a2a_client).
    ///
    /// The URL of a signal is `http://localhost` followed by a path in this service's router.
    pub fn service(&self) -> &Service {
        &self.service
    }

    /// Returns the time on the simulation's clock.
    pub fn now(&self) -> std::time::SystemTime {
        self.machine.clock.now().into()
    }

    /// Calls a tool as a task. [`Task::text`] holds the tool's result or its error.
    ///
    /// # Errors
    ///
    /// Fails if the app cannot be restarted after a crash. An unknown tool is not an error here: it
    /// gives a task that has failed.
    pub async fn call(&mut self, tool: &str, arguments: Value) -> Result<Task, TaskError> {
        let call = json!({ "tool": tool, "arguments": arguments });
        self.send("tools", Message::user(call)).await
    }

    /// Sends a message to the agent with this path, such as `buyer`.
    ///
    /// # Errors
    ///
    /// Fails if there is no such agent, or if the message is for a task that accepts no messages.
    pub async fn send(
        &mut self,
        agent: &str,
        message: impl Into<Message>,
    ) -> Result<Task, TaskError> {
        let message = message.into();
        let scope = Scope::new(&self.caller, None, agent);
        // This record is never stored. It only says which agent is meant, and who is calling.
        let mut record = TaskRecord::submitted(scope, message.clone(), Map::new());
        record.keep_rights_of(&self.caller);

        let id = self.deliver(&record, &message).await?;
        self.task(&id).await
    }

    /// Answers a task's question, which you can read from [`Task::question`].
    ///
    /// # Errors
    ///
    /// Fails in the same cases as [`Service::answer`].
    pub async fn answer(&mut self, id: &str, answer: Answer) -> Result<Task, TaskError> {
        let record = self
            .with_retry(async |service| Ok(service.record(id).await?))
            .await?;
        self.deliver(&record, &Message::answer(id, &answer)).await?;
        self.task(id).await
    }

    /// Sends `message` to the agent of `record`, and returns the id of its task. After a crash the
    /// message is sent again, and the runtime recognizes a duplicate.
    async fn deliver(
        &mut self,
        record: &TaskRecord,
        message: &Message,
    ) -> Result<String, TaskError> {
        let sender = self.caller.clone();
        self.with_retry(async |service| {
            let Some(mut origin) = service.runtime.origin_of(record).await? else {
                let agent = quoted(record.scope().agent());
                return Err(Refusal::Invalid(format!("there is no agent {agent}")).into());
            };
            origin.sender = Some(sender.clone());

            let sent = service
                .runtime
                .send(origin, message.clone(), Map::new())
                .await?;
            Ok(sent.into_record().task.id)
        })
        .await
    }

    /// Sends `value` to the signal `name` of the task `id`.
    ///
    /// # Errors
    ///
    /// Fails in the same cases as [`Service::signal`].
    pub async fn signal(
        &mut self,
        id: &str,
        name: &str,
        value: impl Serialize,
    ) -> Result<Task, TaskError> {
        self.with_retry(async |service| service.signal(id, name, &value).await)
            .await?;
        self.task(id).await
    }

    /// Cancels a task.
    ///
    /// # Errors
    ///
    /// Fails in the same cases as [`Service::cancel`].
    pub async fn cancel(&mut self, id: &str) -> Result<Task, TaskError> {
        self.with_retry(async |service| service.cancel(id).await)
            .await?;
        self.task(id).await
    }

    /// Waits until no task can make progress, and returns the task with this id.
    ///
    /// # Errors
    ///
    /// Fails if there is no such task.
    pub async fn task(&mut self, id: &str) -> Result<Task, TaskError> {
        self.settle().await?;
        self.service.task(id).await
    }

    /// Moves the clock forward by `time`. The clock stops at each timer and expiry on the way, and
    /// the tasks run from there before it moves on.
    ///
    /// # Errors
    ///
    /// Fails if the app cannot be restarted after a crash.
    pub async fn advance(&mut self, time: Duration) -> Result<(), TaskError> {
        let clock = self.machine.clock.clone();
        let end = clock.after(time);
        loop {
            let next_wake = self.settle().await?;
            if clock.now() >= end {
                return Ok(());
            }
            clock.move_to(next_wake.unwrap_or(end).min(end));
        }
    }

    /// Ends the process as `kill -9` would, and starts another.
    ///
    /// # Errors
    ///
    /// Fails if the app cannot be built again.
    pub async fn restart(&mut self) -> Result<(), TaskError> {
        self.reboot().await?;
        self.settle().await?;
        Ok(())
    }

    /// Replaces the current process with a new one.
    async fn reboot(&mut self) -> Result<(), TaskError> {
        self.process.kill();
        self.service.stop().await;

        // Releasing every run lets the new process adopt it without waiting for a lease to expire.
        let disk = &self.machine.disk;
        let records = disk.records().await.map_err(Refusal::from)?;
        let runs: Vec<_> = records
            .iter()
            .map(|record| Job::run(&record.task().id))
            .collect();
        disk.store.release(&runs).await.map_err(Refusal::from)?;

        let (process, service) = self
            .machine
            .boot()
            .await
            .map_err(|error| TaskError::Unavailable(error.to_string()))?;
        self.process = process;
        self.service = service;
        Ok(())
    }

    /// Makes a request. If the process crashes meanwhile, it reboots and retries the request.
    async fn with_retry<T>(
        &mut self,
        request: impl AsyncFn(&Service) -> Result<T, TaskError>,
    ) -> Result<T, TaskError> {
        loop {
            let killed = self.process.killed();
            match killed.run_until_cancelled(request(&self.service)).await {
                Some(result) if !killed.is_cancelled() => return result,
                _ => self.reboot().await?,
            }
        }
    }

    /// Waits until each task has ended, or is waiting for input or for a time in the future.
    /// Returns the earliest wake time.
    async fn settle(&mut self) -> Result<Option<jiff::Timestamp>, TaskError> {
        let disk = self.machine.disk.clone();
        let now = self.machine.clock.now();
        self.with_retry(async |_| {
            let mut commits = disk.commits.subscribe();
            loop {
                let records = disk.records().await.map_err(Refusal::from)?;
                let next_wake = records
                    .iter()
                    .filter_map(TaskRecord::wake_at)
                    .map(Timestamp::exact)
                    .min();
                let is_any_due = next_wake.is_some_and(|wake_at| wake_at <= now);
                if records.iter().all(TaskRecord::is_idle) && !is_any_due {
                    return Ok(next_wake);
                }
                let _ = commits.changed().await;
            }
        })
        .await
    }
}

impl Drop for Simulation {
    fn drop(&mut self) {
        self.process.kill();
    }
}

impl std::fmt::Debug for Simulation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Simulation")
            .field("now", &self.machine.clock.now())
            .finish_non_exhaustive()
    }
}
