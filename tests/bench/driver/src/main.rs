//! Gives each contestant one core, loads it from another, checks its answers, and prints the
//! figures.

mod builds;
mod contests;
mod durable;
mod flood;
mod http;
mod load;
mod program;
mod provider;
mod rounds;
mod scale;

use anyhow::{Context as _, Result, bail};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let pid = std::process::id().to_string();
    let mut pin = std::process::Command::new("taskset");
    program::output(pin.args(["--pid", "--cpu-list", program::LOAD_CORE, &pid]))?;

    for part in std::env::args().skip(1) {
        let measured = match part.as_str() {
            "mcp" => contests::mcp().await,
            "gateway" => contests::gateway().await,
            "large" => contests::large().await,
            "auth" => contests::auth().await,
            "cores" => contests::cores().await,
            "sqlite" => contests::sqlite().await,
            "steps" => contests::steps().await,
            "restate" => contests::restate().await,
            "a2a" => contests::a2a().await,
            "list" => contests::list().await,
            "loop" => contests::model_loop().await,
            "start" => scale::start().await,
            "memory" => scale::memory().await,
            "streams" => scale::streams().await,
            "flood" => flood::measure().await,
            "stores" => scale::stores().await,
            "durable" => durable::measure().await,
            "scripts" => scale::scripts(),
            "build" => builds::compare(),
            _ => bail!("there is no part called `{part}`"),
        };
        measured.with_context(|| format!("in the part `{part}`"))?;
    }
    Ok(())
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
