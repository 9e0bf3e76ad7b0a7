//! Reports the mistakes in an agent that its tokens alone can show.

use heck::ToKebabCase as _;
use syn::Expr;

use super::parse::Agent;
use crate::errors::Errors;

pub(super) fn agent(agent: &Agent, errors: &mut Errors) {
    let generics = &agent.definition.generics;
    if !generics.params.is_empty() {
        errors.add(
            generics,
            "an agent cannot be generic; wrap one concrete type in a struct of its own",
        );
    }
    check_path(agent, errors);
    check_handler(agent, errors);
}

/// Checks the URL path of the agent, which comes from its name unless `path` is given.
fn check_path(agent: &Agent, errors: &mut Errors) {
    let path = match &agent.path {
        Some(path) => path.value().trim_matches('/').to_owned(),
        None => agent.name.value().to_kebab_case(),
    };
    let source = agent.path.as_ref().unwrap_or(&agent.name);
    match path.split('/').next() {
        Some("tools") => errors.add(
            source,
            "`/a2a/tools` is the bridge; give the agent another `name` or `path`",
        ),
        Some("") => errors.add(
            source,
            "this leaves nothing for the agent's path; \
             give a `name` or a `path` with letters in it",
        ),
        _ => {}
    }
}

fn check_handler(agent: &Agent, errors: &mut Errors) {
    let Some(handler) = &agent.handler else {
        return;
    };
    if !matches!(handler, Expr::Path(_)) {
        let ident = &agent.definition.ident;
        errors.add(
            handler,
            format!("name the function with no quotes or call, as in `handler = {ident}::reply`"),
        );
    }
    if let Some(model) = &agent.model {
        errors.add(
            model,
            "this agent has a handler, so no model runs it; remove one",
        );
    }
    if let Some(instructions) = &agent.instructions {
        errors.add(
            instructions,
            "instructions are for a model, and this agent has a handler instead; remove one",
        );
    }
}
