//! What a census has found, in a report and in words.

use super::table::table;
use profmon_model::{Explanation, Held, Model, Step};
use profmon_units::{Bytes, Grouped, Nanos, SECOND, WallTime, or_dash};
use profmon_update::label::Label;
use profmon_update::{Holding, OwnerKind, Resident};
use serde::Serialize;

const OWNERS_SHOWN: usize = 10;
const TYPES_SHOWN: usize = 5;
/// The names of types that take a plain `s`.
const NOUNS: [&str; 7] = ["dict", "list", "tuple", "set", "float", "int", "bytearray"];

#[derive(Debug, Serialize)]
pub struct CensusReport {
    pub time: WallTime,
    /// The time of the census that growth is measured from.
    pub growth_since: Option<WallTime>,
    #[serde(flatten)]
    pub resident: Resident,
    pub explained_share: f64,
    pub sampled: bool,
    pub note: Option<Label>,
    pub types: Vec<HoldingReport>,
}

#[derive(Debug, Serialize)]
pub struct HeldReport {
    pub owner: Label,
    pub kind: OwnerKind,
    pub place: Option<Label>,
    /// The type and the count of the objects that say most about it.
    pub r#type: Option<Label>,
    pub count: Option<u64>,
    pub bytes: u64,
    pub growth_bytes: Option<i64>,
    /// For a call site, innermost first.
    pub stack: Vec<Label>,
    pub holds: Vec<HoldingReport>,
    #[serde(skip)]
    in_words: String,
}

#[derive(Debug, Serialize)]
pub struct HoldingReport {
    pub depth: u8,
    pub r#type: Label,
    pub count: u64,
    pub bytes: u64,
}

impl HoldingReport {
    fn all(holdings: &[Holding]) -> Vec<Self> {
        let report = |it: &Holding| Self {
            depth: it.depth,
            r#type: it.type_name.clone(),
            count: it.count,
            bytes: it.bytes,
        };
        holdings.iter().map(report).collect()
    }
}

impl CensusReport {
    pub(super) fn of(model: &Model) -> Option<Self> {
        let census = model.censuses.latest.as_ref()?;
        Some(Self {
            time: model.clock.wall_time(census.at_ns),
            growth_since: model.censuses.first.as_ref().map(|it| model.clock.wall_time(it.at_ns)),
            resident: census.resident,
            explained_share: census.explained_share(),
            sampled: census.is_sampled,
            note: census.note.clone(),
            types: HoldingReport::all(&census.types),
        })
    }

    pub(super) fn title(&self) -> String {
        let sampled = if self.sampled { ", from samples" } else { "" };
        format!(
            "What holds the memory (a census at {}{sampled}, which explains {} of resident memory)",
            self.time.format("%H:%M:%S"),
            percent(self.explained_share)
        )
    }

    pub(super) fn text(&self, held: &[HeldReport]) -> String {
        let kinds = resident_kinds(self.resident).into_iter().filter(|(_, bytes)| *bytes > 0);
        let kinds: Vec<_> = kinds.map(|(kind, bytes)| format!("{} {kind}", Bytes(bytes))).collect();
        let shown = || {
            held.iter().take(OWNERS_SHOWN).filter(|it| it.bytes >= self.resident.live_bytes / 200)
        };
        let name = |it: &HeldReport| with_place(&it.owner, it.place.as_ref());
        let owners = if self.growth_since.is_some() {
            let row = |it: &HeldReport| {
                [
                    Bytes(it.bytes).to_string(),
                    or_dash(it.growth_bytes.map(change)),
                    name(it),
                    it.in_words.clone(),
                ]
            };
            table([">holds", ">growth", "owner", ""], shown().map(row))
        } else {
            table(
                [">holds", "owner", ""],
                shown().map(|it| [Bytes(it.bytes).to_string(), name(it), it.in_words.clone()]),
            )
        };
        let types = self.types.iter().take(TYPES_SHOWN);
        let types = types.map(|it| {
            [Bytes(it.bytes).to_string(), Grouped(it.count).to_string(), it.r#type.to_string()]
        });
        let note = self.note.as_ref().map(|note| format!("{note}\n")).unwrap_or_default();
        let parts = [
            format!("{}\n{note}", kinds.join(", ")),
            owners,
            table([">takes", ">count", "type"], types),
        ];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
    }
}

impl HeldReport {
    pub(super) fn all(model: &Model) -> Vec<Self> {
        let report = |held: Held| {
            let steps = held.owner.stack.map(|id| model.stack(id)).unwrap_or_default();
            Self {
                kind: held.owner.kind,
                r#type: held.contents().map(|it| it.type_name.clone()),
                count: held.contents().map(|it| it.count),
                bytes: held.owner.bytes,
                growth_bytes: held.growth_bytes,
                stack: steps.iter().map(Step::short_function).collect(),
                holds: HoldingReport::all(&held.owner.holdings),
                in_words: contents_in_words(&held),
                owner: held.name,
                place: held.place,
            }
        };
        model.held().into_iter().map(report).collect()
    }
}

pub fn resident_kinds(resident: Resident) -> [(&'static str, u64); 5] {
    [
        ("live", resident.live_bytes),
        ("free in the allocator", resident.free_bytes),
        ("stacks", resident.stack_bytes),
        ("files", resident.file_bytes),
        ("other", resident.other_bytes),
    ]
}

/// It is rounded down, so that 100% means all.
pub fn percent(share: f64) -> String {
    format!("{:.0}%", (share * 100.0).floor())
}

pub fn change(bytes: i64) -> String {
    match bytes {
        0 => "0".to_owned(),
        _ => format!("{}{}", if bytes < 0 { '-' } else { '+' }, Bytes(bytes.unsigned_abs())),
    }
}

pub fn with_place(name: &impl std::fmt::Display, place: Option<&Label>) -> String {
    place.map_or_else(|| name.to_string(), |place| format!("{name} ({place})"))
}

fn counted(holding: &Holding) -> String {
    let (name, count) = (holding.type_name.to_string(), Grouped(holding.count));
    match name.as_str() {
        _ if holding.count == 1 => {
            let is_vowel = name.starts_with(['a', 'e', 'i', 'o', 'u', 'A', 'E', 'I', 'O']);
            format!("{} {name}", if is_vowel { "an" } else { "a" })
        }
        _ if holding.is_untyped => format!("{count} {}", name.replacen(" of", "s of", 1)),
        "str" => format!("{count} strings"),
        noun if NOUNS.contains(&noun) => format!("{count} {name}s"),
        _ => format!("{count} {name} objects"),
    }
}

/// As `a list of 830 dicts`.
pub fn contents_in_words(held: &Held) -> String {
    match (held.container(), held.contents()) {
        _ if held.owner.kind == OwnerKind::Other => String::new(),
        (Some(container), Some(contents)) => {
            let is_plain = contents.depth == 1 && NOUNS.contains(&container.type_name.raw());
            let joint = if is_plain { "of" } else { "with" };
            format!("{} {joint} {}", counted(container), counted(contents))
        }
        (_, contents) => contents.map(counted).unwrap_or_default(),
    }
}

/// As ``held by `sessions` (leak.py): a list of 830 dicts, 160 more each minute``.
fn holder_in_words(held: &Held, span_ns: Option<Nanos>) -> String {
    let (name, own_name) =
        (with_place(&format!("`{}`", held.name), held.place.as_ref()), &held.owner.name);
    let who = match held.owner.kind {
        OwnerKind::Variable => format!("held by {name}"),
        OwnerKind::Site => format!("live memory from {name}"),
        OwnerKind::Shared => {
            format!("shared by `{}`", own_name.to_string().replacen(" and ", "` and `", 1))
        }
        OwnerKind::Unreached => "in blocks that no pointer reaches".to_owned(),
        _ => format!("held by {}", held.name.to_string().trim_matches(['(', ')'])),
    };
    let more = held.contents().zip(span_ns).and_then(|(contents, span_ns)| {
        let more = contents.count.checked_sub(held.earlier(contents)?.0)?;
        let each_minute = (more as f64 / span_ns.share_of(SECOND.times(60))).round() as u64;
        (each_minute > 0).then(|| format!(", {} more each minute", Grouped(each_minute)))
    });
    match contents_in_words(held) {
        what if what.is_empty() => who,
        what => format!("{who}: {what}{}", more.unwrap_or_default()),
    }
}

/// The sentence that follows one about growth.
pub fn explanation_in_words(explanation: &Explanation, model: &Model) -> String {
    match explanation {
        Explanation::Free(share) => format!(
            "That is not live memory: {} of it is free, and the allocator has not returned it to the \
             system (fragmentation).",
            percent(*share)
        ),
        Explanation::Owner(held, Some(share)) => {
            format!(
                "{} of that is {}.",
                percent(*share),
                holder_in_words(held, model.censuses.span_ns())
            )
        }
        Explanation::Owner(held, None) => {
            format!(
                "Of all its memory, {} is {}.",
                Bytes(held.owner.bytes),
                holder_in_words(held, None)
            )
        }
    }
}

/// For a process that runs out of memory. None unless one owner has a good part of it.
pub fn largest_in_words(model: &Model) -> Option<String> {
    let census = model.censuses.latest.as_ref()?;
    let (total, free) = (census.resident.total_bytes(), census.resident.free_bytes);
    let largest =
        model.held().into_iter().find(Held::is_telling).filter(|it| it.owner.bytes > free / 2);
    let (bytes, what) = match largest {
        Some(held) => (held.owner.bytes, holder_in_words(&held, model.censuses.span_ns())),
        None => (free, "free, but not returned by the allocator".to_owned()),
    };
    let time = model.clock.wall_time(census.at_ns).format("%H:%M:%S");
    (bytes >= total / 10)
        .then(|| format!("At {time}, {} of its {} was {what}.", Bytes(bytes), Bytes(total)))
}
