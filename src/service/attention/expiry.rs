//! Certificates and keys that are near their end.

use std::{path::PathBuf, time::Duration};

use super::scene::Scene;
use crate::{model::*, outside::tls, service::checks::keys::KeyExpiry};

const CRITICAL_WITHIN: Duration = DAY.saturating_mul(7);

/// A client certificate that is near its end.
pub fn certificates(scene: &Scene) -> Vec<Attention> {
    let now = scene.now;
    let item = |(section, file): (String, PathBuf)| {
        // Whoever cannot read the certificate is not the one who uses it.
        let expiry = tls::expiry(&file).ok().filter(|expiry| *expiry < now + tls::CERTIFICATE_NOTICE)?;
        let message = format!("the client certificate of {section} {}", tls::expires(expiry, now));
        let remedy = "replace client_cert and client_key; the next call uses them";
        let item =
            Rule::CertificateExpiry.warning(section.trim_start_matches("visa."), message, remedy, Target::Elsewhere);
        Some(item.critical_if(expiry < now + CRITICAL_WITHIN))
    };
    tls::client_certificates(scene.config).filter_map(item).collect()
}

/// A PGP key that is near its end.
pub fn keys(scene: &Scene) -> Vec<Attention> {
    let item = |ending: KeyExpiry| {
        let remedy = match ending.flaw {
            Some(_) => {
                "get a new key from its owner, add that, and take this one out; the next file uses what is there"
            }
            None => {
                "have its owner extend it, or add its successor and then take it out; the next file uses what is there"
            }
        };
        let subject = format!("{} {}", ending.section, ending.key);
        let item = Rule::KeyExpiry.warning(subject, ending.describe(scene.now), remedy, Target::Elsewhere);
        item.critical_if(ending.at < scene.now + CRITICAL_WITHIN)
    };
    scene.service.keys.ending(scene.now).into_iter().map(item).collect()
}
