mod forms;
mod guessing;
mod properties;
mod refusals;
mod values;
mod workbooks;

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::NamedTempFile;
use zip::write::SimpleFileOptions;

use super::*;
use crate::model::FileFormat;

const COLUMNS: Columns = Columns { required: &["customer_id"], optional: &["name"], others: Others::Refuse };

fn saved(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    file
}

fn open(bytes: impl AsRef<[u8]>) -> Result<FileTable, FileError> {
    FileTable::open(saved(bytes).path(), &FileFormat::default(), &COLUMNS)
}

/// Each row's id and name, as written.
fn read(bytes: impl AsRef<[u8]>) -> Result<Vec<[String; 2]>, FileError> {
    let texts = |row: FileRow| [0, 1].map(|index| row.cell(index).map_or("", |cell| cell.text).to_owned());
    open(bytes)?.map(|row| row.map(texts)).collect()
}

fn read_keys(text: &str, settings: &str) -> Result<Vec<String>, FileError> {
    keys(saved(text).path(), &toml::from_str(settings).unwrap())?.collect()
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn zip(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in entries {
        writer.start_file(*name, SimpleFileOptions::default()).unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// Each row as JSON or as its reject, and then any refusal, for a caller that knows no column.
fn outcome(bytes: impl AsRef<[u8]>, settings: &str) -> Vec<String> {
    let said = |row: Result<FileRow, FileError>| match row {
        Ok(row) => serde_json::Value::from(row.to_object()).to_string().replace('"', "'"),
        Err(error) => {
            let kind = if error.row.is_some() { "reject" } else { "refusal" };
            format!("{kind} {}: {}", error.line.unwrap_or(0), error.reason)
        }
    };
    match FileTable::open(saved(bytes).path(), &toml::from_str(settings).unwrap(), &Columns::ANY) {
        Ok(table) => table.map(said).collect(),
        Err(error) => vec![said(Err(error))],
    }
}

/// `*` in what is wanted stands for any text.
#[track_caller]
fn assert_gives(bytes: impl AsRef<[u8]>, settings: &str, wanted: &[&str]) {
    let got = outcome(&bytes, settings);
    let fits = |(got, wanted): (&String, &&str)| {
        regex::Regex::new(&format!("^{}$", regex::escape(wanted).replace(r"\*", ".*"))).unwrap().is_match(got)
    };
    assert!(
        got.len() == wanted.len() && got.iter().zip(wanted).all(fits),
        "{got:#?}\nfrom {:.300}",
        String::from_utf8_lossy(bytes.as_ref())
    );
}
