//! Longer names for the spans and functions that share a name, such as `users::list` for `list`.

use profmon_probe::segment::name_paths::{spellings, tell_apart};
use profmon_update::label::Label;
use profmon_update::{Kind, Name, NameId, SeriesId};
use std::collections::BTreeMap;

pub type LongNames = BTreeMap<NameId, Label>;

fn path_of(name: &Name) -> &str {
    name.path.as_ref().map_or("", Label::raw)
}

/// Names collide only within one kind. A tick and a function may both be called `frame`.
pub fn of(series: impl Iterator<Item = SeriesId>, names: &BTreeMap<NameId, Name>) -> LongNames {
    let mut by_text = BTreeMap::<(Kind, &str), Vec<(NameId, &str)>>::new();
    for id in series.filter(|id| matches!(id.kind, Kind::Scope | Kind::Interval)) {
        if let Some(name) = names.get(&id.name) {
            by_text.entry((id.kind, name.text.raw())).or_default().push((id.name, path_of(name)));
        }
    }
    let mut long_names = LongNames::new();
    for ((_, text), group) in by_text.into_iter().filter(|(_, group)| group.len() > 1) {
        let (ids, paths): (Vec<_>, Vec<_>) = group.into_iter().unzip();
        long_names
            .extend(ids.into_iter().zip(tell_apart(text, &paths).iter().map(|it| (&**it).into())));
    }
    long_names
}

/// Whether `typed` is the name's text, with or without a part of its path.
pub fn answers_to(name: &Name, typed: &str) -> bool {
    spellings(name.text.raw(), path_of(name)).iter().any(|spelling| spelling == typed)
}
