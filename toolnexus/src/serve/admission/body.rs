//! Reads a request's body, within the limits on its size, its memory and the time that it takes to
//! arrive.

use std::time::{Duration, Instant};

use axum::body::{Body, BodyDataStream, Bytes, HttpBody as _};
use axum::http::StatusCode;
use futures_util::{FutureExt as _, StreamExt as _};

use super::{Admission, Refused};
use crate::support::limits::{exceeded, millis};
use crate::support::memory;
use crate::support::surrogates;

/// How long the rest of a refused body is read and discarded.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

impl Admission {
    /// Reads a request's body, and has the request's [scope](memory) hold room to parse it as JSON.
    pub(crate) async fn read_body(&self, body: Body) -> Result<Bytes, Refused> {
        let declared_bytes = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let mut chunks = body.into_data_stream();
        let mut buffer = BodyBuffer::default();
        // The clock starts at the first wait, so a body that has already arrived needs no timer.
        let mut first_wait = None;

        loop {
            if let Err(refused) = self.make_room(declared_bytes.max(buffer.len())) {
                drain_in_background(chunks);
                return Err(refused);
            }
            let next = match chunks.next().now_or_never() {
                Some(ready) => ready,
                None => {
                    let waited = first_wait.get_or_insert_with(Instant::now).elapsed();
                    let timeout = self.chunk_timeout(buffer.len(), waited);
                    tokio::time::timeout(timeout, chunks.next())
                        .await
                        .map_err(|_| self.read_timed_out())?
                }
            };
            match next {
                Some(Ok(chunk)) => buffer.push(chunk, declared_bytes),
                Some(Err(error)) => {
                    let message = format!("the request broke off: {error}");
                    return Err(Refused::new(StatusCode::BAD_REQUEST, message));
                }
                None => break,
            }
        }

        let body = buffer.into_bytes();
        memory::hold(memory::measure(&body)?.as_request())?;
        Ok(surrogates::repaired(&body).map_or(body, Bytes::from))
    }

    /// Checks the length of a body, and holds room for its text. A body that declares its length is
    /// thus refused before it is sent, and not after it has taken room from another.
    fn make_room(&self, length: usize) -> Result<(), Refused> {
        let max_bytes = self.limits.request_bytes;
        if length > max_bytes {
            let message = exceeded("the request", max_bytes, "bytes", "requestBytes");
            return Err(Refused::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        Ok(memory::hold(memory::for_text(length))?)
    }

    /// How long to wait for the next chunk of a body.
    ///
    /// No single wait exceeds the read timeout. The body as a whole gets the read timeout plus a
    /// millisecond for each byte received, so that a trickle cannot hold the connection for ever.
    fn chunk_timeout(&self, received_bytes: usize, waited: Duration) -> Duration {
        let read_timeout = millis(self.limits.read_timeout_ms);
        let total = read_timeout + millis(received_bytes as u64);
        read_timeout.min(total.saturating_sub(waited))
    }

    fn read_timed_out(&self) -> Refused {
        let limit = self.limits.read_timeout_ms as usize;
        let message = exceeded("the wait for the request", limit, "ms", "readTimeoutMs");
        Refused::new(StatusCode::REQUEST_TIMEOUT, message)
    }
}

/// Collects the chunks of a body. Most bodies arrive in one chunk, which is kept without a copy.
#[derive(Default)]
struct BodyBuffer {
    /// The first chunk, until a second one arrives.
    only_chunk: Bytes,
    /// All the chunks, once there are several.
    joined: Vec<u8>,
}

impl BodyBuffer {
    fn len(&self) -> usize {
        self.only_chunk.len() + self.joined.len()
    }

    fn push(&mut self, chunk: Bytes, declared_bytes: usize) {
        if self.len() == 0 {
            self.only_chunk = chunk;
        } else {
            let rest = declared_bytes.saturating_sub(self.joined.len());
            self.joined.reserve(rest);
            self.joined
                .extend_from_slice(&std::mem::take(&mut self.only_chunk));
            self.joined.extend_from_slice(&chunk);
        }
    }

    fn into_bytes(self) -> Bytes {
        if self.joined.is_empty() {
            self.only_chunk
        } else {
            self.joined.into()
        }
    }
}

/// Reads and discards the rest of a body, for a short while. Closing the connection while the
/// client is still sending would reset it before the client has read the refusal.
pub(super) fn drain_in_background(chunks: BodyDataStream) {
    let draining = chunks
        .take_while(|chunk| std::future::ready(chunk.is_ok()))
        .count();
    tokio::spawn(tokio::time::timeout(DRAIN_TIMEOUT, draining));
}
