//! What may not run on a machine's real network: a listener on every interface, a fixed port, and
//! more connections than other tests could spare ports for.

use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::TcpStream;
use toolnexus::json;

use super::Program;
use crate::support::{assert_has, http, listening, program, reply, with_timeout, write};

/// The default of the limit `connections`.
const CONNECTIONS: usize = 12_000;
const PROBE: &str = "GET /healthz HTTP/1.1\r\n\r\n";

fn assert_own_network() {
    let is_own = std::env::var_os("OWN_NETWORK").is_some();
    assert!(is_own, "this runs only in a network namespace of its own");
}

/// Starts an anonymous server on every interface, with these further `flags`. Returns the status of
/// a request with each of `headers`.
async fn statuses_beyond_loopback(flags: &[&str], headers: [(&str, &str); 2]) -> Vec<u16> {
    assert_own_network();
    let folder = tempfile::tempdir().unwrap();
    let mut command = program(folder.path(), &["--addr", "0.0.0.0:0", "--allow-anonymous"]);
    let (_server, url, _log) = listening(command.args(flags)).await;
    let (_, port) = url.rsplit_once(':').unwrap();

    let mut statuses = Vec::new();
    for (name, value) in headers {
        let request = http().get(format!("http://127.0.0.1:{port}/a2a"));
        statuses.push(reply(request.header(name, value)).await.0);
    }
    statuses
}

#[tokio::test]
#[ignore = "needs the network namespace of tests/interop/confinement"]
async fn an_anonymous_server_beyond_loopback_accepts_any_host_but_not_any_origin() {
    let headers = [("host", "a.example"), ("origin", "https://a.example")];

    assert_eq!(statuses_beyond_loopback(&[], headers).await, [200, 403]);
}

#[tokio::test]
#[ignore = "needs the network namespace of tests/interop/confinement"]
async fn a_server_beyond_loopback_refuses_other_hosts_once_one_is_allowed() {
    let headers = [("host", "a.example"), ("host", "b.example")];

    let statuses = statuses_beyond_loopback(&["--allow-host", "a.example"], headers).await;

    assert_eq!(statuses, [200, 403]);
}

#[tokio::test]
#[ignore = "needs the network namespace of tests/interop/confinement"]
async fn the_default_address_is_port_8080_of_loopback() {
    assert_own_network();
    let folder = tempfile::tempdir().unwrap();
    let mut command = program(folder.path(), &[]);

    // In this form, the fixture names no address of its own.
    let (_server, url, _log) = listening(command.env("FIXTURE_TRACING", "spans")).await;

    assert_eq!(url, "http://127.0.0.1:8080");
}

#[tokio::test]
#[ignore = "needs the network namespace of tests/interop/confinement"]
async fn an_anonymous_caller_is_no_operator_beyond_loopback() {
    assert_own_network();
    let folder = tempfile::tempdir().unwrap();
    write(
        folder.path(),
        "mcp.json",
        r#"{"toolnexus": {"console": true}}"#,
    );

    for (address, is_operator) in [("127.0.0.1:0", true), ("0.0.0.0:0", false)] {
        let flags = [
            "--config",
            "mcp.json",
            "--addr",
            address,
            "--allow-anonymous",
        ];
        let (_server, url, _log) = listening(&mut program(folder.path(), &flags)).await;
        let (_, port) = url.rsplit_once(':').unwrap();

        let request = http()
            .post(format!("http://127.0.0.1:{port}/console/api/overview"))
            .header("x-toolnexus-console", "1");
        let (_, overview) = reply(request.json(&json!({}))).await;

        assert_eq!(overview["operator"], is_operator, "{address}: {overview}");
    }
}

async fn start_with_16384_files() -> Program {
    assert_own_network();
    // Without the long timeout, the connections would go by themselves.
    let config = json!({ "toolnexus": { "limits": { "readTimeoutMs": 600_000 } } });
    let shell_setup = ["ulimit -S -n 16384", "ulimit -S -d 1000000"];
    Program::start_with_shell_setup(config, &shell_setup).await
}

/// Opens `count` connections. Each makes one request, and then sends `rest`.
async fn open(program: &Program, count: usize, rest: &str) -> Vec<TcpStream> {
    let mut streams = Vec::new();
    for _ in 0..count {
        let mut stream = program.connect(PROBE).await;
        with_timeout(stream.read_u8()).await.unwrap();
        stream.write_all(rest.as_bytes()).await.unwrap();
        streams.push(stream);
    }
    streams
}

#[tokio::test]
#[ignore = "needs the network namespace of tests/interop/confinement"]
async fn a_limit_of_16384_open_files_allows_the_whole_default_of_connections() {
    let program = start_with_16384_files().await;

    let _idle = open(&program, CONNECTIONS + 1, "").await;

    let warning = program
        .log
        .wait_for(&["`toolnexus.limits.connections`"])
        .await;
    assert_has(warning, &[&CONNECTIONS.to_string()]);
}

#[tokio::test]
#[ignore = "needs the network namespace of tests/interop/confinement"]
async fn a_connection_takes_16_kib_and_up_to_40_kib_if_it_stalls_in_a_long_header() {
    const COUNT: usize = 2000;
    let long_header = format!("GET /a2a HTTP/1.1\r\nx-long: {}", "a".repeat(16_000));

    for (rest, most_kib) in [("", 16), (long_header.as_str(), 40)] {
        let program = start_with_16384_files().await;
        program.assert_still_serves().await;
        let before = program.resident_kib();

        let _streams = open(&program, COUNT, rest).await;

        let taken = program.resident_kib() - before;
        assert!(taken <= most_kib * COUNT, "{taken} KiB");
    }
}
