//! From a pattern's tree and a claim to text.

use serde_json::{Map, Value, json};

use super::functions::{self, Function, is_true, text};
use super::parse::{Expression, Keyword, Node};
use super::{MAX_PATTERN, MissingKeys};
use crate::Claim;

/// Nested in `range`, a short pattern could otherwise run for ever on a claim with many labels.
const MAX_ACTIONS: usize = 10_000;

pub fn render(nodes: &[Node], claim: &Claim, missing_keys: MissingKeys) -> Result<String, String> {
    let root = json!({
        "PVName": claim.volume_name(),
        "PVC": {
            "Name": claim.id.name,
            "GenerateName": claim.generate_name,
            "Namespace": claim.id.namespace,
            "UID": claim.id.uid,
            "CreationTimestamp": claim.created,
            "Labels": claim.labels,
            "Annotations": claim.annotations,
        },
    });
    let mut run = Run { claim, missing_keys, variables: vec![("", root.clone())], actions: 0, output: String::new() };
    run.block(nodes, &root).map(|()| run.output)
}

struct Run<'a> {
    claim: &'a Claim,
    missing_keys: MissingKeys,
    /// The innermost last.
    variables: Vec<(&'a str, Value)>,
    actions: usize,
    output: String,
}

impl<'a> Run<'a> {
    fn block(&mut self, nodes: &[Node<'a>], dot: &Value) -> Result<(), String> {
        self.actions += nodes.len();
        if self.actions > MAX_ACTIONS {
            return Err(format!("it takes more than {MAX_ACTIONS} steps"));
        }
        for node in nodes {
            match node {
                Node::Text(text) => self.output += text,
                Node::Print(expression) => match (self.value(expression, dot)?, expression) {
                    (Value::Null, Expression::Field(_, name, _)) => return Err(missing(name)),
                    (value, _) => self.output += &text(&value)?,
                },
                Node::Set { name, is_new: true, value } => self.variables.push((name, self.value(value, dot)?)),
                Node::Set { name, value, .. } => {
                    let index = self.find(name)?;
                    self.variables[index].1 = self.value(value, dot)?;
                }
                Node::Branch { keyword, variables, test, then, otherwise } => match (self.value(test, dot)?, keyword) {
                    (value, _) if !is_true(&value) => self.scope(variables, &[value], otherwise, dot)?,
                    (value, Keyword::If) => self.scope(variables, &[value], then, dot)?,
                    (value, Keyword::With) => self.scope(variables, std::slice::from_ref(&value), then, &value)?,
                    (Value::Object(map), Keyword::Range) => {
                        for (key, value) in map {
                            self.scope(variables, &[key.into(), value.clone()], then, &value)?;
                        }
                    }
                    _ => return Err("range needs .PVC.Labels or .PVC.Annotations".to_owned()),
                },
            }
            if self.output.len() > 4 * MAX_PATTERN {
                return Err(format!("it gives more than {} bytes", 4 * MAX_PATTERN));
            }
        }
        Ok(())
    }

    /// Runs a block in which the last of `names` has the last of `values`, and so on.
    fn scope(&mut self, names: &[&'a str], values: &[Value], nodes: &[Node<'a>], dot: &Value) -> Result<(), String> {
        let outer = self.variables.len();
        self.variables.extend(names.iter().copied().rev().zip(values.iter().cloned().rev()));
        self.block(nodes, dot).map(|()| self.variables.truncate(outer))
    }

    fn find(&self, name: &str) -> Result<usize, String> {
        self.variables.iter().rposition(|(known, _)| *known == name).ok_or_else(|| format!("${name} is not declared"))
    }

    fn value(&self, expression: &Expression, dot: &Value) -> Result<Value, String> {
        let values = |all: &[Expression]| all.iter().map(|one| self.value(one, dot)).collect::<Result<Vec<_>, _>>();
        match expression {
            Expression::Literal(value) => Ok(value.clone()),
            Expression::Dot => Ok(dot.clone()),
            Expression::Variable(name) => Ok(self.variables[self.find(name)?].1.clone()),
            Expression::Field(of, name, arguments) => self.field(&self.value(of, dot)?, name, &values(arguments)?),
            Expression::Call(function @ (Function::Or | Function::And), arguments) => {
                let mut last = Err("or and and need a value".to_owned());
                for argument in arguments {
                    let value = self.value(argument, dot)?;
                    if is_true(&value) == (*function == Function::Or) {
                        return Ok(value);
                    }
                    last = Ok(value);
                }
                last
            }
            Expression::Call(function, arguments) => match functions::call(*function, &values(arguments)?)? {
                // Through variables, it could double its text at every step.
                Value::String(text) if text.len() > MAX_PATTERN && *function != Function::Index => {
                    Err(format!("a function gives more than {MAX_PATTERN} bytes"))
                }
                value => Ok(value),
            },
        }
    }

    fn field(&self, of: &Value, name: &str, arguments: &[Value]) -> Result<Value, String> {
        if *of == json!(self.claim.created) {
            return functions::time_method(self.claim.created, name, arguments);
        }
        let fields =
            of.as_object().ok_or_else(|| format!("text has no field .{name}; use index for a key with dots"))?;
        // Go's ObjectMeta has a method such as GetName for each of its fields.
        let by_getter = || fields.get(name.strip_prefix("Get").filter(|_| is_struct(fields))?);
        match fields.get(name).or_else(by_getter) {
            _ if !arguments.is_empty() => Err(format!(".{name} takes no arguments")),
            Some(value) => Ok(value.clone()),
            None if is_struct(fields) => {
                let known: Vec<&str> = fields.keys().map(String::as_str).collect();
                Err(format!("there is no field .{name}; use one of {}", known.join(", ")))
            }
            None if self.missing_keys == MissingKeys::Fail => Err(missing(name)),
            None => Ok(Value::Null),
        }
    }
}

/// Labels and annotations hold only text.
fn is_struct(fields: &Map<String, Value>) -> bool {
    fields.values().any(Value::is_object)
}

fn missing(key: &str) -> String {
    format!("the claim has no label or annotation {key:?}")
}
