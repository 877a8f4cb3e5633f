//! Looks addresses up in a module's symbols and debug information.

use super::files;
use crate::label::Label;
use crate::update::{Address, Frame, Module};
use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{CodeInfo, Input, Sym, Symbolized, Symbolizer};
use std::collections::HashSet;
use std::sync::Arc;

pub struct Reader {
    symbolizer: Symbolizer,
    /// Thousands of frames share a few names and files.
    texts: HashSet<Label>,
}

impl Reader {
    pub fn new() -> Self {
        Self { symbolizer: Symbolizer::new(), texts: HashSet::new() }
    }

    /// Leaves out the addresses that have no name.
    pub fn frames(
        &mut self,
        module: &Module,
        pid: Option<u32>,
        addresses: Vec<Address>,
    ) -> Vec<(Address, Arc<[Frame]>)> {
        let path = (!addresses.is_empty()).then(|| files::find(module, pid)).flatten();
        let Some(path) = path else { return Vec::new() };
        let offsets: Vec<u64> = addresses.iter().map(|address| address.offset).collect();
        let look_up = |debug_syms| {
            let source = Source::Elf(Elf { debug_syms, ..Elf::new(&path) });
            let found = self.symbolizer.symbolize(&source, Input::VirtOffset(&offsets));
            let symbols = found.unwrap_or_default().into_iter().map(Symbolized::into_sym);
            symbols.chain(std::iter::repeat(None))
        };
        let symbols = look_up(true).zip(look_up(false));
        let named = addresses.into_iter().zip(symbols).filter_map(|(address, symbols)| {
            let symbol = match symbols {
                // Rust's line tables alone name a function without its path.
                (Some(debug), Some(plain))
                    if plain.name.contains("::") && !debug.name.starts_with(&*plain.name) =>
                {
                    Sym { name: plain.name, ..debug }
                }
                (debug, plain) => debug.or(plain)?,
            };
            Some((address, innermost_first(&symbol, &mut self.texts)))
        });
        named.collect()
    }
}

fn innermost_first(symbol: &Sym<'_>, texts: &mut HashSet<Label>) -> Arc<[Frame]> {
    let mut shared = |text: &str| {
        let label = Label::from(text);
        let label = texts.get(&label).cloned().unwrap_or(label);
        texts.insert(label.clone());
        label
    };
    let frame = |(name, place): (&str, Option<&CodeInfo<'_>>)| Frame {
        function: shared(name),
        file: place.map(|place| shared(&place.to_path().to_string_lossy())),
        line: place.and_then(|place| place.line).filter(|&line| line > 0),
    };
    let inlined = symbol.inlined.iter().rev().map(|call| (&*call.name, call.code_info.as_ref()));
    inlined.chain([(&*symbol.name, symbol.code_info.as_deref())]).map(frame).collect()
}
