//! Locking a mutex without a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A task that has panicked must not take down all who share a mutex with it.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
