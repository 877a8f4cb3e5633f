use crate::libraries::{HEADER, SHARED, STATIC};
use anyhow::{Context, Result};
use std::fs;
use std::path::{Path, PathBuf};

/// Write the probe's header, libraries and pkg-config file for C and C++
#[derive(clap::Args)]
#[command(after_help = "Example:\n  profmon sdk ~/profmon\n  \
    export PKG_CONFIG_PATH=~/profmon/lib/pkgconfig\n  \
    cc rover.c $(pkg-config --cflags --libs profmon)")]
pub struct Sdk {
    /// Gets include/, lib/ and lib/pkgconfig/profmon.pc
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Sdk {
    pub fn run(self) -> Result<()> {
        let root = std::path::absolute(&self.folder)?;
        write(&root.join("include"), "profmon.h", HEADER)?;
        write(&root.join("lib/pkgconfig"), "profmon.pc", &pkg_config(&root))?;
        for library in [&STATIC, &SHARED] {
            library.write_into(&root.join("lib"))?;
        }
        link_to_shared_library(&root.join("lib"))?;
        super::say(format_args!(
            "wrote the SDK; build with PKG_CONFIG_PATH={} and `pkg-config --cflags --libs profmon`",
            root.join("lib/pkgconfig").display()
        ));
        Ok(())
    }
}

fn write(folder: &Path, name: &str, text: &str) -> Result<()> {
    let path = folder.join(name);
    fs::create_dir_all(folder)
        .and_then(|()| fs::write(&path, text))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// The linker looks for this name, and so do programs that were built before there was a soname.
fn link_to_shared_library(folder: &Path) -> Result<()> {
    let path = folder.join("libprofmon.so");
    // A rename replaces the old file at once, so a program that starts meanwhile still finds one.
    tempfile::Builder::new()
        .make_in(folder, |temporary| std::os::unix::fs::symlink(SHARED.name, temporary))
        .and_then(|link| Ok(link.persist(&path)?))
        .with_context(|| format!("cannot write {}", path.display()))
}

fn pkg_config(root: &Path) -> String {
    let mut prefix = String::new();
    for character in root.to_string_lossy().chars() {
        prefix.extend(" \t\\'\"#".contains(character).then_some('\\'));
        prefix.push(character);
    }
    format!(
        "prefix={prefix}\n\
         includedir=${{prefix}}/include\n\
         libdir=${{prefix}}/lib\n\n\
         Name: profmon\n\
         Description: An always-on flight recorder for ticks, scopes, counters and heap\n\
         Version: {}\n\
         Cflags: -I${{includedir}}\n\
         Libs: -L${{libdir}} -Wl,-rpath,${{libdir}} -lprofmon -ldl\n\
         Libs.private: -lpthread -lrt -lm\n",
        env!("CARGO_PKG_VERSION")
    )
}
