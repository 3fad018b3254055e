//! A section of the configuration, without its secrets.

use anyhow::ensure;

use super::*;
use crate::widgets::theme;

/// `pay`, or `queues.pay`. It gives each section that has the name.
#[derive(Debug, PartialEq)]
pub struct DefinitionOf(pub String);

impl Query for DefinitionOf {
    fn info(&self) -> QueryInfo {
        QueryInfo::new("definition")
    }

    fn fetch<'a>(&'a self, service: &'a Service, _: Paging<RowId>) -> Fetching<'a> {
        Box::pin(async move {
            let sections = service.config.shown(&self.0);
            ensure!(!sections.is_empty(), "the configuration has no section {}; `batchq map` shows its parts", self.0);
            items(sections, Item::Definition)
        })
    }
}

impl RowKind for ShownSection {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn title(&self) -> String {
        format!("Definition of {}", self.name)
    }

    fn describe(&self, sheet: &mut DetailSheet, _: ScreenClock) {
        for line in self.text.lines() {
            match line.split_once(" = ") {
                _ if line.starts_with('[') => sheet.text(styled(line, theme::KEY)),
                Some((key, value)) => sheet.text(vec![muted(format_args!("{key} = ")), plain(value)]),
                None => sheet.text(plain(line)),
            };
        }
    }
}
