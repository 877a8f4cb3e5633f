//! The stacks that the profiles of running time and waiting time are made from.

use anyhow::{Result, ensure};
use profmon_model::Model;
use profmon_update::{ProfileKey, Spent};

/// What a stack that ends in the kernel has as its innermost function.
pub const KERNEL: &str = "(kernel)";

/// Each with its nanoseconds. Fails with advice if there are none.
pub fn stacks(model: &Model, is_waiting: bool) -> Result<Vec<(&ProfileKey, u64)>> {
    let is_wanted = |spent| match spent {
        Spent::Running | Spent::InKernel => !is_waiting,
        Spent::Waiting => is_waiting,
        Spent::Growth => false,
    };
    let rows = model.profiles.whole.0.iter().filter(|(key, _)| is_wanted(key.spent));
    let rows: Vec<_> = rows.map(|(key, ns)| (key, *ns)).collect();
    ensure!(
        !rows.is_empty(),
        "no such time was sampled; export a recording that `profmon record` or `profmon run` made \
         without --no-observe"
    );
    Ok(rows)
}
