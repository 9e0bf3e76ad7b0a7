//! Suspends a call until a person has logged in to its server.

use std::sync::Arc;
use std::time::Duration;

use super::fault::Fault;
use super::oauth::LOGIN_TIMEOUT;
use super::upstream::Upstream;
use crate::tool::journal::RemoteWork;
use crate::tool::{
    Context, ErrorKind, FnTool, Hint, Request, RequestKind, Resumption, Source, Tool, ToolError,
    ToolSpec,
};

/// How many logins one call may ask for. Without a limit, a server that refuses each new token
/// would cause an endless loop.
const MAX_LOGINS: usize = 2;
/// How long a call waits for the browser's redirect after its caller has accepted the login. A
/// client may accept as it opens the page, long before the person has finished.
const REDIRECT_WAIT: Duration = Duration::from_secs(120);

impl Upstream {
    /// Starts a login, and returns the error that suspends the call of `tool` on it. If no login is
    /// possible, the error is an ordinary failure.
    pub(super) async fn ask_for_login(
        &self,
        tool: &str,
        earlier_logins: usize,
        cx: &Context,
    ) -> ToolError {
        let name = &self.server.name;
        let can_ask = earlier_logins < MAX_LOGINS && cx.can_ask(RequestKind::Authorization);
        let login = match &self.login {
            Some(login) if can_ask => login,
            _ if earlier_logins == 0 => {
                return self.error(Fault::Login(format!(
                    "it needs a login; run `login {name}`"
                )));
            }
            _ => return self.error(Fault::Login("it still refuses after a login".to_owned())),
        };

        let url = match login.begin().await {
            Ok(url) => url,
            Err(cause) => return ToolError::of(ErrorKind::Unavailable, cause),
        };
        let request = Request::new(RequestKind::Authorization, format!("Log in to `{name}`."))
            .with_url(url)
            .expires_in(LOGIN_TIMEOUT);
        let round = earlier_logins + 1;
        cx.suspend_remote(tool, RemoteWork::Login { request, round })
    }

    /// Waits for the login that `request` asked for, unless our caller declined it.
    pub(super) async fn await_login(
        &self,
        request: &Request,
        cx: &Context,
    ) -> Result<(), ToolError> {
        let login = match &self.login {
            Some(login) if cx.answer_to(request).is_some_and(|answer| answer.is_ok()) => login,
            _ => {
                let message = format!("declined: {}", request.prompt());
                return Err(ToolError::of(ErrorKind::Declined, message));
            }
        };

        tokio::time::timeout(REDIRECT_WAIT, login.finished())
            .await
            .unwrap_or_else(|_| Err("the login has not been finished".into()))
            .map_err(|cause| ToolError::of(ErrorKind::Unavailable, cause))
    }

    /// The `login` tool that is offered while a server will not list its tools without a login.
    pub(super) fn login_tool(self: &Arc<Self>) -> Arc<dyn Tool> {
        let description = format!(
            "Log in to `{}`, whose tools appear afterwards.",
            self.server.name
        );
        let spec = ToolSpec::new(self.server.qualify("login"), description)
            .with_source(Source::Mcp)
            .with_hint(Hint::Destructive, false);

        let upstream = self.clone();
        Arc::new(FnTool::new(spec, move |_, cx| {
            let upstream = upstream.clone();
            async move { upstream.run_login_tool(&cx).await }
        }))
    }

    async fn run_login_tool(&self, cx: &Context) -> Result<&'static str, ToolError> {
        let name = self.server.qualify("login");
        let (request, round) = match cx.resume_remote(&name) {
            Resumption::Continue(RemoteWork::Login { request, round }) => (request, round),
            Resumption::Release(_, error) => return Err(error),
            _ => return Err(self.ask_for_login(&name, 0, cx).await),
        };

        self.await_login(&request, cx).await?;
        match self.connection().await {
            Ok(_) => Ok("logged in"),
            Err(Fault::Login(_)) => Err(self.ask_for_login(&name, round, cx).await),
            Err(fault) => Err(self.error(fault)),
        }
    }
}
