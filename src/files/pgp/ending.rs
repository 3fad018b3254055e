//! Whether anything follows a PGP message. The library would drop it in silence, after armour or a compressed packet.

use std::io::{self, BufRead, BufReader, Read};

use memchr::memmem;
use pgp::{
    composed::{Message, MessageReader},
    packet::PacketParser,
};

use crate::files::{
    input::Input,
    unpack::{UnpackLimit, is_blank},
};

const BEGIN: &[u8] = b"-----BEGIN PGP MESSAGE-----";
const END: &[u8] = b"-----END PGP MESSAGE-----";
/// The first bytes of a padding packet and of a marker, which mean nothing.
const FILLERS: [u8; 3] = [0xd5, 0xca, 0xa8];

/// True for a binary message too.
pub(super) fn armour_ends_the_file(input: &Input) -> io::Result<bool> {
    let mut file = BufReader::new(input.open()?);
    if !file.fill_buf()?.first().is_some_and(u8::is_ascii) {
        return Ok(true);
    }
    let mut line = Vec::new();
    let mut has_begun = false;
    while (&mut file).take(4096).read_until(b'\n', &mut line)? > 0 {
        if has_begun && let Some(at) = memmem::find(&line, END) {
            return is_blank(line[at + END.len()..].chain(file));
        }
        if line.trim_ascii_end().ends_with(BEGIN) && std::mem::replace(&mut has_begun, true) {
            return Ok(false);
        }
        line.clear();
    }
    Ok(true)
}

/// What is signed or encrypted, without the library's look at what follows.
pub(super) fn content<'a>(message: &'a mut Message<'static>) -> Option<&'a mut dyn Read> {
    match message {
        Message::Literal { reader, .. } => Some(reader),
        Message::Signed { reader, .. } => Some(reader),
        Message::Compressed { .. } | Message::Encrypted { .. } => None,
    }
}

/// Reads each layer around the content to its end, which is also where an encrypted one's integrity is checked.
pub(super) fn content_ends_each_layer(message: &mut Message, limit: &UnpackLimit) -> io::Result<bool> {
    let mut layer = message.get_mut()?.get_mut()?;
    let mut ends = true;
    loop {
        ends &= is_filler(BufReader::new(limit.bound(&mut *layer)))?;
        layer = match layer {
            MessageReader::Compressed(reader) => {
                let packet = reader.get_mut()?;
                ends &= is_filler(&mut *packet)?;
                packet.get_mut()?
            }
            MessageReader::Edata(reader) => reader.get_mut()?.get_mut()?,
            MessageReader::Reader(_) => return Ok(ends),
        };
    }
}

fn is_filler(mut rest: impl BufRead) -> io::Result<bool> {
    while rest.fill_buf()?.first().is_some_and(|first| FILLERS.contains(first)) {
        let mut parser = PacketParser::new(&mut rest);
        let Some(Ok(mut packet)) = parser.next_ref() else { return Ok(false) };
        io::copy(&mut packet, &mut io::sink())?;
    }
    let is_blank = is_blank(&mut rest)?;
    io::copy(&mut rest, &mut io::sink()).map(|_| is_blank)
}
