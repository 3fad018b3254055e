//! A relative path starts from the main file's folder, so that a section means the same in whichever file it stands.
//! Whoever writes one in another folder's file may have meant it to start from there.

use std::path::Path;

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{ConfigError, DatabaseUrl, include::ConfigFiles};

/// Refuses a path that leads to something from the folder of its own file, and to anything else from the main one's.
pub(super) fn refuse_ambiguous(files: &ConfigFiles, document: &DeTable) -> Result<(), ConfigError> {
    let folder = |file: usize| files.all[file].path.parent().unwrap_or(Path::new(""));
    let main = folder(0);
    let mut paths = Vec::new();
    collect(document, "", &mut paths);
    for path in paths {
        let own = folder(files.file_at(path.span().start));
        let [beside, used] = [own, main].map(|folder| folder.join(path.get_ref()));
        if beside != used && beside.canonicalize().is_ok_and(|real| used.canonicalize().ok() != Some(real)) {
            let message = format!(
                "a relative path starts from the main file's folder, so this is {}. If you mean the one beside this \
                 file, write {}; if not, rename one of the two",
                used.display(),
                beside.strip_prefix(main).unwrap_or(&beside).display()
            );
            return Err(files.error(path.span().start, &message));
        }
    }
    Ok(())
}

/// The paths on this host in the table that is called `name`.
fn collect(table: &DeTable, name: &str, paths: &mut Vec<Spanned<String>>) {
    for (key, value) in table {
        let key = key.get_ref().as_ref();
        let items = value.get_ref().as_array().map_or_else(|| vec![value], |items| items.iter().collect());
        for item in items {
            match item.get_ref() {
                DeValue::Table(inner) => collect(inner, key, paths),
                DeValue::String(text) => {
                    let path = path_in(name, key, text, table.contains_key("repository"));
                    paths.extend(path.map(|path| Spanned::new(item.span(), path)));
                }
                _ => {}
            }
        }
    }
}

fn path_in(table: &str, key: &str, text: &str, is_remote: bool) -> Option<String> {
    let is_path = match (table, key) {
        ("env" | "headers" | "set" | "columns" | "fields" | "filter" | "exclude" | "actions" | "await", _) => false,
        (_, "database") => return Some(text.parse::<DatabaseUrl>().ok()?.file()?.display().to_string()),
        // A plain word is a program on the PATH, or an argument.
        (_, "command") => text.contains(['/', '.']) && !text.trim_matches(['/', '.']).is_empty(),
        (_, "folder" | "archive_folder" | "error_folder" | "file") => !is_remote,
        ("decision_tables", "accept" | "owner" | "resume") | ("tls", _) | ("encrypt", "to" | "sign_with") => true,
        (_, "decide" | "attachments" | "known_hosts" | "signed_by" | "client_cert" | "client_key" | "ca_cert") => true,
        _ => key.ends_with("_file") || key.ends_with("_folder"),
    };
    is_path.then(|| text.into())
}
