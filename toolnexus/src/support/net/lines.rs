//! Newline-delimited messages of bounded length.

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};
use tokio::sync::mpsc;

pub(crate) enum Line {
    Whole(Vec<u8>),
    /// It passed the limit. The next read skips the rest of it.
    TooLong,
}

pub(crate) struct Lines<R> {
    reader: BufReader<R>,
    limit: usize,
    partial: Vec<u8>,
    skipping: bool,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub(crate) fn new(reader: R, limit: usize) -> Self {
        Self {
            reader: BufReader::with_capacity(32 * 1024, reader),
            limit,
            partial: Vec::new(),
            skipping: false,
        }
    }

    /// The next line that is not blank, or `None` at the end. It is safe to use in `select!`.
    pub(crate) async fn next(&mut self) -> std::io::Result<Option<Line>> {
        loop {
            let buffer = self.reader.fill_buf().await?;
            let at_end = buffer.is_empty();
            let newline = memchr::memchr(b'\n', buffer);
            let length = newline.unwrap_or(buffer.len());
            if !self.skipping {
                self.partial.extend_from_slice(&buffer[..length]);
            }
            self.reader.consume(length + usize::from(newline.is_some()));

            let too_long = self.partial.len() > self.limit;
            self.skipping = (self.skipping || too_long) && newline.is_none();
            if too_long {
                self.partial = Vec::new();
                return Ok(Some(Line::TooLong));
            }
            if newline.is_some() || at_end {
                let line = std::mem::take(&mut self.partial);
                if !line.trim_ascii().is_empty() {
                    return Ok(Some(Line::Whole(line)));
                }
            }
            if at_end {
                return Ok(None);
            }
        }
    }
}

/// Writes each message as a line until the senders are gone, flushing whenever none is waiting.
pub(crate) async fn write_lines(
    writer: impl AsyncWrite + Unpin,
    mut messages: mpsc::Receiver<String>,
) -> std::io::Result<()> {
    let mut writer = BufWriter::new(writer);
    while let Some(message) = messages.recv().await {
        writer.write_all(message.as_bytes()).await?;
        writer.write_all(b"\n").await?;
        // Other tasks that are ready may have a message too, which then shares the write.
        if messages.is_empty() {
            tokio::task::yield_now().await;
        }
        if messages.is_empty() {
            writer.flush().await?;
        }
    }
    Ok(())
}
