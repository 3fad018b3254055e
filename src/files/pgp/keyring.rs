//! Key files, read as `gpg --import` reads them: all that they say of one key is put together, in whatever order.

use std::{fs, io::Read, path::PathBuf};

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use pgp::{
    armor::Dearmor,
    composed::{SignedKeyDetails, SignedSecretKey, SignedSecretSubKey},
    errors::Error,
    packet::{Packet, PacketParser, PublicKey, Signature, SignatureType},
    types::KeyDetails,
};

use super::keys::PgpKey;

const BEGIN: &[u8] = b"-----BEGIN PGP";
const END: &[u8] = b"-----END PGP";
const DASHES: &[u8] = b"-----";

#[derive(Default)]
struct Keyring {
    keys: Vec<PgpKey>,
    /// The key that the packets now belong to.
    current: Option<usize>,
    /// A revocation certificate can stand anywhere.
    revocations: Vec<Signature>,
}

/// Each key in these files, once.
pub fn read(files: &[PathBuf]) -> Result<Vec<PgpKey>> {
    let mut ring = Keyring::default();
    for file in files {
        let bytes = fs::read(file).with_context(|| format!("cannot read the key {}", file.display()))?;
        let packets = packets(&bytes).with_context(|| format!("cannot read the keys in {}", file.display()))?;
        ensure!(!packets.is_empty(), "{} holds no PGP key", file.display());
        packets.into_iter().for_each(|packet| ring.add(packet));
    }
    ensure!(files.is_empty() || !ring.keys.is_empty(), "{} holds no PGP key", names(files));
    Ok(ring.finish())
}

pub(super) fn read_secret(files: &[PathBuf]) -> Result<Vec<PgpKey>> {
    let mut keys = read(files)?;
    keys.retain(|key| !key.secrets.is_empty());
    let advice = "holds no secret key; make it with gpg --export-secret-keys";
    ensure!(files.is_empty() || !keys.is_empty(), "{} {advice}", names(files));
    Ok(keys)
}

fn names(files: &[PathBuf]) -> String {
    Vec::from_iter(files.iter().map(|file| file.display().to_string())).join(" with ")
}

/// A file may be several exports joined together, some armoured and some not.
fn packets(mut rest: &[u8]) -> Result<Vec<Packet>> {
    let mut packets = Vec::new();
    loop {
        let (before, armour) = rest.split_at(memmem::find(rest, BEGIN).unwrap_or(rest.len()));
        parse(before.trim_ascii_start(), &mut packets)?;
        if armour.is_empty() {
            return Ok(packets);
        }
        let end = memmem::find(armour, END).context("its armour is cut off")? + END.len();
        let end = end + memmem::find(&armour[end..], DASHES).context("its armour is cut off")? + DASHES.len();
        let mut block = Vec::new();
        Dearmor::new(armour[..end].chain(&b"\n"[..])).read_to_end(&mut block)?;
        parse(&block, &mut packets)?;
        rest = &armour[end..];
    }
}

/// Text may follow the packets, such as the remarks above a revocation certificate.
fn parse(mut bytes: &[u8], packets: &mut Vec<Packet>) -> Result<()> {
    // Each key and each signature has its version, which no text has.
    while bytes.iter().any(|byte| (1..b'\t').contains(byte)) {
        match PacketParser::new(&mut bytes).next().context("it is cut off")? {
            Err(error) if is_of_a_later_version(&error) => {}
            packet => packets.push(packet?),
        }
    }
    Ok(())
}

/// Such a packet is passed over. A damaged one is not, since it may have been a revocation.
fn is_of_a_later_version(error: &Error) -> bool {
    match error {
        Error::InvalidPacketContent { source } => is_of_a_later_version(source),
        other => matches!(other, Error::Unsupported { .. }),
    }
}

impl Keyring {
    fn add(&mut self, packet: Packet) {
        match packet {
            Packet::PublicKey(primary) => drop(self.begin(&primary)),
            Packet::SecretKey(primary_key) => {
                let details = SignedKeyDetails::new(Vec::new(), Vec::new(), Vec::new(), Vec::new());
                let key = self.begin(primary_key.public_key());
                key.secrets.push(SignedSecretKey {
                    primary_key,
                    details,
                    public_subkeys: Vec::new(),
                    secret_subkeys: Vec::new(),
                });
            }
            Packet::Signature(signature) if signature.typ() == Some(SignatureType::KeyRevocation) => {
                self.revocations.push(signature)
            }
            other if let Some(at) = self.current => extend(&mut self.keys[at], other),
            _ => {}
        }
    }

    fn begin(&mut self, primary: &PublicKey) -> &mut PgpKey {
        let known = self.keys.iter().position(|key| key.primary.fingerprint() == primary.fingerprint());
        if known.is_none() {
            self.keys.push(PgpKey::new(primary.clone()));
        }
        let at = known.unwrap_or(self.keys.len() - 1);
        self.current = Some(at);
        &mut self.keys[at]
    }

    /// A key is revoked by itself, or by another that it has named for that.
    fn finish(mut self) -> Vec<PgpKey> {
        let is_revoked = |key: &PgpKey| {
            let revokers = self.keys.iter().filter(|other| key.can_be_revoked_by(other));
            revokers.chain([key]).any(|revoker| {
                let is_its = |it: &Signature| it.verify_key_third_party(&key.primary, &revoker.primary).is_ok();
                self.revocations.iter().any(is_its)
            })
        };
        let revoked = Vec::from_iter(self.keys.iter().map(is_revoked));
        self.keys.iter_mut().zip(revoked).for_each(|(key, is_revoked)| key.is_revoked = is_revoked);
        self.keys
    }
}

fn extend(key: &mut PgpKey, packet: Packet) {
    let subkey = match packet {
        Packet::PublicSubkey(subkey) => subkey,
        Packet::SecretSubkey(subkey) => {
            let public = subkey.public_key().clone();
            if let Some(secret) = key.secrets.last_mut() {
                secret.secret_subkeys.push(SignedSecretSubKey { key: subkey, signatures: Vec::new() });
            }
            public
        }
        Packet::UserId(user) if key.users.iter().all(|known| known.id() != user.id()) => return key.users.push(user),
        Packet::Signature(signature) => return key.signatures.push(signature),
        _ => return,
    };
    if key.subkeys.iter().all(|known| known.fingerprint() != subkey.fingerprint()) {
        key.subkeys.push(subkey);
    }
}
