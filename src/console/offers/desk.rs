//! The keys of a shift: alerts, work, notes, and putting a slip right.

use super::{Offered, choose, confirm, for_selection, repairs};
use crate::{
    console::{
        app::App,
        command::{Command, Edited},
        panes::list::Marks,
        views::View,
    },
    model::*,
    rows::{Item, SearchFor, rejected_rows},
};

fn on_alert(app: &App, verb: &'static str, intent: impl Fn(Vec<AlertId>) -> Intent) -> Offered {
    for_selection(app, |item| match item {
        Item::Attention(item) => confirm(if item.standing.is_new() { verb } else { "" }, intent(vec![item.id.clone()])),
        _ => Err("Select something that needs attention first.".into()),
    })
}

pub fn acknowledge(app: &App) -> Offered {
    on_alert(app, "ack", Intent::Acknowledge)
}

pub fn snooze(app: &App) -> Offered {
    on_alert(app, "snooze", |ids| Intent::Snooze(ids, "4h".into()))
}

/// The marked work, or else the selected.
fn chosen(app: &App) -> Vec<&WorkItem> {
    let items: Vec<&Item> = match app.screen().list().map(|list| (list, &list.marks)) {
        Some((_, Marks::These(marked))) if !marked.is_empty() => marked.values().collect(),
        list => list.and_then(|(list, _)| list.selected()).into_iter().collect(),
    };
    items.into_iter().filter_map(|item| if let Item::Work(work) = item { Some(work) } else { None }).collect()
}

fn subjects(work: &[&WorkItem]) -> Vec<Subject> {
    work.iter().map(|item| item.subject).collect()
}

/// Offers those of the actions that `wanted` picks which all of the chosen work has. `None` where no work is chosen.
pub(super) fn on_work(app: &App, verb: &'static str, wanted: fn(&str) -> bool) -> Option<Offered> {
    let work = chosen(app);
    let is_shared = |action: &String| work.iter().all(|item| item.actions.contains(action));
    let shared = work.first()?.actions.iter().filter(|action| wanted(action) && is_shared(action));
    let option = |action: &String| Some((action.clone(), Intent::on_each(&subjects(&work), action).ok()?));
    let mut options: Vec<_> = shared.filter_map(option).collect();
    Some(match (options.len(), work.as_slice()) {
        (0, [_]) => Err(format!("It has no such action as {verb}.")),
        (0, _) => Err(format!("The marked items cannot all {verb} alike. Esc unmarks them.")),
        (1, _) if verb != "act" => confirm(verb, options.remove(0).1),
        (_, [only]) => choose(verb, format!("Which action on {}?", only.subject.id()), options),
        _ => choose(verb, format!("Which action on all {}?", work.len()), options),
    })
}

pub fn take(app: &App) -> Offered {
    match chosen(app) {
        work if work.is_empty() => Err("T takes something that waits for a person. w lists those.".into()),
        work if work.iter().all(|item| item.owner.as_ref() == Some(&app.session.user)) => {
            confirm("give back", Intent::GiveBack(subjects(&work)))
        }
        work => confirm("take", Intent::Take(subjects(&work))),
    }
}

/// It is in the footer where work is.
pub fn note(app: &App) -> Offered {
    match subjects(&chosen(app)) {
        work if !work.is_empty() => confirm("note", Intent::Note(work)),
        _ if app.view == View::Handover && app.trail.is_empty() => confirm("shift note", Intent::ShiftNote),
        _ => for_selection(app, |item| {
            let subject = item.subject().or(rejects_in(item).map(Subject::Case));
            let subject = subject
                .ok_or("M adds a note to a case, a dispute or a record; or in :handover, for the next shift.")?;
            confirm(if let Subject::Dispute(_) = subject { "note" } else { "" }, Intent::Note(vec![subject]))
        }),
    }
}

/// What takes a change back, if it moved disputes or took actions.
fn undoing(change: &Intent) -> Option<Intent> {
    match change {
        Intent::Act { dispute, .. } | Intent::Undo(dispute) => Some(Intent::Undo(*dispute)),
        Intent::TakeAction(act) => Some(Intent::ChangeCases(CaseChoice::Id(act.case), CaseChange::Undo)),
        Intent::Each(all) => all.iter().map(undoing).collect::<Option<_>>().map(Intent::Each),
        _ => None,
    }
}

/// A change can take its row off the list, and leave the cursor on the next. So straight after one, that is the aim.
pub fn undo(app: &App) -> Offered {
    if let Some(change) = &app.last_change {
        let undo = undoing(change)
            .ok_or("U cannot take your last change back. For a dispute's or a case's, move to it first.")?;
        return confirm("undo", undo);
    }
    let by_hand = |detail: &DisputeDetail| detail.history.last().is_some_and(|line| line.by.is_some());
    let verb = if app.screen().detail.disputes().iter().any(by_hand) { "undo" } else { "" };
    for_selection(app, |item| match item {
        Item::Dispute(dispute) => confirm(verb, Intent::Undo(dispute.key)),
        _ if let Some((id, story)) = repairs::story_of(app, item) => {
            let verb = if story.last_action.is_some() { "undo" } else { "" };
            confirm(verb, Intent::ChangeCases(CaseChoice::Id(id), CaseChange::Undo))
        }
        _ => Err("U takes back a person's last move on a dispute, or action on a case. Select one first.".into()),
    })
}

/// The case whose rejected rows an alert is about.
fn rejects_in(item: &Item) -> Option<CaseId> {
    if let Item::Attention(Attention { target: Target::Rejects(case), .. }) = item { Some(*case) } else { None }
}

pub fn edit(app: &App) -> Offered {
    let detail = |item: &Item| {
        app.screen().detail.records().iter().find(|detail| item.subject() == Some(Subject::Record(detail.record.id)))
    };
    for_selection(app, |item| match (item, detail(item)) {
        (Item::Record(record), _) if record.kind == RecordKind::Visa => Err("Visa's items cannot be edited.".into()),
        (Item::Record(record), _) if !record.can_be_retried() => {
            Err(format!("Record {} is {}; edit one that has failed or is held.", record.id, record.status))
        }
        (Item::Record(record), Some(detail)) => {
            let title = format!("Payload of record {}", record.id);
            Ok(("edit", Command::EditJson(title, detail.payload.clone(), Edited::Payload(detail.record.seen()))))
        }
        (Item::Reject(row), _) => match (row.mended_as, &row.fields) {
            (Some(record), _) => Err(format!("It has been mended already, as record {record}.")),
            (_, Some(fields)) => {
                Ok(("mend", Command::EditJson(item.name(), fields.clone(), Edited::Row(row.case, row.reject.line))))
            }
            (_, None) => {
                Err("Only a row for a queue can be mended by itself. e exports the rejected rows, to send again."
                    .into())
            }
        },
        (Item::Case(Case { id, detail: CaseDetail::Ingest(file), .. }), _)
            if file.stages.iter().any(|run| run.rejected > 0) =>
        {
            Ok(("rejects", Command::Open(rejected_rows(*id))))
        }
        _ if let Some((id, story)) = repairs::story_of(app, item) => repairs::edit_data(id, story),
        _ if let Some(case) = rejects_in(item) => Ok(("", Command::Open(rejected_rows(case)))),
        _ => Err("E edits the record or the case whose details are shown, or a rejected row.".into()),
    })
}

/// It works everywhere, and is in the footer where disputes are, or are missed.
pub fn import(app: &App) -> Offered {
    let is_missed = |item: &Item| matches!(item, Item::Failure(group) if group.cause.as_str() == "dispute-not-found");
    let is_near =
        app.view == View::Disputes || app.screen().list().and_then(|list| list.selected()).is_some_and(is_missed);
    confirm(if is_near { "import" } else { "" }, Intent::ImportDisputes(String::new()))
}

pub fn erase(app: &App) -> Offered {
    let screen = app.screen();
    let listing = screen.way_in.as_ref().or(screen.lists.first().map(|list| &list.base));
    // A page's own keys need the room in the footer.
    let verb = if screen.way_in.is_some() { "" } else { "erase" };
    match listing.and_then(|listing| listing.get()) {
        Some(SearchFor(text)) => confirm(verb, Intent::Erase(text.clone())),
        _ => Err("P erases a customer. First press : and find their key, or the value of a search field.".into()),
    }
}
