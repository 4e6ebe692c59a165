//! With no traffic to learn from, `watch` finds the groups itself.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use super::{cluster::Prober, context::Context};
use crate::{
    lag::WantedGroup,
    observation::{Name, Observation},
    wire::request::ListGroups,
};

impl Prober {
    pub async fn watch(&mut self, context: &Context) {
        if !self.prepare_own(context) || !self.read_leaders(context, &[]).await {
            return;
        }
        self.list_groups(context).await;

        // Reading a group's offsets is what makes the lag core track it. One that it doesn't ask
        // about is new, or had no offsets when last read.
        let mut wants = context.probe_plan(self.key).await;
        let tracked: BTreeSet<_> =
            wants.iter().flat_map(|wants| &wants.groups).map(|wanted| &wanted.group).collect();
        let others: Vec<_> =
            self.listed.iter().filter(|&group| !tracked.contains(group)).map(its_offsets).collect();
        if !others.is_empty() {
            self.read_groups(context, &Vec::from_iter(&others)).await;
            wants = context.probe_plan(self.key).await;
        }
        if let Some(wants) = wants {
            self.round(context, &wants).await;
        }
    }

    /// The engine forgets the groups that aren't listed, so it is told only if the list is whole.
    async fn list_groups(&mut self, context: &Context) {
        let mut asking = Vec::new();
        for (&node, link) in &mut self.links {
            asking.push(async move { (node, link.request(context, &ListGroups).await) });
        }
        let (mut listed, mut whole, mut stamp) = (BTreeSet::new(), true, None);
        for (node, answer) in join_all(asking).await {
            let Some((Ok(groups), answered)) = answer else {
                whole = false;
                continue;
            };
            for group in groups.into_iter().filter(|group| context.settings.groups.admits(group)) {
                self.coordinators.insert(group.clone(), node);
                listed.insert(group);
            }
            stamp = Some(answered.together_with(stamp));
        }

        let mut missing = std::mem::take(&mut self.listed);
        missing.retain(|group| !listed.contains(group));
        if whole {
            // No broker lists a group that has no coordinator just now, and yet it isn't gone.
            self.coordinators.retain(|group, _| listed.contains(group));
            self.find_coordinators(context, &missing).await;
            missing.retain(|group| {
                self.coordinators.remove(group).is_none() && !self.refused_groups.contains(group)
            });
        }
        listed.extend(missing);
        self.listed = listed.into_iter().collect();
        if let Some(stamp) = stamp.filter(|_| whole) {
            stamp.tell(&*context.engine, Observation::Groups(self.listed.clone()));
        }
    }
}

fn its_offsets(group: &Name) -> WantedGroup {
    let (group, offsets) = (group.clone(), Vec::new());
    WantedGroup { group, offsets, in_zookeeper: false, describe: false, lender: None }
}
