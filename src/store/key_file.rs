//! The file of the keys that seal card numbers. Each line is a key, and none of them is ever in the database.

use std::{
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard},
};

use aes_siv::{KeyInit, siv::Aes256Siv};
use base64::{Engine, prelude::BASE64_STANDARD};
use nix::unistd::{AccessFlags, access};
use sha2::{Digest, Sha256, Sha512};

use super::{Result, StoreError};
use crate::model::{KeyId, locked};

const KEY_BYTES: usize = 32;
const HEADER: &str = "\
# The keys that seal batchq's card numbers. Without this file they cannot be read, from the database or from a backup.
# Keep a copy somewhere safe, apart from the backups and out of version control.
";
const NO_HEADERS: [&[u8]; 0] = [];

/// AES-SIV is deterministic, so a record's key stays equal to itself.
pub(super) struct SealingKey {
    pub id: KeyId,
    cipher: Mutex<Aes256Siv>,
}

impl SealingKey {
    fn parse(line: &str) -> Option<Self> {
        let secret = BASE64_STANDARD.decode(line).ok().filter(|secret| secret.len() == KEY_BYTES)?;
        let digest = Sha256::new_with_prefix("batchq key id").chain_update(&secret).finalize();
        let id = String::from_iter(digest.iter().take(3).map(|byte| format!("{byte:02x}")));
        let cipher = Aes256Siv::new_from_slice(&Sha512::new_with_prefix("batchq key").chain_update(secret).finalize());
        Some(Self { id: id.as_str().into(), cipher: cipher.ok()?.into() })
    }

    fn cipher(&self) -> MutexGuard<'_, Aes256Siv> {
        locked(&self.cipher)
    }

    pub fn encrypt(&self, plain: &str) -> Option<Vec<u8>> {
        self.cipher().encrypt(NO_HEADERS, plain.as_bytes()).ok()
    }

    pub fn decrypt(&self, encrypted: &[u8]) -> Option<String> {
        String::from_utf8(self.cipher().decrypt(NO_HEADERS, encrypted).ok()?).ok()
    }
}

#[derive(Default)]
pub struct KeyFile {
    /// Where it may be, in order of preference.
    places: Vec<PathBuf>,
    /// Every key that has been read. A node works on if its file goes missing.
    known: Mutex<Vec<Arc<SealingKey>>>,
}

impl KeyFile {
    pub fn new(places: Vec<PathBuf>) -> Self {
        Self { places, known: Mutex::default() }
    }

    /// Where it is, or else where it would be made.
    pub fn path(&self) -> PathBuf {
        let has_room = |path: &&PathBuf| path.parent().is_some_and(|folder| access(folder, AccessFlags::W_OK).is_ok());
        let found = self.places.iter().find(|path| path.exists()).or_else(|| self.places.iter().find(has_room));
        found.or(self.places.last()).cloned().unwrap_or_default()
    }

    /// The ids of the keys that it has now, in its order.
    pub fn read(&self) -> Result<Vec<KeyId>> {
        let text =
            fs::read_to_string(self.path()).map_err(|error| self.problem(format!("cannot be read ({error})")))?;
        let mut ids = Vec::new();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            let line = line.split('#').next().unwrap_or_default().trim();
            if line.is_empty() {
                continue;
            }
            let not_a_key = || self.problem(format!("has no key on line {number}, which must be 32 bytes in base64"));
            let key = SealingKey::parse(line).ok_or_else(not_a_key)?;
            ids.push(key.id.clone());
            if self.known(key.id.as_str()).is_none() {
                locked(&self.known).push(key.into());
            }
        }
        Ok(ids)
    }

    /// The same, but it fails unless these are among them.
    pub fn require(&self, wanted: &[KeyId]) -> Result<Vec<KeyId>> {
        let remedy =
            |error| StoreError::Refused(format!("{error}; copy this database's key file there, or set key_file"));
        let ids = self.read().map_err(remedy)?;
        match wanted.iter().find(|id| !ids.contains(id)) {
            Some(id) => Err(remedy(self.problem(format!("does not have this database's key, {id}")))),
            None => Ok(ids),
        }
    }

    pub(super) fn known(&self, id: &str) -> Option<Arc<SealingKey>> {
        locked(&self.known).iter().find(|key| key.id.as_str() == id).cloned()
    }

    /// It reads the file again for one that it does not know, as after a rotation.
    pub(super) fn key(&self, id: &str) -> Result<Arc<SealingKey>> {
        if let Some(key) = self.known(id) {
            return Ok(key);
        }
        let needed = |error| StoreError::Refused(format!("a card number needs the key, and {error}"));
        self.require(&[id.into()]).map_err(needed)?;
        self.known(id).ok_or_else(|| self.problem("has changed"))
    }

    /// Its last key, unless that is among the `used`. Then a new one, which is on the disk before anything uses it.
    pub(super) fn unused_key(&self, used: &[KeyId]) -> Result<KeyId> {
        let path = self.path();
        let unwritable = |error| self.problem(format!("cannot be written ({error}); mend that, or set key_file"));
        if !path.exists() {
            create(&path).map_err(unwritable)?;
        }
        if self.read()?.last().is_none_or(|last| used.contains(last)) {
            append(&path).map_err(unwritable)?;
        }
        self.read()?.pop().ok_or_else(|| self.problem("has changed"))
    }

    fn problem(&self, what: impl std::fmt::Display) -> StoreError {
        StoreError::Refused(format!("the key file {} {what}", self.path().display()))
    }
}

fn new_line() -> String {
    let secret = BASE64_STANDARD.encode(rand::random::<[u8; KEY_BYTES]>());
    let id = SealingKey::parse(&secret).map(|key| key.id.to_string()).unwrap_or_default();
    format!("{secret} # {id}\n")
}

/// For its owner and group, as the database is. It appears whole, and replaces nothing.
fn create(path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(format!("{HEADER}{}", new_line()).as_bytes())?;
    file.as_file().set_permissions(Permissions::from_mode(0o640))?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => Err(failed.error),
        _ => File::open(folder)?.sync_all(),
    }
}

/// In place, so that the file keeps its owner and its permissions.
fn append(path: &Path) -> io::Result<()> {
    let start = if fs::read(path)?.ends_with(b"\n") { "" } else { "\n" };
    let mut file = File::options().append(true).open(path)?;
    file.write_all(format!("{start}{}", new_line()).as_bytes())?;
    file.sync_all()
}
