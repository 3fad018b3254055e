//! When the PGP keys that the configuration names run out.

use std::path::PathBuf;

use crate::{
    config::{Config, SourceConfig, TargetKind},
    files::{
        Watched,
        pgp::{KeyFlaw, KeyUsage, PgpKey, keyring},
    },
    model::{Time, storable},
    outside::tls,
};

/// For each list of key files, those of its keys that end.
pub struct Keys(Vec<Watched<Vec<KeyExpiry>>>);

#[derive(Clone)]
pub struct KeyExpiry {
    pub section: String,
    pub key: String,
    /// Long ago, for one that has a flaw.
    pub at: Time,
    pub flaw: Option<KeyFlaw>,
}

impl Keys {
    pub fn new(config: &Config) -> Self {
        let watch = |(section, files, wanted): (String, Vec<PathBuf>, _)| {
            Watched::new(files.clone(), move || {
                // Whoever cannot read a key is not the one who uses it.
                let keys = keyring::read(&files).unwrap_or_default();
                Ok(keys.iter().filter_map(|key| KeyExpiry::of(&section, key, wanted)).collect())
            })
        };
        Self(files(config).into_iter().map(watch).collect())
    }

    /// Those that end soon, or have ended.
    pub fn ending(&self, now: Time) -> Vec<KeyExpiry> {
        let all = self.0.iter().flat_map(|endings| endings.get().unwrap_or_default().to_vec());
        all.filter(|ending| ending.at < now + tls::CERTIFICATE_NOTICE).collect()
    }
}

/// Each list of key files, with its section and what its keys are for.
fn files(config: &Config) -> Vec<(String, Vec<PathBuf>, KeyUsage)> {
    let mut all = Vec::new();
    let mut add = |section: String, [encrypting, signing]: [&[PathBuf]; 2]| {
        for (files, wanted) in [(encrypting, KeyUsage::Encrypting), (signing, KeyUsage::Signing)] {
            all.push((section.clone(), config.paths(files), wanted));
        }
    };
    for (name, listener) in &config.listeners {
        let SourceConfig::Folder(folder) = &listener.own else { continue };
        folder.decrypt.iter().for_each(|own| add(format!("listeners.{name}"), [&own.key_file, &own.signed_by]));
    }
    for (name, target) in config.flows.iter().flat_map(|(name, flow)| flow.to.iter().map(move |to| (name, to))) {
        let TargetKind::File(file) = &target.kind else { continue };
        file.encrypt.iter().for_each(|own| add(format!("flows.{name}"), [&own.to, own.sign_with.as_slice()]));
    }
    all
}

impl KeyExpiry {
    fn of(section: &str, key: &PgpKey, wanted: KeyUsage) -> Option<Self> {
        let expiry = key.expiry(wanted);
        let at = expiry.clone().unwrap_or(Some(Time(0)))?;
        Some(Self { section: section.into(), key: storable(&key.name()), at, flaw: expiry.err() })
    }

    pub fn describe(&self, now: Time) -> String {
        let end = self.flaw.as_ref().map_or_else(|| tls::expires(self.at, now), KeyFlaw::to_string);
        format!("the PGP key {} of {} {end}", self.key, self.section)
    }
}
