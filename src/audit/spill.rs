//! Groups more values than fit in memory: they go by their group into buckets of one temporary file, and
//! come back a bucket at a time.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};

use serde::{Deserialize, Serialize};

use super::proof::Group;

/// Small enough for a bucket to be sorted within the processor's caches, or nearly.
const VALUES_IN_A_BUCKET: u64 = 8000;
const USUAL_VALUE_BYTES: usize = 64;
const MOST_BUCKETS: u64 = 2048;
/// A writer buffers this much for each bucket.
const CHUNK_BYTES: usize = 16 << 10;

pub struct Spill {
    /// It has no name, so it is gone with the process.
    file: File,
    end: AtomicU64,
    /// For each bucket, where its chunks begin and how long they are.
    chunks: Vec<Mutex<Vec<(u64, usize)>>>,
}

/// One thread's way in. A bucket keeps the order of each writer's values.
pub struct SpillWriter<'a> {
    spill: &'a Spill,
    buffers: Vec<Vec<u8>>,
    /// The buffers are too many for the processor's cache. Values gather here and are then copied to
    /// them in one loop, so that the waits for memory overlap.
    staged: Vec<u8>,
    /// For each staged value, its bucket and where it ends.
    ends: Vec<(usize, usize)>,
    failure: io::Result<()>,
}

pub struct Bucket<Value> {
    values: Vec<Value>,
    /// Each value's group and place, sorted.
    order: Vec<(u128, usize)>,
}

impl Spill {
    /// Spills that expect the same number have a group in the same bucket.
    pub fn new(expected_values: u64) -> io::Result<Self> {
        let buckets = (expected_values / VALUES_IN_A_BUCKET).clamp(16, MOST_BUCKETS);
        let chunks = (0..buckets).map(|_| Mutex::default()).collect();
        Ok(Self {
            file: tempfile::tempfile()?,
            end: AtomicU64::new(0),
            chunks,
        })
    }

    pub fn writer(&self) -> SpillWriter<'_> {
        SpillWriter {
            spill: self,
            buffers: vec![Vec::new(); self.chunks.len()],
            staged: vec![0; CHUNK_BYTES],
            ends: Vec::new(),
            failure: Ok(()),
        }
    }

    pub fn buckets(&self) -> Vec<usize> {
        (0..self.chunks.len()).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.end.load(Ordering::Relaxed) == 0
    }

    /// The values borrow from `bytes`.
    pub fn load<'a, Value: Deserialize<'a>>(
        &self,
        bucket: usize,
        bytes: &'a mut Vec<u8>,
    ) -> io::Result<Bucket<Value>> {
        let chunks = self.chunks_of(bucket).clone();
        bytes.resize(chunks.iter().map(|(_, length)| length).sum(), 0);
        let mut unfilled = &mut bytes[..];
        for (position, length) in chunks {
            let chunk = (unfilled.split_off_mut(..length)).expect("the lengths add up");
            self.file.read_exact_at(chunk, position)?;
        }
        let expected = bytes.len() / USUAL_VALUE_BYTES;
        let (mut values, mut order) = (Vec::with_capacity(expected), Vec::with_capacity(expected));
        let mut rest = &bytes[..];
        while let Some((group, tail)) = rest.split_first_chunk() {
            let (value, tail) =
                postcard::take_from_bytes::<Value>(tail).map_err(io::Error::other)?;
            order.push((u128::from_le_bytes(*group), values.len()));
            values.push(value);
            rest = tail;
        }
        order.sort_unstable();
        Ok(Bucket { values, order })
    }

    fn chunks_of(&self, bucket: usize) -> MutexGuard<'_, Vec<(u64, usize)>> {
        (self.chunks[bucket].lock()).expect("nothing panics under this lock")
    }
}

impl<Value> Bucket<Value> {
    pub fn groups(&self) -> impl Iterator<Item = (Group, impl Iterator<Item = &Value> + Clone)> {
        let groups = self.order.chunk_by(|a, b| a.0 == b.0);
        groups.map(|members| (Group(members[0].0.to_le_bytes()), self.values_of(members)))
    }

    pub fn group(&self, group: Group) -> impl Iterator<Item = &Value> {
        let number = u128::from_le_bytes(group.0);
        let rest = &self.order[self.order.partition_point(|it| it.0 < number)..];
        self.values_of(&rest[..rest.partition_point(|it| it.0 == number)])
    }

    fn values_of(&self, members: &[(u128, usize)]) -> impl Iterator<Item = &Value> + Clone {
        members.iter().map(|(_, index)| &self.values[*index])
    }
}

impl SpillWriter<'_> {
    /// A failure to write shows in [`Self::finish`].
    pub fn push(&mut self, group: Group, value: &impl Serialize) {
        let bucket = u128::from_le_bytes(group.0) as u32 as usize % self.buffers.len();
        loop {
            let start = self.ends.last().map_or(0, |(_, end)| *end);
            // Encoding into a slice is much quicker than into a vector that may have to grow.
            if let Some((name, rest)) = self.staged[start..].split_first_chunk_mut()
                && let Ok(encoded) = postcard::to_slice(value, rest)
            {
                *name = group.0;
                return self.ends.push((bucket, start + name.len() + encoded.len()));
            }
            match start {
                0 => self.staged.resize(2 * self.staged.len(), 0),
                _ => self.distribute(),
            }
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.distribute();
        (0..self.buffers.len()).for_each(|bucket| self.flush(bucket));
        self.failure
    }

    fn distribute(&mut self) {
        let mut start = 0;
        for index in 0..self.ends.len() {
            let (bucket, end) = self.ends[index];
            if self.buffers[bucket].spare_capacity_mut().len() < end - start {
                self.flush(bucket);
                self.buffers[bucket].reserve_exact(CHUNK_BYTES);
            }
            self.buffers[bucket].extend_from_slice(&self.staged[start..end]);
            start = end;
        }
        self.ends.clear();
    }

    fn flush(&mut self, bucket: usize) {
        let bytes = &mut self.buffers[bucket];
        if self.failure.is_ok() && !bytes.is_empty() {
            let position = (self.spill.end).fetch_add(bytes.len() as u64, Ordering::Relaxed);
            self.failure = self.spill.file.write_all_at(bytes, position);
            self.spill.chunks_of(bucket).push((position, bytes.len()));
        }
        bytes.clear();
        // One huge value must not leave its buffer large.
        bytes.shrink_to(CHUNK_BYTES);
    }
}
