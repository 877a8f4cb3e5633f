//! Turns the path of a URL into a route, as `/orders/:id`. Where in doubt, a segment is a value.

use foldhash::HashMap;

const VALUE: &str = ":id";
const LONGEST_WORD: usize = 24;
const MOST_SEGMENTS: usize = 6;
/// Past this many different words after one prefix, further ones are values.
const MOST_AFTER_PREFIX: usize = 48;
const MOST_PREFIXES: usize = 512;

/// Whatever follows a segment that contains one of these may be a secret.
const BEFORE_SECRETS: [&str; 18] = [
    "activat",
    "auth",
    "code",
    "confirm",
    "credential",
    "hook",
    "invit",
    "key",
    "login",
    "magic",
    "pass",
    "pwd",
    "reset",
    "secret",
    "session",
    "share",
    "token",
    "verif",
];
/// What follows one of these, or any plural, names one item.
const BEFORE_ITEMS: [&str; 8] =
    ["user", "account", "profile", "member", "customer", "email", "name", "u"];
/// These are parts of a route wherever they stand.
const COMMON: [&str; 34] = [
    "add", "all", "batch", "bulk", "callback", "change", "check", "confirm", "count", "create",
    "delete", "edit", "export", "health", "import", "index", "latest", "list", "login", "logout",
    "me", "new", "poll", "refresh", "register", "reset", "search", "settings", "signup", "status",
    "token", "update", "verify", "watch",
];

/// The words that have been seen after each prefix of a route.
#[derive(Default)]
pub struct Paths(HashMap<String, Vec<Box<str>>>);

impl Paths {
    /// Unless it `learns`, a word that is new at its place counts as a value.
    pub fn route(&mut self, path: &str, learns: bool) -> String {
        let (mut route, mut follows_secret, mut names_item) = (String::new(), false, false);
        let mut segments = path.split('/').filter(|segment| !segment.is_empty());
        for segment in segments.by_ref().take(MOST_SEGMENTS) {
            let is_value = (follows_secret || names_item) && !COMMON.contains(&segment);
            let is_kept = !is_value && is_word(segment) && self.admits(&route, segment, learns);
            route.extend(["/", if is_kept { segment } else { VALUE }]);
            let lower = segment.to_ascii_lowercase();
            follows_secret |= BEFORE_SECRETS.iter().any(|it| lower.contains(it));
            names_item = is_kept && (is_plural(&lower) || BEFORE_ITEMS.contains(&&*lower));
        }
        match segments.next() {
            Some(_) => route + "/…",
            None if route.is_empty() => "/".to_owned(),
            None => route,
        }
    }

    fn admits(&mut self, prefix: &str, word: &str, learns: bool) -> bool {
        let known = self.0.get(prefix);
        if known.is_some_and(|words| words.iter().any(|it| **it == *word)) {
            return true;
        }
        let has_room =
            known.map_or(self.0.len() < MOST_PREFIXES, |words| words.len() < MOST_AFTER_PREFIX);
        if learns && has_room {
            self.0.entry(prefix.to_owned()).or_default().push(word.into());
        }
        learns && has_room
    }
}

fn is_plural(word: &str) -> bool {
    word.len() > 3 && word.ends_with('s') && !word.ends_with("ss") && !word.ends_with("us")
}

/// As `orders`, `index.html`, `getUser` or `v2`.
fn is_word(segment: &str) -> bool {
    let bytes = segment.as_bytes();
    let is_version = matches!(bytes, [b'v', b'0'..=b'9'] | [b'v', b'0'..=b'9', b'0'..=b'9']);
    let is_plain = |(index, byte): (usize, &u8)| match byte {
        b'a'..=b'z' | b'-' | b'_' | b'.' => true,
        // A capital begins a word.
        b'A'..=b'Z' => {
            bytes.get(index + 1..index + 3).is_some_and(|it| it.iter().all(u8::is_ascii_lowercase))
        }
        _ => false,
    };
    // Random letters have long runs without a vowel.
    let is_speakable = segment.split(|it| "aeiouyAEIOUY-_.".contains(it)).all(|run| run.len() <= 5);
    is_version
        || bytes.len() <= LONGEST_WORD && bytes.iter().enumerate().all(is_plain) && is_speakable
}
