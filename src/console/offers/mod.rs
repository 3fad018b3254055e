//! What each key would do to the present selection, or why it does not apply.

pub mod changes;
pub mod desk;
pub mod looks;
pub mod repairs;

use crossterm::event::KeyCode;

use super::{
    app::App,
    command::Command,
    panes::list::{List, Marks},
    request::Request,
    screen::Pane,
    views::View,
};
use crate::model::{Case, CaseDetail, CaseKind, ExportFormat, Intent, Record, counted};
use crate::rows::{GraphsOf, Item, ListStyle, RowLink, StoryOf, remedy};

/// A word for the footer, which may be empty, and the command.
pub type Offered = Result<(&'static str, Command), String>;

fn confirm(verb: &'static str, intent: Intent) -> Offered {
    Ok((verb, Command::Confirm(intent)))
}

/// A menu of changes, each of which leads to its confirmation.
fn choose(verb: &'static str, title: String, options: impl IntoIterator<Item = (String, Intent)>) -> Offered {
    let options = options.into_iter().map(|(name, intent)| (name, Command::Confirm(intent)));
    Ok((verb, Command::Choose(title, options.collect())))
}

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

/// In the details, every id that they name is offered too.
pub fn open(app: &App) -> Offered {
    let screen = app.screen();
    let own = open_selected(app);
    let Some(shown) = screen.detail.shown().filter(|_| screen.list().is_none()) else { return own };
    let mut others = shown.further_links();
    for subject in screen.detail.mentions(&app.session.prefixes, app.clock()) {
        others.push((subject.in_words(), RowLink::page(subject)));
    }
    let others = others.into_iter().map(|(name, link)| (name, Command::Open(link)));
    let mut options = Vec::from_iter(
        own.iter().map(|(verb, command)| (format!("{verb}: {}", shown.title()), command.clone())).chain(others),
    );
    match (options.len(), own) {
        (1, Err(_)) => Ok(("open", options.remove(0).1)),
        (0 | 1, own) => own,
        _ => Ok(("open", Command::Choose("Open".into(), options))),
    }
}

fn open_selected(app: &App) -> Offered {
    let screen = app.screen();
    for_selection(app, |item| match (item, item.link()) {
        (Item::Attention(attention), place) => {
            let tell = Command::Tell(format!("Remedy: {}", remedy(attention)));
            Ok(match place {
                Some((verb, place)) => (verb, Command::Both(Box::new([Command::Open(place), tell]))),
                None => ("remedy", tell),
            })
        }
        (_, Some((_, RowLink::Page(page)))) if screen.whole_page().as_ref() == Some(&page) => story_of(item),
        (_, Some((verb, place))) => Ok((verb, Command::Open(place))),
        (_, None) if screen.list().is_some() => Ok(("details", Command::Focus(Pane::Detail))),
        (_, None) => Err("There is nothing more to open.".into()),
    })
}

/// From a Visa record's own page, `Enter` goes on to its dispute.
fn story_of(item: &Item) -> Offered {
    match item {
        Item::Record(Record { sid: Some(_), key: Some(key), .. }) => {
            Ok(("story", Command::Open(RowLink::page(StoryOf(key.clone())))))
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
        _ => ("", Command::Show(View::Overview)),
    })
}

fn markable(app: &App) -> Result<&List, String> {
    let has_marks = |list: &&List| {
        matches!(list.selected(), Some(Item::Record(_) | Item::Failure(_) | Item::Error(_) | Item::Work(_)))
    };
    app.screen().list().filter(has_marks).ok_or_else(|| "Only records, causes, errors and work can be marked.".into())
}

pub fn mark(app: &App) -> Offered {
    match markable(app)?.marks {
        Marks::All => Err("All that match are marked. Esc unmarks them.".into()),
        Marks::These(_) => Ok(("mark", Command::OnList(List::toggle_mark))),
    }
}

pub fn mark_range(app: &App) -> Offered {
    let list = markable(app)?;
    mark(app).map(|_| (if list.is_marking { "end range" } else { "range" }, Command::OnList(List::toggle_marking)))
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
    if let Some(page) = app.screen().whole_page()
        && let pages @ [_, ..] = &page.scopes(app.clock(), &app.session)[..]
    {
        let options = pages.iter().map(|(name, page)| (name.clone(), Command::Ask(page.clone())));
        return Ok((
            if page.get::<GraphsOf>().is_some() { "period or queue" } else { "period" },
            Command::Choose("Show".into(), options.collect()),
        ));
    }
    let base = &list(app)?.base;
    let parts = base.scopes(app.clock(), &app.session);
    if parts.is_empty() {
        return Err("This list has no parts to choose from. / filters it by text.".into());
    }
    let parts = parts.into_iter().map(|(name, listing)| (name.clone(), Command::Scope(Some(name), listing)));
    let all = ("All".to_owned(), Command::Scope(None, base.clone()));
    Ok(("show", Command::Choose("Show".into(), std::iter::once(all).chain(parts).collect())))
}

/// A long list that has only one order can only be reversed.
pub fn sort(app: &App, key: KeyCode) -> Offered {
    let list = list(app)?;
    if list.shape == ListStyle::Drawing {
        return Err("A drawing keeps its order.".into());
    }
    let reverses = (list.is_paged() && list.base.sorted_by_next().is_none()) || key == KeyCode::Char('o');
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
            confirm("export rejects", Intent::ExportRejects(case.id, ".".into()))
        }
        Item::Reject(row) if row.case.kind == CaseKind::Ingest => {
            confirm("export rejects", Intent::ExportRejects(row.case, ".".into()))
        }
        _ => Err(String::new()),
    });
    let detail = &app.screen().detail;
    if let (Some(Item::Handover(_)), Some(page)) = (&detail.page, detail.listing()) {
        return Ok(("export", Command::Export(Request::Export(page, ExportFormat::Text, None))));
    }
    let (listing, rows) = match (list(app), detail.listing()) {
        (Ok(list), _) if !list.is_paged() && !list.filter().is_empty() => {
            (list.listing(), Some(Vec::from_iter(list.rows().map(|row| row.item.clone()))))
        }
        (Ok(list), _) => (list.listing(), None),
        (_, Some(page)) if detail.page.as_ref().is_some_and(|item| item.exported().is_some()) => (page, None),
        (Err(why), _) => return rejects.map_err(|_| why),
    };
    let option =
        |name: &str, format| (name.to_owned(), Command::Export(Request::Export(listing.clone(), format, rows.clone())));
    let mut options = vec![option("CSV, for a spreadsheet", ExportFormat::Csv), option("JSON", ExportFormat::Json)];
    options
        .extend(rejects.map(|(_, command)| ("Only this case's rejected rows, to mend and send again".into(), command)));
    let what =
        rows.map_or("every row that matches".into(), |rows| format!("the {} shown", counted(rows.len() as i64, "row")));
    Ok(("export", Command::Choose(format!("Export {what}"), options)))
}

/// It is in the footer of the first screen while something waits.
pub fn work(app: &App) -> Offered {
    let is_news = app.view == View::Overview && app.trail.is_empty() && app.work > Some(0);
    Ok((if is_news { "work" } else { "" }, Command::Show(View::Work)))
}

pub fn copy(app: &App) -> Offered {
    for_selection(app, |item| Ok(("copy", Command::Copy(item.name()))))
}

pub fn freeze(app: &App) -> Offered {
    Ok((if app.frozen.is_some() { "unfreeze" } else { "" }, Command::Freeze))
}

/// It asks first, unless another node is known to be alive or this console has none.
pub fn quit(app: &App) -> Offered {
    let health = app.health.as_ref().filter(|_| app.frozen.is_none() && app.staleness().is_none());
    let has_company = health.is_some_and(|health| health.nodes.iter().filter(|node| node.alive).count() > 1);
    Ok(("quit", if app.has_engine && !has_company { Command::AskToQuit } else { Command::Quit }))
}
