//! The skills extension.

use serde_json::{Map, Value};

use super::errors::not_found;
use super::request::{Request, required};
use super::response::Page;
use super::service::Service;
use crate::support::jsonrpc::RpcError;
use crate::tool::ToolError;
use crate::tool::binding::run_blocking;
use crate::toolkit::skills::Skill;

/// Fewer than in other lists, since each entry has a digest of every file.
const SKILLS_PAGE: usize = 100;

impl Service {
    pub(super) async fn list_skills(&self, request: &Request) -> Result<String, RpcError> {
        let (catalog, limit) = (
            self.toolkit.catalog(),
            self.toolkit.settings().limits.skill_bytes,
        );
        let skills: Vec<_> = catalog.published_skills().collect();
        let (page, next) = request.page(
            &skills,
            self.profile
                .page_size
                .unwrap_or(SKILLS_PAGE)
                .min(SKILLS_PAGE),
        )?;
        let page: Vec<Skill> = page.iter().copied().cloned().collect();
        let entries = run_blocking(move || {
            Ok(page
                .iter()
                .map(|skill| skill.to_entry(limit))
                .collect::<Vec<_>>())
        })
        .await?;
        Ok(self.success(
            request,
            Page {
                member: "skills",
                entries: &entries,
                next,
                modern: request.modern,
            },
        ))
    }

    /// `skills/get` and `resources/directory/read`.
    pub(super) async fn browse_skill(&self, request: &Request) -> Result<String, RpcError> {
        let uri = required(request.params.uri.as_deref(), "uri")?;
        let (member, found) = match request.method.as_str() {
            "skills/get" => (
                "skill",
                self.in_skill(uri, |skill, path, limit| {
                    (path == "SKILL.md").then(|| skill.to_entry(limit))
                })
                .await?,
            ),
            _ => (
                "resources",
                self.in_skill(uri, |skill, path, _| skill.to_children(path))
                    .await?,
            ),
        };
        Ok(self.fresh(
            request,
            Map::from_iter([(member.into(), found.ok_or_else(|| not_found(request, uri))?)]),
        ))
    }

    /// What `read` finds at `uri`, if that is in one of the skills. It may use the disk.
    async fn in_skill(
        &self,
        uri: &str,
        read: fn(&Skill, &str, usize) -> Option<Value>,
    ) -> Result<Option<Value>, ToolError> {
        let Some((skill, path)) = self.toolkit.catalog().skill_at(uri) else {
            return Ok(None);
        };
        let limit = self.toolkit.settings().limits.skill_bytes;
        run_blocking(move || Ok(read(&skill, &path, limit))).await
    }
}
