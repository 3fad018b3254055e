//! Disputes.

use std::collections::BTreeSet;

use super::*;
use crate::visa;

impl Query for DisputeFilter {
    fn info(&self) -> QueryInfo {
        let sorted_by = match self.sort {
            Some(DisputeOrder::Amount) => Some("Amount"),
            Some(DisputeOrder::Age) => Some("Since"),
            Some(DisputeOrder::Deadline) => Some("Due in"),
            None => self.due.then_some("Due in"),
        };
        QueryInfo { length: ListLength::Paged, sorted_by, is_heavy: self.sort.is_some(), ..QueryInfo::new("disputes") }
    }

    fn fetch<'a>(&'a self, service: &'a Service, paging: Paging<RowId>) -> Fetching<'a> {
        Box::pin(async move {
            let paging =
                paging.keyed(|id| if let RowId::Subject(Subject::Dispute(key)) = id { Some(key) } else { None });
            let page = visa::disputes::page(self, paging, service.db.dialect());
            items(service.db.read().await?.all(page).await?, Item::Dispute)
        })
    }

    fn count<'a>(&'a self, service: &'a Service) -> Fetching<'a, i64> {
        counted_by(service, visa::disputes::count(self))
    }

    fn containing(&self, text: &str) -> Option<Listing> {
        Some(Self { search: Some(text.into()), ..self.clone() }.into())
    }

    fn sorted_by_next(&self) -> Option<Listing> {
        let sort = match self.sort {
            None if !self.due => Some(DisputeOrder::Deadline),
            None | Some(DisputeOrder::Deadline) => Some(DisputeOrder::Amount),
            Some(DisputeOrder::Amount) => Some(DisputeOrder::Age),
            Some(DisputeOrder::Age) => None,
        };
        Some(Self { sort, ..self.clone() }.into())
    }

    fn scopes(&self, _: ScreenClock, _: &Session) -> Vec<(String, Listing)> {
        vec![
            ("Nearest deadline first".into(), Self { due: true, ..self.clone() }.into()),
            ("Flagged".into(), Self { flagged: true, ..self.clone() }.into()),
            ("Issuer".into(), Self { role: Some(Role::Issuer), ..self.clone() }.into()),
            ("Acquirer".into(), Self { role: Some(Role::Acquirer), ..self.clone() }.into()),
        ]
    }

    /// Each field that a connection copies is a column.
    fn csv_columns(&self, mut fields: Vec<String>, service: &Service) -> Vec<String> {
        let copied = BTreeSet::from_iter(service.config.visa.values().flat_map(|visa| visa.fields.keys()));
        fields.retain(|field| field != "fields");
        fields.extend(copied.iter().map(|name| format!("fields.{name}")));
        fields
    }
}

pub fn disputes(filter: DisputeFilter) -> ListLink {
    let title = if filter.due { "Disputes by deadline" } else { "Disputes" };
    ListLink::new(title, filter, "No disputes. Load them with batchq dispute import FILE.")
}

impl RowKind for Dispute {
    fn name(&self) -> String {
        self.key.visa_case_number.to_string()
    }

    fn title(&self) -> String {
        format!("Dispute {} ({})", self.key.visa_case_number, self.key.role)
    }

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Dispute(self.key))
    }

    fn cells(&self, _: ListStyle, clock: ScreenClock) -> Vec<GridCell> {
        let flag = self.flagged.then(|| toned(Tone::Warning, "yes"));
        vec![
            column("Visa case").text(self.key.visa_case_number),
            column("Role").text(self.key.role),
            column("Condition").maybe(self.condition.as_ref()).clips_to(9).spare(3),
            column("Assignment").text(&self.assignment).clips_to(22),
            column("Respond by").maybe(self.respond_by.map(|day| day.utc().date_naive())).print_only(),
            due(self.respond_by.filter(|_| !self.assignment.is_resolved()), clock),
            column("Flag").line(flag.unwrap_or_default()),
            amount(&self.amount, &self.currency).spare(1),
            time("Since", self.assigned_at, clock).spare(4),
            time("Updated", self.updated_at, clock).spare(5),
            column("Merchant").maybe(self.merchant.as_ref()).clips_to(14).spare(2),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock) {
        let why = self.flag_reason.as_deref().unwrap_or("an item was attached that a person should read.");
        let respond_by = self.respond_by.filter(|_| !self.assignment.is_resolved());
        sheet
            .remark(Tone::Warning, self.flagged.then(|| format!("Flagged: {why}")))
            .field_line("Assignment", Some(strong(&self.assignment).into()))
            .field("Since", clock.full(self.assigned_at))
            .field_line("Respond by", respond_by.map(|day| clock.due_on(day)))
            .maybe("Amount", money(&self.amount, &self.currency))
            .maybe("Merchant", self.merchant.as_ref())
            .maybe("Card", self.last_four.as_ref().map(|digits| format!("****{digits}")))
            .maybe("Condition", self.condition.as_ref())
            .maybe("Reason", self.reason.as_ref())
            .maybe("Visa status", self.case_status.as_ref())
            .maybe("Member case", self.member_case_number.as_ref())
            .maybe("ARN", self.arn.as_ref())
            .maybe("Retrieval ref", self.retrieval_reference_number.as_ref());
        for (name, value) in &self.fields {
            sheet.field(name, value.as_str().map_or_else(|| value.to_string(), Into::into));
        }
    }

    fn link(&self) -> Option<(&'static str, RowLink)> {
        Some(("story", RowLink::page(StoryOf(self.name()))))
    }
}

impl RowKind for DisputeDetail {
    fn name(&self) -> String {
        self.dispute.title()
    }

    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock) {
        let row = |step: &Move| {
            vec![
                column("When").text(clock.exact(step.at)),
                column("Action").text(&step.action),
                column("From").maybe(step.from.as_ref()).spare(2),
                column("To").text(&step.to),
                column("By").maybe(step.sid.map(|sid| format!("SID {sid}")).or_else(|| step.by.clone())).spare(1),
                column("Record").maybe(step.record).print_only(),
                column("Reason").maybe(step.reason.as_ref()).clips_to(12).spare(1),
            ]
        };
        notes(sheet, &self.notes, clock);
        self.dispute.describe(sheet, clock);
        sheet
            .maybe("Goal", self.goal.map(|at| clock.full(at)))
            .maybe("Deadline", self.deadline.map(|at| clock.full(at)))
            .list("Actions", &self.actions)
            .gap()
            .table(self.history.iter().map(row));
    }

    fn parts(&self) -> Vec<Item> {
        vec![Item::Dispute(self.dispute.clone())]
    }
}
