//! What reaches the terminal.

use ratatui::buffer::Buffer;

use super::{Desk, samples, screens::SCREENS, service::FakeService, text_of};
use crate::console::terminal::{Capabilities, ScreenFrame};
use crate::model::is_unprintable;

fn bytes(cells: Buffer, shown: &Buffer) -> String {
    String::from_utf8(ScreenFrame { cells, effects: Default::default() }.bytes(shown).unwrap()).unwrap()
}

fn painted(desk: &mut Desk, look: Capabilities) -> String {
    let mut cells = desk.cells();
    look.apply(&mut cells);
    bytes(cells, &Buffer::default())
}

/// The numbers in every sequence that sets a style.
fn style_codes(painted: &str) -> Vec<u8> {
    let sequences = painted.split("\x1b[").filter_map(|rest| {
        let end = rest.find(|character: char| character.is_ascii_alphabetic())?;
        rest[end..].starts_with('m').then(|| &rest[..end])
    });
    sequences.flat_map(|codes| codes.split(';')).map(|code| code.parse().unwrap()).collect()
}

#[test]
fn the_environment_decides_the_look() {
    for (ascii, variables, unicode, colour) in [
        (false, "TERM=xterm LANG=en_GB.UTF-8", true, true),
        (false, "TERM=xterm LANG=C.utf8 NO_COLOR=1", true, false),
        (false, "TERM=xterm LANG=C.utf8 NO_COLOR= LC_ALL=", true, true),
        (true, "TERM=xterm LANG=en_GB.UTF-8", false, true),
        (false, "TERM=xterm LANG=en_GB.UTF-8 LC_ALL=C", false, true),
        (false, "TERM=vt100 LANG=en_GB.UTF-8", false, false),
    ] {
        let variable =
            |name: &str| variables.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?[1..].to_owned()));
        assert_eq!(Capabilities::of(ascii, variable).unwrap(), Capabilities { unicode, colour }, "{variables}");
    }
    assert!(Capabilities::of(false, |_| Some("dumb".into())).is_err());
}

#[test]
fn every_screen_keeps_to_sixteen_colours_or_to_none_and_has_an_ascii_form() {
    for (name, keys) in SCREENS {
        let mut desk = Desk::new(100, 30);
        desk.service.disputes.truncate(1);
        desk.press(keys);
        let coloured = style_codes(&painted(&mut desk, Capabilities { unicode: true, colour: true }));
        assert!(coloured.contains(&36) && coloured.iter().all(|code| matches!(code, 0..=7 | 30..=37 | 40..=47 | 90)));

        let plain = painted(&mut desk, Capabilities { unicode: false, colour: false });
        assert!(plain.is_ascii() && style_codes(&plain).iter().all(|code| *code <= 7), "{name}");
        assert_eq!(
            plain.matches('?').count(),
            desk.text().matches('?').count(),
            "{name} has a symbol with no ASCII form"
        );
    }
}

#[test]
fn status_and_cursor_show_in_plain_ascii() {
    let mut cells = Desk::new(80, 24).cells();
    Capabilities { unicode: false, colour: false }.apply(&mut cells);
    insta::assert_snapshot!("overview_ascii", text_of(&cells));
}

#[test]
fn frames_add_up_to_the_screen_and_an_unchanged_one_writes_nothing() {
    let mut desk = Desk::new(100, 30);
    let mut terminal = vt100::Parser::new(30.try_into().unwrap(), 100.try_into().unwrap(), 0);
    let mut shown = Buffer::default();
    for key in ["1", "8", "j", "?", "Esc", "A", "Esc", "4"] {
        let cells = desk.press(key).cells();
        terminal.process(bytes(cells.clone(), &shown).as_bytes());
        let rows: Vec<String> = terminal.screen().rows(0, 100).map(|row| row.trim_end().to_owned()).collect();
        assert_eq!(rows.join("\n"), text_of(&cells), "after {key}");
        shown = cells;
    }
    assert_eq!(bytes(desk.cells(), &shown), "");
}

#[test]
fn text_from_outside_is_shown_as_text_and_keeps_the_columns_straight() {
    let hostile = "\x1b]0;x\x07\u{202e}\u{9b}2J\n店👩‍💻e\u{301}".repeat(12);
    let mut service = FakeService::busy();
    service.attention[0].message = hostile.clone();
    service.attention[0].remedy = hostile.clone();
    service.failures[1] = samples::failure(&hostile, 1, &hostile, None, &hostile);
    service.disputes[0].merchant = Some(hostile.clone());
    service.records[0].error = Some(hostile.clone());
    service.cases.iter_mut().for_each(|case| (case.name, case.error) = (hostile.clone(), Some(hostile.clone())));
    let mut desk = Desk::of(service, None, (121, 36));
    for keys in ["1", "2", "4 j", "Enter", "Enter", "5", "7", "8", ":1000482001 Enter"] {
        let cells = desk.press(keys).shows("\\u{1b}]0;x").cells();
        assert!(!cells.content.iter().any(|cell| cell.symbol().contains(is_unprintable)), "{keys}");
        assert!((2..35).all(|y| "│┃╮┓╯┛".contains(cells[(120, y)].symbol())), "{}", text_of(&cells));
    }
}

#[test]
fn y_copies_by_osc_52() {
    let mut desk = Desk::new(80, 24);
    let cells = desk.press("2 y").cells();
    let bytes = ScreenFrame { cells: cells.clone(), effects: desk.app.effects }.bytes(&cells).unwrap();
    assert_eq!(bytes, b"\x1b]52;c;QlEtMTA0Mg==\x1b\\");
}
