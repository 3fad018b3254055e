//! Reading PEM certificates, for every kind of TLS connection.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustls::{
    RootCertStore,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, pem::PemObject},
};

pub fn provider() -> CryptoProvider {
    #[expect(deprecated, reason = "ring is the provider that builds without cmake")]
    rustls::crypto::ring::default_provider()
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

pub fn chain(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(&read(path)?).flatten().collect();
    ensure!(!chain.is_empty(), "{} holds no PEM certificate", path.display());
    Ok(chain)
}

/// Those of a `ca_cert`, a `client_ca` or an `sslrootcert`. A bundle may hold some that are too old to be read.
pub fn named_authorities(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let mut certificates = chain(path)?;
    certificates.retain(|certificate| RootCertStore::empty().add(certificate.clone()).is_ok());
    ensure!(!certificates.is_empty(), "{} holds no PEM certificate that can be read", path.display());
    Ok(certificates)
}
