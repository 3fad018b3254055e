//! Saving attachments. Each appears whole, before its record, and once, though a file listener takes it away at once.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::{
    model::{is_unprintable, mask_cards},
    outside::draft::FileDraft,
};

const MAX_LETTERS: usize = 60;
/// Of a stem or an extension, so that a whole name fits in a file system's 255.
const MAX_BYTES: usize = 110;

pub struct File {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

/// The hidden signs that a message's files have been written.
pub struct Saved(Vec<PathBuf>);

/// It starts and ends as the sender's does, so that a file listener's pattern can match it.
pub fn safe_name(name: Option<&str>, identity: &str, number: usize) -> String {
    let name = mask_cards(name.unwrap_or_default().rsplit(['/', '\\']).next().unwrap_or_default());
    let safe = |part: &str| -> String {
        let letters = part.chars().map(|letter| if is_safe(letter) { letter } else { '_' });
        let kept = String::from_iter(letters.take(MAX_LETTERS));
        kept[..kept.floor_char_boundary(MAX_BYTES)].trim_matches(['.', '-']).into()
    };
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
    let (stem, packed) =
        stem.rsplit_once('.').filter(|_| ["gz", "pgp", "gpg"].contains(&extension)).unwrap_or((stem, ""));
    let stem = Some(safe(stem)).filter(|stem| !stem.is_empty()).unwrap_or("attachment".into());
    let ends = [packed, extension].map(safe).into_iter().filter(|end| !end.is_empty());
    Vec::from_iter([format!("{stem}-{}-{number}", &identity[..12])].into_iter().chain(ends)).join(".")
}

/// Beyond ASCII that includes accents, which may be characters of their own.
fn is_safe(letter: char) -> bool {
    match letter.is_ascii() {
        true => letter.is_ascii_alphanumeric() || ".-".contains(letter),
        false => !letter.is_whitespace() && !is_unprintable(letter),
    }
}

fn hidden(path: &Path, end: &str) -> PathBuf {
    path.with_file_name(format!(".{}.{end}", path.file_name().unwrap_or_default().display()))
}

/// Those of a message that is not new were saved when it came first.
pub fn save(files: Vec<File>, is_new: bool) -> Result<Saved> {
    for file in files.iter().filter(|_| is_new) {
        publish(file).with_context(|| format!("cannot save the attachment {}", file.path.display()))?;
    }
    Ok(Saved(files.iter().map(|file| hidden(&file.path, "saved")).collect()))
}

/// It can be cut off anywhere and done again: a sign without a draft says that the file has appeared.
fn publish(File { path, bytes }: &File) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let draft = hidden(path, "part");
    let sign = hidden(path, "saved");
    if !sign.try_exists()? {
        fs::create_dir_all(folder)?;
        let mut file = FileDraft::begin(&draft, 0o666)?;
        file.write_all(bytes)?;
        file.finish()?.named()?.keep()?;
        fs::File::create(sign)?;
    }
    if draft.try_exists()? {
        fs::rename(draft, path)?;
    }
    fs::File::open(folder)?.sync_all()
}

impl Saved {
    /// Once the record has committed. A sign that stays does no harm.
    pub fn finish(self) {
        self.0.iter().for_each(|sign| drop(fs::remove_file(sign)));
    }
}
