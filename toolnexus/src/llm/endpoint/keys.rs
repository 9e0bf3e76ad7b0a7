//! Chooses the API key for a URL from the environment, so that no key goes to the wrong host.

use url::Url;

use super::profile::key_variables;

/// Pairs of variables. If the first names a proxy, the key in the second is meant for that proxy.
const PROXIES: [(&str, &str); 2] = [
    ("OPENAI_BASE_URL", "OPENAI_API_KEY"),
    ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
];

/// Returns the key for `url`, or `None` for a host that is not known. `read_variable` reads the
/// environment. Fails if the host is a known provider whose key is not set.
pub(super) fn for_url(
    url: &Url,
    read_variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<String>, String> {
    let non_blank = |name: &str| read_variable(name).filter(|value| !value.trim().is_empty());

    for (url_variable, key_variable) in PROXIES {
        if let Some(proxy) = non_blank(url_variable)
            && Url::parse(&proxy).is_ok_and(|proxy| proxy.origin() == url.origin())
            && let Some(key) = non_blank(key_variable)
        {
            return Ok(Some(key));
        }
    }

    let key_variables = key_variables(url);
    if key_variables.is_empty() || url.scheme() != "https" {
        return Ok(None);
    }
    let host = url.host_str().unwrap_or_default();
    match key_variables.iter().find_map(|name| non_blank(name)) {
        Some(key) => Ok(Some(key)),
        None => Err(format!(
            "{host} needs a key; set `{}`, or `toolnexus.llm.apiKey`",
            key_variables[0]
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(url: &str, environment: &[(&str, &str)]) -> Result<Option<String>, String> {
        let variable = |name: &str| {
            environment
                .iter()
                .find(|(known, _)| *known == name)
                .map(|(_, value)| (*value).to_owned())
        };
        for_url(&url.parse().unwrap(), variable)
    }

    const BOTH_KEYS: [(&str, &str); 2] = [("OPENAI_API_KEY", "o"), ("ANTHROPIC_API_KEY", "a")];

    #[test]
    fn each_provider_gets_its_own_key() {
        assert_eq!(
            key("https://api.openai.com/v1", &BOTH_KEYS),
            Ok(Some("o".into()))
        );
        assert_eq!(
            key("https://api.anthropic.com", &BOTH_KEYS),
            Ok(Some("a".into()))
        );
    }

    #[test]
    fn gemini_takes_the_key_of_either_of_its_variables() {
        for variable in ["GEMINI_API_KEY", "GOOGLE_API_KEY"] {
            let url = "https://generativelanguage.googleapis.com/v1beta/openai";
            assert_eq!(key(url, &[(variable, "g")]), Ok(Some("g".into())));
        }
    }

    #[test]
    fn other_hosts_and_plain_http_get_no_key() {
        for other in [
            "http://127.0.0.1:8000/v1",
            "http://api.openai.com/v1",
            "https://api.openai.com.evil.test/v1",
        ] {
            assert_eq!(key(other, &BOTH_KEYS), Ok(None), "{other}");
        }
    }

    #[test]
    fn a_missing_key_is_an_error_that_names_its_variable() {
        let error = key("https://openrouter.ai/api/v1", &BOTH_KEYS).unwrap_err();
        assert!(error.contains("OPENROUTER_API_KEY"));
    }

    #[test]
    fn a_proxy_gets_the_key_when_the_environment_pairs_them() {
        let environment = [
            ("OPENAI_BASE_URL", "https://proxy.test/v1"),
            ("OPENAI_API_KEY", "o"),
        ];
        assert_eq!(
            key("https://proxy.test/v1/responses", &environment),
            Ok(Some("o".into()))
        );
        assert_eq!(key("https://other.test/v1", &environment), Ok(None));
    }
}
