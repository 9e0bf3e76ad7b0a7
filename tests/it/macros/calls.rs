//! Calls of a function that fails, panics, takes too long or blocks its thread.

use std::sync::{Barrier, Mutex, mpsc};
use std::time::Duration;

use futures_util::future::join;
use tokio::sync::oneshot;
use toolnexus::testing::ScriptedModel;
use toolnexus::{Client, Context, ErrorKind, State, ToolError, Toolkit, json, tool};

use super::{failure, tool_of};
use crate::support::{MINUTE, toolkit, with_timeout};

#[tokio::test]
async fn a_returned_error_is_a_failure() {
    let toolkit = toolkit().await;

    let error = failure(toolkit.execute("refuse", json!({})).await);

    assert_eq!(error.kind(), ErrorKind::Failed);
    assert_eq!(error.to_string(), "out of stock");
}

#[tokio::test]
async fn a_panic_is_a_failure() {
    let toolkit = toolkit().await;

    let error = failure(toolkit.execute("explode", json!({})).await);

    assert_eq!(error.kind(), ErrorKind::Panic);
    assert_eq!(error.to_string(), "`explode` panicked: boom");
}

/// Hides a `Result` from the macro, which sees only the names of types.
type Fallible = Result<u8, std::num::ParseIntError>;

#[tool]
fn parse(text: String) -> Fallible {
    text.parse()
}

#[tokio::test]
async fn an_error_of_any_type_behind_an_alias_is_a_failure() {
    let parse = tool_of(parse).await;

    let error = failure(parse.execute(json!({ "text": "x" })).await);

    assert_eq!(error.to_string(), "invalid digit found in string");
}

#[tool(timeout = "2m")]
async fn never_ends() {
    std::future::pending().await
}

#[tokio::test(start_paused = true)]
async fn a_timeout_is_a_failure() {
    let never_ends = tool_of(never_ends).await;

    let error = failure(never_ends.execute(json!({})).await);

    assert_eq!(error.kind(), ErrorKind::Timeout);
    let expected = "`never_ends` did not finish within its timeout of 120s";
    assert_eq!(error.to_string(), expected);
}

#[tool]
fn meet(State(barrier): State<Barrier>) -> bool {
    barrier.wait().is_leader()
}

#[tokio::test]
async fn sync_tools_do_not_block_the_runtime() {
    let builder = Toolkit::builder().function(meet).state(Barrier::new(2));
    let toolkit = builder.build().await.unwrap();

    // Each call blocks until the other has started, and the runtime has only one thread.
    let first_call = toolkit.execute("meet", json!({}));
    let second_call = toolkit.execute("meet", json!({}));
    let (first, second) = with_timeout(join(first_call, second_call)).await;

    // A barrier makes exactly one of its threads the leader.
    assert_ne!(first.text(), second.text());
}

#[tool(timeout = "2h")]
fn patient() {}

#[tool(timeout = "2s")]
fn brisk(cx: Context) -> Result<&'static str, ToolError> {
    cx.approve("Go on?")?;
    Ok("went on")
}

#[tokio::test]
async fn a_timeout_may_be_in_seconds_or_in_hours() {
    assert_eq!(
        tool_of(brisk).await.spec().timeout(),
        Some(Duration::from_secs(2))
    );
    assert_eq!(
        tool_of(patient).await.spec().timeout(),
        Some(Duration::from_secs(7200))
    );
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_an_answer_does_not_count_towards_a_timeout() {
    let toolkit = Toolkit::builder().function(brisk).build().await.unwrap();
    let model = ScriptedModel::new().call("brisk", json!({})).text("ok");
    let client = Client::with_provider(model).wait_for(async |request| {
        tokio::time::sleep(MINUTE).await;
        request.approve()
    });

    let result = client.run("Go", &toolkit).await.unwrap();

    assert_eq!(result.calls[0].1.text, "went on");
}

type Callbacks = Mutex<mpsc::Receiver<oneshot::Sender<()>>>;

#[tool(timeout = "1ms")]
fn call_back(State(callbacks): State<Callbacks>) {
    let callback = callbacks.lock().unwrap().recv().unwrap();
    callback.send(()).unwrap();
}

#[tokio::test]
async fn a_timeout_ends_the_call_of_a_sync_function_but_not_its_thread() {
    let (callbacks, receiver) = mpsc::channel();
    let state: Callbacks = Mutex::new(receiver);
    let builder = Toolkit::builder().function(call_back).state(state);
    let toolkit = builder.build().await.unwrap();

    let error = failure(with_timeout(toolkit.execute("call_back", json!({}))).await);

    assert_eq!(error.kind(), ErrorKind::Timeout);
    let (callback, called) = oneshot::channel();
    callbacks.send(callback).unwrap();
    with_timeout(called).await.unwrap();
}
