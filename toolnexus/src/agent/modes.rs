//! The media types that an agent takes and gives, as its card lists them.

use super::Agent;
use super::prompt::is_readable;
use crate::llm::Image;
use crate::support::names::to_strings;
use crate::wire::a2a::{Part, modes};

const TEXT_AND_DATA: [&str; 2] = ["text/plain", "application/json"];
const ANY: &str = "*/*";

impl Agent {
    /// Returns whether the agent takes `part` in the message that starts a task.
    pub(crate) fn accepts(&self, part: &Part) -> bool {
        if self.input_modes.is_empty() && self.handler.is_none() {
            return is_readable(part);
        }
        modes::allow(&self.input_modes, part.effective_media_type())
    }

    pub(crate) fn listed_input_modes(&self) -> Vec<String> {
        if !self.input_modes.is_empty() {
            return self.input_modes.clone();
        }
        let mut modes = TEXT_AND_DATA.to_vec();
        if self.handler.is_some() {
            modes.push(ANY);
        } else {
            modes.push("text/*");
            modes.extend(Image::MEDIA_TYPES);
        }
        to_strings(modes)
    }

    pub(crate) fn listed_output_modes(&self) -> Vec<String> {
        if !self.output_modes.is_empty() {
            return self.output_modes.clone();
        }
        let mut modes = TEXT_AND_DATA.to_vec();
        // A model passes on the files that its tools return, and so does the bridge.
        if self.handler.is_none() {
            modes.push(ANY);
        }
        to_strings(modes)
    }
}
