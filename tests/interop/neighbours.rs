//! A program that uses reqwest, rusqlite and uuid itself, with no dependency on schemars.

use std::sync::Mutex;

use rusqlite::Connection;
use toolnexus::{State, ToolError, tool};

/// Pass an id through the database.
#[tool]
fn select(id: uuid::Uuid, database: State<Mutex<Connection>>) -> Result<String, ToolError> {
    let database = database.lock().map_err(|_| "the lock is poisoned")?;
    Ok(database.query_row("SELECT ?", [id.to_string()], |row| row.get(0))?)
}

fn main() -> rusqlite::Result<()> {
    let http = reqwest::Client::new();
    toolnexus::serve!(
        state = http,
        state = Mutex::new(Connection::open_in_memory()?)
    );
    Ok(())
}
