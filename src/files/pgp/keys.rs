//! A PGP key, and what each part of it may be used for. The library leaves expiry, revocation and flags to us.

use anyhow::{Context, Result, anyhow};
use pgp::{
    composed::SignedSecretKey,
    crypto::{ecc_curve::ECCCurve, hash::HashAlgorithm},
    packet::{KeyFlags, PublicKey, PublicSubkey, Signature, SignatureType, UserId},
    types::{ExpirationDuration, KeyDetails, KeyId, Password, PublicParams, SigningKey, Tag, Timestamp, VerifyingKey},
};

use crate::model::Time;

pub struct PgpKey {
    pub(super) primary: PublicKey,
    pub(super) users: Vec<UserId>,
    pub(super) subkeys: Vec<PublicSubkey>,
    /// Each counts for whatever it verifies against, wherever it stood.
    pub(super) signatures: Vec<Signature>,
    /// One for each secret export.
    pub(super) secrets: Vec<SignedSecretKey>,
    pub(super) is_revoked: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum KeyUsage {
    #[strum(to_string = "sign")]
    Signing,
    #[strum(to_string = "encrypt")]
    Encrypting,
}

/// Why a key, or a part of one, is never used. It continues a sentence about the key.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum KeyFlaw {
    #[error("has been revoked")]
    Revoked,
    #[error("uses {0}, an algorithm that batchq does not support; use an RSA, Curve25519 or NIST key")]
    Unsupported(String),
    #[error("has a signing subkey without a valid back-signature; its owner must cross-certify it")]
    NoBackSignature,
    #[error("has no valid part that may {0}")]
    NotFor(KeyUsage),
}

/// The primary key, or one of its subkeys.
pub(super) struct KeyPart<'a> {
    pub key: &'a dyn VerifyingKey,
    pub subkey: Option<&'a PublicSubkey>,
    pub flaw: Option<KeyFlaw>,
    pub expiry: Option<Time>,
}

impl PgpKey {
    pub(super) fn new(primary: PublicKey) -> Self {
        Self {
            primary,
            users: Vec::new(),
            subkeys: Vec::new(),
            signatures: Vec::new(),
            secrets: Vec::new(),
            is_revoked: false,
        }
    }

    /// As GnuPG lists it.
    pub fn name(&self) -> String {
        let user = self.users.first().map(|user| String::from_utf8_lossy(user.id()));
        format!("{} ({})", id(&self.primary.legacy_key_id()), user.unwrap_or_default())
    }

    pub(super) fn refusal(&self, flaw: &KeyFlaw) -> anyhow::Error {
        anyhow!("the key {} {flaw}", self.name())
    }

    /// The primary key and the subkeys, whatever they are worth.
    pub(super) fn packets(&self) -> impl Iterator<Item = &dyn VerifyingKey> {
        self.subkeys.iter().map(|subkey| subkey as &dyn VerifyingKey).chain([&self.primary as &dyn VerifyingKey])
    }

    /// When the last part that has this use ends.
    pub fn expiry(&self, wanted: KeyUsage) -> Result<Option<Time>, KeyFlaw> {
        let ends = self.sound_parts(wanted)?.into_iter().map(|part| part.expiry);
        Ok(ends.reduce(|one, other| one.zip(other).map(|(one, other)| one.max(other))).flatten())
    }

    /// The newest part that can be used now.
    pub(super) fn current(&self, wanted: KeyUsage, now: Time) -> Result<KeyPart<'_>> {
        let parts = self.sound_parts(wanted).map_err(|flaw| self.refusal(&flaw))?;
        let current = parts.into_iter().rfind(|part| part.expiry.is_none_or(|expiry| expiry > now));
        current.with_context(|| format!("the key {} has expired", self.name()))
    }

    /// The part that another's program takes: the newest that is not revoked.
    pub(super) fn newest(&self, wanted: KeyUsage) -> Result<Option<KeyPart<'_>>, KeyFlaw> {
        let newest = self.parts(wanted)?.into_iter().rfind(|part| part.flaw != Some(KeyFlaw::Revoked));
        newest.map(|part| part.flaw.clone().map_or(Ok(part), Err)).transpose()
    }

    /// At least one.
    fn sound_parts(&self, wanted: KeyUsage) -> Result<Vec<KeyPart<'_>>, KeyFlaw> {
        let (sound, mut flawed): (Vec<_>, Vec<_>) =
            self.parts(wanted)?.into_iter().partition(|part| part.flaw.is_none());
        match flawed.pop().and_then(|part| part.flaw) {
            Some(flaw) if sound.is_empty() => Err(flaw),
            _ => Ok(sound),
        }
    }

    /// At least one, and the oldest first. Only what the key has signed itself counts.
    pub(super) fn parts(&self, wanted: KeyUsage) -> Result<Vec<KeyPart<'_>>, KeyFlaw> {
        unsupported(&self.primary).map_or(Ok(()), Err)?;
        let allows = |flags: KeyFlags| match wanted {
            KeyUsage::Signing => flags.sign(),
            KeyUsage::Encrypting => flags.encrypt_comms() || flags.encrypt_storage(),
        };
        let flaw = self.is_revoked.then_some(KeyFlaw::Revoked);
        let own = self.self_signature().ok_or(flaw.clone().unwrap_or(KeyFlaw::NotFor(wanted)))?;
        let primary = KeyPart { key: &self.primary, subkey: None, flaw, expiry: end(&self.primary, own) };
        let mut parts = Vec::new();
        for subkey in &self.subkeys {
            let about =
                |kind| self.of_type(kind).filter(move |it| it.verify_subkey_binding(&self.primary, subkey).is_ok());
            let binding = latest(about(SignatureType::SubkeyBinding));
            let Some(binding) = binding.filter(|binding| allows(binding.key_flags())) else { continue };
            let revoked = about(SignatureType::SubkeyRevocation).next().map(|_| KeyFlaw::Revoked);
            // Without it, anyone could claim another's signing key as a subkey (RFC 9580, 5.2.1.8).
            let back = binding.embedded_signature().filter(|back| back.hash_alg() != Some(HashAlgorithm::Md5));
            let is_unclaimed = wanted == KeyUsage::Signing
                && back.is_none_or(|back| back.verify_primary_key_binding(subkey, &self.primary).is_err());
            let flaw = primary.flaw.clone().or(revoked).or(unsupported(subkey));
            parts.push(KeyPart {
                key: subkey,
                subkey: Some(subkey),
                flaw: flaw.or(is_unclaimed.then_some(KeyFlaw::NoBackSignature)),
                expiry: primary.expiry.into_iter().chain(end(subkey, binding)).min(),
            });
        }
        parts.splice(..0, allows(own.key_flags()).then_some(primary));
        parts.sort_by_key(|part| part.key.created_at().as_secs());
        if parts.is_empty() { Err(KeyFlaw::NotFor(wanted)) } else { Ok(parts) }
    }

    /// The one that gives the primary key its uses and its end.
    fn self_signature(&self) -> Option<&Signature> {
        let of_users = self.users.iter().filter_map(|user| {
            let certifications = self.signatures.iter().filter(|signature| signature.is_certification());
            let own = certifications.filter(|it| it.verify_certification(&self.primary, Tag::UserId, user).is_ok());
            latest(own).filter(|signature| signature.typ() != Some(SignatureType::CertRevocation))
        });
        latest(of_users).or_else(|| latest(self.direct_signatures()))
    }

    fn direct_signatures(&self) -> impl Iterator<Item = &Signature> {
        self.of_type(SignatureType::Key).filter(|signature| signature.verify_key(&self.primary).is_ok())
    }

    fn of_type(&self, kind: SignatureType) -> impl Iterator<Item = &Signature> {
        self.signatures.iter().filter(move |signature| signature.typ() == Some(kind))
    }

    pub(super) fn can_be_revoked_by(&self, other: &Self) -> bool {
        let mut named = self.direct_signatures().filter_map(Signature::revocation_key);
        named.any(|named| named.fingerprint[..] == *other.primary.fingerprint().as_bytes())
    }

    /// A part's secret, and the first of the passphrases that opens it.
    pub(super) fn unlock(&self, part: KeyId, passwords: &[String]) -> Result<(&dyn SigningKey, Password)> {
        let passphrases = || passwords.iter().map(|text| Password::from(text.as_str())).chain([Password::empty()]);
        let mut is_there = false;
        for secret in &self.secrets {
            let subkey = secret.secret_subkeys.iter().map(|subkey| &subkey.key).find(|key| key.legacy_key_id() == part);
            if subkey.is_none() && self.primary.legacy_key_id() != part {
                continue;
            }
            is_there = true;
            let opens = |password: &Password| match subkey {
                Some(subkey) => subkey.unlock(password, |_, _| Ok(())).is_ok(),
                None => secret.primary_key.unlock(password, |_, _| Ok(())).is_ok(),
            };
            if let Some(password) = passphrases().find(opens) {
                return Ok((subkey.map_or(&secret.primary_key as &dyn SigningKey, |subkey| subkey), password));
            }
        }
        Err(match passwords {
            _ if !is_there => anyhow!("the key {} lacks the secret of its subkey {}", self.name(), id(&part)),
            [] => anyhow!("the key {} needs its passphrase; set password_env", self.name()),
            _ => anyhow!("the passphrase is wrong for the key {}", self.name()),
        })
    }
}

/// The library reads such keys, and fails only when one is used.
pub(super) fn unsupported(key: &(impl KeyDetails + ?Sized)) -> Option<KeyFlaw> {
    use ECCCurve::{Curve25519Legacy, P256, P384, P521};
    let name = match key.public_params() {
        PublicParams::Elgamal(_) => "ElGamal".into(),
        PublicParams::ECDSA(own) if !own.is_supported() => own.curve().name().into(),
        PublicParams::ECDH(own) if !matches!(own.curve(), Curve25519Legacy | P256 | P384 | P521) => {
            own.curve().name().into()
        }
        PublicParams::EdDSALegacy(own) if own.curve() != ECCCurve::Ed25519Legacy => "EdDSA on another curve".into(),
        PublicParams::Unknown { .. } => format!("number {}", u8::from(key.algorithm())),
        _ => return None,
    };
    Some(KeyFlaw::Unsupported(name))
}

pub(super) fn id(id: &KeyId) -> String {
    id.as_ref().iter().map(|byte| format!("{byte:02X}")).collect()
}

/// Like GnuPG, it takes a key's signatures of itself with SHA-1, which most older keys have, and none with MD5.
fn latest<'a>(signatures: impl Iterator<Item = &'a Signature>) -> Option<&'a Signature> {
    let is_revocation = |signature: &Signature| signature.typ() == Some(SignatureType::CertRevocation);
    let sound = signatures.filter(|it| is_revocation(it) || it.hash_alg() != Some(HashAlgorithm::Md5));
    sound.max_by_key(|signature| (signature.created().map(Timestamp::as_secs), is_revocation(signature)))
}

/// A key ends when its signature says so, or with that signature.
fn end(key: &impl KeyDetails, signature: &Signature) -> Option<Time> {
    after(key.created_at(), signature.key_expiration_time()).into_iter().chain(signature_end(signature)).min()
}

pub(super) fn signature_end(signature: &Signature) -> Option<Time> {
    after(signature.created()?, signature.signature_expiration_time())
}

fn after(start: Timestamp, life: Option<ExpirationDuration>) -> Option<Time> {
    Some(Time((i64::from(start.as_secs()) + i64::from(life?.as_secs()?)) * 1000))
}
