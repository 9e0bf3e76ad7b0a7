//! Expands the templates that name a file on a thread that may block.
//!
//! Such a file is read again for each request, so that a token can be rotated. It may be on a
//! network drive that has stalled, and that must hold up only the requests which need it.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::FutureExt as _;
use futures_util::future::{BoxFuture, OptionFuture, join_all};
use parking_lot::Mutex;
use secrecy::{ExposeSecret as _, SecretString};

use super::{VarError, Vars};

/// The latest expansion of each template that has been [refreshed](Vars::refresh).
#[derive(Debug, Default)]
pub(super) struct Expansions(Mutex<HashMap<String, Expansion>>);

#[derive(Debug, Default)]
struct Expansion {
    latest: Option<Result<SecretString, VarError>>,
    /// Held during a read, so that a file that stalls takes one thread and not one for each
    /// request.
    reading: Arc<tokio::sync::Mutex<()>>,
}

impl Expansions {
    pub(super) fn get(&self, template: &str) -> Option<Result<String, VarError>> {
        if !names_file(template) {
            return None;
        }
        let latest = self.0.lock().get(template)?.latest.clone()?;
        Some(latest.map(|text| text.expose_secret().to_owned()))
    }
}

fn names_file(template: &str) -> bool {
    template.contains("{file:")
}

impl Vars {
    /// Reads the files that `templates` name, so that [`expand`](Self::expand) does not have to.
    ///
    /// From then on those templates expand to what was read here, so code that runs on the runtime
    /// calls this before each use.
    pub(crate) fn refresh<'a>(
        &'a self,
        templates: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> OptionFuture<BoxFuture<'a, ()>> {
        let with_file = templates
            .into_iter()
            .filter(|text| names_file(text.as_ref()));
        let with_file: Vec<_> = with_file.map(|text| text.as_ref().to_owned()).collect();
        let refreshing = (!with_file.is_empty()).then(|| {
            let reads = with_file
                .into_iter()
                .map(|template| self.refresh_one(template));
            join_all(reads).map(drop).boxed()
        });
        refreshing.into()
    }

    /// Keeps the file tools from each file that the text of a config names, also from one that has
    /// not been read yet. A path that has a variable in it is protected when it is first read.
    #[cfg(feature = "config")]
    pub(crate) fn protect_files_in(&self, config: &str) {
        for rest in config.split("{file:").skip(1) {
            if let Some((path, _)) = rest.split_once('}')
                && !path.contains('{')
                && let Ok(path) = self.expand_anew(path)
            {
                crate::support::protected::protect_file(&self.config_dir.join(path));
            }
        }
    }

    async fn refresh_one(&self, template: String) {
        let reading = {
            let mut expansions = self.expansions.0.lock();
            expansions
                .entry(template.clone())
                .or_default()
                .reading
                .clone()
        };
        let reading = reading.lock_owned().await;

        let vars = self.clone();
        let read = move || {
            let expanded = vars.expand_anew(&template).map(SecretString::from);
            let mut expansions = vars.expansions.0.lock();
            expansions.entry(template).or_default().latest = Some(expanded);
            drop(reading);
        };
        // This fails only if the runtime is shutting down.
        let _ = tokio::task::spawn_blocking(read).await;
    }
}
