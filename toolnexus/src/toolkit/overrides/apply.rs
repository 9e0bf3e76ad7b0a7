//! Wraps a tool in its override.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Override, Overrides};
use crate::support::messages::{did_you_mean, quoted};
use crate::support::schema::{
    argument_names, remove_argument, show_constraint, takes_any_argument,
};
use crate::tool::argument_rules::{ArgumentRules, Rules};
use crate::tool::{Arguments, Context, Output, Source, Tool, ToolError, ToolSpec};
use crate::toolkit::per_caller::ShownSource;
use crate::toolkit::withheld::{Cause, Withheld};

impl Overrides {
    /// Replaces each tool of a source with the one that is served.
    pub(in crate::toolkit) fn apply_to_source(&self, source: &mut ShownSource<'_>) {
        if self.0.is_empty() {
            return;
        }
        for Withheld { spec, .. } in &mut source.withheld {
            if let Some(change) = self.0.get(spec.name()) {
                *spec = change.describe(spec.clone());
            }
        }

        let mut served = Vec::new();
        for tool in source.tools.iter() {
            match self.apply(tool) {
                Ok(tool) => served.push(tool),
                Err(withheld) => source.withheld.push(*withheld),
            }
        }
        source.tools = served.into();
    }

    /// Returns `tool` as it is served. The error says why its override does not fit it.
    pub(in crate::toolkit) fn apply(
        &self,
        tool: &Arc<dyn Tool>,
    ) -> Result<Arc<dyn Tool>, Box<Withheld>> {
        let mut spec = match self.0.get(tool.spec().name()) {
            Some(change) => change.describe(tool.spec().clone()),
            None if self.restriction_of(tool.spec()).is_some() => tool.spec().clone(),
            None => return Ok(tool.clone()),
        };

        let restricted = match self.restriction_of(tool.spec()) {
            _ if spec.source() == Source::Skill && spec.name() != tool.spec().name() => {
                Err("renames it, though the catalogue of skills tells a model its name".into())
            }
            Some(change) => change.restrict(&mut spec),
            None => Ok(()),
        };
        match restricted {
            Ok(()) => Ok(Arc::new(Overridden {
                spec,
                tool: tool.clone(),
            })),
            Err(mistake) => Err(Box::new(Withheld {
                spec,
                cause: Cause::Override(mistake),
            })),
        }
    }

    /// Returns the override that restricts the arguments of a tool. A tool does not escape it by
    /// losing its name in a clash.
    fn restriction_of(&self, spec: &ToolSpec) -> Option<&Override> {
        let own = self.0.get(spec.name());
        let change = own.or_else(|| self.0.get(spec.former_name()?));
        change.filter(|change| change.restricts())
    }
}

impl Override {
    /// Applies the changes to what a tool says of itself.
    fn describe(&self, mut spec: ToolSpec) -> ToolSpec {
        if let Some(name) = &self.name {
            spec.override_name(name.clone());
        }
        if let Some(description) = &self.description {
            spec.set_description(description.clone());
        }
        if let Some(title) = &self.title {
            spec = spec.with_title(title);
        }
        for (hint, value) in &self.hints {
            spec = spec.with_hint(*hint, *value);
        }
        spec
    }

    /// Applies the presets and the constraints. The error is the rest of a sentence that starts
    /// with the override.
    fn restrict(&self, spec: &mut ToolSpec) -> Result<(), String> {
        let mut schema = spec.input_schema().clone();
        let is_open = takes_any_argument(&schema);
        let mut known = argument_names(&schema);
        let check_exists = |verb: &str, name: &String| {
            if is_open || known.contains(name) {
                return Ok(());
            }
            let hint = did_you_mean(name, known.iter().map(String::as_str));
            let name = quoted(name);
            Err(format!("{verb} {name}, which is no argument of it{hint}"))
        };

        for name in self.presets.keys() {
            check_exists("presets", name)?;
            remove_argument(&mut schema, name);
        }
        let mut constrained = Vec::new();
        for constraint in self.constraint_schemas() {
            constrained.extend(argument_names(constraint));
            show_constraint(&mut schema, constraint);
        }
        for name in &constrained {
            check_exists("constrains", name)?;
            if self.presets.contains_key(name) {
                return Err(format!("both presets and constrains {}", quoted(name)));
            }
        }

        known.extend(constrained);
        known.retain(|name| !self.presets.contains_key(name));
        known.sort();
        known.dedup();
        *spec = spec.clone().with_input_schema(schema);
        spec.argument_rules = Some(ArgumentRules(Arc::new(Rules {
            presets: self.presets.clone(),
            #[cfg(feature = "validate")]
            constraints: self.constraints.clone(),
            known,
            is_open,
        })));
        Ok(())
    }
}

/// A tool with its override applied.
struct Overridden {
    spec: ToolSpec,
    tool: Arc<dyn Tool>,
}

#[async_trait]
impl Tool for Overridden {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, arguments: Arguments, cx: Context) -> Result<Output, ToolError> {
        // The call path has checked this, but `Toolkit::get` hands the tool out on its own.
        let arguments = self.spec.admit(arguments)?;
        self.tool.call(self.spec.add_presets(arguments), cx).await
    }
}
