//! A record of who called what, of who approved it, and of who was refused.
//!
//! An event goes to a sink, which is the log or a callback, as a part of the call. If the app has a
//! database, the event is also queued for a `Recorder`, so that no call waits for the database.

mod event;
#[cfg(feature = "console")]
mod recent;
mod recorder;
mod store;

use std::sync::Arc;
use std::time::Duration;

pub use event::AuditEvent;
#[cfg(feature = "console")]
pub(crate) use recent::RecentAudit;
pub(crate) use recorder::Recorder;
pub use store::{AuditQuery, AuditRecord, AuditStore};

use crate::support::error::catch_panic;
use crate::support::json::to_json;

const DEFAULT_RETENTION: Duration = Duration::from_secs(90 * 24 * 60 * 60);

/// Where an app sends its [`AuditEvent`]s. Set it with [`App::audit`](crate::App::audit).
///
/// The default is [`Audit::log`] if the app authenticates its callers, and [`Audit::off`]
/// otherwise. Unless the audit is off, an app whose store is a database also keeps the events
/// there, for the [`retention`](Self::retention).
///
/// ```
/// use toolnexus::{App, Audit};
///
/// let audit = Audit::to(|event| {
///     eprintln!("{:?} {} {}", event.caller, event.tool, event.outcome);
/// });
/// let app = App::default().audit(audit);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Audit {
    sink: Sink,
    has_arguments: bool,
    /// Whether the calls of the anonymous caller are left out.
    skips_anonymous: bool,
    retention: Duration,
    recorder: Option<Arc<Recorder>>,
}

#[derive(Clone)]
enum Sink {
    Off,
    /// The log, which this function writes a line of.
    Log(WriteLine),
    Callback(Arc<dyn Fn(&AuditEvent<'_>) + Send + Sync>),
}

/// Writes an event as a line of the log.
pub(crate) type WriteLine = fn(&AuditEvent<'_>);

impl Audit {
    fn with_sink(sink: Sink) -> Self {
        Self {
            sink,
            has_arguments: false,
            skips_anonymous: false,
            retention: DEFAULT_RETENTION,
            recorder: None,
        }
    }

    /// Logs each event as JSON, at the level `info` and under the target `toolnexus::audit`.
    ///
    /// The log of a [`serve!`](crate::serve!) program has these lines whatever `RUST_LOG` says.
    pub fn log() -> Self {
        Self::with_sink(Sink::Log(|event| {
            tracing::info!(target: "toolnexus::audit", "audit {}", to_json(event));
        }))
    }

    /// Passes each event to `callback`.
    ///
    /// The callback runs as a part of the call, so it must not block. A panic in it is caught.
    pub fn to(callback: impl Fn(&AuditEvent<'_>) + Send + Sync + 'static) -> Self {
        Self::with_sink(Sink::Callback(Arc::new(callback)))
    }

    /// Turns the audit off.
    pub fn off() -> Self {
        Self::with_sink(Sink::Off)
    }

    /// Includes each call's arguments in its event. They are left out by default, since they may be
    /// private.
    pub fn with_arguments(self) -> Self {
        Self {
            has_arguments: true,
            ..self
        }
    }

    /// Sets how long a database keeps each event. The default is 90 days, and zero keeps the events
    /// out of the database.
    pub fn retention(self, retention: Duration) -> Self {
        Self { retention, ..self }
    }

    /// The audit of an app that has no authentication yet. It logs nothing until a reload turns
    /// authentication on.
    pub(crate) fn once_authenticated() -> Self {
        Self {
            skips_anonymous: true,
            ..Self::log()
        }
    }

    /// Has `write_line` write the events, if they go to the log.
    pub(crate) fn logged_by(mut self, write_line: WriteLine) -> Self {
        if let Sink::Log(write) = &mut self.sink {
            *write = write_line;
        }
        self
    }

    /// Keeps the events in `store` too, unless the audit is off or has no retention. The caller
    /// must start the returned recorder.
    pub(crate) fn record_in(&mut self, store: Arc<dyn AuditStore>) -> Option<Arc<Recorder>> {
        if self.is_on() && !self.retention.is_zero() {
            self.recorder = Some(Arc::new(Recorder::new(store, self.retention)));
        }
        self.recorder.clone()
    }

    pub(super) fn is_on(&self) -> bool {
        !matches!(self.sink, Sink::Off)
    }

    pub(super) fn shows_arguments(&self) -> bool {
        self.has_arguments
    }

    pub(super) fn emit(&self, event: &AuditEvent<'_>) {
        if self.skips_anonymous && event.caller.is_none() && event.kind != AuditEvent::SIGN_IN {
            return;
        }

        if let Some(recorder) = &self.recorder {
            recorder.queue(event);
        }
        match &self.sink {
            Sink::Off => {}
            Sink::Log(write_line) => write_line(event),
            Sink::Callback(callback) => {
                catch_panic("the audit", || callback(event));
            }
        }
    }
}

impl std::fmt::Debug for Audit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Audit")
            .field("has_arguments", &self.has_arguments)
            .finish_non_exhaustive()
    }
}
