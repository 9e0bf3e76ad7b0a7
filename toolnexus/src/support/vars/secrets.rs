//! Recognises secrets, to keep them out of messages.

/// Whether a header, a variable or a flag of this name is likely to hold a secret.
pub(crate) fn sounds_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    [
        "auth",
        "cookie",
        "credential",
        "key",
        "pass",
        "secret",
        "token",
    ]
    .iter()
    .any(|word| name.contains(word))
}

/// A name that is fit for a message: without a value that was pasted after it, or in its place.
pub(crate) fn name_only(name: &str) -> String {
    let is_token = |word: &str| {
        word.len() >= 20
            && word.contains(char::is_lowercase)
            && word.contains(|c: char| c.is_ascii_digit())
    };
    match name.find(['=', ':']) {
        Some(end) => format!("{}***", &name[..=end]),
        None if is_token(name) => crate::support::messages::clip(name, 4).into(),
        None => name.to_owned(),
    }
}
