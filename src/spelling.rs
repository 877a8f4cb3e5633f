//! Suggestions for a name that the user got wrong.

fn likeness(one: &str, other: &str) -> f64 {
    strsim::jaro_winkler(&one.to_lowercase(), &other.to_lowercase())
}

/// The most alike first, each once.
pub fn nearest<'a>(wrong: &str, known: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut scored: Vec<(f64, &str)> = known.map(|name| (likeness(wrong, name), name)).collect();
    scored.sort_by(|left, right| right.0.total_cmp(&left.0).then(left.1.cmp(right.1)));
    scored.dedup();
    scored.into_iter().map(|(_, name)| name).collect()
}

/// As ``; did you mean `plan`?``, if the first of `nearest` is near enough.
pub fn question(wrong: &str, nearest: &[&str]) -> Option<String> {
    let name = nearest.first().filter(|name| likeness(wrong, name) > 0.85)?;
    Some(format!("; did you mean `{name}`?"))
}
