//! The worker that does a task with the model loop.

use async_trait::async_trait;
use futures_util::StreamExt as _;

use crate::llm::{self, Client, Event, Failure, Image, Run, RunError, RunResult, Status};
use crate::support::messages::quoted;
use crate::tasks::model::TaskRecord;
use crate::tasks::runtime::{Chunk, Reply, TaskContext, Worker};
use crate::tool::ToolError;
use crate::tool::journal::Ending;
use crate::toolkit::Toolkit;
use crate::wire::a2a::{Artifact, Part, PartContent};

/// The error of an agent that has neither a handler nor a model.
pub(crate) const NO_MODEL: &str = "no model is configured; give `--base-url` and `--model`, \
    set `toolnexus.llm`, or call `App::client`";
/// The id of the artifact that holds the model's text.
const ANSWER: &str = "answer";

pub(super) struct ModelWorker {
    /// `None` if no model is configured, in which case every task fails.
    pub(super) client: Option<Client>,
}

#[async_trait]
impl Worker for ModelWorker {
    async fn work(&self, task: TaskContext) -> Ending<Reply> {
        task.supervise_work(self.answer(&task)).await
    }

    /// The model loop journals each turn and each call, so it can always be replayed.
    fn may_restart(&self, _: &TaskRecord, _: &Toolkit) -> bool {
        true
    }
}

impl ModelWorker {
    async fn answer(&self, task: &TaskContext) -> Result<Reply, ToolError> {
        let client = self.client.as_ref().ok_or(NO_MODEL)?;
        let catalog = task.tools().catalog();
        let skill = task.skill_id().and_then(|id| catalog.skills().get(id));
        let instructions = skill.map(|skill| {
            format!(
                "Use the skill `{}`:\n\n{}",
                skill.name(),
                skill.instructions()
            )
        });

        let run = client
            .for_agent(&instructions.unwrap_or_default())
            .ask(task.context_id(), prompt(task), task.tools())
            .in_scope(task.scope().clone())
            .part_of(task)
            .after_checkpoint(task.imported_checkpoint())
            .attended();
        let outcome = if task.is_streaming() {
            stream(run, task).await
        } else {
            run.await.map(|result| (result, String::new()))
        };

        if let Err(Failure::Store(error)) = outcome.as_ref().map_err(RunError::failure) {
            // The cause may name a database's address, so it goes only to the log.
            tracing::error!("{error}");
            // Another process may have more luck, unless the conversation itself is damaged.
            if !error.is_damage() {
                task.abandon();
            }
            return Err("the conversation could not be read or saved".into());
        }
        let (result, streamed) = outcome?;
        if let Status::Incomplete(limit) = result.status {
            return Ok(Reply::fail(limit.to_string()));
        }

        let is_already_sent = !streamed.is_empty() && streamed == result.text;
        if !is_already_sent {
            return Ok(Artifact::new(result.text).with_id(ANSWER).into());
        }
        // An empty last chunk marks the streamed artifact as complete.
        task.write_fresh(Artifact::new("").with_id(ANSWER), Chunk::Last)
            .await;
        Ok(().into())
    }
}

/// Sends the model's text as it arrives. Returns the run's result, and the text that the artifact
/// holds at the end.
///
/// Nothing says in advance which turn is the answer, so each turn's text replaces that of the turn
/// before.
async fn stream(run: Run<'static>, task: &TaskContext) -> Result<(RunResult, String), RunError> {
    let mut events = run.stream();
    let mut streamed = String::new();
    let mut next_chunk = Chunk::First;
    while let Some(event) = events.next().await {
        match event? {
            Event::Text(text) => {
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

/// Converts the message that started the task to the model's prompt.
fn prompt(task: &TaskContext) -> llm::Message {
    llm::Message::new(
        llm::Role::User,
        task.message().parts.iter().map(to_model_part).collect(),
    )
}

/// Converts a part to one that a model can read. A file that it cannot read is described instead.
fn to_model_part(part: &Part) -> llm::Part {
    let name = part.filename.as_deref().unwrap_or("a file");
    let media_type = part.media_type.as_deref().unwrap_or("unknown type");
    match &part.content {
        PartContent::Text(text) => text.as_str().into(),
        PartContent::Data(data) => data.to_string().into(),
        // A URL is passed as text. As an image, it would make the model's server fetch an address
        // that the caller chose.
        PartContent::Url(url) => format!("[{name}, {media_type}, at {url}]").into(),
        PartContent::Bytes(bytes) if Image::is_supported_media_type(media_type) => {
            Image::bytes(bytes, media_type).into()
        }
        PartContent::Bytes(bytes) => match std::str::from_utf8(bytes) {
            Ok(text) if !text.contains('\0') => format!("[{name}, {media_type}]\n{text}").into(),
            _ => format!(
                "[{name}, {media_type}, {} bytes that cannot be shown]",
                bytes.len()
            )
            .into(),
        },
    }
}
