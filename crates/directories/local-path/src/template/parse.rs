//! From a pattern to its tree.

use super::functions::{FUNCTIONS, Function};

pub enum Node<'a> {
    Text(&'a str),
    Print(Expression<'a>),
    /// `$name := value`, or with `=` to a variable that exists.
    Set {
        name: &'a str,
        is_new: bool,
        value: Expression<'a>,
    },
    Branch {
        keyword: Keyword,
        /// Those that it declares.
        variables: Vec<&'a str>,
        test: Expression<'a>,
        then: Vec<Node<'a>>,
        otherwise: Vec<Node<'a>>,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Keyword {
    If,
    With,
    Range,
}

pub enum Expression<'a> {
    Literal(serde_json::Value),
    Dot,
    /// Without its `$`. The one with no name is the root.
    Variable(&'a str),
    /// A field or a method, with the method's arguments.
    Field(Box<Expression<'a>>, &'a str, Vec<Expression<'a>>),
    Call(Function, Vec<Expression<'a>>),
}

/// What ends a run of nodes.
#[derive(PartialEq)]
enum Stop {
    Finished,
    Else,
    End,
}

pub fn template(pattern: &str) -> Result<Vec<Node<'_>>, String> {
    match (Parser { rest: pattern }).nodes()? {
        (nodes, Stop::Finished) => Ok(nodes),
        _ => Err("it has else or end without if, with or range".to_owned()),
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn nodes(&mut self) -> Result<(Vec<Node<'a>>, Stop), String> {
        let mut nodes = Vec::new();
        while let Some((text, action)) = self.rest.split_once("{{") {
            let trimming = action.strip_prefix('-').filter(|action| action.starts_with(char::is_whitespace));
            nodes.push(Node::Text(if trimming.is_some() { text.trim_end() } else { text }));
            self.rest = trimming.unwrap_or(action);
            if self.take("/*") {
                self.rest = self.rest.split_once("*/").ok_or("*/ is missing")?.1;
                self.close()?;
            } else if self.take_word("else") {
                return Ok((nodes, Stop::Else));
            } else if self.take_word("end") {
                return self.close().map(|()| (nodes, Stop::End));
            } else if let Some(branch) = self.branch()? {
                nodes.push(branch);
            } else {
                let ((variables, is_new), value) = (self.declaration(), self.pipeline()?);
                nodes.push(match variables.first() {
                    Some(name) => Node::Set { name, is_new, value },
                    None => Node::Print(value),
                });
                self.close()?;
            }
        }
        nodes.push(Node::Text(std::mem::take(&mut self.rest)));
        Ok((nodes, Stop::Finished))
    }

    fn branch(&mut self) -> Result<Option<Node<'a>>, String> {
        let keywords = [("if", Keyword::If), ("with", Keyword::With), ("range", Keyword::Range)];
        let Some((_, keyword)) = keywords.into_iter().find(|(word, _)| self.take_word(word)) else { return Ok(None) };
        let ((variables, _), test) = (self.declaration(), self.pipeline()?);
        self.close()?;
        let (then, stop) = self.nodes()?;
        let (otherwise, stop) = match stop {
            // In `else if`, the inner branch takes the one `end`.
            Stop::Else => match self.branch()? {
                Some(inner) => (vec![inner], Stop::End),
                None => self.close().and_then(|()| self.nodes())?,
            },
            stop => (Vec::new(), stop),
        };
        if stop != Stop::End {
            return Err("{{ end }} is missing".to_owned());
        }
        Ok(Some(Node::Branch { keyword, variables, test, then, otherwise }))
    }

    /// The variables before `:=` or `=`, if that is what follows, and whether they are new.
    fn declaration(&mut self) -> (Vec<&'a str>, bool) {
        let declared = self.rest.split_once('=').and_then(|(left, rest)| {
            let variable = |text: &'a str| text.trim().strip_prefix('$').filter(|name| is_name(name));
            let names: Option<Vec<_>> = left.trim_end_matches(':').split(',').map(variable).collect();
            Some((names?, left.ends_with(':'), rest))
        });
        let Some((names, is_new, rest)) = declared else { return (Vec::new(), false) };
        self.rest = rest;
        (names, is_new)
    }

    fn close(&mut self) -> Result<(), String> {
        if self.take("-}}") {
            self.rest = self.rest.trim_start();
        } else if !self.take("}}") {
            return Err(format!("}}}} is missing before {:?}", self.word()));
        }
        Ok(())
    }

    fn pipeline(&mut self) -> Result<Expression<'a>, String> {
        let mut value = self.command()?;
        while self.take("|") {
            let mut next = self.command()?;
            let (Expression::Call(_, arguments) | Expression::Field(_, _, arguments)) = &mut next else {
                return Err("a function must follow |".to_owned());
            };
            arguments.push(value);
            value = next;
        }
        Ok(value)
    }

    fn command(&mut self) -> Result<Expression<'a>, String> {
        let mut command = match FUNCTIONS.into_iter().find(|(name, _)| self.take_word(name)) {
            Some((_, function)) => Expression::Call(function, Vec::new()),
            None if self.rest.trim_start().starts_with('(') => return self.operand(),
            None => self.operand()?,
        };
        if let Expression::Call(_, arguments) | Expression::Field(_, _, arguments) = &mut command {
            while !self.rest.trim().is_empty() && !self.rest.trim_start().starts_with(['}', '-', '|', ')']) {
                arguments.push(self.operand()?);
            }
        }
        Ok(command)
    }

    fn operand(&mut self) -> Result<Expression<'a>, String> {
        if self.take("(") {
            let inner = self.pipeline()?;
            if !self.take(")") {
                return Err(") is missing".to_owned());
            }
            let path = if self.rest.starts_with('.') { self.word() } else { "" };
            self.rest = &self.rest[path.len()..];
            return fields(inner, path);
        }
        if self.take("`") {
            let (text, rest) = self.rest.split_once('`').ok_or("a closing ` is missing")?;
            self.rest = rest;
            return Ok(Expression::Literal(text.into()));
        }
        if self.rest.starts_with('"') {
            // Go's escapes that anyone uses are JSON's too.
            let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
            let text = strings.next().and_then(Result::ok).ok_or("a string is not closed, or has an unknown escape")?;
            self.rest = &self.rest[strings.byte_offset()..];
            return Ok(Expression::Literal(text.into()));
        }
        let word = self.word();
        self.rest = &self.rest[word.len()..];
        bare_operand(word)
    }

    /// The next word, which stays unread.
    fn word(&self) -> &'a str {
        let ends_word = |c: char| c.is_whitespace() || "}|()\"`".contains(c);
        self.rest.trim_start().split(ends_word).next().unwrap_or_default()
    }

    fn take_word(&mut self, word: &str) -> bool {
        self.word() == word && self.take(word)
    }

    /// Skips white space, and then `text` if that is next.
    fn take(&mut self, text: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }
}

fn is_name(text: &str) -> bool {
    text.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// `path` is empty, or begins with a dot.
fn fields<'a>(start: Expression<'a>, path: &'a str) -> Result<Expression<'a>, String> {
    if !path.split('.').all(is_name) {
        return Err(format!("{path} is not a field; use index, as in {{{{ index .PVC.Labels \"my-key\" }}}}"));
    }
    let names = path.split('.').filter(|name| !name.is_empty());
    Ok(names.fold(start, |of, name| Expression::Field(Box::new(of), name, Vec::new())))
}

fn bare_operand(word: &str) -> Result<Expression<'_>, String> {
    let (start, path) = word.split_at(word.find('.').unwrap_or(word.len()));
    match (start.strip_prefix('$'), word.parse::<u64>()) {
        _ if word.is_empty() => Err("a value is missing".to_owned()),
        _ if start.is_empty() => fields(Expression::Dot, path),
        (Some(name), _) if is_name(name) => fields(Expression::Variable(name), path),
        (_, Ok(number)) if number.to_string() == word => Ok(Expression::Literal(number.into())),
        _ if let Ok(truth) = word.parse::<bool>() => Ok(Expression::Literal(truth.into())),
        _ => Err(format!(
            "{word} is not supported; use fields such as .PVC.Name, variables, if, with, range, {}",
            FUNCTIONS.map(|(name, _)| name).join(", ")
        )),
    }
}
