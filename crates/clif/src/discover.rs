//! Finds `.clif` files.

use crate::{Error, Result};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Each of `paths` that is a file, and each `.clif` file under those that are folders, in order.
/// An error calls them `wanted`.
pub fn files(paths: &[PathBuf], wanted: &str, filter: Option<&str>) -> Result<Vec<PathBuf>> {
    let mut files = BTreeSet::new();
    for path in paths {
        let error = |cause: String| Error::new(cause).in_file(path.display());
        let found = under(path).map_err(|cause| error(format!("cannot read it: {cause}")))?;
        if found.is_empty() {
            return Err(error(format!("there are no {wanted} here: it holds no .clif file")));
        }
        files.extend(found);
    }
    if let Some(filter) = filter {
        files.retain(|path| path.to_string_lossy().contains(filter));
        if files.is_empty() {
            return Err(Error::new(format!("no test's path holds `{filter}`")));
        }
    }
    Ok(files.into_iter().collect())
}

fn under(path: &Path) -> io::Result<Vec<PathBuf>> {
    if path == Path::new("-") || !fs::metadata(path)?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let (mut files, mut folders) = (Vec::new(), vec![path.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            // A link to a folder is not followed, so that a cycle cannot trap us.
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            } else if entry.path().extension().is_some_and(|extension| extension == "clif") {
                files.push(entry.path());
            }
        }
    }
    Ok(files)
}
