//! One round of probes for one cluster.

use std::collections::BTreeSet;

use super::{How, cluster::Prober, context::Context};
use crate::{
    lag::{ProbePlan, WantedGroup},
    observation::Name,
    wire::request::Topics,
};

impl Prober {
    /// Bounds are read before groups: a finding about a consumer that has left needs its commit to
    /// be newer than they are.
    pub async fn round(&mut self, context: &Context, wants: &ProbePlan) {
        let own = self.prepare_own(context) && self.orient(context, wants).await;
        let mut bounds: Vec<_> = wants.bounds.iter().collect();
        if own {
            self.read_bounds(context, &bounds).await;
            bounds.retain(|wanted| self.refused_topics.contains(&wanted.topic));
        }
        if context.settings.how != How::Own {
            self.borrow_bounds(context, &bounds).await;
        }
        self.ask_about_groups(context, &wants.groups, own).await;
        if own {
            self.read_samples(context).await;
        }

        if !context.settings.watch {
            let wanted: BTreeSet<_> = wants.groups.iter().map(|wanted| &wanted.group).collect();
            self.coordinators.retain(|group, _| wanted.contains(group));
        }
    }

    /// Reads commits outside any round. A consumer that began to fetch without looking its commit up
    /// is about to replace it, and then nothing shows where it should have begun.
    pub async fn hurry(&mut self, context: &Context, groups: &[WantedGroup]) {
        // Rounds may be hours apart, so the brokers and coordinators of the last are not relied on.
        let own = self.prepare_own(context) && self.read_leaders(context, &[]).await;
        let forget = |prober: &mut Self| {
            for wanted in groups {
                prober.coordinators.remove(&wanted.group);
            }
        };
        forget(self);
        self.ask_about_groups(context, groups, own).await;
        // Only a round clears out the groups that are gone, and there may never be one.
        forget(self);
    }

    async fn ask_about_groups(&mut self, context: &Context, groups: &[WantedGroup], own: bool) {
        let mut groups: Vec<_> = groups.iter().collect();
        if own {
            self.read_groups(context, &groups).await;
            groups.retain(|wanted| self.refused_groups.contains(&wanted.group));
        }
        if context.settings.how != How::Own {
            self.borrow_groups(context, &groups).await;
        }
    }

    /// Reads the round's Metadata. False if no broker answered.
    async fn orient(&mut self, context: &Context, wants: &ProbePlan) -> bool {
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
