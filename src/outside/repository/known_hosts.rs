//! What an OpenSSH `known_hosts` file says of one server. The library's own look-up knows no markers and no patterns.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use hmac::{Hmac, KeyInit, Mac};
use regex::Regex;
use russh::keys::{
    Algorithm, HashAlg, PublicKey,
    ssh_key::known_hosts::{Entry, HostPatterns, Marker},
};
use sha1::Sha1;

pub(super) struct HostKeys {
    host: String,
    file: PathBuf,
    known: Vec<PublicKey>,
    revoked: Vec<PublicKey>,
}

impl HostKeys {
    pub fn read(file: &Path, host: &str, port: u16) -> Result<Self> {
        let bytes = match std::fs::read(file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            other => other.with_context(|| format!("cannot read {}", file.display()))?,
        };
        // Like OpenSSH, it passes over a line that it does not understand.
        let text = String::from_utf8_lossy(&bytes);
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        let entries = Vec::from_iter(lines.filter_map(|line| line.parse::<Entry>().ok()));
        let keys = |marker: Option<&Marker>, name: &str| {
            let own = entries.iter().filter(|entry| entry.marker() == marker && matches(entry.host_patterns(), name));
            Vec::from_iter(own.map(|entry| entry.public_key().clone()))
        };
        let bare = host.to_lowercase();
        let with_port = if port == 22 { bare.clone() } else { format!("[{bare}]:{port}") };
        let known = Some(keys(None, &with_port)).filter(|known| !known.is_empty()).unwrap_or_else(|| keys(None, &bare));
        let revoked = [with_port, bare].map(|name| keys(Some(&Marker::Revoked), &name)).concat();
        Ok(Self { host: host.into(), file: file.into(), known, revoked })
    }

    /// Whether a key of this kind would be accepted.
    pub fn has(&self, kind: &Algorithm) -> bool {
        let mut kinds = self.known.iter().filter(|key| !is_among(key, &self.revoked)).map(PublicKey::algorithm);
        kinds.any(|own| own == *kind || (own.is_rsa() && kind.clone().is_rsa()))
    }

    pub fn check(&self, key: &PublicKey) -> Result<()> {
        let host = &self.host;
        let file = self.file.display();
        let print = key.fingerprint(HashAlg::Sha256);
        ensure!(
            !is_among(key, &self.revoked),
            "the host key of {host}, {print}, is marked as revoked in {file}; the server's owner must replace it"
        );
        ensure!(
            !self.known.is_empty(),
            "the host key of {host}, {print}, is not in {file}; confirm it with the server's owner, and add it"
        );
        ensure!(
            is_among(key, &self.known),
            "the host key of {host} has changed to {print}; confirm that with the server's owner, and then mend {file}"
        );
        Ok(())
    }
}

fn is_among(key: &PublicKey, keys: &[PublicKey]) -> bool {
    keys.iter().any(|other| other.key_data() == key.key_data())
}

fn matches(hosts: &HostPatterns, name: &str) -> bool {
    match hosts {
        HostPatterns::HashedName { salt, hash } => {
            Hmac::<Sha1>::new_from_slice(salt).is_ok_and(|mac| mac.chain_update(name).verify_slice(hash).is_ok())
        }
        HostPatterns::Patterns(patterns) => {
            let mut negated = patterns.iter().filter_map(|pattern| pattern.strip_prefix('!'));
            patterns.iter().any(|pattern| fits(pattern, name)) && !negated.any(|pattern| fits(pattern, name))
        }
    }
}

/// Only `*` and `?` are special.
fn fits(pattern: &str, name: &str) -> bool {
    if !pattern.contains(['*', '?']) {
        return pattern.eq_ignore_ascii_case(name);
    }
    let pattern = regex::escape(&pattern.to_lowercase()).replace(r"\*", ".*").replace(r"\?", ".");
    Regex::new(&format!("^{pattern}$")).is_ok_and(|pattern| pattern.is_match(name))
}
