//! Several lines of text to edit.

use crossterm::event::{Event, KeyCode, KeyModifiers};
use tui_input::{Input, backend::crossterm::EventHandler};

use super::{
    form::typing,
    text::{Line, join, muted, pad, plain, styled},
    theme::Tone,
};
use crate::model::printable;

const UNDO_STEPS: usize = 50;

#[derive(Clone)]
struct EditorState {
    /// Never empty.
    lines: Vec<Input>,
    row: usize,
}

pub struct TextEditor {
    state: EditorState,
    earlier: Vec<EditorState>,
    /// The first line on the screen, and how many fit there.
    top: usize,
    page: usize,
}

impl TextEditor {
    pub fn new(text: &str) -> Self {
        let lines = text.split('\n').map(|line| Input::new(line.into()).with_cursor(0)).collect();
        Self { state: EditorState { lines, row: 0 }, earlier: Vec::new(), top: 0, page: 1 }
    }

    pub fn text(&self) -> String {
        Vec::from_iter(self.state.lines.iter().map(Input::value)).join("\n")
    }

    /// Both count from 1.
    pub fn position(&self) -> (usize, usize) {
        (self.state.row + 1, self.state.line().cursor() + 1)
    }

    pub fn go_to(&mut self, line: usize, column: usize) {
        self.state.go_to(line.saturating_sub(1), column.saturating_sub(1));
    }

    /// Says whether the text has changed.
    pub fn on_event(&mut self, event: &Event) -> bool {
        let key = event.as_key_event();
        if key.is_some_and(|key| key.code == KeyCode::Char('z') && key.modifiers.contains(KeyModifiers::CONTROL)) {
            return self.earlier.pop().map(|earlier| self.state = earlier).is_some();
        }
        let before = self.state.clone();
        let state = &mut self.state;
        let row = state.row;
        let column = state.line().cursor();
        let is_at_end = column >= state.line().value().chars().count();
        let has_next = row + 1 < state.lines.len();
        match (event, key.map(|key| key.code)) {
            (Event::Paste(text), _) => {
                let lines = Vec::from_iter(
                    text.replace("\r\n", "\n").split(['\n', '\r']).map(|line| printable(line).into_owned()),
                );
                state.insert(&lines);
            }
            (_, Some(KeyCode::Enter)) => {
                let indent = state.line().value().chars().take(column).take_while(|character| *character == ' ');
                state.insert(&[String::new(), indent.collect()]);
            }
            (_, Some(KeyCode::Tab)) => state.insert(&["  ".into()]),
            (_, Some(KeyCode::Up)) => state.go_to(row.saturating_sub(1), column),
            (_, Some(KeyCode::Down)) => state.go_to(row + 1, column),
            (_, Some(KeyCode::PageUp)) => state.go_to(row.saturating_sub(self.page), column),
            (_, Some(KeyCode::PageDown)) => state.go_to(row + self.page, column),
            (_, Some(KeyCode::Left)) if column == 0 && row > 0 => state.go_to(row - 1, usize::MAX),
            (_, Some(KeyCode::Right)) if is_at_end && has_next => state.go_to(row + 1, 0),
            (_, Some(KeyCode::Backspace)) if column == 0 && row > 0 => state.join_with_next(row - 1),
            (_, Some(KeyCode::Delete)) if is_at_end && has_next => state.join_with_next(row),
            _ => drop(state.lines[row].handle_event(event)),
        }
        let has_changed = !before.lines.iter().map(Input::value).eq(self.state.lines.iter().map(Input::value));
        if has_changed {
            self.earlier.drain(..self.earlier.len().saturating_sub(UNDO_STEPS - 1));
            self.earlier.push(before);
        }
        has_changed
    }

    /// Each has its number, and that of the `faulty` line is marked.
    pub fn lines(&mut self, faulty: Option<usize>, width: usize, height: usize) -> Vec<Line> {
        let EditorState { lines, row } = &self.state;
        self.page = height.max(1);
        self.top = self.top.clamp((row + 1).saturating_sub(self.page), *row);
        let digits = lines.len().to_string().len().max(2);
        let room = width.saturating_sub(digits + 1);
        let line = |(at, input): (usize, &Input)| {
            let number = format!("{:>digits$} ", at + 1);
            let number = if faulty == Some(at + 1) { styled(number, Tone::Bad.style().bold()) } else { muted(number) };
            join([number.into(), if at == *row { typing(input, room) } else { pad(plain(input.value()).into(), room) }])
        };
        lines.iter().enumerate().skip(self.top).take(self.page).map(line).collect()
    }
}

impl EditorState {
    fn line(&self) -> &Input {
        &self.lines[self.row]
    }

    fn go_to(&mut self, row: usize, column: usize) {
        self.row = row.min(self.lines.len() - 1);
        self.lines[self.row] = self.line().clone().with_cursor(column);
    }

    /// The first of these goes on with the line, and the last ends at the cursor.
    fn insert(&mut self, lines: &[String]) {
        let line = self.line();
        let (before, after) = line.value().split_at(line.value().chars().take(line.cursor()).map(char::len_utf8).sum());
        let text = format!("{before}{}", lines.join("\n"));
        let column = text.rsplit('\n').next().unwrap_or_default().chars().count();
        let new = Vec::from_iter(format!("{text}{after}").split('\n').map(Input::from));
        let last = self.row + new.len() - 1;
        self.lines.splice(self.row..=self.row, new);
        self.go_to(last, column);
    }

    fn join_with_next(&mut self, row: usize) {
        let next = self.lines.remove(row + 1);
        let column = self.lines[row].value().chars().count();
        self.lines[row] = format!("{}{}", self.lines[row].value(), next.value()).into();
        self.go_to(row, column);
    }
}

#[cfg(test)]
mod tests {
    use crossterm::event::KeyEvent;

    use super::*;

    #[test]
    fn lines_are_split_joined_pasted_and_undone() {
        let mut editor = TextEditor::new("{\n  \"é\": 1\n}");
        let mut press = |keys: &[KeyCode]| keys.iter().for_each(|key| _ = editor.on_event(&Event::Key((*key).into())));
        press(&[KeyCode::Down, KeyCode::End, KeyCode::Char(','), KeyCode::Enter]);
        editor.on_event(&Event::Paste("\"a\": [\r\n2]".into()));
        assert_eq!(editor.text(), "{\n  \"é\": 1,\n  \"a\": [\n2]\n}");
        for key in [KeyCode::Home, KeyCode::Backspace] {
            editor.on_event(&Event::Key(key.into()));
        }
        assert_eq!((editor.text().as_str(), editor.position()), ("{\n  \"é\": 1,\n  \"a\": [2]\n}", (3, 9)));
        while editor.on_event(&Event::Key(KeyEvent::new(KeyCode::Char('z'), KeyModifiers::CONTROL))) {}
        assert_eq!(editor.text(), "{\n  \"é\": 1\n}");
    }
}
