//! What a script cannot reach, and the limits at which it is stopped.

use futures_util::future::join_all;
use toolnexus::{Caller, CancellationToken, Context, ErrorKind, Limits, Outcome, Toolkit};

use super::shop::{Shop, toolkit};
use super::{approve, error, result, run, script};
use crate::support::{assert_has, suspended, wait_until};

const MIB: usize = 1024 * 1024;

/// A toolkit with room for one script, so that a thread which has not ended refuses the next.
async fn with_one_slot(set: impl FnOnce(&mut Limits)) -> Toolkit {
    let set = |limits: &mut Limits| {
        limits.running_scripts = 1;
        set(limits);
    };
    Shop::default().limited(set).await
}

/// Asserts that each script is stopped at `setting`, and that its thread has then ended.
async fn assert_stopped(toolkit: &Toolkit, setting: &str, scripts: &[&str]) {
    for code in scripts {
        let message = error(toolkit, code).await;
        assert!(message.contains(setting), "{code}: {message}");
        assert_eq!(run(toolkit, "return 1").await.text(), "1", "after {code}");
    }
}

#[tokio::test]
async fn a_script_has_no_globals_but_those_of_the_language_and_its_own() {
    let toolkit = toolkit().await;
    let code = "
        const names = Object.getOwnPropertyNames(globalThis);
        return names.filter((it) => /^[a-z]/.test(it)).sort().join(' ')";

    assert_eq!(
        result(&toolkit, code).await,
        "atob btoa console decodeURI decodeURIComponent encodeURI encodeURIComponent escape \
         globalThis isFinite isNaN parseFloat parseInt performance queueMicrotask tools undefined \
         unescape"
    );
    for module in ["std", "os", "qjs:std", "node:fs", "./mcp.json"] {
        let message = error(&toolkit, &format!("await import('{module}')")).await;
        assert_has(message, &["could not load module"]);
    }
}

#[tokio::test]
async fn a_script_cannot_compile_code() {
    let toolkit = toolkit().await;

    assert_has(error(&toolkit, "eval('1')").await, &["eval is not defined"]);
    for kind in ["function", "async function", "function*", "async function*"] {
        let code = format!("({kind} () {{}}).constructor('return 1')");
        assert_has(error(&toolkit, &code).await, &["cannot compile code"]);
    }
    assert_has(
        error(&toolkit, "new Function('')").await,
        &["cannot compile code"],
    );
    assert_eq!(
        result(&toolkit, "return Map instanceof Function").await,
        "true"
    );
}

#[tokio::test]
async fn code_that_is_too_long_or_fills_the_memory_as_it_is_compiled_is_an_error() {
    let toolkit = with_one_slot(|limits| limits.script_memory_bytes = MIB).await;

    assert_stopped(&toolkit, "scriptCodeBytes", &[&" ".repeat(MIB)]).await;
    for functions in (3000..20_000).step_by(1000) {
        let code = "() => a.b;".repeat(functions);
        assert_stopped(&toolkit, "scriptMemoryBytes", &[&code]).await;
    }
}

#[tokio::test]
async fn a_script_can_be_dropped_at_any_point_of_its_start() {
    let toolkit = toolkit().await;
    let code = "() => a.b;".repeat(2000);

    for micros in (0..20_000).step_by(200) {
        let mut running = Box::pin(toolkit.execute("run_code", script(&code)));
        let _ = futures_util::FutureExt::now_or_never(&mut running);
        std::thread::sleep(std::time::Duration::from_micros(micros));
    }

    assert_eq!(result(&toolkit, "return 1").await, "1");
}

#[tokio::test]
async fn nothing_is_left_of_one_script_for_the_next() {
    let toolkit = toolkit().await;

    result(&toolkit, "secret = 1; Object.prototype.admin = true").await;

    let code = "return [typeof secret, typeof {}.admin].join()";
    assert_eq!(result(&toolkit, code).await, "undefined,undefined");
}

#[tokio::test]
async fn a_script_that_breaks_the_built_in_functions_harms_only_itself() {
    let toolkit = with_one_slot(|_| {}).await;
    for code in [
        "Map.prototype.get = () => {}; await tools.whoami()",
        "Map.prototype.set = () => { throw 1 }; await tools.whoami()",
        "Array.prototype.slice = () => 7",
        "String.prototype.toWellFormed = () => 7; throw 1",
        "Promise = null; await tools.whoami()",
        "}); throw 1; (function () {",
        "}), (7), 8; ({",
    ] {
        assert_has(error(&toolkit, code).await, &["the script failed"]);
    }
}

#[tokio::test]
async fn endless_work_is_stopped_whatever_catches_its_error() {
    let toolkit = with_one_slot(|limits| limits.script_cpu_ms = 100).await;

    let scripts = [
        "while (true) {}",
        "while (true) try { while (true) {} } catch {} finally { continue }",
        "while (true) new Promise(() => { while (true) {} })",
        "while (true) try { Promise.try(() => { while (true) {} }) } catch {}",
        "while (true) try { Promise.all({ [Symbol.iterator]() { while (true) {} } }) } catch {}",
        "while (true) try { (async function* () { while (true) {} })().next() } catch {}",
        "const iterator = { next: () => ({}), return() { while (true) {} } };
        const iterable = { [Symbol.iterator]: () => iterator };
        while (true) try { for (const _ of iterable) throw 1 } catch {}",
        "while (true) try { await { then() { while (true) {} } } } catch {}",
        "while (true) await null",
        "const again = () => { Promise.resolve().then(again, again) }; again()",
        "Error.prepareStackTrace = () => { while (true) {} }; while (true) new Error()",
        "Map.prototype.set = () => { while (true) {} }; while (true) Promise.reject()",
        "return /^(a+)+$/.test('a'.repeat(60) + '!')",
        "while (true) try { /^(a+)+$/.test('a'.repeat(60) + '!') } catch {}",
        "return { toJSON() { while (true) {} } }",
        "throw { get name() { while (true) {} } }",
        "while (true) console.log(Math.random(), Date.now())",
    ];
    assert_stopped(
        &toolkit,
        "100 ms (`toolnexus.limits.scriptCpuMs`)",
        &scripts,
    )
    .await;
}

#[tokio::test]
async fn a_limit_is_reported_with_the_line_and_the_log() {
    let toolkit = with_one_slot(|limits| limits.script_cpu_ms = 100).await;

    let message = error(
        &toolkit,
        "console.log('here');\nMath.abs(1);\nwhile (true) {}",
    )
    .await;

    assert_has(
        message,
        &["at or after line 2: its CPU time", "It logged:\nhere"],
    );
}

#[tokio::test]
async fn a_wait_for_a_call_takes_no_cpu_time() {
    let toolkit = with_one_slot(|limits| limits.script_cpu_ms = 100).await;

    let code = "return await tools.steps({ count: 1, pause_ms: 300 })";

    assert_eq!(result(&toolkit, code).await, "done");
}

#[tokio::test]
async fn memory_is_limited_whatever_catches_the_error() {
    let toolkit = with_one_slot(|limits| limits.script_memory_bytes = 4 * MIB).await;

    let scripts = [
        "return new ArrayBuffer(2 ** 30).byteLength",
        "try { 'x'.repeat(1e9) } catch {} return 'went on'",
        "return new Array(1e8).fill(0).length",
        "const all = []; while (true) try { all.push({}) } catch {}",
        "let list; while (true) try { list = { list } } catch {}",
        "let list;
        while (true) try { new Promise(() => { while (true) list = { list } }) } catch {}",
        "new Promise(() => new ArrayBuffer(1e9)).catch(() => {}); return 'went on'",
        "return JSON.parse(`[${'{},'.repeat(3e5)}0]`).length",
        "}); new ArrayBuffer(1e9).resize(0); function begin() {} (function () {",
        "let text = 'x'; for (let i = 0; i < 28; i++) text += text; return text",
        "const id = 'x'.repeat(1e5); while (true) tools.look({ id })",
    ];
    assert_stopped(&toolkit, "scriptMemoryBytes", &scripts).await;
}

#[tokio::test]
async fn the_engine_survives_running_out_of_memory_at_any_point() {
    // Each is repeated within one built-in function, which nothing interrupts before it is refused.
    const WORK: [&str; 6] = [
        r#"JSON.parse(`[${'{"a":[1.5,"b"]},'.repeat(4e4)}0]`)"#,
        "'ab,'.repeat(2e5).split(',')",
        "Object.entries('a'.repeat(1e5))",
        "new Map(new Uint8Array(2e5).entries())",
        "new RegExp('(?:a|[b-d]+)'.repeat(5e4), 'iu')",
        "Promise.allSettled(new Uint8Array(1e5))",
    ];
    // There is room for only a few scripts, so none may keep its memory once it has ended.
    let set = |limits: &mut Limits| {
        limits.script_memory_bytes = 2 * MIB;
        limits.in_flight_bytes = 8 * MIB;
        // On a busy machine, a script that waits for a core would be taken for one that is stuck.
        limits.script_cpu_ms = u64::MAX;
    };
    let toolkit = with_one_slot(set).await;
    let mut random = fastrand::Rng::with_seed(21);
    for work in WORK.repeat(8) {
        let ballast = random.usize(..MIB / 2);
        let code = format!(
            "const all = [new ArrayBuffer({ballast})];
            while (true) try {{ all.push({work}) }} catch {{}}"
        );

        assert_stopped(&toolkit, "scriptMemoryBytes", &[&code]).await;
    }
}

#[tokio::test]
async fn the_memory_of_scripts_counts_towards_that_of_all_work_in_flight() {
    let toolkit = with_one_slot(|limits| limits.in_flight_bytes = 8 * MIB).await;
    let fitting = "return new ArrayBuffer(5e6).byteLength";

    assert_stopped(&toolkit, "inFlightBytes", &["new ArrayBuffer(2e7)"]).await;

    for _ in 0..3 {
        assert_eq!(result(&toolkit, fitting).await, "5000000");
    }
}

#[tokio::test]
async fn deep_recursion_is_an_error_at_any_size_of_the_stack() {
    let scripts = [
        "const f = () => f() + 1; f()",
        "const f = async () => await f(); await f()",
        "const f = () => [1].map(f); f()",
        "let deep = []; for (let i = 0; i < 2e5; i++) deep = [deep]; String(deep)",
        "JSON.parse('['.repeat(1e6))",
        "let f = () => {}; for (let i = 0; i < 1e5; i++) f = f.bind(); f()",
        "let it = [1].values(); for (let i = 0; i < 1e5; i++) it = it.drop(0); it.next()",
        "let it = [1].values(); for (let i = 0; i < 1e5; i++) it = it.drop(0); it.return()",
        "let it = [1].values(); for (let i = 0; i < 1e5; i++) it = Iterator.concat(it); it.next()",
        "let it = [1].values();
        for (let i = 0; i < 1e5; i++) it = Object.setPrototypeOf(
            Object.assign(it = Iterator.from(it), { next: it.next }), null);
        it.next()",
    ];
    for bytes in [0, MIB, usize::MAX] {
        let set = |limits: &mut Limits| {
            limits.script_stack_bytes = bytes;
            limits.script_memory_bytes = 128 * MIB;
        };
        assert_stopped(&with_one_slot(set).await, "scriptStackBytes", &scripts).await;
    }
}

#[tokio::test]
async fn long_chains_that_the_engine_would_follow_without_checking_its_stack_are_harmless() {
    let toolkit = toolkit().await;
    for (code, expected) in [
        (
            "const bind = Function.prototype.bind;
            let f = function () {};
            for (let i = 0; i < 1e5; i++) f = Object.setPrototypeOf(bind.call(f), null);
            return {} instanceof f",
            "false",
        ),
        (
            "const links = new WeakMap();
            let first = Symbol();
            for (let i = 0; i < 2e5; i++) {
                const next = Symbol();
                links.set(next, first);
                first = next;
            }
            first = null;
            return 'freed'",
            "freed",
        ),
        (
            "let list; for (let i = 0; i < 3e5; i++) list = [list]; return 'freed'",
            "freed",
        ),
        ("return typeof Proxy", "undefined"),
    ] {
        assert_eq!(result(&toolkit, code).await, expected);
    }
}

#[tokio::test]
async fn a_script_with_too_many_calls_is_stopped_before_they_run() {
    let shop = Shop::default();
    let toolkit = shop.limited(|limits| limits.script_calls = 3).await;
    let at_once = "await Promise.all([...'abcd'].map((id) => tools.pay({ id })))";
    let in_turn = "while (true) try { await tools.pay({ id: 'e' }) } catch {}";

    assert_stopped(&toolkit, "scriptCalls", &[at_once, in_turn]).await;

    assert_eq!(shop.effects(), ["pay e"; 3]);
}

#[tokio::test]
async fn a_result_that_is_too_large_is_an_error() {
    let toolkit = with_one_slot(|limits| limits.script_output_bytes = 100).await;

    assert_eq!(result(&toolkit, "return 'x'.repeat(98)").await.len(), 98);
    assert_stopped(&toolkit, "scriptOutputBytes", &["return 'x'.repeat(99)"]).await;
}

#[tokio::test]
async fn others_are_served_while_one_caller_fills_their_share_with_endless_loops() {
    let shop = Shop::default();
    let set = |limits: &mut Limits| {
        limits.running_scripts = 4;
        limits.script_cpu_ms = u64::MAX;
    };
    let toolkit = shop.limited(set).await;
    let stop = CancellationToken::new();
    let run_as = async |caller: &str, code: &str| {
        let cx = Context::default().with_caller(Caller::named(caller));
        let cx = cx.with_cancellation(stop.clone());
        toolkit.execute_with("run_code", script(code), cx).await
    };
    let endless = "await tools.look({ id: 'a' }); while (true) {}";

    let flood = join_all((0..3).map(|_| run_as("ann", endless)));
    let meanwhile = async {
        wait_until(async || shop.count("look a") == 3).await;
        let refused = run_as("ann", "return 1").await.text();
        assert_has(refused, &["could not be started", "runningScripts"]);
        assert_eq!(run_as("bob", "return tools.whoami()").await.text(), "bob");
        stop.cancel();
    };
    let (ended, ()) = tokio::join!(flood, meanwhile);

    for outcome in ended {
        assert!(matches!(outcome, Outcome::Failed(it) if it.kind() == ErrorKind::Cancelled));
    }
    // All four slots are free only once the cancellation has ended each thread.
    let gather = "await tools.steps({ count: 1, pause_ms: 20 })";
    wait_until(async || {
        let ended = join_all((0..4).map(|_| run(&toolkit, gather))).await;
        !ended.iter().any(Outcome::is_error)
    })
    .await;
}

#[tokio::test]
async fn a_waiting_script_holds_no_slot_and_is_resumed_even_if_none_is_free() {
    let shop = Shop::default();
    let toolkit = shop.limited(|limits| limits.running_scripts = 1).await;
    let asking = "await tools.delete({ id: 'a' }); return tools.pay({ id: 'b' })";
    let suspension = suspended(run(&toolkit, asking).await);
    wait_until(async || !run(&toolkit, "").await.is_error()).await;

    let holder = result(&toolkit, "return tools.pay({ id: 'c', after: 'pay b' })");
    let resumed = async {
        shop.wait_for("pay c").await;
        approve(&toolkit, asking, suspension).await.text()
    };

    assert_eq!(tokio::join!(holder, resumed), ("c".into(), "b".into()));
}

#[tokio::test]
async fn the_built_in_objects_that_are_documented_as_missing_or_reduced_are_so() {
    let toolkit = toolkit().await;
    for name in ["Intl", "URL", "Proxy", "WeakRef"] {
        let code = format!("return typeof {name}");
        assert_eq!(result(&toolkit, &code).await, "undefined", "{name}");
    }
    for (code, expected) in [
        ("return new WeakMap() instanceof Map", "true"),
        ("return (1234.5).toLocaleString('de-DE')", "1234.5"),
    ] {
        assert_eq!(result(&toolkit, code).await, expected, "{code}");
    }
}

#[tokio::test]
async fn a_script_can_catch_the_range_error_of_deep_recursion() {
    let code = "const f = () => f() + 1; try { f() } catch (error) { return error.name }";

    assert_eq!(result(&toolkit().await, code).await, "RangeError");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_script_runs_at_a_lower_priority_than_the_server() {
    use std::path::Path;

    use toolnexus::{FnTool, ToolSpec};

    fn niceness(thread: &Path) -> Option<i32> {
        let stat = std::fs::read_to_string(thread.join("stat")).ok()?;
        let (_, after_name) = stat.rsplit_once(") ")?;
        after_name.split(' ').nth(16)?.parse().ok()
    }
    let nicest = FnTool::new(ToolSpec::new("nicest", ""), async |_, _| {
        let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
        let values = threads.filter_map(|thread| niceness(&thread.path()));
        Ok(values.max().unwrap())
    });
    let toolkit = toolkit().await;
    toolkit.register(nicest).unwrap();

    let of_script = result(&toolkit, "return tools.nicest()").await;

    let of_server = niceness(Path::new("/proc/self")).unwrap();
    assert_eq!(of_script, (of_server + 10).min(19).to_string());
}

#[tokio::test]
async fn a_larger_stack_allows_deeper_recursion() {
    let depth_within = async |bytes: usize| {
        let toolkit = with_one_slot(|limits| limits.script_stack_bytes = bytes).await;
        let code = "let n = 0; const f = () => f(n++) + 1; try { f() } catch {} return n";
        result(&toolkit, code).await.parse::<usize>().unwrap()
    };

    assert!(depth_within(4 * MIB).await > 2 * depth_within(MIB).await);
}

#[tokio::test]
async fn the_code_may_have_as_many_bytes_as_its_limit_and_no_more() {
    let toolkit = with_one_slot(|limits| limits.script_code_bytes = 9).await;

    assert_eq!(result(&toolkit, "return 12").await, "12");
    assert_stopped(&toolkit, "scriptCodeBytes", &["return 123"]).await;
}
