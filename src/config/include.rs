//! `include`: finding and reading the files of one configuration.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Component, Path, PathBuf},
};

use globset::GlobBuilder;
use serde::{Deserialize, de::IntoDeserializer};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::ConfigError;

const MAX_FILES: usize = 500;
/// The main file is at depth 0.
const MAX_DEPTH: usize = 10;
const MAX_BYTES: u64 = 10 << 20;

/// The main file, then each other in the order in which it was reached.
pub(super) struct ConfigFiles {
    pub all: Vec<ConfigFile>,
    /// Their places in `all`, each after those that it includes.
    pub order: Vec<usize>,
}

pub(super) struct ConfigFile {
    pub path: PathBuf,
    /// The same for every path to one file.
    real_path: PathBuf,
    text: String,
    /// Offsets run on from one file to the next, so that a span also tells its file.
    start: usize,
    /// The files that it includes, however indirectly.
    pub below: BTreeSet<usize>,
}

impl ConfigFiles {
    pub fn read(text: &str, path: &Path) -> Result<Self, ConfigError> {
        let mut files = Self { all: Vec::new(), order: Vec::new() };
        files.add(path, text.into(), &mut Vec::new())?;
        Ok(files)
    }

    /// `above` are the files that led to it.
    fn add(&mut self, path: &Path, text: String, above: &mut Vec<usize>) -> Result<usize, ConfigError> {
        let own = self.all.len();
        let start = self.all.last().map_or(0, |last| last.start + last.text.len() + 1);
        self.all.push(ConfigFile { path: path.into(), real_path: real(path), text, start, below: BTreeSet::new() });
        above.push(own);
        for entry in self.entries(own)? {
            let offset = entry.span().start;
            let paths = expand(path, entry.get_ref()).map_err(|why| self.include_error(offset, &why))?;
            for path in paths {
                let inner = self.include(&path, offset, above)?;
                let below = self.all[inner].below.clone();
                self.all[own].below.extend(below.into_iter().chain([inner]));
            }
        }
        above.pop();
        self.order.push(own);
        Ok(own)
    }

    fn include(&mut self, path: &Path, offset: usize, above: &mut Vec<usize>) -> Result<usize, ConfigError> {
        let real_path = real(path);
        let why = match self.all.iter().position(|file| file.real_path == real_path) {
            Some(known) if above.contains(&known) => {
                let way = above.iter().skip_while(|file| **file != known).chain([&known]);
                let way = Vec::from_iter(way.map(|file| self.all[*file].path.display().to_string()));
                format!("the files include each other: {}", way.join(" -> "))
            }
            Some(known) => return Ok(known),
            None if above.len() > MAX_DEPTH => format!("files may include each other {MAX_DEPTH} deep"),
            None if self.all.len() >= MAX_FILES => format!("a configuration may have {MAX_FILES} files"),
            None => match read_bounded(path) {
                Ok(text) => return self.add(path, text, above),
                Err(error) => format!("cannot read {}: {error}", path.display()),
            },
        };
        Err(self.include_error(offset, &why))
    }

    /// What a file's `include` lists.
    fn entries(&self, file: usize) -> Result<Vec<Spanned<String>>, ConfigError> {
        let Some(list) = self.parse(file)?.remove("include") else { return Ok(Vec::new()) };
        let offset = list.span().start;
        let advice = "this takes a list of files, such as [\"common/*.toml\"]";
        Vec::deserialize(list.into_deserializer()).map_err(|_| self.include_error(offset, advice))
    }

    /// A file's own settings.
    pub fn settings(&self, file: usize) -> Result<DeTable<'_>, ConfigError> {
        let mut document = self.parse(file)?;
        document.remove("include");
        Ok(document)
    }

    fn parse(&self, file: usize) -> Result<DeTable<'_>, ConfigError> {
        let ConfigFile { text, start, .. } = &self.all[file];
        match DeTable::parse(text) {
            Ok(document) => Ok(shifted_table(document.into_inner(), *start)),
            Err(error) => Err(self.error(start + error.span().map_or(0, |span| span.start), error.message())),
        }
    }

    pub fn file_at(&self, offset: usize) -> usize {
        self.all.iter().rposition(|file| file.start <= offset).unwrap_or_default()
    }

    /// The line is named and never quoted, because it may hold a password.
    pub fn place(&self, offset: usize) -> String {
        let ConfigFile { path, text, start, .. } = &self.all[self.file_at(offset)];
        let line = text.bytes().take(offset - start).filter(|byte| *byte == b'\n').count() + 1;
        format!("{}, line {line}", path.display())
    }

    pub fn error(&self, offset: usize, message: &str) -> ConfigError {
        ConfigError(format!("{}: {message}", self.place(offset)))
    }

    fn include_error(&self, offset: usize, why: &str) -> ConfigError {
        self.error(offset, &format!("include: {why}"))
    }
}

/// A file and those that it includes now. If they cannot be told, the file alone.
pub fn with_included(file: &Path) -> Vec<PathBuf> {
    let files = fs::read_to_string(file).ok().and_then(|text| ConfigFiles::read(&text, file).ok());
    files.map_or_else(|| vec![file.into()], |files| files.all.into_iter().map(|file| file.path).collect())
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// A pipe or a device might never end.
fn read_bounded(path: &Path) -> io::Result<String> {
    match fs::metadata(path)? {
        file if !file.is_file() => Err(io::Error::other("it is not a file")),
        file if file.len() > MAX_BYTES => Err(io::Error::other(format!("it is over {} MiB", MAX_BYTES >> 20))),
        _ => fs::read_to_string(path),
    }
}

fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// The files that one entry of `include` stands for, by name.
fn expand(including: &Path, entry: &str) -> Result<Vec<PathBuf>, String> {
    if entry.contains("**") {
        return Err("a pattern has no **; write */ for each level of folders".into());
    }
    // That is what keeps a.toml~ and a.toml.bak out.
    if is_pattern(entry) && !entry.to_lowercase().ends_with(".toml") {
        return Err("a pattern ends in .toml".into());
    }
    let mut paths = vec![including.parent().unwrap_or(including).to_owned()];
    let mut has_searched = false;
    for part in Path::new(entry).components().filter(|part| *part != Component::CurDir) {
        match part.as_os_str().to_str().filter(|part| is_pattern(part)) {
            Some(pattern) => {
                paths = matches(&paths, pattern)?;
                has_searched = true;
            }
            None => {
                paths.iter_mut().for_each(|path| path.push(part));
                paths.retain(|path| !has_searched || !path.symlink_metadata().is_err_and(|error| is_absent(&error)));
            }
        }
    }
    paths.retain(|path| !has_searched || real(path) != real(including));
    if paths.is_empty() { Err(format!("no file matches {entry}")) } else { Ok(paths) }
}

/// A folder that cannot be read is an error, since its files would silently be missing.
fn matches(folders: &[PathBuf], pattern: &str) -> Result<Vec<PathBuf>, String> {
    let pattern =
        GlobBuilder::new(pattern).case_insensitive(true).build().map_err(|error| error.to_string())?.compile_matcher();
    let mut found = Vec::new();
    for folder in folders {
        let unreadable = |error: io::Error| format!("cannot read {}: {error}", folder.display());
        let entries = match fs::read_dir(folder) {
            Err(error) if is_absent(&error) => continue,
            entries => entries.map_err(unreadable)?,
        };
        for entry in entries {
            let name = entry.map_err(unreadable)?.file_name();
            let is_hidden = name.to_string_lossy().starts_with(['.', '#', '~']);
            found.extend((!is_hidden && pattern.is_match(&name)).then(|| folder.join(name)));
        }
    }
    found.sort();
    Ok(found)
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

fn shifted_table(table: DeTable, by: usize) -> DeTable {
    table.into_iter().map(|(key, value)| (shifted(key, by), shifted_value(value, by))).collect()
}

fn shifted_value(value: Spanned<DeValue>, by: usize) -> Spanned<DeValue> {
    let span = value.span();
    let inner = match value.into_inner() {
        DeValue::Table(table) => DeValue::Table(shifted_table(table, by)),
        DeValue::Array(items) => DeValue::Array(items.into_iter().map(|item| shifted_value(item, by)).collect()),
        plain => plain,
    };
    shifted(Spanned::new(span, inner), by)
}

fn shifted<T>(value: Spanned<T>, by: usize) -> Spanned<T> {
    let span = value.span();
    Spanned::new(span.start + by..span.end + by, value.into_inner())
}
