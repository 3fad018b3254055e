//! What one evaluation may cost, and why one fails.

use tokio::runtime::{Handle, RuntimeFlavor};

const MAX_STEPS: usize = 2_000_000;
const MAX_BYTES: usize = 64 << 20;
/// Nearly every evaluation ends within these.
const QUICK_STEPS: usize = 20_000;
const BYTES_PER_STEP: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NoCalendar(String),
    #[error("it takes over the limit of 2 million steps; a loop within a loop multiplies their lengths")]
    OutOfSteps,
    #[error("it needs over the limit of 64 MiB")]
    OutOfMemory,
}

impl From<String> for Fault {
    fn from(why: String) -> Self {
        Self::Invalid(why)
    }
}

impl From<&str> for Fault {
    fn from(why: &str) -> Self {
        Self::Invalid(why.into())
    }
}

pub type Result<T> = std::result::Result<T, Fault>;

pub struct Budget {
    steps: usize,
    bytes: usize,
}

impl Budget {
    pub fn step(&mut self, steps: usize) -> Result<()> {
        let Some(left) = self.steps.checked_sub(steps) else { return Err(Fault::OutOfSteps) };
        self.steps = left;
        Ok(())
    }

    pub fn read(&mut self, text: &str) -> Result<()> {
        self.step(text.len() / BYTES_PER_STEP)
    }

    pub fn allocate(&mut self, bytes: usize) -> Result<()> {
        let Some(left) = self.bytes.checked_sub(bytes) else { return Err(Fault::OutOfMemory) };
        self.bytes = left;
        self.step(bytes / BYTES_PER_STEP)
    }
}

/// A long evaluation starts again once its thread's other tasks have been handed on, so that a batch of them holds up
/// no heartbeat.
pub fn within<T>(evaluate: impl Fn(Budget) -> Result<T>) -> Result<T> {
    let with = |steps| evaluate(Budget { steps, bytes: MAX_BYTES });
    let has_workers = || Handle::try_current().is_ok_and(|own| own.runtime_flavor() == RuntimeFlavor::MultiThread);
    match with(QUICK_STEPS) {
        Err(Fault::OutOfSteps) if has_workers() => tokio::task::block_in_place(|| with(MAX_STEPS)),
        Err(Fault::OutOfSteps) => with(MAX_STEPS),
        done => done,
    }
}
