//! The events that answer a legacy client's requests, kept so that it can resume a broken stream.
//!
//! Each event has the id `{stream}-{number}`. A client that has lost its connection sends the last
//! id that it has seen, and gets the events after it. The events count against their caller's
//! memory for as long as they are kept.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use axum::response::sse::Event;
use futures_util::{Stream, stream};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::support::memory::Queued;

/// How much of what has been sent is kept, in case it was lost on its way.
const MAX_SENT_BYTES: usize = 256 * 1024;

/// How many streams that have ended one session keeps.
const MAX_ENDED_STREAMS: usize = 16;

/// The streams of one session, by their numbers.
#[derive(Default)]
pub(super) struct EventLogs(Mutex<Logs>);

#[derive(Default)]
struct Logs {
    opened: u64,
    by_number: BTreeMap<u64, Arc<EventLog>>,
    /// The numbers of the latest streams that have ended, in the order in which they did.
    ended: VecDeque<u64>,
}

/// The latest events of one stream.
pub(super) struct EventLog {
    number: u64,
    max_events: usize,
    state: watch::Sender<State>,
    /// Cancelled when the session has no more room for this log.
    pub(super) evicted: CancellationToken,
}

#[derive(Default)]
struct State {
    events: VecDeque<Queued<String>>,
    bytes: usize,
    /// The number of the first of `events`. The number 0 stands for the start of the stream.
    first: u64,
    has_ended: bool,
    /// Counts the connections so far. Only the latest is sent events.
    connections: u64,
    is_connected: bool,
}

impl EventLogs {
    /// Starts a stream that keeps at most `max_events`.
    pub(super) fn open(&self, max_events: usize) -> Arc<EventLog> {
        let mut logs = self.0.lock();
        logs.opened += 1;
        let log = Arc::new(EventLog {
            number: logs.opened,
            max_events: max_events.max(1),
            state: watch::Sender::new(State {
                first: 1,
                ..State::default()
            }),
            evicted: CancellationToken::new(),
        });
        logs.by_number.insert(log.number, log.clone());
        log
    }

    /// Ends a stream, and evicts the one that has ended first if there are too many.
    pub(super) fn end(&self, log: &EventLog) {
        log.state.send_modify(|state| state.has_ended = true);
        let mut logs = self.0.lock();
        logs.ended.push_back(log.number);
        if logs.ended.len() > MAX_ENDED_STREAMS
            && let Some(number) = logs.ended.pop_front()
            && let Some(old) = logs.by_number.remove(&number)
        {
            old.evicted.cancel();
        }
    }

    pub(super) fn remove(&self, log: &EventLog) {
        self.0.lock().by_number.remove(&log.number);
    }

    /// Returns the events after the one with this id, or `None` if its stream is not kept.
    pub(super) fn resume(&self, last_event_id: &str) -> Option<impl Stream<Item = Event> + use<>> {
        let (number, event) = last_event_id.split_once('-')?;
        let log = self.0.lock().by_number.get(&number.parse().ok()?)?.clone();
        Some(log.connect(event.parse::<u64>().ok()?.saturating_add(1)))
    }
}

impl EventLog {
    pub(super) fn id_of(&self, event: u64) -> String {
        format!("{}-{event}", self.number)
    }

    /// Appends an event. A client that is too far behind loses the oldest.
    pub(super) fn push(&self, message: Queued<String>) {
        self.state.send_modify(|state| {
            state.bytes += message.item.len();
            state.events.push_back(message);
            if state.events.len() > self.max_events {
                state.drop_oldest();
            }
        });
    }

    /// Returns the events from the number `next` on. Any earlier connection ends.
    pub(super) fn connect(self: Arc<Self>, next: u64) -> impl Stream<Item = Event> {
        let mut id = 0;
        self.state.send_modify(|state| {
            state.connections += 1;
            state.is_connected = true;
            id = state.connections;
        });
        let connection = Connection {
            changes: self.state.subscribe(),
            log: self,
            id,
            next,
        };
        stream::unfold(connection, async |mut connection| {
            Some((connection.next_event().await?, connection))
        })
    }

    /// Waits until whether a client is reading is as `is_connected` says.
    pub(super) async fn until_connected_is(&self, is_connected: bool) {
        let mut changes = self.state.subscribe();
        let is_reached = |state: &State| state.is_connected == is_connected;
        // This fails only once the sender is dropped, which `self` prevents.
        let _ = changes.wait_for(is_reached).await;
    }
}

impl State {
    fn drop_oldest(&mut self) {
        if let Some(event) = self.events.pop_front() {
            self.bytes -= event.item.len();
            self.first += 1;
        }
    }

    fn end(&self) -> u64 {
        self.first + self.events.len() as u64
    }
}

/// One HTTP response that reads a stream.
struct Connection {
    log: Arc<EventLog>,
    changes: watch::Receiver<State>,
    id: u64,
    next: u64,
}

impl Connection {
    async fn next_event(&mut self) -> Option<Event> {
        // The connection asks for more only once it has written what it had.
        self.log.state.send_if_modified(|state| {
            while state.bytes > MAX_SENT_BYTES && state.first < self.next {
                state.drop_oldest();
            }
            false
        });

        let has_news = |state: &State| {
            state.end() > self.next || state.has_ended || state.connections != self.id
        };
        let state = self.changes.wait_for(has_news).await.ok()?;
        if state.connections != self.id {
            return None;
        }
        let number = self.next.max(state.first);
        let message = state
            .events
            .get(usize::try_from(number - state.first).ok()?)?;
        self.next = number + 1;
        Some(
            Event::default()
                .id(self.log.id_of(number))
                .data(&message.item),
        )
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.log.state.send_modify(|state| {
            state.is_connected &= state.connections != self.id;
        });
    }
}
