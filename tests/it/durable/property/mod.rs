//! Property tests: a random workflow has the same effects and output as a run that nothing
//! interrupts, wherever it crashes or suspends.

mod trial;
mod workflow;

use std::collections::BTreeSet;

use toolnexus::Artifact;
use toolnexus::a2a::{Task, TaskState};
use toolnexus::testing::each_crash;

use self::trial::{Interruptions, Trial};
use self::workflow::Workflow;

const DEFAULT_SEEDS: u64 = 24;

/// The workflows to try. The variable `TOOLNEXUS_SEEDS` sets their number.
fn workflows() -> impl Iterator<Item = Workflow> {
    let seeds = match std::env::var("TOOLNEXUS_SEEDS") {
        Ok(seeds) => seeds.parse().unwrap(),
        Err(_) => DEFAULT_SEEDS,
    };
    (0..seeds).map(Workflow::random)
}

/// What a client sees of a task that has ended.
#[derive(Debug, PartialEq)]
struct Output {
    state: TaskState,
    status: String,
    artifacts: Vec<String>,
}

impl Output {
    fn of(task: &Task) -> Self {
        let mut artifacts: Vec<_> = task.artifacts.iter().map(Artifact::text).collect();
        artifacts.sort();
        // After a crash, an error may go on to say that an interrupted step could not be undone.
        let mut status = task.status.text();
        if let Some(start_of_note) = status.find("; the undo") {
            status.truncate(start_of_note);
        }
        Self {
            state: task.state(),
            status,
            artifacts,
        }
    }
}

/// The run of a workflow that nothing interrupted, with which the other runs are compared.
struct Baseline {
    workflow: Workflow,
    trial: Trial,
    output: Output,
}

impl Baseline {
    async fn run(workflow: &Workflow) -> Self {
        let trial = Trial::new(Interruptions::default());
        let task = trial.run_to_end(workflow, None).await;
        let expected_state = if workflow.fails {
            TaskState::Failed
        } else {
            TaskState::Completed
        };
        assert_eq!(task.state(), expected_state);
        Self {
            workflow: workflow.clone(),
            trial,
            output: Output::of(&task),
        }
    }

    #[track_caller]
    fn assert_matches(&self, trial: &Trial, task: &Task) {
        let workflow = &self.workflow;
        assert_eq!(Output::of(task), self.output, "{workflow:?}");

        let unknown = trial.unknown_effects();
        assert_eq!(
            self.comparable_effects(trial, &unknown),
            self.comparable_effects(&self.trial, &unknown),
            "{workflow:?}"
        );
        for effect in &unknown {
            assert!(trial.world.count(effect) <= 1, "{workflow:?}");
        }
        for (step, keys) in trial.keys_by_step() {
            assert_eq!(
                keys.len(),
                1,
                "the step {step} changed its key: {workflow:?}"
            );
        }
    }

    /// The effects of `trial`, without the differences that a crash is allowed to make.
    fn comparable_effects(&self, trial: &Trial, unknown: &BTreeSet<String>) -> Vec<String> {
        let mut effects = Vec::new();
        for effect in trial.world.effects() {
            let may_repeat = effect.starts_with("repeatable") || effect.starts_with("undo");
            let is_allowed_repeat = may_repeat && effects.contains(&effect);
            let is_unknown = unknown.contains(effect.trim_start_matches("undo "));
            if !is_allowed_repeat && !is_unknown {
                effects.push(effect);
            }
        }
        // The branches of a join may interleave in any order.
        if self.workflow.has_join {
            effects.sort();
        }
        effects
    }
}

#[tokio::test]
async fn a_crash_at_any_point_changes_neither_effects_nor_output() {
    let mut interrupted = 0;
    for workflow in workflows() {
        let baseline = Baseline::run(&workflow).await;
        each_crash(async |crash| {
            let trial = Trial::new(Interruptions {
                waits: true,
                question_before: None,
            });

            let task = trial.run_to_end(&workflow, Some(crash.clone())).await;

            baseline.assert_matches(&trial, &task);
            let unknown = trial.unknown_effects().len();
            assert!(unknown == 0 || crash.has_happened());
            assert!(
                unknown <= 1 || workflow.has_join,
                "a crash interrupts only what is in flight"
            );
            interrupted += unknown;
        })
        .await;
    }
    assert!(
        interrupted >= 50,
        "only {interrupted} steps and calls were interrupted"
    );
}

#[tokio::test]
async fn a_suspension_at_any_point_changes_neither_effects_nor_output() {
    for workflow in workflows() {
        let baseline = Baseline::run(&workflow).await;
        for id in 1..=workflow.op_count {
            let trial = Trial::new(Interruptions {
                waits: id.is_multiple_of(2),
                question_before: Some(id),
            });

            let task = trial.run_to_end(&workflow, None).await;

            baseline.assert_matches(&trial, &task);
            assert!(
                trial.unknown_effects().is_empty(),
                "a question interrupts nothing: {workflow:?}"
            );
            assert_eq!(
                trial.world.effects().len(),
                baseline.trial.world.effects().len(),
                "a question repeats nothing: {workflow:?}"
            );
        }
    }
}
