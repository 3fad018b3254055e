//! What the `:` prompt suggests: views, the configuration's parts by their names, and a search.

use strum::IntoEnumIterator;

use super::{command::Command, views::View};
use crate::{
    model::{Session, mask_cards},
    rows::{RowLink, SearchFor, link_to},
};

const NOTHING_FOUND: &str =
    "Nothing is found. Try a case number, ARN, RRN, last four digits, amount, merchant, key or file name.";

pub struct Suggestion {
    pub name: String,
    pub about: String,
    pub command: Command,
}

/// First those whose names start with the text, then the search, then those that only hold it.
pub fn suggestions(session: &Session, text: &str) -> Vec<Suggestion> {
    let typed = text.trim().to_lowercase();
    // 0 where the name is the text, 1 where it starts so, and 3 where it holds it.
    let rank = |name: &str| match name.to_lowercase() {
        name if name == typed => Some(0),
        name if name.starts_with(&typed) => Some(1),
        name => name.contains(&typed).then_some(3),
    };
    let view = |view: View| {
        let name = view.to_string().to_lowercase();
        let rank = rank(&name).into_iter().chain(rank(&view.short_name())).min()?;
        Some((rank, Suggestion { name, about: view.about().into(), command: Command::Show(view) }))
    };
    let parts = session.parts.iter().filter_map(|part| {
        let rank = rank(&part.name).or(rank(&part.to_string()).filter(|_| typed.contains(' ')))?;
        Some((
            rank,
            Suggestion {
                name: part.name.clone(),
                about: part.kind.to_string(),
                command: Command::Open(link_to(part)?),
            },
        ))
    });
    let search = (!typed.is_empty()).then(|| {
        let shown = mask_cards(text.trim());
        let found = RowLink::list(format!("Found by {shown}"), SearchFor(text.trim().into()), NOTHING_FOUND);
        let about = "any number, amount, merchant, key or file".into();
        (2, Suggestion { name: format!("find {shown}"), about, command: Command::Open(found) })
    });
    let mut all = Vec::from_iter(View::iter().filter_map(view).chain(parts).chain(search));
    all.sort_by_key(|(rank, _)| *rank);
    all.into_iter().map(|(_, suggestion)| suggestion).collect()
}
