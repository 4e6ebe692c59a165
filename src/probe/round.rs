//! One round of probes for one cluster.

use std::collections::BTreeSet;

use super::{How, cluster::Prober, context::Context};
use crate::{lag::Wants, observation::Name, wire::ask::Topics};

impl Prober {
    /// Bounds are read before groups: a finding about a consumer that has left needs its commit to
    /// be newer than they are.
    pub async fn round(&mut self, context: &Context, wants: &Wants) {
        let own = self.prepare_own(context) && self.orient(context, wants).await;
        let may_borrow = context.settings.how != How::Own;
        let (mut bounds, mut groups): (Vec<_>, Vec<_>) =
            (wants.bounds.iter().collect(), wants.groups.iter().collect());

        if own {
            self.read_bounds(context, &bounds).await;
            bounds.retain(|wanted| self.refused_topics.contains(&wanted.topic));
        }
        if may_borrow {
            self.borrow_bounds(context, &bounds).await;
        }
        if own {
            self.read_groups(context, &groups).await;
            groups.retain(|wanted| self.refused_groups.contains(&wanted.group));
        }
        if may_borrow {
            self.borrow_groups(context, &groups).await;
        }
        if own {
            self.read_samples(context).await;
        }

        if !context.settings.watch {
            let wanted: BTreeSet<_> = wants.groups.iter().map(|wanted| &wanted.group).collect();
            self.coordinators.retain(|group, _| wanted.contains(group));
        }
    }

    /// Reads the round's Metadata. False if no broker answered.
    async fn orient(&mut self, context: &Context, wants: &Wants) -> bool {
        let bounded = wants.bounds.iter().map(|wanted| &wanted.topic);
        let sampled = wants.samples.iter().map(|wanted| &wanted.topic);
        let topics = self.askable(bounded.chain(sampled));
        // Borrowing finds the leaders of refused topics by trial, so those are worth keeping.
        self.leaders.retain(|(topic, _), _| self.refused_topics.contains(topic));
        if !self.read_leaders(context, &topics).await {
            return false;
        }
        if !wants.unnamed.is_empty() {
            self.read_metadata(context, Topics::WithIds(&wants.unnamed)).await;
        }
        true
    }

    /// Each once, and without those that were refused.
    pub fn askable<'a>(&self, topics: impl Iterator<Item = &'a Name>) -> Vec<Name> {
        let topics: BTreeSet<_> = topics.collect();
        topics.into_iter().filter(|topic| !self.refused_topics.contains(topic)).cloned().collect()
    }
}
