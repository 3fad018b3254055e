//! The lines of standard input.

use std::io::BufRead;

use anyhow::{Context, Result, ensure};
use encoding_rs::{DecoderResult, UTF_8};

/// Gives `each` the lines that are not blank. They are UTF-8, or what a byte-order mark says. The error names the line.
pub fn read_lines(mut input: impl BufRead, max_bytes: usize, mut each: impl FnMut(&str) -> Result<()>) -> Result<()> {
    let mut decoder = UTF_8.new_decoder();
    let mut text = String::new();
    let mut number = 1;
    loop {
        let bytes = input.fill_buf()?;
        let is_last = bytes.is_empty();
        text.reserve(decoder.max_utf8_buffer_length_without_replacement(bytes.len()).unwrap_or_default());
        let searched = text.len();
        let (result, read) = decoder.decode_to_string_without_replacement(bytes, &mut text, is_last);
        input.consume(read);
        let is_sound = result == DecoderResult::InputEmpty;
        let whole_lines = text[searched..].rfind('\n').map_or(0, |at| searched + at + 1);
        let end = if is_last && is_sound { text.len() } else { whole_lines };
        for line in text[..end].lines().map(|line| line.trim_start_matches('\u{feff}').trim_ascii()) {
            ensure!(
                !line.contains('\0'),
                "line {number} has a NUL, as UTF-16 has without its byte-order mark; send UTF-8"
            );
            if !line.is_empty() {
                each(line).with_context(|| format!("line {number}"))?;
            }
            number += 1;
        }
        text.drain(..end);
        ensure!(is_sound, "line {number} is not valid {}; send UTF-8", decoder.encoding().name());
        ensure!(
            text.trim_end_matches('\r').len() <= max_bytes,
            "line {number}: the payload is over the limit of {} MiB",
            max_bytes >> 20
        );
        if is_last {
            return Ok(());
        }
    }
}
