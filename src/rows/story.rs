//! All that is known behind one number.

use anyhow::ensure;

use super::{record::with_its_history, *};

/// A case's id, or the number of a dispute, a SID, a record or a key.
#[derive(Debug, PartialEq)]
pub struct StoryOf(pub String);

impl Query for StoryOf {
    fn info(&self) -> QueryInfo {
        QueryInfo { title: Some(format!("The story of {}", mask_cards(&self.0))), ..QueryInfo::new("story") }
    }

    fn fetch<'a>(&'a self, service: &'a Service, _: Paging<RowId>) -> Fetching<'a> {
        Box::pin(async move {
            let story = service.story(&self.0).await?;
            ensure!(story != Story::default(), "no case, dispute, SID, record or key is {}", self.0);
            Ok(vec![Item::Story(story)])
        })
    }
}

impl RowKind for Story {
    fn name(&self) -> String {
        "Story".into()
    }

    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock) {
        for detail in &self.disputes {
            detail.describe(sheet.heading(detail.title()), clock);
        }
        for detail in &self.records {
            with_its_history(sheet.heading(detail.title()), detail, clock);
        }
        if let Some(case) = &self.case {
            case.describe(sheet.heading(format_args!("Case {}", case.id)), clock);
        }
    }

    fn parts(&self) -> Vec<Item> {
        let disputes = self.disputes.iter().flat_map(RowKind::parts);
        let records = self.records.iter().flat_map(RowKind::parts);
        disputes.chain(records).chain(self.case.clone().map(Item::Case)).collect()
    }
}
