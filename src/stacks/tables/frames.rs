//! Finds an address's row in `.eh_frame` or in `.debug_frame`, which differ only in small ways.

use super::rule::Rule;
use gimli::{BaseAddresses, CieOrFde, DebugFrame, EhFrame, EndianSlice, NativeEndian};
use gimli::{UnwindContext, UnwindSection, Vendor};
use std::sync::Arc;

type Bytes<'a> = EndianSlice<'a, NativeEndian>;

pub struct Frames {
    bytes: Arc<[u8]>,
    /// None for `.debug_frame`, which is not loaded.
    address: Option<u64>,
    /// Each function's start and the offset of its entry, in ascending order.
    functions: Vec<(u64, usize)>,
}

/// Runs the code with `$section` as whichever of gimli's two types fits.
macro_rules! with_section {
    ($frames:expr, $section:ident => $code:expr) => {
        // Only SPARC has another meaning for the instruction that marks a signed return address.
        if $frames.address.is_some() {
            let mut $section = EhFrame::new(&$frames.bytes, NativeEndian);
            $section.set_vendor(Vendor::AArch64);
            $code
        } else {
            let mut $section = DebugFrame::new(&$frames.bytes, NativeEndian);
            $section.set_vendor(Vendor::AArch64);
            $code
        }
    };
}

impl Frames {
    pub fn new(bytes: Vec<u8>, address: Option<u64>) -> Self {
        let frames = Self { bytes: bytes.into(), address, functions: Vec::new() };
        Self { functions: with_section!(frames, section => frames.index(&section)), ..frames }
    }

    pub fn rule_at(&self, address: u64) -> Option<Rule> {
        with_section!(self, section => self.decode(&section, address))
    }

    fn bases(&self) -> BaseAddresses {
        BaseAddresses::default().set_eh_frame(self.address.unwrap_or(0))
    }

    fn index<'a, Section: UnwindSection<Bytes<'a>>>(&self, section: &Section) -> Vec<(u64, usize)> {
        let (bases, mut functions) = (self.bases(), Vec::new());
        let mut entries = section.entries(&bases);
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(function) = partial.parse(Section::cie_from_offset)
                // The linker leaves the entries of the functions that it has dropped at address 0.
                && function.initial_address() != 0
            {
                functions.push((function.initial_address(), function.offset()));
            }
        }
        functions.sort_unstable();
        functions
    }

    fn decode<'a, Section: UnwindSection<Bytes<'a>>>(
        &self,
        section: &Section,
        address: u64,
    ) -> Option<Rule> {
        let index = self.functions.partition_point(|(start, _)| *start <= address);
        let (bases, offset) = (self.bases(), self.functions[index.checked_sub(1)?].1.into());
        let function = section.fde_from_offset(&bases, offset, Section::cie_from_offset).ok()?;
        let mut context = UnwindContext::new();
        let row = function.unwind_info_for_address(section, &bases, &mut context, address).ok()?;
        Some(Rule {
            function_start: Some(function.initial_address()),
            is_signal_frame: function.is_signal_trampoline(),
            frame_address: row.cfa().clone(),
            saved: row.registers().cloned().collect(),
            return_address: function.cie().return_address_register(),
            expressions: Some((self.bytes.clone(), function.cie().encoding())),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use gimli::{AArch64, CfaRule};

    /// The `.eh_frame` that `clang --target=aarch64-linux-gnu -O2 -mbranch-protection=standard`
    /// makes for `int caller(int x) { callee(); return x + 1; }`, which has 11 instructions.
    const SIGNED: &[u8] = b"\x10\0\0\0\0\0\0\0\x01zR\0\x01\x7c\x1e\x01\x1b\x0c\x1f\0\x20\0\0\0\
        \x18\0\0\0\0\0\0\0\x2c\0\0\0\0\x44\x2d\x4c\x0c\x1d\x20\x93\x04\x9e\x06\x9d\x08\0\0\0\0\0\0\0";

    #[test]
    fn a_function_that_signs_its_return_address_has_a_rule_for_each_instruction() {
        let (frames, start) = (Frames::new(SIGNED.to_vec(), Some(0)), 0x1c);
        for instruction in 0..11 {
            let (register, offset) =
                if instruction < 4 { (AArch64::SP, 0) } else { (AArch64::X29, 32) };
            let found = frames.rule_at(start + 4 * instruction).map(|rule| rule.frame_address);
            assert_eq!(found, Some(CfaRule::RegisterAndOffset { register, offset }));
        }
    }
}
