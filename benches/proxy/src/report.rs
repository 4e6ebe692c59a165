//! Medians, ratios and targets, as Markdown tables.

use std::collections::BTreeMap;

use crate::route::Way;

pub fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}

pub fn median(values: &[f64]) -> f64 {
    quantile(values, 0.5)
}

/// To three significant digits.
pub fn figure(value: f64) -> String {
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 3.0) as usize;
    format!("{value:.decimals$}")
}

pub fn verdict(holds: bool, target: &str) -> String {
    format!("({target}{})", if holds { "" } else { ", **missed**" })
}

pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
    println!("\n| {} |\n|---|{}", header.join(" | "), "--:|".repeat(header.len() - 1));
    rows.into_iter().for_each(|row| println!("| {} |", row.join(" | ")));
}

/// One value for each way and round.
#[derive(Default)]
pub struct Samples(BTreeMap<Way, Vec<f64>>);

impl Samples {
    pub fn add(&mut self, way: Way, value: impl Into<Option<f64>>) {
        if let Some(value) = value.into() {
            self.0.entry(way).or_default().push(value);
        }
    }

    /// What each proxy adds to the direct connection of the same round.
    pub fn less_direct(&self) -> Self {
        let direct = &self.0[&Way::Direct];
        let less = |values: &[f64]| values.iter().zip(direct).map(|(a, b)| a - b).collect();
        let proxied = self.0.iter().filter(|(way, _)| **way != Way::Direct);
        Self(proxied.map(|(way, values)| (*way, less(values))).collect())
    }

    /// lagtap's value over that of `way`, round by round, so that the machine's drift cancels.
    fn ratios(&self, way: Way) -> Option<Vec<f64>> {
        Some(self.0[&Way::Lagtap].iter().zip(self.0.get(&way)?).map(|(a, b)| a / b).collect())
    }
}

/// The most that lagtap may cost, as ratios to HAProxy as it comes, with a large buffer and splicing.
pub type Targets = [Option<f64>; 3];
pub const NO_TARGETS: Targets = [None; 3];

#[derive(Default)]
pub struct Comparison {
    costs: Vec<Vec<String>>,
    speeds: Vec<Vec<String>>,
}

impl Comparison {
    pub fn cost(&mut self, measure: &str, samples: &Samples, targets: Targets) {
        let mut row = medians(measure, samples, &Way::ALL[1..]);
        for (&way, target) in Way::ALL[2..].iter().zip(targets) {
            row.push(samples.ratios(way).map_or(String::new(), |ratios| {
                let ratio = median(&ratios);
                let judged = target.map(|most| verdict(ratio <= most, &format!("≤ {most:.2}")));
                format!("{ratio:.2} {}", judged.unwrap_or_default()).trim().into()
            }));
        }
        let ratios = samples.ratios(Way::Haproxy).unwrap();
        row.push(format!("{:.2}–{:.2}", quantile(&ratios, 0.25), quantile(&ratios, 0.75)));
        eprintln!("{}", row.join(" | "));
        self.costs.push(row);
    }

    pub fn speed(&mut self, measure: &str, samples: &Samples) {
        self.speeds.push(medians(measure, samples, &Way::ALL));
    }

    pub fn print(self) {
        let proxies = ["lagtap", "HAProxy", "256 KiB buffer", "Splice"];
        let ratios = ["÷ HAProxy", "÷ 256 KiB", "÷ splice", "Quartiles of ÷ HAProxy"];
        if !self.costs.is_empty() {
            table(&[&["Cost"], &proxies[..], &ratios].concat(), self.costs);
        }
        if !self.speeds.is_empty() {
            table(&[&["Speed", "Direct"], &proxies[..]].concat(), self.speeds);
        }
    }
}

fn medians(measure: &str, samples: &Samples, ways: &[Way]) -> Vec<String> {
    let cell = |way| samples.0.get(way).map_or(String::new(), |values| figure(median(values)));
    [measure.into()].into_iter().chain(ways.iter().map(cell)).collect()
}
