//! Making a PGP message that any version of GnuPG opens.

use std::{
    io::{BufReader, BufWriter, Write},
    path::PathBuf,
};

use anyhow::Result;
use pgp::{
    composed::{ArmorOptions, MessageBuilder},
    crypto::sym::SymmetricKeyAlgorithm,
    types::CompressionAlgorithm,
};

use super::{
    keyring,
    keys::{KeyUsage, PgpKey},
};
use crate::{files::Spool, model::Time};

pub struct Encryption {
    to: Vec<PgpKey>,
    signers: Vec<PgpKey>,
    passwords: Vec<String>,
}

impl Encryption {
    pub fn new(to: &[PathBuf], sign_with: &[PathBuf], passwords: Vec<String>) -> Result<Self> {
        Ok(Self { to: keyring::read(to)?, signers: keyring::read_secret(sign_with)?, passwords })
    }

    pub fn seal(&self, plain: Spool, is_armoured: bool, now: Time) -> Result<Spool> {
        let mut random = rand::thread_rng();
        let mut sealed = Spool::new()?;
        let mut message =
            MessageBuilder::from_reader("", BufReader::new(plain)).seipd_v1(&mut random, SymmetricKeyAlgorithm::AES256);
        message.compression(CompressionAlgorithm::ZLIB);
        for key in &self.to {
            match key.current(KeyUsage::Encrypting, now)?.subkey {
                Some(subkey) => message.encrypt_to_key(&mut random, subkey)?,
                None => message.encrypt_to_key(&mut random, &key.primary)?,
            };
        }
        for key in &self.signers {
            let (secret, password) =
                key.unlock(key.current(KeyUsage::Signing, now)?.key.legacy_key_id(), &self.passwords)?;
            message.sign(secret, password, secret.hash_alg());
        }
        let mut out = BufWriter::new(&mut sealed);
        match is_armoured {
            true => message.to_armored_writer(random, ArmorOptions::default(), &mut out)?,
            false => message.to_writer(random, &mut out)?,
        }
        out.flush()?;
        drop(out);
        Ok(sealed.rewound())
    }
}
