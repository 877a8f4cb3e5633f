//! Makes owners of the call sites in a runtime's own heap profile.

use profmon_stacks::{Frames, ProfiledSite};
use profmon_update::{Holding, Owner, OwnerKind};
use std::cmp::Reverse;
use std::collections::BTreeMap;

const MOST_SIZES: usize = 12;

/// The largest owners, each with its stack, and the bytes of all the others.
pub fn owners(sites: Vec<ProfiledSite>, most: usize) -> (Vec<(Owner, Frames)>, u64) {
    let mut by_stack: BTreeMap<Frames, Vec<Holding>> = BTreeMap::new();
    for ProfiledSite { stack, object_bytes, count } in sites {
        let type_name = format!("object of {object_bytes} bytes").as_str().into();
        let bytes = count.saturating_mul(object_bytes);
        by_stack.entry(stack).or_default().push(Holding {
            depth: 0,
            type_name,
            is_untyped: true,
            count,
            bytes,
        });
    }
    let sum = |all: &[Holding]| all.iter().fold(0, |sum, it| it.bytes.saturating_add(sum));
    let mut all: Vec<_> = by_stack.into_iter().collect();
    all.sort_by_cached_key(|(_, holdings)| Reverse(sum(holdings)));
    let rest = all.drain(most.min(all.len())..).fold(0, |rest, it| sum(&it.1).saturating_add(rest));
    let owners = all.into_iter().map(|(stack, mut holdings)| {
        let bytes = sum(&holdings);
        holdings.sort_by_key(|it| Reverse(it.bytes));
        holdings.truncate(MOST_SIZES);
        (Owner { kind: OwnerKind::Site, bytes, holdings, ..Owner::default() }, stack)
    });
    (owners.collect(), rest)
}
