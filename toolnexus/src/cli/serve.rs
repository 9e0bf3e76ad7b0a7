//! The command `serve`.

use tokio_util::sync::CancellationToken;

use super::args::Serve;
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
        return app.serve_stdio_until(stop.cancelled()).await.map(|()| 0);
    }
    app.setup.flags.public_url = options.public_url;
    app = options.allow_host.into_iter().fold(app, App::allow_host);
    let app = if options.allow_anonymous {
        app.allow_anonymous()
    } else {
        app
    };
    let server = app.serve(options.addr.unwrap_or(default_addr)).await?;
    if !stop.is_cancelled() {
        terminal::note(format_args!("listening on http://{}", server.addr()));
    }
    stop.cancelled().await;
    server.stop().await;
    Ok(0)
}
