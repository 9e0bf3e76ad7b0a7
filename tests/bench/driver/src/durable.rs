//! Durable work on the databases: tasks that sleep, chunks and long conversations.

use std::time::{Duration, Instant};

use anyhow::Result;
use bench_common::STEPS;

use crate::load::{Work, load, sum_of_steps};
use crate::program::{Launch, Program};

const SLEEPERS: usize = 100_000;
const TURNS: usize = 600;

/// A message to the agent at `path`. `options` is JSON text that goes beside the message, and
/// `members` is JSON text that goes inside it.
pub fn send(path: &'static str, options: &str, members: &str, expected: &str) -> Work {
    let content = r#""role":"ROLE_USER","parts":[{"text":"hello"}]"#;
    let message = format!(r#"{{"messageId":"message-{{n}}",{members}{content}}}"#);
    Work::A2a {
        path,
        method: "SendMessage",
        params: format!(r#"{{{options}"message":{message}}}"#),
        expected: expected.into(),
    }
}

/// What one request cost.
struct Cost {
    seconds: f64,
    written_kb: f64,
}

async fn send_once(program: &Program, work: &Work) -> Result<Cost> {
    let before = program.written_bytes()?;
    let started = Instant::now();
    load(&program.addr, work, 1, |count| count == 0).await?;
    Ok(Cost {
        seconds: started.elapsed().as_secs_f64(),
        written_kb: (program.written_bytes()? - before) / 1000.0,
    })
}

async fn start(url: &str) -> Result<Program> {
    let launch = Launch::of("ours-durable").args(&["--store", url]);
    launch.start().await
}

pub async fn measure() -> Result<()> {
    let folder = tempfile::tempdir_in(crate::program::folder("CARGO_TARGET_DIR"))?;
    let sqlite = format!("file:{}", folder.path().display());
    let postgres = format!("{}/durable", std::env::var("POSTGRES")?);
    for (name, url) in [("SQLite", sqlite), ("PostgreSQL", postgres)] {
        let program = start(&url).await?;
        println!(
            "\nOn {name}. What is written counts files and responses, and so only SQLite's writes."
        );
        chunks(&program).await?;
        conversation(&program).await?;
        program.stop().await?;
        sleepers(&url).await?;
    }
    Ok(())
}

async fn chunks(program: &Program) -> Result<()> {
    let cost = send_once(program, &send("/a2a/streamer", "", "", "9998 9999 ")).await?;
    println!(
        "10,000 chunks: {:.2} s, and {:.0} kB written.",
        cost.seconds, cost.written_kb
    );
    Ok(())
}

async fn conversation(program: &Program) -> Result<()> {
    let mut turns = Vec::new();
    for turn in 0..TURNS {
        let expected = format!("heard {} messages", 2 * turn + 1);
        let work = send("/a2a/talker", "", r#""contextId":"long","#, &expected);
        turns.push(send_once(program, &work).await?);
    }
    for (which, costs) in [("first", &turns[..50]), ("last", &turns[TURNS - 50..])] {
        let ms = crate::median(costs.iter().map(|cost| cost.seconds * 1000.0));
        let kb = crate::median(costs.iter().map(|cost| cost.written_kb));
        println!("Each of the {which} 50 of {TURNS} turns: {ms:.1} ms, and {kb:.0} kB written.");
    }
    Ok(())
}

async fn sleepers(url: &str) -> Result<()> {
    let program = start(url).await?;
    let work = send(
        "/a2a/sleeper",
        r#""configuration":{"returnImmediately":true},"#,
        "",
        "TASK_STATE_SUBMITTED",
    );
    let mut sizes = Vec::new();
    for _ in 0..4 {
        // A few at a time, so that the load does not outrun the store and fill the queue.
        load(&program.addr, &work, 4, |count| count < SLEEPERS / 4).await?;
        tokio::time::sleep(Duration::from_secs(3)).await;
        sizes.push(program.megabytes("VmRSS")?);
    }
    let before = program.cpu_us()?;
    tokio::time::sleep(Duration::from_secs(5)).await;
    // One per cent of a core for five seconds is 50,000 µs.
    let idle = (program.cpu_us()? - before) / 50_000.0;
    let stepping = send("/a2a/stepper", "", "", &sum_of_steps());
    let seconds = send_once(&program, &stepping).await?.seconds;
    println!(
        "MB after each {} tasks that sleep: {sizes:.1?}.",
        SLEEPERS / 4
    );
    println!(
        "With all asleep it uses {idle:.1}% of a core, and a task of {STEPS} steps takes \
         {seconds:.2} s."
    );
    program.stop().await
}
