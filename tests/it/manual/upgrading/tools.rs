//! What a tool's own code gets, and what the built-in tools refuse.

use std::error::Error;
use std::fmt;

use toolnexus::{
    Context, ErrorKind, FnTool, Outcome, Output, ToolError, ToolSpec, Toolkit, Unanswered, json,
    tool,
};

use super::{folder_with, run_in};
use crate::mcp::{call, text_of};
use crate::support::{MOCK, assert_has, mcp_and_a2a, serve, suspended, write};

#[tokio::test]
async fn a_tools_own_code_gets_a_redacted_result_from_its_call() {
    let entry = json!({ "command": [MOCK], "env": { "VALUE": "{file:token}" } });
    let folder = folder_with(json!({ "mcpServers": { "up": entry } }));
    write(folder.path(), "token", "s3cret-of-the-server");
    // In capitals, the secret would pass the redaction of this tool's own result.
    let shout = FnTool::new(ToolSpec::new("shout", ""), async |_, cx| {
        Ok(cx.call("up_env", json!({})).await?.text().to_uppercase())
    });
    let builder = Toolkit::builder().tool(shout);
    let builder = builder.config(folder.path().join("mcp.json"));
    let toolkit = builder.build().await.unwrap();

    let outcome = toolkit.execute("shout", json!({})).await;

    assert_has(outcome.text(), &[r#""VALUE":"***""#]);
    toolkit.close().await;
}

/// An error of a program's own, around the refusal that has caused it.
#[derive(Debug)]
struct NotPaid(Unanswered);

impl fmt::Display for NotPaid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("not paid")
    }
}

impl Error for NotPaid {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0)
    }
}

#[tokio::test]
async fn a_refusal_keeps_its_kind_behind_an_error_of_the_programs_own() {
    let pay = FnTool::new(ToolSpec::new("pay", ""), async |_, cx| {
        cx.approve("Pay?").map_err(NotPaid)?;
        Ok::<_, ToolError>("paid")
    });
    let toolkit = Toolkit::builder().tool(pay).build().await.unwrap();
    let mut suspension = suspended(toolkit.execute("pay", json!({})).await);
    let no = suspension.request().decline("no");
    suspension.answer(no).unwrap();

    let cx = Context::default().resuming(suspension);
    let Outcome::Failed(error) = toolkit.execute_with("pay", json!({}), cx).await else {
        panic!("the call has not failed");
    };

    assert_eq!(error.kind(), ErrorKind::Declined);
    assert_has(error.message(), &["not paid"]);
}

#[tokio::test]
async fn the_file_tools_refuse_the_tokens_of_logins() {
    // The program's state folder is its working directory, which is also the tools' root.
    let folder = folder_with(json!({ "builtins": true }));
    let read = async |path: &str| {
        write(folder.path(), path, "content");
        let arguments = json!({ "path": path }).to_string();
        let ended = run_in(&folder, &["call", "read", "--args", &arguments]).await;
        ended.stdout
    };

    assert_has(read("toolnexus/oauth/a.json").await, &["leave it alone"]);
    assert_eq!(read("toolnexus/a.json").await, "content\n");
}

#[test]
fn the_text_of_a_structured_string_has_no_quotes() {
    let output = Output::from("other").with_structured(json!("plain"));

    assert_eq!(output.text(), "plain");
}

/// Adds up numbers.
#[tool]
fn total(numbers: Vec<i64>) -> i64 {
    numbers.iter().sum()
}

#[tokio::test]
async fn a_list_that_an_mcp_client_sends_as_a_string_is_parsed() {
    let server = serve(mcp_and_a2a(Toolkit::builder().function(total))).await;

    let result = call(server.url(), "total", json!({ "numbers": "[1, 2]" })).await;

    assert_eq!(text_of(&result), "3");
}
