//! Finds secrets in text, in JSON and in embedded files, and replaces them.

use std::collections::BTreeSet;
use std::ops::Range;

use aho_corasick::AhoCorasick;
use base64::Engine as _;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
use serde_json::{Map, Value};

use crate::support::json::to_json;
use crate::tool::{Output, ToolError};

const MASK: &str = "***";
/// A shorter secret could turn up by chance, in base64 or in a description.
const MIN_DISTINCT_BYTES: usize = 12;
/// A line of a secret that has several, such as a private key, is one itself from this length.
const MIN_LINE_BYTES: usize = 32;
/// The characters that are percent-encoded in a URL.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

pub(super) struct Matcher {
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
            secrets: AhoCorasick::new(forms).expect("the secrets are far below 2 GiB"),
            patterns: patterns.to_vec(),
        })
    }

    /// Whether `text` holds a secret that is too long to be a word there by chance.
    pub(super) fn has_long_secret(&self, text: &str) -> bool {
        let mut matches = self.secrets.find_overlapping_iter(text);
        matches.any(|found| found.len() >= MIN_DISTINCT_BYTES)
    }

    /// Replaces each match in `text`, and returns whether there was one.
    pub(super) fn redact_text(&self, text: &mut String) -> bool {
        // All are found before any is replaced, since a match may be a part of a longer one.
        let mut spans = self.spans_of_secrets(text.as_bytes());
        for pattern in &self.patterns {
            spans.extend(join(pattern.find_iter(text).map(|found| found.range())));
        }
        let Some(redacted) = mask(text.as_bytes(), spans) else {
            return false;
        };
        *text = String::from_utf8_lossy(&redacted).into_owned();
        true
    }

    fn spans_of_secrets(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let matches = self.secrets.find_overlapping_iter(bytes);
        join(matches.map(|found| found.range()))
    }

    /// Redacts each string, key and number in `value`.
    pub(super) fn redact_value(&self, value: &mut Value) {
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

    fn redact_members(&self, members: &mut Map<String, Value>) {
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

    /// Redacts the file that `value` holds in base64. Returns false if it holds none.
    fn redact_file(&self, value: &mut Value) -> bool {
        let Some(Ok(bytes)) = value.as_str().map(|text| BASE64_STANDARD.decode(text)) else {
            return false;
        };
        let redacted = match String::from_utf8(bytes) {
            Ok(mut text) => self.redact_text(&mut text).then(|| text.into_bytes()),
            Err(binary) => mask(binary.as_bytes(), self.spans_of_secrets(binary.as_bytes())),
        };
        if let Some(bytes) = redacted {
            *value = BASE64_STANDARD.encode(bytes).into();
        }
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
            self.redact_value(structured);
        }
        self.redact_members(&mut output.extra);
    }

    pub(super) fn redact_error(&self, error: &mut ToolError) {
        let mut message = error.message().to_owned();
        if self.redact_text(&mut message) {
            // The cause is dropped, since that of a server is passed on to an MCP client.
            let output = error.output().cloned();
            *error = ToolError::of(error.kind(), message).with_output(output);
        }
        if let Some(output) = error.output_mut() {
            self.redact_output(output);
        }
    }
}

/// Returns the forms in which a program may print a secret without meaning to hide it: as it is,
/// in JSON, in a URL, line by line, and within base64, as in a header for basic authentication.
fn forms_of(secret: &str) -> Vec<String> {
    let json = to_json(secret);
    let mut forms = vec![
        secret.to_owned(),
        json[1..json.len() - 1].to_owned(),
        utf8_percent_encode(secret, RESERVED).to_string(),
    ];
    let lines = secret.lines().map(str::trim);
    forms.extend(
        lines
            .filter(|line| line.len() >= MIN_LINE_BYTES)
            .map(str::to_owned),
    );

    // Base64 encodes three bytes at a time, and the secret may start at any of them.
    if secret.len() >= MIN_DISTINCT_BYTES {
        for skipped in 0..3 {
            let rest = &secret.as_bytes()[skipped..];
            forms.push(BASE64_STANDARD_NO_PAD.encode(&rest[..rest.len() / 3 * 3]));
        }
    }
    forms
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
