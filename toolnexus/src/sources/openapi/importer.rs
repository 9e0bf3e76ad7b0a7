//! What the operations of one document share while it is imported.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use url::Url;

use super::settings::OpenApi;
use crate::sources::http::operation::Target;

pub(super) struct Importer<'a> {
    pub(super) api: &'a OpenApi,
    pub(super) root: &'a Value,
    /// Where the document came from, if that was a URL.
    pub(super) origin: Option<&'a Url>,
    pub(super) limit: usize,
    pub(super) targets: HashMap<String, Arc<Target>>,
}
