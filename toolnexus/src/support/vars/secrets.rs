//! Recognises secrets, to keep them out of messages.

use crate::support::messages::clip;

const SECRET_WORDS: [&str; 7] = [
    "auth",
    "cookie",
    "credential",
    "key",
    "pass",
    "secret",
    "token",
];
/// A shorter word is not taken for a token.
const MIN_TOKEN_BYTES: usize = 20;
/// How much of a token a message shows, so that the user can find it.
const SHOWN_TOKEN_CHARS: usize = 4;

/// Whether a header, a variable or a flag of this name is likely to hold a secret.
pub(crate) fn sounds_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

/// Makes a name from a config safe to put in a message.
///
/// People paste a secret after the name, as in `KEY=value`, or in place of the name. So what
/// follows `=` or `:` is redacted, and a name that looks like a token is truncated.
pub(crate) fn redact_name(name: &str) -> String {
    match name.find(['=', ':']) {
        Some(separator) => format!("{}***", &name[..=separator]),
        None if looks_like_token(name) => clip(name, SHOWN_TOKEN_CHARS).into(),
        None => name.to_owned(),
    }
}

fn looks_like_token(word: &str) -> bool {
    word.len() >= MIN_TOKEN_BYTES
        && word.contains(char::is_lowercase)
        && word.bytes().any(|byte| byte.is_ascii_digit())
}
