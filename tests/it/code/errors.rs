//! What a model is told of a script that has failed.

use toolnexus::{Arguments, ErrorKind, FnTool, Hint, ToolError, ToolSpec};

use super::shop::toolkit;
use super::{error, result};
use crate::manual::reference::page::{Page, code_in};
use crate::support::assert_has;

#[tokio::test]
async fn an_error_gives_the_line_the_cause_the_effects_and_the_log() {
    let code = "await tools.pay({ id: 'a' }); await tools.look({ id: 'a' });
        console.log('paid', await tools.pay({ id: 'b' }));
        const order = undefined;
        return order.total;";

    assert_eq!(
        error(&toolkit().await, code).await,
        "the script failed at line 4: TypeError: cannot read property 'total' of undefined\n\
         4 | return order.total;\n\n\
         These calls were made, and are not undone:\n- `pay`: 2 succeeded\n\n\
         It logged:\npaid b"
    );
}

#[tokio::test]
async fn each_kind_of_mistake_is_named_with_its_line() {
    let toolkit = toolkit().await;
    for (code, pieces) in [
        ("1;\nconst = 2;", ["line 2", "SyntaxError"]),
        ("1;\r\nconst n: number = 2;", ["line 2", "plain JavaScript"]),
        ("if (1) {\nreturn 1;", ["line 2", "a bracket is left open"]),
        ("```js\nreturn 1\n```", ["line 1", "Markdown fence"]),
        (
            "1;\nawait add({ a: 1, b: 2 })",
            ["line 2", "write `tools.add`"],
        ),
        (
            "1;\nJSON.parse(await tools.echo())",
            ["line 2", "was given an object"],
        ),
        (
            "async function main() {\nawait tools.refuse() } main()",
            ["line 2", "out of stock"],
        ),
        (
            "const f = () =>\n  missing;\nf()",
            ["line 2", "missing is not defined"],
        ),
        (
            "1;\nawait tools.refuse();\n2",
            ["line 2", "`refuse` failed: out of stock"],
        ),
        (
            "1;\nawait tools.explode()",
            ["line 2", "`explode` panicked"],
        ),
        ("1;\nawait tools.ad()", ["line 2", "did you mean `add`"]),
        ("1;\nawait tools.add({ a: 'one', b: 2 })", ["line 2", "`a`"]),
        ("1;\nawait tools.add(1, 2)", ["line 2", "object"]),
        ("1;\nJSON.parse('{')", ["line 2", "SyntaxError"]),
        (
            "1;\nawait tools.run_code({ code: '' })",
            ["line 2", "cannot run another script"],
        ),
        ("throw 'stop'", ["failed", ": stop"]),
        ("throw { code: 7 }", ["failed", r#"{"code":7}"#]),
        (
            "throw { get name() { throw 1 } }",
            ["failed", "cannot be shown"],
        ),
        (
            "await new Promise(() => {})",
            ["failed", "nothing can resolve"],
        ),
        (
            "await new Promise(async () => {\nmissing })",
            ["line 2", "missing is not defined"],
        ),
        (
            "queueMicrotask(() =>\nmissing); return 1",
            ["line 2", "missing is not defined"],
        ),
    ] {
        assert_has(error(&toolkit, code).await, &pieces);
    }
}

#[tokio::test]
async fn a_script_can_catch_the_error_of_a_call() {
    let code = "
        try { await tools.refuse() } catch (error) {
            return [error instanceof Error, error.name, error.tool, error.kind, error.message];
        }";

    assert_eq!(
        result(&toolkit().await, code).await,
        r#"[true,"ToolError","refuse","failed","out of stock"]"#
    );
}

#[tokio::test]
async fn an_error_that_nothing_awaits_is_reported_beside_the_result() {
    let code = "[1].forEach(async () => await tools.refuse());\nreturn 'done'";

    assert_has(
        result(&toolkit().await, code).await,
        &["done\nThe script did not catch an error at line 1: `refuse` failed"],
    );
}

#[tokio::test]
async fn an_error_that_is_caught_late_is_not_reported() {
    let code = "
        const refusal = tools.refuse();
        await tools.steps({ count: 5 });
        return await refusal.catch(() => 'caught')";

    assert_eq!(result(&toolkit().await, code).await, "caught");
}

#[tokio::test]
async fn only_the_end_of_a_long_log_and_the_start_of_a_long_error_are_shown() {
    let code = "
        for (let i = 0; i < 20000; i++) console.log('line', i);
        console.log('é'.repeat(1e5));
        throw new Error('x'.repeat(1e6))";

    let message = error(&toolkit().await, code).await;

    assert_has(&message, &["earlier lines left out", "line 19999\néé"]);
    assert!(message.len() < 16_000, "{}", message.len());
}

#[tokio::test]
async fn the_kinds_of_errors_have_the_names_that_the_manual_gives() {
    const KINDS: [ErrorKind; 10] = [
        ErrorKind::Failed,
        ErrorKind::InvalidArguments,
        ErrorKind::UnknownTool,
        ErrorKind::Declined,
        ErrorKind::Expired,
        ErrorKind::Timeout,
        ErrorKind::Cancelled,
        ErrorKind::Panic,
        ErrorKind::Unavailable,
        ErrorKind::OutcomeUnknown,
    ];
    let toolkit = toolkit().await;
    let fail = FnTool::new(
        ToolSpec::new("fail", ""),
        async |arguments: Arguments, _| {
            Err::<(), _>(ToolError::of(KINDS[arguments.take::<usize>("kind")?], "no"))
        },
    );
    toolkit.register(fail).unwrap();
    let rows = Page::reference("code-mode").rows(&["In the script"]);
    let row = rows.iter().find(|row| row.name() == "catch (error)");
    let (_, listed) = row.unwrap().cell(1).split_once("The kind is").unwrap();

    let mut names = Vec::new();
    for kind in 0..KINDS.len() {
        let code = format!("return tools.fail({{ kind: {kind} }}).catch((it) => it.kind)");
        names.push(result(&toolkit, &code).await);
    }

    assert_eq!(names, Vec::from_iter(code_in(listed)));
}

#[tokio::test]
async fn the_last_8_kib_of_the_log_are_shown() {
    // With its end, each line has 1 KiB.
    let code = "for (let i = 0; i < 10; i++) console.log(String(i).repeat(1023)); throw 1";

    let message = error(&toolkit().await, code).await;

    assert_has(message, &["[earlier lines left out: 2]\n222"]);
}

#[tokio::test]
async fn an_error_does_not_count_the_calls_of_an_idempotent_tool() {
    let toolkit = toolkit().await;
    let spec = ToolSpec::new("store", "").with_hint(Hint::Idempotent, true);
    toolkit
        .register(FnTool::new(spec, async |_, _| Ok("stored")))
        .unwrap();
    let code = "await tools.store(); await tools.pay({ id: 'a' }); throw 1";

    let message = error(&toolkit, code).await;

    assert!(
        message.ends_with("not undone:\n- `pay`: 1 succeeded"),
        "{message}"
    );
}
