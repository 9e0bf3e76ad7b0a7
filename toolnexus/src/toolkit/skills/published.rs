//! A skill as MCP's skills extension has it: a folder of resources below `skill://{name}`.

use std::collections::BTreeSet;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::Skill;
use crate::support::messages::clip;
use crate::support::net::path::path_segment;

const MANIFEST: &str = "SKILL.md";
/// The most files, and bytes in all of them, that a host must accept.
const MAX_FILES: usize = 512;
const MAX_BYTES: usize = 16 * 1024 * 1024;

impl Skill {
    /// Whether its name fits the Agent Skills pattern, as the extension demands.
    pub(crate) fn is_publishable(&self) -> bool {
        let is_word = |word: &str| {
            !word.is_empty()
                && word
                    .bytes()
                    .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
        };
        self.name.len() <= 64 && self.name.split('-').all(is_word) && !self.description.is_empty()
    }

    /// The name of the skill that `uri` is in, and the decoded path below it.
    pub(crate) fn locate(uri: &str) -> Option<(&str, String)> {
        let rest = uri.strip_prefix("skill://")?;
        let (name, path) = rest.split_once('/').unwrap_or((rest, ""));
        Some((
            name,
            percent_decode_str(path).decode_utf8().ok()?.into_owned(),
        ))
    }

    fn uri(&self, path: &str) -> String {
        format!(
            "skill://{}/{}",
            self.name,
            path.split('/')
                .map(path_segment)
                .collect::<Vec<_>>()
                .join("/")
        )
    }

    fn front_matter(&self) -> Value {
        json!({ "name": self.name, "description": clip(&self.description, 1023) })
    }

    /// The SKILL.md is written anew, since the one that was read may not be valid YAML. JSON is.
    fn content(&self, path: &str, limit: usize) -> Option<Vec<u8>> {
        if path != MANIFEST {
            return self.read_file(path, limit).ok();
        }
        let front = self.front_matter();
        Some(
            format!(
                "---\nname: {}\ndescription: {}\n---\n\n{}\n",
                front["name"], front["description"], self.instructions
            )
            .into(),
        )
    }

    fn paths(&self) -> (Vec<String>, bool) {
        let (files, more) = self.list_files(MAX_FILES - 1);
        ([vec![MANIFEST.to_owned()], files].concat(), more)
    }

    /// Its SKILL.md as an entry of `resources/list`.
    pub(crate) fn to_resource(&self) -> Value {
        let front = self.front_matter();
        json!({ "uri": self.uri(MANIFEST), "name": front["name"], "description": front["description"], "mimeType": media_type(MANIFEST) })
    }

    /// Its entry in `skills/list`. It reads every file.
    pub(crate) fn to_entry(&self, limit: usize) -> Value {
        let ((paths, more), mut room) = (self.paths(), MAX_BYTES);
        let describe = |path: &String| {
            let bytes = self.content(path, limit)?;
            room = room.checked_sub(bytes.len())?;
            let hash = ring::digest::digest(&ring::digest::SHA256, &bytes);
            let digest = format!("sha256:{}", hex::encode(hash));
            Some(json!({ "uri": self.uri(path), "digest": digest, "size": bytes.len() }))
        };
        // A list must be whole. The extension's word for a skill that has none is `dynamic`.
        let files = (!more)
            .then(|| paths.iter().map(describe).collect::<Option<Value>>())
            .flatten();
        json!({ "uri": self.uri(MANIFEST), "frontmatter": self.front_matter(), "resources": files.unwrap_or("dynamic".into()) })
    }

    /// One of its files as the contents of a resource.
    pub(crate) fn to_contents(&self, path: &str, limit: usize) -> Option<Value> {
        let mut contents = json!({ "uri": self.uri(path), "mimeType": media_type(path) });
        match String::from_utf8(self.content(path, limit)?) {
            Ok(text) => contents["text"] = text.into(),
            Err(binary) => contents["blob"] = BASE64_STANDARD.encode(binary.as_bytes()).into(),
        }
        Some(contents)
    }

    /// The files and folders directly in one of its folders, if there is such a folder.
    pub(crate) fn to_children(&self, folder: &str) -> Option<Value> {
        let (paths, prefix) = (
            self.paths().0,
            if folder.is_empty() {
                String::new()
            } else {
                format!("{folder}/")
            },
        );
        let below = paths.iter().filter_map(|path| path.strip_prefix(&prefix));
        let children: BTreeSet<_> = below
            .map(|rest| {
                rest.split_once('/')
                    .map_or((rest, media_type(rest)), |(name, _)| {
                        (name, "inode/directory")
                    })
            })
            .collect();
        let describe = |(name, kind): &(&str, &str)| json!({ "uri": self.uri(&format!("{prefix}{name}")), "name": name, "mimeType": kind });
        (!children.is_empty()).then(|| children.iter().map(describe).collect())
    }
}

fn media_type(path: &str) -> &'static str {
    match path
        .rsplit('.')
        .next()
        .unwrap_or_default()
        .to_lowercase()
        .as_str()
    {
        "md" => "text/markdown",
        "json" => "application/json",
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "pdf" => "application/pdf",
        "txt" | "csv" | "py" | "sh" | "js" | "rs" | "toml" | "yaml" | "yml" => "text/plain",
        _ => "application/octet-stream",
    }
}
