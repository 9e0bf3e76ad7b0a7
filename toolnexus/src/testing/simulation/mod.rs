//! An app on a simulated machine, with a disk that outlives a crash and a clock that the test
//! moves.

mod crash;
mod disk;
mod process;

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
use crate::tasks::runtime::{Origin, Refusal};
use crate::tasks::store::{Job, TaskStore as _};
use crate::tool::Answer;
use crate::wire::a2a::{Message, Task, Timestamp};

/// Runs durable work with no real process, database or wait.
///
/// Each method returns once no task can go any further, and gives the task as it then stands. Time
/// stands still until you [`advance`](Self::advance) it. After a crash the app is built again,
/// takes its tasks over as a new process would, and the method goes on.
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
///     cx.step("send", |_| async { Ok::<_, ToolError>(REMINDERS.fetch_add(1, Ordering::Relaxed)) }).await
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

/// What is the same for each process.
struct Machine {
    app: Box<dyn Fn() -> App + Send + Sync>,
    disk: Arc<Disk>,
    conversations: Arc<MemoryConversations>,
    clock: Clock,
}

impl Machine {
    async fn boot(&self) -> Result<(Process, Service), Error> {
        let process = Process::new(self.disk.clone());
        let mut app = (self.app)().store(process.clone());
        app.setup.simulate(
            self.clock.clone(),
            Conversations::new(self.conversations.clone()),
            ORIGIN,
        );
        let service = app.build().await?;
        process.attach(&service.runtime);
        if process.dead().is_cancelled() {
            process.kill();
        }
        Ok((process, service))
    }
}

impl Simulation {
    /// Starts the app that `app` makes. It is called again after each crash, so it must make the
    /// same app each time, unless the test is of a deployment. The simulation has a store of its
    /// own, and serves the app over MCP and A2A.
    ///
    /// # Errors
    ///
    /// Those of [`App::build`].
    pub async fn start(app: impl Fn() -> App + Send + Sync + 'static) -> Result<Self, Error> {
        Self::new(Box::new(app), None).await
    }

    /// Starts a simulation that crashes once, at a point that [`each_crash`] has chosen.
    ///
    /// # Errors
    ///
    /// Those of [`App::build`].
    pub async fn start_with(
        app: impl Fn() -> App + Send + Sync + 'static,
        crash: Crash,
    ) -> Result<Self, Error> {
        Self::new(Box::new(app), Some(crash)).await
    }

    async fn new(
        app: Box<dyn Fn() -> App + Send + Sync>,
        crash: Option<Crash>,
    ) -> Result<Self, Error> {
        let machine = Machine {
            app,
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

    /// Sets who makes the calls and gives the answers from now on. At first that is the anonymous
    /// caller.
    pub fn set_caller(&mut self, caller: Caller) {
        self.caller = caller;
    }

    /// The service of the current process, for [`McpClient`](super::McpClient) or
    /// [`a2a_client`](super::a2a_client). The URL of a signal is a path of its router, after
    /// `http://localhost`.
    pub fn service(&self) -> &Service {
        &self.service
    }

    /// The time that the simulation's clock shows.
    pub fn now(&self) -> std::time::SystemTime {
        self.machine.clock.now().into()
    }

    /// Calls a tool as a task. Its result or its error is [`Task::text`].
    ///
    /// # Errors
    ///
    /// If the app cannot be started again after a crash. An unknown tool gives a task that has
    /// failed.
    pub async fn call(&mut self, tool: &str, arguments: Value) -> Result<Task, TaskError> {
        self.send(
            "tools",
            Message::user(json!({ "tool": tool, "arguments": arguments })),
        )
        .await
    }

    /// Sends a message to the agent with this path, such as `buyer`.
    ///
    /// # Errors
    ///
    /// If there is no such agent, or the message is for a task that takes none.
    pub async fn send(
        &mut self,
        agent: &str,
        message: impl Into<Message>,
    ) -> Result<Task, TaskError> {
        let message = message.into();
        let mut request = TaskRecord::submitted(
            Scope::new(&self.caller, None, agent),
            message.clone(),
            Map::new(),
        );
        request.claims = self.caller.claims();
        let id = self.deliver(&request, &message).await?;
        self.task(&id).await
    }

    /// Answers a task's question, which [`Task::question`] gives.
    ///
    /// # Errors
    ///
    /// Those of [`Service::answer`].
    pub async fn answer(&mut self, id: &str, answer: Answer) -> Result<Task, TaskError> {
        let record = self
            .perform(async |service| Ok(service.record(id).await?))
            .await?;
        self.deliver(&record, &Message::answer(id, &answer)).await?;
        self.task(id).await
    }

    /// Sends `message` to the agent of `record`. After a crash it is sent again, and then known as
    /// a repeat.
    async fn deliver(
        &mut self,
        record: &TaskRecord,
        message: &Message,
    ) -> Result<String, TaskError> {
        let sender = self.caller.clone();
        self.perform(async |service| {
            let unknown = || {
                Refusal::Invalid(format!(
                    "there is no agent {}",
                    quoted(record.scope().agent())
                ))
            };
            let origin = service
                .runtime
                .origin_of(record)
                .await?
                .ok_or_else(unknown)?;
            let origin = Origin {
                sender: Some(sender.clone()),
                ..origin
            };
            Ok(service
                .runtime
                .send(origin, message.clone(), Map::new())
                .await?
                .into_record()
                .task
                .id)
        })
        .await
    }

    /// Gives a value to a task's signal.
    ///
    /// # Errors
    ///
    /// Those of [`Service::signal`].
    pub async fn signal(
        &mut self,
        id: &str,
        name: &str,
        value: impl Serialize,
    ) -> Result<Task, TaskError> {
        self.perform(async |service| service.signal(id, name, &value).await)
            .await?;
        self.task(id).await
    }

    /// Cancels a task.
    ///
    /// # Errors
    ///
    /// Those of [`Service::cancel`].
    pub async fn cancel(&mut self, id: &str) -> Result<Task, TaskError> {
        self.perform(async |service| service.cancel(id).await)
            .await?;
        self.task(id).await
    }

    /// The task with this id, once no task can go any further.
    ///
    /// # Errors
    ///
    /// If there is no such task.
    pub async fn task(&mut self, id: &str) -> Result<Task, TaskError> {
        self.settle().await?;
        self.service.task(id).await
    }

    /// Moves the clock on. It stops at each timer and expiry on the way, and lets the tasks go on
    /// from there.
    ///
    /// # Errors
    ///
    /// If the app cannot be started again after a crash.
    pub async fn advance(&mut self, time: Duration) -> Result<(), TaskError> {
        let clock = self.machine.clock.clone();
        let end = clock.after(time);
        loop {
            let next = self.settle().await?;
            if clock.now() >= end {
                return Ok(());
            }
            clock.move_to(next.map_or(end, |next| next.min(end)));
        }
    }

    /// Ends the process as `kill -9` would, and starts another.
    ///
    /// # Errors
    ///
    /// If the app cannot be started again.
    pub async fn restart(&mut self) -> Result<(), TaskError> {
        self.reboot().await?;
        self.settle().await.map(drop)
    }

    async fn reboot(&mut self) -> Result<(), TaskError> {
        self.process.kill();
        self.service.stop().await;
        let disk = &self.machine.disk;
        let runs: Vec<_> = disk
            .records()
            .await
            .map_err(Refusal::from)?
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

    /// Makes a request, and makes it again if the process crashes meanwhile.
    async fn perform<T>(
        &mut self,
        request: impl AsyncFn(&Service) -> Result<T, TaskError>,
    ) -> Result<T, TaskError> {
        loop {
            let dead = self.process.dead();
            match dead.run_until_cancelled(request(&self.service)).await {
                Some(result) if !dead.is_cancelled() => return result,
                _ => self.reboot().await?,
            }
        }
    }

    /// Waits until each task has ended or waits for something that is still to come. Gives the next
    /// wake time.
    async fn settle(&mut self) -> Result<Option<jiff::Timestamp>, TaskError> {
        let disk = self.machine.disk.clone();
        let now = self.machine.clock.now();
        self.perform(async |_| {
            let mut commits = disk.commits.subscribe();
            loop {
                let records = disk.records().await.map_err(Refusal::from)?;
                let next = records
                    .iter()
                    .filter_map(TaskRecord::wake_at)
                    .map(Timestamp::exact)
                    .min();
                if records.iter().all(TaskRecord::is_idle) && next.is_none_or(|next| next > now) {
                    return Ok(next);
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
