//! The name under which a file is published, so that none is replaced that somebody has yet to collect.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    config::IfExists,
    engine::Failure,
    outside::{folder::FileName, repository::Folder},
};

const MAX_NUMBER: u32 = 10_000;

/// It is stored before a file is published, so that a later attempt knows that file for its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReservedName {
    pub path: PathBuf,
    /// The size and the digest of what each attempt wrote.
    pub contents: Vec<(u64, String)>,
}

pub fn content(mut bytes: impl Read) -> io::Result<(u64, String)> {
    let mut digest = Sha256::new();
    let mut size = 0;
    let mut buffer = vec![0; 128 << 10];
    while let count @ 1.. = bytes.read(&mut buffer)? {
        digest.update(&buffer[..count]);
        size += count as u64;
    }
    Ok((size, BASE64_STANDARD_NO_PAD.encode(digest.finalize())))
}

/// Puts `mark` before the extension, and before that of an encrypted file's content.
pub fn marked(path: &Path, mark: &str) -> PathBuf {
    let end = path.extension().unwrap_or_default().to_string_lossy();
    let rest = path.with_extension("");
    if ["pgp", "gpg", "asc"].contains(&end.to_lowercase().as_str()) {
        return marked(&rest, mark).with_added_extension(&*end);
    }
    format!("{}{mark}.{end}", rest.display()).into()
}

/// Where to write a file that is to be called `wanted`. It blocks.
pub fn choose(root: &Folder, wanted: &Path, if_exists: IfExists, own: Option<&ReservedName>) -> Result<PathBuf> {
    let last = match if_exists {
        IfExists::Replace => return Ok(wanted.into()),
        IfExists::Fail => 1,
        IfExists::Number => MAX_NUMBER,
    };
    let numbered = (2..=last).map(|number| marked(wanted, &format!("-{number}")));
    for path in own.map(|own| own.path.clone()).into_iter().chain([wanted.into()]).chain(numbered) {
        if is_free(root, &path, own)? {
            return Ok(path);
        }
    }
    let error = format!(
        "{} is there already, and has not been collected; retry when it has gone, or set if_exists to \"number\" or \"replace\"",
        root.join(wanted)
    );
    Err(Failure::new("file-exists", error).into())
}

/// Whether nothing is there but an earlier attempt's own file. It blocks.
pub fn is_free(root: &Folder, path: &Path, own: Option<&ReservedName>) -> Result<bool> {
    let folder = root.join(path.parent().unwrap_or(Path::new("")));
    let name = FileName::listed(path.file_name().unwrap_or_default().to_string_lossy().into());
    let Some(version) = folder.inspect(&name)? else { return Ok(true) };
    let Some(ReservedName { contents, .. }) = own.filter(|own| own.path == path) else { return Ok(false) };
    // To a server, a download may mean that the file has been collected.
    if folder.is_remote() {
        return Ok(contents.iter().any(|(size, _)| *size == version.size));
    }
    Ok(contents.contains(&content(folder.fetch(&name, version)?.open()?)?))
}
