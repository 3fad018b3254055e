//! The process's memory allocator.

use libsqlite3_sys::{SQLITE_CONFIG_MEMSTATUS, sqlite3_config};

/// It serves SQLite too. The system's allocator takes a quarter of the time of a drain.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Keeping freed memory for the default second adds a third to a drain's peak.
const PURGE_DELAY_MILLIS: std::ffi::c_long = 10;

/// To be called first, while there is one thread.
pub fn tune() {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MILLIS);
    // SQLite counts its memory under one lock, which every value that is read takes on two threads.
    // SAFETY: no other thread can be in SQLite, and this option takes one int.
    #[expect(unsafe_code)]
    unsafe {
        sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0)
    };
}
