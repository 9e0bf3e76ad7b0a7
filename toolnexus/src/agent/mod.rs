//! An agent: what its card says, what it may use, and who does its work.

mod access;
mod extension;
pub(crate) mod handler;
mod member;
mod model;
mod worker;

use std::sync::Arc;

pub use extension::Extension;
use handler::{Handler, IntoHandler};
pub(crate) use model::NO_MODEL;

use crate::auth::Caller;
use crate::llm::Client;
use crate::support::names::kebab_case;
use crate::tool::Tool;
use crate::toolkit::skills::Skill;

/// An agent to serve over A2A. [`#[agent]`](macro@crate::agent) makes one from a struct.
///
/// With a [`handler`](Self::handler) that function does each task. Without one the model loop does,
/// over the agent's own tools and skills, and each `contextId` is a conversation.
///
/// ```
/// use toolnexus::{Agent, Skill, TaskContext};
///
/// let echo = Agent::new("Echo")
///     .description("Repeats what it is told.")
///     .skill(Skill::new("echo", "Repeats a message.", ""))
///     .handler(async |task: TaskContext| format!("echo: {}", task.text()));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Agent {
    pub(crate) name: String,
    pub(crate) path: String,
    pub(crate) description: String,
    pub(crate) version: Option<String>,
    /// The organisation and its URL.
    pub(crate) provider: Option<(String, String)>,
    pub(crate) is_default: bool,
    pub(crate) extensions: Vec<Extension>,
    pub(crate) input_modes: Vec<String>,
    pub(crate) output_modes: Vec<String>,
    pub(crate) extended_skills: Vec<Skill>,
    pub(crate) skill_patterns: Vec<String>,
    pub(crate) tool_patterns: Vec<String>,
    pub(crate) handler: Option<Handler>,
    pub(crate) client: Option<Client>,
    skills: Vec<Skill>,
    tools: Vec<Arc<dyn Tool>>,
    instructions: String,
    is_idempotent: bool,
    is_durable: bool,
    allow: Option<Arc<Allow>>,
}

type Allow = dyn Fn(&Caller, Option<&str>) -> bool + Send + Sync;

impl Agent {
    /// An agent with no tools and no skills. Its path is its name in kebab case.
    pub fn new(name: impl Into<String>) -> Self {
        let name = name.into();
        Self {
            path: kebab_case(&name),
            name,
            description: String::new(),
            version: None,
            provider: None,
            is_default: false,
            extensions: Vec::new(),
            input_modes: Vec::new(),
            output_modes: Vec::new(),
            extended_skills: Vec::new(),
            skill_patterns: Vec::new(),
            tool_patterns: Vec::new(),
            handler: None,
            client: None,
            skills: Vec::new(),
            tools: Vec::new(),
            instructions: String::new(),
            is_idempotent: false,
            is_durable: false,
            allow: None,
        }
    }

    /// An agent with every tool and skill of the toolkit, like the one that a config's `a2a` block
    /// describes.
    pub fn over_toolkit(name: impl Into<String>) -> Self {
        Self::new(name).tools_named(["*"]).skills_named(["*"])
    }

    /// Sets what the card says it does. A model is told the same, unless there are instructions.
    pub fn description(self, text: impl Into<String>) -> Self {
        Self {
            description: text.into(),
            ..self
        }
    }

    /// Sets the version on the card.
    pub fn version(self, version: impl Into<String>) -> Self {
        Self {
            version: Some(version.into()),
            ..self
        }
    }

    /// Names who offers it.
    pub fn provider(self, organization: impl Into<String>, url: impl Into<String>) -> Self {
        Self {
            provider: Some((organization.into(), url.into())),
            ..self
        }
    }

    /// Sets its path below `/a2a/`.
    pub fn path(self, path: impl Into<String>) -> Self {
        Self {
            path: path.into().trim_matches('/').to_owned(),
            ..self
        }
    }

    /// Serves it at `/` as well, where there are several agents.
    pub fn as_default(self) -> Self {
        Self {
            is_default: true,
            ..self
        }
    }

    /// Adds to the model's system prompt.
    pub fn instructions(self, text: impl Into<String>) -> Self {
        Self {
            instructions: text.into(),
            ..self
        }
    }

    /// Adds a skill.
    pub fn skill(mut self, skill: Skill) -> Self {
        self.skills.push(skill);
        self
    }

    /// Adds a skill that only authenticated callers have, and see on the extended card.
    pub fn extended_skill(mut self, skill: Skill) -> Self {
        self.extended_skills.push(skill);
        self
    }

    /// Adds the toolkit's skills that match one of `patterns`, in which `*` stands for any run of
    /// characters.
    pub fn skills_named<T: Into<String>>(mut self, patterns: impl IntoIterator<Item = T>) -> Self {
        self.skill_patterns
            .extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Adds a tool that only this agent has.
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Adds the toolkit's tools that match one of `patterns`, such as `files_*`.
    pub fn tools_named<T: Into<String>>(mut self, patterns: impl IntoIterator<Item = T>) -> Self {
        self.tool_patterns
            .extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Lets it hand a task to `member`, which it sees [as a tool](Self::into_tool).
    pub fn team(self, member: Self) -> Self {
        self.tool(member.into_tool())
    }

    /// Has an async function do each task.
    pub fn handler<F, Fut>(self, handler: F) -> Self
    where
        F: Fn(crate::tasks::runtime::TaskContext) -> Fut + Send + Sync + 'static,
        Fut: Future<Output: crate::tasks::runtime::IntoReply> + Send + 'static,
    {
        Self {
            handler: Some(IntoHandler::<(), (handler::Free, _)>::into_handler(
                handler,
                Arc::new(()),
            )),
            ..self
        }
    }

    /// Declares that each effect of its handler is in a [step](crate::Context::step) or a call of a
    /// tool, so that a task which a crash has cut off is replayed from its journal. See
    /// [`durable`](crate::durable).
    ///
    /// In such a handler a call that waits never returns "pending", and a run of the model loop
    /// over the task's toolkit is [part of the task](crate::llm::Run::part_of).
    pub fn durable(self) -> Self {
        Self {
            is_durable: true,
            ..self
        }
    }

    /// Declares that all the code of its handler may run again, for a task that a crash has cut
    /// off. Its finished steps and calls still do not. Without this or [`durable`](Self::durable),
    /// such a task fails.
    pub fn idempotent(self) -> Self {
        Self {
            is_idempotent: true,
            ..self
        }
    }

    /// Runs it on this model instead of the app's.
    pub fn client(self, client: Client) -> Self {
        Self {
            client: Some(client),
            ..self
        }
    }

    /// Serves it only where `rule` accepts the caller and the tenant. For anyone else it does not
    /// exist.
    pub fn allow(
        self,
        rule: impl Fn(&Caller, Option<&str>) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self {
            allow: Some(Arc::new(rule)),
            ..self
        }
    }

    /// Declares an extension.
    pub fn extension(mut self, extension: Extension) -> Self {
        self.extensions.push(extension);
        self
    }

    /// Takes only parts of these media types, such as `text/plain` or `image/*`. By default it
    /// takes any.
    pub fn input_modes<T: Into<String>>(self, media_types: impl IntoIterator<Item = T>) -> Self {
        Self {
            input_modes: media_types.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Declares the media types of its results.
    pub fn output_modes<T: Into<String>>(self, media_types: impl IntoIterator<Item = T>) -> Self {
        Self {
            output_modes: media_types.into_iter().map(Into::into).collect(),
            ..self
        }
    }
}

impl std::fmt::Debug for Agent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Agent")
            .field("name", &self.name)
            .field("path", &self.path)
            .finish_non_exhaustive()
    }
}
