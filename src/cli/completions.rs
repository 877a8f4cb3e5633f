use super::output::Output;
use anyhow::Result;
use clap::ValueEnum;
use clap_complete::Shell;
use clap_mangen::Man;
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
    pub fn run(self, mut command: clap::Command) -> Result<()> {
        let mut text = Vec::new();
        match Shell::from_str(&self.shell, false) {
            Ok(shell) => clap_complete::generate(shell, &mut command, "profmon", &mut text),
            Err(_) => write_man_page(command, &mut text)?,
        }
        Output::default().write(|out| Ok(out.write_all(&text)?))
    }
}

/// One page with a section for each command, where `clap_mangen` would refer to a page for each.
fn write_man_page(profmon: clap::Command, page: &mut Vec<u8>) -> Result<()> {
    let mut profmon = profmon.disable_help_subcommand(true);
    profmon.build();
    let top = Man::new(profmon.clone());
    top.render_title(page)?;
    top.render_name_section(page)?;
    top.render_synopsis_section(page)?;
    let mut add = |man: Man, heading: &str, renderers: &[Renderer]| {
        let mut part = Vec::new();
        renderers.iter().try_for_each(|render| render(&man, &mut part))?;
        writeln!(page, ".SH \"{heading}\"")?;
        for line in String::from_utf8(part)?.lines() {
            writeln!(page, "{}", if line.starts_with(".SH") { ".PP" } else { line })?;
        }
        anyhow::Ok(())
    };
    add(top, "DESCRIPTION", &[Man::render_description_section, Man::render_extra_section])?;
    for command in profmon.get_subcommands().filter(|it| !it.is_hide_set()) {
        let renderers = [
            Man::render_synopsis_section,
            Man::render_description_section,
            Man::render_options_section,
            Man::render_extra_section,
        ];
        add(Man::new(command.clone()), &command.get_name().to_uppercase(), &renderers)?;
    }
    Ok(())
}

type Renderer = fn(&Man, &mut dyn Write) -> std::io::Result<()>;
