//! Durable work: the journal under tools, handlers and the model loop. The tests that kill real
//! processes are in `stores`.

mod model;
mod property;
mod protocols;
mod remote;
mod replay;
mod steps;
mod stores;
mod undo;
mod waits;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use toolnexus::a2a::{Task, TaskState};
use toolnexus::testing::Simulation;
use toolnexus::{
    A2aProfile, Agent, App, Arguments, Context, FnTool, Hint, IntoReply, TaskContext, ToolError,
    ToolSpec, Toolkit, ToolkitBuilder, json,
};

use crate::support::{both, soon};

const HOUR: Duration = Duration::from_secs(3600);

/// The outside world, which keeps a line for each effect on it.
#[derive(Clone, Default)]
struct World(Arc<Mutex<Vec<String>>>);

impl World {
    /// It yields afterwards, as a request would, so that whatever runs beside it gets a turn.
    async fn act(&self, effect: impl Into<String>) -> Result<String, ToolError> {
        let effect = effect.into();
        self.0.lock().unwrap().push(effect.clone());
        for _ in 0..3 {
            tokio::task::yield_now().await;
        }
        Ok(effect)
    }

    fn effects(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    fn count(&self, effect: &str) -> usize {
        self.effects()
            .iter()
            .filter(|known| *known == effect)
            .count()
    }

    /// A step whose effect is its name.
    async fn step(&self, cx: &Context, name: &str) -> Result<String, ToolError> {
        cx.step(name, |_| self.act(name)).await
    }

    /// A step whose effect is its name, with an undo whose effect is `undo` and that name.
    async fn undoable(&self, cx: &Context, name: &str) -> Result<String, ToolError> {
        let world = self.clone();
        cx.step(name, |_| self.act(name))
            .undo(async move |name: String| world.act(format!("undo {name}")).await)
            .await
    }

    fn tool<F>(
        &self,
        spec: ToolSpec,
        body: impl Fn(Self, Arguments, Context) -> F + Send + Sync + 'static,
    ) -> FnTool
    where
        F: Future<Output = Result<String, ToolError>> + Send + 'static,
    {
        let world = self.clone();
        FnTool::new(spec, move |arguments, cx| {
            body(world.clone(), arguments, cx)
        })
    }

    /// `charge` must not run twice, `look` may, and `confirm` asks. `book` makes a step with an
    /// undo, and then asks.
    fn tools(&self) -> ToolkitBuilder {
        let what = |arguments: &Arguments| {
            arguments
                .take::<Option<String>>("what")
                .unwrap()
                .unwrap_or_default()
        };
        let charge = self.tool(
            ToolSpec::new("charge", ""),
            move |world, arguments, _| async move {
                world
                    .act(format!("charge {}", what(&arguments)).trim_end())
                    .await
            },
        );
        let look = self.tool(
            ToolSpec::new("look", "").with_hint(Hint::ReadOnly, true),
            async |world, _, _| world.act("look").await,
        );
        let confirm = self.tool(
            ToolSpec::new("confirm", ""),
            move |_, arguments, cx| async move {
                cx.approve(format!("Confirm {}?", what(&arguments)))?;
                Ok("confirmed".into())
            },
        );
        let book = self.tool(ToolSpec::new("book", "").durable(), async |world, _, cx| {
            world.undoable(&cx, "seat").await?;
            cx.approval("Keep the seat?").await?;
            Ok("booked".into())
        });
        Toolkit::builder()
            .tool(charge)
            .tool(look)
            .tool(confirm)
            .tool(book)
    }

    /// An app with those tools, and `body` as the durable tool `flow`.
    fn flow<F>(
        &self,
        body: impl Fn(Self, Context) -> F + Clone + Send + Sync + 'static,
    ) -> impl Fn() -> App + Send + Sync + 'static
    where
        F: Future<Output = Result<String, ToolError>> + Send + 'static,
    {
        let world = self.clone();
        move || {
            let body = body.clone();
            both(world.tools().tool(
                world.tool(ToolSpec::new("flow", "").durable(), move |world, _, cx| {
                    body(world, cx)
                }),
            ))
        }
    }

    /// An app with those tools, and `handler` as that of the agent `clerk`, which `declare` may say
    /// more about.
    fn clerk<F>(
        &self,
        declare: fn(Agent) -> Agent,
        handler: impl Fn(Self, TaskContext) -> F + Clone + Send + Sync + 'static,
    ) -> impl Fn() -> App + Send + Sync + 'static
    where
        F: Future<Output: IntoReply> + Send + 'static,
    {
        let world = self.clone();
        move || {
            let own = world.clone();
            let handler = handler.clone();
            let clerk =
                Agent::over_toolkit("Clerk").handler(move |task| handler(own.clone(), task));
            App::new(world.tools()).a2a(A2aProfile::new().agent(declare(clerk)))
        }
    }
}

/// An agent that declares nothing, as one of the first release.
fn plain(agent: Agent) -> Agent {
    agent
}

/// Starts the tool `flow` of `app`.
async fn begin(app: impl Fn() -> App + Send + Sync + 'static) -> (Simulation, Task) {
    let mut simulation = Simulation::start(app).await.unwrap();
    let task = soon(simulation.call("flow", json!({}))).await.unwrap();
    (simulation, task)
}

/// Sends a job to the agent `clerk` of `app`.
async fn assign(app: impl Fn() -> App + Send + Sync + 'static) -> (Simulation, Task) {
    let mut simulation = Simulation::start(app).await.unwrap();
    let task = soon(simulation.send("clerk", "job")).await.unwrap();
    (simulation, task)
}

async fn approve(simulation: &mut Simulation, task: &Task) -> Task {
    let question = task
        .question()
        .unwrap_or_else(|| panic!("it asks nothing: {task:?}"));
    soon(simulation.answer(&task.id, question.approve()))
        .await
        .unwrap()
}

async fn decline(simulation: &mut Simulation, task: &Task) -> Task {
    soon(simulation.answer(&task.id, task.question().unwrap().decline("no")))
        .await
        .unwrap()
}

/// Approves each question until the task has none.
async fn approve_all(simulation: &mut Simulation, mut task: Task) -> Task {
    while task.question().is_some() {
        task = approve(simulation, &task).await;
    }
    task
}

async fn after(simulation: &mut Simulation, time: Duration, task: &Task) -> Task {
    soon(simulation.advance(time)).await.unwrap();
    simulation.task(&task.id).await.unwrap()
}

#[track_caller]
fn completed(task: &Task) -> String {
    assert_eq!(task.state(), TaskState::Completed, "{}", task.status.text());
    task.text()
}

#[track_caller]
fn failed(task: &Task) -> String {
    assert_eq!(task.state(), TaskState::Failed, "{}", task.text());
    task.status.text()
}

/// Gives another number each time, as a clock or a random id would.
fn fresh() -> u64 {
    static NEXT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(1000);
    NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
}
