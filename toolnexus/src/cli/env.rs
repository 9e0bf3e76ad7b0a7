//! Reads the environment variables that configure logs and traces.

/// The trimmed value of an environment variable. A blank value counts as unset.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .map(|value| value.trim().to_owned())
        .filter(|value| !value.is_empty())
}
