//! From a pattern's tree and a claim to text.

use serde_json::{Map, Value, json};

use super::parse::{Expression, Function, Node};
use super::{MAX_PATTERN, MissingKeys};
use crate::Claim;

pub fn render(nodes: &[Node], claim: &Claim, missing_keys: MissingKeys) -> Result<String, String> {
    let root = json!({
        "PVName": claim.volume_name(),
        "PVC": {
            "Name": claim.id.name,
            "Namespace": claim.id.namespace,
            "UID": claim.id.uid,
            "Labels": claim.labels,
            "Annotations": claim.annotations,
        },
    });
    Scope { root: &root, dot: &root, missing_keys }.render(nodes)
}

#[derive(Clone, Copy)]
struct Scope<'a> {
    root: &'a Value,
    dot: &'a Value,
    missing_keys: MissingKeys,
}

impl Scope<'_> {
    fn render(self, nodes: &[Node]) -> Result<String, String> {
        let render_one = |node: &Node| match node {
            Node::Text(text) => Ok((*text).to_owned()),
            Node::Print(expression) => self.text(expression),
            Node::Branch { test, moves_dot, then, otherwise } => match self.value(test)? {
                value if !is_true(&value) => self.render(otherwise),
                value if *moves_dot => Scope { dot: &value, ..self }.render(then),
                _ => self.render(then),
            },
        };
        nodes.iter().map(render_one).collect()
    }

    fn text(self, expression: &Expression) -> Result<String, String> {
        match (self.value(expression)?, expression) {
            (Value::String(text), _) => Ok(text),
            (Value::Null, Expression::Field { names, .. }) => Err(missing(names.last().unwrap_or(&""))),
            (Value::Null, _) => Err("the claim has none of the labels or annotations that it names".to_owned()),
            (Value::Object(_), _) => Err("a map cannot be printed; name one of its keys".to_owned()),
            (other, _) => Ok(other.to_string()),
        }
    }

    fn value(self, expression: &Expression) -> Result<Value, String> {
        match expression {
            Expression::Literal(value) => Ok(value.clone()),
            Expression::Field { from_root, names } => {
                let start = if *from_root { self.root } else { self.dot };
                names.iter().try_fold(start, |value, name| self.field(value, name)).cloned()
            }
            Expression::Call(function, arguments) => self.call(*function, arguments),
        }
    }

    fn field<'a>(self, value: &'a Value, name: &str) -> Result<&'a Value, String> {
        let fields =
            value.as_object().ok_or_else(|| format!("text has no field .{name}; use index for a key with dots"))?;
        match fields.get(name) {
            Some(value) => Ok(value),
            None if is_struct(fields) => {
                let known: Vec<&str> = fields.keys().map(String::as_str).collect();
                Err(format!("there is no field .{name}; use one of {}", known.join(", ")))
            }
            None if self.missing_keys == MissingKeys::Fail => Err(missing(name)),
            None => Ok(&Value::Null),
        }
    }

    fn call(self, function: Function, arguments: &[Expression]) -> Result<Value, String> {
        match (function, arguments) {
            (Function::Index, [map, key]) => {
                let map = self.value(map)?;
                let entries = map.as_object().ok_or("index needs .PVC.Labels or .PVC.Annotations first")?;
                Ok(entries.get(&self.text(key)?).cloned().unwrap_or_else(|| "".into()))
            }
            (Function::Or | Function::And, [earlier @ .., last]) => {
                for argument in earlier {
                    let value = self.value(argument)?;
                    if is_true(&value) == (function == Function::Or) {
                        return Ok(value);
                    }
                }
                self.value(last)
            }
            (Function::Not, [value]) => Ok((!is_true(&self.value(value)?)).into()),
            (Function::Eq | Function::Ne, [first, others @ ..]) if !others.is_empty() => {
                let others: Vec<Value> = others.iter().map(|other| self.value(other)).collect::<Result<_, _>>()?;
                Ok((others.contains(&self.value(first)?) == (function == Function::Eq)).into())
            }
            (Function::Printf, [format, values @ ..]) => self.printf(&self.text(format)?, values).map(Value::from),
            (Function::Slice, [text, bounds @ ..]) if bounds.len() <= 2 => {
                let text = self.text(text)?;
                let bound = |index: usize, default: usize| match bounds.get(index) {
                    Some(bound) => self.text(bound).ok()?.parse().ok(),
                    None => Some(default),
                };
                let part = bound(0, 0).zip(bound(1, text.len())).and_then(|(start, end)| text.get(start..end));
                part.map(Value::from).ok_or_else(|| format!("slice needs positions from 0 to {}", text.len()))
            }
            _ => Err(format!("{} has the wrong number of arguments", format!("{function:?}").to_lowercase())),
        }
    }

    fn printf(self, format: &str, values: &[Expression]) -> Result<String, String> {
        let misuse = || "printf takes %s, %v and %d, with one value for each".to_owned();
        let (mut output, mut values, mut characters) = (String::new(), values.iter(), format.chars());
        while let Some(character) = characters.next() {
            match (character == '%').then(|| characters.next()) {
                None | Some(Some('%')) => output.push(character),
                Some(Some('s' | 'v' | 'd')) => output += &self.text(values.next().ok_or_else(misuse)?)?,
                Some(_) => return Err(misuse()),
            }
            // Nested in `with`, it could double its text at every level.
            if output.len() > MAX_PATTERN {
                return Err(format!("printf gives more than {MAX_PATTERN} bytes"));
            }
        }
        if values.next().is_some() { Err(misuse()) } else { Ok(output) }
    }
}

/// Labels and annotations hold only text.
fn is_struct(fields: &Map<String, Value>) -> bool {
    fields.values().any(Value::is_object)
}

fn is_true(value: &Value) -> bool {
    ![Value::Null, json!(false), json!(0), json!(""), json!({})].contains(value)
}

fn missing(key: &str) -> String {
    format!("the claim has no label or annotation {key:?}")
}
