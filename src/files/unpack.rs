//! What a file holds, once gzip and zip are taken off.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::Crc;
use flate2::read::{DeflateDecoder, MultiGzDecoder};
use sha2::{Digest, Sha256};
use zip::{CompressionMethod, ZipArchive};

use super::{
    Spool,
    input::{Input, Seekable},
};

/// An archive may unpack to this much, and beyond it to `MAX_RATIO` times its size. Real tables reach about 20 times.
const FREE_BYTES: u64 = 32 << 20;
const MAX_RATIO: u64 = 250;
const MAX_LAYERS: usize = 3;
/// The parts of a workbook other than its sheets are held in memory.
const MAX_HELD_BYTES: u64 = 256 << 20;

pub(super) type ByteReader = Box<dyn Read + Send>;
type Archive = ZipArchive<BufReader<Box<dyn Seekable>>>;

pub(super) enum Unpacked {
    Text(ByteReader),
    Workbook(BufReader<Box<dyn Seekable>>),
}

/// Also names what was taken off, from the outside in.
pub(super) fn open(input: &Input) -> io::Result<(Unpacked, Vec<&'static str>)> {
    // Every layer is measured against the file as it was sent.
    let limit = UnpackLimit::new(input.envelope.as_ref().map(|(_, size)| *size));
    let mut layers = Vec::new();
    let mut file = input.open()?;
    let mut magic = magic_of(&mut file)?;
    let mut rest = limit.count(file);
    while layers.len() <= MAX_LAYERS {
        let whole: ByteReader = Box::new(io::Cursor::new(magic.clone()).chain(rest));
        let (layer, unpacked): (_, ByteReader) = match magic[..] {
            [0x1f, 0x8b, ..] => ("gzip", Box::new(MultiGzDecoder::new(whole))),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => {
                let seekable = if layers.is_empty() { input.open()? } else { spooled(whole)? };
                let mut archive = only_archive(BufReader::new(seekable))?;
                let limit = if layers.is_empty() { limit.clone() } else { limit.fixed() };
                if archive.index_for_name("xl/workbook.xml").is_some() {
                    measure_workbook(&mut archive, &limit)?;
                    let mut file = archive.into_inner();
                    return file.rewind().map(|()| (Unpacked::Workbook(file), layers));
                }
                ("zip", unzip(archive, &limit)?)
            }
            [0xd0, 0xcf, 0x11, 0xe0, ..] => return Err(old_or_locked(whole)?),
            _ if is_pgp(&magic) => return Err(io::Error::other("it is a PGP message; give its listener `decrypt`")),
            [b'%', b'P', b'D', b'F', b'-', ..] => return Err(io::Error::other("it is a PDF; ask for CSV or .xlsx")),
            _ => return Ok((Unpacked::Text(whole), layers)),
        };
        layers.push(layer);
        rest = Box::new(limit.bound(Damaged(unpacked)));
        magic = magic_of(&mut rest)?;
    }
    Err(io::Error::other(format!("it is packed over {MAX_LAYERS} times; pack it once")))
}

/// The same for the same content, however it was packed or encrypted.
pub fn digest(input: &Input) -> io::Result<String> {
    match open(input)?.0 {
        Unpacked::Text(bytes) => digest_of_bytes(bytes),
        Unpacked::Workbook(file) => digest_of_bytes(file),
    }
}

pub fn digest_of_bytes(mut bytes: impl Read) -> io::Result<String> {
    let mut digest = Sha256::new();
    let mut buffer = vec![0; 128 << 10];
    while let count @ 1.. = bytes.read(&mut buffer)? {
        digest.update(&buffer[..count]);
    }
    Ok(BASE64_STANDARD.encode(digest.finalize()))
}

fn magic_of(bytes: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut magic = Vec::new();
    bytes.take(14).read_to_end(&mut magic).map(|_| magic)
}

/// Armour, or the head of a packet with a session key and its version.
fn is_pgp(magic: &[u8]) -> bool {
    matches!(
        magic,
        b"-----BEGIN PGP" | [0x84 | 0xc1, _, 3 | 6, ..] | [0x85 | 0xc1, _, _, 3 | 6, ..] | [0x8c | 0xc3, _, 4, ..]
    )
}

fn spooled(mut bytes: ByteReader) -> io::Result<Box<dyn Seekable>> {
    let mut spool = Spool::new()?;
    io::copy(&mut bytes, &mut spool)?;
    Ok(Box::new(spool.rewound()))
}

/// Excel puts both into the same kind of container.
fn old_or_locked(bytes: ByteReader) -> io::Result<io::Error> {
    let mut start = Vec::new();
    let name = Vec::from_iter("EncryptedPackage".bytes().flat_map(|letter| [letter, 0]));
    bytes.take(FREE_BYTES).read_to_end(&mut start)?;
    Ok(io::Error::other(match start.windows(name.len()).any(|part| part == name) {
        true => "it is a password-protected workbook; save it without the password, and use PGP to protect it",
        false => "it is an old Excel workbook (.xls); save it as .xlsx or CSV",
    }))
}

/// Of two zips that are joined, the library reads one and says nothing of the other.
fn only_archive(file: BufReader<Box<dyn Seekable>>) -> io::Result<Archive> {
    let archive = ZipArchive::new(file).map_err(damaged)?;
    let directory = archive.central_directory_start();
    let entries = (0..archive.len()).filter_map(|index| archive.by_index_data(index).ok());
    let start = entries.map(|entry| entry.header_start()).min().unwrap_or(directory);
    let mut file = archive.into_inner();
    file.seek(SeekFrom::Start(directory))?;
    skip_directory(&mut file).map_err(damaged)?;
    if start != 0 || !is_blank(&mut file)? {
        return Err(io::Error::other("it holds several zips, or other data beside its zip; send each by itself"));
    }
    ZipArchive::new(file).map_err(damaged)
}

/// Reads past a central directory and the records that end it (APPNOTE.TXT, 4.3.12 to 4.3.16).
fn skip_directory(file: &mut impl Read) -> io::Result<()> {
    loop {
        let mut magic = [0; 4];
        file.read_exact(&mut magic)?;
        // The length of a record's fixed part, and the places in it that give the lengths of the rest.
        let (fixed, lengths): (usize, &[usize]) = match magic {
            [b'P', b'K', 1, 2] => (42, &[24, 26, 28]),
            [b'P', b'K', 5, 5] => (2, &[0]),
            [b'P', b'K', 6, 6] => (8, &[0]),
            [b'P', b'K', 6, 7] => (16, &[]),
            [b'P', b'K', 5, 6] => (18, &[16]),
            _ => return Err(io::Error::other("its directory has no end")),
        };
        let mut record = [0; 42];
        file.read_exact(&mut record[..fixed])?;
        let rest = lengths.iter().map(|&at| u64::from(u16::from_le_bytes([record[at], record[at + 1]])));
        io::copy(&mut file.take(rest.sum()), &mut io::sink())?;
        if magic[2..] == [5, 6] {
            return Ok(());
        }
    }
}

/// Whether it is only what a transfer may pad a file with.
pub(super) fn is_blank(rest: impl BufRead) -> io::Result<bool> {
    for byte in rest.bytes() {
        if !matches!(byte?, 0 | b'\t' | b'\n' | b'\r' | 0x1a | b' ') {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The sizes that an archive states may be false, so each part is unpacked once to see.
fn measure_workbook(archive: &mut Archive, limit: &UnpackLimit) -> io::Result<()> {
    let mut unpacked = 0;
    let mut held = 0;
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(damaged)?;
        let is_held =
            !part.name_raw().starts_with(b"xl/worksheets/") && !part.name_raw().starts_with(b"xl/pivotCache/");
        limit.note(part.compressed_size());
        let size = io::copy(&mut limit.bound_after(unpacked, Damaged(part)), &mut io::sink())?;
        unpacked += size;
        held += if is_held { size } else { 0 };
        if held > MAX_HELD_BYTES {
            return Err(io::Error::other("the workbook's texts are past the limit of 256 MiB; save it as CSV"));
        }
    }
    Ok(())
}

/// The zip crate's reader borrows its archive, so the one entry is read from the file directly.
fn unzip(mut archive: Archive, limit: &UnpackLimit) -> io::Result<ByteReader> {
    let index = only_table(&archive)?;
    let entry = archive.by_index_raw(index).map_err(damaged)?;
    if entry.encrypted() {
        return Err(io::Error::other("the zip has a password; send it without one"));
    }
    let start = entry.data_start().ok_or_else(|| damaged("an entry has no data"))?;
    let method = entry.compression();
    let size = entry.compressed_size();
    let crc = entry.crc32();
    drop(entry);
    let mut file = archive.into_inner();
    file.seek(SeekFrom::Start(start))?;
    let packed = limit.count(file.take(size));
    let inner: ByteReader = match method {
        CompressionMethod::Stored => packed,
        CompressionMethod::Deflated => Box::new(DeflateDecoder::new(packed)),
        _ => return Err(io::Error::other("the zip uses an unusual compression method; pack it with Deflate")),
    };
    let mut seen = Crc::new();
    let check = move |bytes: &[u8]| {
        seen.update(bytes);
        if bytes.is_empty() && seen.sum() != crc { Err(io::Error::other("wrong checksum")) } else { Ok(()) }
    };
    Ok(Box::new(Checked { inner, check }))
}

fn only_table(archive: &Archive) -> io::Result<usize> {
    let names: Vec<_> = archive.file_names_raw().map(String::from_utf8_lossy).collect();
    if names.iter().any(|name| name == "xl/workbook.bin" || name == "META-INF/manifest.xml") {
        return Err(io::Error::other("it is an .xlsb or .ods workbook; save it as .xlsx or CSV"));
    }
    let tables: Vec<_> = names.iter().enumerate().filter(|(_, name)| !is_clutter(name)).collect();
    match tables[..] {
        [(index, _)] if !archive.has_duplicate_names() => Ok(index),
        [] => Err(io::Error::other("the zip holds no file; send it again")),
        _ => Err(io::Error::other("the zip holds several files; put each table in a zip of its own")),
    }
}

/// Folders, and what macOS and Windows add to an archive.
fn is_clutter(entry: &str) -> bool {
    let name = entry.rsplit(['/', '\\']).next().unwrap_or_default();
    entry.starts_with("__MACOSX") || name.starts_with("._") || matches!(name, "" | ".DS_Store" | "Thumbs.db")
}

fn damaged(cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("the archive is truncated or damaged ({cause}); send it again"))
}

struct Damaged<R>(R);

impl<R: Read> Read for Damaged<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let is_said = |error: &io::Error| error.kind() == io::ErrorKind::FileTooLarge;
        self.0.read(buffer).map_err(|error| if is_said(&error) { error } else { damaged(error) })
    }
}

/// How many bytes of the file have been read, which decides how many may come out of them.
#[derive(Clone)]
pub(super) struct UnpackLimit {
    packed: Arc<AtomicU64>,
    grows: bool,
}

impl UnpackLimit {
    /// Without a size, it counts what is read.
    pub fn new(size: Option<u64>) -> Self {
        Self { packed: Arc::new(size.unwrap_or(0).into()), grows: size.is_none() }
    }

    fn fixed(&self) -> Self {
        Self { grows: false, ..self.clone() }
    }

    fn note(&self, bytes: u64) {
        self.packed.fetch_add(if self.grows { bytes } else { 0 }, Ordering::Relaxed);
    }

    pub fn count(&self, inner: impl Read + Send + 'static) -> ByteReader {
        let limit = self.clone();
        let check = move |bytes: &[u8]| {
            limit.note(bytes.len() as u64);
            Ok(())
        };
        Box::new(Checked { inner, check })
    }

    pub fn bound<R: Read>(&self, inner: R) -> impl Read + use<R> {
        self.bound_after(0, inner)
    }

    /// For one of several parts, when so many bytes have come out of the others.
    fn bound_after<R: Read>(&self, mut unpacked: u64, inner: R) -> impl Read + use<R> {
        let packed = self.packed.clone();
        let check = move |bytes: &[u8]| {
            unpacked += bytes.len() as u64;
            if unpacked > FREE_BYTES.max(MAX_RATIO.saturating_mul(packed.load(Ordering::Relaxed))) {
                let why = format!(
                    "the unpacked size is past the limit of {MAX_RATIO} times the file's; if that is right, send it unpacked"
                );
                return Err(io::Error::new(io::ErrorKind::FileTooLarge, why));
            }
            Ok(())
        };
        Checked { inner, check }
    }
}

/// Shows `check` what each read gives, which is nothing at the end.
struct Checked<R, F> {
    inner: R,
    check: F,
}

impl<R: Read, F: FnMut(&[u8]) -> io::Result<()>> Read for Checked<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.inner.read(buffer)?;
        (self.check)(&buffer[..read]).map(|()| read)
    }
}
