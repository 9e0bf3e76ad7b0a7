//! Collects the expanded values that are secrets, to keep them out of the results of tools.
//!
//! A message loses nothing if every expanded value is hidden in it. A result does: a file server
//! must be able to name the folder that `${PROJECT}` gave it. So a value counts here only if its
//! variable's name, its place in the config or its own form says that it is a secret.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use hashlink::LinkedHashSet;
use heck::ToSnakeCase as _;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use url::Url;

use super::syntax::{names_in, split_at_variable};
use super::{MIN_SECRET_BYTES, Vars};

/// How many secrets one set keeps. A token that is rotated on disk gives a new one each time.
const MAX_SECRETS: usize = 10_000;
/// The length of a run of letters and digits by which a value is taken for a token.
const MIN_TOKEN_RUN: usize = 20;

/// A name with one of these words, or with a word that has one of these ends, is a secret's.
const SECRET_WORDS: [&str; 10] = [
    "auth",
    "authorization",
    "bearer",
    "cookie",
    "jwt",
    "key",
    "pass",
    "pat",
    "pw",
    "pwd",
];
const SECRET_ENDS: [&str; 8] = [
    "apikey",
    "credential",
    "credentials",
    "passphrase",
    "passwd",
    "password",
    "secret",
    "token",
];
/// A name that ends in one of these words is about a secret at most, as `TOKEN_URL` is.
const HARMLESS_ENDS: [&str; 21] = [
    "commit", "dir", "domain", "email", "endpoint", "file", "host", "id", "method", "mode", "name",
    "path", "provider", "region", "scope", "sha", "type", "uri", "url", "user", "username",
];

/// Counts the changes to all sets, so that a reader of many has one value to check.
static CHANGES: AtomicU64 = AtomicU64::new(1);

/// The secrets that one config entry, or one file's settings, has expanded. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Arc<Mutex<LinkedHashSet<String>>>);

impl Secrets {
    /// Returns a number that changes whenever any set does, or [`touch`](Self::touch) is called.
    pub(crate) fn version() -> u64 {
        CHANGES.load(Ordering::Acquire)
    }

    pub(crate) fn touch() {
        CHANGES.fetch_add(1, Ordering::Release);
    }

    pub(crate) fn values(&self) -> Vec<String> {
        self.0.lock().iter().cloned().collect()
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether anything but this value still has the set, and so may add to it.
    pub(crate) fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// Records the value of the variable `name`, as far as it is a secret.
    pub(super) fn consider(&self, name: &str, value: &str) {
        match classify(name) {
            Name::Secret => self.add(value),
            Name::Unknown if is_token(value) => self.add(value),
            Name::Unknown => self.add_embedded(value, true),
            Name::Harmless => self.add_embedded(value, false),
        }
    }

    /// Records the text of a `{file:…}`, unless it is prose such as a prompt.
    pub(super) fn add_file(&self, text: &str) {
        if !text.contains(' ') || text.starts_with("Bearer ") || text.contains("PRIVATE KEY") {
            self.add(text);
        }
    }

    /// Records a secret. Of a URL only the secret parts count, and the path of a file is none.
    fn add(&self, value: &str) {
        let value = value.trim();
        let path = Path::new(value);
        if value.contains("://") && Url::parse(value).is_ok() {
            self.add_embedded(value, true);
        } else if !(path.is_absolute() && path.exists()) {
            self.insert(value);
            // A server is given the whole header, and may print the token alone.
            if let Some(token) = value.strip_prefix("Bearer ") {
                self.insert(token.trim());
            }
        }
    }

    /// Records the secrets within a URL or a connection string.
    fn add_embedded(&self, value: &str, may_have_tokens: bool) {
        for pair in value.split([';', '&', '?', ' ']) {
            if let Some((name, secret)) = pair.split_once('=')
                && classify(name) == Name::Secret
            {
                self.insert(secret);
            }
        }

        let Ok(url) = Url::parse(value) else { return };
        if let Some(password) = url.password() {
            self.insert(password);
            self.insert(&percent_decode_str(password).decode_utf8_lossy());
        }
        let segments = url.path().split('/').filter(|_| may_have_tokens);
        for token in segments.chain([url.username()]).filter(|it| is_token(it)) {
            self.insert(token);
        }
    }

    fn insert(&self, secret: &str) {
        let mut secrets = self.0.lock();
        if secret.len() < MIN_SECRET_BYTES || secrets.to_back(secret) {
            return;
        }
        if secrets.len() == MAX_SECRETS {
            secrets.pop_front();
        }
        secrets.insert(secret.to_owned());
        Self::touch();
    }
}

impl std::fmt::Debug for Secrets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}

impl Vars {
    /// Records the secrets that `template` reads from variables. `place` is the key, the header or
    /// the flag whose value it is.
    pub(crate) fn note_secrets_in(&self, place: &str, template: &str) {
        let note = |variable: &str, is_secret: bool| {
            for name in names_in(variable) {
                match self.peek(&name) {
                    Some(value) if is_secret => self.expanded.add(&value),
                    // This may be a limit such as `${TOKEN_BUDGET}`. If it is used as text, it is
                    // considered then.
                    Some(value) if value.trim().parse::<f64>().is_ok() => {}
                    Some(value) => self.expanded.consider(&name, &value),
                    None => {}
                }
            }
        };

        let is_secret_place = classify(place) == Name::Secret;
        note(template, is_secret_place);
        let mut rest = template;
        while let Some(split) = split_at_variable(rest) {
            if introduces_secret(split.before, split.after) {
                note(&format!("${{{}}}", split.body), true);
            }
            rest = split.after;
        }
    }

    /// Does what [`note_secrets_in`](Self::note_secrets_in) does, for the words of a command.
    pub(crate) fn note_secrets_in_command(&self, words: &[impl AsRef<str>]) {
        let mut flag = "";
        for word in words.iter().map(AsRef::as_ref) {
            self.note_secrets_in(flag, word);
            let is_flag = word.starts_with('-') && !word.contains('=');
            flag = if is_flag { word } else { "" };
        }
    }
}

/// Whether the text around a variable shows it to be a secret, as in `Bearer ${X}`, `?key=${X}` and
/// `user:${X}@host`.
fn introduces_secret(before: &str, after: &str) -> bool {
    let before = before.trim_end();
    let Some(named) = before.strip_suffix(['=', ':']) else {
        return before.ends_with("Bearer");
    };
    let name = named.rsplit(['?', '&', ';', ' ', '/']).next();
    after.starts_with('@') || name.is_some_and(|name| classify(name) == Name::Secret)
}

/// What a name says about its value.
#[derive(PartialEq, Eq)]
enum Name {
    Secret,
    Harmless,
    Unknown,
}

fn classify(name: &str) -> Name {
    let name = name.to_snake_case();
    let mut words = name.split('_');
    let last = words.clone().next_back().unwrap_or_default();
    let is_secret = |word: &str| {
        let word = word.trim_end_matches(|last: char| last.is_ascii_digit());
        SECRET_WORDS.contains(&word) || SECRET_ENDS.iter().any(|end| word.ends_with(end))
    };

    // The path of a webhook's URL is its secret.
    if HARMLESS_ENDS.contains(&last) && !name.contains("webhook") {
        Name::Harmless
    } else if words.any(is_secret) {
        Name::Secret
    } else {
        Name::Unknown
    }
}

/// Whether a value is one word with a long run of both letters and digits.
fn is_token(value: &str) -> bool {
    let is_random = |run: &str| {
        run.len() >= MIN_TOKEN_RUN
            && run.contains(|it: char| it.is_ascii_digit())
            && run.contains(|it: char| it.is_ascii_alphabetic())
    };
    let is_word = !value.contains(char::is_whitespace) && !value.contains(['/', '\\']);
    is_word && (value.split(|it: char| !it.is_ascii_alphanumeric())).any(is_random)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The secrets that `template` gives in `place`, if the variable `name` has `value`.
    fn found(place: &str, template: &str, name: &str, value: &str) -> Vec<String> {
        let vars = Vars {
            overrides: [(name.to_owned(), value.into())].into(),
            ..Vars::default()
        };
        vars.note_secrets_in(place, template);
        vars.expanded.values()
    }

    fn of_variable(name: &str, value: &str) -> Vec<String> {
        found("VALUE", &format!("${{{name}}}"), name, value)
    }

    #[test]
    fn a_value_is_a_secret_by_the_name_of_its_variable() {
        for name in [
            "API_KEY",
            "PGPASSWORD",
            "GITHUB_PAT",
            "crmToken2",
            "SECRET_VALUE",
            "WEBHOOK_SECRET",
        ] {
            assert_eq!(of_variable(name, "hunter22"), ["hunter22"], "{name}");
        }
    }

    #[test]
    fn a_value_is_a_secret_by_its_place() {
        for (place, template) in [
            ("Authorization", "Basic ${X}"),
            ("--api-key", "$X"),
            ("API_TOKEN", "${UNSET:-${X}}"),
            ("", "--token=${X}"),
            ("", "X-Thing: Bearer ${input:x}"),
            ("url", "https://h.example/?a=1&key={env:X}"),
            ("url", "postgres://ann:${X}@h.example"),
        ] {
            assert_eq!(
                found(place, template, "X", "hunter22"),
                ["hunter22"],
                "{template}"
            );
        }
    }

    #[test]
    fn a_value_is_a_secret_by_its_form() {
        let token = "ghx_a1B2c3D4e5F6g7H8i9J0k1";
        assert_eq!(of_variable("CRM", token), [token]);
    }

    #[test]
    fn only_the_secret_within_a_url_or_a_connection_string_counts() {
        let token = "a1B2c3D4e5F6g7H8i9J0k1";
        let webhook = format!("https://h.example/services/{token}");
        for (name, value, secret) in [
            (
                "DATABASE_URL",
                "postgres://ann:hunter22@db.example/shop",
                "hunter22",
            ),
            (
                "API_URL",
                "https://h.example/v1?api_key=hunter22",
                "hunter22",
            ),
            ("DB", "Server=db.example;Password=hunter22;", "hunter22"),
            ("CHAT_WEBHOOK_URL", &webhook, token),
        ] {
            assert_eq!(of_variable(name, value), [secret], "{value}");
        }
    }

    #[test]
    fn an_ordinary_value_is_no_secret() {
        let folder = std::env::current_dir().unwrap();
        for (name, value) in [
            ("PROJECT", "/home/ann/project"),
            ("STAGE", "production"),
            ("AUTHOR", "Ann Example"),
            ("MAX_TOKENS", "1000000"),
            ("TOKEN_URL", "https://id.example/token"),
            ("KEYCLOAK_REALM", "employees"),
            ("TENANT_ID", "a1b2c3d4e5f6a7b8c9d0e1f2"),
            ("MODEL", "some-model-4-5-20250929"),
            ("APP_CREDENTIALS", folder.to_str().unwrap()),
        ] {
            assert_eq!(of_variable(name, value), [""; 0], "{name}");
        }
    }
}
