//! What each key would do to the present selection, or why it does not apply.

pub mod changes;

use crossterm::event::KeyCode;

use super::app::App;
use super::command::Command;
use super::panes::{describe::remedy, item::Item, list::List, list::Marks};
use super::scopes::scopes;
use super::screen::Pane;
use super::views::{Place, View};
use crate::model::{Case, CaseDetail, ExportFormat, Intent, Listing, Request};

/// A word for the footer, which may be empty, and the command.
pub type Offered = Result<(&'static str, Command), String>;

fn list(app: &App) -> Result<&List, String> {
    app.screen().list().ok_or_else(|| "That key works on a list, and this pane is not one.".into())
}

/// The first selected item's offer; failing all, the first refusal.
fn for_selection(app: &App, offer: impl Fn(&Item) -> Offered) -> Offered {
    let offers = app.screen().selection().iter().map(offer).reduce(|first, next| match (first, next) {
        (Err(_), Ok(next)) => Ok(next),
        (first, _) => first,
    });
    offers.unwrap_or_else(|| Err("Nothing is selected.".into()))
}

pub fn open(app: &App) -> Offered {
    let screen = app.screen();
    for_selection(app, |item| match (item, Place::inside(item)) {
        (Item::Attention(attention), place) => {
            let tell = Command::Tell(format!("Remedy: {}", remedy(attention)));
            Ok(match place {
                Some((verb, place)) => (verb, Command::Both(Box::new([Command::Open(place), tell]))),
                None => ("remedy", tell),
            })
        }
        (_, Some((_, Place::Page(request))))
            if screen.lists.is_empty() && Some(&*request) == screen.detail.request().as_ref() =>
        {
            story_of(item)
        }
        (_, Some((verb, place))) => Ok((verb, Command::Open(place))),
        (_, None) if screen.list().is_some() => Ok(("details", Command::Focus(Pane::Detail))),
        (_, None) => Err("There is nothing more to open.".into()),
    })
}

/// From a Visa record's own page, `Enter` goes on to its dispute.
fn story_of(item: &Item) -> Offered {
    match item {
        Item::Record(record)
            if record.sid.is_some()
                && let Some(key) = &record.key =>
        {
            Ok(("story", Command::Open(Place::page(Request::Find(key.clone())))))
        }
        _ => Err("There is nothing more to open.".into()),
    }
}

/// Undoes the latest thing that narrowed the view.
pub fn back(app: &App) -> Offered {
    let screen = app.screen();
    Ok(match screen.list() {
        Some(list) if !list.marks.is_empty() => ("unmark", Command::OnList(List::clear_marks)),
        _ if screen.zoomed => ("unzoom", Command::Zoom),
        Some(list) if !list.filter().is_empty() => ("clear filter", Command::OnList(|list| list.set_filter(""))),
        Some(list) if list.scope.is_some() => ("show all", Command::Scope(None, list.base.clone())),
        None if !screen.lists.is_empty() => ("back", Command::Focus(Pane::List(screen.followed))),
        _ if !app.trail.is_empty() => ("back", Command::Close),
        _ => ("", Command::Show(View::OVERVIEW)),
    })
}

fn markable(app: &App) -> Result<&List, String> {
    let has_marks = |list: &&List| matches!(list.base, Listing::Records(_) | Listing::Failures) && list.len() > 0;
    app.screen().list().filter(has_marks).ok_or_else(|| "Only records and failure causes can be marked.".into())
}

pub fn mark(app: &App) -> Offered {
    match markable(app)?.marks {
        Marks::All => Err("All that match are marked. Esc unmarks them.".into()),
        Marks::These(_) => Ok(("mark", Command::OnList(List::toggle_mark))),
    }
}

pub fn mark_all(app: &App) -> Offered {
    markable(app).map(|_| ("mark all", Command::OnList(List::mark_all)))
}

pub fn next_pane(app: &App, key: KeyCode) -> Offered {
    if app.screen().lists.is_empty() {
        return Err("This screen has one pane. Esc goes back.".into());
    }
    Ok(("next pane", Command::NextPane { forwards: matches!(key, KeyCode::Tab | KeyCode::Right) }))
}

pub fn filter(app: &App) -> Offered {
    list(app).map(|_| ("filter", Command::Filter))
}

pub fn scope(app: &App) -> Offered {
    let base = &list(app)?.base;
    let parts = scopes(base);
    if parts.is_empty() {
        return Err("This list has no parts to choose from. / filters it by text.".into());
    }
    let parts = parts.into_iter().map(|(name, listing)| (name.clone(), Command::Scope(Some(name), listing)));
    let all = ("All".to_owned(), Command::Scope(None, base.clone()));
    Ok(("show", Command::Choose("Show".into(), std::iter::once(all).chain(parts).collect())))
}

/// A long list has one order, that of its key, which can only be reversed.
pub fn sort(app: &App, key: KeyCode) -> Offered {
    let reverses = list(app)?.is_paged() || key == KeyCode::Char('o');
    Ok(("sort", Command::OnList(if reverses { List::reverse } else { List::sort_by_next })))
}

pub fn zoom(app: &App) -> Offered {
    match app.screen() {
        screen if screen.lists.is_empty() => Err("This pane already fills the screen.".into()),
        screen => Ok((if screen.zoomed { "" } else { "zoom" }, Command::Zoom)),
    }
}

pub fn export(app: &App) -> Offered {
    let rejects = for_selection(app, |item| match item {
        Item::Case(case @ Case { detail: CaseDetail::Ingest(ingest), .. })
            if ingest.stages.iter().any(|run| run.rejected > 0) =>
        {
            Ok(("export rejects", Command::Confirm(Intent::ExportRejects(case.id, ".".into()))))
        }
        _ => Err(String::new()),
    });
    let list = match list(app) {
        Ok(list) => list,
        Err(why) => return rejects.map_err(|_| why),
    };
    let option = |name: &str, format| (name.to_owned(), Command::Export(list.listing(), format));
    let mut options = vec![option("CSV, for a spreadsheet", ExportFormat::Csv), option("JSON", ExportFormat::Json)];
    options
        .extend(rejects.map(|(_, command)| ("Only this case's rejected rows, to mend and send again".into(), command)));
    let rows = if list.is_paged() { "every row that matches" } else { "the whole list" };
    Ok(("export", Command::Choose(format!("Export {rows}"), options)))
}

pub fn copy(app: &App) -> Offered {
    for_selection(app, |item| Ok(("copy", Command::Copy(item.name()))))
}

pub fn freeze(app: &App) -> Offered {
    Ok((if app.frozen.is_some() { "unfreeze" } else { "" }, Command::Freeze))
}
