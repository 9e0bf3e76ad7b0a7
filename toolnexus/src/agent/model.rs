//! The worker that does a task with the model loop.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::StreamExt as _;
use serde_json::Value;

use super::prompt::prompt;
use super::typed::OutputType;
use crate::llm::{self, Client, Event, Failure, File, Run, RunError, RunResult, Status};
use crate::support::error::StoreError;
use crate::support::memory::parse_uncounted;
use crate::support::messages::quoted;
use crate::tasks::model::TaskRecord;
use crate::tasks::runtime::{Chunk, Reply, TaskContext, Worker};
use crate::tool::journal::Ending;
use crate::tool::{OnOutput, ToolError};
use crate::toolkit::Toolkit;
use crate::wire::a2a::{Artifact, Part};

/// The error of an agent that has neither a handler nor a model.
pub(crate) const NO_MODEL: &str = "no model is configured; give `--base-url` and `--model`, \
    set `toolnexus.llm`, or call `App::client`";
/// The id of the artifact that holds the model's text.
const ANSWER: &str = "answer";

pub(super) struct ModelWorker {
    /// If the agent has no model, this is the error of every task.
    pub(super) client: Result<Client, String>,
    pub(super) output: Option<Arc<OutputType>>,
}

#[async_trait]
impl Worker for ModelWorker {
    async fn work(&self, task: TaskContext) -> Ending<Reply> {
        task.supervise_work(self.answer(&task)).await
    }

    #[cfg(feature = "console")]
    fn is_model_loop(&self) -> bool {
        true
    }

    /// The model loop journals each turn and each call, so it can always be replayed.
    fn may_restart(&self, _: &TaskRecord, _: &Toolkit) -> bool {
        true
    }
}

impl ModelWorker {
    async fn answer(&self, task: &TaskContext) -> Result<Reply, ToolError> {
        let client = self.client.as_ref().map_err(ToolError::new)?;
        let catalog = task.tools().catalog();
        let skill = task.skill_id().and_then(|id| catalog.skills().get(id));
        let instructions = skill.map(|skill| {
            format!(
                "Use the skill `{}`:\n\n{}",
                skill.name(),
                skill.instructions()
            )
        });

        let prompt = prompt(task, self.output.is_some()).await?;
        let files = attached_files(&prompt);
        let run = client
            .for_agent(&instructions.unwrap_or_default())
            .ask(task.context_id(), prompt, task.tools())
            .in_scope(task.scope().clone())
            .part_of(&task.with_files())
            .answering(self.output.as_ref().map(|output| output.answer.clone()))
            .after_checkpoint(task.imported_checkpoint())
            .on_output(Some(send_files(task)))
            .attended();
        let outcome = if task.is_streaming() {
            stream(run, task, self.output.is_none()).await
        } else {
            run.await.map(|result| (result, String::new()))
        };

        if let Err(Failure::Store(error)) = outcome.as_ref().map_err(RunError::failure) {
            // Another process may have more luck, unless the conversation itself is damaged.
            if !error.is_damage() {
                task.abandon();
            }
            return Err(store_failed(error));
        }
        let (result, streamed) = outcome?;
        if let Status::Incomplete(limit) = result.status {
            return Ok(Reply::fail(limit.to_string()));
        }
        let note = unread_note(&result.unread_files, &files)?;

        let answer = if let Some(output) = &self.output {
            let data = output.parse(&result.text)?;
            if task.accepts_output("application/json") {
                Artifact::new(data)
            } else {
                Artifact::new(data.to_string())
            }
        } else if let Some(data) = as_data(&result.text, task) {
            Artifact::new(data)
        } else if streamed.is_empty() || streamed != result.text {
            Artifact::new(result.text)
        } else {
            // An empty last chunk marks the streamed artifact as complete.
            task.write_fresh(Artifact::new("").with_id(ANSWER), Chunk::Last)
                .await;
            return Ok(Reply::completed(Vec::new(), note));
        };
        Ok(Reply::completed(vec![answer.with_id(ANSWER)], note))
    }
}

/// The error for a run whose store has failed. The cause may name a database's address, so it goes
/// only to the log.
pub(super) fn store_failed(error: &StoreError) -> ToolError {
    tracing::error!("{error}");
    ToolError::new("the conversation or the budget could not be read or saved")
}

fn attached_files(prompt: &llm::Message) -> Vec<File> {
    let files = prompt.parts.iter().filter_map(|part| match part {
        llm::Part::File(file) => Some(file.clone()),
        _ => None,
    });
    files.collect()
}

/// Returns the note that tells an agent's caller which files its model has not read, if any.
///
/// # Errors
///
/// Fails if one of them is among those that the caller has `sent`, since the answer then misses
/// what it was asked about.
pub(super) fn unread_note(unread: &[File], sent: &[File]) -> Result<Option<String>, ToolError> {
    if let Some(file) = unread.iter().find(|file| sent.contains(file)) {
        let message = format!("the model cannot read {file}, and has handed it to no one who can");
        return Err(ToolError::new(message));
    }
    let files: Vec<_> = unread.iter().map(ToString::to_string).collect();
    Ok((!files.is_empty()).then(|| format!("The model could not read {}.", files.join(", or "))))
}

/// Reports the model's calls, and sends its text as it arrives if `sends_text` is true. Returns the
/// run's result, and the text that the artifact holds at the end.
///
/// Nothing says in advance which turn is the answer, so each turn's text replaces that of the turn
/// before.
async fn stream(
    run: Run<'static>,
    task: &TaskContext,
    sends_text: bool,
) -> Result<(RunResult, String), RunError> {
    let mut events = run.stream();
    let mut streamed = String::new();
    let mut next_chunk = Chunk::First;
    while let Some(event) = events.next().await {
        match event? {
            Event::Text(text) if sends_text => {
                if next_chunk == Chunk::First {
                    streamed.clear();
                }
                streamed += &text;
                task.write_fresh(Artifact::new(text).with_id(ANSWER), next_chunk)
                    .await;
                next_chunk = Chunk::Next;
            }
            // Usage is reported at the end of each turn.
            Event::Usage(_) => next_chunk = Chunk::First,
            Event::ToolCall(call) => {
                task.working(format!("calling {}", quoted(&call.name)))
                    .await
            }
            Event::Done(result) => return Ok((*result, streamed)),
            _ => {}
        }
    }
    unreachable!("a stream ends with its result or its error")
}

/// Returns a callback that sends each file in a tool's output as an artifact, if the caller accepts
/// its type. A model cannot repeat a file in its answer.
fn send_files(task: &TaskContext) -> OnOutput {
    let task = task.clone();
    Arc::new(move |call_id, output| {
        for (index, content) in output.content().iter().enumerate() {
            if let Some((media_type, _)) = content.as_media()
                && task.accepts_output(media_type)
            {
                task.write_once(&format!("file-{call_id}-{index}"), || {
                    let file = Part::of_file(content)?;
                    Some(Artifact {
                        name: file.filename.clone(),
                        ..Artifact::new(file)
                    })
                });
            }
        }
    })
}

/// Converts the model's answer to data, if it is JSON and the caller accepts that but no text.
fn as_data(answer: &str, task: &TaskContext) -> Option<Value> {
    let wants_data = task.accepts_output("application/json") && !task.accepts_output("text/plain");
    wants_data.then(|| parse_uncounted(answer))?
}
