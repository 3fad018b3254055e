//! A list of keys: a table with a `key` column, or a single column with or without a header.

use std::path::Path;
use std::sync::Arc;

use super::delimited::Delimited;
use super::error::excerpt;
use super::header::Expected;
use super::layout::{self, Layout};
use super::text::Text;
use super::{Columns, FileError, Others, Table};
use crate::model::FileFormat;

const KEY: &str = "key";
/// The last words of the usual names for a column of keys.
const NAMING_WORDS: [&str; 14] = [
    "id",
    "ids",
    "keys",
    "number",
    "no",
    "code",
    "ref",
    "reference",
    "name",
    "username",
    "email",
    "account",
    "customer",
    "case",
];

pub fn keys(
    path: &Path,
    format: &FileFormat,
) -> Result<impl Iterator<Item = Result<String, FileError>> + Send + use<>, FileError> {
    let columns = Columns { required: &[KEY], optional: &[], others: Others::Ignore };
    Ok(Table::open_with(path, format, &columns, table_or_list)?.map(|row| {
        let row = row?;
        row.id(KEY)?.map(str::to_owned).ok_or_else(|| row.error("the row has no key; give it one, or remove it"))
    }))
}

fn table_or_list(mut text: Text, expected: Arc<Expected>) -> Result<Delimited, FileError> {
    let head = text.ahead()?;
    let Layout { separator, titles } = Layout::find(head, &expected);
    let rows = layout::sample(head, separator);
    let named = rows.get(titles).is_some_and(|row| row.iter().any(|cell| expected.find(cell).is_some()));
    let firsts: Vec<&str> = rows.iter().filter_map(|row| row.first()).map(String::as_str).collect();
    // Under lines that look like keys, `key` may be one of them.
    let among_keys =
        layout::usual_width(&rows) == 1 && firsts.iter().take(titles).any(|line| !line.contains([' ', '=']));
    match firsts.split_first() {
        _ if named && among_keys => Err(FileError::new(
            &expected.file,
            None,
            "it is ambiguous whether the lines above `key` are a title or keys; make the file's first line the header `key`",
        )),
        Some((first, rest)) if !named && layout::usual_width(&rows) == 1 && !head.contains(&0) => {
            let header = is_header(first, rest).ok_or_else(|| {
                let reason = format!(
                    "it is ambiguous whether `{}` is a header or a key; make the file's first line the header `key`",
                    excerpt(first)
                );
                FileError::new(&expected.file, None, reason)
            })?;
            Delimited::list(text, expected, separator, usize::from(header))
        }
        _ => Delimited::open(text, expected),
    }
}

/// `None` where the first value could be either.
fn is_header(first: &str, rest: &[&str]) -> Option<bool> {
    let coded = |value: &str| value.contains(|c: char| c.is_ascii_digit() || c == '@');
    let spaced = |value: &str| value.contains(' ');
    let all_coded = rest.iter().all(|value| coded(value));
    let lower = first.to_lowercase();
    let last_word = lower.rsplit(|c: char| !c.is_alphanumeric()).find(|word| !word.is_empty()).unwrap_or_default();
    let naming = NAMING_WORDS.contains(&last_word) || first.ends_with("Id") || first.ends_with("ID");
    let like_a_title = spaced(first) && !rest.is_empty() && !rest.iter().any(|value| spaced(value));
    match (coded(first), naming) {
        (false, true) => all_coded.then_some(true),
        _ if like_a_title => None,
        (false, false) if all_coded && !rest.is_empty() => None,
        _ => Some(false),
    }
}
