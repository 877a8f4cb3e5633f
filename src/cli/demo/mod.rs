mod rover;
mod shop;

use super::attach::Session;
use crate::target::readers_for;
use crate::ui::Terminal;
use anyhow::{Context, Result};
use clap::ValueEnum;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

const WITHOUT_ROOT: &str = "Without root, only long requests are seen, with no names and no culprit. \
    `sudo profmon demo server` names them, and follows the lock into the backend.";

/// Watch a built-in program that has something wrong with it
///
/// In the robot, press `w` for its slowest tick and `2` for its heap. In the server, press Enter for
/// its slowest request.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  profmon demo\n  sudo profmon demo server")]
pub struct Demo {
    #[arg(value_enum, default_value_t)]
    program: Scene,
    #[command(flatten)]
    session: Session,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Scene {
    /// A robot with the probe: a late control loop, a contended lock and a leak
    #[default]
    Robot,
    /// A server without a probe, whose slow request leads through a lock into its backend
    Server,
}

/// One process of a demo.
#[derive(clap::Args)]
pub struct DemoTarget {
    #[arg(default_value = "rover")]
    role: Role,
    /// The first line of the process that was started before it.
    port: Option<u16>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Role {
    Rover,
    Stock,
    Shop,
    Customers,
}

impl Role {
    fn name(self) -> &'static str {
        ["rover", "stock", "shop", "customers"][self as usize]
    }
}

impl Demo {
    pub fn run(self) -> Result<()> {
        Terminal::check()?;
        let mut children = Vec::new();
        let mut start = |role: Role, port: Option<&str>| -> Result<(u32, String)> {
            let (child, line) = start(role, port)?;
            children.push(child);
            Ok((children[children.len() - 1].id(), line))
        };
        let (pid, message) = match self.program {
            Scene::Robot => (start(Role::Rover, None)?.0, None),
            Scene::Server => {
                let (_, backend_port) = start(Role::Stock, None)?;
                let (pid, port) = start(Role::Shop, Some(&backend_port))?;
                start(Role::Customers, Some(&port))?;
                (pid, (!rustix::process::geteuid().is_root()).then_some(WITHOUT_ROOT))
            }
        };
        let shown = readers_for(&[pid.to_string()]).and_then(|it| self.session.show(it, message));
        children.iter_mut().rev().try_for_each(|child| child.wait().map(drop))?;
        shown
    }
}

/// Returns once the process has printed its first line.
fn start(role: Role, port: Option<&str>) -> Result<(Child, String)> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg0(role.name()).args(["demo-target", role.name()]).args(port).env_remove("PROFMON");
    // In a group of its own, it gets no signal from the terminal and ends cleanly with its stdin.
    command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().context("cannot start the demo's program")?;
    let first_line = child.stdout.take().and_then(|it| BufReader::new(it).lines().next()?.ok());
    Ok((child, first_line.with_context(|| format!("the demo's {} could not start", role.name()))?))
}

impl DemoTarget {
    pub fn has_probe(&self) -> bool {
        matches!(self.role, Role::Rover)
    }

    /// Runs until stdin closes, so that it never outlives its monitor.
    pub fn run(self) -> Result<()> {
        rustix::thread::set_name(&std::ffi::CString::new(self.role.name())?)?;
        let port = || self.port.context("it needs a port");
        match self.role {
            Role::Rover => rover::start()?,
            Role::Stock => shop::backend()?,
            Role::Shop => shop::shop(port()?)?,
            Role::Customers => shop::customers(port()?)?,
        }
        std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
        Ok(())
    }
}
