//! How long a file must be seen unchanged before it counts as complete.

use std::{io::Read, time::Duration};

use super::{case_files::CaseFiles, listener::FileListener, progress::FoundFile};

/// Plain text that is cut off looks like a whole file.
pub const PLAIN_TEXT: Duration = Duration::from_secs(30);
/// Any other file would be refused if it were cut off.
const CHECKED: Duration = Duration::from_secs(2);
const PACKED_NAMES: [&str; 3] = [".gz", ".zip", ".xlsx"];

/// It blocks.
pub fn time(files: &CaseFiles, file: &FoundFile, process_type: Option<&str>) -> Duration {
    let usual = || if is_checked(files, file, process_type) { CHECKED } else { PLAIN_TEXT };
    files.listener.settings.settle.unwrap_or_else(usual)
}

/// Whether something would show that the file is cut off. It blocks.
pub fn is_checked(files: &CaseFiles, file: &FoundFile, process_type: Option<&str>) -> bool {
    let settings = &files.listener.settings;
    settings.tokens
        || settings.decrypt.is_some()
        || has_trailer(&files.listener, file, process_type)
        || is_packed(files, file)
}

fn has_trailer(listener: &FileListener, file: &FoundFile, process_type: Option<&str>) -> bool {
    let config = &listener.config;
    let part = process_type.and_then(|name| {
        let flow = config.flows.get(name)?;
        config.flows_of(flow).get(config.flow_for(flow, file.name.as_str()).ok()?).copied()
    });
    listener.format(process_type).trailer.is_some() || part.is_some_and(|part| part.format.trailer.is_some())
}

/// A file on a server is judged by its name, because a look at it could use up its one download.
fn is_packed(files: &CaseFiles, file: &FoundFile) -> bool {
    let folder = files.folder(file.set_aside);
    if folder.is_remote() {
        return PACKED_NAMES.iter().any(|end| file.name.as_str().to_lowercase().ends_with(end));
    }
    let mut magic = [0; 4];
    let read = folder.fetch(&file.name, file.version).and_then(|input| Ok(input.open()?.read_exact(&mut magic)?));
    read.is_ok() && matches!(magic, [0x1f, 0x8b, ..] | [b'P', b'K', 3, 4])
}
