//! The command `login`.

use crate::app::Plan;
use crate::support::error::Error;

#[cfg(feature = "oauth")]
pub(super) async fn run(plan: Plan, name: &str) -> Result<i32, Error> {
    use super::terminal;
    use crate::support::messages::{did_you_mean, quoted};

    let servers = &plan.sources.servers;
    let unknown = || {
        format!(
            "the config has no server {}{}",
            quoted(name),
            did_you_mean(name, servers.iter().map(|server| server.name.as_str()))
        )
    };
    let server = servers
        .iter()
        .rfind(|server| server.name == name)
        .ok_or_else(unknown)
        .map_err(Error::setup)?;
    server.verify().map_err(Error::setup)?;
    let unfit = || {
        Error::setup(format!(
            "`{name}` takes no login: it is local, has an `Authorization` header, or has `oauth` off"
        ))
    };
    let login = crate::sources::mcp::oauth::Login::new(server).ok_or_else(unfit)?;
    terminal::note(format_args!("Open this page to log in to `{name}`:"));
    terminal::print(terminal::inert(&login.begin().await.map_err(Error::setup)?));
    login.finished().await.map_err(Error::setup)?;
    terminal::note("Logged in.");
    Ok(0)
}

#[cfg(not(feature = "oauth"))]
pub(super) async fn run(_: Plan, _: &str) -> Result<i32, Error> {
    Err(Error::setup(
        "`login` needs the feature `oauth` of toolnexus; build the program with it",
    ))
}
