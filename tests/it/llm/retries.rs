//! Which failed requests are retried, and after what delay.

use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use futures_util::{StreamExt as _, stream};
use tokio::time::Instant;
use toolnexus::llm::{Endpoint, ModelError, ModelHooks, Style};
use toolnexus::testing::ScriptedModel;
use toolnexus::{Client, Toolkit, json};

use super::helpers::client_of;
use super::provider::{
    Provider, RetryWithoutDelay, ScriptedResponse, delta_event, event, http_error, says_ok,
    streamed,
};
use crate::support::{assert_has, closed_port, skip_time, spawn, with_timeout};

/// Returns each kind of failure that may pass by itself, with a name for it.
fn transient_failures() -> Vec<(String, ScriptedResponse)> {
    let mut failures = Vec::new();
    for status in [408, 429, 500, 502, 503, 504, 529] {
        failures.push((format!("HTTP {status}"), http_error(status, "busy")));
    }

    let broken = ScriptedResponse {
        breaks: true,
        chunks: vec!["{".into()],
        ..says_ok()
    };
    failures.push(("a broken connection".to_owned(), broken));

    let overloaded = streamed([event(json!({
        "type": "error",
        "error": { "type": "overloaded_error", "message": "busy" },
    }))]);
    failures.push(("an overload in a stream".to_owned(), overloaded));
    failures
}

#[tokio::test]
async fn a_transient_failure_is_retried_twice_in_each_run() {
    for (case, failure) in transient_failures() {
        let mut script = vec![failure.clone(); 2];
        script.push(says_ok());
        script.extend(vec![failure; 3]);
        script.push(says_ok());
        let provider = Provider::start(script).await;

        let after_two_failures = provider.run(Style::Anthropic).await;
        assert_eq!(after_two_failures.expect(&case).text, "ok", "{case}");

        let after_three_failures = provider.run(Style::Anthropic).await;
        assert!(after_three_failures.is_err(), "{case}");
        assert_eq!(provider.bodies().len(), 6, "{case}");
    }
}

#[tokio::test]
async fn nothing_is_retried_once_text_has_reached_the_caller() {
    let text = delta_event(json!({ "content": "Half" }));
    let comment = ": wait\n\n".to_owned();
    let broken = ScriptedResponse {
        breaks: true,
        ..streamed([text, comment])
    };
    let provider = Provider::start([broken, says_ok()]).await;

    let result = provider.run(Style::OpenAi).await;

    assert!(result.is_err());
    assert_eq!(provider.bodies().len(), 1);
}

/// Records the delay that the client plans after each failure, and overrules it: any failure is
/// retried at once, until the fifth attempt has failed.
#[derive(Clone, Default)]
struct DelayRecorder(Arc<Mutex<Vec<Option<Duration>>>>);

impl DelayRecorder {
    fn planned_delays(&self) -> Vec<Option<Duration>> {
        self.0.lock().unwrap().clone()
    }
}

impl ModelHooks for DelayRecorder {
    fn retry(&self, _: &ModelError, attempt: u32, planned: Option<Duration>) -> Option<Duration> {
        self.0.lock().unwrap().push(planned);
        (attempt < 5).then_some(Duration::ZERO)
    }
}

#[tokio::test]
async fn a_hook_sees_the_delay_that_the_provider_asks_for_and_can_overrule_it() {
    let rate_limited = |header, value| ScriptedResponse {
        headers: vec![(header, value)],
        ..http_error(429, "later")
    };
    let provider = Provider::start([
        rate_limited("retry-after", "7"),
        rate_limited("retry-after-ms", "250"),
        rate_limited("retry-after", "Tue, 15 Nov 1994 08:12:31 GMT"),
        http_error(400, "bad"),
        says_ok(),
    ])
    .await;
    let recorder = DelayRecorder::default();
    let client = Client::with_provider(provider.endpoint(Style::OpenAi))
        .retries(9)
        .model_hooks(recorder.clone());

    let result = client.run("hi", &Toolkit::default()).await.unwrap();

    assert_eq!(result.text, "ok");
    assert_eq!(
        recorder.planned_delays(),
        [
            Some(Duration::from_secs(7)),
            Some(Duration::from_millis(250)),
            // The date is in the past.
            Some(Duration::ZERO),
            // Without the hook, the client would not have retried after HTTP 400.
            None,
        ]
    );
}

#[tokio::test]
async fn without_retry_after_the_delay_backs_off_exponentially() {
    let recorder = DelayRecorder::default();
    let client = Client::new(closed_port(), Style::OpenAi, "m")
        .retries(9)
        .model_hooks(recorder.clone());

    let error = client.run("hi", &Toolkit::default()).await.unwrap_err();

    assert_has(error, &["cannot connect"]);
    // Jitter takes up to half off each delay.
    let expected_ms = [250..=500, 500..=1000, 1000..=2000, 2000..=4000, 4000..=8000];
    let delays = recorder.planned_delays();
    assert_eq!(delays.len(), expected_ms.len());
    for (delay, range) in delays.into_iter().zip(expected_ms) {
        let delay_ms = delay.unwrap().as_millis();
        assert!(range.contains(&delay_ms), "{delay_ms} is not in {range:?}");
    }
}

/// A model that fails once for each of `delays`, asking for that delay if for any, and then answers.
fn failing_with(delays: impl IntoIterator<Item = Option<Duration>>) -> ScriptedModel {
    let mut model = ScriptedModel::new();
    for delay in delays {
        model = model.fail(ModelError::transient("busy", delay));
    }
    model.text("first")
}

/// Records when each attempt fails, and leaves the loop's plan as it is.
#[derive(Clone, Default)]
struct FailureTimes(Arc<Mutex<Vec<Instant>>>);

impl ModelHooks for FailureTimes {
    fn retry(&self, _: &ModelError, _: u32, planned: Option<Duration>) -> Option<Duration> {
        self.0.lock().unwrap().push(Instant::now());
        planned
    }
}

#[tokio::test(start_paused = true)]
async fn the_wait_doubles_from_half_a_second_to_32_seconds_less_up_to_half_at_random() {
    let times = FailureTimes::default();
    let client = client_of(&failing_with([None; 41]))
        .retries(41)
        .model_hooks(times.clone());

    client.run("hi", &Toolkit::default()).await.unwrap();

    let times = times.0.lock().unwrap();
    let waits: Vec<_> = times
        .windows(2)
        .map(|pair| (pair[1] - pair[0]).as_millis())
        .collect();
    let longest = [500, 1000, 2000, 4000, 8000, 16_000]
        .into_iter()
        .chain([32_000; 34]);
    for (wait, longest) in waits.iter().zip(longest) {
        assert!((longest / 2..=longest).contains(wait), "{waits:?}");
    }
    assert!(waits[6..].iter().any(|wait| *wait != waits[6]), "{waits:?}");
}

#[tokio::test(start_paused = true)]
async fn the_delay_that_a_provider_asks_for_is_waited_in_full() {
    let delay = Duration::from_secs(90);
    let client = client_of(&failing_with([Some(delay)]));
    let start = Instant::now();

    client.run("hi", &Toolkit::default()).await.unwrap();

    assert_eq!(start.elapsed(), delay);
}

#[tokio::test(start_paused = true)]
async fn a_fallback_is_asked_once_the_retries_are_used_up_or_would_wait_over_two_seconds() {
    for (delays_ms, expected) in [
        (vec![2000, 2000], "first"),
        (vec![2000, 2000, 2000], "second"),
        (vec![2001], "second"),
    ] {
        let first = failing_with(delays_ms.iter().map(|ms| Some(Duration::from_millis(*ms))));
        let second = ScriptedModel::new().text("second");
        let client = client_of(&first).fallback(client_of(&second));

        let result = client.run("hi", &Toolkit::default()).await.unwrap();

        assert_eq!(result.text, expected, "{delays_ms:?}");
    }
}

#[tokio::test]
async fn a_provider_that_stays_silent_is_asked_again() {
    let requests = Arc::new(AtomicUsize::new(0));
    let silent_at_first = async move || {
        if requests.fetch_add(1, Ordering::Relaxed) == 0 {
            skip_time(Duration::from_secs(601)).await;
            std::future::pending::<()>().await;
        }
        axum::Json(json!({ "choices": [{ "message": { "content": "ok" } }] }))
    };
    let url = spawn(axum::Router::new().fallback(silent_at_first)).await;
    let client = Client::new(url, Style::OpenAi, "m").model_hooks(RetryWithoutDelay);

    let result = client.run("hi", &Toolkit::default()).await;

    assert_eq!(result.unwrap().text, "ok");
}

#[tokio::test]
async fn the_idle_timeout_also_holds_within_a_stream() {
    let stalling = async || {
        let text = Ok::<_, Infallible>(delta_event(json!({ "content": "Half" })));
        let body = Body::from_stream(stream::iter([text]).chain(stream::pending()));
        ([("content-type", "text/event-stream")], body)
    };
    let url = spawn(axum::Router::new().fallback(stalling)).await;
    let endpoint = Endpoint::at(url, "m").idle_timeout(Duration::from_millis(200));
    let client = Client::with_provider(endpoint).retries(0);

    let result = with_timeout(client.run("hi", &Toolkit::default())).await;

    assert_has(result.unwrap_err(), &["sent nothing for 200ms"]);
}
