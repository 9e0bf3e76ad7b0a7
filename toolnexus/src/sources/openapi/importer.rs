//! The state that the operations of one document share while it is imported.

use std::collections::HashMap;
use std::sync::Arc;

use url::Url;

use super::document::Version;
use super::loader::{Home, Loader};
use super::references::Description;
use super::schemas::Converter;
use super::settings::OpenApi;
use crate::sources::http::target::Target;
use crate::sources::http::token::TokenSource;
use crate::support::limits::Limits;

pub(super) struct Importer<'a> {
    pub(super) api: &'a OpenApi,
    pub(super) document: &'a Description,
    pub(super) is_swagger: bool,
    /// Where the document came from, if it was fetched.
    pub(super) document_url: Option<&'a Url>,
    pub(super) limits: &'a Limits,
    pub(super) converter: Converter<'a>,
    /// The target for each base URL, so that operations on one server share an HTTP client.
    pub(super) targets: HashMap<String, Arc<Target>>,
    /// The source of tokens for each scheme, token URL and set of scopes.
    pub(super) token_sources: HashMap<(String, String, Vec<String>), Arc<TokenSource>>,
    pub(super) warnings: Vec<String>,
}

impl<'a> Importer<'a> {
    pub(super) fn new(
        api: &'a OpenApi,
        loader: &'a Loader,
        version: &Version,
        limits: &'a Limits,
    ) -> Self {
        Self {
            api,
            document: &loader.description,
            is_swagger: matches!(version, Version::Swagger2),
            document_url: match &loader.home {
                Home::Url(url) => Some(url),
                Home::File(_) | Home::Memory => None,
            },
            limits,
            converter: Converter::new(&loader.description),
            targets: HashMap::new(),
            token_sources: HashMap::new(),
            warnings: Vec::new(),
        }
    }

    /// Adds a warning, unless it has been given already.
    pub(super) fn warn(&mut self, warning: &str) {
        let warning = self.api.vars.redact(warning);
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}
