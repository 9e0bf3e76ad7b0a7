//! Finds a file that an argument names, at compile time.

use std::path::{Path, PathBuf};

use syn::LitStr;

/// Returns the absolute path of the file at `written_path`, seen from the crate's root or else from
/// the source file. If that is a folder, the file in it is called `name_in_folder`.
pub(crate) fn find(written_path: &LitStr, name_in_folder: Option<&str>) -> Option<PathBuf> {
    let mut roots = Vec::new();
    if let Some(crate_root) = std::env::var_os("CARGO_MANIFEST_DIR") {
        roots.push(PathBuf::from(crate_root));
    }
    // This `unwrap` converts to the compiler's own type of span, and cannot fail inside a macro.
    let source_file = written_path.span().unwrap().local_file();
    roots.extend(
        source_file
            .as_deref()
            .and_then(Path::parent)
            .map(Path::to_owned),
    );

    for root in roots {
        let path = root.join(written_path.value());
        let in_folder = name_in_folder.map(|name| path.join(name));
        if let Some(file) = in_folder
            .into_iter()
            .chain([path])
            .find(|file| file.is_file())
        {
            return std::path::absolute(file).ok();
        }
    }
    None
}
