//! A file's bytes, unpacked if it is gzip or zip.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use flate2::CrcReader;
use flate2::read::{DeflateDecoder, MultiGzDecoder};
use zip::{CompressionMethod, ZipArchive};

/// An archive may unpack to this much, and beyond it to `MAX_RATIO` times its size. Real tables reach about 20 times.
const FREE_BYTES: u64 = 32 << 20;
const MAX_RATIO: u64 = 250;

pub(super) type Bytes = Box<dyn Read + Send>;

pub(super) fn open(path: &Path) -> io::Result<Bytes> {
    let consumed = Arc::<AtomicU64>::default();
    let mut file = File::open(path)?;
    let mut magic = Vec::new();
    (&mut file).take(4).read_to_end(&mut magic)?;
    let whole = |file, magic| Counted { inner: io::Cursor::new(magic).chain(file), count: consumed.clone() };
    let unpacked: Bytes = match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(whole(file, magic))),
        [b'P', b'K', 3, 4] | [b'P', b'K', 5, 6] => unzip(file, consumed.clone())?,
        _ => return Ok(Box::new(whole(file, magic))),
    };
    Ok(Box::new(Bounded { inner: unpacked, packed: consumed, unpacked: 0 }))
}

/// The zip crate's reader borrows its archive, so the one entry is read from the file directly.
fn unzip(file: File, count: Arc<AtomicU64>) -> io::Result<Bytes> {
    let mut archive = ZipArchive::new(file).map_err(damaged)?;
    let index = only_table(&archive)?;
    let entry = archive.by_index_raw(index).map_err(damaged)?;
    if entry.encrypted() {
        return Err(io::Error::other("the zip has a password; send it without one"));
    }
    let start = entry.data_start().ok_or_else(|| damaged("an entry has no data"))?;
    let (method, size, crc) = (entry.compression(), entry.compressed_size(), entry.crc32());
    drop(entry);
    let mut file = archive.into_inner();
    file.seek(SeekFrom::Start(start))?;
    let packed = Counted { inner: file.take(size), count };
    let inner: Bytes = match method {
        CompressionMethod::Stored => Box::new(packed),
        CompressionMethod::Deflated => Box::new(DeflateDecoder::new(packed)),
        _ => return Err(io::Error::other("the zip uses an unusual compression method; pack it with Deflate")),
    };
    Ok(Box::new(Checked { inner: CrcReader::new(inner), crc }))
}

fn only_table(archive: &ZipArchive<File>) -> io::Result<usize> {
    let names: Vec<_> = archive.file_names_raw().map(String::from_utf8_lossy).collect();
    if names.iter().any(|name| name == "xl/workbook.xml") {
        return Err(io::Error::other("this is an Excel workbook; save it as CSV"));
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

struct Counted<R> {
    inner: R,
    count: Arc<AtomicU64>,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.inner.read(buffer)?;
        self.count.fetch_add(read as u64, Ordering::Relaxed);
        Ok(read)
    }
}

struct Checked {
    inner: CrcReader<Bytes>,
    crc: u32,
}

impl Read for Checked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.inner.read(buffer)? {
            0 if self.inner.crc().sum() != self.crc => Err(io::Error::other("wrong checksum")),
            read => Ok(read),
        }
    }
}

struct Bounded {
    inner: Bytes,
    packed: Arc<AtomicU64>,
    unpacked: u64,
}

impl Read for Bounded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.inner.read(buffer).map_err(damaged)?;
        self.unpacked += read as u64;
        if self.unpacked > FREE_BYTES.max(MAX_RATIO * self.packed.load(Ordering::Relaxed)) {
            return Err(io::Error::other(format!(
                "the unpacked size is past the limit of {MAX_RATIO} times the archive's; if that is right, send the file unpacked"
            )));
        }
        Ok(read)
    }
}
