//! PGP messages, coming and going.

mod decrypt;
mod encrypt;
mod keys;

pub use decrypt::Decryption;
pub use encrypt::Encryption;
pub use keys::{Key, Use};
