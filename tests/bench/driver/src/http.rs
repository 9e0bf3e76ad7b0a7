//! Just enough HTTP/1.1 that the load costs less than any server it is put on.

use anyhow::{Result, ensure};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::TcpStream;

pub struct Connection {
    stream: TcpStream,
    buffer: Vec<u8>,
}

pub fn has(bytes: &[u8], piece: &str) -> bool {
    memchr::memmem::find(bytes, piece.as_bytes()).is_some()
}

impl Connection {
    pub fn new(stream: TcpStream) -> Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self {
            stream,
            buffer: Vec::new(),
        })
    }

    pub async fn to(addr: &str) -> Result<Self> {
        Self::new(TcpStream::connect(addr).await?)
    }

    /// `head` is the first line, and any headers, each with its line end.
    pub async fn write(&mut self, head: &str, body: &str) -> Result<()> {
        self.write_in_two(head, body, "").await
    }

    /// Writes a body that goes on with `rest`, without copying that.
    pub async fn write_in_two(&mut self, head: &str, start: &str, rest: &str) -> Result<()> {
        let message = format!(
            "{head}content-type: application/json\r\ncontent-length: {}\r\n\r\n{start}",
            start.len() + rest.len()
        );
        self.stream.write_all(message.as_bytes()).await?;
        Ok(self.stream.write_all(rest.as_bytes()).await?)
    }

    /// Reads a new message as far as `is_enough` wants.
    pub async fn read_until(
        &mut self,
        mut is_enough: impl FnMut(&[u8]) -> Result<bool>,
    ) -> Result<&[u8]> {
        self.buffer.clear();
        while !is_enough(&self.buffer)? {
            self.buffer.reserve(1024);
            ensure!(
                self.stream.read_buf(&mut self.buffer).await? > 0,
                "closed after: {}",
                String::from_utf8_lossy(&self.buffer)
            );
        }
        Ok(&self.buffer)
    }

    /// A whole request or response, with its head.
    pub async fn read(&mut self) -> Result<&[u8]> {
        self.read_until(is_whole).await
    }
}

fn is_whole(message: &[u8]) -> Result<bool> {
    let Some(first_line_end) = memchr::memchr(b'\n', message) else {
        return Ok(false);
    };
    let rest = &message[first_line_end + 1..];
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let httparse::Status::Complete((headers_length, headers)) =
        httparse::parse_headers(rest, &mut headers)?
    else {
        return Ok(false);
    };

    let content_length = headers
        .iter()
        .find(|header| header.name.eq_ignore_ascii_case("content-length"));
    match content_length {
        Some(header) => {
            let expected: usize = std::str::from_utf8(header.value)?.parse()?;
            Ok(rest.len() - headers_length >= expected)
        }
        // A chunked body ends with an empty chunk.
        None => Ok(message.ends_with(b"\r\n0\r\n\r\n")),
    }
}
