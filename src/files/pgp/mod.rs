//! PGP messages, coming and going.

mod decrypt;
mod encrypt;
mod ending;
pub mod keyring;
mod keys;
mod verify;

pub use decrypt::Decryption;
pub use encrypt::Encryption;
pub use keys::{KeyFlaw, KeyUsage, PgpKey};
