//! Publishes a skill through MCP's skills extension, as a folder of resources at `skill://{name}`.

use std::collections::BTreeSet;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::Skill;
use super::files::FileList;
use crate::support::messages::clip;
use crate::support::net::path::path_segment;

const MANIFEST: &str = "SKILL.md";
/// The most files that the extension requires a host to accept in one skill.
const MAX_FILES: usize = 512;
/// The most bytes that the extension requires a host to accept in all the files of one skill.
const MAX_TOTAL_BYTES: usize = 16 * 1024 * 1024;
/// The longest name that the Agent Skills format allows.
const MAX_NAME_BYTES: usize = 64;
/// Where a description is cut, so that with an ellipsis it has the 1,024 characters allowed.
const MAX_DESCRIPTION_CHARS: usize = 1023;

impl Skill {
    /// Whether the skill has a description and a name in the Agent Skills format, as the extension
    /// requires.
    pub(crate) fn is_publishable(&self) -> bool {
        let is_word_byte = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
        let is_word = |word: &str| !word.is_empty() && word.bytes().all(is_word_byte);
        let has_valid_name = self.name.len() <= MAX_NAME_BYTES && self.name.split('-').all(is_word);
        has_valid_name && !self.description.is_empty()
    }

    /// Splits a `skill://` URI into the name of the skill and the decoded path within it.
    pub(crate) fn locate(uri: &str) -> Option<(&str, String)> {
        let rest = uri.strip_prefix("skill://")?;
        let (name, path) = rest.split_once('/').unwrap_or((rest, ""));
        let path = percent_decode_str(path).decode_utf8().ok()?;
        Some((name, path.into_owned()))
    }

    fn uri(&self, path: &str) -> String {
        let segments: Vec<_> = path.split('/').map(path_segment).collect();
        format!("skill://{}/{}", self.name, segments.join("/"))
    }

    fn front_matter(&self) -> Value {
        let description = clip(&self.description, MAX_DESCRIPTION_CHARS);
        json!({ "name": self.name, "description": description })
    }

    /// Returns the content of one published file.
    fn content(&self, path: &str, max_bytes: usize) -> Option<Vec<u8>> {
        if path != MANIFEST {
            return self.read_file(path, max_bytes).ok();
        }

        // The SKILL.md is generated, since the front matter that was read may not be valid YAML.
        // The values are written as JSON strings, which always are.
        let front_matter = self.front_matter();
        let manifest = format!(
            "---\nname: {}\ndescription: {}\n---\n\n{}\n",
            front_matter["name"], front_matter["description"], self.instructions
        );
        Some(manifest.into())
    }

    /// Lists the published files, starting with the SKILL.md.
    fn published_files(&self) -> FileList {
        let mut files = self.list_files(MAX_FILES - 1);
        files.paths.insert(0, MANIFEST.to_owned());
        files
    }

    /// Returns the entry for the skill's SKILL.md in `resources/list`.
    pub(crate) fn to_resource(&self) -> Value {
        let front_matter = self.front_matter();
        json!({
            "uri": self.uri(MANIFEST),
            "name": front_matter["name"],
            "description": front_matter["description"],
            "mimeType": media_type(MANIFEST),
        })
    }

    /// Returns the skill's entry in `skills/list`. This reads every file, to compute its digest.
    pub(crate) fn to_entry(&self, max_file_bytes: usize) -> Value {
        // A list of files must be complete. The extension's word for having none is `dynamic`.
        let resources = match self.describe_files(max_file_bytes) {
            Some(files) => Value::Array(files),
            None => Value::from("dynamic"),
        };
        json!({
            "uri": self.uri(MANIFEST),
            "frontmatter": self.front_matter(),
            "resources": resources,
        })
    }

    /// Returns the URI, digest and size of every published file.
    ///
    /// Returns `None` if the files are too many or too large, or if one of them cannot be read.
    fn describe_files(&self, max_file_bytes: usize) -> Option<Vec<Value>> {
        let files = self.published_files();
        if files.is_truncated {
            return None;
        }

        let mut described = Vec::new();
        let mut remaining_bytes = MAX_TOTAL_BYTES;
        for path in &files.paths {
            let bytes = self.content(path, max_file_bytes)?;
            remaining_bytes = remaining_bytes.checked_sub(bytes.len())?;

            let hash = ring::digest::digest(&ring::digest::SHA256, &bytes);
            let digest = format!("sha256:{}", hex::encode(hash));
            described.push(json!({ "uri": self.uri(path), "digest": digest, "size": bytes.len() }));
        }
        Some(described)
    }

    /// Returns one file as the contents of a resource, or `None` if it cannot be read.
    pub(crate) fn to_contents(&self, path: &str, max_bytes: usize) -> Option<Value> {
        let mut contents = json!({ "uri": self.uri(path), "mimeType": media_type(path) });
        match String::from_utf8(self.content(path, max_bytes)?) {
            Ok(text) => contents["text"] = text.into(),
            Err(binary) => contents["blob"] = BASE64_STANDARD.encode(binary.as_bytes()).into(),
        }
        Some(contents)
    }

    /// Lists the files and folders directly in `folder`, or returns `None` if there are none.
    pub(crate) fn to_children(&self, folder: &str) -> Option<Value> {
        let files = self.published_files();
        let prefix = if folder.is_empty() {
            String::new()
        } else {
            format!("{folder}/")
        };

        let mut children = BTreeSet::new();
        for path in &files.paths {
            let Some(relative) = path.strip_prefix(&prefix) else {
                continue;
            };
            match relative.split_once('/') {
                Some((subfolder, _)) => children.insert((subfolder, "inode/directory")),
                None => children.insert((relative, media_type(relative))),
            };
        }
        if children.is_empty() {
            return None;
        }

        let describe = |(name, mime_type): (&str, &str)| {
            let uri = self.uri(&format!("{prefix}{name}"));
            json!({ "uri": uri, "name": name, "mimeType": mime_type })
        };
        Some(children.into_iter().map(describe).collect())
    }
}

fn media_type(path: &str) -> &'static str {
    let extension = path.rsplit('.').next().unwrap_or_default().to_lowercase();
    match extension.as_str() {
        "md" => "text/markdown",
        "json" => "application/json",
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "pdf" => "application/pdf",
        "txt" | "csv" | "py" | "sh" | "js" | "rs" | "toml" | "yaml" | "yml" => "text/plain",
        _ => "application/octet-stream",
    }
}
