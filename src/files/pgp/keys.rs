//! PGP keys, and what each part of one may be used for. The library leaves expiry, revocation and flags to us.

use std::{fs, path::Path, time::SystemTime};

use anyhow::{Context, Result, ensure};
use pgp::{
    composed::{PublicOrSecret, SignedPublicKey, SignedPublicSubKey, SignedSecretKey},
    packet::{KeyFlags, Signature, SignatureType},
    types::{KeyDetails, KeyId, Password, SigningKey, Tag, VerifyingKey},
};

use crate::model::Time;

const ARMOUR: &str = "-----BEGIN PGP";

pub struct Key {
    pub(super) public: SignedPublicKey,
    pub(super) secret: Option<SignedSecretKey>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Use {
    Signing,
    Encrypting,
}

/// The primary key, or one of its subkeys.
pub(super) struct Part<'a> {
    pub key: &'a dyn VerifyingKey,
    pub subkey: Option<&'a SignedPublicSubKey>,
    pub is_revoked: bool,
    pub expiry: Option<Time>,
}

impl Part<'_> {
    pub fn is_current(&self, now: Time) -> bool {
        !self.is_revoked && self.expiry.is_none_or(|expiry| expiry > now)
    }
}

impl Key {
    /// Every key in a file, which may be several exports joined together.
    pub fn read(path: &Path) -> Result<Vec<Self>> {
        let bytes = fs::read(path).with_context(|| format!("cannot read the key {}", path.display()))?;
        let blocks = match str::from_utf8(&bytes) {
            Ok(text) => text.match_indices(ARMOUR).map(|(at, _)| &bytes[at..]).collect(),
            Err(_) => vec![&bytes[..]],
        };
        let (mut keys, refused) = (Vec::new(), || format!("{} holds no PGP key", path.display()));
        for block in blocks {
            for key in PublicOrSecret::from_reader_many(block).with_context(refused)?.0 {
                keys.push(match key.with_context(refused)? {
                    PublicOrSecret::Public(public) => Self { public, secret: None },
                    PublicOrSecret::Secret(secret) => Self { public: secret.to_public_key(), secret: Some(secret) },
                });
            }
        }
        ensure!(!keys.is_empty(), refused());
        Ok(keys)
    }

    pub(super) fn read_secret(path: &Path) -> Result<Vec<Self>> {
        let keys = Vec::from_iter(Self::read(path)?.into_iter().filter(|key| key.secret.is_some()));
        ensure!(!keys.is_empty(), "{} holds no secret key; make it with gpg --export-secret-keys", path.display());
        Ok(keys)
    }

    /// As GnuPG lists it.
    pub fn name(&self) -> String {
        let user = self.public.details.users.first().map(|user| String::from_utf8_lossy(user.id.id()));
        format!("{} ({})", id(&self.public.legacy_key_id()), user.unwrap_or_default())
    }

    /// When the last part that has this use ends. One that cannot be used at all ended long ago.
    pub fn expiry(&self, wanted: Use) -> Option<Time> {
        let ends = self.parts(wanted).into_iter().filter(|part| !part.is_revoked).map(|part| part.expiry);
        ends.reduce(|one, other| one.zip(other).map(|(one, other)| one.max(other))).unwrap_or(Some(Time(0)))
    }

    /// Only what the key has signed itself counts.
    pub(super) fn parts(&self, wanted: Use) -> Vec<Part<'_>> {
        let (primary, details) = (&self.public.primary_key, &self.public.details);
        let allows = |flags: KeyFlags| {
            if wanted == Use::Signing { flags.sign() } else { flags.encrypt_comms() || flags.encrypt_storage() }
        };
        let certified = details.users.iter().flat_map(|user| {
            let is_own =
                |signature: &&Signature| signature.verify_certification(primary, Tag::UserId, &user.id).is_ok();
            user.signatures
                .iter()
                .filter(|signature| signature.typ() != Some(SignatureType::CertRevocation))
                .filter(is_own)
        });
        let direct = details.direct_signatures.iter().filter(|signature| signature.verify_key(primary).is_ok());
        let Some(own) = latest(certified).or(latest(direct)) else { return Vec::new() };
        let is_revoked = details.revocation_signatures.iter().any(|signature| signature.verify_key(primary).is_ok());
        let expiry = end(primary, own);
        let mut parts =
            Vec::from_iter(allows(own.key_flags()).then_some(Part { key: primary, subkey: None, is_revoked, expiry }));
        for subkey in &self.public.public_subkeys {
            let of_type = |kind| {
                let is_own = |signature: &&Signature| signature.verify_subkey_binding(primary, &subkey.key).is_ok();
                latest(subkey.signatures.iter().filter(|signature| signature.typ() == Some(kind)).filter(is_own))
            };
            parts.extend(of_type(SignatureType::SubkeyBinding).filter(|binding| allows(binding.key_flags())).map(
                |binding| Part {
                    key: &subkey.key,
                    subkey: Some(subkey),
                    is_revoked: is_revoked || of_type(SignatureType::SubkeyRevocation).is_some(),
                    expiry: expiry.into_iter().chain(end(&subkey.key, binding)).min(),
                },
            ));
        }
        parts
    }

    /// The newest part that can be used now.
    pub(super) fn current(&self, wanted: Use, now: Time) -> Result<Part<'_>> {
        let parts = self.parts(wanted).into_iter().filter(|part| part.is_current(now));
        parts.max_by_key(|part| SystemTime::from(part.key.created_at())).with_context(|| {
            let verb = if wanted == Use::Signing { "sign" } else { "encrypt" };
            format!("the key {} has expired, has been revoked or cannot {verb}", self.name())
        })
    }

    /// A part's secret, and the first of the passphrases that opens it.
    pub(super) fn unlock(&self, part: KeyId, passwords: &[String]) -> Result<(&dyn SigningKey, Password)> {
        let secret = self.secret.as_ref().context("it is not a secret key")?;
        let subkey = secret.secret_subkeys.iter().map(|subkey| &subkey.key).find(|key| key.legacy_key_id() == part);
        let opens = |password: &Password| match subkey {
            Some(subkey) => subkey.unlock(password, |_, _| Ok(())).is_ok(),
            None => secret.primary_key.unlock(password, |_, _| Ok(())).is_ok(),
        };
        let password = passwords.iter().map(|text| text.as_str().into()).chain([Password::empty()]).find(opens);
        let password = password.with_context(|| match passwords {
            [] => format!("the key {} needs its passphrase; set password_env", self.name()),
            _ => format!("the passphrase is wrong for the key {}", self.name()),
        })?;
        Ok((subkey.map_or(&secret.primary_key as &dyn SigningKey, |subkey| subkey), password))
    }
}

pub(super) fn id(id: &KeyId) -> String {
    id.as_ref().iter().map(|byte| format!("{byte:02X}")).collect()
}

fn latest<'a>(signatures: impl Iterator<Item = &'a Signature>) -> Option<&'a Signature> {
    signatures.max_by_key(|signature| signature.created().map(SystemTime::from))
}

fn end(key: &impl KeyDetails, signature: &Signature) -> Option<Time> {
    let life = std::time::Duration::from_secs(signature.key_expiration_time()?.as_secs()?.into());
    Some(chrono::DateTime::<chrono::Utc>::from(SystemTime::from(key.created_at()) + life).into())
}
