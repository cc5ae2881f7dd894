//! `payonce verify`: a report must overwrite neither a ledger nor another report.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::config::Misconfigured;

/// Tries each path before the long work, and leaves it as it was.
pub fn check_outputs<'a>(
    outputs: impl Iterator<Item = &'a Path>,
    ledgers: &'a [PathBuf],
) -> Result<(), Misconfigured> {
    let identity = |path: &Path| fs::metadata(path).map(|file| (file.dev(), file.ino())).ok();
    let mut taken = Vec::from_iter(ledgers.iter().map(|path| (identity(path), "a ledger")));
    let mut created = Vec::new();
    let checked = outputs.into_iter().try_for_each(|path| {
        let is_new = !path.exists();
        let opened = File::options().append(true).create(true).open(path);
        opened.map_err(|error| unwritable(path, error))?;
        if is_new {
            created.extend(path.canonicalize());
        }
        let file = identity(path);
        if let Some((_, other)) = taken.iter().find(|(other, _)| *other == file) {
            return Err(unwritable(path, format!("it is also given as {other}")));
        }
        taken.push((file, "--html"));
        Ok(())
    });
    for path in created {
        fs::remove_file(&path).map_err(|error| unwritable(&path, error))?;
    }
    checked
}

pub fn unwritable(path: &Path, cause: impl std::fmt::Display) -> Misconfigured {
    Misconfigured(format!("cannot write {}: {cause}", path.display()))
}
