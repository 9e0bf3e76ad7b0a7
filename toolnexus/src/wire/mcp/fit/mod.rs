//! Fits what is sent to the revision of whoever receives it.
//!
//! A gateway joins peers of different revisions, and the official SDKs check each message against
//! their own. One tool with a schema that they do not expect costs a client the whole list, and one
//! unknown block the whole result. So all that comes from a tool or a server passes through here.
//!
//! Every revision allows members that it does not know, and those are left alone. What a revision
//! would reject is rewritten in a form that it has, so that as little as possible is lost. The same
//! goes for what no revision allows, such as the `null` that some servers write for a missing
//! member.

mod content;
mod definition;
mod form;
mod members;
mod sampling;

pub(crate) use content::{call_result, completion, prompt_result, resource_result};
pub(crate) use definition::{definition, tool_definition};
pub(crate) use form::{form, submitted_form};
pub(crate) use sampling::sampling_request;
#[cfg(feature = "client")]
pub(crate) use sampling::sampling_result;

use super::Revision;
use crate::tool::Capabilities;

/// Returns those of a client's capabilities that its revision has.
pub(crate) fn capabilities(declared: Capabilities, revision: Revision) -> Capabilities {
    Capabilities {
        form: declared.form && revision >= Revision::V2025_06_18,
        url: declared.url && revision >= Revision::V2025_11_25,
        sampling_tools: declared.sampling_tools && revision >= Revision::V2025_11_25,
        roots_list_changed: declared.roots_list_changed && !revision.is_modern(),
        tasks: declared.tasks && revision.is_modern(),
        ..declared
    }
}
