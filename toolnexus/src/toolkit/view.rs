//! Views of a toolkit.

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use super::skills::Skills;
use super::{Audit, Catalog, Filter, ToolHooks, ToolSearch, Toolkit, access};
use crate::tool::{Context, Tool};

/// The part of the contents that one `Toolkit` value shows.
#[derive(Default)]
pub(super) struct View {
    pub(super) filters: Vec<Filter>,
    pub(super) agent: Option<AgentView>,
    /// Listed last, whatever the filters say.
    pub(super) extra: Option<Arc<dyn Tool>>,
    /// What one caller may use.
    pub(super) grant: Option<access::Grant>,
    pub(super) search: Option<ToolSearch>,
    pub(super) hides_builtins: bool,
    pub(super) cached: RwLock<Option<Arc<Catalog>>>,
    /// The view of this one with the latest search.
    pub(super) searchable: Mutex<Option<Arc<Self>>>,
    /// The views of this one for callers, by the positions of their rules.
    pub(super) granted: Mutex<std::collections::HashMap<Vec<usize>, Arc<Self>>>,
}

#[derive(Clone)]
pub(crate) struct AgentView {
    /// Tools that only this agent has.
    pub(crate) own: Vec<Arc<dyn Tool>>,
    /// Which of the toolkit's tools it has as well.
    pub(crate) shared: Filter,
    /// Skills that only this agent has.
    pub(crate) skills: Skills,
    /// Which of the toolkit's skills it has as well.
    pub(crate) shared_skills: Filter,
}

impl View {
    pub(super) fn copy(&self) -> Self {
        Self {
            filters: self.filters.clone(),
            agent: self.agent.clone(),
            extra: self.extra.clone(),
            grant: self.grant.clone(),
            search: self.search.clone(),
            hides_builtins: self.hides_builtins,
            searchable: Mutex::default(),
            cached: RwLock::default(),
            granted: Mutex::default(),
        }
    }
}

impl Toolkit {
    /// A live view that shows, and can call, only the tools that `filter` lets through.
    #[must_use]
    pub fn filtered(&self, filter: Filter) -> Self {
        let filters = self.view.filters.iter().cloned().chain([filter]).collect();
        self.with_view(View {
            filters,
            ..self.view.copy()
        })
    }

    /// What one agent sees of this toolkit.
    pub(crate) fn for_agent(&self, agent: AgentView) -> Self {
        self.with_view(View {
            agent: Some(agent),
            ..self.view.copy()
        })
    }

    /// What a member of a team sees: its own tools, whatever its leader has, and no more than their
    /// caller may use.
    pub(crate) fn for_member(&self) -> Self {
        self.with_view(View {
            grant: self.view.grant.clone(),
            hides_builtins: self.view.hides_builtins,
            ..View::default()
        })
    }

    #[cfg(all(feature = "builtins", feature = "config"))]
    pub(crate) fn without_builtins(&self) -> Self {
        self.with_view(View {
            hides_builtins: true,
            ..self.view.copy()
        })
    }

    pub(crate) fn with_extra(&self, tool: Arc<dyn Tool>) -> Self {
        self.with_view(View {
            extra: Some(tool),
            ..self.view.copy()
        })
    }

    /// The same toolkit, with `hooks` around each call made through the returned value.
    #[must_use]
    pub fn with_hooks(&self, hooks: impl ToolHooks) -> Self {
        self.and_hooks(&[Arc::new(hooks)])
    }

    pub(crate) fn and_hooks(&self, more: &[Arc<dyn ToolHooks>]) -> Self {
        Self {
            hooks: self.hooks.iter().chain(more).cloned().collect(),
            ..self.clone()
        }
    }

    /// This toolkit, with each call made through the returned value reported to `audit`.
    pub(crate) fn audited(&self, audit: Audit) -> Self {
        Self {
            audit: audit.is_on().then(|| Arc::new(audit)),
            ..self.clone()
        }
    }

    fn with_view(&self, view: View) -> Self {
        Self {
            view: Arc::new(view),
            ..self.clone()
        }
    }

    /// A view that shows the search in place of its tools whenever they are too many. It can still
    /// call each.
    pub(crate) fn searchable(&self, search: &ToolSearch) -> Self {
        let mut cached = self.view.searchable.lock();
        cached.take_if(|view| view.search.as_ref() != Some(search));
        let view = cached.get_or_insert_with(|| {
            Arc::new(View {
                search: Some(search.clone()),
                ..self.view.copy()
            })
        });
        Self {
            view: view.clone(),
            ..self.clone()
        }
    }

    /// This toolkit as the handler that runs in `task` is given it.
    pub(crate) fn for_task(&self, task: Context) -> Self {
        Self {
            task: Some(Arc::new(task)),
            ..self.clone()
        }
    }

    pub(crate) fn without_task(&self) -> Self {
        Self {
            task: None,
            ..self.clone()
        }
    }

    /// The context of the handler that was given this toolkit, while that handler runs.
    pub(crate) fn task(&self) -> Option<&Context> {
        self.task
            .as_deref()
            .filter(|task| task.journal.is_running())
    }
}
