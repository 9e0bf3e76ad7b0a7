//! Turns each operation of an OpenAPI 3 or Swagger 2 document into a tool.
//!
//! The document is read as plain JSON rather than into a typed model, because real documents are
//! often slightly invalid. A malformed keyword is dropped, and an operation that cannot be served
//! is skipped with a reason, so the rest of the API still works.
//!
//! The document is also untrusted. Variables in it are never expanded, its references are followed
//! only within its own folder or origin, a fetched document cannot direct secrets to another
//! origin, and each operation's schema has a size budget.
//!
//! This module only describes operations. They run as the `Operation` of `sources::http`, like a
//! hand-written HTTP tool.
//!
//! | Stage | Modules |
//! |---|---|
//! | Reading the files | `document`, `loader`, `syntax`, `links`, `references` |
//! | Finding the operations | `listing`, `swagger`, `operations` |
//! | Describing a request | `servers`, `security`, `parameters`, `bodies`, `responses` |
//! | Making the input schema | `arguments`, `schemas`, `keywords`, `budget`, `outline`, `part` |

mod arguments;
mod bodies;
mod budget;
mod document;
mod importer;
mod keywords;
mod links;
mod listing;
mod loader;
mod operations;
mod outline;
mod parameters;
mod part;
mod references;
mod responses;
mod schemas;
mod security;
mod servers;
mod settings;
mod swagger;
mod syntax;

use crate::support::error::Error;
use crate::support::limits::Limits;
use crate::support::names::prefix_for;
use crate::tool::Source;
use crate::toolkit::{Connected, Toolkit};
use document::{Version, blocking};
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
    /// Fails if the document cannot be read or is neither OpenAPI 3 nor Swagger 2, if a credential
    /// names no security scheme in it or cannot be expanded, or if every selected operation is
    /// skipped. It also fails if the API [forwards a header](Self::forward_header), which takes
    /// [`Toolkit::add_openapi`] or a toolkit's builder.
    pub async fn import(&self) -> Result<Imported, Error> {
        let failed = |cause| Error::setup(format!("the API `{}`: {cause}", self.name));
        self.headers.check_none_forwarded().map_err(failed)?;
        let (imported, _version) = self.load(Limits::default()).await.map_err(failed)?;
        Ok(imported)
    }

    /// Returns the document's tools and its version. Secrets are redacted from an error.
    async fn load(&self, limits: Limits) -> Result<(Imported, Version), String> {
        let redact = |cause: String| self.vars.redact(&cause);
        let loader = self.read(&limits).await.map_err(redact)?;

        let api = self.clone();
        let import = move || {
            let version = Version::of(loader.description.root())?;
            let imported = Importer::new(&api, &loader, &version, &limits).import()?;
            Ok((imported, version))
        };
        blocking(import).await.map_err(redact)
    }

    async fn connect(self, limits: Limits) -> Result<Connected, String> {
        let (imported, version) = self.load(limits).await?;
        Ok(Connected {
            tools: imported.tools,
            skipped: imported.skipped,
            warnings: imported.warnings,
            protocol: version.to_string(),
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
        self.need_headers(api.headers.needed());
        self.redact_secrets(&api.vars.expanded);
        let limits = self.settings().limits.clone();
        let name = api.name.clone();
        let is_enabled = true;
        let prefix = prefix_for(&name);
        self.attach(&name, Source::OpenApi, prefix, is_enabled, move |link| {
            let api = api.clone();
            let limits = limits.clone();
            link.connect_once(move || api.clone().connect(limits.clone()))
        });
    }
}
