//! Opening a PGP message. Its integrity and its signature are known only at its end, so no byte is handed on before.

use std::{
    fmt,
    io::{self, BufReader, BufWriter, Read, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use pgp::{
    composed::{DecryptionOptions, Esk, Message, TheRing},
    types::{Password, Seipdv1ReadMode},
};

use super::{
    ending, keyring,
    keys::{KeyFlaw, KeyUsage, PgpKey, id, unsupported},
    verify,
};
use crate::{
    files::{
        input::Input,
        spool::Spool,
        unpack::{ByteReader, UnpackLimit},
    },
    model::Time,
};

const BUFFER_BYTES: usize = 128 << 10;
const SEVERAL: &str = "it holds several PGP messages, or other data after its message; send each as a file of its own";

pub struct Decryption {
    own: Vec<PgpKey>,
    passwords: Vec<String>,
    signers: Vec<PgpKey>,
}

/// The library wants a reader that can be printed.
struct Opaque(ByteReader);

impl fmt::Debug for Opaque {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a file")
    }
}

impl Read for Opaque {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

fn message(bytes: ByteReader) -> pgp::errors::Result<Message<'static>> {
    Ok(Message::from_reader(BufReader::with_capacity(BUFFER_BYTES, Opaque(bytes)))?.0)
}

impl Decryption {
    pub fn new(key_files: &[PathBuf], passwords: Vec<String>, signed_by: &[PathBuf]) -> Result<Self> {
        Ok(Self { own: keyring::read_secret(key_files)?, passwords, signers: keyring::read(signed_by)? })
    }

    /// Whether the parts that senders will take can be used, and the passphrases open ours. A revoked key is no
    /// mistake: ours still opens older files, and a sender's is there to be refused.
    pub fn check(&self) -> Result<()> {
        for key in &self.own {
            if let Some(part) = key.newest(KeyUsage::Encrypting).map_err(|flaw| key.refusal(&flaw))? {
                key.unlock(part.key.legacy_key_id(), &self.passwords)?;
            }
        }
        // A revoked signer may stay listed beside its successor.
        let has_signer = self.signers.iter().any(|key| key.newest(KeyUsage::Signing).is_ok());
        self.signers.iter().try_for_each(|key| match key.newest(KeyUsage::Signing) {
            Ok(_) => Ok(()),
            Err(KeyFlaw::Revoked | KeyFlaw::NotFor(_)) if has_signer => Ok(()),
            Err(flaw) => Err(key.refusal(&flaw)),
        })
    }

    pub fn open(&self, input: &Input, now: Time) -> Result<Input> {
        let limit = UnpackLimit::new(None);
        let size = input.size()?;
        let mut spool = Spool::new()?;
        ensure!(ending::armour_ends_the_file(input)?, SEVERAL);
        let mut plain = message(limit.count(input.open()?)).map_err(|_| damage(input))?;
        match &plain {
            Message::Encrypted { .. } => plain = self.decrypt(plain, input)?,
            _ => ensure!(self.own.is_empty(), "it is not encrypted, and `decrypt` has a key_file"),
        }
        for _ in 0..2 {
            plain = plain.decompress().map_err(|_| damage(input))?;
        }
        let content = ending::content(&mut plain);
        let content = content.context("it is encrypted or compressed several times; send it with one layer")?;
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, &mut spool);
        let copied = io::copy(&mut limit.bound(content), &mut out).and_then(|_| out.flush());
        match copied.and_then(|()| ending::content_ends_each_layer(&mut plain, &limit)) {
            Err(error) if matches!(error.kind(), io::ErrorKind::FileTooLarge | io::ErrorKind::StorageFull) => {
                bail!(error)
            }
            ends => ensure!(ends.map_err(|_| damage(input))?, SEVERAL),
        }
        drop(out);
        let how = format!("PGP, {}", verify::signer(&plain, &self.signers, now)?);
        Ok(Input::spooled(input.name.clone(), spool).out_of(how, size))
    }

    fn decrypt(&self, message: Message<'static>, input: &Input) -> Result<Message<'static>> {
        let Message::Encrypted { esk, .. } = &message else { return Ok(message) };
        let to = Vec::from_iter(esk.iter().filter_map(|esk| match esk {
            Esk::PublicKeyEncryptedSessionKey(to) => to.id().ok().copied(),
            Esk::SymKeyEncryptedSessionKey(_) => None,
        }));
        let passwords = Vec::from_iter(self.passwords.iter().map(|text| Password::from(text.as_str())));
        let options = DecryptionOptions::new().enable_gnupg_aead().set_seipdv1_read_mode(Seipdv1ReadMode::Streaming);
        let ring = TheRing {
            secret_keys: self.own.iter().flat_map(|key| &key.secrets).collect(),
            key_passwords: passwords.iter().collect(),
            decrypt_options: options,
            ..TheRing::default()
        };
        message.decrypt_the_ring(ring, true).map(|(plain, _)| plain).map_err(|_| {
            let packets = self.own.iter().flat_map(|key| key.packets().map(move |packet| (key, packet)));
            // A sender may hide whom it is for.
            let is_hidden = to.iter().any(|id| id.is_wildcard());
            let mut ours = packets.filter(|(_, packet)| {
                to.contains(&packet.legacy_key_id()) || (is_hidden && unsupported(*packet).is_some())
            });
            match ours.next() {
                Some((key, packet)) => match unsupported(packet) {
                    Some(flaw) => anyhow!("it is encrypted to the key {}, which {flaw}", key.name()),
                    None => key.unlock(packet.legacy_key_id(), &self.passwords).err().unwrap_or_else(|| damage(input)),
                },
                None if to.is_empty() => anyhow!("it is encrypted with a passphrase; have it encrypted to a key"),
                None => {
                    let wrong = Vec::from_iter(to.iter().map(id)).join(" and ");
                    let own = Vec::from_iter(self.own.iter().map(PgpKey::name)).join(" and ");
                    let own = if own.is_empty() { "none" } else { &own };
                    anyhow!("it is encrypted to the wrong key, {wrong}; key_file has {own}")
                }
            }
        })
    }
}

/// Both show as garbage somewhere. One that is cut ends inside a packet, which can be seen without a key.
fn damage(input: &Input) -> anyhow::Error {
    let mut head = Vec::new();
    input.open().and_then(|file| file.take(4096).read_to_end(&mut head)).ok();
    let text = String::from_utf8_lossy(&head);
    let is_armoured = text.contains("-----BEGIN PGP MESSAGE");
    let is_binary = matches!(head.first(), Some(0x84..=0x93 | 0xa0..=0xa3 | 0xc1..=0xc4 | 0xc8));
    let is_whole = || {
        let mut file = input.open().ok()?;
        if is_armoured {
            file.seek(io::SeekFrom::Start(input.size().ok()?.saturating_sub(4096))).ok()?;
            let mut tail = Vec::new();
            file.read_to_end(&mut tail).ok()?;
            return String::from_utf8_lossy(&tail).contains("-----END PGP MESSAGE-----").then_some(0);
        }
        io::copy(&mut message(Box::new(file)).ok()?, &mut io::sink()).ok()
    };
    match () {
        () if !is_armoured && !is_binary => anyhow!("it is not a PGP message, and its listener has `decrypt`"),
        () if is_whole().is_some() => anyhow!("it has been altered: its integrity check fails"),
        () => anyhow!("it is truncated; send it again"),
    }
}
