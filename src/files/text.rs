//! Decoded text that knows its line, and bounds the size of a record.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use super::FileError;
use super::unpack::ByteReader;

const CHUNK_BYTES: u64 = 128 << 10;
const MAX_RECORD_BYTES: usize = 8 << 20;
/// Mainframes and DOS end a file with it.
const END_OF_FILE: char = '\x1a';

pub(super) struct TextReader {
    pub file: String,
    source: BufReader<ByteReader>,
    decoder: Decoder,
    raw: Vec<u8>,
    decoded: String,
    at: usize,
    ended: bool,
    position: LineCounter,
    record_line: u64,
    record_bytes: usize,
}

/// Counts LF, CRLF and a lone CR as one line end each.
#[derive(Clone, Copy)]
struct LineCounter {
    line: u64,
    after_cr: bool,
}

impl LineCounter {
    fn pass(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.line += u64::from(byte == b'\r' || (byte == b'\n' && !self.after_cr));
            self.after_cr = byte == b'\r';
        }
    }
}

impl TextReader {
    /// A byte-order mark takes precedence over `encoding`.
    pub fn new(file: String, source: ByteReader, encoding: Option<&str>) -> Result<Self, FileError> {
        let encoding = encoding.map_or(Ok(UTF_8), |label| {
            Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
                FileError::new(&file, None, format!("`{label}` is not an encoding; use a name such as windows-1252"))
            })
        })?;
        Ok(Self {
            file,
            source: BufReader::new(source),
            decoder: encoding.new_decoder(),
            raw: Vec::new(),
            decoded: String::new(),
            at: 0,
            ended: false,
            position: LineCounter { line: 1, after_cr: false },
            record_line: 1,
            record_bytes: 0,
        })
    }

    /// The text that is decoded and not yet taken; empty only at the end.
    pub fn ahead(&mut self) -> Result<&[u8], FileError> {
        self.fill()?;
        Ok(&self.decoded.as_bytes()[self.at..])
    }

    /// The same, where no character has been cut.
    pub fn head(&mut self) -> Result<&str, FileError> {
        self.fill()?;
        Ok(self.decoded.get(self.at..).unwrap_or_default())
    }

    pub fn encoding(&self) -> &'static str {
        self.decoder.encoding().name()
    }

    fn fill(&mut self) -> Result<(), FileError> {
        while self.at == self.decoded.len() && !self.ended {
            self.decode_chunk()?;
        }
        Ok(())
    }

    fn decode_chunk(&mut self) -> Result<(), FileError> {
        self.raw.clear();
        let read = (&mut self.source).take(CHUNK_BYTES).read_to_end(&mut self.raw);
        let read = read.and_then(|read| Ok((read, self.source.fill_buf()?.is_empty())));
        let (read, ended) = read.map_err(|error| FileError::from_io(&self.file, error))?;
        self.ended = ended;
        self.at = 0;
        self.decoded.clear();
        self.decoded.reserve(self.decoder.max_utf8_buffer_length_without_replacement(read).unwrap_or_default());
        match self.decoder.decode_to_string_without_replacement(&self.raw, &mut self.decoded, self.ended) {
            (DecoderResult::InputEmpty, _) => {
                let end = self.decoded.trim_end().strip_suffix(END_OF_FILE).filter(|_| ended);
                self.decoded.truncate(end.map_or(usize::MAX, |end| end.trim_end_matches(END_OF_FILE).len()));
                Ok(())
            }
            _ => {
                self.position.pass(self.decoded.as_bytes());
                let reason = format!(
                    "the text is not valid {}; save the file as UTF-8, or name its encoding with the `encoding` setting \
                     (--encoding), such as windows-1252",
                    self.encoding()
                );
                Err(FileError::new(&self.file, Some(self.position.line), reason))
            }
        }
    }

    pub fn start_record(&mut self) {
        self.record_line = self.position.line;
        self.record_bytes = 0;
    }

    pub fn record_line(&self) -> u64 {
        self.record_line
    }

    /// Whether a line end has been read since the record's start.
    pub fn has_passed_a_line_end(&self) -> bool {
        self.position.line > self.record_line
    }

    pub fn error(&self, reason: impl Display) -> FileError {
        FileError::new(&self.file, Some(self.record_line), reason)
    }

    /// Passes `count` bytes of what is `ahead`.
    pub fn skip(&mut self, count: usize) -> Result<(), FileError> {
        self.position.pass(&self.decoded.as_bytes()[self.at..self.at + count]);
        self.advance(count)
    }

    fn advance(&mut self, count: usize) -> Result<(), FileError> {
        self.at += count;
        self.record_bytes += count;
        if self.record_bytes > MAX_RECORD_BYTES {
            let limit = MAX_RECORD_BYTES >> 20;
            return Err(self.error(format!("the record is past the limit of {limit} MiB; look for an unclosed quote")));
        }
        Ok(())
    }

    /// Replaces `line` by the next with its line end, which the last line is given if it has none. False at the end.
    pub fn read_line(&mut self, line: &mut String) -> Result<bool, FileError> {
        line.clear();
        loop {
            let ahead = self.ahead()?;
            let end = memchr::memchr2(b'\n', b'\r', ahead);
            let count = end.map_or(ahead.len(), |end| end + 1);
            if count == 0 {
                let unfinished = !line.is_empty();
                line.extend(unfinished.then_some('\n'));
                return Ok(unfinished);
            }
            line.push_str(&self.decoded[self.at..self.at + count]);
            self.advance(count)?;
            if end.is_some() {
                break;
            }
        }
        self.position = LineCounter { line: self.position.line + 1, after_cr: line.ends_with('\r') };
        if self.position.after_cr && self.ahead()?.first() == Some(&b'\n') {
            line.push('\n');
            self.skip(1)?;
        }
        Ok(true)
    }
}

impl Read for TextReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.ahead().map_err(io::Error::other)?.read(buffer)?;
        self.skip(count).map_err(io::Error::other)?;
        Ok(count)
    }
}
