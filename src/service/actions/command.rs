//! How an action's file declares its command. The command line adds each one under its noun.

use clap::{Arg, ArgAction, ArgMatches};

use crate::model::Intent;

type ParseIntent = dyn Fn(&ArgMatches) -> Result<Intent, clap::Error>;

pub struct ActionCommand {
    pub noun: &'static str,
    pub verb: clap::Command,
    pub examples: Vec<String>,
    intent: Box<ParseIntent>,
}

/// What was typed.
pub struct ActionCall {
    pub intent: Intent,
    pub is_dry_run: bool,
    /// It stands in for `--reason`.
    pub note: Option<String>,
}

impl ActionCommand {
    pub fn new<A: clap::Args>(noun: &'static str, verb: &'static str, intent: impl Fn(A) -> Intent + 'static) -> Self {
        let intent = Box::new(move |matches: &ArgMatches| A::from_arg_matches(matches).map(&intent));
        Self { noun, verb: A::augment_args(clap::Command::new(verb)), examples: Vec::new(), intent }
    }

    /// Its line in `--help`, and the arguments of each example there.
    pub fn help(self, about: impl ToString, examples: &[&str]) -> Self {
        let examples = examples.iter().map(|arguments| format!("{} {} {arguments}", self.noun, self.verb.get_name()));
        Self { examples: examples.collect(), verb: self.verb.about(about.to_string()), ..self }
    }

    pub fn alias(self, alias: &'static str) -> Self {
        Self { verb: self.verb.alias(alias), ..self }
    }

    pub fn dry_run(self, help: &'static str) -> Self {
        Self { verb: self.verb.arg(Arg::new("dry_run").long("dry-run").action(ArgAction::SetTrue).help(help)), ..self }
    }

    pub fn note(self, help: &'static str) -> Self {
        Self { verb: self.verb.arg(Arg::new("note").long("note").value_name("TEXT").help(help)), ..self }
    }

    pub fn parse(&self, matches: &ArgMatches) -> Result<ActionCall, clap::Error> {
        Ok(ActionCall {
            intent: (self.intent)(matches)?,
            is_dry_run: matches!(matches.try_get_one::<bool>("dry_run"), Ok(Some(true))),
            note: matches.try_get_one::<String>("note").ok().flatten().cloned(),
        })
    }
}
