//! The console's whole state, and how answers and the passing of time change it. It does no input or output.

use std::{collections::BTreeSet, time::Duration};

use strum::IntoEnumIterator;
use tui_input::Input;

use super::{
    dialogs::{Confirm, Dialog, RequeueWatch},
    feed::{Answer, Feed, PendingRequests, RequestId},
    panes::list::List,
    request::{Reply, Request},
    screen::{Pane, Screen},
    terminal::FrameEffects,
    views::View,
};
use crate::model::{CaseFilter, CaseKind, Done, Health, Intent, Session, Severity, Subject, Time};
use crate::rows::{ALERTS, Item, Listing, NODES, RowId, RowLink, WorkList};
use crate::widgets::{clock::ScreenClock, theme::Tone};

/// How long a notice stays if no key is pressed.
const NOTICE: Duration = Duration::from_secs(30);

pub struct Notice {
    pub tone: Tone,
    pub text: String,
    since: Duration,
}

/// A line being typed in the footer.
pub enum Prompt {
    /// Holds the filter to go back to.
    Filter(String),
    /// Holds the suggestion that the operator has moved to.
    Find(Option<usize>),
}

/// Keeps a reason that is typed where no dialog has opened from running as keys.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum StrayText {
    #[default]
    Unlikely,
    /// A key that would have opened a confirmation was refused.
    Expected,
    /// Until a key that is not text.
    Ignored,
}

#[derive(Default)]
pub struct App {
    pub session: Session,
    pub health: Option<Health>,
    /// How many things wait for a person.
    pub work: Option<i64>,
    pub in_flight: usize,
    pub has_engine: bool,
    pub is_unconfigured: bool,
    pub stray_text: StrayText,
    /// Until the operator selects something else.
    pub last_change: Option<Intent>,
    pub view: View,
    views: Vec<Screen>,
    /// The screens opened from the view; the last is on show.
    pub trail: Vec<Screen>,
    /// The last has the keys.
    pub dialogs: Vec<Dialog>,
    pub prompt: Option<(Prompt, Input)>,
    pub notice: Option<Notice>,
    /// Since when the display has been frozen.
    pub frozen: Option<Time>,
    pub quit: bool,
    pub effects: FrameEffects,
    /// The last key was an `Esc` that left a narrower selection.
    pub widened: bool,
    pub outbox: PendingRequests,
    health_feed: Feed,
    work_feed: Feed,
    /// The database's time, and the uptime at which it was heard.
    heard: (Time, Duration),
    /// The changes and exports under way. Their results are shown wherever the operator has gone since.
    under_way: Vec<RequestId>,
}

impl App {
    /// `now` serves until the database has told its own time.
    pub fn new(session: Session, now: Time) -> Self {
        let views = View::iter().map(View::screen).collect();
        Self { session, views, heard: (now, Duration::ZERO), ..Self::default() }
    }

    /// Sets the time since the console started.
    pub fn at(&mut self, uptime: Duration) -> &mut Self {
        self.outbox.uptime = uptime;
        self
    }

    fn since_heard(&self) -> Duration {
        self.outbox.uptime.saturating_sub(self.heard.1)
    }

    pub fn clock(&self) -> ScreenClock {
        ScreenClock {
            now: self.frozen.unwrap_or(self.heard.0 + self.since_heard()),
            zone: self.session.zone,
            is_printed: false,
        }
    }

    pub fn screen(&self) -> &Screen {
        self.trail.last().unwrap_or(&self.views[self.view as usize])
    }

    pub fn screen_mut(&mut self) -> &mut Screen {
        self.trail.last_mut().unwrap_or(&mut self.views[self.view as usize])
    }

    pub fn on_list(&mut self, change: impl FnOnce(&mut List)) {
        self.screen_mut().list_mut().map(change);
    }

    /// The names of the screens that `Esc` goes back through, and then of this one.
    pub fn crumbs(&self) -> Vec<String> {
        std::iter::once(self.view.to_string()).chain(self.trail.iter().map(Screen::title)).collect()
    }

    /// The open confirmation. No dialog opens over one.
    pub fn confirmation(&mut self) -> Option<&mut Confirm> {
        if let Some(Dialog::Confirm(confirm)) = self.dialogs.last_mut() { Some(confirm) } else { None }
    }

    /// The first view, apart from a dashboard, that has this list, and which of its lists that is.
    pub fn view_with(&self, listing: &Listing) -> Option<(View, usize)> {
        let mut views = View::iter().zip(&self.views).filter(|(_, screen)| screen.dashboard.is_none());
        views.find_map(|(view, screen)| Some((view, screen.lists.iter().position(|list| list.base == *listing)?)))
    }

    /// How old the data on the screen is, and why, once answers are late or refused.
    pub fn staleness(&self) -> Option<(Duration, Option<&str>)> {
        let why = self.health_feed.refusal.as_ref().map(|refusal| refusal.message.as_str());
        let uptime = self.outbox.uptime;
        let header = (why.is_some() || self.health_feed.overdue(uptime).is_some()).then(|| self.since_heard());
        self.screen().feeds().filter_map(|feed| feed.overdue(uptime)).chain(header).max().map(|age| (age, why))
    }

    pub fn tell(&mut self, tone: Tone, text: impl Into<String>) {
        self.notice = Some(Notice { tone, text: text.into(), since: self.outbox.uptime });
    }

    /// Sends a change or an export.
    pub fn start(&mut self, request: Request) -> RequestId {
        let ticket = self.outbox.send(request);
        self.under_way.push(ticket);
        ticket
    }

    /// Applies `change` to the feeds of all that is on show.
    pub fn each_feed(&mut self, change: impl Fn(&mut Feed)) {
        change(&mut self.health_feed);
        change(&mut self.work_feed);
        self.screen_mut().feeds_mut().for_each(&change);
        if let Some(Dialog::Watch(watch)) = self.dialogs.last_mut() {
            change(&mut watch.feed);
        }
    }

    /// What has to be asked now, for all that is on show.
    pub fn requests(&mut self) -> Vec<(RequestId, Request)> {
        let outbox = &mut self.outbox;
        self.health_feed.want(Request::Health, outbox);
        self.work_feed.want(Request::Count(WorkList.into()), outbox);
        let screen = self.trail.last_mut().unwrap_or(&mut self.views[self.view as usize]);
        screen.follow_selection();
        for list in &mut screen.lists {
            if let Some(request) = list.request() {
                list.feed.want(request, outbox);
            }
            if list.is_partial() {
                list.count_feed.want(Request::Count(list.listing()), outbox);
            }
        }
        if let Some(listing) = screen.detail.listing() {
            screen.detail.feed.want(Request::rows(listing), outbox);
        }
        if let Some(dialog) = self.dialogs.last_mut() {
            dialog.ask(outbox);
        }
        outbox.take()
    }

    pub fn on_tick(&mut self, in_flight: usize) {
        let uptime = self.outbox.uptime;
        self.notice.take_if(|notice| uptime >= notice.since + NOTICE);
        if self.frozen.is_none() {
            self.in_flight = in_flight;
            self.each_feed(|feed| feed.refresh(uptime));
        }
    }

    /// The uptime at which [`App::on_due`] has something to do.
    pub fn due(&self) -> Option<Duration> {
        if let Some(Dialog::Confirm(confirm)) = self.dialogs.last() { confirm.consent.due() } else { None }
    }

    pub fn on_due(&mut self) {
        if self.due().is_some_and(|due| due <= self.outbox.uptime)
            && let Some(confirm) = self.confirmation()
        {
            let outcome = confirm.confirm();
            self.settle(outcome);
        }
    }

    pub fn on_answer(&mut self, ticket: RequestId, answer: Answer) {
        let uptime = self.outbox.uptime;
        if self.health_feed.awaits(ticket) {
            if let Some(Reply::Health(health)) = self.health_feed.accept(answer, uptime) {
                self.on_health(health);
            }
            return;
        } else if self.work_feed.awaits(ticket) {
            self.work = self.work_feed.accept(answer, uptime).and_then(Reply::try_as_count).or(self.work);
            return;
        } else if self.under_way.contains(&ticket) {
            self.under_way.retain(|other| *other != ticket);
            return self.on_result(ticket, answer);
        }
        let clock = self.clock();
        for screen in self.views.iter_mut().chain(&mut self.trail) {
            if let Some(list) = screen.lists.iter_mut().find(|list| list.feed.awaits(ticket)) {
                if let Some(Reply::Rows(rows)) = list.feed.accept(answer, uptime) {
                    list.fill(rows, clock);
                }
                return self.pass_through();
            } else if let Some(list) = screen.lists.iter_mut().find(|list| list.count_feed.awaits(ticket)) {
                list.total = list.count_feed.accept(answer, uptime).and_then(Reply::try_as_count);
                return;
            } else if screen.detail.feed.awaits(ticket) {
                if let Some(Reply::Rows(mut rows)) = screen.detail.feed.accept(answer, uptime) {
                    screen.detail.page = rows.pop();
                }
                return;
            }
        }
        if let Some(dialog) = self.dialogs.last_mut() {
            let outcome = dialog.on_answer(ticket, answer, uptime);
            self.settle(outcome);
        }
    }

    /// A list that is only a way in leads straight on if it has one row: to the next list, or else into the row.
    fn pass_through(&mut self) {
        let Some(screen) = self.trail.last_mut() else { return };
        let Some(list) = screen.lists.first_mut().filter(|list| list.loaded) else { return };
        if !std::mem::take(&mut list.is_a_way_in) || list.len() != 1 || screen.focus != Pane::List(0) {
            return;
        }
        if screen.lists.len() > 1 {
            screen.focus_on(Pane::List(1));
        } else if let Some((_, link)) = screen.selection().first().and_then(|item| item.link()) {
            let way_in = screen.lists.first().map(|list| list.base.clone());
            self.trail.pop();
            self.open(link);
            if let Some(opened) = self.trail.last_mut() {
                opened.way_in = way_in;
            }
        }
    }

    fn on_health(&mut self, health: Health) {
        self.heard = (health.now, self.outbox.uptime);
        let alarms = |health: &Health| {
            let critical =
                health.attention.iter().filter(|item| item.severity == Severity::Critical && item.standing.is_new());
            BTreeSet::from_iter(critical.map(|item| item.id.clone()))
        };
        self.effects.bell |= self.health.as_ref().is_some_and(|before| !alarms(&health).is_subset(&alarms(before)));
        let clock = self.clock();
        for list in self.views.iter_mut().flat_map(|screen| &mut screen.lists) {
            if list.base.is(&ALERTS) {
                list.fill(health.attention.iter().cloned().map(Item::Attention).collect(), clock);
            } else if list.base.is(&NODES) {
                list.fill(health.nodes.iter().cloned().map(Item::Node).collect(), clock);
            }
        }
        self.health = Some(health);
    }

    fn on_result(&mut self, ticket: RequestId, answer: Answer) {
        let waiting = self.confirmation().filter(|confirm| confirm.performing == Some(ticket));
        match (answer, waiting) {
            (Ok(Reply::Done(done)), Some(_)) => self.after_change(done),
            (Ok(Reply::Done(done)), None) => self.tell_of(done),
            (Err(refusal), Some(confirm)) => confirm.on_failure(refusal),
            (Err(refusal), None) => self.tell(Tone::Bad, refusal.message),
            (Ok(_), _) => {}
        }
    }

    fn after_change(&mut self, done: Done) {
        let created = matches!(self.dialogs.first(), Some(Dialog::Job(editor)) if editor.is_new());
        self.dialogs.clear();
        self.dialogs.extend(done.requeue.map(|requeue| Dialog::Watch(RequeueWatch::new(requeue).into())));
        self.on_list(List::clear_marks);
        if let Some(case) = done.case.filter(|_| created) {
            let jobs = CaseFilter { kind: Some(CaseKind::Job), ..CaseFilter::default() };
            self.open(RowLink::Row(jobs.into(), Some(RowId::Subject(Subject::Case(case)))));
        }
        self.frozen = None;
        self.each_feed(Feed::expire);
        self.tell_of(done);
    }

    fn tell_of(&mut self, done: Done) {
        let in_full = done.skipped.unwrap_or(0) == 0 && !done.is_refused() && done.approval.is_none();
        self.tell(
            if in_full { Tone::Good } else { Tone::Warning },
            done.message.replace(".\n", ". ").replace('\n', "; "),
        );
    }
}
