//! The globs of `deviceNameFilter` and of a pool's paths. They follow Go's dialect (`[^a]`, backslash escapes), which no glob crate does.

use std::iter::Peekable;
use std::str::Chars;

enum Token {
    Star,
    /// One character that is, or with `negated` is not, in one of the ranges.
    One {
        negated: bool,
        ranges: Vec<(char, char)>,
    },
}

/// Whether `pattern` matches the whole of `name`; `None` if it is malformed.
pub fn matches(pattern: &str, name: &str) -> Option<bool> {
    let name: Vec<char> = name.chars().collect();
    // reached[n]: the tokens so far can consume exactly n characters.
    let mut reached: Vec<bool> = (0..=name.len()).map(|n| n == 0).collect();
    for token in parse(pattern)? {
        reached = match token {
            Token::Star => (0..=name.len()).map(|n| reached[..=n].contains(&true)).collect(),
            Token::One { negated, ranges } => {
                let accepts = |c: char| ranges.iter().any(|&(low, high)| (low..=high).contains(&c)) != negated;
                (0..=name.len()).map(|n| n > 0 && reached[n - 1] && accepts(name[n - 1])).collect()
            }
        };
    }
    reached.last().copied()
}

fn parse(pattern: &str) -> Option<Vec<Token>> {
    let literal = |c| Token::One { negated: false, ranges: vec![(c, c)] };
    let mut chars = pattern.chars().peekable();
    let mut tokens = Vec::new();
    while let Some(c) = chars.next() {
        tokens.push(match c {
            '*' => Token::Star,
            '?' => Token::One { negated: true, ranges: Vec::new() },
            '[' => parse_class(&mut chars)?,
            '\\' => literal(chars.next()?),
            c => literal(c),
        });
    }
    Some(tokens)
}

fn parse_class(chars: &mut Peekable<Chars>) -> Option<Token> {
    let member = |chars: &mut Peekable<Chars>| match chars.next()? {
        '-' | ']' => None,
        '\\' => chars.next(),
        c => Some(c),
    };
    let negated = chars.next_if_eq(&'^').is_some();
    let mut ranges = Vec::new();
    while ranges.is_empty() || chars.next_if_eq(&']').is_none() {
        let low = member(chars)?;
        ranges.push((low, if chars.next_if_eq(&'-').is_some() { member(chars)? } else { low }));
    }
    Some(Token::One { negated, ranges })
}

#[cfg(test)]
mod tests {
    #[test]
    fn globs_match_whole_names_in_gos_dialect() {
        for (pattern, name, outcome) in [
            ("sd*", "sdb", Some(true)),
            ("sd", "sdb", Some(false)),
            ("SD*", "sdb", Some(false)),
            ("*n?p*", "nvme0n1p2", Some(true)),
            ("sd[a-c]", "sdb", Some(true)),
            ("sd[^a]", "sda", Some(false)),
            ("sd[!a]", "sdb", Some(false)),
            (r"dm\-*", "dm-3", Some(true)),
            (r"sd\*", "sdb", Some(false)),
            ("sd[", "sdb", None),
            ("sd[]", "sdb", None),
            ("sd[a-]", "sdb", None),
            ("sd\\", "sdb", None),
        ] {
            assert_eq!(super::matches(pattern, name), outcome, "{pattern} on {name}");
        }
    }
}
