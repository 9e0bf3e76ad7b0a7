//! What a handler can read of the request that started its task.

use serde_json::{Map, Value};

use super::{Refusal, TaskContext};
use crate::support::memory;
use crate::tool::ToolError;
use crate::wire::a2a::{Message, Task, modes};

impl TaskContext {
    /// Returns the task's id.
    pub fn id(&self) -> &str {
        &self.inner.record.task().id
    }

    /// Returns the id of the conversation that the task belongs to.
    pub fn context_id(&self) -> &str {
        &self.inner.record.task().context_id
    }

    /// Returns the message that started the task. It is the same on each replay.
    pub fn message(&self) -> &Message {
        self.history()
            .first()
            .expect("a task starts with a message")
    }

    /// Returns the text of the message that started the task.
    pub fn text(&self) -> String {
        self.message().text()
    }

    /// Returns the message that started the task, and each question and answer before this run.
    pub fn history(&self) -> &[Message] {
        &self.inner.record.task().history
    }

    /// Returns the `metadata` of the request that started the task.
    pub fn metadata(&self) -> &Map<String, Value> {
        &self.inner.record.request_metadata
    }

    /// Returns the skill that the caller asked for with `metadata.skillId`, if any.
    pub fn skill_id(&self) -> Option<&str> {
        self.message().skill_id(self.metadata())
    }

    /// Returns the tenant that the request named, if any.
    ///
    /// The caller chooses this name, so check that the caller may use that tenant.
    pub fn tenant(&self) -> Option<&str> {
        self.scope().tenant()
    }

    /// Returns the parameter `name` of the route that led to the agent, if it has one.
    pub fn param(&self, name: &str) -> Option<&str> {
        self.inner
            .origin
            .params
            .iter()
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.as_str())
    }

    /// Returns the URIs of the agent's extensions that the request turned on.
    pub fn extensions(&self) -> &[String] {
        &self.inner.origin.extensions
    }

    /// Returns the media types that the caller accepts in the result. An empty list accepts any.
    pub fn accepted_output_modes(&self) -> &[String] {
        &self.inner.record.output_modes
    }

    /// Returns whether the caller accepts a part of `media_type` in the result.
    pub fn accepts_output(&self, media_type: &str) -> bool {
        modes::allow(self.accepted_output_modes(), media_type)
    }

    /// Reads the tasks that the first message names in `referenceTaskIds`, as they are now.
    ///
    /// It reads the first 16, and leaves out any that is not this caller's task with this agent.
    /// Use it in a [step](crate::Context::step) if a replay must see the same.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read, or if the tasks do not fit in memory.
    pub async fn referenced_tasks(&self) -> Result<Vec<Task>, ToolError> {
        let mut tasks = Vec::new();
        let mut bytes = 0;
        for id in self.message().references() {
            if let Some(task) = self.read_task(id).await? {
                bytes += task.heap_size();
                memory::hold(bytes)?;
                tasks.push(task);
            }
        }
        Ok(tasks)
    }

    /// Reads a task of the same caller, tenant and agent.
    pub(crate) async fn read_task(&self, id: &str) -> Result<Option<Task>, ToolError> {
        let Some(output) = self.output() else {
            return Ok(None);
        };
        match output.writer.runtime.get(self.scope(), id).await {
            Ok(record) => Ok(Some(record.task)),
            Err(Refusal::NotFound(_) | Refusal::Dropped(_)) => Ok(None),
            Err(refusal) => Err(ToolError::new(refusal.to_string())),
        }
    }
}
