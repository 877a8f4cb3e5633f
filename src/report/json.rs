//! JSON that is safe to show in a terminal.

use anyhow::Result;
use profmon_update::label::steers_the_terminal;
use serde::Serialize;

pub fn compact(value: &impl Serialize) -> Result<String> {
    Ok(escape(serde_json::to_string(value)?))
}

/// With a newline at its end.
pub fn pretty(value: &impl Serialize) -> Result<String> {
    Ok(escape(serde_json::to_string_pretty(value)? + "\n"))
}

/// JSON itself requires escapes only below the space. The others can only be inside strings.
fn escape(mut json: String) -> String {
    while let Some(found) = json.chars().find(|&it| it > ' ' && steers_the_terminal(it)) {
        json = json.replace(found, &format!("\\u{:04x}", u32::from(found)));
    }
    json
}
