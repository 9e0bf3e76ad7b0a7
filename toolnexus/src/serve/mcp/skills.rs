//! The methods of MCP's skills extension.

use serde_json::{Map, Value};

use super::errors::not_found;
use super::request::{Request, required};
use super::response::Page;
use super::service::Service;
use crate::support::jsonrpc::RpcError;
use crate::tool::binding::run_blocking;
use crate::toolkit::skills::Skill;

/// A page of skills is shorter than other pages, since each entry has a digest of every file.
const MAX_PAGE_SIZE: usize = 100;

impl Service {
    /// Responds to `skills/list`.
    pub(super) async fn list_skills(&self, request: &Request) -> Result<String, RpcError> {
        let catalog = self.toolkit.catalog();
        let published: Vec<_> = catalog.published_skills().collect();
        let page_size = self.profile.page_size.unwrap_or(MAX_PAGE_SIZE);
        let (skills, next) = request.page(&published, page_size.min(MAX_PAGE_SIZE))?;

        // An entry may read the skill's files, so the entries are built on a blocking thread.
        let skills: Vec<Skill> = skills.iter().copied().cloned().collect();
        let max_bytes = self.toolkit.settings().limits.skill_bytes;
        let entries: Vec<_> = run_blocking(move || {
            Ok(skills
                .iter()
                .map(|skill| skill.to_entry(max_bytes))
                .collect())
        })
        .await?;

        let page = Page {
            member: "skills",
            entries: &entries,
            next,
            is_modern: request.is_modern,
        };
        Ok(self.success(request, page))
    }

    /// Responds to `skills/get`, whose URI must be that of a skill's `SKILL.md`.
    pub(super) async fn get_skill(&self, request: &Request) -> Result<String, RpcError> {
        self.respond_from_skill(request, "skill", |skill, path, max_bytes| {
            (path == "SKILL.md").then(|| skill.to_entry(max_bytes))
        })
        .await
    }

    /// Responds to `resources/directory/read`.
    pub(super) async fn read_skill_directory(&self, request: &Request) -> Result<String, RpcError> {
        self.respond_from_skill(request, "resources", |skill, path, _| {
            skill.to_children(path)
        })
        .await
    }

    /// Responds with what `read` finds at the request's URI, under the name `member`.
    ///
    /// `read` gets the skill, the path within it and the limit `skillBytes`. It runs on a blocking
    /// thread, so it may use the disk.
    async fn respond_from_skill(
        &self,
        request: &Request,
        member: &str,
        read: fn(&Skill, &str, usize) -> Option<Value>,
    ) -> Result<String, RpcError> {
        let uri = required(request.params.uri.as_deref(), "uri")?;
        let Some((skill, path)) = self.toolkit.catalog().skill_at(uri) else {
            return Err(not_found(request, uri));
        };

        let max_bytes = self.toolkit.settings().limits.skill_bytes;
        let Some(found) = run_blocking(move || Ok(read(&skill, &path, max_bytes))).await? else {
            return Err(not_found(request, uri));
        };
        Ok(self.uncached_success(request, Map::from_iter([(member.into(), found)])))
    }
}
