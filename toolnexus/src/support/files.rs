//! Reads and replaces the files that people write, such as configs, and opens those to be locked.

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

/// Replaces the file at `path`, so that neither a reader nor a crash finds half of it. It keeps its
/// permissions, and a symlink stays one.
#[cfg(feature = "client")]
pub(crate) fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    use std::io::Write as _;

    let path = match (path.canonicalize(), path.read_link()) {
        (Ok(real), _) => real,
        // The link's target is still to be made.
        (Err(_), Ok(target)) => path.with_file_name("").join(target),
        (Err(_), Err(_)) => path.to_owned(),
    };
    let temporary = path.with_extension(super::ids::new_id());
    let write = || {
        let mut file = std::fs::File::create_new(&temporary)?;
        if let Ok(earlier) = path.metadata() {
            file.set_permissions(earlier.permissions())?;
        }
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        std::fs::rename(&temporary, &path)
    };
    write().inspect_err(|_| drop(std::fs::remove_file(&temporary)))
}

/// Opens a file that can be locked. If it is missing, it is created for its owner alone.
#[cfg(any(feature = "oauth", feature = "sqlite"))]
pub(crate) fn open_private(path: &Path) -> std::io::Result<std::fs::File> {
    let mut options = std::fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    // Windows refuses to lock a file that is open only for appending.
    options.read(true).write(true).create(true).truncate(false);
    options.open(path)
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

#[cfg(all(test, any(feature = "oauth", feature = "sqlite")))]
mod tests {
    use super::*;

    #[test]
    fn a_file_to_lock_has_the_read_access_that_windows_asks_for_and_keeps_its_content() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lock");
        std::fs::write(&path, "kept").unwrap();

        let file = open_private(&path).unwrap();

        assert_eq!(std::io::read_to_string(&file).unwrap(), "kept");
        file.try_lock().unwrap();
    }
}
