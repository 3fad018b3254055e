//! `batchq test`: runs scenario files against a configuration, in a sandbox. `docs/testing.md` is the manual.

mod clock;
mod command;
mod deliver;
mod evidence;
mod format;
mod junit;
mod mail;
mod play;
mod read;
mod report;
mod scratch;
mod stubs;
mod trace;
mod workspace;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, Result, bail, ensure};
use tokio_util::sync::CancellationToken;

pub use self::format::schema;
use self::{
    play::Player,
    report::{Remarks, ScenarioFailure, ScenarioResult, TestReport},
    workspace::Workspace,
};
use crate::{
    cli::{Options, TestArgs},
    config::ConfigSource,
    model::locked,
    sandbox::CoveragePoint,
};

/// What all the scenarios of one command share.
struct Suite<'a> {
    /// Of the configuration. `--database` has no part in a test.
    file: PathBuf,
    args: &'a TestArgs,
    stop: &'a CancellationToken,
    points: Vec<CoveragePoint>,
    reached: BTreeSet<CoveragePoint>,
}

pub async fn run(args: TestArgs, options: &Options, stop: &CancellationToken) -> Result<()> {
    let config = ConfigSource { database: None, ..options.source.clone() }.load_file()?;
    let file = config.file.clone().unwrap_or_default();
    let here = std::env::current_dir()?;
    let usual = [config.folder.strip_prefix(&here).unwrap_or(&config.folder).join("tests")];
    let files = scenario_files(if args.files.is_empty() { &usual } else { &args.files })?;
    let mut suite = Suite { file, args: &args, stop, points: Vec::new(), reached: BTreeSet::new() };
    let mut report = TestReport::new(options.json);
    for file in files {
        report.add(suite.run(file).await?);
        std::env::set_current_dir(&here)?;
    }
    report.cover(&suite.points, &suite.reached);
    if let Some(file) = &args.junit {
        file.parent().map(fs::create_dir_all).transpose().ok();
        fs::write(file, junit::document(&report.scenarios))
            .with_context(|| format!("cannot write {}", file.display()))?;
    }
    report.finish()
}

/// A folder stands for its `*.toml`, in the order of their names.
fn scenario_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let is_scenario = |file: &PathBuf| {
        let is_hidden = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        !is_hidden && file.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml"))
    };
    let mut files = Vec::new();
    for path in paths {
        if path.is_file() {
            files.push(path.clone());
            continue;
        }
        let advice = || format!("there is no scenario in {}; docs/testing.md shows how to write one", path.display());
        let entries = fs::read_dir(path).with_context(advice)?.map(|entry| Ok(entry?.path()));
        let own = BTreeSet::from_iter(entries.collect::<Result<Vec<_>>>()?.into_iter().filter(is_scenario));
        ensure!(!own.is_empty(), advice());
        files.extend(own);
    }
    Ok(files)
}

impl Suite<'_> {
    /// An error is not the scenario's, and ends the command.
    async fn run(&mut self, file: PathBuf) -> Result<ScenarioResult> {
        let started = Instant::now();
        let mut workspace = Workspace::new(&self.file, self.args.postgres.as_deref())?;
        let mut remarks = Remarks::default();
        let stop = self.stop;
        let played = stop.run_until_cancelled(Box::pin(self.play(&file, &mut workspace, &mut remarks))).await;
        workspace.remove().await?;
        let Some(played) = played else { bail!("the tests were interrupted") };
        Ok(ScenarioResult::new(file, played?.err(), started.elapsed(), remarks))
    }

    async fn play(
        &mut self,
        file: &Path,
        workspace: &mut Workspace,
        remarks: &mut Remarks,
    ) -> Result<Result<(), ScenarioFailure>> {
        let config = workspace.real_config()?;
        let prepared = read::scenario(file).and_then(|scenario| Ok((stubs::prepare(&config, &scenario)?, scenario)));
        let ((names, stubs), scenario) = match prepared {
            Ok(prepared) => prepared,
            Err(failure) => return Ok(Err(failure)),
        };
        if let Err(failure) = workspace::require_groups(&config, &scenario) {
            return Ok(Err(failure));
        }
        // The files that its steps and its commands name are beside it.
        std::env::set_current_dir(std::path::absolute(file)?.parent().unwrap_or(file))?;
        let sandbox = workspace.enter(&config, &scenario, stubs).await?;
        let mut player = Player::new(workspace, &scenario, names, sandbox.clone(), self.args).await?;
        if self.points.is_empty() {
            self.points = player.service.points();
        }
        let played = player.play(&mut remarks.log).await;
        remarks.warnings = if played.is_ok() { player.warnings() } else { Vec::new() };
        player.close().await;
        self.reached.append(&mut locked(&sandbox.reached));
        Ok(played)
    }
}
