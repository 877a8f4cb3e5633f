//! Tells apart the spans and functions that share a name, by the module or type that holds each.
//!
//! In the segment, such a name is its text, then [`SEPARATOR`], then the path of the holder.

/// No UTF-8 text contains this byte.
pub const SEPARATOR: u8 = 0xff;

/// Returns the text and the path of a stored name. Most names have an empty path.
pub fn split(stored: &[u8]) -> (&[u8], &[u8]) {
    let end = stored.iter().position(|&byte| byte == SEPARATOR).unwrap_or(stored.len());
    (&stored[..end], stored.get(end + 1..).unwrap_or_default())
}

/// The ways to write a name, from the shortest: `list`, `users::list`, `shop::users::list`.
pub fn spellings(text: &str, path: &str) -> Vec<String> {
    let mut spellings = vec![text.to_owned()];
    if !path.is_empty() {
        let parts = outer_parts(path);
        let suffixes = (0..parts.len()).rev().map(|first| parts[first..].join("::"));
        spellings.extend(suffixes.chain([path.to_owned()]).map(|path| format!("{path}::{text}")));
        spellings.dedup();
    }
    spellings
}

/// Spells `text` for each of `paths`, with just enough of the paths to make the results differ.
pub fn tell_apart(text: &str, paths: &[&str]) -> Vec<String> {
    let all: Vec<_> = paths.iter().map(|path| spellings(text, path)).collect();
    let at = |length: usize| -> Vec<String> {
        all.iter().filter_map(|own| own.get(length).or(own.last()).cloned()).collect()
    };
    let differ = |names: &Vec<String>| {
        names.iter().collect::<std::collections::BTreeSet<_>>().len() == names.len()
    };
    let longest = all.iter().map(Vec::len).max().unwrap_or(0);
    (0..longest).map(at).find(differ).unwrap_or_else(|| at(longest))
}

/// Splits a path at each `::` outside angle brackets. Inside them, types lose their modules, and
/// `Route<_>` becomes `Route`.
fn outer_parts(path: &str) -> Vec<String> {
    let (mut parts, mut part, mut depth) = (Vec::new(), String::new(), 0_usize);
    for piece in path.split("::") {
        depth = (depth + piece.matches('<').count()).saturating_sub(piece.matches('>').count());
        if depth == 0 {
            let whole = std::mem::take(&mut part) + piece;
            let is_generic = |arguments: &str| arguments.chars().all(|it| "_', >".contains(it));
            let plain = whole.split_once('<').filter(|(_, arguments)| is_generic(arguments));
            parts.push(plain.map_or(&*whole, |(name, _)| name).to_owned());
        } else {
            part += piece.trim_end_matches(|it: char| it.is_alphanumeric() || it == '_');
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::tell_apart;

    #[test]
    fn names_get_as_much_of_their_paths_as_tells_them_apart() {
        assert_eq!(tell_apart("list", &["shop::users"]), ["list"]);
        assert_eq!(tell_apart("list", &["", "shop::users"]), ["list", "users::list"]);
        assert_eq!(
            tell_apart("get", &["a::v1::api", "a::v2::api"]),
            ["v1::api::get", "v2::api::get"]
        );
        let traits = ["<map::Tile as core::fmt::Debug>", "<map::Tile as core::fmt::Display>"];
        assert_eq!(tell_apart("fmt", &traits), ["<Tile as Debug>::fmt", "<Tile as Display>::fmt"]);
        let types = ["<a::Tile as Debug>", "<b::Tile as Debug>"];
        assert_eq!(tell_apart("fmt", &types), types.map(|path| format!("{path}::fmt")));
    }
}
