//! Paces the requests about a peer's task.

use tokio::time::Instant;

use crate::sources::a2a::{Client, Error};

/// Pauses between requests, and gives up on a peer that stays away for its whole timeout.
pub(super) struct Retries<'a> {
    client: &'a Client,
    count: u32,
    last_reply: Instant,
}

impl<'a> Retries<'a> {
    pub(super) fn new(client: &'a Client) -> Self {
        Self {
            client,
            count: 0,
            last_reply: Instant::now(),
        }
    }

    pub(super) async fn after(&mut self, error: Error) -> Result<(), Error> {
        if !error.is_transient() || self.last_reply.elapsed() >= self.client.peer().timeout {
            return Err(error);
        }
        self.pause().await;
        Ok(())
    }

    pub(super) async fn after_reply(&mut self) {
        self.last_reply = Instant::now();
        self.pause().await;
    }

    async fn pause(&mut self) {
        self.count = self.count.saturating_add(1);
        tokio::time::sleep(self.client.poll_backoff().after(self.count)).await;
    }
}
