//! The functions that Go's templates have built in, and the methods of a claim's creation time.

use std::cmp::Ordering;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

pub const FUNCTIONS: [(&str, Function); 16] = [
    ("index", Function::Index),
    ("slice", Function::Slice),
    ("len", Function::Len),
    ("print", Function::Print),
    ("println", Function::Println),
    ("printf", Function::Printf),
    ("urlquery", Function::UrlQuery),
    ("or", Function::Or),
    ("and", Function::And),
    ("not", Function::Not),
    ("eq", Function::Eq),
    ("ne", Function::Ne),
    ("lt", Function::Order(Ordering::Less, true)),
    ("ge", Function::Order(Ordering::Less, false)),
    ("gt", Function::Order(Ordering::Greater, true)),
    ("le", Function::Order(Ordering::Greater, false)),
];

/// The parts of Go's reference time that have digits only, the longest first, each with its `strftime` form.
const TIME_PARTS: [(&str, &str); 7] =
    [("2006", "%Y"), ("01", "%m"), ("02", "%d"), ("15", "%H"), ("04", "%M"), ("05", "%S"), ("06", "%y")];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    Index,
    Slice,
    Len,
    Print,
    Println,
    Printf,
    UrlQuery,
    Or,
    And,
    Not,
    Eq,
    Ne,
    /// Whether the first argument does, or does not, compare so with the second.
    Order(Ordering, bool),
}

pub fn text(value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Null => Err("the claim has none of the labels or annotations that it names".to_owned()),
        Value::Object(_) => Err("a map cannot be printed; name one of its keys".to_owned()),
        other => Ok(other.to_string()),
    }
}

pub fn is_true(value: &Value) -> bool {
    ![Value::Null, false.into(), 0.into(), "".into(), Value::Object(Default::default())].contains(value)
}

/// All but `and` and `or`, which do not evaluate every argument.
pub fn call(function: Function, arguments: &[Value]) -> Result<Value, String> {
    let texts = || arguments.iter().map(text).collect::<Result<Vec<_>, _>>();
    Ok(match (function, arguments) {
        (Function::Index, [Value::Object(map), key]) => map.get(&text(key)?).cloned().unwrap_or_else(|| "".into()),
        (Function::Slice, [whole, bounds @ ..]) if bounds.len() <= 2 => slice(&text(whole)?, bounds)?.into(),
        (Function::Len, [Value::Object(map)]) => map.len().into(),
        (Function::Len, [Value::String(text)]) => text.len().into(),
        (Function::Print, _) => print(arguments)?.into(),
        (Function::Println, _) => (texts()?.join(" ") + "\n").into(),
        (Function::Printf, [format, values @ ..]) => printf(&text(format)?, values)?.into(),
        (Function::UrlQuery, _) => print(arguments)?.bytes().map(query_escape).collect::<String>().into(),
        (Function::Not, [value]) => (!is_true(value)).into(),
        (Function::Eq | Function::Ne, [first, others @ ..]) if !others.is_empty() => {
            (others.contains(first) == (function == Function::Eq)).into()
        }
        (Function::Order(order, holds), [Value::String(a), Value::String(b)]) => ((a.cmp(b) == order) == holds).into(),
        (Function::Order(order, holds), [Value::Number(a), Value::Number(b)]) => {
            ((a.as_i64().cmp(&b.as_i64()) == order) == holds).into()
        }
        _ => {
            let name = FUNCTIONS.into_iter().find(|(_, known)| *known == function).map_or("", |(name, _)| name);
            return Err(format!("{name} has the wrong number or kind of arguments"));
        }
    })
}

fn slice(whole: &str, bounds: &[Value]) -> Result<String, String> {
    let bound = |index: usize, default| bounds.get(index).map_or(Some(default), |at| at.as_u64()?.try_into().ok());
    let part = bound(0, 0).zip(bound(1, whole.len())).and_then(|(start, end)| whole.get(start..end));
    part.map(str::to_owned).ok_or_else(|| format!("slice needs positions from 0 to {}", whole.len()))
}

/// Go puts a space between two values unless one of them is text.
fn print(values: &[Value]) -> Result<String, String> {
    let is_spaced = |index: usize| index > 0 && !values[index].is_string() && !values[index - 1].is_string();
    let one = |(index, value)| Ok(format!("{}{}", if is_spaced(index) { " " } else { "" }, text(value)?));
    values.iter().enumerate().map(one).collect()
}

fn printf(format: &str, values: &[Value]) -> Result<String, String> {
    let misuse = || "printf takes %s, %v and %d, such as %.8s or %03d, with one value for each".to_owned();
    let (mut output, mut values, mut rest) = (String::new(), values.iter(), format);
    while let Some((plain, directive)) = rest.split_once('%') {
        output += plain;
        let (sizes, verb) =
            directive.split_at(directive.find(|c: char| !"-.0123456789".contains(c)).ok_or_else(misuse)?);
        rest = verb.strip_prefix(['s', 'v', 'd', '%']).ok_or_else(misuse)?;
        if verb.starts_with('%') {
            output.push('%');
            continue;
        }
        let value = values.next().ok_or_else(misuse)?;
        let (width, precision) = sizes.split_once('.').map_or((sizes, None), |(width, cut)| (width, Some(cut)));
        let number = |digits: &str| format!("0{digits}").parse::<u8>().map(usize::from).map_err(|_| misuse());
        let limit = precision.map(number).transpose()?;
        if limit.is_some() && !value.is_string() {
            return Err(misuse());
        }
        let shown: String = text(value)?.chars().take(limit.unwrap_or(usize::MAX)).collect();
        let size = number(width.trim_start_matches('-'))?;
        output += &match width.chars().next() {
            Some('-') => format!("{shown:<size$}"),
            Some('0') => format!("{shown:0>size$}"),
            _ => format!("{shown:>size$}"),
        };
    }
    if values.next().is_some() { Err(misuse()) } else { Ok(output + rest) }
}

fn query_escape(byte: u8) -> String {
    match byte {
        b' ' => "+".to_owned(),
        _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    }
}

/// The original runs in UTC.
pub fn time_method(time: Timestamp, name: &str, arguments: &[Value]) -> Result<Value, String> {
    let utc = k8s_openapi::jiff::tz::Offset::UTC.to_datetime(time);
    match (name, arguments) {
        ("Time" | "UTC", []) => Ok(time.to_string().into()),
        ("Unix", []) => Ok(time.as_second().into()),
        ("Year", []) => Ok(utc.year().into()),
        ("Day", []) => Ok(utc.day().into()),
        ("Format", [Value::String(layout)]) => {
            let (mut output, mut rest) = (String::new(), layout.as_str());
            while let Some(next) = rest.chars().next() {
                let (part, printed) = match TIME_PARTS.into_iter().find(|(part, _)| rest.starts_with(part)) {
                    Some((part, format)) => (part, utc.strftime(format).to_string()),
                    None if "-_./:TZ".contains(next) && !rest.starts_with("_2") || rest.starts_with("_2006") => {
                        (&rest[..1], next.to_string())
                    }
                    None => return Err("Format takes digits and separators, such as \"2006-01-02T150405\"".to_owned()),
                };
                (output, rest) = (output + &printed, &rest[part.len()..]);
            }
            Ok(output.into())
        }
        _ => Err(format!("a time has no .{name} here; use Format, Unix, Year or Day")),
    }
}
