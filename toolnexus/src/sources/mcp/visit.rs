//! Suspends a call whose legacy server says that the user must first visit a URL.

use super::remote_tool::{Call, Halt};
use crate::support::jsonrpc::RpcError;
use crate::tool::journal::RemoteWork;
use crate::tool::{Context, ErrorKind, Request, RequestKind, ToolError};
use crate::wire::mcp::{URL_REQUIRED, questions};

/// How often one call asks. A client may accept as it opens the page, before the person has
/// finished there, so the server may well ask again.
const MAX_ROUNDS: usize = 5;
const MAX_URLS: usize = 8;

/// Returns a request for each URL that an error names. It is empty for any other error.
pub(super) fn demanded_visits(error: &RpcError) -> Vec<Request> {
    let data = error.data.as_deref().filter(|_| error.code == URL_REQUIRED);
    let elicitations = data.and_then(|data| data["elicitations"].as_array());
    let requests = elicitations
        .into_iter()
        .flatten()
        .map(questions::elicitation_request);
    let mut requests: Vec<_> = requests
        .filter(|request| request.url().is_some())
        .take(MAX_URLS)
        .collect();
    for request in requests
        .iter_mut()
        .filter(|request| request.prompt.is_empty())
    {
        request.prompt.clone_from(&error.message);
    }
    requests
}

impl Call<'_> {
    /// Asks the caller to visit the URLs. If they cannot be asked, the error names the URLs.
    pub(super) fn ask_to_visit(&self, requests: Vec<Request>, round: usize, cx: &Context) -> Halt {
        if round <= MAX_ROUNDS && cx.can_ask(RequestKind::Authorization) {
            return self.suspend(RemoteWork::Visit { requests, round }, cx);
        }
        let pages: Vec<_> = requests.iter().map(Request::status_text).collect();
        Halt::Error(ToolError::new(format!(
            "the MCP server `{}` needs the user to visit a page, and then the call again: {}",
            self.upstream.server.name,
            pages.join("\n")
        )))
    }

    /// Returns once the caller has accepted every visit.
    pub(super) fn await_visits(
        &self,
        requests: Vec<Request>,
        round: usize,
        cx: &Context,
    ) -> Result<(), Halt> {
        let mut open = Vec::new();
        for request in requests {
            match cx.answer_to(&request) {
                Some(answer) if answer.is_ok() => {}
                Some(_) => {
                    let message = format!("declined: {}", request.prompt());
                    return Err(Halt::Error(ToolError::of(ErrorKind::Declined, message)));
                }
                None => open.push(request),
            }
        }
        if open.is_empty() {
            return Ok(());
        }
        Err(self.ask_to_visit(open, round, cx))
    }
}
