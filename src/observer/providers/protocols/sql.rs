//! The name of an SQL statement: its text without comments, and with `?` for each value.

use super::operation::Operation;
use sqlparser::dialect::Dialect;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, Tokenizer, Word};

const LONGEST_NAME: usize = 100;
/// A longer list of columns would push the table out of the name.
const LONGEST_COLUMNS: usize = 40;
/// Other statements can have a value without quotes, as `SET x = secret` has.
const QUERIES: [Keyword; 9] = [
    Keyword::SELECT,
    Keyword::INSERT,
    Keyword::UPDATE,
    Keyword::DELETE,
    Keyword::WITH,
    Keyword::CALL,
    Keyword::MERGE,
    Keyword::REPLACE,
    Keyword::BEGIN,
];

pub fn operation(bytes: &[u8], dialect: &dyn Dialect) -> Operation {
    if bytes.starts_with(b"START_REPLICATION") {
        return Operation::named("(replicate)").blocking_if(true);
    }
    // Settings decide what a backslash means, and so where a string ends. Nothing after one is safe.
    let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let text = valid.split('\\').next().unwrap_or_default();
    let mut tokens = Vec::new();
    // If the text ends inside a string or a comment, the tokens before that are still right.
    let has_failed =
        Tokenizer::new(dialect, text).tokenize_with_location_into_buf(&mut tokens).is_err();
    let tokens: Vec<Token> = tokens.into_iter().map(|it| it.token).collect();
    let statements = tokens.split(|token| *token == Token::SemiColon).filter_map(statement);
    let mut name = statements.collect::<Vec<_>>().join("; ");
    if name.is_empty() {
        return Operation::default();
    }
    if let Some((end, _)) = name.char_indices().nth(LONGEST_NAME) {
        name.replace_range(end.., "…");
    } else if has_failed || text.len() < bytes.len() {
        name += " …";
    }
    Operation::named(&name)
}

/// None unless it begins with a keyword.
fn statement(tokens: &[Token]) -> Option<String> {
    let tokens: Vec<&Token> =
        tokens.iter().filter(|it| !matches!(it, Token::Whitespace(_))).collect();
    let keyword = |token: &&Token| match token {
        Token::Word(word) if word.keyword != Keyword::NoKeyword => Some(word.keyword),
        _ => None,
    };
    let verb = keyword(tokens.iter().find(|it| ***it != Token::LParen)?)?;
    if !QUERIES.contains(&verb) {
        let has_object = [Keyword::CREATE, Keyword::ALTER, Keyword::DROP].contains(&verb);
        let words = tokens.iter().filter_map(keyword).take(1 + usize::from(has_object));
        return Some(words.map(|it| format!("{it:?}")).collect::<Vec<_>>().join(" "));
    }
    let (mut text, mut columns_start) = (String::new(), None);
    for (index, token) in tokens.iter().enumerate() {
        let (before, after) = (index.checked_sub(1).map(|it| tokens[it]), tokens.get(index + 1));
        if keyword(token) == Some(Keyword::FROM)
            && let Some(start) = columns_start.take()
            && text.len() > start + LONGEST_COLUMNS
        {
            text.replace_range(start.., " …");
        }
        let is_call = **token == Token::LParen
            && before
                .is_some_and(|it| matches!(it, Token::Word(word) if !is_reserved(word.keyword)));
        let is_joined =
            matches!(token, Token::Comma | Token::RParen | Token::Period | Token::DoubleColon)
                || matches!(
                    before,
                    None | Some(Token::LParen | Token::Period | Token::DoubleColon)
                );
        if !is_joined && !is_call {
            text.push(' ');
        }
        text += &spelled(token, before, after.copied());
        if keyword(token) == Some(Keyword::SELECT) {
            columns_start = Some(text.len());
        }
        // A list of values has the same name at any length, and so has a negative number.
        for (ending, shorter) in
            [("?, ?", "?"), ("(?), (?)", "(?)"), ("= - ?", "= ?"), (", - ?", ", ?")]
        {
            if text.ends_with(ending) {
                text.replace_range(text.len() - ending.len().., shorter);
            }
        }
    }
    Some(text)
}

/// Only words and the plainest signs are kept. Every other token may be a value.
fn spelled(token: &Token, before: Option<&Token>, after: Option<&Token>) -> String {
    use Token::{
        Comma, Div, DoubleColon, Eq, Gt, GtEq, LParen, Lt, LtEq, Minus, Mul, Neq, Period, Plus,
        RParen,
    };
    let is_qualified = [before, after].contains(&Some(&Period));
    match token {
        Token::Word(Word { keyword: Keyword::TRUE | Keyword::FALSE, .. }) => "?".to_owned(),
        Token::Word(word) if word.keyword != Keyword::NoKeyword => {
            if is_reserved(word.keyword) {
                word.value.to_ascii_uppercase()
            } else {
                word.value.clone()
            }
        }
        // Double quotes make a string in some dialects, and are often meant as one in the others.
        Token::Word(word)
            if word.quote_style == Some('"') && !is_qualified && !names_table(before) =>
        {
            "?".to_owned()
        }
        Token::Word(word) if word.value.chars().all(|it| it.is_alphanumeric() || it == '_') => {
            word.value.clone()
        }
        Comma | DoubleColon | Div | Eq | Gt | GtEq | LParen | Lt | LtEq | Minus | Mul | Neq
        | Period | Plus | RParen => token.to_string(),
        _ => "?".to_owned(),
    }
}

fn names_table(before: Option<&Token>) -> bool {
    use Keyword::{FROM, INTO, JOIN, UPDATE};
    matches!(before, Some(Token::Word(Word { keyword: FROM | INTO | JOIN | UPDATE, .. })))
}

/// Many keywords are common names of columns too, as `id` and `name` are, and keep their case.
fn is_reserved(keyword: Keyword) -> bool {
    use Keyword::{
        AND, AS, BY, FOR, FROM, GROUP, IN, INTO, IS, JOIN, LIKE, LIMIT, NOT, NULL, ON, OR, ORDER,
        RETURNING, SET, VALUES, WHERE,
    };
    QUERIES.contains(&keyword)
        || [AND, AS, BY, FOR, FROM, GROUP, IN, INTO, IS, JOIN, LIKE].contains(&keyword)
        || [LIMIT, NOT, NULL, ON, OR, ORDER, RETURNING, SET, VALUES, WHERE].contains(&keyword)
}
