//! The definition of an agent: what its card says, what it may use, and what does its work.
//!
//! An [`Agent`] is only a description, with no connection, store or running state. That lets the
//! same value come from a macro, a builder or a config file, and be served over A2A or called as a
//! tool by another agent. Its work is done by a [`handler`] or by the [`model`] loop. Both are a
//! [`Worker`](crate::tasks::runtime::Worker) to the task runtime, so questions, cancellation and
//! recovery from a crash are implemented once for both. So is the `relay`, which has a peer do the
//! work.

mod access;
mod extension;
pub(crate) mod handler;
mod member;
mod model;
mod modes;
mod prompt;
#[cfg(feature = "client")]
mod relay;
mod typed;
mod worker;

use std::sync::Arc;

pub use extension::Extension;
use handler::{Free, Handler, IntoHandler};
pub(crate) use model::NO_MODEL;
#[cfg(feature = "client")]
pub(crate) use relay::RelayWorker;
use typed::OutputType;

use crate::auth::Caller;
use crate::llm::Client;
use crate::support::names::kebab_case;
use crate::tasks::runtime::{IntoReply, TaskContext};
use crate::tool::Tool;
use crate::toolkit::skills::Skill;

/// An agent to serve over A2A. [`#[agent]`](macro@crate::agent) makes one from a struct.
///
/// If the agent has a [`handler`](Self::handler), that function does each task. Otherwise the model
/// loop does, with the agent's own tools and skills, and each `contextId` is one conversation.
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
    /// The name and the URL of the organization that offers the agent.
    pub(crate) provider: Option<(String, String)>,
    pub(crate) icon_url: Option<String>,
    pub(crate) documentation_url: Option<String>,
    pub(crate) is_default: bool,
    pub(crate) extensions: Vec<Extension>,
    pub(crate) input_modes: Vec<String>,
    pub(crate) output_modes: Vec<String>,
    pub(crate) extended_skills: Vec<Skill>,
    /// Patterns for the names of the app's skills that the agent has beside its own.
    pub(crate) skill_patterns: Vec<String>,
    /// Patterns for the names of the app's tools that the agent has beside its own.
    pub(crate) tool_patterns: Vec<String>,
    pub(crate) handler: Option<Handler>,
    pub(crate) client: Option<Client>,
    /// The name of the app's model that the agent asks for.
    model_name: Option<String>,
    output: Option<Arc<OutputType>>,
    /// Whether the agent can hand files to a member. This is known once it is served.
    has_team: bool,
    skills: Vec<Skill>,
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    instructions: String,
    is_idempotent: bool,
    is_durable: bool,
    #[cfg(feature = "code")]
    has_code_mode: bool,
    allow: Option<Arc<AccessRule>>,
}

/// Decides whether a caller may use an agent, given the tenant that the request names.
type AccessRule = dyn Fn(&Caller, Option<&str>) -> bool + Send + Sync;

impl Agent {
    /// Creates an agent with no tools and no skills. Its path is its name in kebab case.
    pub fn new(name: impl Into<String>) -> Self {
        let name = name.into();
        Self {
            path: kebab_case(&name),
            name,
            description: String::new(),
            version: None,
            provider: None,
            icon_url: None,
            documentation_url: None,
            is_default: false,
            extensions: Vec::new(),
            input_modes: Vec::new(),
            output_modes: Vec::new(),
            extended_skills: Vec::new(),
            skill_patterns: Vec::new(),
            tool_patterns: Vec::new(),
            handler: None,
            client: None,
            model_name: None,
            output: None,
            has_team: false,
            skills: Vec::new(),
            tools: Vec::new(),
            instructions: String::new(),
            is_idempotent: false,
            is_durable: false,
            #[cfg(feature = "code")]
            has_code_mode: false,
            allow: None,
        }
    }

    /// Creates an agent with every tool and skill of the app's toolkit, like the one that the `a2a`
    /// block of a config file describes.
    pub fn over_toolkit(name: impl Into<String>) -> Self {
        Self::new(name).tools_named(["*"]).skills_named(["*"])
    }

    /// Sets the description on the agent's card. It is also the model's system prompt, unless the
    /// agent has [`instructions`](Self::instructions).
    pub fn description(self, text: impl Into<String>) -> Self {
        Self {
            description: text.into(),
            ..self
        }
    }

    /// Sets the version on the agent's card.
    pub fn version(self, version: impl Into<String>) -> Self {
        Self {
            version: Some(version.into()),
            ..self
        }
    }

    /// Sets the organization that the agent's card names as its provider.
    pub fn provider(self, organization: impl Into<String>, url: impl Into<String>) -> Self {
        Self {
            provider: Some((organization.into(), url.into())),
            ..self
        }
    }

    /// Sets the URL of the icon on the agent's card.
    pub fn icon_url(self, url: impl Into<String>) -> Self {
        Self {
            icon_url: Some(url.into()),
            ..self
        }
    }

    /// Sets the URL of the documentation that the agent's card links to.
    pub fn documentation_url(self, url: impl Into<String>) -> Self {
        Self {
            documentation_url: Some(url.into()),
            ..self
        }
    }

    /// Sets the agent's path below `/a2a/`, ignoring slashes at either end. The default is its name
    /// in kebab case.
    pub fn path(self, path: impl Into<String>) -> Self {
        Self {
            path: path.into().trim_matches('/').to_owned(),
            ..self
        }
    }

    /// Makes this the agent that is also served at `/`, in an app with several agents.
    pub fn as_default(self) -> Self {
        Self {
            is_default: true,
            ..self
        }
    }

    /// Sets the text that the agent adds to the model's system prompt, in place of its description.
    pub fn instructions(self, text: impl Into<String>) -> Self {
        Self {
            instructions: text.into(),
            ..self
        }
    }

    /// Adds a skill that only this agent has.
    pub fn skill(mut self, skill: Skill) -> Self {
        self.skills.push(skill);
        self
    }

    /// Adds a skill that only authenticated callers can use. It is listed on the extended card.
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

    /// Adds the toolkit's tools that match one of `patterns`, such as `files_*`. An
    /// [internal](crate::ToolSpec::internal) tool is added only by its whole name.
    pub fn tools_named<T: Into<String>>(mut self, patterns: impl IntoIterator<Item = T>) -> Self {
        self.tool_patterns
            .extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Lets this agent delegate tasks to `member`, which it sees [as a tool](Self::into_tool).
    pub fn team(self, member: Self) -> Self {
        self.tool(member.into_tool())
    }

    /// Sets the async function that does each task, in place of the model loop.
    ///
    /// The function takes the task's [`TaskContext`], and returns any [`IntoReply`] type.
    pub fn handler<F, Fut>(self, handler: F) -> Self
    where
        F: Fn(TaskContext) -> Fut + Send + Sync + 'static,
        Fut: Future<Output: IntoReply> + Send + 'static,
    {
        // A free function has no receiver, so `()` stands in for one.
        let handler = IntoHandler::<(), (Free, _)>::into_handler(handler, Arc::new(()));
        Self {
            handler: Some(handler),
            ..self
        }
    }

    /// Declares that every effect of the handler is in a [step](crate::Context::step) or a tool
    /// call, so that a task which a crash has interrupted is replayed from its journal. See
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

    /// Declares that all the code of the handler is safe to run again after a crash.
    ///
    /// Steps and calls that have finished are still not repeated. Without this or
    /// [`durable`](Self::durable), a task that a crash has interrupted fails.
    pub fn idempotent(self) -> Self {
        Self {
            is_idempotent: true,
            ..self
        }
    }

    /// Gives the agent the tool `run_code`, with which its model calls its other tools from a
    /// script. See [`Toolkit::with_code_mode`](crate::Toolkit::with_code_mode).
    #[cfg(feature = "code")]
    pub fn code_mode(self) -> Self {
        Self {
            has_code_mode: true,
            ..self
        }
    }

    /// Runs the agent on this client's model instead of the app's.
    pub fn client(self, client: Client) -> Self {
        Self {
            client: Some(client),
            ..self
        }
    }

    /// Runs the agent on the app's model of this name, unless it has its own
    /// [`client`](Self::client).
    ///
    /// [`App::model`](crate::App::model) and the config's `toolnexus.models` give the names. An app
    /// that lacks the name fails to start.
    pub fn model(self, name: impl Into<String>) -> Self {
        Self {
            model_name: Some(name.into()),
            ..self
        }
    }

    /// Serves the agent only when `rule` accepts the caller and the request's tenant. To anyone
    /// else the agent does not exist. By default it is served to every caller.
    pub fn allow(
        self,
        rule: impl Fn(&Caller, Option<&str>) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self {
            allow: Some(Arc::new(rule)),
            ..self
        }
    }

    /// Declares an extension of A2A that the agent supports.
    pub fn extension(mut self, extension: Extension) -> Self {
        self.extensions.push(extension);
        self
    }

    /// Accepts only message parts of these media types, such as `text/plain` or `image/*`.
    ///
    /// By default a handler accepts any, and a model accepts what it can read: text, data, links,
    /// images in PNG, JPEG, GIF or WebP, and the PDFs and sounds that its provider takes.
    pub fn input_modes<T: Into<String>>(self, media_types: impl IntoIterator<Item = T>) -> Self {
        Self {
            input_modes: media_types.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Declares the media types of the agent's results on its card. A request that accepts none of
    /// them is refused.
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
