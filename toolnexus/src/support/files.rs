//! Reads the files that people write: configs, skills and OpenAPI documents.

use std::io::Read as _;
use std::path::Path;

use encoding_rs::{UTF_8, WINDOWS_1252};

const BYTE_ORDER_MARK: char = '\u{feff}';
const CTRL_Z: char = '\u{1a}';

/// Reads a file, and fails if it has more than `limit` bytes.
pub(crate) fn read_bounded(path: &Path, limit: u64) -> std::io::Result<Vec<u8>> {
    let file = std::fs::File::open(path)?;
    let too_large = || {
        std::io::Error::new(
            std::io::ErrorKind::FileTooLarge,
            format!("it is over {limit} bytes"),
        )
    };
    if file.metadata()?.len() > limit {
        return Err(too_large());
    }

    // A device or a pipe reports no size, so the bytes are also counted as they are read.
    let mut bytes = Vec::new();
    file.take(limit.saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(too_large());
    }
    Ok(bytes)
}

/// Decoded text with `\n` line ends and no byte order mark.
pub(crate) struct Decoded {
    pub(crate) text: String,
    /// True if the text was read as Windows-1252. Any bytes are valid in that encoding, so it is a
    /// guess that the user should be warned about.
    pub(crate) is_windows_1252: bool,
}

/// Decodes UTF-8, UTF-16 with a byte order mark, or Windows-1252.
///
/// For anything else, the error tells the user to save the file as UTF-8.
pub(crate) fn decode(bytes: Vec<u8>) -> Result<Decoded, String> {
    // The decoder follows the byte order mark if there is one, and uses this encoding if not.
    // No mark tells UTF-8 from Windows-1252, and both must be read.
    let unmarked = if str::from_utf8(&bytes).is_ok() {
        UTF_8
    } else {
        WINDOWS_1252
    };
    let (text, encoding, is_damaged) = unmarked.decode(&bytes);
    if is_damaged {
        return Err(format!(
            "it is damaged {}; save it as UTF-8",
            encoding.name()
        ));
    }

    // Tools that add a byte order mark may add a second one. DOS tools end a file with Ctrl-Z, and
    // a crash can leave it padded with zeros.
    let text = text
        .trim_start_matches(BYTE_ORDER_MARK)
        .trim_end_matches([CTRL_Z, '\0']);
    if text.contains('\0') {
        return Err(
            "it holds binary data, or text in an encoding that is not supported; save it as UTF-8"
                .into(),
        );
    }

    let text = text
        .replace("\r\r\n", "\n")
        .replace("\r\n", "\n")
        .replace('\r', "\n");
    Ok(Decoded {
        text,
        is_windows_1252: encoding == WINDOWS_1252,
    })
}
