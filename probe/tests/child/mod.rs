//! Runs a test's program in a process of its own, and reads the summary that it prints at exit.

use std::process::Command;

pub struct Summary(pub String);

/// Runs the calling test again in a child, where this function runs `program` and exits.
pub fn summary_of(program: impl FnOnce()) -> Summary {
    Summary(stderr_with("1", program))
}

pub fn stderr_with(summary_setting: &str, program: impl FnOnce()) -> String {
    if std::env::var_os("PLAY_THE_TARGET").is_some() {
        program();
        std::process::exit(0);
    }
    // The deadline is only there so that a broken test ends.
    let output = Command::new("timeout")
        .args(["--verbose", "--signal=KILL", "120"])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", "--nocapture", std::thread::current().name().unwrap()])
        .envs([("PLAY_THE_TARGET", "1"), ("PROFMON_SUMMARY", summary_setting)])
        .output()
        .unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{stderr}");
    stderr
}

impl Summary {
    /// The figures beside `name` in the table of `kind`; none if there is no such row.
    pub fn row(&self, kind: &str, name: &str) -> Vec<&str> {
        let table = self.0.lines().skip_while(|line| !line.starts_with(kind)).skip(1);
        let mut rows = table.map_while(|line| line.strip_prefix("  "));
        let figures = rows.find_map(|row| row.strip_prefix(name)?.strip_prefix("  "));
        figures.unwrap_or("").split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect()
    }

    pub fn count(&self, kind: &str, name: &str) -> u64 {
        let first = self.row(kind, name).first().map(|cell| cell.replace(',', "").parse().unwrap());
        first.unwrap_or_else(|| panic!("no {kind} {name} in\n{}", self.0))
    }

    /// The total, mean, min and max.
    pub fn milliseconds(&self, kind: &str, name: &str) -> [f64; 4] {
        let row = self.row(kind, name);
        std::array::from_fn(|column| {
            let (number, unit) = row[column + 1].split_once(' ').unwrap();
            let step = ["ns", "µs", "ms", "s"].iter().position(|known| *known == unit).unwrap();
            number.parse::<f64>().unwrap() * 1000_f64.powi(step as i32 - 2)
        })
    }
}
