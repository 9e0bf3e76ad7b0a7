//! What an agent may not be, where the tokens alone can tell.

use heck::ToKebabCase as _;
use syn::Expr;

use super::parse::Agent;
use crate::errors::Errors;

pub(super) fn agent(agent: &Agent, errors: &mut Errors) {
    let definition = &agent.definition;
    if !definition.generics.params.is_empty() {
        errors.add(
            &definition.generics,
            "an agent cannot be generic; wrap one concrete type in a struct of its own",
        );
    }
    let path = agent.path.as_ref().map_or_else(
        || agent.name.value().to_kebab_case(),
        |path| path.value().trim_matches('/').to_owned(),
    );
    let source = agent.path.as_ref().unwrap_or(&agent.name);
    match path.split('/').next() {
        Some("tools") => errors.add(source, "`/a2a/tools` is the bridge; give the agent another `name` or `path`"),
        Some("") => {
            errors.add(source, "this leaves nothing for the agent's path; give a `name` or a `path` with letters in it")
        }
        _ => {}
    }
    if let Some(handler) = agent
        .handler
        .as_ref()
        .filter(|handler| !matches!(handler, Expr::Path(_)))
    {
        errors.add(
            handler,
            format!(
                "name the function with no quotes or call, as in `handler = {}::reply`",
                definition.ident
            ),
        );
    }
    if let Some(instructions) = agent
        .instructions
        .as_ref()
        .filter(|_| agent.handler.is_some())
    {
        errors.add(
            instructions,
            "instructions are for a model, and this agent has a handler instead; remove one",
        );
    }
}
