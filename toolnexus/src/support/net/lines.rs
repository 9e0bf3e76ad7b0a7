//! Reads and writes newline-delimited messages of bounded length.

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};
use tokio::sync::mpsc;

const READ_BUFFER_BYTES: usize = 32 * 1024;

pub(crate) enum Line {
    /// A line without its `\n`.
    Whole(Vec<u8>),
    /// A line that is over the limit. The next read skips the rest of it.
    TooLong,
}

/// Reads lines of at most `limit` bytes, without holding a longer one in memory.
pub(crate) struct Lines<R> {
    reader: BufReader<R>,
    limit: usize,
    /// The part of the current line that has been read so far.
    partial: Vec<u8>,
    /// True while the rest of a line that was too long is being discarded.
    is_skipping: bool,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub(crate) fn new(reader: R, limit: usize) -> Self {
        Self {
            reader: BufReader::with_capacity(READ_BUFFER_BYTES, reader),
            limit,
            partial: Vec::new(),
            is_skipping: false,
        }
    }

    /// Returns the next line that is not blank, or `None` at the end of the stream. It is cancel
    /// safe, so it can be used in `select!`.
    pub(crate) async fn next(&mut self) -> std::io::Result<Option<Line>> {
        loop {
            let buffer = self.reader.fill_buf().await?;
            let is_at_end = buffer.is_empty();
            let newline = memchr::memchr(b'\n', buffer);
            let length = newline.unwrap_or(buffer.len());
            if !self.is_skipping {
                self.partial.extend_from_slice(&buffer[..length]);
            }
            self.reader.consume(length + usize::from(newline.is_some()));

            let is_too_long = self.partial.len() > self.limit;
            self.is_skipping = (self.is_skipping || is_too_long) && newline.is_none();
            if is_too_long {
                self.partial = Vec::new();
                return Ok(Some(Line::TooLong));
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
}

/// Writes each message as a line until all senders are dropped. It flushes whenever no message is
/// waiting.
pub(crate) async fn write_lines(
    writer: impl AsyncWrite + Unpin,
    mut messages: mpsc::Receiver<String>,
) -> std::io::Result<()> {
    let mut writer = BufWriter::new(writer);
    while let Some(message) = messages.recv().await {
        writer.write_all(message.as_bytes()).await?;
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
