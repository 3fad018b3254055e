//! What each view and dialog looks like, and that no size breaks one.

use super::{Desk, service::FakeService};
use crate::console::keys::BINDINGS;
use crate::model::Rule;

/// Every screen, and the keys that reach it.
pub const SCREENS: &[(&str, &str)] = &[
    ("overview", ""),
    ("cases", "2"),
    ("queues", "3 j"),
    ("nodes", "3 Tab"),
    ("failures", "4 j"),
    ("jobs", "5"),
    ("schedules", "6"),
    ("ingestion", "7"),
    ("disputes", "8"),
    ("audit", "9"),
    ("records", "4 j Enter Space Space"),
    ("record", "4 j Enter Enter"),
    ("case", "j Enter"),
    ("story", ":1000482001 Enter"),
    ("filter", "4 /visa"),
    ("help", "?"),
    ("requeue", "4 j R"),
    ("dry_run", "4 j R d"),
    ("receipt", "4 j R y Enter"),
    ("dismiss", "4 D"),
    ("retry_tracker", "5 R"),
    ("new_job", "N Tab Tab many Enter"),
    ("change_job", "5 j C"),
    ("finalise", "5 j F"),
    ("act", "8 A"),
    ("export", "2 e"),
    ("work", "w"),
    ("errors", "4 G Enter"),
    ("found", ":42.50 Enter"),
    ("report", ":report Enter"),
    ("graphs", ":graphs Enter"),
    ("running", "r"),
    ("output", "r l"),
    ("map", ":map Enter"),
    ("tonight", ":tonight Enter"),
    ("tune", "3 C 8"),
    ("suggestions", ":no"),
    ("help_search", "? /sid"),
];

#[test]
fn every_view_and_dialog_at_80_by_24() {
    for (name, keys) in SCREENS {
        insta::assert_snapshot!(*name, Desk::new(80, 24).press(keys).text(), keys);
    }
}

#[test]
fn larger_terminals_are_used() {
    insta::assert_snapshot!("overview_120x36", Desk::new(120, 36).text());
    insta::assert_snapshot!("jobs_200x20", Desk::new(200, 20).press("5").text());
}

#[test]
fn empty_panes_say_what_would_fill_them() {
    let mut desk = Desk::of(FakeService::empty(), None, (80, 24));
    insta::assert_snapshot!("overview_empty", desk.text());
    for view in 2..=9 {
        desk.press(&view.to_string()).shows("┃  No ");
    }
}

#[test]
fn no_size_panics() {
    let widths = [0, 1, 2, 39, 40, 41, 47, 59, 79, 100, 170];
    let heights = [0, 1, 11, 12, 13, 15, 24];
    let mut desk = Desk::new(80, 24);
    desk.service.records.truncate(9);
    for (_, keys) in SCREENS {
        desk.size = (80, 24);
        desk.press("Esc Esc Esc 3 Esc 4 Esc g 5 g 1 g").press(keys);
        for size in widths.into_iter().flat_map(|width| heights.map(|height| (width, height))).chain([(500, 150)]) {
            desk.size = size;
            let drawn = desk.cells().content.iter().any(|cell| cell.symbol() != " ");
            assert_eq!(drawn, size.0 > 0 && size.1 > 0, "{keys} at {size:?}");
        }
    }
}

#[test]
fn no_run_of_keys_panics_or_changes_anything_without_y() {
    let keys = "1 2 3 4 5 6 7 8 9 R S A F N C X H D E K Z T M U I l t v r m w Enter Enter Enter Esc Esc Esc Tab Tab Space a / : f s o z e p j j k \
                g G PgUp PgDn Left Right Backspace d ? 東";
    let keys: Vec<&str> = keys.split_whitespace().collect();
    let mut random = fastrand::Rng::with_seed(7);
    let mut desk = Desk::new(80, 24);
    desk.service.records.truncate(30);
    for _ in 0..600 {
        desk.size = (random.u16(30..120), random.u16(8..30));
        desk.press(keys[random.usize(..keys.len())]).wait(random.u32(..2));
    }
    assert_eq!((desk.performed(), desk.app.quit), (Vec::new(), false));
}

#[test]
fn the_manual_has_every_key_and_every_rule() {
    let manual = include_str!("../../../docs/operating.md");
    for label in BINDINGS.iter().flat_map(|binding| binding.label.split(' ')) {
        assert!(manual.contains(&format!("`{label}`")), "docs/operating.md lacks the key {label}");
    }
    for rule in <Rule as strum::IntoEnumIterator>::iter() {
        assert!(manual.contains(&format!("### {rule}\n")), "docs/operating.md lacks the rule {rule}");
    }
}
