//! What steps add to the rows of a chunk, which nothing tells beforehand. A chunk that grows too much is given up, and
//! done again in parts. The journal keeps that from repeating an effect.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use serde_json::Value;

use crate::model::JsonSize;

const MAX_WEIGHT: usize = 16 << 20;

#[derive(Debug, thiserror::Error)]
#[error("these rows have grown too large to go through the steps together")]
pub struct TooHeavy;

#[derive(Default)]
pub struct Growth {
    weight: AtomicUsize,
    is_limited: AtomicBool,
}

impl Growth {
    /// Only a chunk that can be done again in parts is limited.
    pub fn set_limited(&self, is_limited: bool) {
        self.is_limited.store(is_limited, Relaxed);
    }

    pub fn add(&self, fields: &[(String, Value)]) -> Result<(), TooHeavy> {
        if self.is_limited.load(Relaxed) {
            self.weight.fetch_add(fields.iter().map(|(_, value)| JsonSize::weight_of(value)).sum(), Relaxed);
        }
        self.check()
    }

    pub fn check(&self) -> Result<(), TooHeavy> {
        if self.is_limited.load(Relaxed) && self.weight.load(Relaxed) > MAX_WEIGHT { Err(TooHeavy) } else { Ok(()) }
    }
}
