//! What goes into a script from its tools, and what comes out of it.

use toolnexus::{Content, ErrorKind, FnTool, Outcome, Output, ToolSpec, json};

use super::shop::toolkit;
use super::{error, result, run};
use crate::support::assert_has;

#[tokio::test]
async fn a_call_gives_its_structured_result_or_else_its_text() {
    let code = "
        const point = await tools.flip({ point: { x: 1, y: 2 } });
        const sum = await tools.add({ a: point.x, b: 40 });
        return [point, sum, await tools.whoami(), await tools.echo(null)];";

    let returned = result(&toolkit().await, code).await;

    assert_eq!(returned, r#"[{"x":2,"y":1},"42","anonymous",{}]"#);
}

#[tokio::test]
async fn an_object_is_returned_as_structured_content_and_any_other_value_as_text() {
    let toolkit = toolkit().await;

    let Outcome::Done(output) = run(&toolkit, "return { total: 2.5 }").await else {
        panic!("it succeeds");
    };

    assert_eq!(output.structured(), Some(&json!({ "total": 2.5 })));
    for (code, text) in [
        (r#"return 'say "hi"'"#, r#"say "hi""#),
        ("return 6 * 7 // a comment ends it", "42"),
        ("return '\0'", "\0"),
        ("return null", "null"),
        ("total = 1; return total", "1"),
        ("return new Map([['a', new Set([1])]])", r#"{"a":[1]}"#),
        ("return new Map([[1, 2]]).keys()", "[1]"),
        ("return ((a, b) => a + b).bind(null, 1)(2)", "3"),
        ("return new (Date.bind(null, 5))().getTime()", "5"),
        (
            "return [...[1, 2, 3].values().drop(1).map(String)].join()",
            "2,3",
        ),
        ("return [new Error('no')]", r#"["Error: no"]"#),
        ("return '😀'.slice(0, 1)", "\u{fffd}"),
        ("return new Date(0)", "1970-01-01T00:00:00.000Z"),
    ] {
        assert_eq!(result(&toolkit, code).await, text);
    }
}

#[tokio::test]
async fn the_log_is_shown_only_in_place_of_a_result() {
    let toolkit = toolkit().await;
    let logging = "console.log('sum', 3, { a: [1n] }, undefined); console.error(new Error('no'));";

    assert_eq!(result(&toolkit, &format!("{logging} return 1")).await, "1");
    assert_has(
        result(
            &toolkit,
            &format!("{logging} console.time('t'); tools.pay({{ id: 'a' }})"),
        )
        .await,
        &[
            "has returned nothing",
            "`return` at its top level",
            "`pay`: 1 succeeded",
            "It logged:\nsum 3 {\"a\":[1]} undefined\nError: no\nt",
        ],
    );
}

#[tokio::test]
async fn an_integer_that_a_number_cannot_hold_keeps_its_digits_both_ways() {
    let code = "
        const sent = { id: 9007199254740993n, small: 5n, real: 1e300 };
        const { id, small, real } = await tools.echo(sent);
        return [typeof id, typeof small, typeof real, await tools.add({ a: id, b: 2 }), id]";

    let returned = result(&toolkit().await, code).await;

    let expected = r#"["bigint","number","number","9007199254740995",9007199254740993]"#;
    assert_eq!(returned, expected);
}

#[tokio::test]
async fn what_json_would_silently_change_is_refused() {
    let toolkit = toolkit().await;
    let deep = "let deep = []; for (let i = 0; i < 200; i++) deep = [deep];";
    for (code, cause) in [
        ("await tools.echo({ cents: 0 / 0 })", "`cents` is NaN"),
        (
            "await tools.echo({ who: tools.whoami() })",
            "an `await` is missing",
        ),
        ("return { who: tools.whoami() }", "an `await` is missing"),
        (
            "await tools.pay({ id: `${tools.whoami()}` })",
            "an `await` is missing",
        ),
        ("await tools.echo({ wei: 2n ** 64n })", "beyond 64 bits"),
        ("const a = {}; a.a = a; return a", "circular"),
        (&format!("{deep} return deep"), "its result cannot be sent"),
        (
            &format!("{deep} await tools.echo({{ deep }})"),
            "the arguments cannot be sent",
        ),
    ] {
        assert_has(error(&toolkit, code).await, &[cause]);
    }
}

#[tokio::test]
async fn text_from_a_tool_stays_text() {
    let code = r#"
        const text = '"); throw 1; //\u2028\0`${1}`';
        const echoed = await tools.echo(JSON.parse('{"__proto__": {"admin": true}}'));
        return [(await tools.pay({ id: text })) === text, echoed.admin ?? null]"#;

    assert_eq!(result(&toolkit().await, code).await, "[true,null]");
}

#[tokio::test]
async fn a_call_of_run_code_without_code_is_invalid() {
    let outcome = toolkit().await.execute("run_code", json!({})).await;

    assert_has(outcome.text(), &["code"]);
    assert!(matches!(outcome, Outcome::Failed(it) if it.kind() == ErrorKind::InvalidArguments));
}

#[tokio::test]
async fn a_returned_nan_becomes_null() {
    let returned = result(&toolkit().await, "return { mean: 0 / 0 }").await;

    assert_eq!(returned, r#"{"mean":null}"#);
}

#[tokio::test]
async fn an_image_reaches_a_script_only_as_a_placeholder() {
    let returned = result(&toolkit().await, "return tools.picture()").await;

    assert_has(&returned, &["a dot", "image/png"]);
    assert!(!returned.contains("cG5n"), "{returned}");
}

/// Returns what a script gets from a tool whose result is `content`.
async fn seen_by_a_script(content: Content) -> String {
    let fetch = FnTool::new(ToolSpec::new("fetch", ""), move |_, _| {
        std::future::ready(Ok(Output::from(content.clone())))
    });
    let toolkit = toolkit().await;
    toolkit.register(fetch).unwrap();
    result(&toolkit, "return tools.fetch()").await
}

#[tokio::test]
async fn a_binary_file_reaches_a_script_only_as_a_placeholder() {
    let file = Content::file("file:///receipt.pdf", "%PDF", "application/pdf");

    assert_eq!(
        seen_by_a_script(file).await,
        "[resource: file:///receipt.pdf]"
    );
}

#[tokio::test]
async fn a_text_file_reaches_a_script_as_its_text() {
    let file = Content::text_file("file:///list.txt", "milk", "text/plain");

    assert_eq!(seen_by_a_script(file).await, "milk");
}

#[tokio::test]
async fn a_returned_array_or_number_is_no_structured_content() {
    let toolkit = toolkit().await;

    for code in ["return [1]", "return 1"] {
        let Outcome::Done(output) = run(&toolkit, code).await else {
            panic!("it succeeds");
        };

        assert_eq!(output.structured(), None, "{code}");
    }
}
