//! Notes in SQLite, as tools inside an axum app: `cargo run --example notes -- [ADDRESS] [FOLDER]`.
//!
//! The app's own page is `/notes`. MCP is at `/ai/mcp`, and A2A at `/ai/a2a/tools`:
//!
//! ```sh
//! curl 127.0.0.1:8080/ai/a2a/tools/message:send -H 'A2A-Version: 1.0' \
//!   --json '{"message": {"messageId": "1", "role": "ROLE_USER",
//!     "parts": [{"data": {"tool": "add_note", "arguments": {"text": "Buy milk"}}}]}}'
//! curl 127.0.0.1:8080/notes
//! ```
//!
//! `delete_note` waits for approval. Its task is in SQLite too, so the answer may come after a
//! restart.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use axum::{Json, Router, extract::State, http::StatusCode, routing::get};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePool};
use tokio::net::TcpListener;
use toolnexus::{A2aProfile, App, Context, McpProfile, SqlStore, ToolError, Toolkit, data, tool};

/// AUTOINCREMENT never gives an id out twice, so a late approval cannot delete a newer note.
const CREATE_TABLE: &str =
    "CREATE TABLE IF NOT EXISTS notes (id INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT NOT NULL)";

#[data]
struct Note {
    id: i64,
    text: String,
}

#[derive(Clone)]
struct Notes {
    pool: SqlitePool,
}

#[tool]
impl Notes {
    async fn open(file: PathBuf) -> sqlx::Result<Self> {
        let options = SqliteConnectOptions::new()
            .filename(file)
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal);
        let pool = SqlitePool::connect_with(options).await?;
        sqlx::query(CREATE_TABLE).execute(&pool).await?;
        Ok(Self { pool })
    }

    /// Save a note.
    #[tool]
    async fn add_note(
        &self,
        #[param(min_len = 1, max_len = 10_000)] text: String,
    ) -> sqlx::Result<Note> {
        let inserted = sqlx::query("INSERT INTO notes (text) VALUES (?)")
            .bind(&text)
            .execute(&self.pool)
            .await?;
        Ok(Note {
            id: inserted.last_insert_rowid(),
            text,
        })
    }

    /// List the latest 100 notes, newest first.
    #[tool(read_only)]
    async fn find_notes(
        &self,
        /// Only the notes that contain this text.
        containing: Option<&str>,
    ) -> sqlx::Result<Vec<Note>> {
        let sql = "SELECT id, text FROM notes WHERE instr(text, ?) ORDER BY id DESC LIMIT 100";
        let rows = sqlx::query_as(sql)
            .bind(containing.unwrap_or_default())
            .fetch_all(&self.pool)
            .await?;
        let notes = rows.into_iter().map(|(id, text)| Note { id, text });
        Ok(notes.collect())
    }

    /// Delete a note, once a person agrees.
    #[tool(destructive, idempotent)]
    async fn delete_note(&self, id: i64, cx: Context) -> Result<String, ToolError> {
        let text: Option<String> = sqlx::query_scalar("SELECT text FROM notes WHERE id = ?")
            .bind(id)
            .fetch_optional(&self.pool)
            .await?;
        let text = text.ok_or_else(|| format!("there is no note {id}"))?;
        // The answer runs the tool again from its first line, so nothing is written before the
        // question.
        cx.approve(format!("Delete {text:?}?"))?;
        sqlx::query("DELETE FROM notes WHERE id = ?")
            .bind(id)
            .execute(&self.pool)
            .await?;
        Ok(format!("deleted note {id}"))
    }
}

/// Handles the app's own route `/notes`. A tool is still a plain method, so a handler can call it.
async fn list(State(notes): State<Notes>) -> Result<Json<Vec<Note>>, StatusCode> {
    notes
        .find_notes(None)
        .await
        .map(Json)
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

/// Returns a future that completes on SIGINT or SIGTERM, or on their equivalents on Windows.
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    use tokio::signal::unix::{SignalKind, signal};
    #[cfg(unix)]
    let mut interrupt = signal(SignalKind::interrupt())?;
    #[cfg(unix)]
    let mut terminate = signal(SignalKind::terminate())?;

    #[cfg(windows)]
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    #[cfg(windows)]
    let mut terminate = tokio::signal::windows::ctrl_close()?;

    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut args = env::args().skip(1);
    let listener = TcpListener::bind(args.next().as_deref().unwrap_or("127.0.0.1:8080")).await?;
    let addr = listener.local_addr()?;
    if !addr.ip().is_loopback() {
        return Err(
            "this app has no authentication: give it a loopback address, such as 127.0.0.1:8080"
                .into(),
        );
    }
    let folder = PathBuf::from(args.next().as_deref().unwrap_or("notes-data"));
    fs::create_dir_all(&folder)?;

    let notes = Notes::open(folder.join("notes.db")).await?;
    let service = App::new(Toolkit::builder().discover().state(notes.clone()))
        .mcp(McpProfile::new().name("notes"))
        .a2a(A2aProfile::new())
        .store(SqlStore::open(&format!("file:{}", folder.display())).await?)
        .build()
        .await?;
    let app = Router::new()
        .route("/notes", get(list))
        .with_state(notes.clone())
        .nest("/ai", service.router());

    let stop_signal = stop_signal()?;
    let shutdown = async move {
        stop_signal.await;
        // axum waits for open streams, and they end only when the service stops. So the service
        // stops first.
        service.stop().await;
    };
    eprintln!("listening on http://{addr}");
    axum::serve(listener, app)
        .with_graceful_shutdown(shutdown)
        .await?;
    notes.pool.close().await;
    Ok(())
}
