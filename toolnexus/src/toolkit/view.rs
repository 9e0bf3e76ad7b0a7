//! Views: `Toolkit` values that share the same contents but show different parts of them.
//!
//! Filters, access rules and an agent's own tools could each be checked on every listing and every
//! call. They are instead applied once, when a view builds its [`Catalog`]. Listing and calling
//! then read the same snapshot, so they cannot disagree about what is allowed.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

use super::shown::{CallerState, CatalogKey};
use super::skills::Skills;
use super::{Audit, Catalog, Filter, Overrides, ToolHooks, ToolSearch, Toolkit};
use crate::support::carried::Carried;
use crate::support::names::matches_any;
use crate::tool::{AppBudgets, Context, Source, Tool, ToolSpec};

/// Decides which part of the contents a `Toolkit` value shows, and caches the result.
#[derive(Default)]
pub(super) struct View {
    /// A tool must pass all of these filters.
    pub(super) filters: Vec<Filter>,
    /// Set if this is the view of one agent.
    pub(super) agent: Option<AgentView>,
    /// A tool that is listed last, whatever the filters and access rules say.
    pub(super) extra_tool: Option<Arc<dyn Tool>>,
    /// Whether the app's filter for MCP applies.
    pub(super) is_for_mcp: bool,
    pub(super) search: Option<ToolSearch>,
    pub(super) has_code_mode: bool,
    pub(super) hides_builtins: bool,

    /// The catalogs that have been built, which may be stale. Callers who are shown the same share
    /// one, and so they share its cached listings.
    pub(super) cached_catalogs: RwLock<HashMap<CatalogKey, Arc<Catalog>>>,
    /// The view that [`Toolkit::searchable`] last derived from this one.
    pub(super) cached_search_view: Mutex<Option<Arc<Self>>>,
    /// The view that [`Toolkit::with_lasting_extra`] has derived from this one.
    cached_extra_view: OnceLock<Arc<Self>>,
}

/// The tools and skills of one agent.
#[derive(Clone)]
pub(crate) struct AgentView {
    /// The tools that only this agent has.
    pub(crate) own: Vec<Arc<dyn Tool>>,
    /// Selects the toolkit's tools that the agent also has.
    pub(crate) shared: Filter,
    /// The skills that only this agent has.
    pub(crate) skills: Skills,
    /// Selects the toolkit's skills that the agent also has.
    pub(crate) shared_skills: Filter,
}

impl View {
    /// Returns a copy with empty caches, as the base of a view that differs from this one.
    pub(super) fn clone_uncached(&self) -> Self {
        Self {
            filters: self.filters.clone(),
            agent: self.agent.clone(),
            extra_tool: self.extra_tool.clone(),
            is_for_mcp: self.is_for_mcp,
            search: self.search.clone(),
            has_code_mode: self.has_code_mode,
            hides_builtins: self.hides_builtins,
            cached_catalogs: RwLock::default(),
            cached_search_view: Mutex::default(),
            cached_extra_view: OnceLock::new(),
        }
    }

    /// Whether the filters, the access rules and the setting for built-in tools all allow a tool.
    pub(super) fn allows(&self, spec: &ToolSpec, state: &CallerState) -> bool {
        if self.hides_builtins && spec.source() == Source::Builtin {
            return false;
        }
        // A caller who may use an agent needs no further rule for that agent's skills.
        if self.agent.is_some() && spec.source() == Source::Skill {
            return self.filters(state).all(|filter| filter.allows(spec.name()));
        }
        // Nor do they need one for its internal tools, and no rule gives those to anyone else.
        if spec.is_internal() {
            return self.agent.is_some() && self.filters(state).all(|it| it.allows_tool(spec));
        }
        let is_excepted = |patterns: &[String]| spec.is_named_by(patterns);
        self.filters(state).all(|filter| filter.allows_tool(spec))
            && (state.grant).allows_tool(spec.name(), spec.old_name(), is_excepted)
    }

    /// Whether the view would show a source's tool of this name, which would be `old_name` without
    /// its override.
    pub(super) fn allows_name(&self, name: &str, old_name: &str, state: &CallerState) -> bool {
        let is_excepted =
            |patterns: &[String]| matches_any(patterns, name) || matches_any(patterns, old_name);
        let mut filters = self.filters_for_sources(state);
        filters.all(|filter| filter.allows_either(name, old_name))
            && state.grant.allows_tool(name, old_name, is_excepted)
    }

    /// Whether the view is in code mode, and nothing denies `run_code` to the caller who has
    /// `tools`.
    #[cfg(feature = "code")]
    pub(super) fn offers_code_mode(&self, tools: &[Arc<dyn Tool>], state: &CallerState) -> bool {
        if !self.has_code_mode {
            return false;
        }
        let name = super::code::name_among(tools);
        state.grant.allows_unless_excepted(&name)
            && !self.filters(state).any(|filter| filter.denies(&name))
    }

    /// Whether the view may show anything of the server whose names start with `prefix`.
    pub(super) fn may_show_server(
        &self,
        prefix: &str,
        overrides: &Overrides,
        state: &CallerState,
    ) -> bool {
        let mut filters = self.filters_for_sources(state);
        let may_show_tools = filters.all(|filter| filter.may_allow_prefix(prefix))
            && state.grant.may_allow_tools(prefix);
        let shows_renamed_tool = (overrides.renames())
            .any(|(old, new)| old.starts_with(prefix) && self.allows_name(new, old, state));
        let may_show_primitives = self.agent.is_none() && state.grant.may_allow_primitives(prefix);
        may_show_tools || shows_renamed_tool || may_show_primitives
    }

    /// The filters that a source's tool must pass, which include that of the view's agent.
    fn filters_for_sources<'a>(
        &'a self,
        state: &'a CallerState,
    ) -> impl Iterator<Item = &'a Filter> {
        let of_agent = self.agent.as_ref().map(|agent| &agent.shared);
        self.filters(state).chain(of_agent)
    }

    /// The view's own filters, and the app's filter for MCP if that applies.
    fn filters<'a>(&'a self, state: &'a CallerState) -> impl Iterator<Item = &'a Filter> {
        let access = state.access.as_ref().filter(|_| self.is_for_mcp);
        self.filters
            .iter()
            .chain(access.map(|access| &access.mcp_tools))
    }

    /// Whether this view's agent has the given tool of the toolkit. True if there is no agent.
    pub(super) fn shares_with_agent(&self, spec: &ToolSpec) -> bool {
        let Some(agent) = &self.agent else {
            return true;
        };
        if spec.is_internal() {
            return agent.shared.patterns().any(|it| spec.is_called(it));
        }
        agent.shared.allows_tool(spec)
    }
}

impl Toolkit {
    /// Returns a view that lists, and can call, only the tools that `filter` allows.
    ///
    /// The view follows later changes to the toolkit. Filtering a view narrows it further.
    #[must_use]
    pub fn filtered(&self, filter: Filter) -> Self {
        let mut view = self.view.clone_uncached();
        view.filters.push(filter);
        self.with_view(view)
    }

    /// Returns the view with the tools that the app serves over MCP and the bridge.
    pub(crate) fn for_mcp(&self) -> Self {
        self.with_view(View {
            is_for_mcp: true,
            ..self.view.clone_uncached()
        })
    }

    /// Returns a clone for calls that a model chooses, in which the tools that are meant only for
    /// the views of MCP Apps are unknown.
    pub(crate) fn for_model(self) -> Self {
        Self {
            is_for_model: true,
            ..self
        }
    }

    /// Returns a clone for the calls that a tool's own code makes, whoever has called that tool.
    pub(super) fn for_program(&self) -> Self {
        Self {
            is_for_model: false,
            endpoint: None,
            ..self.clone()
        }
    }

    /// Returns the view of one agent.
    pub(crate) fn for_agent(&self, agent: AgentView) -> Self {
        self.with_view(View {
            agent: Some(agent),
            ..self.view.clone_uncached()
        })
    }

    /// Returns the base of the view for a member of this agent's team.
    ///
    /// A member chooses its tools regardless of which ones its leader has, so the leader's filters
    /// are dropped. The limits on what their caller may use are kept.
    pub(crate) fn for_member(&self) -> Self {
        let view = View {
            hides_builtins: self.view.hides_builtins,
            ..View::default()
        };
        self.with_view(view).at_endpoint(None)
    }

    /// Returns a view without the built-in tools.
    #[cfg(all(feature = "builtins", feature = "config"))]
    pub(crate) fn without_builtins(&self) -> Self {
        self.with_view(View {
            hides_builtins: true,
            ..self.view.clone_uncached()
        })
    }

    /// Returns a view that also has `tool`, whatever its filters and access rules say.
    pub(crate) fn with_extra(&self, tool: Arc<dyn Tool>) -> Self {
        self.with_view(View {
            extra_tool: Some(tool),
            ..self.view.clone_uncached()
        })
    }

    /// Does what [`with_extra`](Self::with_extra) does, for a tool that is the same on every call.
    /// The view is cached, so that all calls share one catalog.
    pub(crate) fn with_lasting_extra(&self, tool: impl FnOnce() -> Arc<dyn Tool>) -> Self {
        let cached = &self.view.cached_extra_view;
        let view = cached.get_or_init(|| self.with_extra(tool()).view);
        Self {
            view: view.clone(),
            ..self.clone()
        }
    }

    /// Returns a clone of this toolkit that runs `hooks` around each call made through it.
    ///
    /// The new hooks run inside any that this value already has: their `before` runs last, and
    /// their `after` runs first.
    #[must_use]
    pub fn with_hooks(&self, hooks: impl ToolHooks) -> Self {
        self.and_hooks(&[Arc::new(hooks)])
    }

    /// Returns a clone with the hooks in `more` added after those that it already has.
    pub(crate) fn and_hooks(&self, more: &[Arc<dyn ToolHooks>]) -> Self {
        Self {
            hooks: self.hooks.iter().chain(more).cloned().collect(),
            ..self.clone()
        }
    }

    /// Returns a clone that reports each call made through it to `audit`.
    pub(crate) fn audited(&self, audit: Audit) -> Self {
        Self {
            audit: audit.is_on().then(|| Arc::new(audit)),
            ..self.clone()
        }
    }

    /// Returns a clone for which each run of a model counts against `budgets`.
    pub(crate) fn with_budgets(&self, budgets: Option<<AppBudgets as Carried>::Value>) -> Self {
        Self {
            budgets,
            ..self.clone()
        }
    }

    pub(crate) fn budgets(&self) -> Option<<AppBudgets as Carried>::Value> {
        self.budgets.clone()
    }

    pub(super) fn with_view(&self, view: View) -> Self {
        Self {
            view: Arc::new(view),
            ..self.clone()
        }
    }

    /// Returns a view that lists the search tools in place of its own whenever it has too many.
    /// It is in code mode if this one is, or if it `adds_code_mode`.
    ///
    /// Every tool can still be called by name. The view is cached, so that repeated calls with the
    /// same arguments share one catalog and one search index.
    pub(crate) fn searchable(&self, search: &ToolSearch, adds_code_mode: bool) -> Self {
        let has_code_mode = self.view.has_code_mode || adds_code_mode;
        let mut cached = self.view.cached_search_view.lock();
        cached.take_if(|view| {
            view.search.as_ref() != Some(search) || view.has_code_mode != has_code_mode
        });
        let view = cached.get_or_insert_with(|| {
            Arc::new(View {
                search: Some(search.clone()),
                has_code_mode,
                ..self.view.clone_uncached()
            })
        });

        Self {
            view: view.clone(),
            ..self.clone()
        }
    }

    /// Returns the clone that is given to the handler which runs in `task`.
    pub(crate) fn for_task(&self, task: Context) -> Self {
        Self {
            task: Some(Arc::new(task)),
            ..self.clone()
        }
    }

    /// Returns a clone that belongs to no task.
    pub(crate) fn without_task(&self) -> Self {
        Self {
            task: None,
            ..self.clone()
        }
    }

    /// Returns the context of the handler that was given this toolkit, while that handler runs.
    pub(crate) fn task(&self) -> Option<&Context> {
        self.task
            .as_deref()
            .filter(|task| task.journal.is_running())
    }
}
