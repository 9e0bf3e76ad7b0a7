//! Events from outside that a task waits for.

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

impl Context {
    /// Declares an event from outside, whose value is a `T`. Hand out its [`url`](Signal::url), and
    /// then await it.
    ///
    /// Within one call, the same name is the same signal, which has one value. The first value
    /// counts, also if it arrives before the wait, and later ones are ignored.
    /// [`Service::signal`](crate::Service::signal) sends one by name.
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
    pub fn signal<T: DeserializeOwned + JsonSchema>(&self, name: impl Into<String>) -> Signal<T> {
        let journal = self.journal.clone();
        let name = name.into();
        let token = journal.derive(&format!("signal:{name}"), 16);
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
            time: None,
            read: |value| decode(value, ""),
            running: None,
        }
    }
}

/// An event from outside, from [`Context::signal`]. Awaiting it gives its value.
///
/// The wait fails with the kind [`Expired`](ErrorKind::Expired) once the time given to
/// [`within`](Self::within) has passed. It also fails where no signal could arrive, because the
/// call is no task and no server can make it one.
#[must_use = "a signal is waited for only when it is awaited"]
pub struct Signal<T> {
    journal: Journal,
    name: String,
    token: String,
    time: Option<Duration>,
    read: fn(&Value) -> Result<T, String>,
    running: Option<BoxFuture<'static, Result<Value, ToolError>>>,
}

impl<T> Signal<T> {
    /// An address that takes the value as the JSON body of a POST. It cannot be guessed, needs no
    /// other credential, and is the same on every run. Hand it out in a step, by when it has been
    /// stored.
    ///
    /// # Errors
    ///
    /// If the call is no task, or if the server does not know its own address because it has
    /// neither a listener of its own nor a public URL.
    pub fn url(&self) -> Result<String, ToolError> {
        check_task(&self.journal, &self.name)?;
        let Some(task) = self.journal.log().task() else {
            return Err(self.journal.open(&Waits::for_task(TaskNeed::Any)).into());
        };
        let recorded = self
            .journal
            .listener(&self.token)
            .and_then(|listener| listener.url);
        recorded.or_else(|| task.signal_url(&self.token)).ok_or_else(|| {
            ToolError::new(format!(
                "the signal {} has no URL, since the server does not know its address; set `toolnexus.publicUrl` \
                 or `App::public_url`",
                quoted(&self.name)
            ))
        })
    }

    /// Gives up once `time` has passed since the wait first began.
    pub fn within(self, time: Duration) -> Self {
        Self {
            time: Some(time),
            ..self
        }
    }
}

fn check_task(journal: &Journal, name: &str) -> Result<(), ToolError> {
    if matches!(journal.log().carrier(), Carrier::Caller) {
        return Err(ToolError::new(format!(
            "the signal {} cannot arrive, since this call is no task; call the tool through a server, or in a test \
             through `testing::Simulation`",
            quoted(name)
        )));
    }
    journal.check_timers("deliver a signal")
}

impl<T: 'static> Future for Signal<T> {
    type Output = Result<T, ToolError>;

    fn poll(mut self: Pin<&mut Self>, task: &mut std::task::Context<'_>) -> Poll<Self::Output> {
        let Self {
            journal,
            name,
            token,
            time,
            read,
            running,
        } = &mut *self;
        let read = *read;
        let start = || -> BoxFuture<'static, _> {
            let signal = AwaitedSignal {
                name: name.clone(),
                token: token.clone(),
            };
            Box::pin(receive(journal.clone(), signal, *time, move |value| {
                read(value).map(drop)
            }))
        };
        let value = std::task::ready!(running.get_or_insert_with(start).poll_unpin(task))?;
        Poll::Ready(
            read(&value).map_err(|cause| {
                journal.unreadable(&format!("the signal {}", quoted(name)), &cause)
            }),
        )
    }
}

async fn receive(
    journal: Journal,
    signal: AwaitedSignal,
    time: Option<Duration>,
    check: impl Fn(&Value) -> Result<(), String>,
) -> Result<Value, ToolError> {
    let AwaitedSignal { name, token } = &signal;
    journal.check_outside_step()?;
    check_task(&journal, name)?;
    let key = journal.next_key(format!("signal:{name}"));
    if let State::Ended(position, result) = journal.reach(&key) {
        return journal.replay(position, &result).await;
    }
    let deadline = time.map(|time| journal.start_timer(&key, time, None));
    let clock = journal.log().clock();
    let mut has_expired = deadline.is_some_and(|deadline| deadline <= clock.now());
    loop {
        let arrival = journal.arrival(name, token);
        if let Some(arrival) =
            arrival.filter(|arrival| deadline.is_none_or(|deadline| arrival.at <= deadline))
        {
            match check(&arrival.value) {
                Ok(()) => {
                    return journal
                        .end_wait(&key, arrival.at, Recorded::Value((*arrival.value).clone()))
                        .await;
                }
                Err(cause) => {
                    tracing::warn!(
                        "a value of the signal {} is discarded: {cause}",
                        quoted(name)
                    );
                    journal.append(Fact::Discarded {
                        name: name.clone(),
                        token: token.clone(),
                    });
                    continue;
                }
            }
        }
        if let Some(deadline) =
            deadline.filter(|_| has_expired || journal.arrival(name, token).is_some())
        {
            let error = ToolError::of(
                ErrorKind::Expired,
                format!("the wait for the signal {} has expired", quoted(name)),
            );
            return journal
                .end_wait(&key, deadline, Recorded::from(&error))
                .await;
        }
        let over = async {
            tokio::select! {
                () = journal.arrived(name, token) => {}
                () = clock.sleep_until_any(deadline) => has_expired = true,
            }
        };
        journal
            .wait(
                Waits {
                    signals: vec![signal.clone()],
                    timer: deadline,
                    ..Waits::default()
                },
                over,
            )
            .await?;
    }
}

impl<T> std::fmt::Debug for Signal<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Signal")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
