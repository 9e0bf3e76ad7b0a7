//! Reads the messages on a child process's stdout.

use std::sync::Arc;

use tokio::process::ChildStdout;

use super::connection::Connection;
use super::fault::Fault;
use crate::support::jsonrpc::id_of_cut_line;
use crate::support::limits::exceeded;
use crate::support::memory;
use crate::support::net::lines::{Line, Lines};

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
                connection.receive(line, None);
                continue;
            }
            Ok(Some(Line::TooLong { start, no_room })) => (start, no_room),
            Ok(None) | Err(_) => break Fault::Closed("it ended, or closed its stdout".into()),
        };

        memory::release_all();
        let too_long = || exceeded("a message from it", max_bytes, "bytes", "messageBytes");
        let fault = no_room.map_or_else(|| Fault::Invalid(too_long()), Fault::from);
        match id_of_cut_line(&mut lines, &start, ["result", "error"]).await {
            Some(id) => connection.router.reply(id, Err(fault)),
            // The request that the line answers is unknown, so every pending request fails.
            None => break fault,
        }
    };
    connection.router.close(fault);
}
