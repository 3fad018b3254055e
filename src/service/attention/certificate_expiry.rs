//! A Visa connection's client certificate that is near its end.

use std::time::Duration;

use anyhow::Result;

use super::scene::Scene;
use crate::{
    model::*,
    visa::{self, Connection},
};

pub const NOTICE: Duration = DAY.saturating_mul(30);

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let now = scene.now;
    let item = |connection: Connection| {
        // Whoever cannot read the certificate is not the one who uses it.
        let expiry = visa::certificate_expiry(&connection).ok()?.filter(|expiry| *expiry < now + NOTICE)?;
        let message = format!("the client certificate of visa.{} {}", connection.name, expires(expiry, now));
        let remedy = "replace client_cert and client_key; the next read uses them";
        let item = Rule::CertificateExpiry.warning(&connection.name, message, remedy, Target::Elsewhere);
        Some(item.critical_if(expiry < now + DAY * 7))
    };
    Ok(Connection::all(scene.config).filter_map(item).collect())
}

pub fn expires(expiry: Time, now: Time) -> String {
    let date = expiry.utc().format("%Y-%m-%d");
    if expiry <= now {
        format!("expired on {date}")
    } else {
        format!("expires in {}, on {date}", counted(expiry.since(now).as_secs() as i64 / 86_400, "day"))
    }
}
