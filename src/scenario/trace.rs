//! What a failure is shown with: the trace of its case or record, and what needs attention.

use super::{
    command::ParsedCommand,
    evidence,
    play::Player,
    report::{FailureDetails, ScenarioFailure},
};
use crate::model::locked;

impl Player<'_> {
    pub(super) fn notes(&self) -> Vec<String> {
        let mut notes = self.workspace.notes.clone();
        notes.extend(evidence::unanswered(&locked(&self.sandbox.stubs).calls));
        notes
    }

    async fn lines(&self, words: &[&str]) -> Vec<String> {
        let words = Vec::from_iter(words.iter().map(ToString::to_string));
        let Ok(command) = ParsedCommand::new(&words, false) else { return Vec::new() };
        self.print(&self.service, command).await.1.text.lines().map(Into::into).collect()
    }

    /// Adds the trace of the case or the record that it is about, and what needs attention.
    pub(super) async fn with_evidence(&self, failure: ScenarioFailure) -> ScenarioFailure {
        let mut trace = Vec::new();
        let latest = async |kind: &str, order: &[&str]| {
            let lines = self.lines(&[&[kind, "list", "--csv", "--limit", "1"], order].concat()).await;
            Some(lines.get(1)?.split(',').next()?.to_owned())
        };
        let candidates = [self.subject.clone(), latest("case", &[]).await, latest("record", &["--reverse"]).await];
        for id in candidates.into_iter().flatten() {
            trace = self.lines(&["trace", &id]).await;
            if !trace.is_empty() {
                let kind = if id.contains('-') { "case" } else { "record" };
                trace.push(String::new());
                trace.extend(self.lines(&[kind, "show", &id]).await);
                break;
            }
        }
        let attention = self.service.health().await.map(|health| health.attention).unwrap_or_default();
        let mut notes = self.notes();
        notes.extend(
            attention.into_iter().map(|item| format!("Needs attention: {}", self.without_folder(&item.message))),
        );
        let evidence = FailureDetails { at: Some(self.service.db.now()), trace, notes, ..*failure.evidence }.into();
        ScenarioFailure { evidence, ..failure }
    }
}
