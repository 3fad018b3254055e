//! Which call meets which fault.

use fastrand::Rng;
use serde::Deserialize;

use super::options::{FaultKind, SimOptions};

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SimOperation {
    Read,
    Mark,
}

pub struct SimCall<'a> {
    pub operation: SimOperation,
    pub queue: Option<&'a str>,
    pub page: Option<usize>,
}

/// A fault that waits for calls that match all of its conditions.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Armed {
    kind: FaultKind,
    operation: Option<SimOperation>,
    queue: Option<String>,
    page: Option<usize>,
    /// How many matching calls pass first.
    #[serde(default)]
    skip: u32,
    /// How many calls it hits. Without this, all of them.
    times: Option<u32>,
}

impl Armed {
    fn hits(&mut self, call: &SimCall) -> bool {
        let matches = self.operation.is_none_or(|operation| operation == call.operation)
            && self.queue.as_deref().is_none_or(|queue| Some(queue) == call.queue)
            && self.page.is_none_or(|page| Some(page) == call.page);
        if !matches || self.times == Some(0) {
            return false;
        }
        if self.skip > 0 {
            self.skip -= 1;
            return false;
        }
        self.times = self.times.map(|times| times - 1);
        true
    }
}

pub struct Faults {
    armed: Vec<Armed>,
    random: Vec<FaultKind>,
    share: f64,
    rng: Rng,
}

impl Faults {
    pub fn new(options: &SimOptions) -> Self {
        let rng = Rng::with_seed(options.seed);
        Self { armed: Vec::new(), random: options.faults.clone(), share: options.fault_share, rng }
    }

    pub fn arm(&mut self, fault: Armed) {
        self.armed.push(fault);
    }

    pub fn end(&mut self) {
        self.armed.clear();
        self.random.clear();
    }

    pub fn next(&mut self, call: &SimCall) -> Option<FaultKind> {
        let armed = self.armed.iter_mut().find_map(|fault| fault.hits(call).then_some(fault.kind));
        armed.or_else(|| self.rng.choice(&self.random).copied().filter(|_| self.rng.f64() < self.share))
    }
}
