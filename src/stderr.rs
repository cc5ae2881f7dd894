//! What a person sees on standard error while a command works.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Hides the standard macro, which panics if the write fails. There is nowhere to report that.
macro_rules! eprintln {
    ($($text:tt)*) => {{
        use std::io::Write as _;
        let _nobody_reads_it = writeln!(std::io::stderr(), $($text)*);
    }};
}

/// Shows only on a terminal, and until it is dropped.
pub fn progress_bar(label: &'static str, steps: u64) -> anyhow::Result<ProgressBar> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left")?;
    let bar = ProgressBar::new(steps)
        .with_style(style)
        .with_message(label);
    Ok(bar.with_finish(ProgressFinish::AndClear))
}

/// Names the first few bad rows of a file as they are found, and counts them all.
#[derive(Default)]
pub struct BadRows(u64);

impl BadRows {
    const MOST_NAMED: u64 = 20;

    pub fn name(&mut self, line: u64, cause: &str) {
        self.0 += 1;
        if self.0 <= Self::MOST_NAMED {
            eprintln!("line {line}: {cause}");
        }
    }

    pub fn require_none(&self) -> anyhow::Result<()> {
        anyhow::ensure!(self.0 == 0, "bad rows: {}", self.0);
        Ok(())
    }
}
