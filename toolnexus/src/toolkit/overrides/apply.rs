//! Wraps a tool in its override.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Map, Value};

use super::{Override, Overrides};
use crate::support::messages::{did_you_mean, quoted};
use crate::support::names::{MAX_TOOL_NAME_BYTES, prefix_for, sanitize};
use crate::support::schema::{
    argument_names, coerce, remove_argument, show_constraint, takes_any_argument,
};
#[cfg(feature = "validate")]
use crate::support::schema::{first_idle_limit, first_mistyped};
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
            let outcome = match self.escaped(tool.spec(), &source.slot.status.name) {
                Some(name) => Err(Box::new(Withheld {
                    spec: tool.spec().clone(),
                    cause: Cause::Override(format!(
                        "is written for {}, a name that it has lost to a clash or a new prefix; \
                         write one for its present name",
                        quoted(&name)
                    )),
                })),
                None => self.apply(tool),
            };
            match outcome {
                Ok(tool) => served.push(tool),
                Err(withheld) => source.withheld.push(*withheld),
            }
        }
        source.tools = served.into();
    }

    /// Returns the name of an override that would restrict a tool of `source` if that had kept its
    /// name. It is not applied, since it may be another tool's, and a preset may be a secret.
    fn escaped(&self, spec: &ToolSpec, source: &str) -> Option<String> {
        if self.0.contains_key(spec.name()) || self.restriction_of(spec).is_some() {
            return None;
        }
        let own_name = spec
            .remote_name
            .as_deref()
            .filter(|_| spec.source() == Source::Mcp);
        let by_default = own_name.map(|name| format!("{}{}", prefix_for(source), sanitize(name)));
        let mut names = spec
            .former_name()
            .map(str::to_owned)
            .into_iter()
            .chain(by_default);
        names.find(|name| self.0.get(name).is_some_and(Override::restricts))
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

    /// Returns the override that restricts the arguments of a tool. It may be written for a
    /// name that was too long to serve.
    fn restriction_of(&self, spec: &ToolSpec) -> Option<&Override> {
        let own = self.0.get(spec.name());
        let long_name = spec
            .former_name()
            .filter(|it| it.len() > MAX_TOOL_NAME_BYTES);
        let change = own.or_else(|| self.0.get(long_name?));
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
        // An HTTP tool declares the arguments in its URL, and need not declare those in its body.
        let has_undeclared = is_open && (known.is_empty() || spec.source() == Source::Http);
        let check_exists = |verb: &str, name: &String| {
            if known.contains(name) {
                return Ok(());
            }
            let hint = did_you_mean(name, known.iter().map(String::as_str));
            if has_undeclared && hint.is_empty() {
                return Ok(());
            }
            let name = quoted(name);
            Err(format!("{verb} {name}, which is no argument of it{hint}"))
        };

        let presets = self.presets_for(&schema)?;
        for name in presets.keys() {
            check_exists("presets", name)?;
            remove_argument(&mut schema, name);
        }
        let mut constrained = Vec::new();
        for constraint in self.constraint_schemas() {
            #[cfg(feature = "validate")]
            if let Some((path, keyword)) = first_idle_limit(&schema, constraint) {
                return Err(format!(
                    "gives {} a `{keyword}`, which does not apply to a value of its type",
                    quoted(&path)
                ));
            }
            constrained.extend(argument_names(constraint));
            show_constraint(&mut schema, constraint);
        }
        for name in &constrained {
            check_exists("constrains", name)?;
            if self.presets.contains_key(name) {
                return Err(format!("both presets and constrains {}", quoted(name)));
            }
        }

        let ruled = presets.keys().chain(&constrained).cloned().collect();
        known.extend(constrained);
        known.retain(|name| !self.presets.contains_key(name));
        known.sort();
        known.dedup();
        *spec = spec.clone().with_input_schema(schema);
        spec.argument_rules = Some(ArgumentRules(Arc::new(Rules {
            presets,
            #[cfg(feature = "validate")]
            constraints: self.constraints.clone(),
            known,
            ruled,
            is_open,
        })));
        Ok(())
    }

    /// Returns the presets in the types that `schema` gives them. A variable is always a string.
    fn presets_for(&self, schema: &Value) -> Result<Map<String, Value>, String> {
        let mut typed = Value::Object(self.presets.clone());
        coerce(schema, &mut typed);
        #[cfg(feature = "validate")]
        if let Some(mistyped) = first_mistyped(schema, &typed) {
            return Err(format!(
                "presets {} with a value that is not of the type {}",
                quoted(&mistyped.path),
                mistyped.expected
            ));
        }
        // A `null` that has been dropped as meaningless must still keep a caller's value out.
        let mut presets = self.presets.clone();
        presets.extend(typed.as_object().cloned().unwrap_or_default());
        Ok(presets)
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
