//! The commands that the actions declare for themselves, and their dry runs.

use anyhow::Result;
use clap::ArgMatches;
use serde_json::json;

use super::session::Cli;
use crate::{
    model::{Intent, Plan},
    service::actions::{self, ActionCall, erase},
};

const UNCHANGED: &str = "Nothing was changed.";

/// Puts each action's command under its noun.
pub fn add_to(root: clap::Command) -> clap::Command {
    let actions = actions::commands().into_iter();
    actions.fold(root, |root, action| root.mut_subcommand(action.noun, |noun| noun.subcommand(action.verb)))
}

/// `None` if the command is not an action's.
pub fn parse(matches: &ArgMatches) -> Option<Result<ActionCall, clap::Error>> {
    let (noun, matches) = matches.subcommand()?;
    let (verb, matches) = matches.subcommand()?;
    let action =
        actions::commands().into_iter().find(|action| action.noun == noun && action.verb.get_name() == verb)?;
    Some(action.parse(matches))
}

impl Cli<'_> {
    pub async fn call(&self, call: ActionCall) -> Result<()> {
        if call.is_dry_run {
            return self.dry_run(call.intent).await;
        }
        self.act_because(call.intent, call.note.as_deref().or(self.reason())).await
    }

    pub async fn dry_run(&self, intent: Intent) -> Result<()> {
        let (answer, lines) = match &intent {
            Intent::Erase(value) => {
                let (erasure, _) = erase::trial(self.service, value).await?;
                (json!(erasure), [vec![format!("Would erase {}.", erasure.in_words())], erasure.warnings()].concat())
            }
            Intent::RotateKey => {
                let details = self.service.prepare(intent).await?.details;
                (json!({ "summary": details }), details)
            }
            Intent::ChangeCases(choice, change) => {
                let (plan, trial) = self.service.try_change(choice.clone(), change.clone()).await?;
                let lines = summary(plan);
                let mut answer = json!(trial);
                answer["summary"] = json!(lines);
                (answer, lines)
            }
            Intent::Replay(..) => {
                let plan = self.service.prepare(intent).await?;
                let count = plan.records.len();
                let lines = summary(plan);
                (json!({ "count": count, "summary": lines }), lines)
            }
            Intent::Tune(..)
            | Intent::MendRow(..)
            | Intent::Case(..)
            | Intent::RetryAnyway(_)
            | Intent::TakeAction(_) => {
                let lines = summary(self.service.prepare(intent).await?);
                (json!({ "summary": lines }), lines)
            }
            Intent::Reactivate(_) | Intent::ReactivateAll(_) => {
                let runs = self.service.prepare(intent).await?.warnings;
                if runs.is_empty() {
                    let line = format!("No run would fire at once. {UNCHANGED}");
                    return self.out.either(&json!({ "at_once": runs }), [line]);
                }
                (json!({ "at_once": runs }), runs)
            }
            _ => {
                let trial = self.service.dry_run(intent).await?;
                let table = self.out.table(&["id", "key", "succeeds", "outcome"], &trial.records)?;
                let lines = table.into_iter().chain(trial.summary.clone());
                return self.out.either(&trial, lines.chain([UNCHANGED.into()]));
            }
        };
        self.out.either(&answer, lines.into_iter().chain([UNCHANGED.into()]))
    }
}

fn summary(plan: Plan) -> Vec<String> {
    [vec![format!("{}.", plan.title)], plan.details, plan.warnings].concat()
}
