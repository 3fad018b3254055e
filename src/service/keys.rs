//! When the PGP keys that the configuration names run out.

use std::path::PathBuf;

use crate::{
    config::{Config, Own, TargetKind},
    files::{
        Watched,
        pgp::{Key, Use},
    },
    model::{Time, storable},
    outside::tls,
};

/// The name and the end of each of a file's keys that has one.
type Ends = Vec<(String, Time)>;

/// Each file with its section.
pub struct Keys(Vec<(String, Watched<Ends>)>);

pub struct Ending {
    pub section: String,
    pub key: String,
    pub at: Time,
}

impl Keys {
    pub fn new(config: &Config) -> Self {
        let watch = |(section, file, wanted): (_, PathBuf, _)| {
            // Whoever cannot read a key is not the one who uses it.
            let keys = Watched::new(vec![file.clone()], move || {
                let keys = Key::read(&file).unwrap_or_default();
                Ok(keys.iter().filter_map(|key| Some((storable(&key.name()), key.expiry(wanted)?))).collect())
            });
            (section, keys)
        };
        Self(files(config).into_iter().map(watch).collect())
    }

    /// Those that end soon, or have ended.
    pub fn ending(&self, now: Time) -> Vec<Ending> {
        let all = self.0.iter().flat_map(|(section, keys)| {
            keys.get().unwrap_or_default().to_vec().into_iter().map(|(key, at)| Ending {
                section: section.clone(),
                key,
                at,
            })
        });
        all.filter(|ending| ending.at < now + tls::CERTIFICATE_NOTICE).collect()
    }
}

/// Each file of keys, with its section and what its keys are for.
fn files(config: &Config) -> Vec<(String, PathBuf, Use)> {
    let mut all = Vec::new();
    let mut add = |section: String, [encrypting, signing]: [&[PathBuf]; 2]| {
        for (files, wanted) in [(encrypting, Use::Encrypting), (signing, Use::Signing)] {
            all.extend(config.paths(files).into_iter().map(|file| (section.clone(), file, wanted)));
        }
    };
    for (name, listener) in &config.listeners {
        let Own::Folder(folder) = &listener.own else { continue };
        folder.decrypt.iter().for_each(|own| add(format!("listeners.{name}"), [&own.key_file, &own.signed_by]));
    }
    for (name, target) in config.flows.iter().flat_map(|(name, flow)| flow.to.iter().map(move |to| (name, to))) {
        let TargetKind::File(file) = &target.kind else { continue };
        file.encrypt.iter().for_each(|own| add(format!("flows.{name}"), [&own.to, own.sign_with.as_slice()]));
    }
    all
}

impl Ending {
    pub fn describe(&self, now: Time) -> String {
        let end = if self.at == Time(0) {
            "has been revoked, or is not for this use".into()
        } else {
            tls::expires(self.at, now)
        };
        format!("the PGP key {} of {} {end}", self.key, self.section)
    }
}
