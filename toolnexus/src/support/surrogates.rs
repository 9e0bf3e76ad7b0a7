//! Repairs JSON whose strings hold half of a UTF-16 surrogate pair.
//!
//! JavaScript, Java and C# cut strings between the halves of an emoji, and then write the half that
//! is left as an escape such as `\ud83d`. JSON's grammar allows that, but a Rust string cannot hold
//! it, so the whole message would be unreadable.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::raw_json::escapes_next;

const ESCAPE_BYTES: usize = r"\ud83d".len();
const REPLACEMENT: &[u8; ESCAPE_BYTES] = br"\ufffd";
const HIGH: RangeInclusive<u16> = 0xD800..=0xDBFF;
const LOW: RangeInclusive<u16> = 0xDC00..=0xDFFF;

static UNICODE_ESCAPE: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(br"\u"));

/// Replaces each lone surrogate with the escape of U+FFFD, which has the same length.
pub(crate) fn repair(json: &mut [u8]) {
    let mut start = 0;
    while let Some(position) = find_lone(json, start) {
        start = position + ESCAPE_BYTES;
        json[position..start].copy_from_slice(REPLACEMENT);
    }
}

/// Returns a repaired copy of `json`, or `None` if it needs no repair.
pub(crate) fn repaired(json: &[u8]) -> Option<Vec<u8>> {
    find_lone(json, 0)?;
    let mut copy = json.to_vec();
    repair(&mut copy);
    Some(copy)
}

/// Returns the position of the first lone surrogate from `start` on.
fn find_lone(json: &[u8], mut start: usize) -> Option<usize> {
    loop {
        let position = start + UNICODE_ESCAPE.find(json.get(start..)?)?;
        let next = position + ESCAPE_BYTES;
        start = match code_unit(json, position) {
            // The backslash is itself escaped.
            _ if escapes_next(&json[..position]) => position + 2,
            Some(unit) if HIGH.contains(&unit) => match code_unit(json, next) {
                Some(second) if LOW.contains(&second) => next + ESCAPE_BYTES,
                _ => return Some(position),
            },
            Some(unit) if LOW.contains(&unit) => return Some(position),
            _ => position + 2,
        };
    }
}

/// Reads the escape `\uXXXX` at `position`.
fn code_unit(json: &[u8], position: usize) -> Option<u16> {
    let digits = json.get(position..)?.strip_prefix(br"\u")?.get(..4)?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_lone_half_is_replaced() {
        let json = br#""\uD83D \ude00 \ud83d\ud83d\ude00 \ud83d\n \ud83d""#;
        let text: String = serde_json::from_slice(&repaired(json).unwrap()).unwrap();
        assert_eq!(
            text,
            "\u{fffd} \u{fffd} \u{fffd}\u{1f600} \u{fffd}\n \u{fffd}"
        );
    }

    #[test]
    fn pairs_and_escaped_backslashes_need_no_repair() {
        for json in [
            r#""\ud83d\ude00""#,
            r#""\\ud83d""#,
            r#""\u00e9"#,
            r"\ud8",
            r"\",
        ] {
            assert_eq!(repaired(json.as_bytes()), None, "{json}");
        }
    }
}
