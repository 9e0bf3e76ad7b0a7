//! Decides which files of a transcript a model is shown.
//!
//! The transcript keeps every file, because the next request may go to another model. A file that
//! one model cannot read is replaced with a note in that model's request alone. That is not done to
//! a file of the prompt, since an answer that ignores it would be wrong: the request fails instead.

use std::borrow::Cow;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use super::{File, Image, Message, ModelError, ModelErrorKind, ModelRequest, Part, Provider};

/// How the files of a run are treated.
#[derive(Default)]
pub(super) struct Attachments {
    /// The images and the files of the prompt.
    pub(super) of_prompt: Vec<Part>,
    /// Whether the model has a team, to which it can hand files. It is then told their ids, and
    /// need not read those of the prompt itself.
    pub(super) has_team: bool,
    /// Whether a provider has refused a request, so that only the files that the model must read
    /// are still sent.
    pub(super) is_withholding: bool,
}

/// A request as one model is sent it.
pub(super) struct Adapted<'a> {
    pub(super) request: Cow<'a, ModelRequest>,
    /// The files that have been replaced with notes.
    pub(super) unread: Vec<File>,
}

/// Returns `bytes` as text, if that is what they are.
pub(crate) fn as_text(bytes: &[u8]) -> Option<&str> {
    let text = std::str::from_utf8(bytes).ok()?;
    (!text.contains('\0')).then_some(text)
}

/// Whether a message has an image or a file, as a part or in a result.
pub(super) fn has_attachments(message: &Message) -> bool {
    message.parts.iter().any(|part| match part {
        Part::Result(result) => !result.images.is_empty() || !result.files.is_empty(),
        part => part.is_attachment(),
    })
}

/// The files and the inline images of `messages`, in order.
pub(super) fn files_in(messages: &[Message]) -> Vec<File> {
    let mut files = Vec::new();
    for part in messages.iter().flat_map(|message| &message.parts) {
        match part {
            Part::Result(result) => {
                files.extend(result.images.iter().filter_map(Image::to_file));
                files.extend(result.files.iter().cloned());
            }
            part => files.extend(part.to_file()),
        }
    }
    files
}

/// The files of `messages` that are not kept as images.
#[cfg(feature = "client")]
pub(super) fn other_files(messages: &[Message]) -> impl Iterator<Item = &File> {
    let parts = messages.iter().flat_map(|message| &message.parts);
    parts.flat_map(|part| match part {
        Part::File(file) => std::slice::from_ref(file),
        Part::Result(result) => &result.files,
        _ => &[],
    })
}

impl Attachments {
    fn is_required(&self, part: &Part) -> bool {
        let can_be_handed_on = self.has_team && matches!(part, Part::File(_));
        !can_be_handed_on && self.of_prompt.contains(part)
    }

    /// Whether withholding would change the request to one of `providers`.
    pub(super) fn can_withhold<'p>(
        &self,
        messages: &[Message],
        providers: impl Iterator<Item = &'p dyn Provider> + Clone,
    ) -> bool {
        let is_sent = |file: &File| providers.clone().any(|it| it.accepts(file.media_type()));
        let is_optional = |part: &Part| match part {
            Part::Result(result) => !result.images.is_empty() || result.files.iter().any(is_sent),
            part => !self.is_required(part) && part.to_file().as_ref().is_some_and(is_sent),
        };
        let mut parts = messages.iter().flat_map(|message| &message.parts);
        !self.is_withholding && parts.any(is_optional)
    }

    /// Returns `request` with only the files that `provider` is to be sent.
    ///
    /// # Errors
    ///
    /// Fails if the model cannot read a file that it must read.
    pub(super) fn adapt<'r>(
        &self,
        request: &'r ModelRequest,
        provider: &dyn Provider,
    ) -> Result<Adapted<'r>, ModelError> {
        let mut adapter = Adapter {
            attachments: self,
            provider,
            unread: Vec::new(),
        };
        let mut request = Cow::Borrowed(request);
        if request.messages.iter().any(has_attachments) {
            for message in &mut request.to_mut().messages {
                for part in std::mem::take(&mut message.parts) {
                    adapter.add(part, &mut message.parts)?;
                }
            }
        }
        Ok(Adapted {
            request,
            unread: adapter.unread,
        })
    }
}

/// Rewrites the parts of one request.
struct Adapter<'a> {
    attachments: &'a Attachments,
    provider: &'a dyn Provider,
    unread: Vec<File>,
}

impl Adapter<'_> {
    /// Adds to `parts` what the model is sent for `part`.
    fn add(&mut self, part: Part, parts: &mut Vec<Part>) -> Result<(), ModelError> {
        if let Part::Result(mut result) = part {
            let mut notes = Vec::new();
            result.images.retain(|image| match image.to_file() {
                Some(file) => self.shows_optional(&file, true, &mut notes),
                None => true,
            });
            result.files.retain(|file| {
                let is_readable = self.provider.accepts(file.media_type());
                self.shows_optional(file, is_readable, &mut notes)
            });
            for note in notes {
                result.text = format!("{}\n{note}", result.text);
            }
            parts.push(Part::Result(result));
            return Ok(());
        }

        let Some(file) = part.to_file() else {
            parts.push(part);
            return Ok(());
        };
        let is_required = self.attachments.is_required(&part);
        let readable = self.readable_form(part);
        let mut notes = Vec::new();
        let is_shown = if is_required || matches!(readable, Some(Part::Text(_))) {
            if readable.is_none() {
                let message = format!("the model `{}` cannot read {file}", self.provider.model());
                return Err(ModelError::new(message).with_kind(ModelErrorKind::UnsupportedFile));
            }
            notes.extend(self.label(&file));
            true
        } else {
            self.shows_optional(&file, readable.is_some(), &mut notes)
        };
        parts.extend(notes.into_iter().map(Part::Text));
        parts.extend(readable.filter(|_| is_shown));
        Ok(())
    }

    /// Returns an image or a file in the form that the model can read, if there is one.
    fn readable_form(&self, part: Part) -> Option<Part> {
        let Part::File(file) = &part else {
            return Some(part);
        };
        let media_type = file.media_type();
        if Image::is_supported_media_type(media_type) {
            return Some(Image::url(file.to_data_url()).into());
        }
        if self.provider.accepts(media_type) {
            return Some(part);
        }
        if File::is_document_or_audio(media_type) {
            return None;
        }

        let bytes = BASE64_STANDARD.decode(file.as_base64()).ok()?;
        let name = file.name().unwrap_or("a file");
        Some(format!("[{name}, {media_type}]\n{}", as_text(&bytes)?).into())
    }

    /// Returns whether the model is shown a file that it can do without, and adds what it is told
    /// about that file to `notes`.
    fn shows_optional(&mut self, file: &File, is_readable: bool, notes: &mut Vec<String>) -> bool {
        notes.extend(self.label(file));
        let is_shown = is_readable && !self.attachments.is_withholding;
        if !is_shown {
            notes.push(format!("[You cannot be shown {file}.]"));
            self.unread.push(file.clone());
        }
        is_shown
    }

    /// The text that tells a model with a team the id of a file.
    fn label(&self, file: &File) -> Option<String> {
        let has_team = self.attachments.has_team;
        has_team.then(|| format!("[The id of {file} is {}.]", file.id()))
    }
}
