//! Which key from the environment may go to which host.

use url::Url;

/// Each provider's host, and the variables that usually hold its key.
const PROVIDERS: [(&str, &[&str]); 9] = [
    ("api.openai.com", &["OPENAI_API_KEY"]),
    ("api.anthropic.com", &["ANTHROPIC_API_KEY"]),
    ("openrouter.ai", &["OPENROUTER_API_KEY"]),
    (
        "generativelanguage.googleapis.com",
        &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    ),
    ("api.groq.com", &["GROQ_API_KEY"]),
    ("api.mistral.ai", &["MISTRAL_API_KEY"]),
    ("api.deepseek.com", &["DEEPSEEK_API_KEY"]),
    ("api.x.ai", &["XAI_API_KEY"]),
    ("api.together.xyz", &["TOGETHER_API_KEY"]),
];

/// Setting the first variable to a proxy says that the key in the second is meant for it.
const PROXIES: [(&str, &str); 2] = [
    ("OPENAI_BASE_URL", "OPENAI_API_KEY"),
    ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
];

pub(super) fn for_url(
    url: &Url,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<String>, String> {
    let set = |name: &str| variable(name).filter(|value| !value.trim().is_empty());
    let names_url = |name| {
        set(name)
            .and_then(|base| Url::parse(&base).ok())
            .is_some_and(|base| base.origin() == url.origin())
    };
    if let Some(key) = PROXIES
        .iter()
        .filter(|(base, _)| names_url(base))
        .find_map(|(_, key)| set(key))
    {
        return Ok(Some(key));
    }
    match PROVIDERS
        .iter()
        .find(|(host, _)| url.scheme() == "https" && url.host_str() == Some(host))
    {
        Some((host, names)) => {
            let key = names.iter().find_map(|name| set(name));
            key.map(Some).ok_or_else(|| {
                format!(
                    "{host} needs a key; set `{}`, or `toolnexus.llm.apiKey`",
                    names[0]
                )
            })
        }
        None => Ok(None),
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

    #[test]
    fn a_key_goes_only_to_its_own_provider() {
        let both = [("OPENAI_API_KEY", "o"), ("ANTHROPIC_API_KEY", "a")];
        assert_eq!(
            key("https://api.openai.com/v1", &both),
            Ok(Some("o".into()))
        );
        assert_eq!(
            key("https://api.anthropic.com", &both),
            Ok(Some("a".into()))
        );
        for other in [
            "http://127.0.0.1:8000/v1",
            "http://api.openai.com/v1",
            "https://api.openai.com.evil.test/v1",
        ] {
            assert_eq!(key(other, &both), Ok(None), "{other}");
        }
        assert!(
            key("https://openrouter.ai/api/v1", &both)
                .unwrap_err()
                .contains("OPENROUTER_API_KEY")
        );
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
