//! The command line: one file for each command.

mod attach;
mod check;
mod clean;
mod completions;
mod demo;
mod diff;
mod export;
mod held;
mod input;
mod listen;
mod ls;
mod observing;
mod output;
mod record;
mod replay;
mod report;
mod run;
mod say;
mod sdk;
mod serve;
mod signals;
mod watch;

use clap::{CommandFactory, Parser, Subcommand};
use say::say;
use std::io::IsTerminal;
use std::process::ExitCode;

/// htop for the inside of a program: ticks, scopes, counters and heap, live or after a crash
#[derive(Parser)]
#[command(name = "profmon", version, max_term_width = 100)]
#[command(
    after_help = "Start with:\n  profmon         what is wrong on this machine?\n  profmon demo    a tour\n\n\
    Exit status: 0 done, 1 a check failed, 2 any error. `run` passes on its program's."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Attach(attach::Attach),
    Demo(demo::Demo),
    Ls(ls::Ls),
    Run(run::Run),
    Record(record::Record),
    Watch(watch::Watch),
    Replay(replay::Replay),
    Report(report::Report),
    Export(export::Export),
    Diff(diff::Diff),
    Check(check::Check),
    Serve(serve::Serve),
    Clean(clean::Clean),
    Sdk(sdk::Sdk),
    Completions(completions::Completions),
    #[command(hide = true)]
    DemoTarget(demo::DemoTarget),
}

/// The commands and their options.
pub fn command() -> clap::Command {
    Cli::command()
}

pub fn main() -> ExitCode {
    profmon_proc::limit_kept_memory();
    let done = |()| ExitCode::SUCCESS;
    let is_bare = std::env::args_os().len() == 1 && std::io::stdout().is_terminal();
    let command =
        if is_bare { Cli::parse_from(["profmon", "attach"]) } else { Cli::parse() }.command;
    if !matches!(&command, Command::DemoTarget(target) if target.has_probe()) {
        profmon_probe::__private::switch_off();
    }
    let result = match command {
        Command::Attach(command) => command.run().map(done),
        Command::Demo(command) => command.run().map(done),
        Command::Ls(command) => ls::run(&command).map(done),
        Command::Run(command) => command.run(),
        Command::Record(command) => command.run().map(done),
        Command::Watch(command) => command.run().map(done),
        Command::Replay(command) => command.run().map(done),
        Command::Report(command) => command.run().map(done),
        Command::Diff(command) => command.run().map(done),
        Command::Check(command) => command.run(),
        Command::Export(command) => command.run().map(done),
        Command::Serve(command) => command.run().map(done),
        Command::Clean(command) => command.run().map(done),
        Command::Sdk(command) => command.run().map(done),
        Command::Completions(command) => command.run(Cli::command()).map(done),
        Command::DemoTarget(command) => command.run().map(done),
    };
    result.unwrap_or_else(|error| {
        say(format_args!("{error:#}"));
        ExitCode::from(2)
    })
}
