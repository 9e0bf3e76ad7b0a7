//! The command `serve`, which serves the app over HTTP or on stdio until it is told to stop.

use tokio_util::sync::CancellationToken;

use super::args::Serve;
use super::status::SUCCESS;
use super::{signals, terminal};
use crate::app::App;
use crate::support::error::Error;

pub(super) async fn run(
    mut app: App,
    options: Serve,
    default_addr: String,
    stop: &CancellationToken,
) -> Result<i32, Error> {
    app.setup.on_planned = Some(signals::reload_on_hangup);
    if options.serve_builtins {
        app = app.serve_builtins();
    }
    if options.stdio {
        app.serve_stdio_until(stop.cancelled()).await?;
        return Ok(SUCCESS);
    }

    app.setup.flags.public_url = options.public_url;
    for host in options.allow_host {
        app = app.allow_host(host);
    }
    if options.allow_anonymous {
        app = app.allow_anonymous();
    }

    let served = app.serve(options.addr.unwrap_or(default_addr)).await;
    let server = served.map_err(|error| match error {
        Error::Listen { .. } => {
            Error::setup(format!("{error}; choose another address with `--addr`"))
        }
        other => other,
    })?;
    if !stop.is_cancelled() {
        terminal::note(format_args!("listening on http://{}", server.addr()));
    }

    stop.cancelled().await;
    server.stop().await;
    Ok(SUCCESS)
}
