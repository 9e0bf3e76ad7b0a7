//! Turns the parts of an agent's reply into a tool's output.

use crate::tool::Output;
use crate::wire::a2a::Part;

/// Converts groups of parts, such as a task's artifacts, to a tool's output.
///
/// The output starts with one text, in which each group's text and each data part start a new
/// line. The files follow it.
pub(super) fn parts_to_output<'a>(groups: impl IntoIterator<Item = &'a [Part]>) -> Output {
    let mut lines = Vec::new();
    let mut files = Vec::new();
    for parts in groups {
        let text: String = parts.iter().filter_map(Part::as_text).collect();
        // Our own A2A bridge sends a structured result both as text and as data.
        let data: Vec<_> = parts
            .iter()
            .filter_map(Part::as_data)
            .map(ToString::to_string)
            .filter(|json| *json != text)
            .collect();

        if !text.is_empty() {
            lines.push(text);
        }
        lines.extend(data);
        files.extend(parts.iter().filter_map(Part::to_file));
    }

    let has_only_files = lines.is_empty() && !files.is_empty();
    let mut output = if has_only_files {
        Output::default()
    } else {
        lines.join("\n").into()
    };
    for file in files {
        output = output.with(file);
    }
    output
}
