//! The JSON API's objects.

use std::ops::Range;

use serde::Deserialize;
use serde_json::Value;

/// One group's figures for one partition.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Row(pub Value);

impl Row {
    pub fn exists(&self) -> bool {
        !self.0.is_null()
    }

    /// Group, topic and partition.
    pub fn key(&self) -> (&str, &str, i32) {
        let text = |name| self.0[name].as_str().unwrap();
        (text("group"), text("topic"), self.int("partition").unwrap().try_into().unwrap())
    }

    /// A figure, or `None` if it is unknown; a flag is 0 or 1. A misspelt name panics.
    #[track_caller]
    pub fn number(&self, name: &str) -> Option<f64> {
        match self.0.as_object()?.get(name) {
            Some(Value::Null) => None,
            Some(Value::Bool(flag)) => Some(f64::from(*flag)),
            Some(Value::Number(number)) => number.as_f64(),
            _ => panic!("no figure {name} in {}", self.0),
        }
    }

    /// [`Self::number`], rounded up so that only 0 gives 0.
    #[track_caller]
    pub fn int(&self, name: &str) -> Option<i64> {
        self.number(name).map(|number| number.ceil() as i64)
    }
}

/// A finding, from the API or a line of the audit log.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Finding {
    pub kind: String,
    pub severity: String,
    pub state: String,
    pub group: String,
    pub topic: String,
    pub partition: i32,
    pub from_offset: Option<i64>,
    pub to_offset: Option<i64>,
    pub client_id: Option<String>,
    pub summary: String,
    pub advice: String,
    pub evidence: Value,
}

impl Finding {
    #[track_caller]
    pub fn range(&self) -> Range<i64> {
        self.from_offset.expect("from_offset")..self.to_offset.expect("to_offset")
    }
}
