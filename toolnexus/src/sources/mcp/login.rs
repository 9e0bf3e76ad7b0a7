//! Suspends a call until a person has logged in to its server.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::McpServer;
use super::fault::Fault;
use super::oauth::{LOGIN_TIMEOUT, Login, Progress};
use super::sessions::{Lease, Sessions};
use crate::support::names::login_tool_name;
use crate::tool::journal::RemoteWork;
use crate::tool::{
    Answer, Arguments, Context, ErrorKind, FnTool, Hint, Request, RequestKind, Resumption, Source,
    Tool, ToolError, ToolSpec,
};

/// How many logins one call may ask for. Without a limit, a server that refuses each new token
/// would cause an endless loop.
const MAX_LOGINS: usize = 2;
/// How long a call waits for the browser's redirect after its caller has accepted the login. A
/// client may accept as it opens the page, long before the person has finished.
const REDIRECT_WAIT: Duration = Duration::from_secs(120);
const CODE_DESCRIPTION: &str = "The code that the browser shows after the login.";

/// The login that one call of `tool` needs.
pub(super) struct LoginStep<'a> {
    lease: &'a Lease,
    server: &'a McpServer,
    tool: &'a str,
    cx: &'a Context,
}

impl McpServer {
    /// The name of the tool for logging in. It has the server's name even if no other does.
    pub(super) fn login_tool_name(&self) -> String {
        login_tool_name(&self.name, &self.qualify(""))
    }
}

/// The tool `login`, which is offered while a server needs one.
pub(super) fn tool(server: &McpServer, sessions: Arc<dyn Sessions>) -> Arc<dyn Tool> {
    let description = format!(
        "Log in to `{}`, whose tools appear afterwards. If the browser then shows a code, call \
         this again with that code.",
        server.name
    );
    let code = json!({ "type": "string", "description": CODE_DESCRIPTION });
    let name = server.login_tool_name();
    let spec = ToolSpec::new(&name, description)
        .with_input_schema(json!({ "type": "object", "properties": { "code": code } }))
        .with_source(Source::Mcp)
        .with_hint(Hint::Destructive, false);

    Arc::new(FnTool::new(spec, move |arguments: Arguments, cx| {
        let sessions = sessions.clone();
        let name = name.clone();
        async move {
            let lease = sessions.lease(cx.caller())?;
            let arguments = arguments.into_value();
            let code = arguments["code"].as_str().filter(|code| !code.is_empty());
            LoginStep::new(&lease, &name, &cx).run_as_tool(code).await
        }
    }))
}

impl<'a> LoginStep<'a> {
    pub(super) fn new(lease: &'a Lease, tool: &'a str, cx: &'a Context) -> Self {
        Self {
            lease,
            server: &lease.upstream.server,
            tool,
            cx,
        }
    }

    /// Starts a login, and returns the error that suspends the call on it. If no login is possible,
    /// the error is an ordinary failure.
    pub(super) async fn ask(&self, earlier_logins: usize) -> ToolError {
        let name = &self.server.name;
        self.offer_tool(true);
        if earlier_logins >= MAX_LOGINS {
            return self.failure("it still refuses after a login".to_owned());
        }
        if !self.cx.can_ask(RequestKind::Authorization) {
            let cure = match self.lease.usage {
                Some(_) => format!("call `{}`", self.server.login_tool_name()),
                None => format!("run `login {name}`"),
            };
            return self.failure(format!("it needs a login; {cure}"));
        }

        match self.begin().await {
            Ok(url) => {
                let request =
                    Request::new(RequestKind::Authorization, format!("Log in to `{name}`."));
                self.suspend(request.with_url(url), earlier_logins + 1)
            }
            Err(error) => error,
        }
    }

    /// Goes on with the login, now that `request` is answered. It returns once the login is done.
    pub(super) async fn resume(&self, request: &Request, round: usize) -> Result<(), ToolError> {
        let Some(answer) = self.cx.answer_to(request).filter(Answer::is_ok) else {
            let message = format!("declined: {}", request.prompt());
            return Err(ToolError::of(ErrorKind::Declined, message));
        };

        let login = self.login()?;
        let caller = self.cx.caller();
        let progress = if request.kind() == RequestKind::Input {
            login.confirm(caller, code_in(&answer)).await
        } else {
            tokio::time::timeout(REDIRECT_WAIT, login.progress(caller))
                .await
                .unwrap_or_else(|_| Err("the login has not been finished".into()))
        };
        match progress.map_err(unavailable)? {
            Progress::Done => {
                self.offer_tool(false);
                Ok(())
            }
            Progress::NeedsCode => Err(self.ask_for_code(request, round)),
        }
    }

    /// Returns the error that suspends the call on the code, which `earlier` has not given.
    fn ask_for_code(&self, earlier: &Request, round: usize) -> ToolError {
        if !self.cx.can_ask(RequestKind::Input) {
            let tool = self.server.login_tool_name();
            return self.failure(format!(
                "to finish the login, call `{tool}` with the code that the browser shows"
            ));
        }

        let mut prompt = format!(
            "Enter the code that your browser shows, to finish logging in to `{}`.",
            self.server.name
        );
        if earlier.kind() == RequestKind::Input {
            prompt.insert_str(0, "That was not the code. ");
        }
        let code = json!({ "type": "string", "description": CODE_DESCRIPTION });
        let schema =
            json!({ "type": "object", "properties": { "code": code }, "required": ["code"] });
        let request =
            Request::new(RequestKind::Input, prompt).with_data(json!({ "schema": schema }));
        self.suspend(request, round)
    }

    /// Runs the tool `login`.
    async fn run_as_tool(&self, code: Option<&str>) -> Result<String, ToolError> {
        let round = match (self.cx.resume_remote(self.tool), code) {
            (Resumption::Continue(RemoteWork::Login { request, round }), _) => {
                self.resume(&request, round).await?;
                round
            }
            (Resumption::Release(_, error), _) => return Err(error),
            (_, Some(code)) => {
                let progress = self.login()?.confirm(self.cx.caller(), code).await;
                if let Progress::NeedsCode = progress.map_err(unavailable)? {
                    return Err(ToolError::invalid_arguments("that is not the code"));
                }
                self.offer_tool(false);
                1
            }
            // A client that can open no page for its user can still show them a link.
            _ if self.lease.usage.is_some() && !self.cx.can_ask(RequestKind::Authorization) => {
                return Ok(format!(
                    "Open this page to log in to `{}`. \
                     If it then shows a code, call `{}` with that code.\n{}",
                    self.server.name,
                    self.tool,
                    self.begin().await?
                ));
            }
            _ => return Err(self.ask(0).await),
        };

        match self.lease.upstream.connection().await {
            Ok(_) => Ok("logged in".to_owned()),
            Err(Fault::Login(_)) => Err(self.ask(round).await),
            Err(fault) => Err(self.server.error(fault)),
        }
    }

    async fn begin(&self) -> Result<String, ToolError> {
        let login = self.login()?;
        // A new session has not yet been told by the server where to log in.
        if self.lease.usage.is_some() && login.challenge.lock().is_none() {
            let _ = self.lease.upstream.connection().await;
        }
        login.begin(self.cx.caller()).await.map_err(unavailable)
    }

    fn login(&self) -> Result<&Arc<Login>, ToolError> {
        let login = self.lease.upstream.login();
        login.ok_or_else(|| self.failure("it takes no login any more".to_owned()))
    }

    fn offer_tool(&self, is_offered: bool) {
        if let Some(usage) = &self.lease.usage {
            usage.offer_login(is_offered);
        }
    }

    fn suspend(&self, request: Request, round: usize) -> ToolError {
        let request = request.expires_in(LOGIN_TIMEOUT);
        self.cx
            .suspend_remote(self.tool, RemoteWork::Login { request, round })
    }

    fn failure(&self, cause: String) -> ToolError {
        self.server.error(Fault::Login(cause))
    }
}

/// The code in an answer, which is a form or plain text.
fn code_in(answer: &Answer) -> &str {
    let code = answer.data().map(|data| data.get("code").unwrap_or(data));
    code.and_then(Value::as_str).unwrap_or_default()
}

fn unavailable(cause: String) -> ToolError {
    ToolError::of(ErrorKind::Unavailable, cause)
}
