use futures_util::{StreamExt as _, stream};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::TcpStream;
use toolnexus::{Message, Value, json};

use super::Program;
use crate::support::{assert_has, http, reply, soon, until};

impl Program {
    async fn limited(limits: Value) -> Self {
        Self::start(json!({ "toolnexus": { "limits": limits } }), "").await
    }

    async fn open(&self, start: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.url.trim_start_matches("http://"))
            .await
            .unwrap();
        stream.write_all(start.as_bytes()).await.unwrap();
        stream
    }

    fn send(
        &self,
        client: &reqwest::Client,
        agent: &str,
        message: Message,
        waits: bool,
    ) -> reqwest::RequestBuilder {
        let body = json!({ "message": message, "configuration": { "returnImmediately": !waits } });
        client
            .post(format!("{}/a2a/{agent}/message:send", self.url))
            .json(&body)
    }
}

/// All that the server says before it hangs up.
async fn last_words(mut stream: TcpStream) -> String {
    let mut said = Vec::new();
    let _ = soon(stream.read_to_end(&mut said)).await;
    String::from_utf8_lossy(&said).into()
}

#[tokio::test]
async fn connections_that_stall_or_half_close_are_dropped() {
    let program = Program::limited(json!({ "readTimeoutMs": 300 })).await;
    let head = "POST /mcp HTTP/1.1\r\nhost: localhost\r\n";
    let body = format!("{head}content-length: 100\r\n\r\n{{");
    let mut stalled = Vec::new();
    for start in ["", head].repeat(100) {
        stalled.push(program.open(start).await);
    }
    let (paused, mut half_closed) = (program.open(&body).await, program.open(&body).await);
    half_closed.shutdown().await.unwrap();
    program.still_serves().await;
    assert_has(last_words(paused).await, &["408", "readTimeoutMs"]);
    assert_has(last_words(half_closed).await, &["400", "broke off"]);
    for stream in stalled {
        assert!(!last_words(stream).await.contains("200"));
    }

    // A byte now and then never makes a pause, and must not hold the connection either.
    let mut dripping = program
        .open(&format!("{head}content-length: 100000\r\n\r\n{{"))
        .await;
    until(async || dripping.write_all(b" ").await.is_err()).await;
    program.still_serves().await;
}

#[tokio::test]
async fn a_client_that_never_reads_is_dropped() {
    let program = Program::limited(json!({ "writeTimeoutMs": 300 })).await;
    let request = "GET /a2a/tools/agent-card.json HTTP/1.1\r\nhost: localhost\r\n\r\n".repeat(100);
    let mut deaf = program.open("").await;
    soon(async { while deaf.write_all(request.as_bytes()).await.is_ok() {} }).await;
    program.still_serves().await;
}

#[tokio::test]
async fn endless_bodies_huge_headers_and_deep_nesting_are_refused_on_every_route() {
    let program = Program::limited(json!({ "requestBytes": 1 << 20 })).await;
    let client = http();
    for path in [
        "mcp",
        "a2a/echo",
        "a2a/echo/message:send",
        "console/api/timeline",
    ] {
        let post = || {
            client
                .post(format!("{}/{path}", program.url))
                .header("x-toolnexus-console", "1")
        };
        let endless = reqwest::Body::wrap_stream(
            stream::repeat_with(|| std::io::Result::Ok(vec![b' '; 1 << 16])).take(1 << 14),
        );
        for (request, expected) in [
            (post().body(endless), "requestBytes"),
            (
                post().body(format!(
                    r#"{{"jsonrpc":"2.0","id":1,"method":"x","params":{{"a":{}"#,
                    "[".repeat(500_000)
                )),
                "jsonDepth",
            ),
        ] {
            assert_has(
                request.send().await.unwrap().text().await.unwrap(),
                &[expected],
            );
        }
    }
    let mut long_winded = program.open("GET /a2a HTTP/1.1\r\nx-long: ").await;
    soon(async { while long_winded.write_all(&[b'a'; 1 << 16]).await.is_ok() {} }).await;
    program.still_serves().await;
}

#[tokio::test]
async fn a_flood_of_tasks_is_refused_past_the_limits() {
    let program = Program::limited(json!({ "runningTasks": 50, "waitingTasks": 450 })).await;
    let client = http();
    let hang = async |_| {
        reply(program.send(
            &client,
            "tools",
            Message::user(json!({ "tool": "hang" })),
            false,
        ))
        .await
        .0
    };
    let statuses: Vec<_> = stream::iter(0..1500)
        .map(hang)
        .buffer_unordered(32)
        .collect()
        .await;
    assert_eq!(
        [200, 429].map(|status| statuses.iter().filter(|given| **given == status).count()),
        [500, 1000]
    );
    program.still_serves().await;
}

#[tokio::test]
async fn a_full_disk_is_a_503_and_loses_nothing_that_was_acknowledged() {
    let config = json!({ "toolnexus": { "store": "sqlite:tasks.db" } });
    let program = Program::start(config, "trap '' XFSZ; ulimit -S -f 4000;").await;
    let (client, mut acknowledged) = (http(), Vec::new());
    let send = async |_| {
        reply(program.send(&client, "echo", Message::user("x".repeat(2000)), false)).await
    };
    soon(async {
        let mut is_full = false;
        while !is_full {
            for (status, body) in stream::iter(0..8)
                .map(send)
                .buffer_unordered(8)
                .collect::<Vec<_>>()
                .await
            {
                assert!([200, 503].contains(&status), "{status} {body}");
                is_full |= status == 503;
                acknowledged.extend(body["task"]["id"].as_str().map(str::to_owned));
            }
        }
    })
    .await;
    program.still_serves().await;

    let pid = program.child.id().unwrap().to_string();
    assert!(
        std::process::Command::new("prlimit")
            .args(["--pid", &pid, "--fsize=unlimited:"])
            .status()
            .unwrap()
            .success()
    );
    assert!(send(0).await.0 == 200 && !acknowledged.is_empty());
    for id in acknowledged {
        let state = async || {
            reply(client.get(format!("{}/a2a/echo/tasks/{id}", program.url)))
                .await
                .1["status"]["state"]
                .take()
        };
        until(async || state().await == "TASK_STATE_COMPLETED").await;
    }
}
