//! Providers that fail, and what is tried again.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use toolnexus::llm::{Failure, ModelError, ModelHooks, Style};
use toolnexus::{Client, Toolkit, json};

use super::provider::{Provider, Reply, delta, done, ok, streamed, whole};
use crate::support::{assert_has, closed_port};

fn refusal(status: u16, message: &str) -> Reply {
    Reply {
        status,
        ..whole(json!({ "error": { "message": message } }))
    }
}

#[tokio::test]
async fn an_error_under_200_or_a_stream_that_stops_is_never_an_empty_success() {
    let error = json!({ "message": "no credit" });
    for (style, reply, cause) in [
        (Style::OpenAi, whole(json!({ "error": error })), "no credit"),
        (
            Style::OpenAi,
            streamed([json!({ "error": error }), done()]),
            "no credit",
        ),
        (
            Style::OpenAi,
            streamed([json!("event: error\ndata: no credit\n\n")]),
            "no credit",
        ),
        (Style::OpenAi, whole(json!({ "choices": [] })), "no message"),
        (Style::OpenAi, streamed([done()]), "no message"),
        (
            Style::OpenAi,
            whole(
                json!({ "choices": [{ "message": { "content": "Ha" }, "finish_reason": "content_filter" }] }),
            ),
            "withheld",
        ),
        (
            Style::Anthropic,
            whole(
                json!({ "content": [{ "type": "tool_use", "name": "add" }], "stop_reason": "refusal" }),
            ),
            "withheld",
        ),
        (
            Style::Responses,
            whole(json!({ "output": [], "incomplete_details": { "reason": "content_filter" } })),
            "withheld",
        ),
        (
            Style::OpenAi,
            streamed([delta(json!({ "content": "Half" }))]),
            "stopped before",
        ),
        (
            Style::OpenAi,
            Reply {
                chunks: vec!["<html>".into()],
                ..ok()
            },
            "not JSON",
        ),
        (
            Style::Anthropic,
            streamed([json!({ "type": "error", "error": error })]),
            "no credit",
        ),
        (
            Style::Anthropic,
            streamed([json!({ "type": "message_start", "message": {} })]),
            "stopped before",
        ),
        (
            Style::Responses,
            streamed([json!({ "type": "response.failed", "response": { "error": error } })]),
            "no credit",
        ),
        (
            Style::Responses,
            streamed([json!({ "type": "response.output_text.delta", "delta": "Half" })]),
            "stopped before",
        ),
    ] {
        assert_has(
            Provider::start(vec![reply; 3])
                .await
                .run(style)
                .await
                .unwrap_err(),
            &["the model `Some/Model:1` failed", cause],
        );
    }
}

#[tokio::test]
async fn any_one_proper_end_is_enough() {
    let text = delta(json!({ "content": "ok" }));
    for reply in [
        streamed([text.clone(), done()]),
        streamed([text, json!({ "choices": [{ "finish_reason": "stop" }] })]),
    ] {
        assert_eq!(
            Provider::start([reply])
                .await
                .run(Style::OpenAi)
                .await
                .unwrap()
                .text,
            "ok"
        );
    }
}

#[tokio::test]
async fn a_failure_that_may_pass_is_tried_twice_more() {
    let overloaded = streamed([
        json!({ "type": "error", "error": { "type": "overloaded_error", "message": "busy" } }),
    ]);
    let broken = Reply {
        breaks: true,
        chunks: vec!["{".into()],
        ..ok()
    };
    for failure in [408, 429, 500, 502, 503, 504, 529]
        .map(|status| refusal(status, "busy"))
        .into_iter()
        .chain([broken, overloaded])
    {
        let provider = Provider::start(
            [
                vec![failure.clone(); 2],
                vec![ok()],
                vec![failure; 3],
                vec![ok()],
            ]
            .concat(),
        )
        .await;
        assert_eq!(provider.run(Style::Anthropic).await.unwrap().text, "ok");
        assert!(provider.run(Style::Anthropic).await.is_err());
        assert_eq!(provider.bodies().len(), 6);
    }
}

#[tokio::test]
async fn nothing_is_tried_again_once_text_has_reached_the_caller() {
    let provider = Provider::start([
        Reply {
            breaks: true,
            ..streamed([delta(json!({ "content": "Half" })), json!(": wait\n\n")])
        },
        ok(),
    ])
    .await;
    assert!(provider.run(Style::OpenAi).await.is_err());
    assert_eq!(provider.bodies().len(), 1);
}

#[tokio::test]
async fn a_refusal_fails_at_once_with_the_providers_words_and_without_the_key() {
    for status in [400, 401, 402, 403] {
        let provider =
            Provider::start([refusal(status, "the key sk-hunter2 is no good"), ok()]).await;
        let error = Client::with_provider(provider.endpoint(Style::OpenAi).api_key("sk-hunter2"))
            .run("hi", &Toolkit::default())
            .await
            .unwrap_err();
        assert_has(
            &error,
            &[&format!("HTTP {status}"), ": the key *** is no good"],
        );
        assert!(matches!(error.failure(), Failure::Model(error) if error.status() == Some(status)));
        assert_eq!((provider.bodies().len(), error.messages().len()), (1, 1));
    }
}

/// Notes each planned wait, and tries again at once, whatever the failure, up to the fifth.
#[derive(Clone, Default)]
struct Stubborn(Arc<Mutex<Vec<Option<Duration>>>>);

impl ModelHooks for Stubborn {
    fn retry(&self, _: &ModelError, attempt: u32, planned: Option<Duration>) -> Option<Duration> {
        self.0.lock().unwrap().push(planned);
        (attempt < 5).then_some(Duration::ZERO)
    }
}

#[tokio::test]
async fn waits_follow_retry_after_or_back_off_and_a_hook_has_the_last_word() {
    let after = |name, value| Reply {
        headers: vec![(name, value)],
        ..refusal(429, "later")
    };
    let script = [
        after("retry-after", "7"),
        after("retry-after-ms", "250"),
        after("retry-after", "Tue, 15 Nov 1994 08:12:31 GMT"),
        refusal(400, "bad"),
        ok(),
    ];
    let hooks = Stubborn::default();
    let client = Client::with_provider(Provider::start(script).await.endpoint(Style::OpenAi))
        .retries(9)
        .model_hooks(hooks.clone());
    assert_eq!(
        client.run("hi", &Toolkit::default()).await.unwrap().text,
        "ok"
    );
    assert_eq!(
        *hooks.0.lock().unwrap(),
        [Some(7000), Some(250), Some(0), None].map(|wait| wait.map(Duration::from_millis))
    );

    let hooks = Stubborn::default();
    let client = Client::new(closed_port(), Style::OpenAi, "m")
        .retries(9)
        .model_hooks(hooks.clone());
    assert_has(
        client.run("hi", &Toolkit::default()).await.unwrap_err(),
        &["cannot connect"],
    );
    for (wait, most) in hooks
        .0
        .lock()
        .unwrap()
        .iter()
        .zip([500, 1000, 2000, 4000, 8000])
    {
        assert!(
            (most / 2..=most).contains(&wait.unwrap().as_millis()),
            "{wait:?}"
        );
    }
}
