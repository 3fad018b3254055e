//! Temporary files, for whatever is too large to keep in memory.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write},
    os::unix::fs::FileExt,
    sync::Arc,
};

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};
use serde::de::DeserializeOwned;

/// Each block of a spool has a key stream of its own, so it can be read from anywhere.
const BLOCK: usize = 4096;

/// A temporary file without a name, which not even a crash leaves behind. It is encrypted.
#[derive(Clone)]
pub struct Spool {
    file: Arc<File>,
    /// It is nowhere but in memory, so what reaches the disk is of no use to anyone.
    key: Arc<LessSafeKey>,
    at: u64,
}

impl Spool {
    pub fn new() -> io::Result<Self> {
        let key = UnboundKey::new(&CHACHA20_POLY1305, &rand::random::<[u8; 32]>()).map_err(cipher_failed)?;
        Ok(Self { file: tempfile::tempfile().map_err(no_room)?.into(), key: LessSafeKey::new(key).into(), at: 0 })
    }

    pub fn rewound(&self) -> Self {
        Self { at: 0, ..self.clone() }
    }

    /// Encrypts or decrypts, which are the same. Nobody else can reach the file, so it keeps no tags.
    fn pass(&mut self, mut rest: &mut [u8]) -> io::Result<()> {
        let mut block = [0; BLOCK];
        while !rest.is_empty() {
            let start = (self.at % BLOCK as u64) as usize;
            let (piece, after) = rest.split_at_mut(rest.len().min(BLOCK - start));
            let end = start + piece.len();
            let mut nonce = [0; 12];
            nonce[..8].copy_from_slice(&(self.at / BLOCK as u64).to_le_bytes());
            block[start..end].copy_from_slice(piece);
            let nonce = Nonce::assume_unique_for_key(nonce);
            let _tag =
                self.key.seal_in_place_separate_tag(nonce, Aad::empty(), &mut block[..end]).map_err(cipher_failed)?;
            piece.copy_from_slice(&block[start..end]);
            self.at += piece.len() as u64;
            rest = after;
        }
        Ok(())
    }
}

fn cipher_failed(_: ring::error::Unspecified) -> io::Error {
    io::Error::other("cannot encrypt a temporary file")
}

fn no_room(error: io::Error) -> io::Error {
    io::Error::new(io::ErrorKind::StorageFull, format!("cannot write a temporary file ({error}); check TMPDIR"))
}

impl Read for Spool {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.at)?;
        self.pass(&mut buffer[..count]).map(|()| count)
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let at = self.at;
        let mut bytes = bytes.to_vec();
        self.pass(&mut bytes)?;
        self.file.write_all_at(&bytes, at).map(|()| bytes.len()).map_err(no_room)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Spool {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let at = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::Current(by) => self.at.checked_add_signed(by),
            SeekFrom::End(by) => self.file.metadata()?.len().checked_add_signed(by),
        };
        self.at = at.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.at)
    }
}

/// A spool that is written a line at a time, and then read once.
///
/// So memory stays flat, and a source is read as fast as it can answer, however slowly its lines are used.
pub struct LineSpool {
    file: BufWriter<Spool>,
    pub count: i64,
}

impl LineSpool {
    pub fn new() -> io::Result<Self> {
        Ok(Self { file: BufWriter::with_capacity(64 << 10, Spool::new()?), count: 0 })
    }

    /// The line must hold no line break.
    pub fn push(&mut self, line: impl AsRef<[u8]>) -> io::Result<()> {
        self.count += 1;
        self.file.write_all(line.as_ref())?;
        self.file.write_all(b"\n")
    }

    pub fn into_reader(self) -> io::Result<BufReader<Spool>> {
        Ok(BufReader::new(self.file.into_inner()?.rewound()))
    }
}

/// Parses the next lines of JSON, until it has `max_lines` or has read `max_bytes`. It is empty at the end.
pub fn next_chunk<T: DeserializeOwned>(
    lines: &mut impl Iterator<Item = io::Result<String>>,
    max_lines: usize,
    max_bytes: usize,
) -> io::Result<Vec<T>> {
    let mut chunk = Vec::new();
    let mut bytes = 0;
    while chunk.len() < max_lines
        && bytes < max_bytes
        && let Some(line) = lines.next().transpose()?
    {
        bytes += line.len();
        chunk.push(serde_json::from_str(&line)?);
    }
    Ok(chunk)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spool_keeps_no_plain_text_and_reads_from_anywhere() {
        let mut spool = Spool::new().unwrap();
        let text = "0123456789".repeat(1000);
        text.as_bytes().chunks(37).for_each(|chunk| spool.write_all(chunk).unwrap());
        let mut stored = Vec::new();
        spool.file.as_ref().read_to_end(&mut stored).unwrap();
        assert!(stored.len() == 10_000 && !stored.windows(10).any(|part| part == b"0123456789"));
        spool.seek(SeekFrom::End(-5003)).unwrap();
        assert_eq!(io::read_to_string(spool).unwrap(), text[4997..]);
    }
}
