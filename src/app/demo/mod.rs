//! `batchq demo`: the real console and engine, on a simulated Visa. It reads no configuration but its own.

mod history;
mod night;
mod samples;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{logging, running::Running, terminal};
use crate::{
    cli::{self, Options},
    config::ConfigSource,
    engine::records::failures,
    listeners,
    model::{FileFormat, HOUR, Time, Zone, counted, printable},
    rows::export::json_line,
    service::Service,
    simulator::{self, Simulator},
    store::Upgrade,
};

const CONFIG: &str = include_str!("../../../assets/demo.toml");
/// Shows that a folder is the demo's to overwrite.
const MARKER: &str = ".batchq-demo";
/// How many records fail for want of their disputes before those arrive.
const CURABLE: i64 = 12;

pub async fn run(dir: Option<PathBuf>, ascii: bool, options: &Options) -> Result<()> {
    let scratch = tempfile::Builder::new().prefix("batchq-demo-").tempdir()?;
    let folder = dir.unwrap_or_else(|| scratch.path().into());
    claim(&folder).with_context(|| format!("cannot use {} for the demo", folder.display()))?;
    let live = terminal::is_present() && !options.json;
    let simulation = simulator::SimOptions {
        items: 1500,
        page_size: 30,
        arrivals: if live { 10_000 } else { 0 },
        arrival_every: Duration::from_millis(125),
        disputes: Some(folder.join("disputes.csv")),
        missing_disputes: Some(folder.join("late-disputes.csv")),
        missing_share: 0.08,
        no_rule_share: 0.01,
        malformed_share: 0.003,
        latency: Duration::from_millis(if live { 15 } else { 0 }),
        ..Default::default()
    };
    fs::write(folder.join("visa-password"), &simulation.password)?;
    let visa = Simulator::start(simulation).await?;
    // One pass without a terminal has nobody to slow down for.
    let settings: String = CONFIG.split_inclusive('\n').filter(|line| live || !line.starts_with("rate")).collect();
    let config = settings.replace("SIMULATOR", &visa.url) + samples::CONFIG + night::CONFIG + listeners::demo::CONFIG;
    // The slow job takes over three hours, so it will be late.
    let soon = Time(chrono::Utc::now().timestamp_millis()) + HOUR * 2;
    let config = config.replace("SOON", &soon.local(Zone::of_system()).format("%H:%M").to_string());
    fs::write(folder.join("batchq.toml"), config)?;
    samples::write_files(&folder)?;
    night::write_files(&folder)?;

    let source = ConfigSource { config: Some(folder.join("batchq.toml")), database: None };
    let config = source.load()?;
    let _log = logging::start(&config.log_folder(), false);
    let service = Service::open(config, false, Upgrade::Allowed).await?;
    let mut tx = service.db.write().await?;
    tx.script(samples::TABLES).await?;
    tx.script(listeners::demo::TABLE).await?;
    tx.commit().await?;
    import(&service, "disputes.csv").await?;
    listeners::demo::write(&service.db, 20).await?;
    samples::open_loans(&service).await?;
    samples::create_jobs(&service, live).await?;
    history::write(&service.db).await?;
    if live {
        night::queue_statements(&service).await?;
    }

    let running = Running::with_node(&service, &source, Vec::new(), !live).await?;
    if live {
        tokio::spawn(import_late_disputes(service.clone()));
        tokio::spawn(listeners::demo::keep_writing(service.db.clone()));
        return terminal::show(&running, ascii).await;
    }
    running.node.as_ref().context("the node did not start")?.until_idle().await;
    import(&service, "late-disputes.csv").await?;
    summarise(&service, options.json).await?;
    running.shut_down(Duration::ZERO, Duration::from_secs(5)).await
}

/// Starts afresh, and only in a folder that holds nobody else's files.
fn claim(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    ensure!(
        folder.join(MARKER).exists() || fs::read_dir(folder)?.next().is_none(),
        "it is not empty; name a new folder"
    );
    fs::write(folder.join(MARKER), "")?;
    let database = ["demo.db", "demo.db-wal", "demo.db-shm"].map(|name| folder.join(name));
    for file in database.iter().filter(|file| file.exists()) {
        fs::remove_file(file)?;
    }
    Ok(())
}

async fn import(service: &Service, name: &str) -> Result<()> {
    let file = service.config.path(name.as_ref());
    service.import(&file, &FileFormat::default(), Some("demo"), &|_| ()).await.map(drop)
}

/// Once records have failed for want of their disputes, those arrive, so that a retry cures them.
async fn import_late_disputes(service: Arc<Service>) -> Result<()> {
    loop {
        tokio::time::sleep(Duration::from_millis(300)).await;
        let groups = failures::groups(&mut service.db.read().await?).await?;
        if groups.iter().any(|group| group.cause.as_str() == "dispute-not-found" && group.count >= CURABLE) {
            return import(&service, "late-disputes.csv").await;
        }
    }
}

async fn summarise(service: &Service, as_json: bool) -> Result<()> {
    let queues = service.queues(&mut service.db.read().await?).await?;
    let failures = failures::groups(&mut service.db.read().await?).await?;
    if as_json {
        return cli::say([json_line(&json!({ "queues": queues, "failures": failures }))?]);
    }
    let queues = queues.iter().map(|queue| {
        format!("{}: {} completed, {} failed", queue.name, counted(queue.completed, "record"), queue.failed)
    });
    let failures = failures.iter().map(|group| {
        format!("{}: {}, such as: {}", group.cause, counted(group.count, "failed record"), printable(&group.example))
    });
    cli::say(
        queues.chain(failures).chain(["That was one pass of the demo. Run it in a terminal for the console.".into()]),
    )
}
