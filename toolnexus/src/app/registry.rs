//! The registry of annotated items, which the attribute macros fill at link time.
//!
//! The public items here exist for generated code, which reaches them through `__private`.

use std::any::TypeId;

use crate::agent::Agent;
use crate::tool::FnTool;
use crate::tool::binding::Binder;
use crate::toolkit::resources::{Prompt, Resource};
use crate::toolkit::skills::Skill;

/// One annotated item.
pub struct Entry {
    /// The name under which the item is served.
    pub name: &'static str,
    /// The source file that defines the item.
    pub file: &'static str,
    /// The line on which the item is defined.
    pub line: u32,
    /// Returns the type that identifies the item: that of the function, the agent's struct, or the
    /// marker type that `#[skill]` declares.
    pub id: fn() -> TypeId,
    /// The function that makes the item.
    pub make: Make,
}

/// The function that makes an item, by kind. If it returns `None`, the binder holds the reason.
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

/// An agent, and the items that its attribute names.
pub struct AgentParts {
    /// The agent, without its members.
    pub agent: Agent,
    /// The identity of each tool, skill and team member, with its path as written in the attribute.
    pub members: Vec<(TypeId, &'static str)>,
}

inventory::collect!(Entry);

/// Returns the identity of a function item, whose type no other function shares.
pub fn id_of<T: 'static>(_: &T) -> TypeId {
    TypeId::of::<T>()
}

/// The type that [`#[skill]`](macro@crate::skill) declares under its constant's name.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a skill",
    note = "name a constant that has `#[toolnexus::skill]` on it"
)]
pub trait AnnotatedSkill: 'static {}

/// Returns the identity of a skill.
pub fn skill_id<T: AnnotatedSkill>() -> TypeId {
    TypeId::of::<T>()
}

/// Returns the identity of an agent.
pub fn agent_id<T: 'static>() -> TypeId {
    TypeId::of::<T>()
}

/// Joins the lines of a doc comment into one text, without their common indent.
pub fn doc(attributes: &[&str]) -> String {
    let lines: Vec<_> = attributes
        .iter()
        .flat_map(|text| text.split('\n'))
        .collect();
    let indent = lines
        .iter()
        .filter(|line| !line.trim().is_empty())
        .map(|line| line.len() - line.trim_start_matches(' ').len())
        .min()
        .unwrap_or(0);

    let unindented: Vec<_> = lines
        .iter()
        .map(|line| line.get(indent..).unwrap_or_default().trim_end())
        .collect();
    unindented.join("\n").trim().to_owned()
}

/// Whether the program has no annotated items at all.
#[cfg(feature = "cli")]
pub(crate) fn is_empty() -> bool {
    inventory::iter::<Entry>().next().is_none()
}
