//! Further models for when the first is down or limited.

use std::sync::{Arc, Mutex};

use futures_util::StreamExt as _;
use toolnexus::llm::{Endpoint, Event, Price, Style};
use toolnexus::{Client, Metric, Toolkit, json};

use super::provider::{
    Provider, ScriptedResponse, calls, delta_event, http_error, says_ok, says_using, streamed,
    whole,
};
use crate::support::{assert_has, builder, closed_port, toolkit, with_timeout};

fn model_at(url: &str, id: &str) -> Client {
    Client::with_provider(Endpoint::new(url, Style::OpenAi, id)).retries(0)
}

#[tokio::test]
async fn the_fallbacks_are_tried_in_order_and_the_result_names_the_one_that_answered() {
    let limited = Provider::start([http_error(429, "slow down")]).await;
    let broke = Provider::start([http_error(402, "no credit")]).await;
    let working = Provider::start([says_using("ok", 1000, 100)]).await;
    let client = model_at(&closed_port(), "down")
        .price(Price::per_million(100.0, 100.0))
        .fallback(model_at(&limited.url, "limited").fallback(model_at(&broke.url, "broke")))
        .fallback(model_at(&working.url, "working").price(Price::per_million(1.0, 10.0)))
        .fallback(model_at(&closed_port(), "spare"));
    let asked = Arc::new(Mutex::new(Vec::new()));
    let seen = asked.clone();
    let builder = builder().on_metric(move |metric| {
        if let Metric::ModelRequest { model, failed, .. } = metric {
            seen.lock().unwrap().push(format!("{model} {failed}"));
        }
    });

    let result = client
        .run("hi", &builder.build().await.unwrap())
        .await
        .unwrap();

    let expected = ["down true", "limited true", "broke true", "working false"];
    assert_eq!(*asked.lock().unwrap(), expected);
    assert_eq!(
        (result.model.as_str(), result.cost),
        ("working", Some(0.002))
    );
    let models: Vec<_> = result
        .models
        .iter()
        .map(|it| (&*it.model, it.usage.total()))
        .collect();
    assert_eq!(models, [("working", 1100)]);
}

#[tokio::test]
async fn a_run_goes_on_in_another_style_without_repeating_its_calls() {
    let first = Provider::start([calls("add", r#"{"a":1,"b":2}"#), http_error(503, "down")]).await;
    let second = Provider::start([says_ok()]).await;
    let client = model_at(&first.url, "first").fallback(second.client(Style::Anthropic));

    let result = client.run("hi", &toolkit().await).await.unwrap();

    assert_eq!((result.calls.len(), result.models.len()), (1, 2));
    assert_eq!(
        second.bodies()[0]["messages"][2]["content"][0]["content"],
        "3"
    );
}

#[tokio::test]
async fn a_mistake_in_the_request_or_the_key_is_not_hidden_by_a_fallback() {
    for status in [400, 401, 403, 404] {
        let first = Provider::start([http_error(status, "wrong")]).await;
        let second = Provider::start([says_ok()]).await;
        let client = model_at(&first.url, "first").fallback(model_at(&second.url, "second"));

        client.run("hi", &Toolkit::default()).await.unwrap_err();

        assert_eq!(second.bodies().len(), 0, "{status}");
    }
}

#[tokio::test]
async fn a_long_delay_is_not_waited_for_if_there_is_a_fallback() {
    let mut limited = http_error(429, "slow down");
    limited.headers.push(("retry-after", "100"));
    let first = Provider::start([limited]).await;
    let second = Provider::start([says_ok()]).await;
    let client = model_at(&first.url, "first")
        .retries(2)
        .fallback(model_at(&second.url, "second"));

    let result = with_timeout(client.run("hi", &Toolkit::default())).await;

    assert_eq!(result.unwrap().model, "second");
}

#[tokio::test]
async fn the_error_of_the_last_model_ends_a_run_that_none_could_answer() {
    let last = Provider::start([http_error(503, "also down")]).await;
    let client = model_at(&closed_port(), "first").fallback(model_at(&last.url, "last"));

    let error = client.run("hi", &Toolkit::default()).await.unwrap_err();

    assert_has(error, &["`last`", "also down"]);
}

/// What a reader gets if the first model sends `start`, and then stops.
async fn read_after_broken_start(start: ScriptedResponse) -> Vec<String> {
    let first = Provider::start([start]).await;
    let second = Provider::start([says_ok()]).await;
    let client = model_at(&first.url, "first").fallback(model_at(&second.url, "second"));
    let events = client.run("hi", &Toolkit::default()).stream();
    let describe = |event| match event {
        Ok(Event::Text(text)) => Some(text),
        Ok(Event::Retry { model, .. }) => Some(format!("to {model}")),
        Ok(_) => None,
        Err(_) => Some("error".to_owned()),
    };
    let events: Vec<_> = events.collect().await;
    events.into_iter().filter_map(describe).collect()
}

#[tokio::test]
async fn a_reader_never_sees_two_answers_joined() {
    let with_text = streamed([delta_event(json!({ "content": "Half" }))]);
    let without_text = streamed([delta_event(json!({ "role": "assistant" }))]);

    assert_eq!(read_after_broken_start(with_text).await, ["Half", "error"]);
    assert_eq!(
        read_after_broken_start(without_text).await,
        ["to second", "ok"]
    );
}

#[tokio::test]
async fn each_request_starts_with_the_first_model_again() {
    let first = Provider::start([http_error(503, "down"), says_ok()]).await;
    let second = Provider::start([calls("whoami", "{}")]).await;
    let client = model_at(&first.url, "first").fallback(model_at(&second.url, "second"));

    let result = client.run("hi", &toolkit().await).await.unwrap();

    assert_eq!((result.calls.len(), result.model.as_str()), (1, "first"));
}

#[tokio::test]
async fn a_refusal_is_not_hidden_by_a_fallback() {
    let refusal = whole(json!({ "choices": [{ "finish_reason": "content_filter" }] }));
    let first = Provider::start([refusal]).await;
    let second = Provider::start([says_ok()]).await;
    let client = model_at(&first.url, "first").fallback(model_at(&second.url, "second"));

    let error = client.run("hi", &Toolkit::default()).await.unwrap_err();

    assert_has(error, &["`content_filter`"]);
    assert_eq!(second.bodies().len(), 0);
}
