//! The start of a long answer, which waits in a nameless temporary file until the node has the memory to read it.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
};

use crate::{engine::Work, model::JsonSize};

#[derive(Default)]
pub struct Overflow {
    file: Option<File>,
    pub length: usize,
}

impl Overflow {
    pub fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        self.length += bytes.len();
        self.file.insert(file).write_all(bytes)
    }

    /// The whole answer, of which `end` is the rest.
    pub async fn read(self, end: Vec<u8>, work: &Work) -> io::Result<Vec<u8>> {
        let Some(mut file) = self.file else {
            work.make_room_for_answer(JsonSize::of(&end).weight()).await;
            return Ok(end);
        };
        let length = self.length + end.len();
        work.make_room_for_answer(JsonSize::weight_of_length(length)).await;
        let mut whole = Vec::with_capacity(length);
        file.rewind()?;
        file.read_to_end(&mut whole)?;
        whole.extend(end);
        Ok(whole)
    }
}
