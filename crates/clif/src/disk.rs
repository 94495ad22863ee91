//! From files to text and back.

use crate::{Error, Result};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const MAX_FILE_MIB: u64 = 256;

/// Reads a file, or standard input for `-`, as text with `\n` line endings.
pub fn load(path: &Path) -> Result<String> {
    let limit = MAX_FILE_MIB << 20;
    let too_large = || Error::new(format!("the file is over the limit of {MAX_FILE_MIB} MiB"));
    let unreadable = |error| Error::new(format!("cannot read it: {error}"));
    let source: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        let file = File::open(path).map_err(unreadable)?;
        if file.metadata().map_err(unreadable)?.len() > limit {
            return Err(too_large());
        }
        Box::new(file)
    };
    let mut bytes = Vec::new();
    if source.take(limit + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 > limit {
        return Err(too_large());
    }
    decode(&bytes)
}

/// Turns UTF-8, or UTF-16 with a byte-order mark, into text with `\n` line endings.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\0') {
        return Err(Error::new(
            "the file holds NUL bytes: it is binary, or UTF-16 with no byte-order mark",
        ));
    }
    // A file that was joined from several may have a mark at the start of each.
    Ok(text.replace('\u{feff}', "").replace("\r\n", "\n").replace('\r', "\n"))
}

/// Replaces the file at `path` whole, or leaves it as it was.
pub fn save(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    // A device or a pipe cannot be replaced, only written.
    if existing.as_ref().is_some_and(|old| !old.is_file()) {
        return fs::write(path, bytes);
    }
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    let mut draft = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
    draft.as_file_mut().write_all(bytes)?;
    if let Some(old) = existing {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.persist(&path)?;
    Ok(())
}

/// Whether both paths lead to one regular file.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity =
        |path| fs::metadata(path).ok().filter(|it| it.is_file()).map(|it| (it.dev(), it.ino()));
    identity(a).is_some_and(|a| Some(a) == identity(b))
}
