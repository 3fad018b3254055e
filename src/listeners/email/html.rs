//! The text of an HTML mail.

use html5gum::{DefaultEmitter, Token, Tokenizer};

/// What these hold is not shown.
const HIDDEN: &str = "script style title";
/// Each stands on lines of its own.
const BLOCKS: &str = "address article aside blockquote caption center dd div dl dt fieldset figure footer form \
                      h1 h2 h3 h4 h5 h6 header hr li main nav ol p pre section table tr ul";

fn is_among(name: &[u8], names: &str) -> bool {
    names.split(' ').any(|one| one.as_bytes() == name)
}

/// It builds no tree, so no depth of nesting costs anything.
pub fn to_text(html: &str) -> String {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let mut page = HtmlText::default();
    for Ok(token) in Tokenizer::new_with_emitter(html, emitter) {
        match token {
            Token::StartTag(tag) => page.tag(&tag.name, true),
            Token::EndTag(tag) => page.tag(&tag.name, false),
            // The tokens of text are text, so nothing is replaced.
            Token::String(words) if !page.is_hidden => page.write(&String::from_utf8_lossy(&words)),
            _ => {}
        }
    }
    page.text
}

#[derive(Default)]
struct HtmlText {
    text: String,
    is_hidden: bool,
    is_preformatted: bool,
    needs_space: bool,
}

impl HtmlText {
    fn tag(&mut self, name: &[u8], opens: bool) {
        match name {
            b"br" => self.text.push('\n'),
            b"td" | b"th" => self.needs_space = true,
            b"pre" => self.is_preformatted = opens,
            _ if is_among(name, HIDDEN) => self.is_hidden = opens,
            _ => {}
        }
        if is_among(name, BLOCKS) && !self.starts_line() {
            self.text.push('\n');
        }
    }

    fn write(&mut self, words: &str) {
        for letter in words.chars() {
            if letter.is_whitespace() && !self.is_preformatted {
                self.needs_space = true;
                continue;
            }
            if std::mem::take(&mut self.needs_space) && !self.starts_line() {
                self.text.push(' ');
            }
            self.text.push(letter);
        }
    }

    fn starts_line(&self) -> bool {
        self.text.is_empty() || self.text.ends_with('\n')
    }
}
