//! Finds the id of a message of which only the two ends have been kept, since it was too long.

use std::time::Duration;

use tokio::io::AsyncRead;
use tokio::time::timeout;

use crate::support::net::lines::Lines;

/// How long the rest of a line may take, if only its end can say whose it is.
const SKIP_TIMEOUT: Duration = Duration::from_secs(5);

/// Returns the numeric id of the line that begins with `start`, and of which `lines` has the rest.
/// Its first member apart from the id must be one of `members`, which tells a request from a
/// response.
pub(crate) async fn id_of_cut_line(
    lines: &mut Lines<impl AsyncRead + Unpin>,
    start: &[u8],
    members: [&str; 2],
) -> Option<u64> {
    let start = compact(start);
    let start = start.strip_prefix('{')?;
    let is_expected = |rest: &str| {
        let name = rest.split('"').nth(1);
        name.is_some_and(|name| members.contains(&name))
    };

    if let Some(rest) = start.strip_prefix(r#""id":"#) {
        let (id, rest) = rest.split_at(rest.find('"')?);
        return id.parse().ok().filter(|_| is_expected(rest));
    }
    if !is_expected(start) {
        return None;
    }
    // The TypeScript SDK writes the id last.
    let end = compact(&timeout(SKIP_TIMEOUT, lines.skip_rest()).await.ok()?.ok()?);
    let (_, id) = end.strip_suffix('}')?.rsplit_once(r#""id":"#)?;
    id.parse().ok()
}

/// Returns a piece of a message without its version and its separators.
fn compact(piece: &[u8]) -> String {
    let mut text = String::from_utf8_lossy(piece).into_owned();
    text.retain(|character| !character.is_ascii_whitespace() && character != ',');
    text.replace(r#""jsonrpc":"2.0""#, "")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::net::lines::Line;

    /// `LONG` in `line` stands for a string that makes it too long.
    async fn id_of_response(line: &str) -> Option<u64> {
        let line = line.replace("LONG", &format!("\"{}\"", "a".repeat(1000))) + "\r\n";
        let mut lines = Lines::new(line.as_bytes(), 500);
        let Ok(Some(Line::TooLong { start, .. })) = lines.next().await else {
            panic!("the line fits");
        };
        id_of_cut_line(&mut lines, &start, ["result", "error"]).await
    }

    #[tokio::test]
    async fn the_id_is_found_at_either_end() {
        let first = r#"{"jsonrpc": "2.0", "id": 12, "result": LONG}"#;
        assert_eq!(id_of_response(first).await, Some(12));

        let last = r#"{"error":LONG,"jsonrpc":"2.0","id":7}"#;
        assert_eq!(id_of_response(last).await, Some(7));
    }

    #[tokio::test]
    async fn an_id_within_a_result_or_of_a_request_is_not_taken() {
        for line in [
            r#"{"id":1,"method":"ping","params":LONG}"#,
            r#"{"method":"ping","params":LONG,"id":1}"#,
            r#"{"result":{"id":1,"result":LONG}}"#,
            r#"{"result":{"a":LONG,"id":7}}"#,
        ] {
            assert_eq!(id_of_response(line).await, None, "{line}");
        }
    }
}
