//! The only way to standard output and standard error. A reader that leaves early, as `head` does,
//! is no failure: the command finishes its work unheard, and keeps its exit code.

#![allow(clippy::disallowed_methods)]

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

/// Hides the standard macro, which panics if the write fails. There is nowhere to report that.
macro_rules! eprintln {
    ($($text:tt)*) => {{
        use std::io::Write as _;
        let _nobody_reads_it = writeln!(std::io::stderr(), $($text)*);
    }};
}

static IS_CLOSED: AtomicBool = AtomicBool::new(false);

/// Any other error, such as a full disk, is still one.
pub struct Stdout;

impl Stdout {
    /// Work that does nothing but print can stop then.
    pub fn is_closed() -> bool {
        IS_CLOSED.load(Ordering::Relaxed)
    }

    pub fn is_terminal() -> bool {
        io::stdout().is_terminal()
    }

    pub fn line(text: impl Display) -> io::Result<()> {
        writeln!(Self, "{text}")
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(|| io::stdout().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(|| io::stdout().flush())
    }
}

fn unless_closed(write: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    if Stdout::is_closed() {
        return Ok(());
    }
    write().or_else(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => {
            IS_CLOSED.store(true, Ordering::Relaxed);
            Ok(())
        }
        _ => Err(error),
    })
}
