//! The offsets of fields and the numbers of types, from the engine's symbols.

use crate::modules::Mapped;
use crate::runtimes::peek::{Constants, Peek};
use foldhash::HashMap;
use std::ops::RangeInclusive;

/// Those of node 20 and node 26.
const VERSIONS: RangeInclusive<(u64, u64)> = (11, 3)..=(14, 6);
const MAJOR: &str = "_ZN2v88internal7Version6major_E";
const MINOR: &str = "_ZN2v88internal7Version6minor_E";

pub struct Layout {
    pub types: Types,
    pub shared_of_function: u64,
    pub scope_of_shared: u64,
    pub script_of_shared: u64,
    pub source_of_script: u64,
    pub name_of_script: u64,
    pub line_ends_of_script: u64,
    /// The index of the first slot of a `ScopeInfo` that is not always there.
    pub scope_variables: u64,
    pub bytecodes: u64,
    pub positions_of_bytecodes: u64,
    pub deoptimisation_of_code: u64,
    pub positions_of_code: u64,
    /// Indexes into the deoptimisation data.
    pub literals: u64,
    pub own_function: u64,
    pub inlined_calls: u64,
    /// How many bits of flags an offset has in a table of positions.
    pub position_flags: u32,
}

pub struct Types {
    pub shared: u64,
    pub scope: u64,
    pub script: u64,
    pub bytecodes: u64,
    pub stream: u64,
    pub code: u64,
    pub array: u64,
}

impl Layout {
    /// None unless the module holds V8. An error is a sentence for the user.
    pub fn read(mapped: &mut Mapped) -> Option<Result<Self, String>> {
        mapped.elf.exports().any(|(name, _)| name == MAJOR).then_some(())?;
        let (constants, bias) = (Constants::of(mapped)?, mapped.bias);
        let wanted = mapped.elf.exports().filter_map(|(name, range)| {
            let name =
                name.strip_prefix("v8dbg_").or([MAJOR, MINOR].contains(&name).then_some(name))?;
            // A field's symbol ends with its type, which changes often. A zero is not in the file.
            let name = name.splitn(3, "__").take(2).collect::<Vec<_>>().join("__");
            Some((
                name,
                constants.get::<u32>(range.start.wrapping_add(bias), 0).unwrap_or(0).into(),
            ))
        });
        let values: HashMap<String, u64> = wanted.collect();
        Some(Self::of(&values).ok_or_else(|| {
            "This V8 shows native frames only. JavaScript frames are read from node 20 to 26 on x86-64. \
             `--perf-basic-prof` has any node name its code."
                .to_owned()
        }))
    }

    fn of(values: &HashMap<String, u64>) -> Option<Self> {
        let get = |names: &str| names.split(' ').find_map(|name| values.get(name).copied());
        let kind = |name: &str| {
            values.iter().find(|it| it.0.starts_with(&format!("type_{name}__"))).map(|it| *it.1)
        };
        let version = (get(MAJOR)?, get(MINOR)?);
        let has_whole_pointers = get("TaggedSize")? == 8;
        (VERSIONS.contains(&version) && has_whole_pointers && cfg!(target_arch = "x86_64"))
            .then_some(())?;
        Some(Self {
            types: Types {
                shared: kind("SharedFunctionInfo")?,
                scope: kind("ScopeInfo")?,
                script: kind("Script")?,
                bytecodes: kind("BytecodeArray")?,
                stream: kind("InstructionStream")?,
                code: kind("Code")?,
                array: kind("FixedArray")?,
            },
            shared_of_function: get("class_JSFunction__shared")?,
            scope_of_shared: get("class_SharedFunctionInfo__name_or_scope_info")?,
            script_of_shared: get(
                "class_SharedFunctionInfo__script class_SharedFunctionInfo__script_or_debug_info",
            )?,
            source_of_script: get("class_Script__source")?,
            name_of_script: get("class_Script__name")?,
            line_ends_of_script: get("class_Script__line_ends")?,
            scope_variables: get("scopeinfo_idx_first_vars")?,
            bytecodes: get("class_BytecodeArray__data")?,
            positions_of_bytecodes: if version.0 < 12 { 32 } else { 24 },
            deoptimisation_of_code: get("class_Code__deoptimization_data").unwrap_or(8),
            positions_of_code: get("class_Code__source_position_table").unwrap_or(16),
            literals: get("DeoptimizationDataLiteralArrayIndex")?,
            own_function: get(
                "DeoptimizationDataSharedFunctionInfoIndex DeoptimizationDataWrappedSharedFunctionInfoIndex",
            )?,
            inlined_calls: get("DeoptimizationDataInliningPositionsIndex")?,
            position_flags: if version.0 < 14 { 1 } else { 2 },
        })
    }
}
