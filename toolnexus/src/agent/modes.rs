//! The media types that an agent takes and gives, as its card lists them.

use super::Agent;
use super::prompt::{inlined, text_of};
use crate::llm::{File, Image};
use crate::support::media_type::essence;
use crate::support::names::to_strings;
use crate::tool::Source;
use crate::toolkit::{Filter, Toolkit};
use crate::wire::a2a::{Part, PartContent, modes};

const TEXT_AND_DATA: [&str; 2] = ["text/plain", "application/json"];
const ANY: &str = "*/*";

impl Agent {
    /// Returns whether the agent takes `part` in the message that starts a task.
    pub(crate) fn accepts(&self, part: &Part) -> bool {
        if self.input_modes.is_empty() && self.handler.is_none() {
            return self.is_readable(part);
        }
        modes::allow(&self.input_modes, part.effective_media_type())
    }

    /// Returns whether the agent's model can be given the content of `part`.
    fn is_readable(&self, part: &Part) -> bool {
        let part = inlined(part);
        let PartContent::Bytes(bytes) = &part.content else {
            return true;
        };
        let media_type = essence(part.effective_media_type());
        let is_text = || text_of(bytes, part.effective_media_type()).is_some();
        Image::is_supported_media_type(&media_type) || self.takes_file(&media_type) || is_text()
    }

    /// Whether the agent's model reads files of this type, or has a team to hand them to.
    fn takes_file(&self, media_type: &str) -> bool {
        (self.client.iter()).any(|client| client.accepts(media_type)) || self.has_team
    }

    /// Notes whether the agent has a team: its own, or agents of `toolkit` that it names.
    pub(crate) fn find_team(&mut self, toolkit: &Toolkit) {
        let named = Filter::only(&self.tool_patterns);
        let mut shared = toolkit.own_tools();
        shared.retain(|tool| named.allows(tool.spec().name()));
        let mut tools = self.tools.iter().chain(&shared);
        self.has_team = tools.any(|tool| tool.spec().source() == Source::Agent);
    }

    pub(crate) fn listed_input_modes(&self) -> Vec<String> {
        if !self.input_modes.is_empty() {
            return self.input_modes.clone();
        }
        let mut modes = TEXT_AND_DATA.to_vec();
        if self.handler.is_some() || self.has_team {
            modes.push(ANY);
        } else {
            modes.push("text/*");
            modes.extend(Image::MEDIA_TYPES);
            let audio = File::AUDIO_FORMATS.map(|(media_type, _)| media_type);
            let files = [File::PDF].into_iter().chain(audio);
            modes.extend(files.filter(|media_type| self.takes_file(media_type)));
        }
        to_strings(modes)
    }

    pub(crate) fn listed_output_modes(&self) -> Vec<String> {
        if !self.output_modes.is_empty() {
            return self.output_modes.clone();
        }
        let mut modes = TEXT_AND_DATA.to_vec();
        if self.output.is_some() {
            modes.retain(|mode| *mode != "text/plain");
        }
        // A model passes on the files that its tools return, and so does the bridge.
        if self.handler.is_none() {
            modes.push(ANY);
        }
        to_strings(modes)
    }
}
