//! The commands `login` and `logout`, for a remote MCP server with OAuth.

#[cfg(feature = "oauth")]
use std::sync::Arc;

#[cfg(feature = "oauth")]
use super::{status::SUCCESS, terminal};
use crate::app::{Local, Plan};
#[cfg(feature = "oauth")]
use crate::sources::mcp::oauth::Login;
use crate::support::error::Error;

#[derive(Clone, Copy)]
pub(super) enum Action {
    LogIn,
    LogOut,
}

/// Logs in to the server called `name`, or deletes the tokens of that login.
#[cfg(feature = "oauth")]
pub(super) async fn run(
    plan: Plan,
    local: &Local,
    name: &str,
    action: Action,
) -> Result<i32, Error> {
    let login = find(&plan, local, name)?;
    match action {
        Action::LogIn => {
            terminal::note(format_args!("Open this page to log in to `{name}`:"));
            let url = login.begin(&local.caller).await.map_err(Error::setup)?;
            terminal::print(terminal::sanitize(&url));

            login.progress(&local.caller).await.map_err(Error::setup)?;
            terminal::note("Logged in.");
        }
        Action::LogOut => {
            let was_logged_in = login.forget().await.map_err(Error::setup)?;
            terminal::note(if was_logged_in {
                "Logged out."
            } else {
                "There was no login."
            });
        }
    }
    Ok(SUCCESS)
}

#[cfg(feature = "oauth")]
fn find(plan: &Plan, local: &Local, name: &str) -> Result<Arc<Login>, Error> {
    use crate::support::messages::{did_you_mean, quoted};

    let servers = &plan.sources.servers;
    let Some(server) = servers.iter().rfind(|server| server.name == name) else {
        let hint = did_you_mean(name, servers.iter().map(|server| server.name.as_str()));
        return Err(Error::setup(format!(
            "the config has no server {}{hint}",
            quoted(name)
        )));
    };
    server.verify().map_err(Error::setup)?;

    // A server with one login for everyone has that whoever makes it.
    let caller = &local.caller;
    let owner = caller.name().filter(|_| server.is_per_caller());
    let hosts = plan.toolkit.login_hosts().clone();
    let Some(login) = Login::new(server, owner.map(Into::into), hosts) else {
        return Err(Error::setup(format!(
            "`{name}` takes no login: it is local, has an `Authorization` header, \
             has a grant that needs no person, or has `oauth` off"
        )));
    };

    if server.is_per_caller() && owner.is_none() {
        terminal::note(format_args!(
            "Each caller has their own login to `{name}`, and this one is for callers with no \
             name. To name someone, pass `--caller`."
        ));
    }
    Ok(login)
}

#[cfg(not(feature = "oauth"))]
pub(super) async fn run(_: Plan, _: &Local, _: &str, _: Action) -> Result<i32, Error> {
    Err(Error::setup(
        "logins need the feature `oauth` of toolnexus; build the program with it",
    ))
}
