//! A task done by the model loop.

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

pub(crate) const NO_MODEL: &str = "no model is configured; give `--base-url` and `--model`, set `toolnexus.llm`, or call `App::client`";
/// The id of the artifact that holds the model's text.
const ANSWER: &str = "answer";

pub(super) struct ModelWorker(pub(super) Option<Client>);

#[async_trait]
impl Worker for ModelWorker {
    async fn work(&self, task: TaskContext) -> Ending<Reply> {
        task.supervise_work(self.answer(&task)).await
    }

    fn may_restart(&self, _: &TaskRecord, _: &Toolkit) -> bool {
        true
    }
}

impl ModelWorker {
    async fn answer(&self, task: &TaskContext) -> Result<Reply, ToolError> {
        let client = self.0.as_ref().ok_or(NO_MODEL)?;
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
        let ended = if task.is_streaming() {
            stream(run, task).await
        } else {
            run.await.map(|result| (result, String::new()))
        };
        if let Err(Failure::Store(error)) = ended.as_ref().map_err(RunError::failure) {
            // The cause may name a database's address, so it goes only to the log.
            tracing::error!("{error}");
            task.abandon();
            return Err("the conversation could not be read or saved".into());
        }
        let (result, streamed) = ended?;
        if let Status::Incomplete(limit) = result.status {
            return Ok(Reply::fail(limit.to_string()));
        }
        if streamed.is_empty() || streamed != result.text {
            return Ok(Artifact::new(result.text).with_id(ANSWER).into());
        }
        task.write_fresh(Artifact::new("").with_id(ANSWER), Chunk::Last)
            .await;
        Ok(().into())
    }
}

/// Passes the text on in chunks, and gives what the artifact holds at the end.
///
/// Nothing says in advance which turn is the answer, so each turn's text replaces that of the turn
/// before.
async fn stream(run: Run<'static>, task: &TaskContext) -> Result<(RunResult, String), RunError> {
    let (mut events, mut streamed, mut is_same_turn) = (run.stream(), String::new(), false);
    while let Some(event) = events.next().await {
        match event? {
            Event::Text(text) => {
                if !is_same_turn {
                    streamed.clear();
                }
                streamed += &text;
                let kind = if is_same_turn {
                    Chunk::Next
                } else {
                    Chunk::First
                };
                is_same_turn = true;
                task.write_fresh(Artifact::new(text).with_id(ANSWER), kind)
                    .await;
            }
            Event::Usage(_) => is_same_turn = false,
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

fn prompt(task: &TaskContext) -> llm::Message {
    llm::Message::new(
        llm::Role::User,
        task.message().parts.iter().map(convert).collect(),
    )
}

fn convert(part: &Part) -> llm::Part {
    let (name, media_type) = (
        part.filename.as_deref().unwrap_or("a file"),
        part.media_type.as_deref().unwrap_or("unknown type"),
    );
    match &part.content {
        PartContent::Text(text) => text.as_str().into(),
        PartContent::Data(data) => data.to_string().into(),
        // As an image it would have the model's server fetch an address that the caller chose.
        PartContent::Url(url) => format!("[{name}, {media_type}, at {url}]").into(),
        PartContent::Bytes(bytes) if Image::is_readable(media_type) => {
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
