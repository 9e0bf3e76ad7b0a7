//! An authenticated gateway over three MCP servers from npm, set up in `gateway.json`. With Node
//! installed:
//!
//! ```sh
//! export ADMIN_TOKEN=$(openssl rand -hex 16) READER_TOKEN=$(openssl rand -hex 16)
//! export FILES_ROOT=$(mktemp -d)
//! cargo run --example gateway &
//!
//! curl 127.0.0.1:8080/a2a/tools/message:send \
//!   -H "Authorization: Bearer $READER_TOKEN" -H 'A2A-Version: 1.0' \
//!   --json '{"message": {"messageId": "1", "role": "ROLE_USER",
//!     "parts": [{"data": {"tool": "files_list_allowed_directories", "arguments": {}}}]}}'
//! ```
//!
//! `reader` may only read. `admin` may use every tool, but a destructive call such as
//! `files_write_file` waits for approval. As an operator, `admin` also sees the servers and
//! everyone's calls at `/console`. MCP is at `/mcp`.
//!
//! The servers inherit the environment, tokens included, so the config leaves out `get-env`, which
//! would show it.

fn main() {
    toolnexus::serve!(config = concat!(env!("CARGO_MANIFEST_DIR"), "/gateway.json"))
}
