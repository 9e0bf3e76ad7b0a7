//! Which failed requests are retried, and after what delay.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use toolnexus::llm::{ModelError, ModelHooks, Style};
use toolnexus::{Client, Toolkit, json};

use super::provider::{
    Provider, ScriptedResponse, delta_event, event, http_error, says_ok, streamed,
};
use crate::support::{assert_has, closed_port};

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
