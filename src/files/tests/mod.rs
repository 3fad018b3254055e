mod forms;
mod properties;
mod refusals;
mod values;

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

fn open(bytes: impl AsRef<[u8]>) -> Result<Table, FileError> {
    Table::open(saved(bytes).path(), &FileFormat::default(), &COLUMNS)
}

/// Each row's id and name, as written.
fn read(bytes: impl AsRef<[u8]>) -> Result<Vec<[String; 2]>, FileError> {
    let texts = |row: Row| [0, 1].map(|index| row.cell(index).map_or("", |cell| cell.text).to_owned());
    open(bytes)?.map(|row| row.map(texts)).collect()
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
