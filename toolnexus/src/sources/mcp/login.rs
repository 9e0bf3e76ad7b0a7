//! A needed login as a suspension.

use std::sync::Arc;
use std::time::Duration;

use super::fault::Fault;
use super::oauth::PATIENCE;
use super::upstream::Upstream;
use crate::tool::journal::RemoteWork;
use crate::tool::{
    Context, ErrorKind, FnTool, Request, RequestKind, Resumption, Source, Tool, ToolError, ToolSpec,
};

/// Logins that one call may ask for. A server that refuses each new token would otherwise ask for
/// ever.
const MAX_LOGINS: usize = 2;
/// A client may say yes as it opens the page, long before the person is through.
const RETURN_WAIT: Duration = Duration::from_secs(120);

impl Upstream {
    /// Suspends a call of `tool` on a login, after `earlier` ones that did not help.
    pub(super) async fn ask_for_login(
        &self,
        tool: &str,
        earlier: usize,
        cx: &Context,
    ) -> ToolError {
        let name = &self.server.name;
        let Some(login) = self
            .login
            .as_ref()
            .filter(|_| earlier < MAX_LOGINS && cx.can_ask(RequestKind::Authorization))
        else {
            let cause = if earlier == 0 {
                format!("it needs a login; run `login {name}`")
            } else {
                "it still refuses after a login".to_owned()
            };
            return self.error(Fault::Login(cause));
        };
        match login.begin().await {
            Err(cause) => ToolError::of(ErrorKind::Unavailable, cause),
            Ok(url) => {
                let request =
                    Request::new(RequestKind::Authorization, format!("Log in to `{name}`."))
                        .with_url(url)
                        .expires_in(PATIENCE);
                cx.suspend_remote(
                    tool,
                    RemoteWork::Login {
                        request,
                        round: earlier + 1,
                    },
                )
            }
        }
    }

    pub(super) async fn await_login(
        &self,
        request: &Request,
        cx: &Context,
    ) -> Result<(), ToolError> {
        let agreed = self
            .login
            .as_ref()
            .filter(|_| cx.answer_to(request).is_some_and(|answer| answer.is_ok()));
        let login = agreed.ok_or_else(|| {
            ToolError::of(
                ErrorKind::Declined,
                format!("declined: {}", request.prompt()),
            )
        })?;
        let finished = tokio::time::timeout(RETURN_WAIT, login.finished()).await;
        finished
            .unwrap_or_else(|_| Err("the login has not been finished".into()))
            .map_err(|cause| ToolError::of(ErrorKind::Unavailable, cause))
    }

    /// Stands in for the tools of a server that lists them only after a login.
    pub(super) fn login_tool(self: &Arc<Self>) -> Arc<dyn Tool> {
        let (upstream, description) = (
            self.clone(),
            format!(
                "Log in to `{}`, whose tools appear afterwards.",
                self.server.name
            ),
        );
        Arc::new(FnTool::new(
            ToolSpec::new(self.server.qualify("login"), description).with_source(Source::Mcp),
            move |_, cx| {
                let upstream = upstream.clone();
                async move {
                    let name = upstream.server.qualify("login");
                    let (request, round) = match cx.resume_remote(&name) {
                        Resumption::Continue(RemoteWork::Login { request, round }) => {
                            (request, round)
                        }
                        Resumption::Release(_, error) => return Err(error),
                        _ => return Err(upstream.ask_for_login(&name, 0, &cx).await),
                    };
                    upstream.await_login(&request, &cx).await?;
                    match upstream.connection().await {
                        Ok(_) => Ok("logged in"),
                        Err(Fault::Login(_)) => {
                            Err(upstream.ask_for_login(&name, round, &cx).await)
                        }
                        Err(fault) => Err(upstream.error(fault)),
                    }
                }
            },
        ))
    }
}
