use anyhow::Result;
use clap::{CommandFactory, ValueEnum};
use clap_complete::Shell;
use std::io::Write;

/// Print completions for a shell, or the man page
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    profmon completions bash > ~/.local/share/bash-completion/completions/profmon\n  \
    profmon completions man | man -l -")]
pub struct Completions {
    #[arg(value_parser = ["bash", "elvish", "fish", "powershell", "zsh", "man"])]
    shell: String,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        let (mut command, mut text) = (super::Cli::command(), Vec::new());
        if let Ok(shell) = Shell::from_str(&self.shell, false) {
            clap_complete::generate(shell, &mut command, "profmon", &mut text);
        } else {
            clap_mangen::Man::new(command).render(&mut text)?;
        }
        Ok(std::io::stdout().write_all(&text)?)
    }
}
