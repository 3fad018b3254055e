//! Knowing the rest of an upload that went on under its old name, after its start had been taken and archived.

use std::{
    collections::HashSet,
    io::{BufRead, BufReader, Read},
};

use super::{case_files::CaseFiles, progress::FoundFile, settling};
use crate::{
    config::{Disposal, ListenerKind},
    files::Input,
    model::CaseId,
};

const MAX_LINE_BYTES: u64 = 4096;

/// Whether a file's first line has no word in common with the header of the one that `earlier` took. It blocks.
pub fn lacks_header(files: &CaseFiles, file: &FoundFile, input: &Input, earlier: CaseId) -> bool {
    let listener = &files.listener;
    let flow = listener.settings.flow.as_deref();
    let format = listener.format(flow);
    let can_tell = listener.common.kind == ListenerKind::File
        && listener.disposal(true) == Disposal::Move
        && !listener.folder.is_remote()
        && format.header.is_empty()
        && format.fixed_width.is_empty()
        && !settling::is_checked(files, file, flow);
    let archive = listener.destination(earlier, true).filter(|_| can_tell);
    let header = archive.and_then(|archive| first_line(&archive.fetch(&file.name, file.version).ok()?));
    let is_text = |line: &String| line.chars().all(|letter| letter.is_whitespace() || !letter.is_control());
    let Some((header, first)) = header.filter(is_text).zip(first_line(input)) else { return false };
    let header = words(&header);
    !header.is_empty() && header.is_disjoint(&words(&first))
}

fn first_line(input: &Input) -> Option<String> {
    let mut line = Vec::new();
    BufReader::new(input.open().ok()?.take(MAX_LINE_BYTES)).read_until(b'\n', &mut line).ok()?;
    Some(String::from_utf8_lossy(&line).to_lowercase())
}

fn words(line: &str) -> HashSet<&str> {
    line.split(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty()).collect()
}
