//! A file's bytes, where they can be read again and again.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use super::spool::Spool;

pub trait Seekable: Read + Seek + Send {}

impl<T: Read + Seek + Send> Seekable for T {}

#[derive(Clone)]
pub struct Input {
    /// As messages give it.
    pub name: String,
    bytes: InputBytes,
    /// If it has been decrypted: how, in words, and the size that it had.
    pub(super) envelope: Option<(String, u64)>,
}

#[derive(Clone)]
enum InputBytes {
    At(PathBuf),
    Spooled(Spool),
    Embedded(&'static str),
}

impl Input {
    pub fn at(path: &Path) -> Self {
        Self { name: path.display().to_string(), bytes: InputBytes::At(path.into()), envelope: None }
    }

    pub fn spooled(name: String, spool: Spool) -> Self {
        Self { name, bytes: InputBytes::Spooled(spool), envelope: None }
    }

    pub(super) fn embedded(name: &str, text: &'static str) -> Self {
        Self { name: name.into(), bytes: InputBytes::Embedded(text), envelope: None }
    }

    pub(super) fn out_of(self, envelope: String, size: u64) -> Self {
        Self { envelope: Some((envelope, size)), ..self }
    }

    /// Itself, or a copy of what a pipe gives only once.
    pub(super) fn rereadable(&self) -> io::Result<Self> {
        match &self.bytes {
            InputBytes::At(path) if !path.metadata()?.is_file() => {
                let mut spool = Spool::new()?;
                io::copy(&mut File::open(path)?, &mut spool)?;
                Ok(Self::spooled(self.name.clone(), spool))
            }
            _ => Ok(self.clone()),
        }
    }

    pub fn open(&self) -> io::Result<Box<dyn Seekable>> {
        Ok(match &self.bytes {
            InputBytes::At(path) => Box::new(File::open(path)?),
            InputBytes::Spooled(spool) => Box::new(spool.rewound()),
            InputBytes::Embedded(text) => Box::new(io::Cursor::new(*text)),
        })
    }

    pub fn size(&self) -> io::Result<u64> {
        self.open()?.seek(SeekFrom::End(0))
    }
}
