//! A record's output, and a node's log.

use strum::IntoEnumIterator;

use super::*;

#[derive(Debug, PartialEq)]
pub struct OutputOf(pub RecordId);

impl Query for OutputOf {
    fn info(&self) -> QueryInfo {
        QueryInfo { title: Some(format!("Output of record {}", self.0)), follows: true, ..QueryInfo::new("output") }
    }

    fn fetch<'a>(&'a self, service: &'a Service, _: Paging<RowId>) -> Fetching<'a> {
        Box::pin(async move { Ok(vec![Item::Output(service.output(self.0).await?)]) })
    }
}

impl RowKind for RecordOutput {
    fn name(&self) -> String {
        self.id.to_string()
    }

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Record(self.id))
    }

    /// How it stands comes last, since the page stays at its end.
    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock) {
        for attempt in &self.attempts {
            sheet.heading(format_args!("Attempt {}, {}", attempt.attempt, clock.exact(attempt.started_at)));
            if self.running.as_ref().is_none_or(|running| running.doing != attempt.doing) {
                sheet.text(muted(&attempt.doing));
            }
            if attempt.is_cut() {
                sheet.text(muted("… only the last 64 KiB are kept"));
            }
            attempt.text.lines().for_each(|line| _ = sheet.text(plain(line)));
        }
        if self.attempts.iter().all(|attempt| attempt.written == 0) {
            sheet.gap().text(muted("Nothing has been written. Only a command has output."));
        }
        match &self.running {
            Some(running) => running.describe(sheet.gap(), clock),
            None => _ = sheet.gap().text(status(self.status)),
        }
    }
}

/// The lines of this level or worse, newest first.
#[derive(Debug, PartialEq)]
pub struct NodeLog(pub String, pub LogLevel);

impl Query for NodeLog {
    fn info(&self) -> QueryInfo {
        QueryInfo { length: ListLength::Latest(FIRST_ROWS), follows: true, ..QueryInfo::new("lines") }
    }

    fn fetch<'a>(&'a self, service: &'a Service, _: Paging<RowId>) -> Fetching<'a> {
        Box::pin(
            async move { Ok(service.node_log(&self.0, self.1, 0).await?.into_iter().rev().map(Item::Log).collect()) },
        )
    }

    fn scopes(&self, _: ScreenClock, _: &Session) -> Vec<(String, Listing)> {
        let names = ["Warnings and errors", "Errors"].map(String::from);
        names.into_iter().zip(LogLevel::iter().skip(1).map(|level| Self(self.0.clone(), level).into())).collect()
    }
}

impl RowKind for LogLine {
    fn name(&self) -> String {
        self.message.clone()
    }

    fn title(&self) -> String {
        "Line".into()
    }

    fn id(&self) -> RowId {
        RowId::Number(self.id)
    }

    fn cells(&self, _: ListStyle, clock: ScreenClock) -> Vec<GridCell> {
        vec![
            column("At").text(clock.exact(self.at)).by(self.id),
            column("Level").line(toned(tone(self.level), self.level)),
            column("Times").maybe((self.times > 1).then(|| thousands(self.times))).by(self.times).right(),
            column("Message").text(&self.message).clips_to(20).explains(),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock) {
        let times =
            (self.times > 1).then(|| format!("the last of {} that differ only in numbers", thousands(self.times)));
        sheet.remark(tone(self.level), Some(&self.message)).field("At", clock.full(self.at)).maybe("It is", times);
    }
}

fn tone(level: LogLevel) -> Tone {
    match level {
        LogLevel::Info => Tone::Idle,
        LogLevel::Warn => Tone::Warning,
        LogLevel::Error => Tone::Bad,
    }
}
