//! A file's bytes, where they can be read again and again.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};

/// Each block of a spool has a key stream of its own, so it can be read from anywhere.
const BLOCK: usize = 4096;

pub trait Seekable: Read + Seek + Send {}

impl<T: Read + Seek + Send> Seekable for T {}

#[derive(Clone)]
pub struct Input {
    /// As messages give it.
    pub name: String,
    bytes: Bytes,
    /// If it has been decrypted: how, in words, and the size that it had.
    pub(super) envelope: Option<(String, u64)>,
}

#[derive(Clone)]
enum Bytes {
    At(PathBuf),
    Spooled(Spool),
}

impl Input {
    pub fn at(path: &Path) -> Self {
        Self { name: path.display().to_string(), bytes: Bytes::At(path.into()), envelope: None }
    }

    pub fn spooled(name: String, spool: Spool) -> Self {
        Self { name, bytes: Bytes::Spooled(spool), envelope: None }
    }

    pub(super) fn out_of(self, envelope: String, size: u64) -> Self {
        Self { envelope: Some((envelope, size)), ..self }
    }

    /// Itself, or a copy of what a pipe gives only once.
    pub(super) fn rereadable(&self) -> io::Result<Self> {
        match &self.bytes {
            Bytes::At(path) if !path.metadata()?.is_file() => {
                let mut spool = Spool::new()?;
                io::copy(&mut File::open(path)?, &mut spool)?;
                Ok(Self::spooled(self.name.clone(), spool))
            }
            _ => Ok(self.clone()),
        }
    }

    pub fn open(&self) -> io::Result<Box<dyn Seekable>> {
        Ok(match &self.bytes {
            Bytes::At(path) => Box::new(File::open(path)?),
            Bytes::Spooled(spool) => Box::new(spool.rewound()),
        })
    }

    pub fn size(&self) -> io::Result<u64> {
        self.open()?.seek(SeekFrom::End(0))
    }
}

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
    fn pass(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        let (mut block, mut rest) = ([0; BLOCK], bytes);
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
        let (at, mut bytes) = (self.at, bytes.to_vec());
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spool_keeps_no_plain_text_and_reads_from_anywhere() {
        let (mut spool, text) = (Spool::new().unwrap(), "0123456789".repeat(1000));
        text.as_bytes().chunks(37).for_each(|chunk| spool.write_all(chunk).unwrap());
        let mut stored = Vec::new();
        spool.file.as_ref().read_to_end(&mut stored).unwrap();
        assert!(stored.len() == 10_000 && !stored.windows(10).any(|part| part == b"0123456789"));
        spool.seek(SeekFrom::End(-5003)).unwrap();
        assert_eq!(io::read_to_string(spool).unwrap(), text[4997..]);
    }
}
