//! What a reading thread has seen so far, for the case to save while it runs.

use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use crate::flows::rejects;
use crate::model::Reject;
use crate::{files::FileError, model::locked};

#[derive(Default)]
pub struct Meter {
    read: AtomicI64,
    rejected: AtomicI64,
    unsaved: Mutex<Vec<(i64, Reject)>>,
}

impl Meter {
    pub fn count_row(&self) {
        self.read.fetch_add(1, Relaxed);
    }

    pub fn reject(&self, error: &FileError) {
        let position = self.rejected.fetch_add(1, Relaxed);
        locked(&self.unsaved).push((position, rejects::of_file(error)));
    }

    pub fn read(&self) -> i64 {
        self.read.load(Relaxed)
    }

    pub fn rejected(&self) -> i64 {
        self.rejected.load(Relaxed)
    }

    /// Each with its position among all of them.
    pub fn take_rejects(&self) -> Vec<(i64, Reject)> {
        std::mem::take(&mut locked(&self.unsaved))
    }
}
