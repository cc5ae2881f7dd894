//! `payonce completions`: a script for the shell.

use std::io::Write;

use clap::CommandFactory;
use clap_complete::Shell;

use super::Exit;
use super::output::Stdout;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn execute(arguments: Arguments) -> anyhow::Result<Exit> {
    // The generator panics if a write fails, as it does on a full disk.
    let mut script = Vec::new();
    let mut command = super::Arguments::command();
    clap_complete::generate(arguments.shell, &mut command, "payonce", &mut script);
    Stdout.write_all(&script)?;
    Ok(Exit::Fine)
}
