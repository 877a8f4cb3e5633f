//! Finds the function that `--tick` names.

use anyhow::{Result, bail, ensure};
use profmon_stacks::Unwinder;
use profmon_update::label::Label;

const SUGGESTIONS: usize = 3;

/// Whether `wanted` is the name, or the name without its parameters or its outer namespaces.
fn is_named(name: &str, wanted: &str) -> bool {
    let names = [name, name.split('(').next().unwrap_or(name)];
    let mut starts = names.into_iter().filter_map(|name| name.strip_suffix(wanted));
    starts.any(|start| start.is_empty() || start.ends_with("::"))
}

/// The address of the one function with this name. The program's own comes before a library's.
pub fn address_of(wanted: &str, pid: u32) -> Result<u64> {
    ensure!(cfg!(target_arch = "x86_64"), "--tick works only on x86-64");
    let functions = Unwinder::new(pid).functions();
    ensure!(!functions.is_empty(), "--tick cannot read the code of process {pid}; try sudo");
    let mut found: Vec<_> = functions.iter().filter(|(name, ..)| is_named(name, wanted)).collect();
    let rank = |(name, _, is_own): &(String, u64, bool)| (*is_own, name == wanted);
    let best = found.iter().map(|it| rank(it)).max();
    found.retain(|it| Some(rank(it)) == best);
    found.sort_by_key(|(_, address, _)| *address);
    found.dedup_by_key(|(_, address, _)| *address);
    let list = |names: &mut dyn Iterator<Item = &String>| {
        let names = names.take(SUGGESTIONS).map(|name| Label::from(name.as_str()).to_string());
        names.collect::<Vec<_>>().join(", ")
    };
    match found[..] {
        [(_, address, _)] => return Ok(*address),
        [] => {}
        _ => bail!(
            "--tick {wanted}: {} functions have that name; give the whole name of one that is unique: {}",
            found.len(),
            list(&mut found.iter().map(|(name, ..)| name))
        ),
    }
    let mut nearest: Vec<&String> = functions.iter().map(|(name, ..)| name).collect();
    nearest.sort_by_cached_key(|name| {
        let plain = name.split('(').next().unwrap_or_default();
        let last =
            if wanted.contains("::") { plain } else { plain.rsplit("::").next().unwrap_or(plain) };
        (strsim::levenshtein(&last.to_lowercase(), &wanted.to_lowercase()), *name)
    });
    nearest.dedup();
    bail!(
        "--tick {wanted}: process {pid} has no such function (it may be inlined or stripped); the nearest are {}",
        list(&mut nearest.into_iter())
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_leave_out_namespaces_and_parameters_but_no_letters() {
        for wanted in ["step", "World::step", "game::World::step(double)"] {
            assert!(is_named("game::World::step(double)", wanted), "{wanted}");
        }
        assert!(!is_named("game::World::substep(double)", "step"));
    }
}
