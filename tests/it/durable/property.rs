//! Random workflows, with a crash or a suspension at every point, against a run that nothing
//! interrupts.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use futures_util::future::{BoxFuture, join_all};
use toolnexus::a2a::{Task, TaskState};
use toolnexus::testing::{Crash, Simulation, each_crash};
use toolnexus::{
    A2aProfile, Agent, App, Artifact, Context, ErrorKind, TaskContext, ToolError, ToolSpec, json,
};

use super::{HOUR, World, after, approve};
use crate::support::soon;

const SEEDS: u64 = 24;

#[toolnexus::data]
#[derive(Debug, Clone)]
struct Op {
    id: u32,
    kind: Kind,
}

#[toolnexus::data]
#[derive(Debug, Clone)]
enum Kind {
    Step {
        is_idempotent: bool,
        has_undo: bool,
    },
    FailingStep,
    Call,
    Approve,
    Approval,
    AskingCall,
    Sleep,
    Signal,
    Chunk,
    Artifact,
    Join(Vec<Vec<Op>>),
    /// A step picks the way, and would pick the other if it ran again.
    Branch(Vec<Op>, Vec<Op>),
    /// A durable tool with a workflow of its own.
    Nested(Vec<Op>),
}

struct Generator {
    random: fastrand::Rng,
    ops: u32,
    has_join: bool,
}

impl Generator {
    fn block(&mut self, depth: u32) -> Vec<Op> {
        let length = if depth == 0 {
            self.random.usize(4..7)
        } else {
            self.random.usize(1..3)
        };
        (0..length).map(|_| self.op(depth)).collect()
    }

    fn op(&mut self, depth: u32) -> Op {
        self.ops += 1;
        let id = self.ops;
        let kind = match self.random.u32(..if depth < 2 { 18 } else { 14 }) {
            0..=3 => Kind::Step {
                is_idempotent: self.random.bool(),
                has_undo: self.random.bool(),
            },
            4 => Kind::FailingStep,
            5 | 6 => Kind::Call,
            7 => Kind::Approve,
            8 => Kind::Approval,
            9 => Kind::AskingCall,
            10 => self.random.choice([Kind::Sleep, Kind::Signal]).unwrap(),
            11 | 12 => Kind::Chunk,
            13 => Kind::Artifact,
            14 | 15 => {
                self.has_join = true;
                Kind::Join(
                    (0..self.random.usize(2..4))
                        .map(|_| self.block(depth + 1))
                        .collect(),
                )
            }
            16 => Kind::Branch(self.block(depth + 1), self.block(depth + 1)),
            _ => Kind::Nested(self.block(depth + 1)),
        };
        Op { id, kind }
    }
}

/// One run of a workflow, through however many processes.
#[derive(Clone, Default)]
struct Trial {
    world: World,
    /// Whether its questions, timers and signals do wait.
    waits: bool,
    /// An op before which it asks a further question.
    suspends_at: Option<u32>,
    /// The effects whose outcome the workflow was told is unknown.
    unknown: Arc<Mutex<BTreeSet<String>>>,
    /// The ops whose effects it has asked for, each with its idempotency key.
    keys: Arc<Mutex<BTreeSet<(u32, String)>>>,
}

impl Trial {
    /// Runs `ops`, and gives what they returned. Chunks go to the artifact `lane`.
    fn run<'a>(
        &'a self,
        ops: &'a [Op],
        cx: &'a Context,
        task: Option<&'a TaskContext>,
        lane: String,
    ) -> BoxFuture<'a, Result<String, ToolError>> {
        Box::pin(async move {
            let mut results = Vec::new();
            for op in ops {
                if self.suspends_at == Some(op.id) {
                    cx.approve("And now?")?;
                }
                results.push(self.run_op(op, cx, task, &lane).await?);
            }
            Ok(results.join(" "))
        })
    }

    async fn run_op(
        &self,
        op: &Op,
        cx: &Context,
        task: Option<&TaskContext>,
        lane: &str,
    ) -> Result<String, ToolError> {
        let id = op.id;
        let effect = format!("step {id}");
        // Few names, so that they repeat, but none that two ways of a join share.
        let name = format!("{lane} {}", id % 2);
        match (&op.kind, task) {
            (
                Kind::Step {
                    is_idempotent,
                    has_undo,
                },
                _,
            ) => {
                let mut step = cx.step(name, |step| {
                    self.keys
                        .lock()
                        .unwrap()
                        .insert((id, step.key().to_owned()));
                    self.world.act(if *is_idempotent {
                        format!("repeatable {effect}")
                    } else {
                        effect.clone()
                    })
                });
                if *is_idempotent {
                    step = step.idempotent();
                }
                if *has_undo {
                    let world = self.world.clone();
                    step = step
                        .undo(async move |done: String| world.act(format!("undo {done}")).await);
                }
                return self.known(step.await, effect);
            }
            (Kind::FailingStep, _) => {
                let failing = async {
                    self.world
                        .act(&effect)
                        .await
                        .and(Err::<String, _>(ToolError::new(&effect)))
                };
                return self
                    .known(cx.step(name, |_| failing).await, effect.clone())
                    .or_else(|error| Ok(error.to_string()));
            }
            (Kind::Call, _) => {
                let charged = cx.call("charge", json!({ "what": id.to_string() })).await;
                return self.known(charged.map(|output| output.text()), format!("charge {id}"));
            }
            (Kind::Approve, _) if self.waits => cx.approve(format!("{id}?"))?,
            (Kind::Approval, _) if self.waits => drop(cx.approval(format!("{id}?")).await?),
            (Kind::AskingCall, _) if self.waits => drop(cx.call("ask", json!({ "id": id })).await?),
            (Kind::Sleep, _) if self.waits => cx.sleep(HOUR).await?,
            (Kind::Signal, _) if self.waits => cx.signal::<()>(format!("s{id}")).await?,
            (Kind::Chunk, Some(task)) => task.chunk(lane, format!("{} ", id % 3)).await,
            (Kind::Artifact, Some(task)) => {
                task.artifact(Artifact::new(format!("artifact {id}"))).await
            }
            (Kind::Join(ways), _) => {
                let running = ways
                    .iter()
                    .enumerate()
                    .map(|(way, ops)| self.run(ops, cx, task, format!("{lane}.{id}.{way}")));
                let results = join_all(running)
                    .await
                    .into_iter()
                    .collect::<Result<Vec<_>, _>>()?;
                return Ok(format!("[{}]", results.join(", ")));
            }
            (Kind::Branch(left, right), _) => {
                let pick = async {
                    let has_picked = self.keys.lock().unwrap().contains(&(id, "picked".into()));
                    Ok::<_, ToolError>(id.is_multiple_of(2) != has_picked)
                };
                let is_left = cx.step(name, |_| pick).idempotent().await?;
                self.keys.lock().unwrap().insert((id, "picked".into()));
                return self
                    .run(
                        if is_left { left } else { right },
                        cx,
                        task,
                        lane.to_owned(),
                    )
                    .await;
            }
            (Kind::Nested(ops), _) => {
                return Ok(cx.call("nested", json!({ "ops": ops })).await?.text());
            }
            _ => {}
        }
        Ok(id.to_string())
    }

    /// Goes on as if work that was cut off had had its effect.
    fn known(
        &self,
        result: Result<String, ToolError>,
        effect: String,
    ) -> Result<String, ToolError> {
        match result {
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {
                self.unknown.lock().unwrap().insert(effect.clone());
                Ok(effect)
            }
            other => other,
        }
    }

    fn app(&self, workflow: &Workflow) -> App {
        let trial = self.clone();
        let nested = self.world.tool(
            ToolSpec::new("nested", "").durable(),
            move |_, arguments, cx| {
                let trial = trial.clone();
                async move {
                    trial
                        .run(
                            &arguments.take::<Vec<Op>>("ops")?,
                            &cx,
                            None,
                            "nested".into(),
                        )
                        .await
                }
            },
        );
        let ask = self
            .world
            .tool(ToolSpec::new("ask", "").durable(), async |_, _, cx| {
                Ok(cx.approve("Go on?").map(|()| "yes".into())?)
            });
        let trial = self.clone();
        let workflow = workflow.clone();
        let clerk = Agent::over_toolkit("Clerk")
            .durable()
            .handler(move |task: TaskContext| {
                let trial = trial.clone();
                let workflow = workflow.clone();
                async move {
                    let result = trial
                        .run(&workflow.ops, &task, Some(&task), "main".into())
                        .await?;
                    if workflow.fails {
                        Err(ToolError::new(result))
                    } else {
                        Ok(result)
                    }
                }
            });
        App::new(self.world.tools().tool(nested).tool(ask)).a2a(A2aProfile::new().agent(clerk))
    }

    /// Takes the workflow to its end, and gives each wait what it waits for.
    async fn finish(&self, workflow: &Workflow, crash: Option<Crash>) -> Task {
        let trial = self.clone();
        let own = workflow.clone();
        let app = move || trial.app(&own);
        let simulation = match crash {
            Some(crash) => Simulation::start_with(app, crash).await,
            None => Simulation::start(app).await,
        };
        let mut simulation = simulation.unwrap();
        let mut task = soon(simulation.send("clerk", "job")).await.unwrap();
        for _ in 0..=workflow.size {
            task = match task.status.text().split('`').nth(1) {
                _ if task.state().is_final() => return task,
                _ if task.question().is_some() => approve(&mut simulation, &task).await,
                Some(signal) => soon(simulation.signal(&task.id, signal, ())).await.unwrap(),
                None => after(&mut simulation, HOUR, &task).await,
            };
        }
        panic!("it waits more often than it has ops: {task:?}");
    }

    /// Its effects, with none for what is `unknown`, and with one for each that may run again.
    fn effects(&self, unknown: &BTreeSet<String>, is_ordered: bool) -> Vec<String> {
        let mut seen = BTreeSet::new();
        let mut effects = self.world.effects();
        effects.retain(|effect| {
            seen.insert(effect.clone())
                || !(effect.starts_with("repeatable") || effect.starts_with("undo"))
        });
        effects.retain(|effect| !unknown.contains(effect.trim_start_matches("undo ")));
        if !is_ordered {
            effects.sort();
        }
        effects
    }
}

#[derive(Debug, Clone)]
struct Workflow {
    ops: Vec<Op>,
    size: u32,
    has_join: bool,
    /// It ends with an error, so that its undos run.
    fails: bool,
}

impl Workflow {
    fn random(seed: u64) -> Self {
        let mut generator = Generator {
            random: fastrand::Rng::with_seed(seed),
            ops: 0,
            has_join: false,
        };
        let ops = generator.block(0);
        Self {
            ops,
            size: generator.ops + 1,
            has_join: generator.has_join,
            fails: seed % 2 == 1,
        }
    }
}

/// The state of a task, its result and its artifacts.
fn output(task: &Task) -> (TaskState, String, Vec<String>) {
    let mut artifacts: Vec<_> = task.artifacts.iter().map(Artifact::text).collect();
    artifacts.sort();
    // A step that was cut off has no undo, which the error goes on to say.
    (
        task.state(),
        task.status
            .text()
            .split("; the undo")
            .next()
            .unwrap()
            .to_owned(),
        artifacts,
    )
}

#[track_caller]
fn compare(workflow: &Workflow, expected: &(Trial, Task), trial: &Trial, task: &Task) {
    let unknown = trial.unknown.lock().unwrap().clone();
    let is_ordered = !workflow.has_join;
    assert_eq!(output(task), output(&expected.1), "{workflow:?}");
    assert_eq!(
        trial.effects(&unknown, is_ordered),
        expected.0.effects(&unknown, is_ordered),
        "{workflow:?}"
    );
    assert!(
        unknown.iter().all(|effect| trial.world.count(effect) <= 1),
        "{workflow:?}"
    );
    let keys = trial.keys.lock().unwrap();
    assert_eq!(
        keys.iter().map(|(id, _)| id).collect::<BTreeSet<_>>().len(),
        keys.len(),
        "a step has one key"
    );
}

async fn uninterrupted(workflow: &Workflow) -> (Trial, Task) {
    let trial = Trial::default();
    let task = trial.finish(workflow, None).await;
    assert_eq!(
        task.state(),
        if workflow.fails {
            TaskState::Failed
        } else {
            TaskState::Completed
        }
    );
    (trial, task)
}

/// `TOOLNEXUS_SEEDS` asks for more than the quick few.
fn workflows() -> impl Iterator<Item = Workflow> {
    let seeds = std::env::var("TOOLNEXUS_SEEDS").map_or(SEEDS, |seeds| seeds.parse().unwrap());
    (0..seeds).map(Workflow::random)
}

#[tokio::test]
async fn a_crash_at_any_point_changes_neither_effects_nor_output() {
    let mut cut_off = 0;
    for workflow in workflows() {
        let expected = uninterrupted(&workflow).await;
        each_crash(async |crash| {
            let trial = Trial {
                waits: true,
                ..Trial::default()
            };
            let task = trial.finish(&workflow, Some(crash.clone())).await;
            compare(&workflow, &expected, &trial, &task);
            let unknown = trial.unknown.lock().unwrap().len();
            assert!(unknown == 0 || crash.has_happened());
            assert!(
                unknown <= 1 || workflow.has_join,
                "one crash cuts off only what is in flight"
            );
            cut_off += unknown;
        })
        .await;
    }
    assert!(cut_off >= 50, "only {cut_off} steps and calls were cut off");
}

#[tokio::test]
async fn a_suspension_at_any_point_changes_neither_effects_nor_output() {
    for workflow in workflows() {
        let expected = uninterrupted(&workflow).await;
        for id in 1..workflow.size {
            let trial = Trial {
                waits: id.is_multiple_of(2),
                suspends_at: Some(id),
                ..Trial::default()
            };
            let task = trial.finish(&workflow, None).await;
            compare(&workflow, &expected, &trial, &task);
            assert!(
                trial.unknown.lock().unwrap().is_empty(),
                "a question cuts nothing off: {workflow:?}"
            );
            assert_eq!(
                trial.world.effects().len(),
                expected.0.world.effects().len(),
                "{workflow:?}"
            );
        }
    }
}
