//! Measures profmon beside its peers, and prints a Markdown table.
//!
//! Each contestant is a program of its own in `contestants/`, built when a row first needs it. The
//! rows are in `rows/`.

mod program;
mod race;
mod rows;
mod started;
mod table;
mod terminal;
mod tools;
mod viewer;
mod workloads;

use anyhow::{Context, Result, ensure};

/// The rows behind the README's figures.
const QUICK: &str = "scope-flat-1 counter throughput-redis throughput-ring-8 unrelated-calls peers-sample monitor-demo watch-cost";

fn main() -> Result<()> {
    let words = std::env::args().skip(1).collect::<Vec<_>>().join(" ").replace("quick", QUICK);
    let (wanted, rows): (Vec<&str>, _) = (words.split_whitespace().collect(), rows::all());
    let names: Vec<&str> = rows.iter().map(|row| row.name.as_str()).collect();
    for start in &wanted {
        ensure!(
            names.iter().any(|name| name.starts_with(start)),
            "no row's name starts with `{start}`; the rows are {}",
            names.join(", ")
        );
    }
    table::print_heading();
    for row in &rows {
        if wanted.is_empty() || wanted.iter().any(|start| row.name.starts_with(start)) {
            table::print(&row.name, &(row.run)().with_context(|| format!("in row {}", row.name))?);
        }
    }
    Ok(())
}
