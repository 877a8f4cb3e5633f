//! Reads the paths that one Rust file mentions. It works on tokens, so that it sees into macros too.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use std::collections::{BTreeMap, BTreeSet};

/// The parts of a path such as `crate::ui::Link`.
pub type Path = Vec<String>;

#[derive(Default)]
pub struct SourceFile {
    /// The names that `use` brings into the file, with the path of each.
    pub imported: BTreeMap<String, Path>,
    /// The modules from which `use` takes every name.
    pub globs: Vec<Path>,
    pub defined: BTreeSet<String>,
    /// The paths that the file depends on. Passing a name on with `pub use` is no dependence.
    pub used: BTreeSet<Path>,
}

const DEFINING: [&str; 7] = ["struct", "enum", "trait", "type", "fn", "const", "static"];

impl SourceFile {
    pub fn parse(text: &str) -> Self {
        let mut file = Self::default();
        file.read(text.parse().unwrap());
        file
    }

    fn read(&mut self, tokens: TokenStream) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let (mut rest, mut is_public) = (&tokens[..], false);
        while let [token, after @ ..] = rest {
            let (from_here, follows_pub) = (rest, std::mem::take(&mut is_public));
            rest = after;
            match (token, after) {
                (TokenTree::Group(group), _)
                    if follows_pub && group.delimiter() == Delimiter::Parenthesis =>
                {
                    is_public = true
                }
                (TokenTree::Group(group), _) => self.read(group.stream()),
                _ if is(Some(token), "pub") => is_public = true,
                _ if is(Some(token), "use") => {
                    rest = self.read_use(after, Path::new(), follows_pub)
                }
                // Unit tests may use any module.
                (_, [name, _, after @ ..]) if is(Some(token), "mod") && is(Some(name), "tests") => {
                    rest = after;
                }
                // A field or a method is no path, but the end of a range is one.
                (_, [TokenTree::Ident(_) | TokenTree::Punct(_), after @ ..])
                    if is(Some(token), ".") =>
                {
                    rest = after
                }
                (TokenTree::Ident(word), [TokenTree::Ident(name), ..])
                    if DEFINING.iter().any(|it| word == it) =>
                {
                    self.defined.insert(name.to_string());
                }
                (TokenTree::Ident(_), _) => {
                    let mut path = Path::new();
                    rest = read_path(from_here, &mut path);
                    if path != ["self"] {
                        self.used.insert(path);
                    }
                }
                _ => {}
            }
        }
    }

    /// Reads one tree such as `a::{b, c as d}` below `path`, and returns the tokens after it.
    fn read_use<'a>(
        &mut self,
        tokens: &'a [TokenTree],
        mut path: Path,
        is_public: bool,
    ) -> &'a [TokenTree] {
        let rest = read_path(tokens, &mut path);
        if path.len() > 1 {
            path.pop_if(|last| last == "self");
        }
        match rest {
            [TokenTree::Group(list), ..] if list.delimiter() == Delimiter::Brace => {
                let list: Vec<_> = list.stream().into_iter().collect();
                for tree in list.split(|it| is(Some(it), ",")).filter(|it| !it.is_empty()) {
                    self.read_use(tree, path.clone(), is_public);
                }
                return &rest[1..];
            }
            _ if is(rest.first(), "*") => self.globs.push(path.clone()),
            [word, name, ..] if is(Some(word), "as") => {
                self.imported.insert(name.to_string(), path.clone());
            }
            _ => self.imported.extend(path.last().map(|name| (name.clone(), path.clone()))),
        }
        if !is_public {
            self.used.insert(path);
        }
        rest
    }
}

/// Appends the names in `a::b::` to `path`, and returns the tokens after them.
fn read_path<'a>(mut tokens: &'a [TokenTree], path: &mut Path) -> &'a [TokenTree] {
    while let [TokenTree::Ident(name), rest @ ..] = tokens {
        path.push(name.to_string());
        if !(is(rest.first(), ":") && is(rest.get(1), ":")) {
            return rest;
        }
        tokens = &rest[2..];
    }
    tokens
}

fn is(token: Option<&TokenTree>, text: &str) -> bool {
    match token {
        Some(TokenTree::Ident(name)) => name == text,
        Some(TokenTree::Punct(mark)) => text.chars().eq([mark.as_char()]),
        _ => false,
    }
}
