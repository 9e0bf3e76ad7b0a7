//! How the calls of a script run: side by side, to their ends, and through the call path.

use toolnexus::toolkit::Override;
use toolnexus::{
    Approval, CancellationToken, Context, ErrorKind, Filter, FnTool, Outcome, ToolError, ToolHooks,
    ToolSpec, Value, async_trait, json,
};

use super::shop::Shop;
use super::{approve, error, result, run, script};
use crate::support::{assert_has, suspended, with_timeout};

/// Notes the start and the end of each call.
struct Watcher(Shop);

#[async_trait]
impl ToolHooks for Watcher {
    async fn before(&self, tool: &ToolSpec, _: &mut Value, _: &Context) -> Result<(), ToolError> {
        self.0.note(format!("+{}", tool.name()));
        Ok(())
    }

    async fn after(&self, tool: &ToolSpec, _: &mut Outcome, _: &Context) {
        self.0.note(format!("-{}", tool.name()));
    }
}

#[tokio::test]
async fn calls_run_side_by_side_up_to_the_limit() {
    let shop = Shop::default();
    let toolkit = shop.limited(|it| it.script_parallel_calls = 3).await;
    let watcher = Shop::default();
    let toolkit = toolkit.with_hooks(Watcher(watcher.clone()));
    // None can end before the third has begun.
    let code = "return Promise.all([...'abcdefg'].map((id) => tools.pay({ id, after: 'pay c' })))";

    let returned = result(&toolkit, code).await;

    assert_eq!(returned, r#"["a","b","c","d","e","f","g"]"#);
    let mut running = 0;
    for event in watcher.effects().iter().filter(|it| it.ends_with("pay")) {
        running += if event == "+pay" { 1 } else { -1 };
        assert!(running <= 3, "{:?}", watcher.effects());
    }
}

#[tokio::test]
async fn a_call_that_the_script_does_not_await_is_still_made() {
    let shop = Shop::default();
    let code = "[...'ab'].forEach(async (id) => {
            await tools.look({ id });
            await tools.pay({ id });
        });
        return 'sent'";

    assert_eq!(result(&shop.toolkit().await, code).await, "sent");

    assert_eq!(shop.effects(), ["look a", "look b", "pay a", "pay b"]);
}

#[tokio::test]
async fn a_script_that_fails_finishes_its_calls_in_flight_and_begins_no_others() {
    let shop = Shop::default();
    let toolkit = shop.limited(|it| it.script_parallel_calls = 2).await;
    let toolkit = toolkit.with_hooks(Watcher(shop.clone()));
    let code = "await Promise.all([
        tools.pay({ id: 'a', after: '-refuse' }), tools.refuse(), tools.pay({ id: 'b' })])";

    let message = error(&toolkit, code).await;

    assert_has(
        message,
        &["out of stock", "`pay`: 1 succeeded", "`refuse`: 1 failed"],
    );
    assert_eq!(shop.count("ended a"), 1);
    assert_eq!(shop.count("pay b"), 0);
}

#[tokio::test]
async fn a_script_that_fails_gives_up_its_calls_that_wait() {
    let shop = Shop::default();
    let code = "await Promise.all([
        tools.reserve(), tools.look({ id: 'a', after: 'hold' }).then(() => tools.refuse())])";

    assert_has(error(&shop.toolkit().await, code).await, &["out of stock"]);

    assert_eq!(shop.effects().last().unwrap(), "release");
}

#[tokio::test]
async fn a_cancellation_reaches_the_calls_in_flight_and_undoes_those_that_wait() {
    let shop = Shop::default();
    let toolkit = shop.toolkit().await;
    let stop = CancellationToken::new();
    let cx = Context::default().with_cancellation(stop.clone());
    let code =
        "await Promise.allSettled([tools.reserve(), tools.pay({ id: 'a', after: 'never' })]);
        await tools.pay({ id: 'b' })";

    let running = with_timeout(toolkit.execute_with("run_code", script(code), cx));
    let (outcome, ()) = tokio::join!(running, async {
        shop.wait_for("pay a").await;
        shop.wait_for("hold").await;
        stop.cancel();
    });

    assert!(matches!(outcome, Outcome::Failed(it) if it.kind() == ErrorKind::Cancelled));
    shop.wait_for("cancelled a").await;
    assert_eq!(shop.count("release"), 1);
    assert_eq!(shop.count("pay b"), 0);
}

#[tokio::test]
async fn a_caller_who_leaves_cancels_the_calls_in_flight() {
    let shop = Shop::default();
    let toolkit = shop.toolkit().await;
    let code = "await tools.pay({ id: 'a', after: 'never' })";

    tokio::select! {
        outcome = run(&toolkit, code) => panic!("{outcome:?}"),
        () = shop.wait_for("pay a") => {}
    }

    shop.wait_for("cancelled a").await;
}

#[tokio::test]
async fn a_script_has_only_the_tools_of_its_view() {
    let shop = Shop::default();
    let toolkit = shop.toolkit().await.filtered(Filter::only(["look", "add"]));
    let code = "return [Object.keys(tools), 'add' in tools, Object.hasOwn(tools, 'pay')]";

    assert_eq!(
        result(&toolkit, code).await,
        r#"[["add","look"],true,false]"#
    );
    assert_has(
        error(&toolkit, "await tools.pay({ id: 'a' })").await,
        &["unknown tool `pay`"],
    );
    assert!(shop.effects().is_empty());
}

#[tokio::test]
async fn overrides_and_approval_rules_see_the_real_tool() {
    let shop = Shop::default();
    let change = Override::new().name("pay-acme").preset("id", "acme");
    let toolkit = shop.builder().override_tool("pay", change);
    let toolkit = toolkit.approval(Approval::tools(["pay"]));
    let toolkit = toolkit.build().await.unwrap().with_code_mode();
    let code = "return tools['pay-acme']()";

    assert_has(
        error(&toolkit, "await tools.pay()").await,
        &["unknown tool"],
    );
    let other = "await tools['pay-acme']({ id: 'other' })";
    assert_has(error(&toolkit, other).await, &["`id`"]);
    let suspension = suspended(run(&toolkit, code).await);
    assert_has(suspension.request().prompt(), &["pay-acme"]);
    assert!(shop.effects().is_empty());

    assert_eq!(approve(&toolkit, code, suspension).await.text(), "acme");
}

#[tokio::test]
async fn two_scripts_that_share_the_journal_of_a_tool_keep_their_own_results() {
    let shop = Shop::default();
    let toolkit = shop.toolkit().await;
    let inner = toolkit.clone();
    let twice = FnTool::new(ToolSpec::new("twice", ""), move |_, cx: Context| {
        let toolkit = inner.clone();
        async move {
            for _ in 0..2 {
                let paying = script("return tools.pay({ id: 'a' })");
                let outcome = toolkit.execute_with("run_code", paying, cx.clone()).await;
                assert_eq!(outcome.text(), "a");
            }
            Ok("done")
        }
    });
    toolkit.register(twice).unwrap();

    assert_eq!(toolkit.execute("twice", json!({})).await.text(), "done");

    assert_eq!(shop.effects(), ["pay a"; 2]);
}

#[tokio::test]
async fn a_race_does_not_cancel_its_losers() {
    let shop = Shop::default();
    let code = "
        const slow = tools.pay({ id: 'slow', after: 'look won' });
        const winner = await Promise.race([slow, tools.pay({ id: 'fast' })]);
        tools.look({ id: 'won' });
        return winner";

    assert_eq!(result(&shop.toolkit().await, code).await, "fast");

    assert_eq!(shop.count("ended slow"), 1);
}

#[tokio::test]
async fn an_approval_rule_for_every_tool_asks_about_the_script_and_then_about_its_call() {
    let builder = Shop::default().builder().approval(Approval::tools(["*"]));
    let toolkit = builder.build().await.unwrap().with_code_mode();
    let code = "return tools.pay({ id: 'a' })";

    let first = suspended(run(&toolkit, code).await);
    assert_has(first.request().prompt(), &["Allow `run_code`"]);

    let second = suspended(approve(&toolkit, code, first).await);
    assert_has(second.request().prompt(), &["Allow `pay`"]);
}
