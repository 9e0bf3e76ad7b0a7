//! A bare loop of durable inserts into SQLite. For each line on stdin it inserts that many rows,
//! and prints a line.
//!
//! A row has a random key and the length of a small task's record, and 32 share a commit.

use bench_common::CONNECTIONS;
use rusqlite::Connection;

const SET_UP: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    CREATE TABLE rows (id TEXT PRIMARY KEY, record TEXT)";
const RECORD_BYTES: usize = 512;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let database = Connection::open("rows.db")?;
    database.execute_batch(SET_UP)?;
    let mut insert = database.prepare("INSERT INTO rows VALUES (hex(randomblob(18)), ?1)")?;
    let record = "x".repeat(RECORD_BYTES);

    println!("listening on stdin");
    for line in std::io::stdin().lines() {
        for _ in 0..line?.parse::<usize>()?.div_ceil(CONNECTIONS) {
            database.execute_batch("BEGIN IMMEDIATE")?;
            for _ in 0..CONNECTIONS {
                insert.execute([&record])?;
            }
            database.execute_batch("COMMIT")?;
        }
        println!("done");
    }
    Ok(())
}
