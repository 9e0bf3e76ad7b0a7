//! Delivers the value of a signal to its task.

use std::sync::Arc;

use serde_json::Value;

use super::{Refusal, Runtime};
use crate::auth::Scope;
use crate::support::clock::Clock;
use crate::support::ids::fingerprint;
use crate::tasks::model::{Change, TaskRecord};
use crate::tool::journal::{Arrival, Fact, Listener};

/// The start of a signal's path, which is `{SIGNAL_PATH}/{task id}/{token}`.
pub(crate) const SIGNAL_PATH: &str = "/toolnexus/signals";
/// How many values are kept for one signal. One is not enough, because only the waiting code can
/// tell for sure whether a value has the right type.
const MAX_VALUES: usize = 4;
/// The length of the hashes by which tokens are compared, which is a whole SHA-256.
const TOKEN_HASH_BYTES: usize = 32;

/// How the sender of a value identifies the signal.
pub(crate) enum SignalName {
    /// By the token in the signal's URL.
    Token(String),
    /// By name, which only the program's own code can do. The value goes to every signal of that
    /// name, including one that is not declared yet.
    Name(String),
}

impl Runtime {
    /// Returns the URL of a signal, or `None` if the app's own URL is not known.
    pub(super) fn signal_url(&self, task_id: &str, token: &str) -> Option<String> {
        let base_url = self.base_url.get()?;
        Some(format!("{base_url}{SIGNAL_PATH}/{task_id}/{token}"))
    }

    /// Returns the scope of the task `id`.
    pub(crate) async fn locate(&self, id: &str) -> Result<Scope, Refusal> {
        let timers = self.store.timers().ok_or(Refusal::Unsupported)?;
        timers
            .scope_of(id)
            .await?
            .ok_or_else(|| Refusal::NotFound(id.to_owned()))
    }

    /// Records a value for a signal of the task `id`, and wakes the task if it waits for that
    /// signal.
    pub(crate) async fn signal(
        self: &Arc<Self>,
        id: &str,
        signal: SignalName,
        value: Value,
    ) -> Result<(), Refusal> {
        let scope = self.locate(id).await?;
        let value = Arc::new(value);
        let clock = self.clock.clone();
        let plan = move |record: &TaskRecord| plan_signal(record, &signal, &value, &clock);
        self.change_and_run(scope, id, plan).await?;
        Ok(())
    }
}

impl SignalName {
    fn matches(&self, listener: &Listener) -> bool {
        match self {
            Self::Token(token) => is_same_secret(token, &listener.token),
            Self::Name(name) => *name == listener.name,
        }
    }
}

/// Returns the changes that deliver `value`, or none if it is accepted but not kept.
fn plan_signal(
    record: &TaskRecord,
    signal: &SignalName,
    value: &Arc<Value>,
    clock: &Clock,
) -> Result<Vec<Change>, Refusal> {
    let declared = record.signals.declared.iter();
    let listeners: Vec<_> = declared
        .filter(|listener| signal.matches(listener))
        .collect();
    let (name, token) = match signal {
        SignalName::Name(name) => (name.clone(), None),
        SignalName::Token(_) => match listeners.first() {
            Some(listener) => (listener.name.clone(), Some(listener.token.clone())),
            None => return Err(Refusal::NotFound(record.task().id.clone())),
        },
    };
    for listener in listeners {
        check_value(listener, value)?;
    }

    let state = record.task().state();
    let received = record.signals.count_received(&name, token.as_deref());
    // A sender that retries must not get an error because its first attempt ended the task.
    let is_repeat = received > 0;
    if state.is_final() && !is_repeat {
        return Err(Refusal::WrongState(state));
    }
    if state.is_final() || received >= MAX_VALUES {
        return Ok(Vec::new());
    }

    let arrival = Arrival {
        name,
        token,
        value: value.clone(),
        at: clock.now(),
    };
    let is_awaited = record.waits().is_some_and(|waits| {
        let mut awaited = waits.signals.iter();
        awaited.any(|awaited| arrival.is_for(&awaited.name, &awaited.token))
    });
    let mut changes = vec![Change::root_entry(Fact::Signalled(arrival), clock.now())];
    if is_awaited {
        changes.extend([Change::Woken, Change::working()]);
    }
    Ok(changes)
}

/// Compares two tokens by their hashes, so that the time taken reveals nothing about the token.
fn is_same_secret(given: &str, known: &str) -> bool {
    let hash = |text: &str| fingerprint(&[text.as_bytes()], TOKEN_HASH_BYTES);
    hash(given) == hash(known)
}

/// Checks a value against the schema that the signal was declared with.
#[cfg(feature = "validate")]
fn check_value(listener: &Listener, value: &Value) -> Result<(), Refusal> {
    crate::tool::validation::check_value(&listener.schema, value).map_err(|cause| {
        Refusal::Invalid(format!(
            "the signal {} cannot take this: {cause}",
            crate::support::messages::quoted(&listener.name)
        ))
    })
}

/// Accepts any value, for lack of a validator. The waiting code discards one that does not parse.
#[cfg(not(feature = "validate"))]
fn check_value(_: &Listener, _: &Value) -> Result<(), Refusal> {
    Ok(())
}
