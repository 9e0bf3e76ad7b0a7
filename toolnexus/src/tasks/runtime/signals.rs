//! Delivers the value of a signal to its task.

use std::sync::Arc;

use serde_json::Value;

use super::{Refusal, Runtime};
use crate::auth::Scope;
use crate::tasks::model::{Change, TaskRecord};
use crate::tool::journal::{Arrival, Fact, Listener};

/// The path of a signal is this, the id of its task, a slash and its token.
pub(crate) const SIGNAL_PATH: &str = "/toolnexus/signals";
/// Values that are kept for one signal. Only the waiting code can tell for sure that the first is
/// of its type.
const MAX_VALUES: usize = 4;

/// How the sender of a signal names it.
pub(crate) enum SignalName {
    /// By its URL.
    Token(String),
    /// From the program's own code. It goes to every signal of that name, also one that is not
    /// declared yet.
    Name(String),
}

impl Runtime {
    pub(super) fn signal_url(&self, task_id: &str, token: &str) -> Option<String> {
        Some(format!(
            "{}{SIGNAL_PATH}/{task_id}/{token}",
            self.base_url.get()?
        ))
    }

    /// The scope of the task with this id.
    pub(crate) async fn locate(&self, id: &str) -> Result<Scope, Refusal> {
        let timers = self.store.timers().ok_or(Refusal::Unsupported)?;
        timers
            .scope_of(id)
            .await?
            .ok_or_else(|| Refusal::NotFound(id.to_owned()))
    }

    /// Gives a signal a value.
    pub(crate) async fn signal(
        self: &Arc<Self>,
        id: &str,
        signal: SignalName,
        value: Value,
    ) -> Result<(), Refusal> {
        let scope = self.locate(id).await?;
        let value = Arc::new(value);
        let clock = self.clock.clone();
        let plan = move |record: &TaskRecord| {
            let is_meant = |listener: &&Listener| match &signal {
                SignalName::Token(token) => is_same_secret(token, &listener.token),
                SignalName::Name(name) => *name == listener.name,
            };
            let meant: Vec<_> = record.signals.declared.iter().filter(is_meant).collect();
            let (name, token) = match (&signal, meant.first()) {
                (SignalName::Name(name), _) => (name.clone(), None),
                (SignalName::Token(_), Some(listener)) => {
                    (listener.name.clone(), Some(listener.token.clone()))
                }
                (SignalName::Token(_), None) => {
                    return Err(Refusal::NotFound(record.task().id.clone()));
                }
            };
            for listener in meant {
                check_value(listener, &value)?;
            }
            let earlier = record.signals.count_received(&name, token.as_deref());
            match record.task().state() {
                state if state.is_final() && earlier == 0 => {
                    return Err(Refusal::WrongState(state));
                }
                state if state.is_final() || earlier >= MAX_VALUES => return Ok(Vec::new()),
                _ => {}
            }
            let arrival = Arrival {
                name,
                token,
                value: value.clone(),
                at: clock.now(),
            };
            let awaited = record.waits().map_or(&[][..], |waits| &waits.signals);
            let is_awaited = awaited
                .iter()
                .any(|awaited| arrival.is_for(&awaited.name, &awaited.token));
            let mut changes = vec![Change::root_entry(Fact::Signalled(arrival))];
            if is_awaited {
                changes.extend([Change::Woken, Change::working()]);
            }
            Ok(changes)
        };
        self.change_and_run(scope, id, plan).await.map(drop)
    }
}

/// Compares hashes, so that the time it takes says nothing about the token.
fn is_same_secret(given: &str, known: &str) -> bool {
    let hash = |text: &str| crate::support::ids::fingerprint(&[text.as_bytes()], 32);
    hash(given) == hash(known)
}

#[cfg(feature = "validate")]
fn check_value(listener: &Listener, value: &Value) -> Result<(), Refusal> {
    crate::tool::validation::check_value(&listener.schema, value).map_err(|cause| {
        Refusal::Invalid(format!(
            "the signal {} cannot take this: {cause}",
            crate::support::messages::quoted(&listener.name)
        ))
    })
}

/// Any value is taken, and the waiting code discards one that does not parse.
#[cfg(not(feature = "validate"))]
fn check_value(_: &Listener, _: &Value) -> Result<(), Refusal> {
    Ok(())
}
