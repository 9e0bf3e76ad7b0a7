//! Runs scripts one after the other through the call path, and prints how long each kind takes.

use std::time::Instant;

use toolnexus::{Toolkit, json, tool};

/// Add two integers.
#[tool]
async fn add(a: i64, b: i64) -> i64 {
    a + b
}

const THOUSAND_CALLS: &str = "
    let sum = 0;
    for (let i = 0; i < 1000; i++) sum = Number(await tools.add({ a: sum, b: 1 }));
    return sum";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), toolnexus::Error> {
    let toolkit = Toolkit::builder()
        .discover()
        .build()
        .await?
        .with_code_mode();

    println!("| Script | Median, ms | p99, ms |\n|---|--:|--:|");
    for (title, code, expected, runs) in [
        ("No call", "return 1", "1", 5000),
        ("One call", "return tools.add({ a: 1, b: 2 })", "3", 5000),
        ("1,000 calls in turn", THOUSAND_CALLS, "1000", 200),
    ] {
        let mut times = Vec::new();
        for _ in 0..runs {
            let started = Instant::now();
            let outcome = toolkit.execute("run_code", json!({ "code": code })).await;
            times.push(started.elapsed());
            assert_eq!(outcome.text(), expected);
        }
        times.sort();
        let [median, p99] = [50, 99].map(|rank| times[runs * rank / 100].as_secs_f64() * 1000.0);
        println!("| {title} | {median:.2} | {p99:.2} |");
    }
    Ok(())
}
