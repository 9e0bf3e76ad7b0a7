//! Text from the bytes that editors and shells really write.

use std::io::Read as _;
use std::path::Path;

/// Reads a file of at most `limit` bytes. A device or a pipe has no size to ask for, so it counts.
pub(crate) fn read_bounded(path: &Path, limit: u64) -> std::io::Result<Vec<u8>> {
    let file = std::fs::File::open(path)?;
    let too_large = || std::io::Error::new(std::io::ErrorKind::FileTooLarge, format!("it is over {limit} bytes"));
    if file.metadata()?.len() > limit {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    file.take(limit.saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit { Err(too_large()) } else { Ok(bytes) }
}

/// Decoded text with `\n` line ends and no byte order mark.
pub(crate) struct Decoded {
    pub(crate) text: String,
    /// The bytes were not Unicode, so their encoding is a guess that the user should hear of.
    pub(crate) guessed: bool,
}

/// Reads UTF-8, UTF-16 and UTF-32, with or without a byte order mark, and else Windows-1252.
pub(crate) fn decode(bytes: Vec<u8>) -> Result<Decoded, String> {
    let mut guessed = false;
    // Without a mark, the zero bytes around a first character in ASCII tell the encoding.
    let text = match bytes.as_slice() {
        [0xff, 0xfe, 0, 0, ..] | [1..=255, 0, 0, 0, ..] => utf32(&bytes, u32::from_le_bytes)?,
        [0, 0, 0xfe, 0xff, ..] | [0, 0, 0, 1..=255, ..] => utf32(&bytes, u32::from_be_bytes)?,
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => utf16(&bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => utf16(&bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes).unwrap_or_else(|error| {
            guessed = true;
            error.as_bytes().iter().copied().map(windows_1252).collect()
        }),
    };
    // DOS tools end a file with Ctrl-Z, and a crash can leave it padded with zeros.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\u{1a}', '\0']);
    if text.contains('\0') {
        return Err("it holds binary data, not text; save it as UTF-8".into());
    }
    Ok(Decoded { text: text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n"), guessed })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (units, rest) = bytes.as_chunks();
    let text = char::decode_utf16(units.iter().copied().map(unit)).collect::<Result<String, _>>().ok();
    text.filter(|_| rest.is_empty()).ok_or_else(|| "it is damaged UTF-16; save it as UTF-8".into())
}

fn utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> Result<String, String> {
    let (units, rest) = bytes.as_chunks();
    let text = units.iter().map(|bytes| char::from_u32(unit(*bytes))).collect::<Option<String>>();
    text.filter(|_| rest.is_empty()).ok_or_else(|| "it is damaged UTF-32; save it as UTF-8".into())
}

fn windows_1252(byte: u8) -> char {
    const FROM_0X80: &str = "€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8d}Ž\u{8f}\u{90}‘’“”•–—˜™š›œ\u{9d}žŸ";
    byte.checked_sub(0x80).and_then(|index| FROM_0X80.chars().nth(index.into())).unwrap_or(byte.into())
}
