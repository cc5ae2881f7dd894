//! Keeps what has been read, so that a record can be had as it is written.

use std::io::{self, Read};

const MOST_ROW_BYTES: usize = 512 * 1024;
const CHUNK_BYTES: usize = 64 * 1024;

pub struct Recorder<'a> {
    text: Box<dyn Read + 'a>,
    seen: Vec<u8>,
    taken_bytes: usize,
}

impl<'a> Recorder<'a> {
    pub fn new(text: impl Read + 'a) -> Self {
        Self {
            text: Box::new(text),
            seen: Vec::new(),
            taken_bytes: 0,
        }
    }

    pub fn take_bytes(&mut self, length: usize) -> &[u8] {
        self.taken_bytes += length;
        &self.seen[self.taken_bytes - length..self.taken_bytes]
    }

    /// The next line with the breaks before it and one after it, or whatever is left.
    pub fn take_line(&mut self) -> io::Result<&[u8]> {
        loop {
            let rest = &self.seen[self.taken_bytes..];
            let is_a_break = |byte: &&u8| matches!(byte, b'\r' | b'\n');
            let start = rest.iter().take_while(is_a_break).count();
            if let Some(length) = memchr::memchr2(b'\r', b'\n', &rest[start..]) {
                return Ok(self.take_bytes(start + length + 1));
            }
            self.make_room()?;
            let mut chunk = self.text.by_ref().take(CHUNK_BYTES as u64);
            if chunk.read_to_end(&mut self.seen)? == 0 {
                return Ok(self.take_bytes(self.seen.len()));
            }
        }
    }

    fn make_room(&mut self) -> io::Result<()> {
        self.seen.drain(..std::mem::take(&mut self.taken_bytes));
        if self.seen.len() > MOST_ROW_BYTES {
            return Err(io::Error::other(
                "the row is longer than 512 KiB, or a quotation mark is not closed",
            ));
        }
        Ok(())
    }
}

impl Read for Recorder<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.make_room()?;
        let length = self.text.read(buffer)?;
        self.seen.extend_from_slice(&buffer[..length]);
        Ok(length)
    }
}
