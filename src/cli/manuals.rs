//! Shell completions and man pages, made from the same definitions as `--help`.

use std::path::PathBuf;

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use super::output::Output;
use super::{Cli, Exit, Failure};
use crate::words::suggestion;

/// Print a completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  nforensics completions bash > ~/.local/share/bash-completion/completions/nforensics
  nforensics completions zsh > ~/.zfunc/_nforensics
  nforensics completions fish > ~/.config/fish/completions/nforensics.fish")]
pub(super) struct CompletionsArgs {
    /// The shell that will load it
    shell: Shell,
}

/// Print a man page, or write them all to a folder
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  nforensics man analyze | man -l -
  nforensics man -o ~/.local/share/man/man1")]
pub(super) struct ManArgs {
    /// The command whose page to print [default: the overview]
    command: Option<String>,
    /// Write every page to this folder
    #[arg(short, long, value_name = "DIR", conflicts_with = "command")]
    output: Option<PathBuf>,
}

pub(super) fn completions(args: &CompletionsArgs) -> Result<Exit, Failure> {
    // clap_complete panics if a write fails, as one to a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), env!("CARGO_PKG_NAME"), &mut script);
    Output::standard().write(|out| out.write_all(&script))?;
    Ok(Exit::Clean)
}

pub(super) fn man(args: &ManArgs) -> Result<Exit, Failure> {
    let mut program = Cli::command().disable_help_subcommand(true);
    program.build();
    match (&args.output, &args.command) {
        (Some(folder), _) => {
            std::fs::create_dir_all(folder).map_err(|error| format!("{}: cannot write: {error}", folder.display()))?;
            for page in [&program].into_iter().chain(program.get_subcommands()).map(page) {
                Output::new(Some(&folder.join(page.get_filename())), &[])?.write(|out| page.render(out))?;
            }
        }
        (None, Some(name)) => {
            let command = program.find_subcommand(name).ok_or_else(|| {
                let hint = suggestion(name, program.get_subcommands().map(clap::Command::get_name));
                format!("no command is called {name:?}{hint}")
            })?;
            Output::standard().write(|out| page(command).render(out))?;
        }
        (None, None) => Output::standard().write(|out| page(&program).render(out))?,
    }
    Ok(Exit::Clean)
}

fn page(command: &clap::Command) -> Man {
    Man::new(command.clone()).source(concat!(env!("CARGO_PKG_NAME"), " ", env!("CARGO_PKG_VERSION")))
}
