//! Turns each operation of an OpenAPI 3.0 or 3.1 document into a tool.
//!
//! The document is read as plain JSON rather than into a typed model, because real documents are
//! often slightly invalid. A malformed keyword is dropped, and an operation that cannot be served
//! is skipped with a reason, so the rest of the API still works.
//!
//! The document is also untrusted. Variables in it are never expanded, references to other
//! documents are not followed, a fetched document cannot direct secrets to another origin, and each
//! operation's schema has a size budget.
//!
//! This module only describes operations. They run as the `Operation` of `sources::http`, like a
//! hand-written HTTP tool.

mod arguments;
mod document;
mod importer;
mod operations;
mod references;
mod schemas;
mod security;
mod servers;
mod settings;

use crate::support::error::Error;
use crate::support::limits::Limits;
use crate::tool::Source;
use crate::toolkit::{Connected, Toolkit};
use importer::Importer;

pub use operations::Imported;
pub use settings::OpenApi;

impl OpenApi {
    /// Reads the document and returns its tools, which work without a toolkit.
    ///
    /// An operation that cannot be served is listed in [`Imported::skipped`].
    ///
    /// # Errors
    ///
    /// Fails if the document cannot be read or is not OpenAPI 3, if a credential names no security
    /// scheme in it or cannot be expanded, or if every selected operation is skipped.
    pub async fn import(&self) -> Result<Imported, Error> {
        match self.load(Limits::default().message_bytes).await {
            Ok((imported, _version)) => Ok(imported),
            Err(cause) => Err(Error::setup(format!("the API `{}`: {cause}", self.name))),
        }
    }

    /// Returns the document's tools and its OpenAPI version. Secrets are redacted from an error.
    async fn load(&self, max_response_bytes: usize) -> Result<(Imported, String), String> {
        let redact = |cause: String| self.vars.redact(&cause);
        let fetched = self.fetch().await.map_err(redact)?;

        // This may read a file, and a large document takes long to convert.
        let api = self.clone();
        let importing = tokio::task::spawn_blocking(move || {
            let (document_url, bytes) = fetched.unzip();
            let (root, version) = api.parse(bytes)?;
            let importer = Importer::new(&api, &root, document_url.as_ref(), max_response_bytes);
            Ok((importer.import()?, version))
        });
        match importing.await {
            Ok(result) => result.map_err(redact),
            Err(error) => Err(redact(error.to_string())),
        }
    }

    async fn connect(self, max_response_bytes: usize) -> Result<Connected, String> {
        let (imported, version) = self.load(max_response_bytes).await?;
        Ok(Connected {
            tools: imported.tools,
            skipped: imported.skipped,
            warnings: imported.warnings,
            protocol: format!("OpenAPI {version}"),
            ..Connected::default()
        })
    }
}

impl Toolkit {
    /// Adds the operations of an API as tools, replacing any API of the same name.
    ///
    /// Its document is read in the background, with retries until that succeeds. Use
    /// [`ready`](Self::ready) to wait until the first attempt has ended.
    ///
    /// # Panics
    ///
    /// Panics if called outside a tokio runtime.
    pub fn add_openapi(&self, api: OpenApi) {
        let max_response_bytes = self.settings().limits.message_bytes;
        let name = api.name.clone();
        let is_enabled = true;
        self.attach(&name, Source::OpenApi, is_enabled, move |link| {
            let api = api.clone();
            link.connect_once(move || api.clone().connect(max_response_bytes))
        });
    }
}
