//! A file as it was at one moment, which can be read more than once.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

const MOST_UNFINISHED_BYTES: u64 = 512 * 1024;

pub struct Snapshot {
    pub name: String,
    file: File,
    length_bytes: u64,
}

impl Snapshot {
    pub fn take(path: &Path) -> io::Result<Self> {
        let mut file = File::open(path)?;
        if !file.metadata()?.is_file() {
            // A pipe can be read only once.
            let mut copy = tempfile::tempfile()?;
            io::copy(&mut file, &mut copy)?;
            file = copy;
        }
        Ok(Self {
            name: path.display().to_string(),
            length_bytes: file.metadata()?.len(),
            file,
        })
    }

    pub fn bytes(&self) -> io::Result<impl Read> {
        let mut end = self.length_bytes;
        // Only growth shows that a last line with no line break was still being written.
        if self.file.metadata()?.len() > end {
            let start = end.saturating_sub(MOST_UNFINISHED_BYTES);
            let mut tail = vec![0; (end - start) as usize + 1];
            self.file.read_exact_at(&mut tail, start)?;
            let last_break = memchr::memrchr2(b'\r', b'\n', &tail);
            end = end.min(start + last_break.map_or(0, |index| index as u64 + 1));
        }
        Ok(Bytes {
            file: &self.file,
            position: 0,
            end,
        })
    }
}

struct Bytes<'a> {
    file: &'a File,
    position: u64,
    end: u64,
}

impl Read for Bytes<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.end - self.position).min(buffer.len() as u64) as usize;
        let length = self.file.read_at(&mut buffer[..wanted], self.position)?;
        if length == 0 && wanted > 0 {
            return Err(io::Error::other(
                "the file has become shorter since it was opened",
            ));
        }
        self.position += length as u64;
        Ok(length)
    }
}
