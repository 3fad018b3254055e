//! A file's bytes, where they can be read again and again.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use chacha20::{
    ChaCha20,
    cipher::{KeyIvInit, StreamCipher, StreamCipherSeek},
};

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
    key: [u8; 32],
    at: u64,
}

impl Spool {
    pub fn new() -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile().map_err(no_room)?.into(), key: rand::random(), at: 0 })
    }

    pub fn rewound(&self) -> Self {
        Self { at: 0, ..self.clone() }
    }

    fn pass(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        let at = self.at;
        self.at += bytes.len() as u64;
        let mut cipher = ChaCha20::new(&self.key.into(), &[0; 12].into());
        let passed = cipher.try_seek(at).and_then(|()| cipher.try_apply_keystream(bytes));
        passed.map_err(|_| io::Error::other("it is past the limit of 256 GiB"))
    }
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
        let (mut spool, text) = (Spool::new().unwrap(), "0123456789".repeat(50));
        text.as_bytes().chunks(37).for_each(|chunk| spool.write_all(chunk).unwrap());
        let mut stored = Vec::new();
        spool.file.as_ref().read_to_end(&mut stored).unwrap();
        assert!(stored.len() == 500 && !stored.windows(10).any(|part| part == b"0123456789"));
        spool.seek(SeekFrom::End(-203)).unwrap();
        assert_eq!(io::read_to_string(spool).unwrap(), text[297..]);
    }
}
