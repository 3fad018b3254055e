//! What is going and what is due, on a timeline.

use std::time::Duration;

use super::{map::link_to, *};
use crate::widgets::theme;

#[derive(Debug, PartialEq)]
pub enum Forecasts {
    /// A line for each run in the next day.
    EachRun,
    /// A line for each schedule, with all of its runs in so long drawn on it. A run that is late has its own.
    Timeline(Duration),
}

impl Forecasts {
    pub const TONIGHT: Self = Self::Timeline(HOUR.saturating_mul(12));
}

impl Query for Forecasts {
    fn info(&self) -> QueryInfo {
        QueryInfo { shape: ListStyle::Drawing, ..QueryInfo::new("runs") }
    }

    fn fetch<'a>(&'a self, service: &'a Service, _: Paging<RowId>) -> Fetching<'a> {
        Box::pin(async move {
            let all = service.forecast().await?;
            let Self::Timeline(reach) = *self else { return items(all, Item::Outlook) };
            let mut rows: Vec<Outlook> = Vec::new();
            // The first view lists every run, and a chosen period only its own.
            let is_listed =
                |one: &Outlook| *self == Self::TONIGHT || one.is_late || one.starts <= service.db.now() + reach;
            for mut one in all.into_iter().filter(is_listed) {
                // A Visa connection has a schedule for each of its queue types, and one line.
                let connection = one.name.split_once('/').filter(|_| one.kind == PartKind::Schedule);
                if let Some((connection, _)) = connection {
                    one = Outlook { kind: PartKind::Visa, name: connection.into(), case: None, ..one };
                }
                let stands_for = |row: &&mut Outlook| {
                    (&row.name, row.kind) == (&one.name, one.kind) && (row.is_late || !one.is_late)
                };
                match rows.iter_mut().find(stands_for).filter(|_| !one.is_going || one.kind == PartKind::Visa) {
                    Some(row) => {
                        row.later.push((one.starts, one.ends));
                        row.is_frequent |= one.is_frequent;
                    }
                    None => rows.push(Outlook { reach, ..one }),
                }
            }
            items(rows, Item::Outlook)
        })
    }

    fn scopes(&self, _: ScreenClock, _: &Session) -> Vec<(String, Listing)> {
        [1, 3, 24]
            .map(|hours| (format!("The next {}", counted(hours.into(), "hour")), Self::Timeline(HOUR * hours).into()))
            .into()
    }
}

impl RowKind for Outlook {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn title(&self) -> String {
        format!("{} {}", self.kind, self.name)
    }

    fn id(&self) -> RowId {
        RowId::Name(format!("{} {:?} {}", self.title(), self.case, self.is_late && !self.is_going))
    }

    fn subject(&self) -> Option<Subject> {
        self.case.map(Subject::Case)
    }

    fn more(&self) -> Option<Listing> {
        None
    }

    fn cells(&self, _: ListStyle, clock: ScreenClock) -> Vec<GridCell> {
        // All are within about a day, so the time of day says enough.
        let at = |title, at: Option<Time>| match at.filter(|at| !clock.is_printed && at.distance(clock.now) < DAY) {
            Some(at) => column(title).text(at.local(clock.zone).format("%H:%M")),
            None => time(title, at, clock),
        };
        let own = self.clone();
        let mut cells = vec![
            column("What").text(self.title()).clips_to(20),
            column("Case").maybe(self.case).spare(2),
            column("Status").line(standing(self)),
            at("Starts", Some(self.starts)).spare(1),
            at("Ends", self.ends),
            at("Finish by", self.finish_by),
            column("Going by").text(&self.basis).print_only(),
        ];
        cells.extend(
            (!clock.is_printed).then(|| column("Timeline").chart(20, move |width| timeline(&own, clock, width))),
        );
        cells
    }

    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock) {
        let ends = self.ends.map_or("not known".into(), |at| format!("about {}", clock.full(at)));
        sheet
            .field_line("Status", Some(standing(self)))
            .field(if self.is_going { "Started" } else { "Starts" }, clock.full(self.starts))
            .field("Ends", ends)
            .maybe("Finish by", self.finish_by.map(|at| clock.full(at)))
            .field("Going by", &self.basis)
            .maybe("Case", self.case)
            .maybe(
                "Then",
                (!self.later.is_empty() && !self.is_frequent).then(|| format!("{} more in a day", self.later.len())),
            );
    }

    fn link(&self) -> Option<(&'static str, RowLink)> {
        match self.case {
            Some(case) => Some(("open", RowLink::page(Subject::Case(case)))),
            None => Some(("go to", link_to(&self.part()?)?)),
        }
    }

    fn part(&self) -> Option<PartName> {
        Some(self.kind.named(&self.name))
    }
}

fn standing(outlook: &Outlook) -> Line {
    match (outlook.is_late, outlook.is_going) {
        (true, _) => toned(Tone::Bad, "late"),
        _ if let Some((Halt::Stopped(_), _)) = outlook.halted => toned(Tone::Warning, "stopped"),
        _ if outlook.halted.is_some() => toned(Tone::Bad, "no node"),
        (_, true) => toned(Tone::Busy, "going"),
        _ => toned(Tone::Idle, "due"),
    }
}

/// The hours, and under them the row's runs. It starts now.
fn timeline(outlook: &Outlook, clock: ScreenClock, width: usize) -> [Line; 2] {
    // From a whole minute, so that it does not creep while nothing happens.
    let start = clock.now.floor(MINUTE);
    let place =
        |at: Time| (at.since(start).as_secs_f64() / outlook.reach.as_secs_f64().max(1.0) * width as f64) as usize;
    let minutes = outlook.reach.as_secs() / 60 * 8 / width.max(1) as u64;
    let step = [5, 10, 15, 30, 60, 120, 180, 240, 360, 720].into_iter().find(|step| *step >= minutes).unwrap_or(720);
    let mut heading = String::from("now");
    let mut cells = vec![(" ", theme::PLAIN); width];
    let times = (1..=outlook.reach.as_secs() / 60).map(|minute| start + MINUTE * minute as u32);
    for at in times.filter(|at| (at.local(clock.zone).naive_local().and_utc().timestamp() / 60) % step as i64 == 0) {
        if place(at) > heading.len() && place(at) + 5 <= width {
            heading = format!("{heading:0$}{1}", place(at), at.local(clock.zone).format("%H:%M"));
        }
        cells.get_mut(place(at)).into_iter().for_each(|cell| *cell = ("·", theme::RULE));
    }
    if outlook.is_frequent {
        cells.iter_mut().skip(place(outlook.starts)).for_each(|cell| *cell = ("─", Tone::Good.style()));
    }
    let runs = outlook.later.iter().map(|run| (*run, false)).chain([((outlook.starts, outlook.ends), true)]);
    for ((starts, ends), is_first) in runs {
        let limit = outlook.finish_by.filter(|_| is_first && outlook.is_late).map_or(usize::MAX, place);
        let tone = if is_first && outlook.is_going { Tone::Busy } else { Tone::Good };
        for (at, cell) in
            cells.iter_mut().enumerate().take(place(ends.unwrap_or(starts)).saturating_add(1)).skip(place(starts))
        {
            *cell = (if ends.is_some() { "█" } else { "▒" }, if at >= limit { Tone::Bad } else { tone }.style());
        }
    }
    if let Some(cell) = outlook.finish_by.filter(|at| *at > start).and_then(|at| cells.get_mut(place(at))) {
        *cell = ("┃", Tone::Warning.style());
    }
    let runs = cells.chunk_by(|one, next| one == next).map(|run| styled(run[0].0.repeat(run.len()), run[0].1));
    [strong(heading).into(), runs.collect()]
}
