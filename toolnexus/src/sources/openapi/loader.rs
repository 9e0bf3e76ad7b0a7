//! Gathers the files that a document refers to, from its own folder or origin and nowhere else.
//!
//! Parsing and reading from disk block, and downloading does not. So the loader does all that it
//! can, names the files that must be downloaded, and goes on once it has been given them.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use serde_json::Value;
use url::Url;

use super::links::{Kind, Names, Rewriter, add_needed};
use super::references::{Description, Unresolved};
use super::syntax;
use crate::support::files::read_bounded;
use crate::support::limits::{Limits, exceeded};

/// The parts of a document from which an import starts.
const STARTS: [(&str, Kind); 4] = [
    ("#/paths", Kind::Named),
    ("#/x-ms-paths", Kind::Named),
    ("#/components/securitySchemes", Kind::Named),
    ("#/securityDefinitions", Kind::Named),
];

/// Where a document is, and so where the files that it refers to may be.
pub(super) enum Home {
    /// The path of its file, with symlinks resolved.
    File(PathBuf),
    Url(Url),
    Memory,
}

/// A file that the loader is given.
pub(super) struct Arrival {
    pub(super) name: String,
    /// Its address after any redirects, from which its own references start.
    pub(super) url: Url,
    /// Its bytes, or why it has none. That continues a sentence whose subject is the file.
    pub(super) bytes: Result<Vec<u8>, String>,
}

pub(super) struct Loader {
    pub(super) description: Description,
    pub(super) home: Home,
    names: Names,
    /// The references whose targets have yet to be searched for further ones.
    pending: Vec<(String, Kind)>,
    searched: HashSet<(String, Kind)>,
    pub(super) bytes_left: usize,
    limits: Limits,
}

/// The error for a document that is over `documentBytes`.
pub(super) fn too_large(limits: &Limits) -> String {
    let what = "its document, with the files that it refers to,";
    exceeded(what, limits.document_bytes, "bytes", "documentBytes")
}

impl Loader {
    /// Starts from the document `root`, whose text has `length` bytes.
    pub(super) fn new(
        root: Value,
        length: usize,
        home: Home,
        limits: Limits,
    ) -> Result<Self, String> {
        let url = match &home {
            Home::File(path) => Url::from_file_path(path).ok(),
            Home::Url(url) => Some(url.clone()),
            Home::Memory => Url::parse("memory:/document").ok(),
        };
        let url = url.ok_or("the path of its document is not absolute")?;

        let mut loader = Self {
            description: Description::default(),
            home,
            names: Names::new(url.clone()),
            pending: STARTS.map(|(start, kind)| (start.to_owned(), kind)).into(),
            searched: HashSet::new(),
            bytes_left: limits.document_bytes.saturating_sub(length),
            limits,
        };
        loader.insert(String::new(), &url, Ok(root));
        Ok(loader)
    }

    /// Takes in `arrivals`, and follows references as far as it can. Returns the name and the
    /// address of each file that must be downloaded next, and so nothing once it is done.
    pub(super) fn advance(&mut self, arrivals: Vec<Arrival>) -> Result<Vec<(String, Url)>, String> {
        for arrival in arrivals {
            self.add(arrival)?;
        }

        loop {
            let unread = self.search();
            if unread.is_empty() {
                return Ok(Vec::new());
            }
            let limit = self.limits.document_files;
            if self.description.files.len() - 1 + unread.len() > limit {
                let what = "what its document refers to";
                return Err(exceeded(what, limit, "files", "documentFiles"));
            }

            let mut downloads = Vec::new();
            for name in unread {
                downloads.extend(self.obtain(name)?);
            }
            if !downloads.is_empty() {
                return Ok(downloads);
            }
        }
    }

    /// Follows the pending references, and returns the names of the files that some still wait for.
    fn search(&mut self) -> BTreeSet<String> {
        let mut unread = BTreeSet::new();
        let mut waiting = Vec::new();
        while let Some(link) = self.pending.pop() {
            if self.searched.contains(&link) {
                continue;
            }
            match self.description.look_up(&link.0) {
                Ok(target) => add_needed(target, link.1, &mut self.pending),
                Err(Unresolved::Unread(name)) => {
                    unread.insert(name);
                    waiting.push(link);
                    continue;
                }
                // The operations that need it will say so.
                Err(Unresolved::Broken(_)) => {}
            }
            self.searched.insert(link);
        }
        self.pending = waiting;
        unread
    }

    /// Reads or refuses the file `name`, or else returns it as one to download.
    fn obtain(&mut self, name: String) -> Result<Option<(String, Url)>, String> {
        let cause = match (&self.home, self.names.urls.get(&name).cloned()) {
            (Home::File(document), Some(url)) => {
                let bytes = self.read(document, &url)?;
                self.add(Arrival { name, url, bytes })?;
                return Ok(None);
            }
            // A `blob:` address has the origin of the address within it.
            (Home::Url(document), Some(url))
                if url.origin() == document.origin() && url.scheme() == document.scheme() =>
            {
                return Ok(Some((name, url)));
            }
            (Home::Url(_), Some(_)) => "is not on the origin of the document",
            (Home::Memory, Some(_)) => "cannot be found from a document that is given as a value",
            (_, None) => "is no address",
        };
        self.description.files.insert(name, Err(cause.into()));
        Ok(None)
    }

    /// Reads the file at `url` if it is in the folder of `document`. The outer error ends the
    /// import.
    fn read(&self, document: &Path, url: &Url) -> Result<Result<Vec<u8>, String>, String> {
        let folder = document.parent().unwrap_or(document);
        let path = match path_within(folder, url) {
            Ok(path) => path,
            Err(cause) => return Ok(Err(cause)),
        };
        match read_bounded(&path, self.bytes_left as u64) {
            Err(error) if error.kind() == std::io::ErrorKind::FileTooLarge => {
                Err(too_large(&self.limits))
            }
            read => Ok(read.map_err(|error| format!("cannot be read: {error}"))),
        }
    }

    fn add(&mut self, Arrival { name, url, bytes }: Arrival) -> Result<(), String> {
        let length = bytes.as_ref().map_or(0, Vec::len);
        let bytes_left = self.bytes_left.checked_sub(length);
        self.bytes_left = bytes_left.ok_or_else(|| too_large(&self.limits))?;

        // Almost any text is a string in YAML, such as the page that a server gives for all paths.
        let content = bytes.and_then(syntax::parse).and_then(|value| match value {
            Value::Object(_) | Value::Array(_) => Ok(value),
            _ => Err("holds no object in JSON or YAML".into()),
        });
        self.insert(name, &url, content);
        Ok(())
    }

    fn insert(&mut self, name: String, url: &Url, mut content: Result<Value, String>) {
        if let Ok(content) = &mut content {
            let mut rewriter = Rewriter {
                names: &mut self.names,
                aliases: &mut self.description.aliases,
                name: &name,
                url,
            };
            rewriter.rewrite(content);
        }
        self.description.files.insert(name, content);
    }
}

/// Returns the path of the regular file that `url` names, if that is within `folder`.
fn path_within(folder: &Path, url: &Url) -> Result<PathBuf, String> {
    let outside = || "is outside the folder of the document".to_owned();
    if url.scheme() != "file" {
        return Err(outside());
    }

    // The path is checked as written before it is touched, which on Windows could reach a share. It
    // is compared as a URL, since a canonical path there has a prefix that this one lacks.
    let folder_url = Url::from_directory_path(folder).map_err(|()| outside())?;
    let written_folder = folder_url.to_file_path().map_err(|()| outside())?;
    let path = url.to_file_path().map_err(|()| outside())?;
    if !path.starts_with(written_folder) {
        return Err(outside());
    }

    let path = path.canonicalize();
    let path = path.map_err(|error| format!("cannot be read: {error}"))?;
    if !path.starts_with(folder) {
        return Err(outside());
    }
    // Opening a pipe would wait for a writer.
    if !path.is_file() {
        return Err("is not a regular file".into());
    }
    Ok(path)
}
