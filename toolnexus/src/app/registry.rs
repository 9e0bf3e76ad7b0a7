//! What the attribute macros register, and how it becomes tools, skills and agents at start-up.

use std::any::TypeId;

use crate::agent::Agent;
use crate::tool::FnTool;
use crate::tool::binding::Binder;
use crate::toolkit::resources::{Prompt, Resource};
use crate::toolkit::skills::Skill;

/// One annotated item.
pub struct Entry {
    /// The name it goes by.
    pub name: &'static str,
    /// Where it is written.
    pub file: &'static str,
    /// And on which line.
    pub line: u32,
    /// The type of the function, the struct, or the skill's hidden twin.
    pub id: fn() -> TypeId,
    /// How to make it.
    pub make: Make,
}

/// Makes an item. `None` means that the binder has been told why not.
#[derive(Clone, Copy)]
pub enum Make {
    /// An `#[agent]`.
    Agent(fn(&mut Binder<'_>) -> Option<AgentParts>),
    /// A `#[tool]`.
    Tool(fn(&mut Binder<'_>) -> Option<FnTool>),
    /// A `#[resource]`.
    Resource(fn(&mut Binder<'_>) -> Option<Resource>),
    /// A `#[prompt]`.
    Prompt(fn(&mut Binder<'_>) -> Option<Prompt>),
    /// A `#[skill]`.
    Skill(fn() -> Result<Skill, String>),
}

/// An agent, with the items that it names.
pub struct AgentParts {
    /// All the rest.
    pub agent: Agent,
    /// Each with its path as written.
    pub members: Vec<(TypeId, &'static str)>,
}

inventory::collect!(Entry);

/// The type of a function item, which no other function shares.
pub fn id_of<T: 'static>(_: &T) -> TypeId {
    TypeId::of::<T>()
}

/// The type that [`#[skill]`](macro@crate::skill) declares under its constant's name.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a skill",
    note = "name a constant that has `#[toolnexus::skill]` on it"
)]
pub trait AnnotatedSkill: 'static {}

/// The identity of a skill.
pub fn skill_id<T: AnnotatedSkill>() -> TypeId {
    TypeId::of::<T>()
}

/// The identity of an agent.
pub fn agent_id<T: 'static>() -> TypeId {
    TypeId::of::<T>()
}

/// Doc comments as one text, without their common indent.
pub fn doc(attributes: &[&str]) -> String {
    let lines = || attributes.iter().flat_map(|text| text.split('\n'));
    let indent = lines()
        .filter(|line| !line.trim().is_empty())
        .map(|line| line.len() - line.trim_start_matches(' ').len())
        .min();
    lines()
        .map(|line| {
            line.get(indent.unwrap_or(0)..)
                .unwrap_or_default()
                .trim_end()
        })
        .collect::<Vec<_>>()
        .join("\n")
        .trim()
        .to_owned()
}

#[cfg(feature = "cli")]
pub(crate) fn is_empty() -> bool {
    inventory::iter::<Entry>().next().is_none()
}
