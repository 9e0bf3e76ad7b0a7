//! Tools that take and give a great deal, for the tests of limits.

use toolnexus::{Value, tool};

use crate::office::work;

/// Give the length of a list or a text. With a job, hold on to it for as long as that takes.
#[tool]
pub async fn weigh(data: Value, job: Option<String>) -> std::io::Result<usize> {
    if let Some(job) = job {
        work("weigh", &job).await?;
    }
    Ok(match &data {
        Value::Array(items) => items.len(),
        other => other.as_str().unwrap_or_default().len(),
    })
}

/// Give a text of this many letters.
#[tool]
pub async fn write_out(letters: usize) -> String {
    "x".repeat(letters)
}
