//! Checked commands, held on disk until the whole input is known to be good.
//!
//! What is published is then what was checked, even if the input changes or can be read only once.

use std::fs::File;
use std::io::{self, Read, Seek, Write};

use bytes::{Buf, BufMut, Bytes};

use crate::payment::Message;

const BATCH_BYTES: usize = 1024 * 1024;

/// Keeps each command's record key and value, in a file that has no name.
pub struct Spool {
    file: File,
    /// It is written, and read back, in one piece.
    batch: Vec<u8>,
    count: usize,
}

impl Spool {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            file: tempfile::tempfile()?,
            batch: Vec::new(),
            count: 0,
        })
    }

    pub fn push(&mut self, command: &Message) -> io::Result<()> {
        if self.batch.len() >= BATCH_BYTES {
            self.write_batch()?;
        }
        for part in [&command.key, &command.value] {
            let part = part.as_deref().unwrap_or_default();
            self.batch.put_u64(part.len() as u64);
            self.batch.extend_from_slice(part);
        }
        self.count += 1;
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Spooled> {
        self.write_batch()?;
        self.file.rewind()?;
        Ok(Spooled {
            file: self.file,
            remaining: self.count,
        })
    }

    fn write_batch(&mut self) -> io::Result<()> {
        self.file.write_all(&self.batch.len().to_ne_bytes())?;
        self.file.write_all(&self.batch)?;
        self.batch.clear();
        Ok(())
    }
}

pub struct Spooled {
    file: File,
    remaining: usize,
}

impl Spooled {
    pub fn remaining(&self) -> usize {
        self.remaining
    }

    /// The next megabyte or so of commands, in order.
    pub fn next_batch(&mut self) -> io::Result<Option<Vec<Message>>> {
        if self.remaining == 0 {
            return Ok(None);
        }
        let mut length = [0; size_of::<usize>()];
        self.file.read_exact(&mut length)?;
        let mut bytes = vec![0; usize::from_ne_bytes(length)];
        self.file.read_exact(&mut bytes)?;
        let (mut bytes, mut batch) = (Bytes::from(bytes), Vec::new());
        while !bytes.is_empty() {
            batch.push(Message {
                key: Some(take_part(&mut bytes)),
                value: Some(take_part(&mut bytes)),
                headers: Vec::new(),
            });
        }
        self.remaining -= batch.len();
        Ok(Some(batch))
    }
}

fn take_part(bytes: &mut Bytes) -> Bytes {
    let length = bytes.get_u64() as usize;
    bytes.split_to(length)
}
