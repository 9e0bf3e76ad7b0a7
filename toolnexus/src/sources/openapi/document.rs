//! Fetches or reads a document with the files that it refers to, and tells its version.

use futures_util::{StreamExt as _, TryStreamExt as _, stream};
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;
use url::Url;

use super::loader::{Arrival, Home, Loader, too_large};
use super::references::shown;
use super::settings::{Document, OpenApi};
use super::syntax;
use crate::support::files::read_bounded;
use crate::support::json::plain_text;
use crate::support::limits::Limits;
use crate::support::messages::clip;
use crate::support::net::client::{self, Http, ReadError, Refusal, expand_headers, expand_url};

/// The length to which a version is clipped in messages.
const MAX_VERSION_LENGTH: usize = 10;
/// How many files of one document are downloaded at once, as a browser would from one host.
const PARALLEL_DOWNLOADS: usize = 6;

/// The version of the specification that a document follows.
#[derive(Clone)]
pub(super) enum Version {
    Swagger2,
    OpenApi3(String),
}

impl Version {
    pub(super) fn of(root: &Value) -> Result<Self, String> {
        // In YAML, an unquoted version such as `3.1` is a number.
        let version = |key| root.get(key).map(plain_text).unwrap_or_default();
        let openapi = version("openapi");
        if openapi.split('.').next() == Some("3") {
            return Ok(Self::OpenApi3(clip(&openapi, MAX_VERSION_LENGTH).into()));
        }
        if version("swagger").split('.').next() == Some("2") {
            return Ok(Self::Swagger2);
        }
        Err("it is no OpenAPI document, since it has no `openapi: 3.x` or `swagger: 2.0`".into())
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Swagger2 => f.write_str("Swagger 2.0"),
            Self::OpenApi3(version) => write!(f, "OpenAPI {version}"),
        }
    }
}

/// Runs `work` off the runtime, since it reads files or takes long.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let ended = tokio::task::spawn_blocking(work).await;
    ended.map_err(|error| error.to_string())?
}

impl OpenApi {
    /// Reads the document, and every file that an import of it needs.
    pub(super) async fn read(&self, limits: &Limits) -> Result<Loader, String> {
        let downloader = self.downloader(limits)?;
        let mut fetched = None;
        if let Some(downloader) = &downloader {
            let url = downloader.document_url.clone();
            let (url, bytes) = downloader.get(url, limits.document_bytes).await?;
            fetched = Some((url, bytes?));
        }

        let api = self.clone();
        let limits = limits.clone();
        let mut loader = blocking(move || api.open(fetched, limits)).await?;
        let mut arrivals = Vec::new();
        loop {
            let advance = move || Ok((loader.advance(arrivals)?, loader));
            let (wanted, advanced) = blocking(advance).await?;
            loader = advanced;
            let Some(downloader) = downloader.as_ref().filter(|_| !wanted.is_empty()) else {
                return Ok(loader);
            };
            arrivals = downloader.get_all(wanted, loader.bytes_left).await?;
        }
    }

    /// Parses the document itself. It blocks if it has to read a file.
    fn open(&self, fetched: Option<(Url, Vec<u8>)>, limits: Limits) -> Result<Loader, String> {
        let (home, bytes) = match (&self.document, fetched) {
            (Document::Inline(root), _) => {
                Version::of(root)?;
                return Loader::new(Value::clone(root), 0, Home::Memory, limits);
            }
            (Document::Location(_), Some((url, bytes))) => (Home::Url(url), bytes),
            (Document::Location(path), None) => self.read_file(path, &limits)?,
        };

        let length = bytes.len();
        let root = syntax::parse(bytes).map_err(|cause| format!("its document {cause}"))?;
        Version::of(&root)?;
        Loader::new(root, length, home, limits)
    }

    fn read_file(&self, path: &str, limits: &Limits) -> Result<(Home, Vec<u8>), String> {
        let path = self.vars.config_dir.join(self.expand_location(path)?);
        let failed = |error: std::io::Error| match error.kind() {
            std::io::ErrorKind::FileTooLarge => too_large(limits),
            _ => format!("cannot read {}: {error}", path.display()),
        };

        let bytes = read_bounded(&path, limits.document_bytes as u64).map_err(failed)?;
        // A pipe has no canonical path, and no folder.
        Ok((path.canonicalize().map_or(Home::Memory, Home::File), bytes))
    }

    /// Returns `None` if the document is not at a URL.
    fn downloader<'a>(&'a self, limits: &'a Limits) -> Result<Option<Downloader<'a>>, String> {
        let Document::Location(location) = &self.document else {
            return Ok(None);
        };
        if !self.expand_location(location)?.contains("://") {
            return Ok(None);
        }
        let url = expand_url(location, &self.vars)?;

        // The headers are meant for the API, and its document may be hosted elsewhere.
        let is_on_api_origin = self.base_url.as_ref().is_none_or(|base| {
            expand_url(base, &self.vars).is_ok_and(|base| base.origin() == url.origin())
        });
        let mut headers = HeaderMap::new();
        if is_on_api_origin {
            headers = expand_headers(&self.headers.own, &self.vars)?;
        }
        Ok(Some(Downloader {
            api: self,
            limits,
            http: Http::default(),
            headers,
            document_url: url,
        }))
    }

    /// Expands the document's location without marking the values as secrets, so that an error can
    /// show the path.
    fn expand_location(&self, location: &str) -> Result<String, String> {
        let vars = self.vars.without_secrets();
        vars.expand(location).map_err(|error| error.to_string())
    }
}

/// Downloads files from the origin of one document.
struct Downloader<'a> {
    api: &'a OpenApi,
    limits: &'a Limits,
    http: Http,
    headers: HeaderMap,
    document_url: Url,
}

impl Downloader<'_> {
    /// Returns the address that `url` has led to, and the file there or the server's refusal.
    ///
    /// It fails if the cause may pass, so that the whole import is tried again and no operation is
    /// left out for good.
    async fn get(&self, url: Url, limit: usize) -> Result<(Url, Result<Vec<u8>, String>), String> {
        let request = client::get(url.clone(), self.headers.clone());
        let response = self.http.send_within(self.api.timeout, request).await?;

        // The files beside this one are fetched with the same user and password.
        let mut final_url = response.url().clone();
        let _ = final_url.set_username(url.username());
        let _ = final_url.set_password(url.password());

        let status = response.status();
        let refusal = Refusal::of(&response);
        let body = client::read_body(response, limit)
            .await
            .map_err(|error| match error {
                ReadError::TooLarge(_) => too_large(self.limits),
                other => other.to_string(),
            })?;
        if status.is_success() {
            return Ok((final_url, Ok(body)));
        }

        let refusal = refusal.with_body(&body, &self.api.vars);
        if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            return Err(refusal);
        }
        Ok((final_url, Err(refusal)))
    }

    /// Downloads the files with these names and addresses, of at most `limit` bytes together.
    async fn get_all(
        &self,
        wanted: Vec<(String, Url)>,
        limit: usize,
    ) -> Result<Vec<Arrival>, String> {
        let downloads = wanted
            .into_iter()
            .map(|(name, url)| self.get_named(name, url, limit));
        let downloads: Vec<_> = downloads.collect();
        let mut downloads = stream::iter(downloads).buffered(PARALLEL_DOWNLOADS);

        let mut arrivals = Vec::new();
        let mut length = 0;
        while let Some(arrival) = downloads.try_next().await? {
            length += arrival.bytes.as_ref().map_or(0, Vec::len);
            if length > limit {
                return Err(too_large(self.limits));
            }
            arrivals.push(arrival);
        }
        Ok(arrivals)
    }

    async fn get_named(&self, name: String, url: Url, limit: usize) -> Result<Arrival, String> {
        match self.get(url, limit).await {
            Ok((url, bytes)) => Ok(Arrival {
                name,
                url,
                bytes: bytes.map_err(|refusal| format!("cannot be fetched: {refusal}")),
            }),
            Err(cause) => Err(format!("cannot fetch {}: {cause}", shown(&name))),
        }
    }
}
