//! Estimates how much memory JSON takes once it is parsed, without parsing it.
//!
//! The length of the text says little. `0,` is 2 bytes on the wire and 72 as a [`Value`], and
//! `{"":0},` is 7 and nearly 500. So the text is scanned for its structure, and each array and
//! object is counted with the allocations that the parser would make for it.

use axum::http::HeaderMap;
use serde::Serialize;
use serde_json::{Map, Value};

use super::raw_json::escapes_next;

/// What an allocator adds to each allocation, with its rounding.
const ALLOCATION: usize = 24;
/// One member of an object: its hash, its key and its value.
const MEMBER: usize = size_of::<u64>() + size_of::<String>() + size_of::<Value>();
/// One bucket in the hash table of an object.
const BUCKET: usize = size_of::<usize>() + 1;
/// The spare capacity of an array with more items than this is never touched, so it takes no
/// memory.
const LARGE_ARRAY_ITEMS: usize = 1 << 16;
/// The parser stops at 128 levels, and a stored record wraps a request in a few more.
const MAX_DEPTH: usize = 160;

/// The size of some JSON, as text and as a tree of values.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Footprint {
    /// The length of the text. The strings of the tree take at most as much again.
    pub(crate) text: usize,
    /// The bytes of the tree, apart from the contents of its strings.
    pub(crate) tree: usize,
    /// How many values there are. The keys of objects do not count.
    pub(crate) values: usize,
    /// How deeply its arrays and objects nest.
    pub(crate) depth: usize,
}

impl Footprint {
    /// Measures `json`, which need not be valid.
    pub(crate) fn of_json(json: &[u8]) -> Self {
        let mut scanner = Scanner::new();
        scanner.scan(json);
        scanner.finish()
    }

    /// Returns a footprint that is at least that of `json`, in a fraction of the time. It takes
    /// each bracket and comma for structure, also within a string.
    pub(crate) fn at_most(json: &[u8]) -> Self {
        let openers = count_openers(json);
        let commas = count(json, |byte| byte == b',');
        let quotes = count(json, |byte| byte == b'"');
        // A container has room for little more than twice its members.
        let per_comma = 2 * object_bytes(1) / 3;
        Self {
            text: json.len(),
            tree: openers * object_bytes(1) + commas * per_comma + quotes.div_ceil(2) * ALLOCATION,
            values: 1 + openers + commas,
            depth: openers,
        }
    }

    /// Measures the JSON of `value`, without allocating that JSON.
    pub(crate) fn of(value: &(impl Serialize + ?Sized)) -> Self {
        let mut scanner = Scanner::new();
        let _ = serde_json::to_writer(&mut scanner, value);
        scanner.finish()
    }

    /// The bytes of one parsed copy.
    pub(crate) fn parsed(self) -> usize {
        self.text + self.tree
    }
}

/// Estimates the bytes that `value` takes in memory, from the length and structure of its JSON.
pub(crate) fn heap_size(value: &(impl Serialize + ?Sized)) -> usize {
    Footprint::of(value).parsed()
}

/// Estimates the bytes that a JSON object takes in memory. An empty one allocates nothing.
pub(crate) fn heap_size_of_map(members: &Map<String, Value>) -> usize {
    if members.is_empty() {
        0
    } else {
        heap_size(members)
    }
}

/// Estimates the bytes that HTTP headers take in memory.
pub(crate) fn heap_size_of_headers(headers: &HeaderMap) -> usize {
    let sizes = headers
        .iter()
        .map(|(name, value)| name.as_str().len() + value.len());
    sizes.sum::<usize>() + headers.len() * MEMBER
}

/// Adds up a [`Footprint`] from JSON that may arrive in pieces.
struct Scanner {
    total: Footprint,
    /// How many commas each open array or object has had so far, the outermost first.
    commas: [u32; MAX_DEPTH],
    depth: usize,
    /// Whether nothing has followed the last opening bracket.
    is_empty: bool,
    is_in_string: bool,
    is_escaped: bool,
}

impl Scanner {
    fn new() -> Self {
        Self {
            total: Footprint {
                values: 1,
                ..Footprint::default()
            },
            commas: [0; MAX_DEPTH],
            depth: 0,
            is_empty: false,
            is_in_string: false,
            is_escaped: false,
        }
    }

    fn scan(&mut self, mut json: &[u8]) {
        self.total.text += json.len();
        while let [byte, rest @ ..] = json {
            if self.is_in_string {
                json = self.skip_string(json);
                continue;
            }
            json = rest;
            match byte {
                b' ' | b'\t' | b'\r' | b'\n' => continue,
                b'"' => {
                    self.is_in_string = true;
                    self.total.tree += ALLOCATION;
                }
                b',' => self.count_comma(),
                b'[' | b'{' => self.open(),
                b']' => self.close(array_bytes),
                b'}' => self.close(object_bytes),
                _ => {}
            }
            self.is_empty = matches!(byte, b'[' | b'{');
        }
    }

    /// Skips to the next quote within a string, and returns what follows that.
    fn skip_string<'a>(&mut self, json: &'a [u8]) -> &'a [u8] {
        if std::mem::take(&mut self.is_escaped) {
            return &json[1..];
        }
        let Some(quote) = memchr::memchr(b'"', json) else {
            self.is_escaped = escapes_next(json);
            return &[];
        };
        self.is_in_string = escapes_next(&json[..quote]);
        &json[quote + 1..]
    }

    fn open(&mut self) {
        self.depth += 1;
        self.total.depth = self.total.depth.max(self.depth);
    }

    fn count_comma(&mut self) {
        let commas = &mut self.commas[self.depth.min(MAX_DEPTH - 1)];
        *commas = commas.saturating_add(1);
    }

    fn close(&mut self, bytes_for: fn(usize) -> usize) {
        let commas = std::mem::take(&mut self.commas[self.depth.min(MAX_DEPTH - 1)]);
        self.depth = self.depth.saturating_sub(1);
        if !self.is_empty {
            let items = commas as usize + 1;
            self.total.values += items;
            self.total.tree = self.total.tree.saturating_add(bytes_for(items));
        }
    }

    /// A parser builds all that comes before an error, so what is still open counts too.
    fn finish(mut self) -> Footprint {
        self.depth = self.depth.min(MAX_DEPTH - 1);
        while self.depth > 0 {
            self.close(object_bytes);
        }
        self.total
    }
}

impl std::io::Write for Scanner {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.scan(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Counts the bytes that `is_counted`. The count of each chunk fits in a `u8`, which lets the
/// compiler vectorise the loop.
fn count(json: &[u8], is_counted: impl Fn(u8) -> bool) -> usize {
    let in_chunk =
        |chunk: &[u8]| -> u8 { chunk.iter().map(|byte| u8::from(is_counted(*byte))).sum() };
    let chunks = json.chunks(128);
    chunks.map(|chunk| usize::from(in_chunk(chunk))).sum()
}

/// Counts the brackets that may open an array or an object.
pub(crate) fn count_openers(json: &[u8]) -> usize {
    count(json, |byte| matches!(byte, b'{' | b'['))
}

/// A `Vec` starts with room for four items, and doubles.
fn array_bytes(items: usize) -> usize {
    let capacity = if items > LARGE_ARRAY_ITEMS {
        items
    } else {
        items.max(4).next_power_of_two()
    };
    ALLOCATION + capacity.saturating_mul(size_of::<Value>())
}

/// An object has a hash table that is at most seven eighths full, and a list of as many members as
/// the table can take.
fn object_bytes(members: usize) -> usize {
    let buckets = (members + members / 7 + 1).max(4).next_power_of_two();
    let capacity = buckets - buckets.div_ceil(8);
    2 * ALLOCATION + buckets * BUCKET + capacity.saturating_mul(MEMBER)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values_in(json: &str) -> usize {
        Footprint::of_json(json.as_bytes()).values
    }

    #[test]
    fn each_value_counts_once_and_keys_do_not() {
        assert_eq!(values_in("1"), 1);
        assert_eq!(values_in("[ ]"), 1);
        assert_eq!(values_in(r#"{"a": [1, {}, []], "b": null}"#), 6);
    }

    #[test]
    fn punctuation_within_a_string_does_not_count() {
        assert_eq!(values_in(r#"["[1,2]\",{\\", 3]"#), 3);
    }

    #[test]
    fn json_that_is_cut_short_counts_as_far_as_it_goes() {
        assert_eq!(values_in("[[1,2,3"), 5);
    }

    #[test]
    fn a_value_measures_the_same_as_its_text() {
        let value = serde_json::json!({ "a\"": ["\\", ",", [0.5, {}]], "": "\n[" });
        let text = value.to_string();

        assert_eq!(Footprint::of(&value), Footprint::of_json(text.as_bytes()));
    }

    #[test]
    fn the_quick_bound_is_never_below_the_measure() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = [
            "{", "}", "[", "]", ",", ",0,0,0,0", "\"", "\\", "\"k\":", "1",
        ];
        for _ in 0..5000 {
            let length = random.usize(..60);
            let json: String = (0..length)
                .map(|_| random.choice(pieces).unwrap())
                .collect();
            // What follows a stray closing bracket is never parsed.
            let json = format!("{}{json}", "[".repeat(json.matches([']', '}']).count()));

            let measured = Footprint::of_json(json.as_bytes());
            let bound = Footprint::at_most(json.as_bytes());
            assert!(bound.tree >= measured.tree, "{json}");
            assert!(bound.values >= measured.values, "{json}");
            assert!(bound.depth >= measured.depth, "{json}");
        }
    }

    #[test]
    fn an_array_is_counted_with_the_capacity_that_the_parser_gives_it() {
        for items in [1, 4, 5, 33, 1000] {
            let json = Value::from(vec![0; items]).to_string();
            let parsed: Vec<Value> = serde_json::from_str(&json).unwrap();

            let tree = Footprint::of_json(json.as_bytes()).tree;
            assert_eq!(tree, ALLOCATION + parsed.capacity() * size_of::<Value>());
        }
    }
}
