//! Signals: events from outside that a task waits for.

use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt as _;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::arguments::decode;
use super::journal::{
    AwaitedSignal, Carrier, Fact, Journal, Listener, Recorded, State, TaskNeed, Waits,
};
use super::{Context, ErrorKind, ToolError};
use crate::support::messages::quoted;
use crate::support::schema;

/// The length of the secret token in a signal's URL.
const TOKEN_BYTES: usize = 16;

impl Context {
    /// Declares a signal: an event from outside, whose value is a `T`. Send its
    /// [`url`](Signal::url) to whoever will report the event, and then await the signal.
    ///
    /// Within one call, the same name is the same signal, which has one value. The first value
    /// counts, even if it arrives before the wait, and later ones are ignored.
    /// [`Service::signal`](crate::Service::signal) sends a value by name.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use toolnexus::{Context, ToolError};
    /// # async fn order(_: &str) -> Result<(), ToolError> { Ok(()) }
    /// async fn buy(cx: Context) -> Result<String, ToolError> {
    ///     let shipped = cx.signal::<String>("shipped");
    ///     let url = shipped.url()?;
    ///     cx.step("order", |_| order(&url)).await?;
    ///     shipped.within(Duration::from_secs(7 * 86_400)).await
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// Awaiting the signal fails with [`Expired`](ErrorKind::Expired) once the time given to
    /// [`within`](Signal::within) has passed. It also fails if the call cannot become a task, if
    /// the task's store has no timers, and within the body of a step.
    pub fn signal<T: DeserializeOwned + JsonSchema>(&self, name: impl Into<String>) -> Signal<T> {
        let journal = self.journal.clone();
        let name = name.into();
        let token = journal.derive(&format!("signal:{name}"), TOKEN_BYTES);

        if let Some(task) = journal.log().task()
            && journal.listener(&token).is_none()
        {
            let url = task.signal_url(&token);
            let listener = Listener {
                name: name.clone(),
                token: token.clone(),
                url,
                schema: schema::exact_of::<T>(),
            };
            journal.append(Fact::Listening(listener));
        }

        Signal {
            journal,
            name,
            token,
            time_limit: None,
            parse: |value| decode(value, ""),
            running: None,
        }
    }
}

/// An event from outside, from [`Context::signal`]. Awaiting it returns its value.
///
/// The wait fails with [`Expired`](ErrorKind::Expired) once the time given to
/// [`within`](Self::within) has passed. It also fails where no signal could arrive, because the
/// call is not a task and no server can make it one.
#[must_use = "a signal is waited for only when it is awaited"]
pub struct Signal<T> {
    journal: Journal,
    name: String,
    token: String,
    time_limit: Option<Duration>,
    parse: fn(&Value) -> Result<T, String>,
    running: Option<BoxFuture<'static, Result<Value, ToolError>>>,
}

impl<T> Signal<T> {
    /// Returns the URL that accepts the signal's value as the JSON body of a POST.
    ///
    /// The URL cannot be guessed, needs no other credential, and is the same on every run. Send it
    /// out from within a step, because the signal has been stored by the time that a step's body
    /// runs.
    ///
    /// # Errors
    ///
    /// Fails if the call cannot become a task, if the task's store has no timers, or if the server
    /// does not know its own address because it has neither a listener of its own nor a public URL.
    ///
    /// A call that has yet to become a task gets a "pending" error. Pass it on with `?`, and the
    /// call is replayed as a task.
    pub fn url(&self) -> Result<String, ToolError> {
        check_can_arrive(&self.journal, &self.name)?;
        let Some(task) = self.journal.log().task() else {
            // The server turns the call into a task, and the replay gets the URL.
            return Err(self.journal.open(&Waits::for_task(TaskNeed::Any)).into());
        };

        let listener = self.journal.listener(&self.token);
        if let Some(recorded) = listener.and_then(|listener| listener.url) {
            return Ok(recorded);
        }
        task.signal_url(&self.token).ok_or_else(|| {
            ToolError::new(format!(
                "the signal {} has no URL, since the server does not know its address; set \
                 `toolnexus.publicUrl` or `App::public_url`",
                quoted(&self.name)
            ))
        })
    }

    /// Sets a time limit, counted from when the wait first began. By default there is none.
    pub fn within(self, time: Duration) -> Self {
        Self {
            time_limit: Some(time),
            ..self
        }
    }
}

/// Fails if nothing could deliver the signal `name` to this call.
fn check_can_arrive(journal: &Journal, name: &str) -> Result<(), ToolError> {
    if matches!(journal.log().carrier(), Carrier::Caller) {
        return Err(ToolError::new(format!(
            "the signal {} cannot arrive, since this call is no task; call the tool through a \
             server, or in a test through `testing::Simulation`",
            quoted(name)
        )));
    }
    journal.check_timers("deliver a signal")
}

impl<T: 'static> Future for Signal<T> {
    type Output = Result<T, ToolError>;

    fn poll(mut self: Pin<&mut Self>, task: &mut std::task::Context<'_>) -> Poll<Self::Output> {
        let this = &mut *self;
        let parse = this.parse;
        let running = this.running.get_or_insert_with(|| {
            let signal = AwaitedSignal {
                name: this.name.clone(),
                token: this.token.clone(),
            };
            let check = move |value: &Value| parse(value).map(drop);
            Box::pin(receive(
                this.journal.clone(),
                signal,
                this.time_limit,
                check,
            ))
        });

        let value = std::task::ready!(running.poll_unpin(task))?;
        Poll::Ready(parse(&value).map_err(|cause| {
            let what = format!("the signal {}", quoted(&this.name));
            this.journal.fail_unparsable(&what, &cause)
        }))
    }
}

/// Waits for the first value of `signal` that passes `check`, and records how the wait has ended.
async fn receive(
    journal: Journal,
    signal: AwaitedSignal,
    time_limit: Option<Duration>,
    check: impl Fn(&Value) -> Result<(), String>,
) -> Result<Value, ToolError> {
    let AwaitedSignal { name, token } = &signal;
    journal.check_outside_step()?;
    check_can_arrive(&journal, name)?;

    let key = journal.next_key(format!("signal:{name}"));
    if let State::Ended(position, result) = journal.reach(&key) {
        return journal.replay(position, &result).await;
    }

    let deadline = time_limit.map(|time| journal.start_timer(&key, time, None));
    let clock = journal.log().clock();
    let mut has_expired = deadline.is_some_and(|deadline| deadline <= clock.now());
    loop {
        if let Some(arrival) = journal.arrival(name, token)
            && deadline.is_none_or(|deadline| arrival.at <= deadline)
        {
            if let Err(cause) = check(&arrival.value) {
                discard(&journal, &signal, &cause);
                continue;
            }
            let value = Recorded::Value((*arrival.value).clone());
            return journal.end_wait(&key, arrival.at, value).await;
        }

        // A value that has arrived after the deadline also shows that the deadline has passed.
        if let Some(deadline) = deadline
            && (has_expired || journal.arrival(name, token).is_some())
        {
            let message = format!("the wait for the signal {} has expired", quoted(name));
            let error = Recorded::from(&ToolError::of(ErrorKind::Expired, message));
            return journal.end_wait(&key, deadline, error).await;
        }

        let waits = Waits {
            signals: vec![signal.clone()],
            timer: deadline,
            ..Waits::default()
        };
        let arrival_or_deadline = async {
            tokio::select! {
                () = journal.arrived(name, token) => {}
                () = clock.sleep_until_or_forever(deadline) => has_expired = true,
            }
        };
        journal.wait(waits, arrival_or_deadline).await?;
    }
}

/// Discards the first value of `signal`, which does not fit, so that the next one counts.
fn discard(journal: &Journal, signal: &AwaitedSignal, cause: &str) {
    tracing::warn!(
        "a value of the signal {} is discarded: {cause}",
        quoted(&signal.name)
    );
    journal.append(Fact::Discarded {
        name: signal.name.clone(),
        token: signal.token.clone(),
    });
}

impl<T> std::fmt::Debug for Signal<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Signal")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
