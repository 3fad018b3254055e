//! Ingestion cases, which files open. `docs/ingestion.md` is the manual.
//!
//! A listener's [`watch`] wakes the cases that wait. Everything else is done by a
//! case's [`step`], which can be cut off anywhere: up to the commit it starts again from the files, and after it
//! each move of a file can be repeated.

mod case_files;
mod case_type;
mod contents;
mod ending;
mod export;
mod fates;
mod flow;
mod inventory;
mod line;
mod listener;
mod mail;
mod manifest;
pub mod mend;
mod operate;
mod progress;
mod remainder;
mod renames;
mod retry;
mod rows;
mod run;
mod settling;
mod step;
mod taken;
mod upgrade;
mod watch;

pub use case_type::Ingestions;
pub use contents::with_file;
pub use export::export_rejects;
pub use listener::FileListener;
pub use mail::letter;
pub use rows::try_rows;

/// Runs work on files, which may be on a slow share, away from the threads that keep the node alive.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> anyhow::Result<T> {
    Ok(tokio::task::spawn_blocking(work).await?)
}
