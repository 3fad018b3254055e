//! The XML file that says which files make one load, and how many records they hold.

use std::collections::HashSet;
use std::io::Read;

use quick_xml::errors::{Error, IllFormedError};
use quick_xml::events::Event;
use serde::Deserialize;

use crate::files::Input;
use crate::model::{Decoded, decode};
use crate::outside::folder::FileName;

const MAX_BYTES: u64 = 8 << 20;
const MAX_DEPTH: usize = 32;

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub process_type: String,
    pub total_record_count: u32,
    files: ManifestFiles,
}

#[derive(Debug, PartialEq, Deserialize)]
struct ManifestFiles {
    #[serde(default)]
    file: Vec<ManifestEntry>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ManifestEntry {
    pub name: FileName,
    #[serde(default, deserialize_with = "blank_or_number")]
    pub size: Option<u64>,
    pub record_count: u32,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ManifestError {
    /// More may yet be written.
    #[error("the manifest ends before its last tag")]
    Incomplete,
    #[error("the manifest {0}")]
    Invalid(String),
}

impl Manifest {
    pub fn read(input: &Input) -> Result<Self, ManifestError> {
        let mut bytes = Vec::new();
        let read = input.open().and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        read.map_err(|error| ManifestError::Invalid(format!("cannot be read: {error}")))?;
        Self::parse(&bytes)
    }

    fn parse(bytes: &[u8]) -> Result<Self, ManifestError> {
        let invalid = ManifestError::Invalid;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(invalid(format!("is past the limit of {} MiB; split the load", MAX_BYTES >> 20)));
        }
        let Decoded { text, error } = decode(bytes, declared_encoding(bytes).as_deref());
        // The mark of a bad byte would pass for a tag.
        check_outline(&text.replace("<0x", "0x"))?;
        if let Some(error) = error {
            return Err(invalid(format!("{error}; save it as UTF-8, or declare its encoding in <?xml … ?>")));
        }
        let mut manifest: Self =
            quick_xml::de::from_str(&text).map_err(|error| invalid(format!("is wrong: {error}")))?;
        manifest.process_type = manifest.process_type.trim().to_owned();
        let mut names = HashSet::new();
        match manifest.files().iter().find(|entry| !names.insert(&entry.name)) {
            Some(entry) => Err(invalid(format!("lists {} twice; list each file once", entry.name))),
            None => Ok(manifest),
        }
    }

    pub fn files(&self) -> &[ManifestEntry] {
        &self.files.file
    }
}

/// A declaration that can be read as ASCII is not in UTF-16, whatever it says. .NET writes such files.
fn declared_encoding(bytes: &[u8]) -> Option<String> {
    let start = str::from_utf8(bytes.split_inclusive(|byte| *byte == b'>').next()?).ok()?;
    let Ok(Event::Decl(declaration)) = quick_xml::Reader::from_str(start.trim_start()).read_event() else {
        return None;
    };
    let label = declaration.encoding()?.ok()?.into_owned();
    (!label.to_lowercase().starts_with("utf-16")).then_some(label)
}

/// Tells an upload that is under way from a document that is wrong, and keeps entities and deep nesting from the parser.
fn check_outline(text: &str) -> Result<(), ManifestError> {
    let invalid = |reason: String| Err(ManifestError::Invalid(reason));
    let mut reader = quick_xml::Reader::from_str(text);
    let mut depth = 0_usize;
    loop {
        match reader.read_event() {
            Ok(Event::DocType(declaration)) if declaration.as_ref().contains("<!ENTITY") => {
                return invalid("declares XML entities, which could expand without limit; remove its DOCTYPE".into());
            }
            Ok(Event::Start(_)) if depth == MAX_DEPTH => return invalid(format!("nests past {MAX_DEPTH} levels")),
            Ok(Event::Start(_)) => depth += 1,
            Ok(Event::End(_)) if depth > 1 => depth -= 1,
            Ok(Event::End(_)) => return Ok(()),
            Ok(Event::Empty(_)) if depth == 0 => return Ok(()),
            Ok(Event::Text(words)) if depth == 0 && words.as_ref().contains(char::is_alphanumeric) => {
                return invalid("is not XML; it must start with <manifest>".into());
            }
            Ok(Event::Eof) => return Err(ManifestError::Incomplete),
            Ok(_) => {}
            Err(Error::Syntax(_) | Error::IllFormed(IllFormedError::UnclosedReference))
                if reader.buffer_position() + 1 >= text.len() as u64 || text.ends_with("<!") =>
            {
                return Err(ManifestError::Incomplete);
            }
            Err(error) => return invalid(format!("is not well-formed XML: {error}")),
        }
    }
}

fn blank_or_number<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    let text = String::deserialize(deserializer)?;
    let text = Some(text.trim()).filter(|text| !text.is_empty());
    let not_a_size = |text| serde::de::Error::custom(format!("the size `{text}` is not a number of bytes"));
    text.map(|text| text.parse().map_err(|_| not_a_size(text))).transpose()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SAMPLE: &str = r#"<?xml version="1.0" encoding="UTF-8" standalone="yes"?>
        <!-- nightly -->
        <manifest xmlns="urn:example">
          <processType> CustomerIngestion </processType>
          <sender>core</sender>
          <totalRecordCount>
            1300
          </totalRecordCount>
          <files>
            <file><name>R&amp;D é.csv.gz</name><size>14379</size><recordCount>700</recordCount></file>
            <file><recordCount>600</recordCount><size/><name> ./eu/customers_2.csv </name></file>
          </files>
        </manifest>"#;

    #[test]
    fn a_manifest_is_read_in_utf_8_and_utf_16() {
        let wide: Vec<u8> = format!("\u{feff}{SAMPLE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [SAMPLE.as_bytes(), &wide] {
            let manifest = Manifest::parse(bytes).unwrap();
            assert_eq!((manifest.process_type.as_str(), manifest.total_record_count), ("CustomerIngestion", 1300));
            let files: Vec<_> = manifest.files().iter().map(|f| (f.name.as_str(), f.size, f.record_count)).collect();
            assert_eq!(files, [("R&D é.csv.gz", Some(14379), 700), ("eu/customers_2.csv", None, 600)]);
        }
    }

    #[test]
    fn every_stage_of_an_upload_is_incomplete() {
        for length in 0..SAMPLE.len() {
            assert_eq!(Manifest::parse(&SAMPLE.as_bytes()[..length]), Err(ManifestError::Incomplete), "{length}");
        }
    }

    #[test]
    fn a_wrong_manifest_is_refused_by_name() {
        for (text, cause) in [
            (SAMPLE.replace("<!-- nightly -->", "<!DOCTYPE m [<!ENTITY a \"aa\"><!ENTITY b \"&a;&a;\">]>"), "entities"),
            (SAMPLE.replace("./eu", "eu/../.."), "leaves the folder"),
            (SAMPLE.replace("./eu", "/etc"), "leaves the folder"),
            (SAMPLE.replace("R&amp;D é.csv.gz", "eu/customers_2.csv"), "twice"),
            (SAMPLE.replace("1300", "many"), "many"),
            (SAMPLE.replace("recordCount", "rows"), "recordCount"),
            (SAMPLE.replace("</files>", "</file>"), "well-formed"),
            ("<a>".repeat(100_000), "nests"),
            ("id,name\n".into(), "not XML"),
        ] {
            let error = Manifest::parse(text.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(cause), "{cause}: {error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(5),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn any_bytes_are_refused_or_name_files_inside_the_folder(
            at in 0..SAMPLE.len(),
            cut in prop_oneof![0..4_usize, 0..SAMPLE.len()],
            bytes in prop::collection::vec(prop_oneof![any::<u8>(), prop::sample::select(&b"<>/&;.!["[..])], 0..12),
        ) {
            let mut document = SAMPLE.as_bytes().to_vec();
            document.splice(at..(at + cut).min(SAMPLE.len()), bytes);
            for entry in Manifest::parse(&document).iter().flat_map(Manifest::files) {
                prop_assert!(entry.name.as_str().split('/').all(|part| !matches!(part, "" | "." | "..")));
            }
        }
    }
}
