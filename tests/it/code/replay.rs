//! A script that waits for a person, and then runs again from its first line.

use std::time::{Duration, SystemTime};

use toolnexus::{Filter, Outcome, Suspension, Value};

use super::shop::{Shop, toolkit};
use super::{approve, error, result, resume, run, script};
use crate::support::{MINUTE, assert_has, suspended};

#[tokio::test]
async fn a_question_suspends_the_script_once_the_calls_beside_it_have_ended() {
    let shop = Shop::default();
    let toolkit = shop.toolkit().await;
    let code = "
        const first = await tools.pay({ id: 'a' });
        const both = await Promise.all([
            tools.delete({ id: first }).catch(() => 'the question is no error'),
            tools.pay({ id: 'a' }),
        ]);
        return [...both, await tools.pay({ id: 'c' })]";

    let suspension = suspended(run(&toolkit, code).await);
    assert_eq!(suspension.request().prompt(), "Delete a?");
    assert_eq!(shop.effects(), ["pay a", "pay a"]);

    let stored = serde_json::to_string(&suspension).unwrap();
    let suspension: Suspension = serde_json::from_str(&stored).unwrap();
    let outcome = approve(&toolkit, code, suspension).await;
    assert_eq!(outcome.text(), r#"["deleted a","a","c"]"#);
    assert_eq!(shop.effects(), ["pay a", "pay a", "pay c"]);
}

#[tokio::test]
async fn each_of_several_questions_gets_its_own_answer_and_a_refusal_throws() {
    let toolkit = toolkit().await;
    let code =
        "return Promise.all([...'ab'].map((id) => tools.delete({ id }).catch((it) => it.kind)))";

    let mut suspension = suspended(run(&toolkit, code).await);
    assert_eq!(suspension.request().prompt(), "Delete a?");
    suspension
        .answer(suspension.request().decline("no"))
        .unwrap();
    let suspension = suspended(resume(&toolkit, code, suspension).await);
    assert_eq!(suspension.request().prompt(), "Delete b?");

    let outcome = approve(&toolkit, code, suspension).await;
    assert_eq!(outcome.text(), r#"["declined","deleted b"]"#);
}

#[tokio::test]
async fn the_time_and_the_random_numbers_are_the_same_in_a_replay_and_then_go_on() {
    let shop = Shop::default();
    let toolkit = shop.toolkit().await;
    let code = "
        const start = Date.now();
        let turns = 0;
        while (Date.now() < start + 5) turns++;
        const id = [start, turns, +new Date(), Date(), +new (new Date(0).constructor)(),
            performance.now(), Math.random(), Math.random()].join();
        await tools.pay({ id });
        await tools.delete({ id: 'a' });
        return { id, waited: Date.now() - start }";

    let suspension = suspended(run(&toolkit, code).await);
    tokio::time::sleep(Duration::from_millis(50)).await;
    let outcome = approve(&toolkit, code, suspension).await;

    let text = outcome.text();
    let returned: Value = text.parse().expect(&text);
    let id = returned["id"].as_str().unwrap();
    assert_eq!(shop.effects(), [format!("pay {id}")]);
    assert!(returned["waited"].as_u64().unwrap() >= 50);
}

#[tokio::test]
async fn the_time_is_the_real_one_and_each_script_has_its_own_random_numbers() {
    let toolkit = toolkit().await;
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis();
    let numbers = "
        const all = Array.from({ length: 1000 }, Math.random);
        const tenths = new Set(all.map((it) => Math.floor(it * 10)));
        return [[...tenths].sort().join(''), new Set(all).size, all[0]].join()";

    let before = now();
    let time = result(&toolkit, "return Date.now()").await;
    let first = result(&toolkit, numbers).await;

    assert!((before..=now()).contains(&time.parse().unwrap()));
    assert_has(&first, &["0123456789,1000,0."]);
    assert_ne!(first, result(&toolkit, numbers).await);
}

/// Each branch of the script makes a few calls that take random times, and names in each call all
/// that has ended so far. A replay in another order would make other calls.
#[tokio::test(flavor = "multi_thread")]
async fn calls_end_in_a_replay_in_the_order_in_which_they_first_did() {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..15 {
        let shop = Shop::default();
        let parallel = random.usize(1..6);
        let toolkit = shop.limited(|it| it.script_parallel_calls = parallel).await;
        let pauses: Vec<[u64; 3]> = (0..5).map(|_| [(); 3].map(|()| random.u64(..6))).collect();
        let code = format!(
            "const order = [];
            await Promise.all({pauses:?}.map(async (pauses, branch) => {{
                for (const pause_ms of pauses) {{
                    if (pause_ms === 0) await tools.delete({{ id: order.join('') }});
                    await tools.steps({{ count: 1, pause_ms }});
                    order.push(branch);
                    await tools.pay({{ id: order.join('') }});
                }}
            }}));
            await tools.delete({{ id: 'last' }});
            return order.join('')"
        );

        let mut outcome = run(&toolkit, &code).await;
        while let Outcome::Suspended(suspension) = outcome {
            outcome = approve(&toolkit, &code, suspension).await;
        }

        let order = outcome.text();
        assert_eq!(order.len(), 15, "{order}");
        let expected = (1..=15).map(|length| format!("pay {}", &order[..length]));
        assert_eq!(shop.effects(), Vec::from_iter(expected));
    }
}

#[tokio::test]
async fn a_replay_that_runs_differently_fails_before_it_makes_a_call() {
    let shop = Shop::default();
    let toolkit = shop.toolkit().await;
    let code = "await tools.pay({ id: String('add' in tools) }); await tools.delete({ id: 'a' })";
    let suspension = suspended(run(&toolkit, code).await);

    let changed = toolkit.filtered(Filter::all().except(["add"]));
    let outcome = approve(&changed, code, suspension).await;

    assert_has(
        outcome.text(),
        &[
            "cannot be resumed",
            "`pay`: 1 succeeded",
            r#"`pay` with {"id":"true"}"#,
        ],
    );
    assert_eq!(shop.effects(), ["pay true"]);
}

#[tokio::test]
async fn a_tool_that_is_gone_keeps_its_recorded_result() {
    let toolkit = toolkit().await;
    let code = "return [await tools.pay({ id: 'a' }), await tools.delete({ id: 'b' })].join()";
    let suspension = suspended(run(&toolkit, code).await);

    let changed = toolkit.filtered(Filter::all().except(["pay"]));

    assert_eq!(
        approve(&changed, code, suspension).await.text(),
        "a,deleted b"
    );
}

#[tokio::test]
async fn a_script_with_a_result_that_was_too_large_to_keep_fails_before_anyone_is_asked() {
    let shop = Shop::default();
    let toolkit = shop.limited(|limits| limits.journal_bytes = 5000).await;
    let code = "
        await tools.pay({ id: 'x'.repeat(9000) }).catch(() => tools.pay({ id: 'instead' }));
        await tools.delete({ id: 'a' })";

    let message = error(&toolkit, code).await;

    assert_has(
        message,
        &["journalBytes", "`pay`: 1 with a result too large"],
    );
    assert_eq!(shop.effects().len(), 1);
}

#[tokio::test]
async fn a_replay_that_is_stopped_early_still_names_the_calls_of_the_first_run() {
    let shop = Shop::default();
    let code =
        "new ArrayBuffer(4e6); await tools.pay({ id: 'a' }); await tools.delete({ id: 'a' })";
    let suspension = suspended(run(&shop.toolkit().await, code).await);

    let smaller = shop.limited(|it| it.script_memory_bytes = 2 << 20).await;
    let outcome = approve(&smaller, code, suspension).await;

    assert_has(outcome.text(), &["scriptMemoryBytes", "`pay`: 1 succeeded"]);
}

#[tokio::test]
async fn a_script_that_has_made_calls_waits_for_memory_that_another_holds() {
    let shop = Shop::default();
    let toolkit = shop.limited(|it| it.in_flight_bytes = 20 << 20).await;
    let holding = "const held = new ArrayBuffer(12e6);
        return tools.look({ id: 'held', after: 'let go' })";
    let needing = "await tools.pay({ id: 'a' });
        return new ArrayBuffer(12e6).byteLength";

    let others = async {
        shop.wait_for("look held").await;
        let unbegun = error(&toolkit, "new ArrayBuffer(12e6)").await;
        assert_has(unbegun, &["inFlightBytes"]);
        let letting_go = async {
            shop.wait_for("pay a").await;
            tokio::time::sleep(Duration::from_millis(100)).await;
            shop.note("let go");
        };
        tokio::join!(result(&toolkit, needing), letting_go).0
    };
    let (_, returned) = tokio::join!(result(&toolkit, holding), others);

    assert_eq!(returned, "12000000");
    assert_eq!(shop.count("pay a"), 1);
}

#[tokio::test]
async fn a_script_with_a_result_that_was_too_large_to_keep_still_runs_to_its_end() {
    let toolkit = Shop::default().limited(|it| it.journal_bytes = 5000).await;
    let code = "
        const large = await tools.pay({ id: 'x'.repeat(9000) });
        return tools.pay({ id: String(large.length) })";

    assert_eq!(result(&toolkit, code).await, "9000");
}

#[tokio::test]
async fn a_script_waits_for_memory_for_a_minute_before_it_fails() {
    let shop = Shop::default();
    let toolkit = shop.limited(|it| it.in_flight_bytes = 20 << 20).await;
    let holding =
        "const held = new ArrayBuffer(12e6); await tools.look({ id: 'a', after: 'never' })";
    let needing = "await tools.pay({ id: 'b' }); new ArrayBuffer(12e6)";
    let give_up = async {
        shop.wait_for("look a").await;
        tokio::time::pause();
        let start = tokio::time::Instant::now();
        let outcome = toolkit.execute("run_code", script(needing)).await;
        // The paused clock also runs on while a script's thread works, so this has no upper bound.
        assert!(start.elapsed() >= MINUTE);
        outcome
    };

    let outcome = tokio::select! {
        outcome = toolkit.execute("run_code", script(holding)) => panic!("{outcome:?}"),
        outcome = give_up => outcome,
    };

    assert_has(outcome.text(), &["inFlightBytes", "`pay`: 1 succeeded"]);
}
