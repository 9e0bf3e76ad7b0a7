//! Finds the server of an operation.

use std::sync::Arc;

use serde_json::Value;
use url::Url;

use super::importer::Importer;
use crate::sources::http::operation::Target;
use crate::support::messages::clip;

impl Importer<'_> {
    pub(super) fn target(&mut self, server: Option<&Value>) -> Result<Arc<Target>, String> {
        let (api, origin) = (self.api, self.origin);
        let from_document = || {
            let stated = server
                .and_then(|server| server["url"].as_str())
                .unwrap_or("/")
                .to_owned();
            let variables = server
                .and_then(|server| server["variables"].as_object())
                .into_iter()
                .flatten();
            let stated = variables.fold(stated, |url, (name, variable)| {
                url.replace(
                    &format!("{{{name}}}"),
                    &crate::sources::http::parameter::plain(&variable["default"]),
                )
            });
            let url = origin.map_or_else(|| Url::parse(&stated), |origin| origin.join(&stated));
            // Braces would be read as a variable of ours, which a document must not have sent
            // anywhere.
            let url = url
                .ok()
                .filter(|url| !url.as_str().contains('{'))
                .ok_or("its document names no server; give a base URL")?;
            match origin.is_some_and(|origin| origin.origin() != url.origin())
                && !(api.headers.is_empty() && api.credentials.is_empty())
            {
                true => Err(format!(
                    "its server {} is not where its document is, and is sent no secret; give that as the base URL",
                    clip(&url.origin().ascii_serialization(), 200)
                )),
                false => Ok(url.into()),
            }
        };
        let base = api
            .base_url
            .clone()
            .map_or_else(from_document, Ok)?
            .trim_end_matches('/')
            .to_owned();
        if let Some(known) = self.targets.get(&base) {
            return Ok(known.clone());
        }
        let target = Target::new(
            base.clone(),
            api.headers.clone(),
            api.vars.clone(),
            self.limit,
        )?;
        Ok(self.targets.entry(base).or_insert(target.into()).clone())
    }
}
