//! A script whose process dies at each of its writes in turn.

use std::time::Duration;

use toolnexus::a2a::{Task, TaskState};
use toolnexus::testing::{Simulation, each_crash};
use toolnexus::{App, Context, FnTool, Limits, McpProfile, ToolSpec};

use super::script;
use super::shop::Shop;
use crate::support::assert_has;

fn app_of(shop: &Shop) -> impl Fn() -> App + use<> {
    let shop = shop.clone();
    move || {
        let nap = FnTool::new(
            ToolSpec::new("nap", "").durable(),
            async |_, cx: Context| cx.sleep(Duration::from_secs(3600)).await,
        );
        App::new(shop.builder().tool(nap)).mcp(McpProfile::new().code_mode())
    }
}

async fn approve(simulation: &mut Simulation, task: &Task) -> Task {
    let answer = task
        .question()
        .unwrap_or_else(|| panic!("{task:?}"))
        .approve();
    simulation.answer(&task.id, answer).await.unwrap()
}

#[tokio::test]
async fn parallel_calls_and_an_approval_outlive_a_crash_at_any_point() {
    let code = "
        const tag = Math.random();
        const pay = (id) => tools.pay({ id: `${id} ${tag}` }).then(() => 'paid', (it) => it.kind);
        const calls = [pay('a'), pay('b'), tools.reserve(), tools.look({ id: 'c' })];
        const ended = await Promise.all(calls);
        return [tag, ...ended, await pay('d')].join()";

    each_crash(async |crash| {
        let shop = Shop::default();
        let mut simulation = Simulation::start_with(app_of(&shop), crash).await.unwrap();

        let task = simulation.call("run_code", script(code)).await.unwrap();
        let task = approve(&mut simulation, &task).await;

        assert_eq!(task.state(), TaskState::Completed, "{}", task.text());
        let text = task.text();
        let [tag, a, b, "kept", "c", d] = text.split(',').collect::<Vec<_>>()[..] else {
            panic!("{text}");
        };
        let mut payments = 0;
        for (id, ending) in [("a", a), ("b", b), ("d", d)] {
            let runs = shop.count(&format!("pay {id} {tag}"));
            assert!(
                matches!((ending, runs), ("paid", 1) | ("outcomeUnknown", 0 | 1)),
                "{text}"
            );
            payments += runs;
        }
        let effects = shop.effects();
        let all_payments = effects.iter().filter(|it| it.starts_with("pay"));
        assert_eq!(all_payments.count(), payments, "{effects:?}");
        assert_eq!(shop.count("release"), 0);
    })
    .await;
}

#[tokio::test]
async fn a_script_that_is_cancelled_while_it_waits_undoes_its_open_calls() {
    let code = "await Promise.allSettled([tools.reserve()]); await tools.pay({ id: 'a' })";

    each_crash(async |crash| {
        let shop = Shop::default();
        let mut simulation = Simulation::start_with(app_of(&shop), crash).await.unwrap();
        let task = simulation.call("run_code", script(code)).await.unwrap();

        let task = simulation.cancel(&task.id).await.unwrap();

        assert_eq!(task.state(), TaskState::Canceled);
        let mut effects = shop.effects();
        effects.dedup();
        assert_eq!(effects, ["hold", "release"]);
    })
    .await;
}

#[tokio::test]
async fn a_script_sleeps_with_its_call_and_reads_the_clock_of_its_task() {
    let shop = Shop::default();
    let mut simulation = Simulation::start(app_of(&shop)).await.unwrap();
    let code = "const start = Date.now(); await tools.nap(); return Date.now() - start";
    let task = simulation.call("run_code", script(code)).await.unwrap();
    assert_eq!(task.state(), TaskState::Working);

    simulation.restart().await.unwrap();
    simulation.advance(Duration::from_secs(3600)).await.unwrap();

    assert_has(
        simulation.task(&task.id).await.unwrap().text(),
        &["3600000"],
    );
}

#[tokio::test]
async fn the_error_of_a_script_names_a_payment_wherever_a_crash_has_cut_it_off() {
    let code = "await Promise.all([tools.refuse(), tools.pay({ id: 'a' })])";

    each_crash(async |crash| {
        let shop = Shop::default();
        let mut simulation = Simulation::start_with(app_of(&shop), crash).await.unwrap();

        let task = simulation.call("run_code", script(code)).await.unwrap();

        assert_eq!(task.state(), TaskState::Failed);
        if shop.count("pay a") > 0 {
            assert_has(task.text(), &["- `pay`: 1 "]);
        }
    })
    .await;
}

#[tokio::test]
async fn a_script_with_a_result_that_was_too_large_to_keep_fails_if_it_is_cut_off() {
    let code = "
        await tools.pay({ id: 'x'.repeat(9000) }).catch(() => {});
        await tools.look({ id: 'b' });
        return 'done'";
    let mut failures = 0;

    each_crash(async |crash| {
        let shop = Shop::default();
        let tools = shop.clone();
        let app = move || {
            let mut limits = Limits::default();
            limits.journal_bytes = 5000;
            App::new(tools.builder().limits(limits)).mcp(McpProfile::new().code_mode())
        };
        let mut simulation = Simulation::start_with(app, crash).await.unwrap();

        let task = simulation.call("run_code", script(code)).await.unwrap();

        if task.state() == TaskState::Failed {
            assert_has(task.text(), &["journalBytes"]);
            failures += 1;
        }
        assert!(shop.count(&format!("pay {}", "x".repeat(9000))) <= 1);
    })
    .await;

    assert!(failures > 0);
}
