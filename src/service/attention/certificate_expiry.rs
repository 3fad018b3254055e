//! A Visa connection's client certificate that is near its end.

use anyhow::Result;

use super::scene::Scene;
use crate::{
    model::*,
    visa::{self, Connection},
};

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let now = scene.now;
    let item = |connection: Connection| {
        // Whoever cannot read the certificate is not the one who uses it.
        let expiry =
            visa::certificate_expiry(&connection).ok()?.filter(|expiry| *expiry < now + visa::CERTIFICATE_NOTICE)?;
        let message = format!("the client certificate of visa.{} {}", connection.name, visa::expires(expiry, now));
        let remedy = "replace client_cert and client_key; the next read uses them";
        let item = Rule::CertificateExpiry.warning(&connection.name, message, remedy, Target::Elsewhere);
        Some(item.critical_if(expiry < now + DAY * 7))
    };
    Ok(Connection::all(scene.config).filter_map(item).collect())
}
