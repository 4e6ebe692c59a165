//! Writes a family from an iterator of series, borrowing every label.

use std::fmt;

use prometheus_client::{
    encoding::{
        DescriptorEncoder, EncodeGaugeValue, EncodeLabel, EncodeLabelSet, GaugeValueEncoder,
        LabelSetEncoder, NoLabelSet,
    },
    metrics::MetricType,
};

use crate::{
    observation::{Offset, Partition},
    snapshot::Flag,
};

pub struct Families<'a>(pub DescriptorEncoder<'a>);

impl Families<'_> {
    /// A series whose value is unknown is left out.
    pub fn gauges<L: EncodeLabelSet>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (L, Option<Number>)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for (labels, value) in series {
            if let Some(value) = value {
                family.encode_family(&labels)?.encode_gauge(&value)?;
            }
        }
        Ok(())
    }

    pub fn gauge(&mut self, name: &str, help: &str, value: impl Into<Number>) -> fmt::Result {
        self.gauges(name, help, [(Labels([]), Some(value.into()))])
    }

    /// `name` is without `_total`.
    pub fn counters<L: EncodeLabelSet>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (L, u64)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Counter)?;
        series.into_iter().try_for_each(|(labels, count)| {
            family.encode_family(&labels)?.encode_counter::<NoLabelSet, _, u64>(&count, None)
        })
    }
}

pub struct Labels<'a, const N: usize>(pub [(&'static str, Label<'a>); N]);

#[derive(Clone, Copy)]
pub enum Label<'a> {
    Text(&'a str),
    Number(i32),
    Absent,
}

/// `labels!(topic = name, partition = number)`.
macro_rules! labels {
    ($($key:ident = $value:expr),*) => {
        $crate::admin::metrics::family::Labels([$((stringify!($key), $value.into())),*])
    };
}
pub(super) use labels;

impl<const N: usize> EncodeLabelSet for Labels<'_, N> {
    fn encode(&self, encoder: &mut LabelSetEncoder) -> fmt::Result {
        self.0.iter().try_for_each(|&(key, value)| match value {
            Label::Text(text) => EncodeLabel::encode(&(key, text), encoder.encode_label()),
            Label::Number(number) => EncodeLabel::encode(&(key, number), encoder.encode_label()),
            Label::Absent => Ok(()),
        })
    }
}

impl<'a, T: AsRef<str> + ?Sized> From<&'a T> for Label<'a> {
    fn from(text: &'a T) -> Self {
        Self::Text(text.as_ref())
    }
}

impl From<Partition> for Label<'_> {
    fn from(partition: Partition) -> Self {
        Self::Number(partition.0)
    }
}

impl From<bool> for Label<'_> {
    fn from(flag: bool) -> Self {
        Self::Text(if flag { "true" } else { "false" })
    }
}

/// Offsets stay whole, since a float would round those above 2^53.
#[derive(Clone, Copy)]
pub enum Number {
    Whole(i64),
    Real(f64),
}

pub fn known(value: Option<impl Into<Number>>) -> Option<Number> {
    value.map(Into::into)
}

impl EncodeGaugeValue for Number {
    fn encode(&self, encoder: &mut GaugeValueEncoder) -> fmt::Result {
        match self {
            Self::Whole(number) => number.encode(encoder),
            Self::Real(number) => number.encode(encoder),
        }
    }
}

impl From<u64> for Number {
    fn from(number: u64) -> Self {
        Self::Whole(number.try_into().unwrap_or(i64::MAX))
    }
}

impl From<f64> for Number {
    fn from(number: f64) -> Self {
        Self::Real(number)
    }
}

impl From<Offset> for Number {
    fn from(offset: Offset) -> Self {
        offset.0.into()
    }
}

impl From<Flag> for Number {
    fn from(flag: Flag) -> Self {
        Self::Whole(flag.0.into())
    }
}
