//! The settings of several files as one document. A file's key wins over those of the files that it includes.

use std::collections::BTreeMap;

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{ConfigError, Problem, handler, include::ConfigFiles};

const TIMINGS: &[&str] = &["every", "cron", "after"];
/// Each is read from a variable or from a file.
const SECRETS: [&[&str]; 4] = [
    &["password_env", "password_file"],
    &["token_env", "token_file"],
    &["secret_env", "secret_file"],
    &["key_id_env", "key_id_file"],
];
const AUTH_KINDS: [&str; 3] = ["token", "password", "oauth2"];

pub(super) struct MergedFiles<'a> {
    files: &'a ConfigFiles,
    pub document: DeTable<'a>,
    /// For where a table first stands, where other files add to it.
    additions: BTreeMap<usize, Vec<usize>>,
}

impl<'a> MergedFiles<'a> {
    pub fn of(files: &'a ConfigFiles) -> Result<Self, ConfigError> {
        let mut merged = Self { files, document: DeTable::new(), additions: BTreeMap::new() };
        let mut document = DeTable::new();
        for file in &files.order {
            merged.merge(&mut document, files.settings(*file)?, &[])?;
        }
        Ok(Self { document, ..merged })
    }

    fn merge(&mut self, into: &mut DeTable<'a>, own: DeTable<'a>, path: &[&str]) -> Result<(), ConfigError> {
        // All go before any is added, so that two rivals in one file are still refused.
        for key in own.keys() {
            for rival in rivals(path, key.get_ref()) {
                if let Some((old_key, old)) = into.remove_entry(rival) {
                    self.require_wins(key.span().start, old_key.span().start, &old, &[path, &[rival]].concat())?;
                }
            }
        }
        for (key, value) in own {
            let name = key.get_ref().to_string();
            let path = [path, &[&name]].concat();
            let offset = key.span().start;
            let Some((old_key, mut old)) = into.remove_entry(name.as_str()) else {
                into.insert(key, value);
                continue;
            };
            let starts = [old_key.span().start, old.span().start];
            let span = value.span();
            match (old.get_mut(), value.into_inner()) {
                (DeValue::Table(table), DeValue::Table(more)) if !is_another_kind(&path, table, &more) => {
                    starts.into_iter().for_each(|start| self.additions.entry(start).or_default().push(offset));
                    self.merge(table, more, &path)?;
                    into.insert(old_key, old);
                }
                (_, value) => {
                    self.require_wins(offset, starts[0], &old, &path)?;
                    into.insert(key, Spanned::new(span, value));
                }
            }
        }
        Ok(())
    }

    /// Refuses the key at `offset` unless its file includes each file that has a part in the `old` value.
    fn require_wins(
        &self,
        offset: usize,
        old_offset: usize,
        old: &Spanned<DeValue>,
        path: &[&str],
    ) -> Result<(), ConfigError> {
        if !self.files.all[self.files.file_at(offset)].below.contains(&self.files.file_at(old_offset)) {
            let advice = "keep it in one of them, and override it in a file that includes that one";
            let message = format!("{} is also set in {}; {advice}", path.join("."), self.files.place(old_offset));
            return Err(self.files.error(offset, &message));
        }
        let mut inner = old.get_ref().as_table().into_iter().flatten();
        inner.try_for_each(|(key, value)| self.require_wins(offset, key.span().start, value, path))
    }

    /// A mistake in a table may lie in any of the files that make it up.
    pub fn error(&self, offset: usize, message: &str) -> ConfigError {
        let mut others = self.additions.get(&offset).cloned().unwrap_or_default();
        others.dedup();
        let others = others.into_iter().map(|other| format!(" and {}", self.files.place(other)));
        ConfigError(format!("{}{}: {message}", self.files.place(offset), String::from_iter(others)))
    }

    /// It names the place of the deepest of the problem's keys that is present.
    pub fn problem(&self, Problem { keys, message }: Problem) -> ConfigError {
        let root = DeValue::Table(self.document.clone());
        let mut value = &root;
        let mut offset = 0;
        for key in &keys {
            let found = match value {
                DeValue::Table(table) => table.get_key_value(key.as_str()).map(|(key, value)| (key.span(), value)),
                // Items are numbered from 1.
                DeValue::Array(items) => {
                    let item = key.parse().ok().and_then(|number: usize| items.get(number.checked_sub(1)?));
                    item.map(|item| (item.span(), item))
                }
                _ => None,
            };
            let Some((span, inner)) = found else { break };
            value = inner.get_ref();
            offset = span.start;
        }
        self.error(offset, &format!("{}: {message}", keys.join(".")))
    }
}

/// The keys that cannot stand beside this one. Nothing else could take them out of an included file's table.
fn rivals(path: &[&str], key: &str) -> impl Iterator<Item = &'static str> {
    let timings = matches!(path, ["schedules" | "visa", _] | ["visa", _, "timing", _]).then_some(TIMINGS);
    let has_secrets =
        matches!(path, ["smtp"] | [_, _] | [_, _, "auth" | "hmac" | "decrypt"] | [_, _, "auth", "oauth2"]);
    let mut groups = timings.into_iter().chain(SECRETS.into_iter().filter(|_| has_secrets));
    groups.find(|group| group.contains(&key)).into_iter().flatten().copied().filter(move |rival| *rival != key)
}

/// The rest of a handler or a login was written for its kind, so none of it carries over to another.
fn is_another_kind(path: &[&str], old: &DeTable, new: &DeTable) -> bool {
    let kinds: &[&str] = match path {
        [_, _, "handler"] => handler::KINDS,
        [_, _, "auth"] => &AUTH_KINDS,
        _ => return false,
    };
    let kind_of = |table: &DeTable| {
        let has = |kind: &str| table.keys().any(|key| key.get_ref().split('_').next() == Some(kind));
        kinds.iter().position(|kind| has(kind))
    };
    kind_of(old).zip(kind_of(new)).is_some_and(|(old, new)| old != new)
}
