//! Starts the trace from each kind of root in turn, the most telling first.

use super::effort::Stopped;
use super::modules::{Loaded, Modules, variable_at};
use super::survey::Survey;
use super::tally::Rank;
use super::trace::{Origin, Tracer};
use profmon_proc::PAGE;
use profmon_stacks::Roots;
use profmon_update::OwnerKind;
use profmon_update::label::Label;

/// In a module without symbols, pointers that are this near each other count as one variable.
const UNNAMED_VARIABLE_BYTES: u64 = 32;

pub fn trace(tracer: &mut Tracer, survey: &Survey, modules: &Modules) -> Result<(), Stopped> {
    let never_followed = tracer.tally.owner(OwnerKind::Other, "free".into(), None, Rank::None);
    for &cache in &survey.cache_candidates {
        tracer.effort.spend(16)?;
        tracer.set_cache_free(cache, never_followed);
    }
    if let Some(roots) = tracer.objects.as_mut().map(|it| it.roots(tracer.memory)) {
        runtime_variables(tracer, roots)?;
    }
    for (rank, is_of_system) in [(Rank::Global, false), (Rank::SystemGlobal, true)] {
        for loaded in modules.all.iter().filter(|it| it.is_of_system() == is_of_system) {
            globals(tracer, loaded, modules, rank)?;
        }
        tracer.finish_rank()?;
    }
    tracer.accept_last_resorts()?;
    for (range, thread) in &survey.stacks {
        // The threads of a pool differ only by their numbers, and count as one owner.
        let name = thread.as_ref().map_or("", Label::raw);
        let name = name
            .trim_end_matches(char::is_numeric)
            .strip_suffix(['-', '_', ' ', '#', ':'])
            .unwrap_or(name);
        let node = tracer.tally.owner(OwnerKind::Thread, name.into(), None, Rank::Stack);
        tracer.scan(range.clone(), Origin::root(node))?;
    }
    tracer.finish_rank()?;
    for range in &survey.unknown {
        tracer.scan(range.clone(), Origin::root(tracer.unknown))?;
    }
    tracer.finish_rank()
}

fn runtime_variables(tracer: &mut Tracer, roots: Roots) -> Result<(), Stopped> {
    let name = "modules, classes and code".into();
    let runtime = tracer.tally.owner(OwnerKind::Other, name, None, Rank::Runtime);
    let mut pinned = Vec::new();
    for value in roots.shared_by_all {
        if tracer.is_unclaimed(value) {
            tracer.pin(value, runtime);
            pinned.push((Rank::Runtime, value, runtime));
        }
    }
    for variable in roots.variables {
        let rank = match (variable.is_in_library, variable.is_local) {
            (false, false) => Rank::Attribute,
            (false, true) => Rank::Local,
            (true, false) => Rank::LibraryAttribute,
            (true, true) => Rank::LibraryLocal,
        };
        if tracer.is_unclaimed(variable.value) {
            let node =
                tracer.tally.owner(OwnerKind::Variable, variable.name, Some(variable.place), rank);
            tracer.pin(variable.value, node);
            pinned.push((rank, variable.value, node));
        }
    }
    pinned.sort_by_key(|it| it.0);
    for of_one_rank in pinned.chunk_by(|one, other| one.0 == other.0) {
        for &(_, value, node) in of_one_rank {
            tracer.release(value, node);
        }
        tracer.finish_rank()?;
    }
    Ok(())
}

fn globals(
    tracer: &mut Tracer,
    loaded: &Loaded,
    modules: &Modules,
    rank: Rank,
) -> Result<(), Stopped> {
    // Most libraries point at no block, and their symbols are never read.
    let mut variables = None;
    for range in &loaded.globals {
        let (mut at, mut unnamed): (_, Option<(u64, u32)>) = (range.start, None);
        while at + 8 <= range.end {
            tracer.effort.spend(1)?;
            let Some(word) = tracer.memory.word(at) else {
                at = tracer
                    .memory
                    .next_resident((at / PAGE + 1) * PAGE..range.end.min(at + (64 << 20)));
                continue;
            };
            if !tracer.may_lead_to_block(word) {
                at += 8;
                continue;
            }
            let variables = variables.get_or_insert_with(|| modules.variables(loaded));
            let (name, end) = variable_at(at, variables).unzip();
            let (place, is_named) = (loaded.module.file_name().into(), name.is_some());
            let neighbour = unnamed
                .filter(|it| !is_named && at - it.0 <= UNNAMED_VARIABLE_BYTES)
                .map(|it| it.1);
            let node = neighbour.unwrap_or_else(|| {
                let by_address = format!("the global at {:#x}", at.wrapping_sub(loaded.bias));
                let name = name.unwrap_or_else(|| by_address.as_str().into());
                tracer.tally.owner(OwnerKind::Variable, name, Some(place), rank)
            });
            unnamed = (!is_named).then_some((at, node));
            let end = end.unwrap_or(0).clamp(at + 8, range.end).next_multiple_of(8);
            tracer.scan(at..end, Origin::root(node))?;
            at = end;
        }
    }
    Ok(())
}
