//! From a pattern to its tree.

const FUNCTIONS: [(&str, Function); 8] = [
    ("index", Function::Index),
    ("printf", Function::Printf),
    ("slice", Function::Slice),
    ("or", Function::Or),
    ("and", Function::And),
    ("not", Function::Not),
    ("eq", Function::Eq),
    ("ne", Function::Ne),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    Index,
    Printf,
    Slice,
    Or,
    And,
    Not,
    Eq,
    Ne,
}

pub enum Node<'a> {
    Text(&'a str),
    Print(Expression<'a>),
    /// `if`, or `with`, which also moves the dot to what it tests.
    Branch {
        test: Expression<'a>,
        moves_dot: bool,
        then: Vec<Node<'a>>,
        otherwise: Vec<Node<'a>>,
    },
}

pub enum Expression<'a> {
    Literal(serde_json::Value),
    Field { from_root: bool, names: Vec<&'a str> },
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
        _ => Err("it has else or end without if or with".to_owned()),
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
                nodes.push(Node::Print(self.pipeline()?));
                self.close()?;
            }
        }
        nodes.push(Node::Text(std::mem::take(&mut self.rest)));
        Ok((nodes, Stop::Finished))
    }

    fn branch(&mut self) -> Result<Option<Node<'a>>, String> {
        let moves_dot = self.take_word("with");
        if !moves_dot && !self.take_word("if") {
            return Ok(None);
        }
        let test = self.pipeline()?;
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
        Ok(Some(Node::Branch { test, moves_dot, then, otherwise }))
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
            let Expression::Call(function, mut arguments) = self.command()? else {
                return Err("a function must follow |".to_owned());
            };
            arguments.push(value);
            value = Expression::Call(function, arguments);
        }
        Ok(value)
    }

    fn command(&mut self) -> Result<Expression<'a>, String> {
        let Some((_, function)) = FUNCTIONS.into_iter().find(|(name, _)| self.take_word(name)) else {
            return self.operand();
        };
        let mut arguments = Vec::new();
        while !self.rest.trim_start().starts_with(['}', '-', '|', ')']) {
            arguments.push(self.operand()?);
        }
        Ok(Expression::Call(function, arguments))
    }

    fn operand(&mut self) -> Result<Expression<'a>, String> {
        if self.take("(") {
            let inner = self.pipeline()?;
            return if self.take(")") { Ok(inner) } else { Err(") is missing".to_owned()) };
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

fn bare_operand(word: &str) -> Result<Expression<'_>, String> {
    let (from_root, path) = word.strip_prefix('$').map_or((false, word), |path| (true, path));
    if let Some(path) = path.strip_prefix('.') {
        let names: Vec<&str> = path.split_terminator('.').collect();
        if names.iter().any(|name| !name.chars().all(|c| c.is_alphanumeric() || c == '_')) {
            return Err(format!("{word} is not a field; use index, as in {{{{ index .PVC.Labels \"my-key\" }}}}"));
        }
        return Ok(Expression::Field { from_root, names });
    }
    match word.parse::<u64>() {
        Ok(number) if number.to_string() == word => Ok(Expression::Literal(number.into())),
        _ if word.is_empty() => Err("a value is missing".to_owned()),
        _ if from_root => Err("variables are not supported; repeat the expression".to_owned()),
        _ => Err(format!(
            "{word} is not supported; use fields such as .PVC.Name, if, with, {}",
            FUNCTIONS.map(|(name, _)| name).join(", ")
        )),
    }
}
