//! Finds secrets in text, in JSON and in embedded files, and replaces them.

use std::collections::BTreeSet;
use std::ops::Range;

use aho_corasick::AhoCorasick;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use regex::Regex;
use serde_json::{Map, Value};

use super::forms::{MIN_DISTINCT_BYTES, forms_of};
use crate::tool::{Output, ToolError};

const MASK: &str = "***";
/// How much of a secret must be left of it in a clipped message to be recognised.
const MIN_CLIPPED_BYTES: usize = 6;
/// How many places at which a message has been clipped are examined.
const MAX_CLIPS: usize = 8;
/// A shorter string may be a token that only happens to be valid base64.
const MIN_FILE_CHARS: usize = 128;

pub(crate) struct Matcher {
    forms: BTreeSet<String>,
    /// Finds each secret, in each of its forms.
    secrets: AhoCorasick,
    patterns: Vec<Regex>,
}

impl Matcher {
    /// Returns `None` if there is nothing to find.
    pub(super) fn new(secrets: &[String], patterns: &[Regex]) -> Option<Self> {
        let mut forms: BTreeSet<_> = secrets.iter().flat_map(|it| forms_of(it)).collect();
        forms.remove("");
        if forms.is_empty() && patterns.is_empty() {
            return None;
        }
        Some(Self {
            secrets: AhoCorasick::new(&forms).expect("the secrets are far below 2 GiB"),
            forms,
            patterns: patterns.to_vec(),
        })
    }

    /// Whether `text` holds a secret that is too long to be a word there by chance.
    pub(super) fn has_long_secret(&self, text: &str) -> bool {
        let mut matches = self.secrets.find_overlapping_iter(text);
        matches.any(|found| found.len() >= MIN_DISTINCT_BYTES)
    }

    /// Replaces each match in `text`, and returns whether there was one.
    pub(crate) fn redact_text(&self, text: &mut String) -> bool {
        let spans = self.spans_in(text);
        mask_text(text, spans)
    }

    /// All are found before any is replaced, since a match may be a part of a longer one.
    fn spans_in(&self, text: &str) -> Vec<Range<usize>> {
        let mut spans = self.spans_of_secrets(text.as_bytes());
        for pattern in &self.patterns {
            spans.extend(join(pattern.find_iter(text).map(|found| found.range())));
        }
        spans
    }

    /// Redacts a message in which this program may have clipped a quotation within a secret.
    pub(crate) fn redact_message(&self, message: &mut String) -> bool {
        let mut spans = self.spans_in(message);
        for (end, _) in message.rmatch_indices('…').take(MAX_CLIPS) {
            let before = &message.as_bytes()[..end];
            for form in self.forms.iter().map(String::as_bytes) {
                let mut lengths = MIN_CLIPPED_BYTES..form.len();
                let kept = lengths.rfind(|&length| before.ends_with(&form[..length]));
                spans.extend(kept.map(|length| end - length..end));
            }
        }
        mask_text(message, spans)
    }

    fn spans_of_secrets(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let matches = self.secrets.find_overlapping_iter(bytes);
        join(matches.map(|found| found.range()))
    }

    /// Redacts each string, key and number in `value`.
    pub(crate) fn redact_value(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                self.redact_text(text);
            }
            Value::Number(number) => {
                let mut text = number.to_string();
                if self.redact_text(&mut text) {
                    *value = text.into();
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_value(item)),
            Value::Object(members) => self.redact_members(members),
            Value::Null | Value::Bool(_) => {}
        }
    }

    pub(crate) fn redact_members(&self, members: &mut Map<String, Value>) {
        let is_block = members.contains_key("mimeType") || members.contains_key("uri");
        let mut has_secret_key = false;
        for (key, value) in members.iter_mut() {
            has_secret_key |=
                self.secrets.is_match(key) || self.patterns.iter().any(|it| it.is_match(key));
            let is_file = is_block && matches!(key.as_str(), "blob" | "data");
            if !(is_file && self.redact_file(value)) {
                self.redact_value(value);
            }
        }

        if has_secret_key {
            for (mut key, value) in std::mem::take(members) {
                self.redact_text(&mut key);
                // Two keys may have become the same, and neither value is to be lost.
                if members.contains_key(&key) {
                    key = format!("{key}{}", members.len());
                }
                members.insert(key, value);
            }
        }
    }

    /// Redacts the file that `value` holds in base64. Returns false if it may be mere text.
    fn redact_file(&self, value: &mut Value) -> bool {
        let Value::String(text) = value else {
            return false;
        };
        let Ok(mut bytes) = BASE64_STANDARD.decode(&*text) else {
            return false;
        };
        if self.redact_bytes(&mut bytes) {
            *text = BASE64_STANDARD.encode(bytes);
            return true;
        }
        text.len() >= MIN_FILE_CHARS && !self.has_long_secret(text)
    }

    /// Redacts a file, and returns whether it has changed. Patterns apply only if it is text.
    pub(crate) fn redact_bytes(&self, bytes: &mut Vec<u8>) -> bool {
        let spans = match std::str::from_utf8(bytes) {
            Ok(text) => self.spans_in(text),
            Err(_) => self.spans_of_secrets(bytes),
        };
        let Some(masked) = mask(bytes, spans) else {
            return false;
        };
        *bytes = masked;
        true
    }

    pub(super) fn redact_output(&self, output: &mut Output) {
        for content in &mut output.content {
            if let Some(text) = content.plain_text_mut() {
                self.redact_text(text);
            } else if let Some(block) = content.block_mut() {
                self.redact_value(block);
            }
        }
        if let Some(structured) = &mut output.structured {
            self.redact_value(structured.get_mut());
        }
        self.redact_members(&mut output.extra);
    }

    pub(in crate::toolkit) fn redact_error(&self, error: &mut ToolError) {
        let mut cause = error
            .source()
            .map(|it| format!("{it:?}"))
            .unwrap_or_default();
        if error.redact_messages(|text| self.redact_message(text)) || self.redact_text(&mut cause) {
            // The cause is dropped, since that of a server is passed on to an MCP client.
            error.drop_source();
        }
        if let Some(output) = error.output_mut() {
            self.redact_output(output);
        }
    }
}

/// Joins each span with the one before it, if they touch.
fn join(spans: impl IntoIterator<Item = Range<usize>>) -> Vec<Range<usize>> {
    let mut joined: Vec<Range<usize>> = Vec::new();
    for span in spans.into_iter().filter(|span| !span.is_empty()) {
        match joined.last_mut() {
            Some(last) if span.start <= last.end => {
                *last = last.start.min(span.start)..last.end.max(span.end);
            }
            _ => joined.push(span),
        }
    }
    joined
}

/// Masks each of `spans` in `text`, and returns whether there is one.
fn mask_text(text: &mut String, spans: Vec<Range<usize>>) -> bool {
    let Some(masked) = mask(text.as_bytes(), spans) else {
        return false;
    };
    *text = String::from_utf8_lossy(&masked).into_owned();
    true
}

/// Returns `bytes` with each of `spans` masked, or `None` if there are none.
fn mask(bytes: &[u8], mut spans: Vec<Range<usize>>) -> Option<Vec<u8>> {
    if spans.is_empty() {
        return None;
    }
    spans.sort_by_key(|span| span.start);

    let mut masked = Vec::with_capacity(bytes.len());
    let mut end = 0;
    for span in join(spans) {
        masked.extend_from_slice(&bytes[end..span.start]);
        masked.extend_from_slice(MASK.as_bytes());
        end = span.end;
    }
    masked.extend_from_slice(&bytes[end..]);
    Some(masked)
}
