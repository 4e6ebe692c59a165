//! A partition's timers also read what lies around it: its group, its consumer's connections, the
//! brokers' reach. Before each tick, this wakes the partitions around which something has changed.

use super::cursor::Ingest;

pub fn wake_affected(ingest: &mut Ingest<'_>) {
    let Ingest { context, topics, listener, .. } = ingest;
    if context.reach_mut().take_change() || context.is_finishing() {
        topics.schedules_mut().for_each(|schedule| schedule.wake_all());
    }
    if context.clients_mut().take_change() {
        topics.schedules_mut().for_each(|schedule| schedule.wake_if_on_clients());
    }
    for name in context.connections_mut().take_affected_topics() {
        if let Some(topic) = topics.topic_mut(&name) {
            topic.schedule_mut().wake_all();
        }
    }
    for group in context.changed_groups(|name| listener.open_for_group(name)) {
        for (name, partition) in group.partitions() {
            if let Some(topic) = topics.topic_mut(name) {
                topic.schedule_mut().wake(*partition);
            }
        }
    }
}
