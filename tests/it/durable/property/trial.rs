//! Runs a workflow as a durable task, and records what it does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use futures_util::future::{BoxFuture, join_all};
use toolnexus::a2a::Task;
use toolnexus::testing::{Crash, Simulation};
use toolnexus::{
    A2aProfile, Agent, App, Arguments, Artifact, Context, ErrorKind, TaskContext, ToolError,
    ToolSpec, json,
};

use super::workflow::{Kind, Op, Workflow};
use crate::durable::HOUR;
use crate::durable::simulation::{advance, approve};
use crate::durable::world::World;
use crate::support::with_timeout;

/// Where a trial suspends. By default it never does.
#[derive(Clone, Copy, Default)]
pub(super) struct Interruptions {
    /// True if the workflow's questions, timers and signals wait. Otherwise they are skipped.
    pub(super) waits: bool,
    /// The id of an operation before which an extra question is asked.
    pub(super) question_before: Option<u32>,
}

/// One execution of a workflow, across all its replays and crashes. Clones share their records.
#[derive(Clone)]
pub(super) struct Trial {
    pub(super) world: World,
    interruptions: Interruptions,
    records: Arc<Mutex<Records>>,
}

#[derive(Default)]
struct Records {
    /// The effects whose outcome the workflow was told is unknown.
    unknown_effects: BTreeSet<String>,
    /// The idempotency keys that each step was given, by the id of its operation.
    keys_by_step: BTreeMap<u32, BTreeSet<String>>,
    /// The ids of the choices that have been made.
    choices_made: BTreeSet<u32>,
}

/// Where a block of operations runs.
#[derive(Clone)]
struct Place<'a> {
    cx: &'a Context,
    /// `None` within a nested tool, which cannot send output.
    task: Option<&'a TaskContext>,
    /// A name that concurrent branches do not share. Their steps and their chunks go by it.
    branch: String,
}

impl Place<'_> {
    /// A branch has only two names for its steps, so that names repeat.
    fn step_name(&self, id: u32) -> String {
        format!("{} {}", self.branch, id % 2)
    }
}

impl Trial {
    pub(super) fn new(interruptions: Interruptions) -> Self {
        Self {
            world: World::default(),
            interruptions,
            records: Arc::default(),
        }
    }

    pub(super) fn unknown_effects(&self) -> BTreeSet<String> {
        self.records.lock().unwrap().unknown_effects.clone()
    }

    pub(super) fn keys_by_step(&self) -> BTreeMap<u32, BTreeSet<String>> {
        self.records.lock().unwrap().keys_by_step.clone()
    }

    /// Takes the workflow to its end, and gives each wait what it waits for.
    pub(super) async fn run_to_end(&self, workflow: &Workflow, crash: Option<Crash>) -> Task {
        let trial = self.clone();
        let workflow_in_app = workflow.clone();
        let app = move || trial.app(&workflow_in_app);
        let mut simulation = match crash {
            Some(crash) => Simulation::start_with(app, crash).await.unwrap(),
            None => Simulation::start(app).await.unwrap(),
        };

        let mut task = with_timeout(simulation.send("clerk", "job")).await.unwrap();
        // Each operation waits at most once, and there may be one extra question.
        let max_waits = workflow.op_count + 1;
        for _ in 0..max_waits {
            if task.state().is_final() {
                break;
            }
            task = end_wait(&mut simulation, &task).await;
        }
        assert!(
            task.state().is_final(),
            "it waits more often than it has operations: {task:?}"
        );
        task
    }

    /// An app whose agent `clerk` runs `workflow`, with the tools that the operations call.
    fn app(&self, workflow: &Workflow) -> App {
        let trial = self.clone();
        let nested = self.world.tool(
            ToolSpec::new("nested", "").durable(),
            move |_, arguments, cx| trial.clone().run_as_tool(arguments, cx),
        );
        let ask = self
            .world
            .tool(ToolSpec::new("ask", "").durable(), async |_, _, cx| {
                cx.approve("Go on?")?;
                Ok("yes".into())
            });

        let trial = self.clone();
        let workflow = workflow.clone();
        let clerk = Agent::over_toolkit("Clerk")
            .durable()
            .handler(move |task| trial.clone().run_as_handler(workflow.clone(), task));
        App::new(self.world.tools().tool(nested).tool(ask)).a2a(A2aProfile::new().agent(clerk))
    }

    async fn run_as_handler(
        self,
        workflow: Workflow,
        task: TaskContext,
    ) -> Result<String, ToolError> {
        let place = Place {
            cx: &task,
            task: Some(&task),
            branch: "main".into(),
        };
        let result = self.run_block(&workflow.ops, place).await?;
        if workflow.fails {
            return Err(ToolError::new(result));
        }
        Ok(result)
    }

    async fn run_as_tool(self, arguments: Arguments, cx: Context) -> Result<String, ToolError> {
        let ops: Vec<Op> = arguments.take("ops")?;
        let place = Place {
            cx: &cx,
            task: None,
            branch: "nested".into(),
        };
        self.run_block(&ops, place).await
    }

    /// Runs `ops` in order, and joins their results. The future is boxed because it is recursive.
    fn run_block<'a>(
        &'a self,
        ops: &'a [Op],
        place: Place<'a>,
    ) -> BoxFuture<'a, Result<String, ToolError>> {
        Box::pin(async move {
            let mut results = Vec::new();
            for op in ops {
                if self.interruptions.question_before == Some(op.id) {
                    place.cx.approve("And now?")?;
                }
                results.push(self.run_op(op, &place).await?);
            }
            Ok(results.join(" "))
        })
    }

    async fn run_op(&self, op: &Op, place: &Place<'_>) -> Result<String, ToolError> {
        let id = op.id;
        match &op.kind {
            Kind::Step {
                is_idempotent,
                has_undo,
            } => self.step(id, *is_idempotent, *has_undo, place).await,
            Kind::FailingStep => Ok(self.failing_step(id, place).await),
            Kind::Call => {
                let charged = place
                    .cx
                    .call("charge", json!({ "what": id.to_string() }))
                    .await;
                let result = charged.map(|output| output.text());
                self.assume_done_if_unknown(result, format!("charge {id}"))
            }
            Kind::Approve | Kind::Approval | Kind::AskingCall | Kind::Sleep | Kind::Signal => {
                if self.interruptions.waits {
                    wait(op, place.cx).await?;
                }
                Ok(id.to_string())
            }
            Kind::Chunk => {
                if let Some(task) = place.task {
                    // There are only three texts, so that chunks repeat.
                    task.chunk(&place.branch, format!("{} ", id % 3)).await;
                }
                Ok(id.to_string())
            }
            Kind::Artifact => {
                if let Some(task) = place.task {
                    task.artifact(Artifact::new(format!("artifact {id}"))).await;
                }
                Ok(id.to_string())
            }
            Kind::Join(branches) => self.join(id, branches, place).await,
            Kind::Choice(left, right) => {
                let ops = if self.chooses_left(id, place).await? {
                    left
                } else {
                    right
                };
                self.run_block(ops, place.clone()).await
            }
            Kind::Nested(ops) => Ok(place.cx.call("nested", json!({ "ops": ops })).await?.text()),
        }
    }

    async fn step(
        &self,
        id: u32,
        is_idempotent: bool,
        has_undo: bool,
        place: &Place<'_>,
    ) -> Result<String, ToolError> {
        let effect = if is_idempotent {
            format!("repeatable step {id}")
        } else {
            format!("step {id}")
        };
        let mut step = place.cx.step(place.step_name(id), |step| {
            let mut records = self.records.lock().unwrap();
            let keys = records.keys_by_step.entry(id).or_default();
            keys.insert(step.key().to_owned());
            self.world.act(effect)
        });
        if is_idempotent {
            step = step.idempotent();
        }
        if has_undo {
            let world = self.world.clone();
            step = step.undo(async move |done: String| world.act(format!("undo {done}")).await);
        }
        // An idempotent step is never unknown. If it were, this result would differ from the
        // baseline's.
        self.assume_done_if_unknown(step.await, format!("step {id}"))
    }

    /// Runs a step whose error message is its effect, and returns that message.
    async fn failing_step(&self, id: u32, place: &Place<'_>) -> String {
        let effect = format!("step {id}");
        let fail = |_| self.world.act_and_fail(&effect, ToolError::new(&effect));
        let result = place.cx.step(place.step_name(id), fail).await;
        match self.assume_done_if_unknown(result, effect.clone()) {
            Ok(effect) => effect,
            Err(error) => error.to_string(),
        }
    }

    async fn join(
        &self,
        id: u32,
        branches: &[Vec<Op>],
        place: &Place<'_>,
    ) -> Result<String, ToolError> {
        let mut running = Vec::new();
        for (index, ops) in branches.iter().enumerate() {
            let branch = format!("{}.{id}.{index}", place.branch);
            running.push(self.run_block(ops, Place { branch, ..*place }));
        }
        let mut results = Vec::new();
        for result in join_all(running).await {
            results.push(result?);
        }
        Ok(format!("[{}]", results.join(", ")))
    }

    /// Chooses a branch in a step. If that step ran again after the workflow had seen its result,
    /// it would choose the other branch, which the comparison with the baseline would show.
    async fn chooses_left(&self, id: u32, place: &Place<'_>) -> Result<bool, ToolError> {
        let choose = async {
            let first_choice = id.is_multiple_of(2);
            let has_chosen = self.records.lock().unwrap().choices_made.contains(&id);
            Ok::<_, ToolError>(if has_chosen {
                !first_choice
            } else {
                first_choice
            })
        };
        let is_left = place
            .cx
            .step(place.step_name(id), |_| choose)
            .idempotent()
            .await?;
        self.records.lock().unwrap().choices_made.insert(id);
        Ok(is_left)
    }

    /// If a crash interrupted the work, records that, and goes on as if it had returned `effect`.
    fn assume_done_if_unknown(
        &self,
        result: Result<String, ToolError>,
        effect: String,
    ) -> Result<String, ToolError> {
        match result {
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {
                let mut records = self.records.lock().unwrap();
                records.unknown_effects.insert(effect.clone());
                Ok(effect)
            }
            other => other,
        }
    }
}

/// Runs an operation that suspends the workflow.
async fn wait(op: &Op, cx: &Context) -> Result<(), ToolError> {
    let id = op.id;
    match op.kind {
        Kind::Approve => Ok(cx.approve(format!("{id}?"))?),
        Kind::Approval => cx.approval(format!("{id}?")).await.map(drop),
        Kind::AskingCall => cx.call("ask", json!({ "id": id })).await.map(drop),
        Kind::Sleep => cx.sleep(HOUR).await,
        Kind::Signal => cx.signal::<()>(format!("s{id}")).await,
        _ => unreachable!("{op:?} does not wait"),
    }
}

/// Gives a task what it waits for: an answer, a signal or an hour.
async fn end_wait(simulation: &mut Simulation, task: &Task) -> Task {
    if task.question().is_some() {
        return approve(simulation, task).await;
    }
    // The status of a task that waits for a signal has the signal's name in backticks.
    match task.status.text().split('`').nth(1) {
        Some(signal) => with_timeout(simulation.signal(&task.id, signal, ()))
            .await
            .unwrap(),
        None => advance(simulation, HOUR, task).await,
    }
}
