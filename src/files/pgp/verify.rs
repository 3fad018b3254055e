//! Who has signed a message, and whether that signature counts.

use anyhow::{Result, anyhow, bail, ensure};
use pgp::{
    composed::Message,
    crypto::hash::HashAlgorithm,
    packet::{Signature, SubpacketData},
    types::VerifyingKey,
};

use super::keys::{KeyFlaw, KeyUsage, PgpKey, id, signature_end, unsupported};
use crate::model::Time;

/// The message has been read to its end. One good signature is enough.
pub(super) fn signer(plain: &Message, signers: &[PgpKey], now: Time) -> Result<String> {
    let Message::Signed { reader, .. } = plain else {
        ensure!(signers.is_empty(), "it is not signed, and `signed_by` asks for a signature");
        return Ok("not signed".into());
    };
    if signers.is_empty() {
        return Ok("with a signature that is not checked".into());
    }
    let mut refusal = None;
    let mut strangers = Vec::new();
    for at in 0..reader.num_signatures()? {
        let Some(signature) = reader.signature(at)? else { continue };
        strangers.extend(signature.issuer_key_id().into_iter().map(id));
        for (key, packet) in signers.iter().flat_map(|key| key.packets().map(move |packet| (key, packet))) {
            let fits = plain.verify_nested_explicit(at, packet).is_ok();
            if fits || names(signature, packet) {
                match judge(signature, key, packet, fits, now) {
                    Ok(()) => return Ok(format!("signed by {}", key.name())),
                    Err(error) => refusal = Some(error),
                }
            }
        }
    }
    let stranger = || anyhow!("it is signed by the key {}, which is not in `signed_by`", strangers.join(" and "));
    Err(refusal.unwrap_or_else(stranger))
}

fn names(signature: &Signature, packet: &dyn VerifyingKey) -> bool {
    signature.issuer_key_id().contains(&&packet.legacy_key_id())
        || signature.issuer_fingerprint().contains(&&packet.fingerprint())
}

fn judge(signature: &Signature, key: &PgpKey, packet: &dyn VerifyingKey, fits: bool, now: Time) -> Result<()> {
    let name = key.name();
    let flawed = |flaw: KeyFlaw| anyhow!("it is signed by the key {name}, which {flaw}");
    unsupported(packet).map_or(Ok(()), |flaw| Err(flawed(flaw)))?;
    let mut parts = key.parts(KeyUsage::Signing).map_err(flawed)?.into_iter();
    let part = parts.find(|part| part.key.fingerprint() == packet.fingerprint());
    let part = part.ok_or_else(|| anyhow!("it is signed by a part of the key {name} that may not sign"))?;
    part.flaw.map_or(Ok(()), |flaw| Err(flawed(flaw)))?;
    // RFC 9580, 9.5.
    if let Some(weak @ (HashAlgorithm::Md5 | HashAlgorithm::Sha1 | HashAlgorithm::Ripemd160)) = signature.hash_alg() {
        bail!("its signature uses {weak}, which can be forged; have it signed with SHA256");
    }
    ensure!(!has_unknown_condition(signature), "its signature has a critical condition that batchq does not know");
    ensure!(fits, "it has been altered: the signature of {name} does not fit it");
    if let Some(expiry) = part.expiry.filter(|expiry| *expiry <= now) {
        let date = expiry.utc().date_naive();
        bail!("it is signed by the key {name}, which expired on {date}; ask for its new version");
    }
    if let Some(expiry) = signature_end(signature).filter(|expiry| *expiry <= now) {
        bail!("its signature expired on {}; have it signed again", expiry.utc().date_naive());
    }
    let is_in_order = signature.created().is_some_and(|made| made.as_secs() >= packet.created_at().as_secs());
    ensure!(is_in_order, "its signature is older than the key {name}");
    Ok(())
}

/// RFC 9580, 5.2.3.7 and 5.2.3.24.
fn has_unknown_condition(signature: &Signature) -> bool {
    let mut subpackets = signature.config().into_iter().flat_map(|config| config.hashed_subpackets());
    subpackets.any(|it| it.is_critical && matches!(it.data, SubpacketData::Notation(_) | SubpacketData::Other(..)))
}
