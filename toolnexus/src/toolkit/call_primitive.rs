//! Reads a resource or gets a prompt, by the steps of the [call path](super::call) that do not name
//! tools: access, timeout, panic guard, audit and metrics.

use std::pin::pin;
use std::sync::Arc;

use serde_json::Value;

use super::Toolkit;
use super::call::invoke_alone;
use super::report::{CallReport, Missing, Subject};
use super::resources::Primitive;
use super::skills::Skill;
use crate::auth::Caller;
use crate::tool::binding::run_blocking;
use crate::tool::{Context, Given, Outcome, Output, ToolError};

impl Toolkit {
    /// Step 1 for a prompt: finds it, and reports a refusal if there is none.
    pub(crate) fn find_prompt(
        &self,
        name: &str,
        caller: &Caller,
    ) -> Result<Arc<Primitive>, ToolError> {
        let prompt = self.catalog().primitives.prompt(name).cloned();
        prompt.inspect_err(|_| self.report_refusal(Missing::Prompt, name, caller))
    }

    /// Step 1 for a resource: finds it, and reports a refusal if there is none.
    ///
    /// Also returns the arguments for reading it, which are taken from `uri`.
    pub(crate) fn find_resource(
        &self,
        uri: &str,
        caller: &Caller,
    ) -> Option<(Arc<Primitive>, Value)> {
        let catalog = self.catalog();
        let Some((resource, arguments)) = catalog.primitives.reader(uri, caller) else {
            self.report_refusal(Missing::Resource, uri, caller);
            return None;
        };
        Some((resource.clone(), arguments))
    }

    /// Steps 4 to 7 for the prompt or the resource that was found under `name_or_uri`.
    pub(crate) async fn run_primitive(
        &self,
        primitive: &Primitive,
        name_or_uri: &str,
        arguments: Value,
        cx: Context,
    ) -> Outcome {
        let cx = cx.for_new_call(&arguments);
        self.mask_undos(&cx.journal);
        let arguments = Given::Parsed(arguments);
        let report = CallReport::start(self, Subject::of(primitive, name_or_uri), &arguments, &cx);
        let account = cx.caller().account_name();
        let call = pin!(invoke_alone(&*primitive.tool, arguments, cx));
        let mut outcome = self.memory().scope(account, call).await;
        #[cfg(feature = "client")]
        self.shared.redactor.redact(&mut outcome);
        self.report_failure(name_or_uri, report.caller(), &mut outcome);
        report.finish(&outcome);
        outcome
    }

    /// Reads a skill's file as a resource. Returns `None` if `uri` names no such file.
    pub(crate) async fn read_skill_file(
        &self,
        uri: &str,
        caller: &Caller,
    ) -> Result<Option<Value>, ToolError> {
        let Some((skill, path)) = self.catalog().skill_at(uri) else {
            return Ok(None);
        };
        let listed_as = format!("skill://{}", skill.name());
        let subject = Subject::Resource {
            uri,
            listed_as: Some(&listed_as),
        };
        let report = CallReport::new(self, subject, caller);

        let limit = self.shared.settings.limits.skill_bytes;
        let contents = run_blocking(move || Ok(Skill::to_contents(&skill, &path, limit))).await;
        match &contents {
            Ok(Some(_)) => report.finish(&Outcome::Done(Output::default())),
            // The URI may still be that of an ordinary resource, whose read is reported instead.
            Ok(None) => report.discard(),
            Err(error) => {
                let copy = ToolError::of(error.kind(), error.message());
                report.finish(&Outcome::Failed(copy));
            }
        }
        contents
    }
}
