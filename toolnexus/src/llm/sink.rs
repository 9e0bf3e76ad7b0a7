//! Carries a reply from a provider to the reader of a run, while it is being written.

use tokio::sync::mpsc;

use super::Event;

/// Carries the text and the reasoning of a reply from a [`Provider`](super::Provider) to the caller
/// as they arrive.
#[derive(Debug)]
pub struct TextSink {
    events: Option<mpsc::Sender<Event>>,
    text_bytes: usize,
    /// The reasoning that the current attempt has sent.
    reasoning_bytes: usize,
}

impl TextSink {
    /// Creates a sink that sends to `events`, or discards all if that is `None`.
    pub(super) fn new(events: Option<mpsc::Sender<Event>>) -> Self {
        Self {
            events,
            text_bytes: 0,
            reasoning_bytes: 0,
        }
    }

    pub(super) fn has_sent_text(&self) -> bool {
        self.text_bytes > 0
    }

    pub(super) fn has_sent_reasoning(&self) -> bool {
        self.reasoning_bytes > 0
    }

    pub(super) fn sent_bytes(&self) -> usize {
        self.text_bytes + self.reasoning_bytes
    }

    /// Whether the caller reads the text as it arrives. If not, a provider need not stream.
    pub fn is_wanted(&self) -> bool {
        self.events.is_some()
    }

    /// Sends the next piece of text, and waits while the caller has not yet read the previous one.
    ///
    /// Does nothing if `text` is empty or if streaming is not [wanted](Self::is_wanted).
    pub async fn send(&mut self, text: &str) {
        if self.is_wanted() && !text.is_empty() {
            self.text_bytes += text.len();
            self.emit(Event::Text(text.to_owned())).await;
        }
    }

    /// Sends the next piece of the model's reasoning, or of the provider's summary of it.
    ///
    /// Does nothing if `text` is empty or if streaming is not [wanted](Self::is_wanted).
    pub async fn send_reasoning(&mut self, text: &str) {
        if self.is_wanted() && !text.is_empty() {
            self.reasoning_bytes += text.len();
            self.emit(Event::Reasoning(text.to_owned())).await;
        }
    }

    /// Tells the reader that the request starts again, at `model`.
    pub(super) async fn announce_retry(&mut self, model: &str) {
        self.reasoning_bytes = 0;
        let model = model.to_owned();
        self.emit(Event::Retry { model }).await;
    }

    async fn emit(&self, event: Event) {
        if let Some(events) = &self.events {
            let _ = events.send(event).await;
        }
    }
}
