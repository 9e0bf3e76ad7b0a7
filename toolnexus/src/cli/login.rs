//! The command `login`, which logs in to a remote MCP server with OAuth.

use crate::app::{Local, Plan};
use crate::support::error::Error;

/// Prints the URL at which to log in to the server called `name`, and waits for the login.
#[cfg(feature = "oauth")]
pub(super) async fn run(plan: Plan, _local: &Local, name: &str) -> Result<i32, Error> {
    use super::status::SUCCESS;
    use super::terminal;
    use crate::sources::mcp::oauth::Login;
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

    let Some(login) = Login::new(server) else {
        return Err(Error::setup(format!(
            "`{name}` takes no login: it is local, has an `Authorization` header, \
             or has `oauth` off"
        )));
    };

    terminal::note(format_args!("Open this page to log in to `{name}`:"));
    let url = login.begin().await.map_err(Error::setup)?;
    terminal::print(terminal::sanitize(&url));

    login.finished().await.map_err(Error::setup)?;
    terminal::note("Logged in.");
    Ok(SUCCESS)
}

#[cfg(not(feature = "oauth"))]
pub(super) async fn run(_: Plan, _: &Local, _: &str) -> Result<i32, Error> {
    Err(Error::setup(
        "`login` needs the feature `oauth` of toolnexus; build the program with it",
    ))
}
