//! Opening a PGP message. Its integrity and its signature are known only at its end, so no byte is handed on before.

use std::{
    fmt,
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use pgp::{
    composed::{DecryptionOptions, Esk, Message, TheRing, VerificationResult},
    crypto::hash::HashAlgorithm,
    types::{KeyDetails, Password, Seipdv1ReadMode},
};

use super::keys::{Key, Use, id};
use crate::{
    files::{
        input::{Input, Spool},
        unpack::{Bytes, Limit},
    },
    model::Time,
};

const BUFFER_BYTES: usize = 128 << 10;

pub struct Decryption {
    own: Vec<Key>,
    passwords: Vec<String>,
    signers: Vec<Key>,
}

/// The library wants a reader that can be printed.
struct Opaque(Bytes);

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

fn message(bytes: Bytes) -> pgp::errors::Result<Message<'static>> {
    Ok(Message::from_reader(BufReader::with_capacity(BUFFER_BYTES, Opaque(bytes)))?.0)
}

impl Decryption {
    pub fn new(key_files: &[PathBuf], passwords: Vec<String>, signed_by: &[PathBuf]) -> Result<Self> {
        let all = |files: &[PathBuf], read: fn(&std::path::Path) -> Result<Vec<Key>>| {
            anyhow::Ok(files.iter().map(|file| read(file)).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
        };
        Ok(Self { own: all(key_files, Key::read_secret)?, passwords, signers: all(signed_by, Key::read)? })
    }

    /// Whether the passphrases open every key.
    pub fn check(&self) -> Result<()> {
        self.own.iter().try_for_each(|key| {
            let part =
                key.parts(Use::Encrypting).pop().with_context(|| format!("the key {} cannot decrypt", key.name()))?;
            key.unlock(part.key.legacy_key_id(), &self.passwords).map(drop)
        })
    }

    pub fn open(&self, input: &Input, now: Time) -> Result<Input> {
        let (limit, size, mut spool) = (Limit::new(None), input.size()?, Spool::new()?);
        ensure!(!is_several(input)?, "it holds several PGP messages; send each as a file of its own");
        let mut plain = message(limit.count(input.open()?)).map_err(|_| damage(input))?;
        match &plain {
            Message::Encrypted { .. } => plain = self.decrypt(plain, input)?,
            _ => ensure!(self.own.is_empty(), "it is not encrypted, and `decrypt` has a key_file"),
        }
        for _ in 0..2 {
            plain = plain.decompress().map_err(|_| damage(input))?;
        }
        ensure!(
            plain.is_literal() || plain.is_signed(),
            "it is encrypted or compressed several times; send it with one layer"
        );
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, &mut spool);
        match io::copy(&mut limit.bound(&mut plain), &mut out).and_then(|_| out.flush()) {
            Err(error) if matches!(error.kind(), io::ErrorKind::FileTooLarge | io::ErrorKind::StorageFull) => {
                bail!(error)
            }
            copied => copied.map_err(|_| damage(input))?,
        }
        drop(out);
        let how = format!("PGP, {}", self.signer(&plain, now)?);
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
            secret_keys: self.own.iter().flat_map(|key| &key.secret).collect(),
            key_passwords: passwords.iter().collect(),
            decrypt_options: options,
            ..TheRing::default()
        };
        message.decrypt_the_ring(ring, true).map(|(plain, _)| plain).map_err(|_| {
            let ours = self.own.iter().find_map(|key| {
                let subkeys = key.public.public_subkeys.iter().map(|subkey| subkey.legacy_key_id());
                Some((key, subkeys.chain([key.public.legacy_key_id()]).find(|id| to.contains(id))?))
            });
            match ours {
                Some((key, part)) => key.unlock(part, &self.passwords).err().unwrap_or_else(|| damage(input)),
                None if to.is_empty() => anyhow!("it is encrypted with a passphrase; have it encrypted to a key"),
                None => anyhow!(
                    "it is encrypted to the wrong key, {}; key_file has {}",
                    Vec::from_iter(to.iter().map(id)).join(" and "),
                    if self.own.is_empty() {
                        "none".into()
                    } else {
                        Vec::from_iter(self.own.iter().map(Key::name)).join(" and ")
                    }
                ),
            }
        })
    }

    /// Says who has signed a message that has been read to its end.
    fn signer(&self, plain: &Message, now: Time) -> Result<String> {
        let Message::Signed { reader, .. } = plain else {
            ensure!(self.signers.is_empty(), "it is not signed, and `signed_by` asks for a signature");
            return Ok("not signed".into());
        };
        if self.signers.is_empty() {
            return Ok("with a signature that is not checked".into());
        }
        let signatures = (0..reader.num_signatures()?).filter_map(|at| reader.signature(at).ok().flatten());
        let issuers = Vec::from_iter(signatures.flat_map(|signature| signature.issuer_key_id()).copied());
        let mut refusal = format!(
            "it is signed by the key {}, which is not in `signed_by`",
            Vec::from_iter(issuers.iter().map(id)).join(" and ")
        );
        for (key, part) in
            self.signers.iter().flat_map(|key| key.parts(Use::Signing).into_iter().map(move |part| (key, part)))
        {
            let name = key.name();
            refusal = match (plain.verify_nested(&[part.key])?.pop(), part.expiry) {
                (Some(VerificationResult::Valid(_)), _) if part.is_revoked => {
                    format!("it is signed by the key {name}, which has been revoked")
                }
                (Some(VerificationResult::Valid(_)), Some(expiry)) if expiry <= now => {
                    format!(
                        "it is signed by the key {name}, which expired on {}; ask for its new version",
                        expiry.utc().date_naive()
                    )
                }
                (Some(VerificationResult::Valid(signature)), _) if signature.hash_alg() == Some(HashAlgorithm::Md5) => {
                    "its signature uses MD5, which can be forged".into()
                }
                (Some(VerificationResult::Valid(_)), _) => return Ok(format!("signed by {name}")),
                _ if issuers.contains(&part.key.legacy_key_id()) => {
                    format!("it has been altered: the signature of {name} does not fit it")
                }
                _ => refusal,
            };
        }
        bail!(refusal)
    }
}

/// The library reads the first of several armoured messages, and says nothing of the rest.
fn is_several(input: &Input) -> io::Result<bool> {
    let (mut file, mut line, mut starts) = (BufReader::with_capacity(BUFFER_BYTES, input.open()?), Vec::new(), 0);
    while file.fill_buf()?.first().is_some_and(|first| starts > 0 || first.is_ascii()) && starts < 2 {
        line.clear();
        (&mut file).take(4096).read_until(b'\n', &mut line)?;
        starts += usize::from(line.trim_ascii_end().ends_with(b"-----BEGIN PGP MESSAGE-----"));
    }
    Ok(starts > 1)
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
