//! A client certificate that is near its end.

use std::path::PathBuf;

use anyhow::Result;

use super::scene::Scene;
use crate::{model::*, outside::tls};

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let now = scene.now;
    let item = |(section, file): (String, PathBuf)| {
        // Whoever cannot read the certificate is not the one who uses it.
        let expiry = tls::expiry(&file).ok().filter(|expiry| *expiry < now + tls::CERTIFICATE_NOTICE)?;
        let message = format!("the client certificate of {section} {}", tls::expires(expiry, now));
        let remedy = "replace client_cert and client_key; the next call uses them";
        let item =
            Rule::CertificateExpiry.warning(section.trim_start_matches("visa."), message, remedy, Target::Elsewhere);
        Some(item.critical_if(expiry < now + DAY * 7))
    };
    Ok(tls::client_certificates(scene.config).filter_map(item).collect())
}
