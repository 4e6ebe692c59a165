//! Share groups' stories in simulated time, for what a real broker won't do on cue or takes minutes over.

use std::{net::Ipv4Addr, ops::Range, sync::Arc, time::Duration};

use crate::{
    lag::{Lag, Mode, Settings},
    types::{
        finding::{Kind, Severity, State},
        observation::{AcknowledgeType::*, *},
        snapshot::{PartitionState, Snapshot},
        verdict::{GroupVerdict, Health},
    },
};

const ID: TopicId = TopicId([1; 16]);
const JOBS: SharePartition = (ID, Partition(0));
const LOCK_SECONDS: u64 = 30;

/// One group in one partition, with one member whose traffic is seen unless the mode is `watch`.
struct Story {
    lag: Lag,
    now: Moment,
    end: u64,
    done: u64,
}

impl Story {
    fn new(mode: Mode) -> Self {
        let now = Moment::default() + Duration::from_secs(10_000);
        let lag = Lag::new(Settings { mode, ..Settings::default() }, now, Self::wall(now));
        let mut story = Self { lag, now, end: 0, done: 0 };
        story.lead(1);
        if mode != Mode::Watch {
            story.share(
                true,
                ShareEvent::Heartbeat { member: "m0".into(), assignment: Some(vec![JOBS]) },
            );
        }
        story
    }

    fn with_limit(delivery_limit: u16) -> Self {
        let mut story = Self::new(Mode::Proxy);
        story.share(
            false,
            ShareEvent::Config(Some(ShareConfig { delivery_limit, dead_letter_topic: None })),
        );
        story
    }

    fn wall(now: Moment) -> Timestamp {
        Timestamp(1_800_000_000_000 + (now.0 / 1_000_000) as i64)
    }

    fn tell(&mut self, by_client: bool, what: Observation) {
        let client = Client::new(Ipv4Addr::LOCALHOST.into(), "worker".into());
        let (broker, client) =
            ((Ipv4Addr::LOCALHOST, 9092).into(), by_client.then_some((ConnectionId(1), client)));
        let source = Arc::new(Source {
            cluster: ClusterKey::UPSTREAM,
            broker,
            node: Some(NodeId(1)),
            client,
        });
        self.lag.observe(Observed { source, asked: self.now, answered: self.now, what });
    }

    fn share(&mut self, by_client: bool, event: ShareEvent) {
        self.tell(by_client, Observation::Share { group: "queue".into(), event });
    }

    fn lead(&mut self, node: i32) {
        let leaders = vec![(Partition(0), Some(NodeId(node)))];
        let topics =
            vec![TopicMetadata { name: Some("jobs".into()), id: Some(ID), error: None, leaders }];
        self.tell(false, Observation::Metadata(Metadata { cluster_id: None, topics }));
    }

    fn exchange(
        &mut self,
        acknowledged: Option<(Range<u64>, AcknowledgeType)>,
        closes: bool,
        response: Option<ShareResponse>,
    ) {
        let batch = acknowledged.map(|(offsets, kind)| Acknowledgement {
            partition: JOBS,
            offsets,
            types: vec![kind],
        });
        let request =
            ShareRequest { member: "m0".into(), closes, acknowledgements: Vec::from_iter(batch) };
        self.share(true, ShareEvent::Exchange(request, response));
    }

    fn deliver(&mut self, offsets: Range<u64>, deliveries: u16) {
        let (acquired, lock_timeout) = (
            vec![Acquired { partition: JOBS, offsets, deliveries }],
            Duration::from_secs(LOCK_SECONDS),
        );
        self.exchange(
            None,
            false,
            Some(ShareResponse { acquired, lock_timeout, ..<_>::default() }),
        );
    }

    fn acknowledge(&mut self, offsets: Range<u64>, kind: AcknowledgeType) {
        self.exchange(Some((offsets, kind)), false, Some(<_>::default()));
    }

    fn pass(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.now = self.now + Duration::from_secs(1);
            self.lag.tick(self.now, Self::wall(self.now));
        }
    }

    fn probe(&mut self, members: usize, lag: Option<u64>) {
        let member = |index| ShareMember {
            id: format!("m{index}").into(),
            client_id: "worker".into(),
            host: "/10.0.0.1".into(),
            assignment: vec![("jobs".into(), Partition(0))],
        };
        self.share(false, ShareEvent::Described(Some((0..members).map(member).collect())));
        let (topic, partition) = (Name::from("jobs"), Partition(0));
        let end = BoundReading {
            topic: topic.clone(),
            partition,
            bound: Bound::End,
            offset: Offset(self.end),
        };
        self.tell(false, Observation::Bounds(vec![end]));
        self.share(
            false,
            ShareEvent::Lags(vec![ShareLag {
                topic,
                partition,
                start: Some(Offset(self.done)),
                lag,
            }]),
        );
    }

    /// So many records arrive, and so many can be finished, in each second.
    fn flow(&mut self, seconds: u64, members: usize, arriving: u64, finishing: u64) {
        for _ in 0..seconds / 10 {
            self.pass(10);
            self.end += 10 * arriving;
            self.done = self.end.min(self.done + 10 * finishing);
            self.probe(members, Some(self.end - self.done));
        }
    }

    fn snapshot(&mut self) -> Snapshot {
        self.lag.tick(self.now, Self::wall(self.now));
        self.lag.snapshot(self.now)
    }

    fn verdict(&mut self) -> GroupVerdict {
        let [only] = self.snapshot().verdicts.try_into().unwrap();
        only
    }

    fn events(&mut self) -> Vec<(Kind, Range<u64>)> {
        let all = self.snapshot().findings.into_iter().filter(|it| it.state == State::Event);
        all.map(|it| (it.kind, it.range().map(|range| range.start.0..range.end.0).unwrap()))
            .collect()
    }

    fn open(&mut self) -> Vec<Kind> {
        self.snapshot()
            .findings
            .iter()
            .filter(|it| it.state == State::Open)
            .map(|it| it.kind)
            .collect()
    }
}

#[test]
fn only_the_records_left_unacknowledged_expire_and_a_renewal_puts_that_off() {
    let mut story = Story::with_limit(5);
    story.deliver(0..10, 1);
    story.pass(LOCK_SECONDS - 1);
    story.acknowledge(0..4, Accept);
    story.acknowledge(8..10, Renew);
    story.pass(LOCK_SECONDS - 1);
    assert_eq!(story.events(), [(Kind::LockExpired, 4..8)]);
    story.pass(2);
    assert_eq!(story.events()[1..], [(Kind::LockExpired, 8..10)]);
}

#[test]
fn an_acknowledgement_counts_from_when_it_was_sent_even_if_it_is_never_answered() {
    let mut story = Story::with_limit(2);
    story.deliver(0..10, 2);
    story.share(true, ShareEvent::Acknowledging { member: "m0".into() });
    let sent = story.now;
    story.pass(2 * LOCK_SECONDS);
    let now = std::mem::replace(&mut story.now, sent);
    story.exchange(Some((0..10, Accept)), false, None);
    story.now = now;
    story.tell(true, Observation::Closed { by_client: true });
    assert_eq!(story.events(), []);
}

#[test]
fn locks_that_end_through_no_fault_of_the_member_or_out_of_sight_are_no_finding() {
    let endings: [fn(&mut Story); 6] = [
        |story| story.lead(2),
        |story| story.tell(true, Observation::Hole),
        |story| story.lag.hole(),
        |story| story.tell(true, Observation::Closed { by_client: false }),
        |story| {
            story.exchange(
                None,
                false,
                Some(ShareResponse { errors: vec![(JOBS, ErrorCode(6))], ..<_>::default() }),
            )
        },
        |story| {
            story.exchange(
                None,
                false,
                Some(ShareResponse { error: Some(ErrorCode(122)), ..<_>::default() }),
            )
        },
    ];
    for (index, ending) in endings.into_iter().enumerate() {
        let mut story = Story::with_limit(2);
        story.deliver(0..10, 2);
        ending(&mut story);
        story.pass(2 * LOCK_SECONDS);
        assert_eq!(story.events(), [], "ending {index}");
    }
}

#[test]
fn a_clean_close_loses_only_the_records_on_their_last_delivery() {
    let mut story = Story::with_limit(5);
    story.deliver(0..2, 5);
    story.deliver(2..10, 4);
    story.exchange(None, true, Some(<_>::default()));
    story.tell(true, Observation::Closed { by_client: true });
    assert_eq!(story.events(), [(Kind::DeliveryLimitReached, 0..2)]);
}

#[test]
fn without_the_limit_nothing_is_guessed_and_the_finding_comes_once_it_is_read() {
    let mut story = Story::new(Mode::Proxy);
    story.share(false, ShareEvent::Config(None));
    for deliveries in 1..=5 {
        story.deliver(3..4, deliveries);
        story.acknowledge(3..4, Release);
    }
    story.deliver(4..5, 4);
    story.acknowledge(4..5, Release);
    assert_eq!(story.events(), []);
    story.probe(1, Some(0));
    assert_eq!(story.verdict().health, Health::Unknown);
    assert!(story.verdict().sentence.contains("may have given up 2 records"));

    let config = ShareConfig { delivery_limit: 5, dead_letter_topic: Some("dead".into()) };
    story.share(false, ShareEvent::Config(Some(config)));
    assert_eq!(story.events(), [(Kind::DeliveryLimitReached, 3..4)]);
    assert_eq!(story.snapshot().findings[0].severity, Severity::Warning);
    assert_eq!(story.snapshot().groups[0].share.as_ref().unwrap().doubt, None);
}

#[test]
fn a_limit_that_a_delivery_has_passed_is_not_believed() {
    let mut story = Story::with_limit(2);
    story.deliver(0..1, 3);
    story.acknowledge(0..1, Release);
    assert_eq!(story.events(), []);
}

#[test]
fn a_broker_that_gives_no_lag_leaves_the_backlog_and_the_health_unknown() {
    let mut story = Story::new(Mode::Watch);
    story.end = 100;
    (0..2).for_each(|_| story.probe(1, None));
    let verdict = story.verdict();
    assert_eq!(
        (verdict.health, verdict.backlog, verdict.needed_consumers),
        (Health::Unknown, None, None)
    );
    assert_eq!(
        (story.snapshot().partitions[0].lag_records, verdict.members[0].backlog),
        (None, None)
    );
}

#[test]
fn a_hang_is_suspect_in_a_minute_and_a_warning_in_two_and_a_half() {
    let mut story = Story::new(Mode::Watch);
    story.flow(300, 2, 100, 200);
    assert_eq!(story.verdict().health, Health::Ok);
    story.flow(60, 2, 100, 0);
    assert_eq!(
        (story.verdict().health, story.verdict().needed_consumers),
        (Health::Suspect, Some(2))
    );
    story.flow(90, 2, 100, 0);
    assert_eq!(story.open(), [Kind::ConsumerStall]);
    // While nothing can be read, the finding stays as it was.
    story.pass(300);
    assert_eq!(
        (story.open(), story.verdict().state),
        (vec![Kind::ConsumerStall], PartitionState::Unknown)
    );
    story.flow(30, 2, 100, 5000);
    assert_eq!((story.open(), story.verdict().health), (vec![], Health::Ok));
}

#[test]
fn a_member_that_renews_for_minutes_is_not_stalled() {
    let mut story = Story::with_limit(5);
    story.flow(60, 1, 10, 10);
    story.end += 1;
    story.deliver(600..601, 1);
    for _ in 0..60 {
        story.share(true, ShareEvent::Heartbeat { member: "m0".into(), assignment: None });
        story.flow(10, 1, 0, 0);
        story.acknowledge(600..601, Renew);
        assert!(!story.verdict().health.is_trouble());
    }
}

#[test]
fn one_long_job_is_no_stall_while_other_records_are_finished_but_a_hang_beside_it_is() {
    let mut story = Story::new(Mode::Watch);
    story.flow(300, 2, 1, 1);
    story.end += 1;
    for _ in 0..60 {
        story.pass(10);
        story.end += 10;
        story.probe(2, Some(1));
        assert!(!story.verdict().health.is_trouble());
    }
    for round in 1..=16 {
        story.pass(10);
        story.end += 10;
        story.probe(2, Some(1 + 10 * round));
    }
    assert_eq!(story.open(), [Kind::ConsumerStall]);
}

#[test]
fn an_overloaded_group_is_told_how_many_members_it_needs_and_then_when_it_will_be_done() {
    let mut story = Story::new(Mode::Watch);
    story.flow(360, 2, 100, 60);
    assert_eq!(story.open(), [Kind::BacklogGrowing]);
    // 100 a second arrive and 14,400 wait, which is 148 a second for five minutes, at 30 each.
    assert_eq!(story.verdict().needed_consumers, Some(5));
    story.flow(200, 5, 100, 150);
    let verdict = story.verdict();
    assert_eq!((verdict.health, verdict.state), (Health::Ok, PartitionState::CatchingUp));
    assert_eq!((verdict.backlog, verdict.catch_up_seconds), (Some(4400), Some(88.0)));
    assert_eq!(Vec::from_iter(verdict.members.iter().map(|it| it.backlog.unwrap())), [880; 5]);
}

#[test]
fn a_backlog_that_has_just_begun_to_shrink_gets_no_warning() {
    let mut story = Story::new(Mode::Watch);
    story.flow(220, 2, 100, 30);
    assert_eq!(story.verdict().health, Health::Suspect);
    for _ in 0..10 {
        story.flow(10, 2, 0, 30);
        assert_eq!(story.open(), []);
    }
}

#[test]
fn a_sidecar_leaves_a_partition_to_the_members_that_remain_and_a_deleted_group_goes() {
    let mut story = Story::with_limit(5);
    story.flow(10, 2, 10, 10);
    let verdict = story.verdict();
    assert_eq!((verdict.partial, verdict.members.len(), verdict.partition_count), (true, 1, 1));
    story.share(true, ShareEvent::Left { member: "m0".into() });
    assert_eq!(story.snapshot().tracked_partitions, 0);
    story.share(false, ShareEvent::Described(None));
    assert_eq!(story.snapshot().groups, []);
}

#[test]
fn records_that_were_given_up_are_still_told_of_after_a_restart() {
    let mut story = Story::with_limit(2);
    story.deliver(3..4, 2);
    story.acknowledge(3..4, Release);
    story.pass(1);
    let checkpoint = story.lag.checkpoint();
    story.lag = Lag::new(Settings::default(), story.now, Story::wall(story.now));
    story.lag.restore(checkpoint);
    story.pass(60);
    let verdict = story.verdict();
    assert_eq!((verdict.r#type, verdict.health), (Some(GroupType::Share), Health::Critical));
    assert_eq!(story.snapshot().groups.len(), 1);
}
