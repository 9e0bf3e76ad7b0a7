//! Reads the messages on a child process's stdout.

use std::sync::Arc;
use std::time::Duration;

use tokio::process::ChildStdout;
use tokio::time::timeout;

use super::connection::Connection;
use super::fault::Fault;
use crate::support::limits::exceeded;
use crate::support::memory;
use crate::support::net::lines::{Line, Lines};

/// How long the rest of a line that is too long may take, if only its end can say whose it is.
const SKIP_TIMEOUT: Duration = Duration::from_secs(5);

/// Passes each line to the connection as a message, and closes the connection at the end.
pub(super) async fn read_stdout(
    connection: Arc<Connection>,
    stdout: ChildStdout,
    max_bytes: usize,
) {
    let mut lines = Lines::new(stdout, max_bytes);
    let fault = loop {
        memory::release_all();
        let (start, no_room) = match lines.next().await {
            Ok(Some(Line::Whole(line))) => {
                connection.receive(&line, None);
                continue;
            }
            Ok(Some(Line::TooLong { start, no_room })) => (start, no_room),
            Ok(None) | Err(_) => break Fault::Closed("it ended, or closed its stdout".into()),
        };

        memory::release_all();
        let too_long = || exceeded("a message from it", max_bytes, "bytes", "messageBytes");
        let fault = no_room.map_or_else(|| Fault::Invalid(too_long()), Fault::from);
        let id = match id_at_start(&start) {
            Some(id) => Some(id),
            None if !begins_with_result(&start) => None,
            None => match timeout(SKIP_TIMEOUT, lines.skip_rest()).await {
                Ok(Ok(end)) => id_at_end(&end),
                Ok(Err(_)) | Err(_) => None,
            },
        };
        match id {
            Some(id) => connection.router.reply(id, Err(fault)),
            // The request that the line answers is unknown, so every pending request fails.
            None => break fault,
        }
    };
    connection.router.close(fault);
}

/// Returns a piece of a message without its version and its separators.
fn compact(piece: &[u8]) -> String {
    let mut text = String::from_utf8_lossy(piece).into_owned();
    text.retain(|character| !character.is_ascii_whitespace() && character != ',');
    text.replace(r#""jsonrpc":"2.0""#, "")
}

/// Reads the id of a response that has it before its result, as most SDKs write it.
fn id_at_start(start: &[u8]) -> Option<u64> {
    let start = compact(start);
    let (id, next) = start.strip_prefix(r#"{"id":"#)?.split_once('"')?;
    let is_response = next.starts_with("result\"") || next.starts_with("error\"");
    id.parse().ok().filter(|_| is_response)
}

/// Whether this is the start of a response that has its id last, as the TypeScript SDK writes it.
fn begins_with_result(start: &[u8]) -> bool {
    let start = compact(start);
    start.starts_with(r#"{"result""#) || start.starts_with(r#"{"error""#)
}

fn id_at_end(end: &[u8]) -> Option<u64> {
    let end = compact(end);
    let (_, id) = end.strip_suffix('}')?.rsplit_once(r#""id":"#)?;
    id.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_of_a_response_is_found_at_either_end() {
        let start = br#"{"jsonrpc": "2.0", "id": 12, "result": {"#;
        assert_eq!(id_at_start(start), Some(12));

        let end = b"aa\"}]},\"jsonrpc\":\"2.0\",\"id\":7}\r";
        assert_eq!(id_at_end(end), Some(7));
    }

    #[test]
    fn an_id_within_a_result_or_of_a_request_is_not_taken() {
        assert_eq!(id_at_start(br#"{"id":1,"method":"ping""#), None);
        assert_eq!(id_at_start(br#"{"result":{"id":1,"result""#), None);
        assert_eq!(id_at_end(br#""id":7}}"#), None);
        assert!(!begins_with_result(br#"{"method":"x","result""#));
    }
}
