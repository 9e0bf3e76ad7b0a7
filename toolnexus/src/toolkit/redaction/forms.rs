//! The forms in which a program may print a secret without meaning to hide it.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use percent_encoding::{AsciiSet, utf8_percent_encode};

use crate::support::json::to_json;
use crate::support::messages::escape_in_json;
use crate::support::net::path::RESERVED;

/// A shorter secret could turn up by chance, in base64 or in a description.
pub(super) const MIN_DISTINCT_BYTES: usize = 12;
/// A line of a secret that has several, such as a private key, is one itself from this length.
const MIN_LINE_BYTES: usize = 32;

/// The characters that Python's `quote` encodes.
const IN_PATHS: &AsciiSet = &RESERVED.remove(b'/');
/// Those that JavaScript's `encodeURIComponent` encodes.
const IN_COMPONENTS: &AsciiSet = &RESERVED
    .remove(b'!')
    .remove(b'*')
    .remove(b'\'')
    .remove(b'(')
    .remove(b')');
/// Those that its `URLSearchParams` encodes.
const IN_FORMS: &AsciiSet = &RESERVED.remove(b'*').add(b'~');

/// Returns a secret as it is, in JSON, in a URL, line by line, and within base64, as in a header
/// for basic authentication.
pub(super) fn forms_of(secret: &str) -> Vec<String> {
    let mut forms = vec![secret.to_owned()];
    forms.extend(in_json(secret));
    for set in [RESERVED, IN_PATHS, IN_COMPONENTS, IN_FORMS] {
        let encoded = utf8_percent_encode(secret, set).to_string();
        forms.extend([encoded.replace("%20", "+"), encoded]);
    }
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

/// Returns a secret with the fewest escapes, and with those that Python, PHP and Go add.
fn in_json(secret: &str) -> [String; 4] {
    let quoted = to_json(secret);
    let plain = &quoted[1..quoted.len() - 1];
    let ascii = escape_in_json(plain, |character| !character.is_ascii());
    let for_html = escape_in_json(plain, |character| matches!(character, '<' | '>' | '&'));
    [plain.to_owned(), ascii.replace('/', "\\/"), ascii, for_html]
}
