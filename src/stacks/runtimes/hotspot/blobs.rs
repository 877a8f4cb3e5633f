//! Finds the blob of generated code that holds an address, and the methods that were compiled into it.

use super::vm::Vm;
use crate::runtimes::peek::Peek;
use std::ops::Range;

/// In the map of segments, any other byte says how many segments to go back towards a block's start.
const FREE_SEGMENT: u8 = 0xff;
const MOST_HOPS: usize = 4096;
const MOST_INLINED: usize = 64;

pub struct Blob {
    pub address: u64,
    /// As `nmethod`, `Interpreter` or `vtable chunks`.
    pub name: String,
    pub code: Range<u64>,
    /// With the return address. It is 0 for code that has no frame of a fixed size.
    pub frame_bytes: u64,
}

/// A method's address, and the index of the bytecode that it has reached.
pub type Scope = (u64, Option<u32>);

impl Blob {
    pub fn holding(address: u64, vm: &Vm) -> Option<Self> {
        let heaps = vm.pointer(0, "CodeCache::_heaps")?;
        let count = vm.number(heaps, "GrowableArrayBase::_len GenericGrowableArray::_len")?;
        let heaps: Vec<u64> =
            vm.memory.array(vm.pointer(heaps, "GrowableArray<int>::_data")?, count.min(8))?;
        let blob = heaps.into_iter().find_map(|heap| start_in(heap, address, vm))?;
        let offset = |name| blob.checked_add(vm.number(blob, name)?);
        let start = vm
            .pointer(blob, "CodeBlob::_code_begin")
            .or_else(|| offset("CodeBlob::_code_offset"))?;
        Some(Self {
            address: blob,
            name: vm.memory.text(vm.pointer(blob, "CodeBlob::_name")?)?,
            code: Some(start..offset("CodeBlob::_data_offset")?)
                .filter(|it| it.contains(&address))?,
            frame_bytes: 8 * vm.number(blob, "CodeBlob::_frame_size").unwrap_or(0),
        })
    }

    pub fn is_method(&self) -> bool {
        self.name.ends_with("nmethod")
    }

    /// Tells it from other blobs that have had its address.
    pub fn mark(&self, vm: &Vm) -> Option<u64> {
        vm.number(
            self.address,
            if self.is_method() { "nmethod::_compile_id" } else { "CodeBlob::_size" },
        )
    }

    /// When the JVM gives up on compiled code, it has its calls return to a handler instead. The
    /// true return address is then this far into the frame.
    pub fn moved_return_address(&self, address: u64, vm: &Vm) -> Option<u64> {
        let handlers = [
            ("CompiledMethod::_deopt_handler_begin", "nmethod::_deopt_handler_offset"),
            ("CompiledMethod::_deopt_mh_handler_begin", "nmethod::_deopt_mh_handler_offset"),
        ];
        let mut handlers = handlers.into_iter().filter_map(|(pointer, offset)| {
            vm.pointer(self.address, pointer).or_else(|| self.part(self.address, offset, vm))
        });
        handlers
            .any(|it| it == address)
            .then(|| vm.number(self.address, "nmethod::_orig_pc_offset"))?
    }

    /// The methods at an instruction, innermost first, and whether a record ends just there. A record
    /// describes the code before it. Only calls and safepoints are sure to have one.
    pub fn scopes(&self, address: u64, vm: &Vm) -> Option<(Vec<Scope>, bool)> {
        let own = vm.pointer(self.address, "CompiledMethod::_method nmethod::_method")?;
        let inlined =
            self.inlined(address, vm).filter(|(all, _)| all.last().is_some_and(|it| it.0 == own));
        Some(inlined.unwrap_or_else(|| (vec![(own, None)], false)))
    }

    fn inlined(&self, address: u64, vm: &Vm) -> Option<(Vec<Scope>, bool)> {
        let Tables { records, scopes, methods } = self.tables(vm)?;
        // A `PcDesc` begins with an offset into the code, and one into the scopes.
        let records: Vec<[i32; 4]> =
            vm.memory.array(records.start, records.end.checked_sub(records.start)? / 16)?;
        let offset = i32::try_from(address.checked_sub(self.code.start)? + 1).ok()?;
        let &[end, first, ..] = records.iter().find(|it| it[0] >= offset && it[1] > 0)?;
        let (mut next, mut found) = (first as u32, Vec::new());
        while next != 0 && found.len() < MOST_INLINED {
            let mut bytes = vm.memory.up_to(scopes.checked_add(next.into())?, 15).into_iter();
            let [caller, method, bytecode] = [(); 3].map(|()| vm.next_number(&mut bytes));
            let method = vm.memory.pointer(methods, 8 * u64::from(method?.checked_sub(1)?))?;
            found.push((method, Some(bytecode?.saturating_sub(1))));
            next = caller?;
        }
        Some((found, end == offset))
    }

    /// Newer versions keep these tables outside of the blob.
    fn tables(&self, vm: &Vm) -> Option<Tables> {
        let (blob, part) = (self.address, |base, name| self.part(base, name, vm));
        let Some(apart) = vm.pointer(blob, "nmethod::_immutable_data") else {
            return Some(Tables {
                records: part(blob, "nmethod::_scopes_pcs_offset")?
                    ..part(blob, "nmethod::_dependencies_offset")?,
                scopes: vm.pointer(blob, "CompiledMethod::_scopes_data_begin")?,
                methods: part(blob, "nmethod::_metadata_offset")?,
            });
        };
        let scopes = part(apart, "nmethod::_scopes_data_offset")?;
        let in_blob = || {
            let offset: u16 = vm.get(blob, "nmethod::_metadata_offset")?;
            self.code.end.checked_add(offset.into())
        };
        let methods = vm.pointer(blob, "CodeBlob::_mutable_data");
        let methods =
            methods.and_then(|it| part(it, "CodeBlob::_relocation_size")).or_else(in_blob)?;
        Some(Tables {
            records: part(apart, "nmethod::_scopes_pcs_offset")?..scopes,
            scopes,
            methods,
        })
    }

    fn part(&self, base: u64, offset: &str, vm: &Vm) -> Option<u64> {
        base.checked_add(vm.number(self.address, offset)?)
    }
}

struct Tables {
    records: Range<u64>,
    scopes: u64,
    methods: u64,
}

fn start_in(heap: u64, address: u64, vm: &Vm) -> Option<u64> {
    let bound = |space, end| vm.pointer(vm.field(heap, space)?, end);
    let low = bound("CodeHeap::_memory", "VirtualSpace::_low")?;
    (low..bound("CodeHeap::_memory", "VirtualSpace::_high")?).contains(&address).then_some(())?;
    let shift = vm.number(heap, "CodeHeap::_log2_segment_size").filter(|it| *it < 16)?;
    let (map, mut segment) =
        (bound("CodeHeap::_segmap", "VirtualSpace::_low")?, (address - low) >> shift);
    for _ in 0..MOST_HOPS {
        match vm.memory.get::<u8>(map, segment)? {
            0 => return vm.field(low + (segment << shift), "HeapBlock"),
            FREE_SEGMENT => return None,
            back => segment = segment.checked_sub(back.into())?,
        }
    }
    None
}
