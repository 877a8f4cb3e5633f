//! Turns the names in symbol tables and debug information into those that the source has.

use std::borrow::Cow;

/// A C function's name is left alone, although `f` would also be the C++ code for `float`.
pub fn demangled(symbol: &str) -> Cow<'_, str> {
    if !symbol.starts_with("_Z") && !symbol.starts_with("_R") {
        return symbol.into();
    }
    let rust = rustc_demangle::try_demangle(symbol).map(|name| format!("{name:#}"));
    let cpp = || cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok();
    rust.ok().or_else(cpp).map_or(symbol.into(), Cow::Owned)
}

/// Rust's line tables name an inlined closure or `async` body only as `{closure#0}`. This adds the
/// function around it. `callers` are the functions that it was inlined into, innermost first, and
/// `own_caller` is the nearest one from the closure's own source file.
pub fn with_enclosing_function<'a>(
    name: &str,
    callers: impl Iterator<Item = &'a str>,
    own_caller: Option<&str>,
) -> Option<String> {
    let (kind, number) = name.strip_prefix('{')?.split_once('}')?.0.split_once('#')?;
    // A generic caller has the closure's type in its name: `map<rover::load::{closure_env#0}>`.
    let own_type = format!("::{{{kind}_env#{number}}}");
    let owners_in = |caller: &'a str| {
        let starts = caller.match_indices(&own_type).map(|(at, _)| &caller[..at]);
        let paths = starts.filter_map(|start| start.rsplit(['<', ' ', '(', '[', '&']).next());
        let mut owners: Vec<_> = paths.filter(|path| !is_standard(path)).collect();
        owners.dedup();
        Some(owners).filter(|owners| !owners.is_empty())
    };
    // A caller without generic arguments cannot have passed the closure on.
    let mut generic_callers = callers.take_while(|caller| caller.contains('<'));
    match generic_callers.find_map(owners_in).as_deref() {
        Some([owner]) => Some(format!("{owner}::{{{kind}#{number}}}")),
        _ => Some(format!(
            "{{{kind}#{number}}} in {}",
            own_caller?.split('<').find(|it| !it.is_empty())?
        )),
    }
}

fn is_standard(path: &str) -> bool {
    ["core::", "alloc::", "std::"].iter().any(|prefix| path.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mangled_names_are_demangled() {
        for plain in ["f", "w", "i", "Sa", "PKc", "main", "_Zebra", "_Run", "ZN3fooE"] {
            assert_eq!(demangled(plain), plain);
        }
        assert_eq!(demangled("_Z1fv"), "f()");
        assert_eq!(demangled("_ZN5rover4load17h0123456789abcdefE"), "rover::load");
        assert_eq!(demangled("_RNvCs1234_5rover4load"), "rover::load");
    }

    #[test]
    fn a_closure_is_named_after_its_function_only_where_that_is_certain() {
        let name = |name, callers: &[&'static str]| {
            with_enclosing_function(name, callers.iter().copied(), Some("rover::main"))
        };
        let fold =
            "{closure#0}<u8, core::iter::fold::{closure_env#0}, rover::load::{closure_env#0}>";
        assert_eq!(name("{closure#0}", &[fold]).unwrap(), "rover::load::{closure#0}");
        assert_eq!(name("{closure#1}", &[fold]).unwrap(), "{closure#1} in rover::main");
        assert_eq!(name("{closure#0}", &["plain", fold]).unwrap(), "{closure#0} in rover::main");
        let either = "join<rover::a::{closure_env#0}, rover::b::{closure_env#0}>";
        assert_eq!(name("{closure#0}", &[either]).unwrap(), "{closure#0} in rover::main");
        let poll = "poll<&mut rover::fetch::{async_fn_env#0}>";
        assert_eq!(name("{async_fn#0}", &[poll]).unwrap(), "rover::fetch::{async_fn#0}");
        assert_eq!(name("load", &[fold]), None);
    }
}
