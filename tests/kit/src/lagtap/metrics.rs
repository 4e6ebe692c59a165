//! Prometheus's text format.

use std::collections::BTreeMap;

use crate::Properties;

#[derive(Clone, Debug)]
pub struct Sample {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub value: f64,
}

/// One scrape.
#[derive(Clone, Debug)]
pub struct Metrics(pub Vec<Sample>);

impl Metrics {
    pub fn parse(text: &str) -> Self {
        let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        Self(
            lines
                .map(|line| sample(line).unwrap_or_else(|| panic!("not a sample: {line}")))
                .collect(),
        )
    }

    /// The series of this name that have at least these labels.
    pub fn series(&self, name: &str, labels: Properties) -> Vec<&Sample> {
        let has = |sample: &Sample, (key, value): &(&str, &str)| {
            sample.labels.get(*key).is_some_and(|v| v == value)
        };
        let named = self.0.iter().filter(|sample| sample.name == name);
        named.filter(|sample| labels.iter().all(|label| has(sample, label))).collect()
    }

    /// The value of the one such series, if there is one.
    #[track_caller]
    pub fn value(&self, name: &str, labels: Properties) -> Option<f64> {
        match self.series(name, labels)[..] {
            [] => None,
            [sample] => Some(sample.value),
            ref several => panic!("{labels:?} match several series: {several:?}"),
        }
    }

    /// The total of all such series; 0 if there are none.
    pub fn sum(&self, name: &str, labels: Properties) -> f64 {
        self.series(name, labels).iter().map(|sample| sample.value).sum()
    }
}

fn sample(line: &str) -> Option<Sample> {
    let (series, value) = line.rsplit_once(' ')?;
    let (name, mut rest) = series.split_once('{').unwrap_or((series, "}"));
    let mut labels = BTreeMap::new();
    while rest != "}" {
        let (key, quoted) = rest.split_once("=\"")?;
        let mut chars = quoted.chars();
        let mut text = String::new();
        loop {
            text.push(match chars.next()? {
                '"' => break,
                '\\' => match chars.next()? {
                    'n' => '\n',
                    escaped => escaped,
                },
                plain => plain,
            });
        }
        labels.insert(key.to_owned(), text);
        rest = chars.as_str().trim_start_matches(',');
    }
    Some(Sample { name: name.into(), labels, value: value.parse().ok()? })
}
