//! What holds the memory now, and who has grown between the first census and the latest.

use super::fields::Model;
use super::stack::NO_STACK;
use profmon_update::label::Label;
use profmon_update::{Holding, Owner, OwnerKind};

/// Fewer objects than this are a container's own parts, and not its contents.
const FEWEST_CONTENTS: u64 = 8;
/// Between two censuses, a smaller change says nothing about who grows.
const SMALLEST_GROWTH_BYTES: u64 = 1 << 20;

/// One owner in the latest census.
#[derive(Clone)]
pub struct Held<'a> {
    pub owner: &'a Owner,
    pub name: Label,
    pub place: Option<Label>,
    /// Since the first census.
    pub growth_bytes: Option<i64>,
    /// The same owner in the first census.
    before: Option<&'a Owner>,
}

/// What explains the growth of a process's memory.
pub enum Explanation<'a> {
    /// With its share of the growth, which takes two censuses to know.
    Owner(Held<'a>, Option<f64>),
    /// This share of the growth is free memory that the allocator has kept.
    Free(f64),
}

/// From the owner's largest object down, for as long as one type holds most of the memory.
fn main_path(owner: &Owner) -> &[Holding] {
    let is_next = |(depth, it): &(usize, &Holding)| {
        usize::from(it.depth) == *depth && (*depth == 0 || it.bytes >= owner.bytes / 2)
    };
    &owner.holdings[..owner.holdings.iter().enumerate().take_while(is_next).count()]
}

impl<'a> Held<'a> {
    /// The objects that say most about what it holds: the items of a container, by their class if
    /// they have one.
    pub fn contents(&self) -> Option<&'a Holding> {
        let path = main_path(self.owner);
        let many = || path.iter().filter(|it| it.count >= FEWEST_CONTENTS);
        many()
            .find(|it| !it.is_untyped)
            .or_else(|| many().max_by_key(|it| (it.count.ilog2(), it.depth)))
            .or(path.first())
    }

    /// The one object that the variable points at, unless that is the contents.
    pub fn container(&self) -> Option<&'a Holding> {
        let is_apart = self.contents()?.depth > 0;
        self.owner.holdings.first().filter(|it| it.count == 1 && !it.is_untyped && is_apart)
    }

    /// The same objects in the first census, by their count and their bytes.
    pub fn earlier(&self, holding: &Holding) -> Option<(u64, u64)> {
        self.growth_bytes?;
        let is_it =
            |it: &&Holding| (it.depth, &it.type_name) == (holding.depth, &holding.type_name);
        let rank =
            self.owner.holdings.iter().filter(is_it).position(|it| std::ptr::eq(it, holding))?;
        let earlier = self.before.and_then(|owner| owner.holdings.iter().filter(is_it).nth(rank));
        Some(earlier.map_or((0, 0), |it| (it.count, it.bytes)))
    }

    /// Whether it points at a cause in the program, and not at a lack of knowledge.
    pub fn is_telling(&self) -> bool {
        !matches!(self.owner.kind, OwnerKind::Unknown | OwnerKind::Other)
    }
}

impl Model {
    /// The largest first.
    pub fn held(&self) -> Vec<Held<'_>> {
        let first = self.censuses.first.as_deref();
        let held = self.censuses.latest.iter().flat_map(|it| &it.owners).map(|owner| {
            let before =
                first.and_then(|census| census.owners.iter().find(|it| it.key() == owner.key()));
            let growth_bytes = first.map(|_| {
                (owner.bytes as i64).saturating_sub(before.map_or(0, |it| it.bytes as i64))
            });
            let (name, place) = self.name_of(owner);
            Held { owner, name, place, growth_bytes, before }
        });
        held.collect()
    }

    fn name_of(&self, owner: &Owner) -> (Label, Option<Label>) {
        let name = match (owner.kind, owner.name.raw()) {
            (OwnerKind::Variable, _) => return (owner.name.clone(), owner.place.clone()),
            (OwnerKind::Site, _) => {
                let steps = owner.stack.map(|id| self.stack(id)).unwrap_or_default();
                let Some(step) = steps.iter().find(|it| !it.is_system()).or(steps.first()) else {
                    return (NO_STACK.into(), None);
                };
                let place = step.place().and_then(|it| Some(it.raw().rsplit('/').next()?.into()));
                return (step.short_function(), place);
            }
            (OwnerKind::Shared, names) => format!("(shared by {names})"),
            (OwnerKind::Thread, "") => "(the stacks of threads)".to_owned(),
            (OwnerKind::Thread, thread) => format!("(the stack of thread {thread})"),
            (OwnerKind::Unreached, _) => "(nothing reaches it)".to_owned(),
            (OwnerKind::Unknown, _) => "(owner not known)".to_owned(),
            (OwnerKind::Other, what) => format!("({what})"),
        };
        (name.as_str().into(), None)
    }

    /// For a process that has grown by this many bytes. None if the censuses show no single cause.
    pub fn explain_growth(&self, bytes: u64) -> Option<Explanation<'_>> {
        let owners = self.held().into_iter().filter(Held::is_telling);
        let Some(grown) = self.censuses.growth_bytes().filter(|it| *it >= SMALLEST_GROWTH_BYTES)
        else {
            let largest = { owners }.next().filter(|it| it.owner.bytes >= bytes / 2)?;
            return Some(Explanation::Owner(largest, None));
        };
        let share = |bytes: u64| (bytes as f64 / grown as f64).min(1.0);
        let (free, live) = (
            self.censuses.growth_of(|it| it.free_bytes)?,
            self.censuses.growth_of(|it| it.live_bytes)?,
        );
        if share(free) > 0.75 {
            return Some(Explanation::Free(share(free)));
        }
        let fastest = owners.max_by_key(|it| it.growth_bytes)?;
        let own =
            u64::try_from(fastest.growth_bytes?).ok().filter(|it| *it >= grown.max(live) / 4)?;
        Some(Explanation::Owner(fastest, Some(share(own))))
    }
}
