//! A listener's `decrypt`, and a file destination's `encrypt`.

use std::path::PathBuf;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Config, Secret,
    lists::{Texts, one_or_more},
};
use crate::files::pgp::{Decryption, Encryption};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct DecryptConfig {
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(with = "Texts")]
    pub key_file: Vec<PathBuf>,
    /// Each is tried on each key.
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(with = "Texts")]
    password_env: Vec<String>,
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(with = "Texts")]
    password_file: Vec<PathBuf>,
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(with = "Texts")]
    pub signed_by: Vec<PathBuf>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EncryptConfig {
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(with = "Texts")]
    pub to: Vec<PathBuf>,
    pub sign_with: Option<PathBuf>,
    password_env: Option<String>,
    password_file: Option<PathBuf>,
}

/// The keys are read at each use, so a new one needs no reload.
impl Config {
    pub fn decryption(&self, own: &DecryptConfig) -> Result<Decryption> {
        let passwords = self.passphrases(&own.password_env, &own.password_file)?;
        Decryption::new(&self.paths(&own.key_file), passwords, &self.paths(&own.signed_by))
    }

    pub fn encryption(&self, own: &EncryptConfig) -> Result<Encryption> {
        let passwords = self.passphrases(own.password_env.as_slice(), own.password_file.as_slice())?;
        Encryption::new(&self.paths(&own.to), &self.paths(own.sign_with.as_slice()), passwords)
    }

    pub fn paths(&self, files: &[PathBuf]) -> Vec<PathBuf> {
        files.iter().map(|file| self.path(file)).collect()
    }

    fn passphrases(&self, variables: &[String], files: &[PathBuf]) -> Result<Vec<String>> {
        let secrets = variables.iter().cloned().map(Secret::Variable).chain(files.iter().cloned().map(Secret::File));
        secrets.map(|secret| secret.read(&self.folder)).collect()
    }
}
