//! A tool for each operation of an OpenAPI 3.0 or 3.1 document.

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

pub use operations::Imported;
pub use settings::OpenApi;

impl OpenApi {
    /// Reads the document, and gives its tools with no toolkit.
    pub async fn import(&self) -> Result<Imported, Error> {
        let imported = self.import_within(Limits::default().message_bytes).await;
        imported
            .map(|(imported, _)| imported)
            .map_err(|cause| Error::setup(format!("the API `{}`: {cause}", self.name)))
    }

    /// Gives also the document's version of OpenAPI.
    async fn import_within(&self, limit: usize) -> Result<(Imported, String), String> {
        let importing = async {
            let (fetched, api) = (self.fetch().await?, self.clone());
            let reading = tokio::task::spawn_blocking(move || {
                let (origin, bytes) = fetched.unzip();
                let (root, version) = api.parse(bytes)?;
                Ok((
                    operations::import(&api, &root, origin.as_ref(), limit)?,
                    version,
                ))
            });
            reading.await.map_err(|error| error.to_string())?
        };
        importing
            .await
            .map_err(|cause: String| self.vars.redact(&cause))
    }
}

impl Toolkit {
    /// Adds an API, in place of one of the same name. Its document is read in the background, again
    /// and again until that works, and [`ready`](Self::ready) waits for the first attempt.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn add_openapi(&self, api: OpenApi) {
        let limit = self.settings().limits.message_bytes;
        self.attach(&api.name.clone(), Source::OpenApi, true, move |link| {
            let api = api.clone();
            link.connect_once(move || {
                let api = api.clone();
                async move {
                    let (Imported { tools, skipped }, version) = api.import_within(limit).await?;
                    Ok(Connected {
                        tools,
                        skipped,
                        protocol: format!("OpenAPI {version}"),
                        ..Connected::default()
                    })
                }
            })
        });
    }
}
