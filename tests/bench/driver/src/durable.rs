//! Durable work on the databases: steps, tasks that sleep, chunks and long conversations.

use std::time::{Duration, Instant};

use anyhow::Result;
use bench_common::CONNECTIONS;

use crate::load::{Work, load, load_for};
use crate::program::{Launch, Program};

const SLEEPERS: usize = 100_000;
const STEPS_A_TASK: usize = 100;
const TURNS: usize = 600;

/// A message to the agent at `path`, with `options` beside it and `members` in it.
fn send(path: &'static str, options: &str, members: &str, expected: &str) -> Work {
    let message = format!(
        r#"{{"messageId":"message-{{n}}",{members}"role":"ROLE_USER","parts":[{{"text":"hello"}}]}}"#
    );
    Work::A2a {
        path,
        method: "SendMessage",
        params: format!(r#"{{{options}"message":{message}}}"#),
        expected: expected.into(),
    }
}

/// The seconds that one request takes, and the kB that the program writes meanwhile.
async fn once(program: &Program, work: &Work) -> Result<(f64, f64)> {
    let before = program.written_bytes()?;
    let started = Instant::now();
    load(&program.addr, work, 1, |count| count == 0).await?;
    Ok((
        started.elapsed().as_secs_f64(),
        (program.written_bytes()? - before) / 1000.0,
    ))
}

pub async fn measure() -> Result<()> {
    let folder = tempfile::tempdir_in(crate::program::folder("CARGO_TARGET_DIR"))?;
    let stores = [
        ("SQLite", format!("file:{}", folder.path().display())),
        (
            "PostgreSQL",
            format!("{}/durable", std::env::var("POSTGRES")?),
        ),
    ];
    for (name, url) in stores {
        let program = Launch::of("ours-durable")
            .args(&["--store", &url])
            .start()
            .await?;
        println!(
            "\nOn {name}. What is written counts files and responses, and so only SQLite's writes."
        );

        let (seconds, written) =
            once(&program, &send("/a2a/streamer", "", "", "9998 9999 ")).await?;
        println!("10,000 chunks: {seconds:.2} s, and {written:.0} kB written.");

        let mut turns = Vec::new();
        for turn in 0..TURNS {
            let expected = format!("heard {} messages", 2 * turn + 1);
            turns.push(
                once(
                    &program,
                    &send("/a2a/talker", "", r#""contextId":"long","#, &expected),
                )
                .await?,
            );
        }
        for (which, some) in [("first", &turns[..50]), ("last", &turns[TURNS - 50..])] {
            let ms = crate::median(some.iter().map(|(seconds, _)| seconds * 1000.0));
            let written = crate::median(some.iter().map(|(_, written)| *written));
            println!(
                "Each of the {which} 50 of {TURNS} turns: {ms:.1} ms, and {written:.0} kB written."
            );
        }

        for connections in [1, CONNECTIONS] {
            let before = program.cpu_us()?;
            let started = Instant::now();
            let work = send("/a2a/stepper", "", "", "sum 4950");
            let steps = (STEPS_A_TASK
                * load_for(&program.addr, &work, connections, Duration::from_secs(5))
                    .await?
                    .len()) as f64;
            let rate = steps / started.elapsed().as_secs_f64();
            let cpu_us = (program.cpu_us()? - before) / steps;
            println!(
                "Steps in {connections} tasks at a time: {rate:.0} a second, and {cpu_us:.0} µs of CPU each."
            );
        }
        program.stop().await?;
        sleepers(&url).await?;
    }
    Ok(())
}

async fn sleepers(url: &str) -> Result<()> {
    let program = Launch::of("ours-durable")
        .args(&["--store", url])
        .start()
        .await?;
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
    let idle = (program.cpu_us()? - before) / 50_000.0;
    let (seconds, _) = once(&program, &send("/a2a/stepper", "", "", "sum 4950")).await?;
    println!(
        "MB after each {} tasks that sleep: {sizes:.1?}.",
        SLEEPERS / 4
    );
    println!(
        "With all asleep it uses {idle:.1}% of a core, and a task of {STEPS_A_TASK} steps takes {seconds:.2} s."
    );
    program.stop().await
}
