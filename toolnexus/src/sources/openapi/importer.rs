//! The state that the operations of one document share while it is imported.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use url::Url;

use super::settings::OpenApi;
use crate::sources::http::operation::Target;

pub(super) struct Importer<'a> {
    pub(super) api: &'a OpenApi,
    /// The whole document.
    pub(super) root: &'a Value,
    /// Where the document came from, if it was fetched.
    pub(super) document_url: Option<&'a Url>,
    pub(super) max_response_bytes: usize,
    /// The target for each base URL, so that operations on one server share an HTTP client.
    pub(super) targets: HashMap<String, Arc<Target>>,
}

impl<'a> Importer<'a> {
    pub(super) fn new(
        api: &'a OpenApi,
        root: &'a Value,
        document_url: Option<&'a Url>,
        max_response_bytes: usize,
    ) -> Self {
        Self {
            api,
            root,
            document_url,
            max_response_bytes,
            targets: HashMap::new(),
        }
    }
}
