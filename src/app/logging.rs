//! Logs go to a file for each day, in a folder of their own, because the appender deletes by prefix.

use std::{io, path::Path};

use nix::sys::stat::{Mode, umask};
use tracing::{Level, Metadata, level_filters::LevelFilter};
use tracing_appender::{
    non_blocking::{NonBlockingBuilder, WorkerGuard},
    rolling::{Builder, Rotation},
};
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::{
    cli,
    engine::cluster::log,
    model::{LogLevel, mask_cards, storable},
};

const DAYS_KEPT: usize = 14;

/// Lines are written until the guard is dropped. Without a folder that can be written, the work goes on unlogged.
pub fn start(folder: &Path, also_stderr: bool) -> Option<WorkerGuard> {
    // The appender takes no permissions, so this is what keeps its files from other users.
    umask(umask(Mode::S_IRWXO) | Mode::S_IRWXO);
    let appender = Builder::new()
        .rotation(Rotation::DAILY)
        .filename_prefix("batchq")
        .filename_suffix("log")
        .max_log_files(DAYS_KEPT);
    let appender =
        std::fs::create_dir_all(folder).map_err(anyhow::Error::from).and_then(|()| Ok(appender.build(folder)?));
    let appender = appender.inspect_err(|error| {
        cli::report(&format!("batchq: no log is kept in {}: {error}; set log_folder", folder.display()))
    });
    let writer = NonBlockingBuilder::default().lossy(false).buffered_lines_limit(1000);
    let (file, guard) = appender.ok().map(|appender| writer.finish(appender)).unzip();
    let to_file = file.map(|file| fmt::layer().with_target(false).with_writer(move || Masked(file.clone())));
    let to_stderr = fmt::layer().with_target(false).log_internal_errors(false).with_writer(|| Masked(io::stderr()));
    let to_database = fmt::layer().with_target(false).with_level(false).without_time().with_writer(ToDatabase);
    // Libraries' own lines may quote a query or a URL, so only ours are kept.
    let ours = Targets::new().with_target("batchq", LevelFilter::INFO);
    tracing_subscriber::registry()
        .with(to_file)
        .with(also_stderr.then_some(to_stderr))
        .with(to_database)
        .with(ours)
        .init();
    std::panic::set_hook(Box::new(|panic| tracing::error!("{}", storable(&panic.to_string()))));
    guard
}

struct ToDatabase;

struct StoredLine(LogLevel);

impl fmt::MakeWriter<'_> for ToDatabase {
    type Writer = StoredLine;

    fn make_writer(&self) -> StoredLine {
        StoredLine(LogLevel::Info)
    }

    fn make_writer_for(&self, line: &Metadata) -> StoredLine {
        StoredLine(match *line.level() {
            Level::ERROR => LogLevel::Error,
            Level::WARN => LogLevel::Warn,
            _ => LogLevel::Info,
        })
    }
}

impl io::Write for StoredLine {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        log::note(self.0, &String::from_utf8_lossy(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Each line comes in one write, so no card number is cut in two.
struct Masked<W>(W);

impl<W: io::Write> io::Write for Masked<W> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.write_all(mask_cards(&String::from_utf8_lossy(line)).as_bytes()).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
