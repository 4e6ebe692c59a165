//! An audit line as it is read. Any field may be missing, since older and newer lagtaps write them.

use std::{borrow::Cow, cell::RefCell, collections::BTreeMap};

use foldhash::HashSet;
use jiff::Timestamp;
use regex::Regex;
use serde::{Deserialize, Deserializer};

use crate::{
    report::{advice::Evidence, audit::LoggedKind, fail_on::FailOn},
    types::{
        delivery::{Change, CommitPattern, Ending, OffsetRange},
        finding::{Severity, State},
        observation::Name,
        share::ShareActivity,
    },
};

#[derive(Clone, Debug, Deserialize)]
pub struct Line {
    #[serde(rename = "type")]
    pub of_type: LineType,
    pub schema: u32,
    pub time: Timestamp,
    /// The lagtap process that wrote it, and its number among that one's lines. 0.1.0 has neither.
    #[serde(default, deserialize_with = "shared")]
    pub instance: Option<Name>,
    pub seq: Option<u64>,

    #[serde(default)]
    pub kafka_cluster: Name,
    #[serde(default, deserialize_with = "shared")]
    pub group: Option<Name>,
    #[serde(default, deserialize_with = "shared")]
    pub topic: Option<Name>,
    pub partition: Option<i32>,
    #[serde(default, deserialize_with = "shared")]
    pub topic_id: Option<Name>,
    pub topic_partitions: Option<u32>,
    #[serde(default, deserialize_with = "shared")]
    pub member: Option<Name>,
    #[serde(default, deserialize_with = "shared")]
    pub client_id: Option<Name>,
    #[serde(default, deserialize_with = "shared")]
    pub host: Option<Name>,
    #[serde(default, deserialize_with = "shared")]
    pub library: Option<Name>,
    #[serde(default, deserialize_with = "shared")]
    pub version: Option<Name>,
    pub generation: Option<i32>,
    pub assignor: Option<Name>,

    pub assigned: Option<Timestamp>,
    pub since: Option<Timestamp>,
    pub ended: Option<Ending>,
    pub start_offset: Option<u64>,
    /// `None` if the line doesn't tell what was delivered.
    pub delivered: Option<Vec<OffsetRange>>,
    #[serde(default)]
    pub unused: Vec<OffsetRange>,
    #[serde(default)]
    pub passed: Vec<OffsetRange>,
    #[serde(default)]
    pub fetches: u64,
    #[serde(default)]
    pub commits: u64,
    #[serde(default)]
    pub commit_samples: Vec<(i64, u64)>,
    #[serde(default)]
    pub pattern: CommitPattern,
    pub commit_interval_seconds: Option<f64>,
    pub peak_uncommitted: Option<u64>,
    pub client_peak_uncommitted: Option<u64>,
    pub client_mean_uncommitted: Option<u64>,
    #[serde(default)]
    pub blind: bool,

    pub activity: Option<Box<ShareActivity>>,

    pub old_offset: Option<u64>,
    pub new_offset: Option<u64>,
    pub transactional: Option<bool>,
    #[serde(default, deserialize_with = "shared")]
    pub result: Option<Name>,

    pub partitions: Option<BTreeMap<Name, Vec<i32>>>,
    pub change: Option<Change>,
    pub seconds: Option<f64>,

    pub id: Option<Name>,
    pub kind: Option<LoggedKind>,
    pub severity: Option<Severity>,
    pub state: Option<State>,
    pub from_offset: Option<u64>,
    pub to_offset: Option<u64>,
    pub summary: Option<Name>,
    pub advice: Option<Name>,
    #[serde(default)]
    pub evidence: Evidence,

    pub lines: Option<u64>,
}

/// Reads a name that most lines repeat, and shares one copy of it between them.
fn shared<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Name>, D::Error> {
    const MAX_KNOWN: usize = 256;
    thread_local!(static KNOWN: RefCell<HashSet<Name>> = RefCell::default());

    #[derive(Deserialize)]
    struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

    let Some(Text(text)) = Option::deserialize(from)? else { return Ok(None) };
    Ok(Some(KNOWN.with_borrow_mut(|known| {
        known.get(&*text).cloned().unwrap_or_else(|| {
            if known.len() == MAX_KNOWN {
                known.clear();
            }
            let name = Name::from(text);
            known.insert(name.clone());
            name
        })
    })))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LineType {
    Holding,
    Delivery,
    ShareDelivery,
    Commit,
    Assignment,
    Membership,
    Finding,
    GroupFinding,
    Dropped,
    #[serde(other)]
    Other,
}

/// Which lines count, and which findings fail.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub groups: Option<Regex>,
    /// As the user wrote it.
    pub groups_option: String,
    /// Only the finding with this id.
    pub finding: Option<Name>,
    /// A repair must have every one, however many there are.
    pub keeps_all_findings: bool,
    pub fail_on: Vec<FailOn>,
}

/// Where a line lies, against `--since` and `--until`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    Before,
    Within,
    After,
}
