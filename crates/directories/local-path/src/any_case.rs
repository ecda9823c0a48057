//! Reads a typed object as Go's `encoding/json` does, which finds each field whatever its letter case.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{Error as _, IntoDeserializer, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use serde_json::{Error, Map, Value};

pub(crate) struct AnyCase(pub Value);

impl<'de> Deserializer<'de> for AnyCase {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Array(items) => visitor.visit_seq(SeqDeserializer::new(items.into_iter().map(AnyCase))),
            Value::Object(entries) => {
                visitor.visit_map(MapDeserializer::new(entries.into_iter().map(|(key, value)| (key, AnyCase(value)))))
            }
            other => other.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, fields: &[&str], visitor: V) -> Result<V::Value, Error> {
        let Value::Object(entries) = self.0 else { return self.deserialize_any(visitor) };
        let mut renamed = Map::new();
        // Go does not check what a manifest says of its own type.
        let checked =
            || fields.iter().filter(|field| !(["apiVersion", "kind"].contains(field) && fields.contains(&"spec")));
        for (key, value) in entries {
            let Some(field) = checked().find(|field| field.eq_ignore_ascii_case(&key)) else { continue };
            if renamed.insert((*field).to_owned(), value.clone()).is_some_and(|other| other != value) {
                return Err(Error::custom(format!("{field} is given twice; keep one")));
            }
        }
        AnyCase(renamed.into()).deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf
        unit unit_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl IntoDeserializer<'_, Error> for AnyCase {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
