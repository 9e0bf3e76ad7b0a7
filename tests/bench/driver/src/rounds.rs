//! Gives the same work to several contestants in turns, and compares them.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use bench_common::CONNECTIONS;

use crate::load::{Work, load_for, percentile_ms};
use crate::median;
use crate::program::{Launch, Program};

const ROUNDS: usize = 5;
const WARM_UP: Duration = Duration::from_millis(500);
const ROUND: Duration = Duration::from_secs(3);

pub struct Contestant {
    name: &'static str,
    launch: Launch,
    /// The requests that it is sent. A loop has none, since it makes its own work.
    work: Option<Work>,
    /// How many requests or runs are under way at a time.
    pub connections: usize,
    /// How many of what is counted, such as steps, each request or run is.
    pub units: u32,
}

impl Contestant {
    pub fn server(name: &'static str, launch: Launch, work: Work) -> Self {
        Self {
            work: Some(work),
            ..Self::looping(name, launch)
        }
    }

    pub fn looping(name: &'static str, launch: Launch) -> Self {
        Self {
            name,
            launch,
            work: None,
            connections: CONNECTIONS,
            units: 1,
        }
    }
}

/// The figures of one contestant in one round.
struct Round {
    cpu_us: f64,
    each_second: f64,
    p99_ms: Option<f64>,
    peak_mb: f64,
}

/// Warms up a loop, and returns the number of runs that will take it about one round.
async fn warm_up_loop(program: &mut Program, at_a_time: usize) -> Result<usize> {
    let started = Instant::now();
    let mut runs = 0;
    while started.elapsed() < WARM_UP {
        program.run(at_a_time).await?;
        runs += at_a_time;
    }
    let in_a_round = runs as f64 * ROUND.div_duration_f64(started.elapsed());
    Ok((in_a_round as usize).max(at_a_time))
}

async fn run_round(contestant: &Contestant) -> Result<Round> {
    let connections = contestant.connections;
    let mut program = contestant.launch.start().await?;
    let mut count = match &contestant.work {
        Some(work) => {
            load_for(&program.addr, work, connections, WARM_UP).await?;
            0
        }
        None => warm_up_loop(&mut program, connections).await?,
    };

    let cpu_before = program.cpu_us()?;
    let started = Instant::now();
    let mut p99_ms = None;
    match &contestant.work {
        Some(work) => {
            let times = load_for(&program.addr, work, connections, ROUND).await?;
            count = times.len();
            p99_ms = Some(percentile_ms(&times, 99));
        }
        None => program.run(count).await?,
    }
    let count = count as f64 * f64::from(contestant.units);
    Ok(Round {
        cpu_us: (program.cpu_us()? - cpu_before) / count,
        each_second: count / started.elapsed().as_secs_f64(),
        p99_ms,
        peak_mb: program.megabytes("VmHWM")?,
    })
}

/// Runs the contestants in turns, and compares the first with each of the others, round by round.
pub async fn contest(title: &str, contestants: &[Contestant]) -> Result<()> {
    let mut results: Vec<Vec<Round>> = contestants.iter().map(|_| Vec::new()).collect();
    for _ in 0..ROUNDS {
        for (contestant, rounds) in contestants.iter().zip(&mut results) {
            let round = run_round(contestant).await;
            rounds.push(round.with_context(|| format!("{title}: {}", contestant.name))?);
        }
    }

    println!("\n| {title} | CPU, µs | The first's CPU ÷ this | Each second | p99, ms | Peak, MB |");
    println!("|---|--:|--:|--:|--:|--:|");
    for (contestant, rounds) in contestants.iter().zip(&results) {
        print_row(contestant, rounds, &results[0]);
    }
    Ok(())
}

fn print_row(contestant: &Contestant, rounds: &[Round], rounds_of_first: &[Round]) {
    let name = contestant.name;
    let cpu_us = median(rounds.iter().map(|round| round.cpu_us));
    let pairs = rounds_of_first.iter().zip(rounds);
    let ratio = median(pairs.map(|(first, this)| first.cpu_us / this.cpu_us));
    let each_second = median(rounds.iter().map(|round| round.each_second));
    let p99 = match contestant.work {
        Some(_) => format!(
            "{:.1}",
            median(rounds.iter().filter_map(|round| round.p99_ms))
        ),
        None => String::new(),
    };
    let peak_mb = median(rounds.iter().map(|round| round.peak_mb));
    println!("| {name} | {cpu_us:.1} | {ratio:.3} | {each_second:.0} | {p99} | {peak_mb:.0} |");
}
