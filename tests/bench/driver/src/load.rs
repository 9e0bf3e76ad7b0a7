//! The requests, what their answers must hold, and the loop that sends them.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;

use crate::http::{Connection, has};

const META: &str = concat!(
    r#""_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","#,
    r#""io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"},"#,
    r#""io.modelcontextprotocol/clientCapabilities":{}}"#,
);
const TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub enum Work {
    /// A call of the tool of this name, which adds.
    Call(&'static str),
    /// The same call, with this bearer token.
    CallWithToken(&'static str, &'static str),
    /// A call of the tool of this name, which has a large result.
    CallLarge(&'static str),
    /// A request that has Restate run its service.
    Restate,
    /// A list of this many tools.
    List(usize),
    /// A blocking message to the echo agent at this path.
    Send(&'static str),
    /// Any A2A method with its parameters, and a piece of its answer. `{n}` stands for the number
    /// of the request.
    A2a {
        path: &'static str,
        method: &'static str,
        params: String,
        expected: String,
    },
}

/// One HTTP request, and the pieces that its answer must hold.
pub struct Request {
    pub head: String,
    pub body: String,
    expected: Vec<String>,
}

impl Request {
    /// Fails unless `answer` is the right one.
    pub fn check(&self, answer: &[u8]) -> Result<()> {
        let expected = &self.expected;
        let is_right =
            answer.starts_with(b"HTTP/1.1 200") && expected.iter().all(|piece| has(answer, piece));
        ensure!(
            is_right,
            "no {expected:?} in: {:.2000}",
            String::from_utf8_lossy(answer)
        );
        Ok(())
    }
}

/// What a task answers that has made all its steps.
pub fn sum_of_steps() -> String {
    format!("sum {}", (0..bench_common::STEPS).sum::<u32>())
}

/// The parameters of the `n`th A2A message.
pub fn message(n: u64) -> String {
    let parts = format!(r#"[{{"text":"hello {n}."}}]"#);
    format!(r#"{{"message":{{"messageId":"message-{n}","role":"ROLE_USER","parts":{parts}}}}}"#)
}

fn mcp_head(method: &str) -> String {
    format!(
        "POST /mcp HTTP/1.1\r\n\
         host: 127.0.0.1\r\n\
         accept: application/json, text/event-stream\r\n\
         mcp-protocol-version: 2026-07-28\r\n\
         mcp-method: {method}\r\n"
    )
}

fn a2a_head(path: &str) -> String {
    format!("POST {path} HTTP/1.1\r\nhost: 127.0.0.1\r\na2a-version: 1.0\r\n")
}

impl Work {
    /// The `n`th request.
    pub fn request(&self, n: u64) -> Request {
        let envelope = |method, params: &str| {
            format!(r#"{{"jsonrpc":"2.0","id":{n},"method":"{method}","params":{params}}}"#)
        };
        match self {
            Self::Call(name) => {
                let params = format!(r#"{{"name":"{name}","arguments":{{"a":{n},"b":3}},{META}}}"#);
                Request {
                    head: format!("{}mcp-name: {name}\r\n", mcp_head("tools/call")),
                    body: envelope("tools/call", &params),
                    expected: vec![format!(r#""text":"{}""#, n + 3)],
                }
            }
            Self::CallWithToken(name, token) => {
                let mut request = Self::Call(name).request(n);
                request.head += &format!("authorization: Bearer {token}\r\n");
                request
            }
            Self::CallLarge(name) => Request {
                expected: vec![bench_common::LARGE_END.into()],
                ..Self::Call(name).request(n)
            },
            Self::Restate => Request {
                head: "POST /Stepper/run HTTP/1.1\r\nhost: 127.0.0.1\r\n".into(),
                body: format!(r#""hello {n}.""#),
                expected: vec![sum_of_steps()],
            },
            Self::List(count) => Request {
                head: mcp_head("tools/list"),
                body: envelope("tools/list", &format!("{{{META}}}")),
                expected: vec![format!(r#""tool_{}""#, count - 1)],
            },
            Self::Send(path) => Request {
                head: a2a_head(path),
                body: envelope("SendMessage", &message(n)),
                expected: vec![format!("echo: hello {n}."), "TASK_STATE_COMPLETED".into()],
            },
            Self::A2a {
                path,
                method,
                params,
                expected,
            } => Request {
                head: a2a_head(path),
                body: envelope(method, &params.replace("{n}", &n.to_string())),
                expected: vec![expected.clone()],
            },
        }
    }
}

/// No two requests are alike, so no server can answer one from memory.
pub fn next_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Sends requests for as long as `goes_on`, which is given the count so far, returns true. Returns
/// their latencies, sorted.
pub async fn load(
    addr: &str,
    work: &Work,
    connections: usize,
    goes_on: impl Fn(usize) -> bool,
) -> Result<Vec<Duration>> {
    let times = RefCell::new(Vec::new());
    let client = async |_| {
        let mut connection = Connection::to(addr).await?;
        while goes_on(times.borrow().len()) {
            let request = work.request(next_number());
            let started = Instant::now();
            connection.write(&request.head, &request.body).await?;
            let answer = connection.read().await?;
            times.borrow_mut().push(started.elapsed());
            request.check(answer)?;
        }
        anyhow::Ok(())
    };
    tokio::time::timeout(TIMEOUT, try_join_all((0..connections).map(client))).await??;
    let mut times = times.into_inner();
    times.sort_unstable();
    Ok(times)
}

pub async fn load_for(
    addr: &str,
    work: &Work,
    connections: usize,
    time: Duration,
) -> Result<Vec<Duration>> {
    let started = Instant::now();
    load(addr, work, connections, |_| started.elapsed() < time).await
}

pub fn percentile_ms(times: &[Duration], percent: usize) -> f64 {
    times[times.len() * percent / 100].as_secs_f64() * 1000.0
}
