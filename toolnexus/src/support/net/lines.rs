//! Reads and writes newline-delimited messages of bounded length.

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};
use tokio::sync::mpsc;

use crate::support::budget::Exhausted;
use crate::support::memory::{self, Queued};

const READ_BUFFER_BYTES: usize = 32 * 1024;
/// How much is kept of each end of a line that is too long.
const END_BYTES: usize = 128;

pub(crate) enum Line {
    /// A line without its `\n`.
    Whole(Vec<u8>),
    /// A line that is over the limit, or that there is no memory for. The next read skips the rest
    /// of it.
    #[cfg_attr(
        not(feature = "client"),
        expect(dead_code, reason = "no child is read")
    )]
    TooLong {
        start: Vec<u8>,
        no_room: Option<Exhausted>,
    },
}

/// Reads lines of at most `limit` bytes, without holding a longer one in memory.
pub(crate) struct Lines<R> {
    reader: BufReader<R>,
    limit: usize,
    /// The part of the current line that has been read so far.
    partial: Vec<u8>,
    /// The last bytes that have been read of a line that was too long.
    end: Vec<u8>,
    /// True while the rest of a line that was too long is being discarded.
    is_skipping: bool,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub(crate) fn new(reader: R, limit: usize) -> Self {
        Self {
            reader: BufReader::with_capacity(READ_BUFFER_BYTES, reader),
            limit,
            partial: Vec::new(),
            end: Vec::new(),
            is_skipping: false,
        }
    }

    /// Returns the next line that is not blank, or `None` at the end of the stream. The current
    /// [scope](memory) holds the line and one copy. It is cancel safe, so it can be used in
    /// `select!`.
    pub(crate) async fn next(&mut self) -> std::io::Result<Option<Line>> {
        // A flood of short lines must not keep other tasks from running.
        tokio::task::coop::consume_budget().await;
        self.skip_rest().await?;
        loop {
            if let Err(refusal) = memory::hold_result(2 * self.partial.len()).await {
                self.is_skipping = true;
                return Ok(Some(self.give_up(Some(refusal))));
            }

            let buffer = self.reader.fill_buf().await?;
            let is_at_end = buffer.is_empty();
            let newline = memchr::memchr(b'\n', buffer);
            let length = newline.unwrap_or(buffer.len());
            self.partial.extend_from_slice(&buffer[..length]);
            self.reader.consume(length + usize::from(newline.is_some()));

            if self.partial.len() > self.limit {
                self.is_skipping = newline.is_none();
                return Ok(Some(self.give_up(None)));
            }
            if newline.is_some() || is_at_end {
                let line = std::mem::take(&mut self.partial);
                if !line.trim_ascii().is_empty() {
                    return Ok(Some(Line::Whole(line)));
                }
            }
            if is_at_end {
                return Ok(None);
            }
        }
    }

    /// Discards the rest of a line that was too long, and returns the last bytes of that line.
    pub(crate) async fn skip_rest(&mut self) -> std::io::Result<Vec<u8>> {
        while self.is_skipping {
            let buffer = self.reader.fill_buf().await?;
            let newline = memchr::memchr(b'\n', buffer);
            let length = newline.unwrap_or(buffer.len());
            self.is_skipping = newline.is_none() && length > 0;

            self.end.extend_from_slice(end_of(&buffer[..length]));
            self.end = end_of(&self.end).to_vec();
            self.reader.consume(length + usize::from(newline.is_some()));
        }
        Ok(std::mem::take(&mut self.end))
    }

    /// Drops all of the current line but its two ends.
    fn give_up(&mut self, no_room: Option<Exhausted>) -> Line {
        let line = std::mem::take(&mut self.partial);
        self.end = end_of(&line).to_vec();
        let start = line[..line.len().min(END_BYTES)].to_vec();
        Line::TooLong { start, no_room }
    }
}

fn end_of(bytes: &[u8]) -> &[u8] {
    &bytes[bytes.len().saturating_sub(END_BYTES)..]
}

/// Writes each message as a line until all senders are dropped. It flushes whenever no message is
/// waiting.
pub(crate) async fn write_lines(
    writer: impl AsyncWrite + Unpin,
    mut messages: mpsc::Receiver<Queued<String>>,
) -> std::io::Result<()> {
    let mut writer = BufWriter::new(writer);
    while let Some(message) = messages.recv().await {
        writer.write_all(message.as_ref()).await?;
        drop(message);
        writer.write_all(b"\n").await?;

        // Yielding lets other ready tasks queue their messages, which then share one flush.
        if messages.is_empty() {
            tokio::task::yield_now().await;
        }
        if messages.is_empty() {
            writer.flush().await?;
        }
    }
    Ok(())
}
