//! What the next shift inherits.

use super::{alert::ALERTS, approval::Approvals, outlook::Forecasts, *};

/// Without a time, it has the notes and the actions of the last day.
#[derive(Debug, PartialEq)]
pub struct HandoverSince(pub Option<String>);

impl Query for HandoverSince {
    fn info(&self) -> QueryInfo {
        QueryInfo { title: Some("Handover".into()), is_heavy: true, ..QueryInfo::new("handover") }
    }

    fn fetch<'a>(&'a self, service: &'a Service, _: Paging<RowId>) -> Fetching<'a> {
        Box::pin(async move { Ok(vec![Item::Handover(service.handover(self.0.as_deref()).await?)]) })
    }

    fn scopes(&self, _: ScreenClock, _: &Session) -> Vec<(String, Listing)> {
        [8, 12, 24, 72].map(|hours| (format!("The last {hours} hours"), Self(Some(format!("{hours}h"))).into())).into()
    }
}

impl RowKind for Handover {
    fn name(&self) -> String {
        "Handover".into()
    }

    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock) {
        let mut empty = Vec::new();
        let mut section = |sheet: &mut DetailSheet, heading: &'static str, lines: Vec<(Tone, String)>| {
            if lines.is_empty() {
                return empty.push(heading.to_lowercase());
            }
            sheet.heading(heading);
            for (tone, text) in lines {
                let lead = if sheet.is_printed { plain("- ").into() } else { toned(tone, "") };
                sheet.lines(hang(lead, plain(text).into(), sheet.width));
            }
        };
        let [at, since] = [self.at, self.since].map(|time| time.local(clock.zone).format("%-d %b %H:%M"));
        sheet.text(muted(format_args!("At {at}, with the notes and actions since {since}.")));

        let note = |Note { at, by, text }: &Note| (Tone::Idle, format!("{by}, {}: {text}", clock.brief(*at)));
        section(sheet, "Shift notes", self.notes.iter().map(note).collect());
        let alert = |item: &Attention| {
            let owner = item.standing.in_words(clock.now, clock.zone).unwrap_or("no owner".into());
            (item.severity.into(), format!("{}: {} ({owner})", item.severity, item.message))
        };
        section(sheet, "Open alerts", self.alerts.iter().map(alert).collect());
        let stop = |StoppedThing { what, stop }: &StoppedThing| {
            (Tone::Stopped, format!("{what}, since {} by {}", clock.brief(stop.at), stop.signature()))
        };
        section(sheet, "Stopped", self.stopped.iter().map(stop).collect());
        let tuning =
            |one: &Tuning| (Tone::Warning, format!("{}: {}", one.of, tuned(Some(one), clock).unwrap_or_default()));
        section(sheet, "Tuned", self.tuned.iter().map(tuning).collect());
        let proposal = |one: &Approval| {
            let Approval { id, proposed_by, what, expires_at, .. } = one;
            (Tone::Warning, format!("approval {id}, by {proposed_by}, until {}: {what}", clock.brief(*expires_at)))
        };
        section(sheet, "Proposed", self.proposed.iter().map(proposal).collect());
        let run = |one: &Outlook| {
            let case = one.case.map(|case| format!(" ({case})")).unwrap_or_default();
            let ends = one.ends.map_or("has no forecast".into(), |at| format!("ends about {}", clock.brief(at)));
            let limit = one.finish_by.map(|at| {
                format!(", and {} {}", if one.is_late { "is late for" } else { "must finish by" }, clock.brief(at))
            });
            (
                if one.is_late { Tone::Bad } else { Tone::Busy },
                format!("{}{case} {ends}{}", one.title(), limit.unwrap_or_default()),
            )
        };
        section(sheet, "Going or late", self.going.iter().map(run).collect());
        let running = |one: &InFlight| {
            let what = one
                .case
                .filter(|_| one.queue.is_steps())
                .map_or(format!("record {} of {}", one.id, one.queue), |case| case.to_string());
            (Tone::Warning, format!("{what}, for {} on {}: {}", clock.age(one.started_at), one.node, one.doing))
        };
        section(sheet, "Long in flight", self.running.iter().map(running).collect());
        let work = (self.work > 0).then(|| (Tone::Idle, format!("{} on the work list", counted(self.work, "item"))));
        section(sheet, "Waiting for a person", Vec::from_iter(work));
        let action = |entry: &AuditEntry| {
            let reason = entry.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
            let AuditEntry { user, action, target, result, .. } = entry;
            (Tone::Idle, format!("{} {user}, {action} {target}: {result}{reason}", clock.brief(entry.at)))
        };
        let earlier = (self.more_actions > 0)
            .then(|| (Tone::Idle, format!("{} earlier, in the audit log", thousands(self.more_actions))));
        section(sheet, "Actions", self.actions.iter().map(action).chain(earlier).collect());
        if !empty.is_empty() {
            sheet.gap().text(muted(format_args!("Nothing under: {}.", empty.join("; "))));
        }
    }

    fn further_links(&self) -> Vec<(String, RowLink)> {
        let lists = [
            ("The alerts", ALERTS.into()),
            ("The forecast", Forecasts::TONIGHT.into()),
            ("The proposals", Approvals.into()),
        ];
        lists.map(|(name, listing)| (name.into(), RowLink::Row(listing, None))).into()
    }
}
