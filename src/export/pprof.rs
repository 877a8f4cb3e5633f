//! The call sites as a heap profile, or time by stack, in pprof's `profile.proto`, compressed with gzip.

use super::folded::Weight;
use super::times;
use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use profmon_model::{CUT, Model, NO_STACK, Step};
use profmon_update::label::Label;
use profmon_update::{Address, ModuleId, Spent};
use prost::Message;
use std::collections::HashMap;
use std::io::Write;

/// The first four are named as in Go's heap profiles, for which pprof has options.
const SAMPLE_TYPES: [[&str; 2]; 5] = [
    ["alloc_objects", "count"],
    ["alloc_space", "bytes"],
    ["inuse_objects", "count"],
    ["inuse_space", "bytes"],
    ["peak_space", "bytes"],
];

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated)]
    samples: Vec<ProfileEntry>,
    #[prost(message, repeated)]
    mappings: Vec<Mapping>,
    #[prost(message, repeated)]
    locations: Vec<Location>,
    #[prost(message, repeated)]
    functions: Vec<Function>,
    #[prost(string, repeated)]
    strings: Vec<String>,
    #[prost(int64, tag = "9")]
    time_ns: i64,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(uint64)]
    period: u64,
    #[prost(uint64, tag = "14")]
    default_sample_type: u64,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64)]
    name: u64,
    #[prost(uint64)]
    unit: u64,
}

/// One call site. The format calls this message `Sample`.
#[derive(Message)]
struct ProfileEntry {
    #[prost(uint64, repeated)]
    locations: Vec<u64>,
    #[prost(int64, repeated)]
    values: Vec<i64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64)]
    id: u64,
    #[prost(uint64, tag = "5")]
    file: u64,
    #[prost(uint64)]
    build_id: u64,
    /// Keeps pprof from looking the addresses up again.
    #[prost(bool)]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64)]
    id: u64,
    #[prost(uint64)]
    mapping: u64,
    #[prost(uint64)]
    address: u64,
    /// Innermost first.
    #[prost(message, repeated)]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64)]
    function: u64,
    #[prost(uint32)]
    number: u32,
}

#[derive(Message)]
struct Function {
    #[prost(uint64)]
    id: u64,
    #[prost(uint64)]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

/// Gives each thing its number at first use.
#[derive(Default)]
struct Builder {
    profile: Profile,
    strings: HashMap<Label, u64>,
    functions: HashMap<[u64; 2], u64>,
    mappings: HashMap<ModuleId, u64>,
    /// With the number of inlined calls that are shown.
    locations: HashMap<Result<(Address, usize), &'static str>, u64>,
}

impl Builder {
    fn string(&mut self, text: impl Into<Label>) -> u64 {
        *self.strings.entry(text.into()).or_insert_with_key(|text| {
            self.profile.strings.push(text.to_string());
            self.profile.strings.len() as u64 - 1
        })
    }

    fn value_type(&mut self, [name, unit]: [&str; 2]) -> ValueType {
        ValueType { name: self.string(name), unit: self.string(unit) }
    }

    fn function(&mut self, name: Label, file: Option<Label>) -> u64 {
        let (name, file) = (self.string(name), self.string(file.unwrap_or_default()));
        let id = self.functions.len() as u64 + 1;
        *self.functions.entry([name, file]).or_insert_with(|| {
            self.profile.functions.push(Function { id, name, file });
            id
        })
    }

    fn mapping(&mut self, step: &Step<'_>) -> u64 {
        let (id, module) = (self.mappings.len() as u64 + 1, step.module);
        let (file, build_id) =
            (self.string(module.path.clone()), self.string(&*module.build_id_text()));
        *self.mappings.entry(step.address.module).or_insert_with(|| {
            self.profile.mappings.push(Mapping { id, file, build_id, has_functions: true });
            id
        })
    }

    fn locations(&mut self, stack: &[Step<'_>], is_cut: bool) -> Vec<u64> {
        let calls = stack.split_inclusive(|step| !step.is_inlined);
        let calls = calls.chain(stack.is_empty().then_some(&[][..]));
        let mut all: Vec<u64> = calls.map(|steps| self.location(steps, NO_STACK)).collect();
        all.extend((is_cut && !stack.is_empty()).then(|| self.location(&[], CUT)));
        all
    }

    /// `steps` are those of one address. If there are none, the location is called `otherwise`.
    fn location(&mut self, steps: &[Step<'_>], otherwise: &'static str) -> u64 {
        let key = steps.first().map(|step| (step.address, steps.len())).ok_or(otherwise);
        if let Some(&id) = self.locations.get(&key) {
            return id;
        }
        let mut location = Location { id: self.locations.len() as u64 + 1, ..Location::default() };
        for step in steps {
            (location.mapping, location.address) = (self.mapping(step), step.address.offset);
            let function =
                self.function(step.function(), step.frame.and_then(|it| it.file.clone()));
            let number = step.frame.and_then(|frame| frame.line).unwrap_or(0);
            location.lines.push(Line { function, number });
        }
        if steps.is_empty() {
            location
                .lines
                .push(Line { function: self.function(otherwise.into(), None), number: 0 });
        }
        let id = *self.locations.entry(key).or_insert(location.id);
        self.profile.locations.push(location);
        id
    }
}

pub fn write(model: &Model, weight: Weight, out: &mut dyn Write) -> Result<()> {
    let mut builder = Builder::default();
    // The format wants the empty string first.
    builder.string("");
    builder.profile.time_ns = model.clock.wall_time(model.now_ns).0;
    if weight.is_time() {
        add_times(&mut builder, model, matches!(weight, Weight::Wait))?;
    } else if matches!(weight, Weight::AtPeak) {
        add_sites_at_peak(&mut builder, model)?;
    } else {
        add_sites(&mut builder, model)?;
    }
    let mut packed = GzEncoder::new(out, Compression::default());
    packed.write_all(&builder.profile.encode_to_vec())?;
    Ok(packed.try_finish()?)
}

fn add_times(builder: &mut Builder, model: &Model, is_waiting: bool) -> Result<()> {
    // These are the names in Go's CPU profiles and block profiles.
    let name = if is_waiting { "delay" } else { "cpu" };
    builder.profile.sample_types = vec![builder.value_type([name, "nanoseconds"])];
    for (key, ns) in times::stacks(model, is_waiting)? {
        let (steps, is_cut) =
            key.stack.map(|id| (model.stack(id), model.is_cut(id))).unwrap_or_default();
        let mut locations = builder.locations(&steps, is_cut);
        if key.spent == Spent::InKernel {
            locations.insert(0, builder.location(&[], times::KERNEL));
        }
        let values = vec![i64::try_from(ns).unwrap_or(i64::MAX)];
        builder.profile.samples.push(ProfileEntry { locations, values });
    }
    Ok(())
}

fn add_sites_at_peak(builder: &mut Builder, model: &Model) -> Result<()> {
    builder.profile.sample_types = vec![builder.value_type(["at_peak_space", "bytes"])];
    for site in super::sites::sampled_sites(model, true)?.iter().filter(|it| it.at_peak_bytes > 0) {
        let locations = builder.locations(&model.site_stack(site.id), model.is_site_cut(site.id));
        let values = vec![i64::try_from(site.at_peak_bytes).unwrap_or(i64::MAX)];
        builder.profile.samples.push(ProfileEntry { locations, values });
    }
    Ok(())
}

fn add_sites(builder: &mut Builder, model: &Model) -> Result<()> {
    builder.profile.sample_types = SAMPLE_TYPES.map(|it| builder.value_type(it)).into();
    builder.profile.default_sample_type = builder.string("inuse_space");
    builder.profile.period_type = Some(builder.value_type(["space", "bytes"]));
    builder.profile.period = model.heap.as_ref().map_or(0, |heap| heap.sample_interval);
    for it in super::sites::sampled_sites(model, false)? {
        let locations = builder.locations(&model.site_stack(it.id), model.is_site_cut(it.id));
        let values =
            [it.allocations, it.allocated_bytes, it.live_blocks, it.live_bytes, it.peak_bytes];
        let values = values.map(|value| i64::try_from(value).unwrap_or(i64::MAX)).into();
        builder.profile.samples.push(ProfileEntry { locations, values });
    }
    Ok(())
}
