//! The verdict on a group under the default timers, with several partitions and handlers that take time.

use regex::Regex;

use super::world::{Story, TOPIC, in_topic, partition, request, seconds};
use crate::{
    lag::{Mode, Override, Scope, StallAfter},
    types::{
        finding::{Kind::*, Severity},
        observation::*,
        snapshot::PartitionState::{self, *},
        verdict::{GroupVerdict, Health},
    },
};

const MODES: [Mode; 2] = [Mode::Proxy, Mode::Watch];

/// One member with two partitions, which takes its records from them in turn.
struct Worker {
    story: Story,
    /// `None` under `watch`, which sees only what is stored.
    member: Option<usize>,
    handled: [u64; 2],
    second: u64,
}

impl Worker {
    fn new(mode: Mode) -> Self {
        Self::with(mode, |_| {})
    }

    fn with(mode: Mode, change: impl FnOnce(&mut crate::lag::Settings)) -> Self {
        let mut story = Story::with(|it| {
            (it.mode, it.stall_after) = (mode, StallAfter::Auto);
            change(it);
        });
        story.world.stored.extend([0, 1].map(|index| (("billing".into(), index), 0)));
        let mut worker = Self { story, member: None, handled: [0; 2], second: 0 };
        worker.join();
        worker
    }

    fn join(&mut self) {
        if self.story.world.settings.mode == Mode::Watch {
            let member = format!("member-{}", self.second);
            self.story.world.assignments.insert(("billing".into(), member.into()), vec![0, 1]);
        } else {
            let member = self.story.client(|_| {});
            self.story.act(member, |it, world| it.join(world, &[0, 1]));
            self.member = Some(member);
        }
    }

    fn leave(&mut self) {
        self.member.take().into_iter().for_each(|member| self.story.close(member));
        self.story.world.assignments.clear();
    }

    fn write(&mut self, counts: [usize; 2]) {
        let now = self.story.world.wall();
        for (log, count) in self.story.world.logs.iter_mut().zip(counts).filter(|it| it.1 > 0) {
            log.append(vec![now; count]);
        }
    }

    /// For `span` seconds, with `arrive` records a second on each partition and a `pace` for both
    /// together. It commits `every` so many seconds. Returns the worst health of that time.
    fn run(&mut self, span: u64, arrive: [usize; 2], pace: u64, every: u64) -> Health {
        let mut worst = Health::Ok;
        for _ in 0..span {
            self.write(arrive);
            self.story.advance(seconds(1));
            for _ in 0..pace {
                let waiting = [0, 1]
                    .into_iter()
                    .filter(|&it| self.handled[it] < self.story.world.logs[it].end());
                // A thousand records from one partition, and then from the other.
                waiting
                    .min_by_key(|&it| self.handled[it] / 1000)
                    .inspect(|&it| self.handled[it] += 1);
            }
            self.second += 1;
            if pace > 0 && self.second.is_multiple_of(every) {
                self.commit();
            }
            if self.second.is_multiple_of(5) {
                let verdict = self.verdict();
                println!("{} s: {:?}. {}", self.second, verdict.health, verdict.sentence);
                worst = worst.max(verdict.health);
            }
        }
        worst
    }

    fn commit(&mut self) {
        for (index, offset) in self.handled.into_iter().enumerate() {
            match self.member {
                Some(member) => self.story.act(member, |it, world| it.commit(world, index, offset)),
                None => drop(self.story.world.stored.insert(("billing".into(), index), offset)),
            }
        }
    }

    fn keep_up(&mut self, span: u64) -> Health {
        self.run(span, [2, 2], 5000, 5)
    }

    fn hang(&mut self, span: u64) -> Health {
        self.run(span, [2, 2], 0, 5)
    }

    fn restart_lagtap(&mut self) {
        self.story.restart_lagtap_with_state();
        self.story.reconnect();
    }

    fn verdict(&mut self) -> GroupVerdict {
        verdict(&mut self.story)
    }
}

fn verdict(story: &mut Story) -> GroupVerdict {
    story
        .snapshot()
        .verdicts
        .into_iter()
        .find(|it| &*it.group == "billing")
        .expect("billing has a row")
}

fn by_default() -> Story {
    Story::with(|it| it.stall_after = StallAfter::Auto)
}

#[test]
fn a_consumer_that_hangs_twice_is_told_twice() {
    for (mode, hang) in MODES.into_iter().flat_map(|mode| [(mode, 150), (mode, 1200)]) {
        let mut worker = Worker::new(mode);
        for _ in 0..2 {
            worker.keep_up(20);
            assert_eq!(worker.keep_up(60), Health::Ok, "{mode:?}");
            assert_eq!(worker.hang(20), Health::Ok, "{mode:?}");
            assert_eq!(worker.hang(30), Health::Suspect, "{mode:?}");
            assert_eq!(worker.hang(90), Health::Warning, "{mode:?}");
            worker.hang(hang - 140);
        }
    }
}

#[test]
fn a_rhythm_shows_however_long_the_first_wait_was() {
    for first in 1..=14 {
        let mut worker = Worker::new(Mode::Proxy);
        for wait in [1, first].into_iter().chain([6; 8]) {
            worker.run(wait, [2, 2], 5000, u64::MAX);
            worker.commit();
        }
        assert_eq!(worker.hang(140), Health::Warning, "{first} s");
    }
}

#[test]
fn one_commit_of_several_partitions_is_one_interval() {
    let mut worker = Worker::new(Mode::Proxy);
    // A sink that commits a few times as it starts.
    for wait in [1, 2, 4, 4] {
        worker.run(wait, [2, 2], 5000, u64::MAX);
        worker.commit();
    }
    assert_eq!(worker.run(600, [2, 2], 5000, u64::MAX), Health::Suspect);
}

#[test]
fn one_interval_teaches_a_sinks_rhythm_which_outlives_a_restart_and_a_redeploy() {
    for mode in MODES {
        let mut worker = Worker::new(mode);
        worker.run(20, [2, 2], 5000, 20);
        worker.second = 0;
        let first = worker.run(620, [2, 2], 5000, 600);
        assert_eq!(first, if mode == Mode::Watch { Health::Warning } else { Health::Suspect });
        assert_eq!(worker.run(280, [2, 2], 5000, 600), Health::Ok, "{mode:?}");
        let verdict = worker.verdict();
        assert_eq!(
            (verdict.state, verdict.usual_interval_seconds.map(|it| (it / 20.0).round())),
            (Waiting, Some(30.0))
        );

        worker.restart_lagtap();
        assert!(worker.run(310, [2, 2], 5000, 600) <= Health::Unknown, "{mode:?}");
        worker.leave();
        worker.join();
        assert_eq!(worker.run(590, [2, 2], 5000, 600), Health::Ok, "{mode:?}");
        assert_eq!(worker.hang(700), Health::Ok, "{mode:?}");
        assert_eq!(worker.hang(320), Health::Warning, "{mode:?}");
    }
}

#[test]
fn commits_out_of_turn_and_those_of_a_rolling_deploy_leave_a_sinks_rhythm_alone() {
    for mode in MODES {
        let mut worker = Worker::new(mode);
        worker.run(1200, [2, 2], 5000, 600);
        worker.run(45, [2, 2], 5000, 600);
        worker.commit();
        assert_eq!(worker.run(555, [2, 2], 5000, 600), Health::Ok, "{mode:?}");
        for _ in 0..10 {
            worker.run(30, [2, 2], 5000, 6000);
            worker.commit();
            worker.leave();
            worker.join();
        }
        worker.second = 0;
        assert_eq!(worker.run(620, [2, 2], 5000, 600), Health::Ok, "{mode:?}");

        // A new version that commits every few seconds is held to that.
        worker.keep_up(70);
        assert_eq!(worker.hang(140), Health::Warning, "{mode:?}");
    }
}

#[test]
fn a_job_is_learnt_from_one_absence_and_is_told_when_it_misses_a_run() {
    for mode in MODES {
        let mut worker = Worker::new(mode);
        for run in 0..3 {
            worker.keep_up(120);
            worker.leave();
            let between = worker.hang(780);
            assert_eq!(between, if run == 0 { Health::Warning } else { Health::Ok }, "{mode:?}");
            if run < 2 {
                worker.join();
            }
        }
        assert_eq!(worker.hang(500), Health::Warning, "{mode:?}");
    }
}

#[test]
fn a_fixed_delay_is_learnt_also_where_records_come_in_bursts() {
    for mode in MODES {
        let (mut worker, mut ends) = (Worker::new(mode), Vec::new());
        for second in 0..3600_usize {
            let arrive = if second % 1200 < 300 { 2 } else { 0 };
            ends.push([0, 1].map(|it| worker.story.world.logs[it].end()));
            worker.handled = ends[second.saturating_sub(400)];
            if second % 5 == 0 {
                worker.commit();
            }
            let health = worker.run(1, [arrive; 2], 0, 1);
            assert!(
                second < 720 || !health.is_trouble(),
                "{mode:?} {second} {:?}",
                worker.verdict()
            );
        }
    }
}

#[test]
fn a_partition_waits_its_turn_while_its_member_catches_up() {
    for mode in MODES {
        let mut worker = Worker::new(mode);
        worker.write([2500, 2500]);
        assert!(!worker.run(130, [0, 0], 5, 5).is_trouble(), "{mode:?}");
        for left in (1..8).rev().map(|it| 70.0 + 100.0 * f64::from(it)) {
            assert_eq!(worker.run(100, [0, 0], 5, 5), Health::Ok, "{mode:?}");
            let verdict = worker.verdict();
            let is_near = verdict
                .catch_up_seconds
                .is_some_and(|told| (told - left).abs() < 0.1 * left + 10.0);
            assert!(verdict.state == CatchingUp && is_near, "{mode:?} {left} {verdict:?}");
        }
    }
}

#[test]
fn a_consumer_that_works_through_one_large_fetch_is_catching_up() {
    let mut worker = Worker::new(Mode::Proxy);
    worker.write([800, 0]);
    worker.story.fetch(0);
    worker.story.act(0, |it, _| it.paused.extend([0, 1]));
    assert_eq!(worker.run(30, [0, 0], 5, 1), Health::Ok);
    assert_eq!((worker.story.row().state, worker.verdict().state), (CatchingUp, CatchingUp));
}

#[test]
fn growth_that_has_stopped_before_it_was_due_gets_no_warning() {
    for mode in MODES {
        let mut worker = Worker::new(mode);
        assert_eq!(worker.run(180, [8, 8], 6, 1), Health::Suspect, "{mode:?}");
        assert_eq!(worker.run(120, [2, 2], 6, 1), Health::Suspect, "{mode:?}");
        assert_eq!(worker.verdict().state, CatchingUp, "{mode:?}");
    }
}

#[test]
fn a_backlog_that_began_to_shrink_too_lately_to_show_in_the_rates_gets_no_warning() {
    for mode in MODES {
        let mut worker = Worker::new(mode);
        assert_eq!(worker.run(220, [8, 8], 6, 1), Health::Suspect, "{mode:?}");
        worker.run(200, [0, 0], 6, 1);
        assert_eq!(worker.story.ever_found(), [], "{mode:?}");
    }
}

#[test]
fn a_group_that_falls_behind_stays_in_trouble_through_a_burst_a_deploy_and_a_restart() {
    for mode in MODES {
        let mut worker = Worker::new(mode);
        let began = worker.story.world.wall().as_seconds();
        assert_eq!(worker.run(150, [8, 8], 6, 4), Health::Suspect, "{mode:?}");
        assert_eq!(worker.run(150, [8, 8], 6, 4), Health::Warning, "{mode:?}");
        assert_eq!(worker.story.finding(BacklogGrowing).evidence["cause"], "overloaded");
        let changes: [fn(&mut Worker); 3] = [
            |it| it.write([5000, 0]),
            |it| {
                it.leave();
                it.join();
            },
            Worker::restart_lagtap,
        ];
        for change in changes {
            change(&mut worker);
            for _ in 0..40 {
                worker.run(5, [8, 8], 6, 4);
                let verdict = worker.verdict();
                assert!(
                    verdict.health == Health::Warning
                        && verdict.since_seconds < began + 40.0
                        && verdict.catch_up_seconds.is_none(),
                    "{mode:?} {verdict:?}"
                );
            }
        }
        assert_eq!(worker.verdict().needed_consumers, Some(2));
        worker.run(150, [8, 8], 40, 4);
        assert_eq!(
            (worker.verdict().health, worker.verdict().state),
            (Health::Ok, CatchingUp),
            "{mode:?}"
        );
    }
}

#[test]
fn a_sidecar_compares_its_member_with_others_and_reports_only_its_own() {
    for (arrive, pace, cause) in [([8, 8], 4, "slow_member"), ([20, 2], 10, "hot_partition")] {
        let mut story = by_default();
        story.world.stored.extend([0, 1].map(|index| (("billing".into(), index), 0)));
        let member = story.client(|_| {});
        story.act(member, |it, world| it.join(world, &[0]));
        story.world.assignments.insert(("billing".into(), "elsewhere".into()), vec![1]);
        let mut worker = Worker { story, member: Some(member), handled: [0; 2], second: 0 };
        for second in 1..=300 {
            worker.write(arrive);
            worker.story.advance(seconds(1));
            worker.story.act(member, |it, world| it.commit(world, 0, second * pace));
            let end = worker.story.world.logs[1].end();
            worker.story.world.stored.insert(("billing".into(), 1), end);
        }
        assert_eq!(worker.story.finding(BacklogGrowing).evidence["cause"], cause);
        assert_eq!((worker.story.snapshot().partitions.len(), worker.verdict().partial), (1, true));
    }
}

#[test]
fn a_lag_target_replaces_the_trend_as_the_measure() {
    let scope = Scope { group: Regex::new("^billing$").ok(), topic: None };
    let target = Override { scope, stall_after: None, lag_target: Some(seconds(300)) };
    let mut worker = Worker::with(Mode::Proxy, |it| it.overrides = vec![target]);
    worker.run(400, [6, 0], 3, 5);
    assert_eq!(worker.story.ever_found(), []);
    worker.run(340, [6, 0], 3, 5);
    assert_eq!(worker.story.ever_found(), [BacklogGrowing, OverLagTarget]);
    worker.keep_up(10);
    assert_eq!(worker.verdict().health, Health::Ok);
}

#[test]
fn no_consumer_is_needed_once_nothing_waits_or_arrives_and_one_when_a_record_does() {
    let mut worker = Worker::new(Mode::Watch);
    worker.keep_up(100);
    assert_eq!(worker.verdict().needed_consumers, Some(1));
    worker.run(140, [0, 0], 10, 5);
    worker.leave();
    assert_eq!(worker.verdict().needed_consumers, Some(0));
    worker.run(11, [1, 0], 0, 5);
    assert_eq!(worker.verdict().needed_consumers, Some(1));
}

#[test]
fn the_produce_rate_is_right_though_the_logs_were_read_later_than_the_commits() {
    let both = &[Bound::End, Bound::Stable][..];
    for (answered, bounds) in [(&[0, 1][..], both), (&[0], both), (&[1], both), (&[0], &both[..1])]
    {
        let mut worker = Worker::new(Mode::Watch);
        worker.run(130, [30, 10], 5000, 1);
        for round in 0..100 {
            // As within a round of probes, some leaders have answered and the coordinator hasn't yet.
            worker.write([30, 10]);
            let world = &mut worker.story.world;
            world.now = world.now + seconds(1);
            for &index in answered {
                let ends = bounds.iter().map(|&bound| world.bound(index, bound)).collect();
                world.tell(0, None, Observation::Bounds(ends));
            }
            worker.story.snapshot();
            worker.run(2 + round % 3, [30, 10], 5000, 1);
            let rate = worker.verdict().produce_rate.unwrap();
            assert!((rate - 40.0).abs() < 0.4, "{answered:?} {bounds:?} {rate}");
        }
    }
}

#[test]
fn a_member_is_given_up_only_if_the_others_would_keep_up_with_some_to_spare() {
    let mut worker = Worker::new(Mode::Watch);
    worker.run(150, [30, 30], 42, 1);
    assert_eq!(worker.verdict().needed_consumers, Some(2));
    worker.leave();
    for index in [0, 1] {
        let member = ("billing".into(), format!("pod-{index}").into());
        worker.story.world.assignments.insert(member, vec![index]);
    }
    worker.run(1, [0, 0], 5000, 1);
    // Either could take 42 a second alone.
    for (each, needed) in [(22, 2), (20, 2), (18, 1)] {
        worker.run(200, [each, each], 5000, 1);
        assert_eq!(worker.verdict().needed_consumers, Some(needed), "{each}");
    }
}

#[test]
fn the_time_that_a_rebalance_takes_does_not_count_against_a_members_pace() {
    let mut worker = Worker::new(Mode::Watch);
    worker.run(150, [80, 80], 100, 1);
    worker.run(130, [35, 35], 100, 1);
    assert_eq!(worker.verdict().needed_consumers, Some(1));
    let visitor = ("billing".into(), "visitor".into());
    worker.story.world.assignments.insert(visitor.clone(), Vec::new());
    worker.run(20, [35, 35], 0, 1);
    worker.story.world.assignments.remove(&visitor);
    for _ in 0..15 {
        worker.run(10, [35, 35], 100, 1);
        assert_eq!(worker.verdict().needed_consumers, Some(1), "{:?}", worker.verdict());
    }
}

#[test]
fn a_partition_that_turns_hot_needs_no_more_consumers_though_the_pace_is_known() {
    let mut worker = Worker::new(Mode::Watch);
    worker.run(150, [8, 8], 10, 4);
    assert_eq!(worker.verdict().needed_consumers, Some(2));
    worker.run(400, [1, 1], 10, 4);
    worker.run(20, [100, 1], 10, 4);
    for _ in 0..30 {
        worker.run(5, [100, 1], 10, 4);
        assert_eq!(worker.verdict().needed_consumers, Some(1), "{:?}", worker.verdict());
    }
}

#[test]
fn ignoring_a_finding_leaves_the_state_and_the_trouble() {
    let mut worker =
        Worker::with(Mode::Proxy, |it| it.ignore = vec![(CommitGap, Scope::default())]);
    worker.keep_up(60);
    assert_eq!((worker.hang(200), worker.verdict().state), (Health::Suspect, NotCommitting));
}

#[test]
fn a_broker_that_is_out_of_reach_now_and_then_restarts_no_clock() {
    let mut story = Story::with(|it| it.stall_after = StallAfter::Fixed(seconds(300)));
    story.produce(10);
    let consumer = story.consumer();
    story.pause(consumer);
    story.advance(seconds(240));
    story.world.fail_for_a_second();
    story.advance(seconds(90));
    assert_eq!(story.findings(), [(ConsumerStall, 0..10)]);
}

#[test]
fn a_gap_whose_consumer_exits_says_what_is_true_now() {
    let mut worker = Worker::new(Mode::Proxy);
    worker.keep_up(60);
    worker.hang(130);
    assert!(worker.verdict().sentence.contains("client-0 keeps fetching"));
    worker.leave();
    worker.hang(5);
    let (verdict, finding) = (worker.verdict(), worker.story.finding(CommitGap));
    assert!(
        verdict.state == NoConsumer && verdict.sentence.contains("client-0 is gone"),
        "{verdict:?}"
    );
    assert!(!finding.summary.contains("keeps reading") && finding.summary.contains("is gone"));
}

fn declare_poll_interval(story: &mut Story, who: usize, topic: &str) {
    story.act(who, |it, world| {
        let (group, topics) = (it.group.clone(), Some(vec![topic.into()]));
        it.signal(
            world,
            Signal::Subscribed { group, topics, max_poll_interval: Some(seconds(30)) },
        );
    });
}

#[test]
fn a_member_that_overruns_its_poll_interval_and_lives_on_is_told_from_one_that_exits() {
    // A static member only stops its heartbeats.
    for (leaves, lives_on, expected) in
        [(true, true, "poll_timeout"), (false, true, "poll_timeout"), (true, false, "gone")]
    {
        let mut story = by_default();
        story.store(0);
        story.produce(10);
        let who = story.consumer();
        declare_poll_interval(&mut story, who, TOPIC);
        story.pause(who);
        story.advance(seconds(31));
        story.act(who, |it, world| if leaves { it.leave(world) } else { it.evict(world) });
        if !lives_on {
            story.kill(who);
        }
        story.advance(seconds(if lives_on { 30 } else { 300 }));
        let finding = story.finding(ConsumerStall);
        assert_eq!(
            (&finding.evidence["consumer"], finding.advice.contains("thread dump")),
            (&expected.into(), lives_on)
        );
    }
}

#[test]
fn a_hang_after_one_eviction_is_a_stall() {
    let mut worker = Worker::new(Mode::Proxy);
    worker.keep_up(60);
    worker.story.act(0, |it, world| {
        it.be_refused(world, RefusedApi::Heartbeat, ErrorCode::UNKNOWN_MEMBER_ID, None);
        it.evict(world);
        it.join(world, &[0, 1]);
        it.paused.extend([0, 1]);
    });
    assert_eq!(worker.hang(150), Health::Warning);
}

#[test]
fn a_poison_record_is_one_loop_however_it_comes_back() {
    for cause in ["seek", "rejoin", "restart"] {
        let mut story = by_default();
        story.produce(100);
        let mut who = story.consumer();
        story.commit(who, 40);
        for _ in 0..150 {
            match cause {
                "seek" => story.seek(who, 40),
                "rejoin" => story.act(who, |it, world| {
                    it.leave(world);
                    it.join(world, &[0]);
                }),
                _ => {
                    story.close(who);
                    story.advance(seconds(3));
                    who = story.consumer();
                }
            }
            story.advance(seconds(1));
        }
        let mut found = story.ever_found();
        // The first two exits can't be told from any others.
        found.drain(..if cause == "restart" { 2 } else { 0 });
        let evidence = story.finding(RedeliveryLoop).evidence;
        assert_eq!((found, &evidence["cause"]), (vec![RedeliveryLoop], &cause.into()));
        story.commit(who, 100);
        assert_eq!(verdict(&mut story).health, Health::Ok);
    }
}

#[test]
fn a_reader_that_seeks_back_into_aborted_records_is_in_a_loop() {
    let mut story = by_default();
    story.log().begin_transaction();
    story.produce(400);
    story.end_transaction(false);
    story.produce(10);
    story.store(0);
    let who = story.consumer_with(|it| it.batches = 100);
    for _ in 0..60 {
        story.seek(who, 0);
        story.advance(seconds(1));
    }
    assert_eq!(story.ever_found(), [RedeliveryLoop]);
}

#[test]
fn a_member_that_keeps_leaving_and_joining_by_itself_is_a_loop_unless_it_is_a_job() {
    for (away, expected) in [(1, vec![RebalanceLoop]), (120, vec![])] {
        let mut story = by_default();
        let who = story.client(|_| {});
        for _ in 0..10 {
            story.act(who, |it, world| it.join(world, &[0]));
            story.advance(seconds(3));
            story.act(who, |it, world| it.leave(world));
            story.advance(seconds(away));
        }
        assert_eq!(story.ever_found(), expected);
    }
}

#[test]
fn offsets_that_a_dead_producer_left_pending_are_a_refusal() {
    let mut story = by_default();
    story.produce(10);
    story.store(0);
    let who = story.client(|_| {});
    story.act(who, |it, world| it.sync(world, 1, &[0]));
    for _ in 0..400 {
        story.act(who, |it, world| {
            it.be_refused(world, RefusedApi::OffsetFetch, ErrorCode::UNSTABLE_OFFSET_COMMIT, None)
        });
        story.advance(seconds(1));
    }
    assert_eq!(story.ever_found(), [RequestRefused]);
}

#[test]
fn a_client_that_resumes_one_past_its_commit_is_not_told_to_add_one_and_its_restart_is_no_stall() {
    let mut story = by_default();
    let who = story.consumer();
    for round in 1..=2 {
        story.produce(10);
        story.fetch(who);
        story.commit(who, 10 * round - 1);
        story.advance(seconds(40));
    }
    story.advance(seconds(400));
    assert!(story.finding(CommitOffByOne).advice.contains("before you change anything"));
    story.close(who);
    story.advance(seconds(1));
    let who = story.client(|_| {});
    story.act(who, |it, world| it.join(world, &[0]));
    story.seek(who, 20);
    story.advance(seconds(400));
    let finding = story.finding(CommitOffByOne);
    assert!(finding.severity == Severity::Info && finding.advice.contains("Don't add 1"));
    assert!(
        !story.ever_found().contains(&ConsumerStall) && verdict(&mut story).health == Health::Ok
    );
}

#[test]
fn a_topic_that_does_not_exist_is_named_and_under_run_only_if_it_never_appears() {
    for (mode, appears, expected) in
        [(Mode::Proxy, false, 1), (Mode::Run, false, 1), (Mode::Run, true, 0)]
    {
        let mut story = Story::with(|it| it.mode = mode);
        let who = story.client(|_| {});
        story.act(who, |it, world| it.join(world, &[]));
        declare_poll_interval(&mut story, who, "ordres");
        let answer = |story: &mut Story, error| {
            let topics = vec![TopicMetadata {
                name: Some("ordres".into()),
                id: None,
                error,
                leaders: Vec::new(),
            }];
            story.act(who, |it, world| {
                it.tell_broker(world, Observation::Metadata(Metadata { cluster_id: None, topics }))
            });
        };
        answer(&mut story, Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
        story.wait_out_stall();
        assert!(verdict(&mut story).sentence.contains("ordres"));
        if appears {
            answer(&mut story, None);
        }
        story.close(who);
        story.world.finish(0);
        assert_eq!(story.ever_found(), vec![TopicMissing; expected], "{mode:?}");
    }
}

#[test]
fn fetches_that_wait_their_whole_time_are_the_cause_of_a_growing_backlog() {
    let mut story = by_default();
    story.produce(1000);
    let who = story.consumer_with(|it| it.batches = 2);
    for _ in 0..280 {
        story.produce(5);
        story.world.tick(seconds(1) / 2);
        story.act(who, |it, world| {
            let (mut request, offset) = (request(it.isolation, Vec::new()), it.positions[&0]);
            request.offsets = in_topic([(partition(0), Offset(offset))]);
            let topics = in_topic([world.fetched(0, offset, 2, it.isolation).0]);
            let asked = world.now;
            world.now = asked + request.max_wait;
            it.tell_broker_since(
                world,
                asked,
                Observation::Fetch(request, FetchResponse { topics, ..FetchResponse::default() }),
            );
            it.positions.insert(0, offset + 2);
            it.commit(world, 0, offset + 2);
        });
    }
    let finding = story.finding(BacklogGrowing);
    assert!(
        finding.evidence["cause"] == "held_fetches" && finding.advice.contains("fetch.min.bytes"),
        "{finding:?}"
    );
}

#[test]
fn under_watch_members_that_never_commit_get_a_warning() {
    let mut worker = Worker::new(Mode::Watch);
    worker.story.world.stored.clear();
    assert_eq!(worker.hang(340), Health::Warning);
    assert_eq!((worker.verdict().backlog, worker.verdict().members.len()), (None, 1));
}

#[test]
fn a_group_without_members_and_with_old_records_is_suspect_at_once() {
    for (age, expected) in [(20, Health::Ok), (400, Health::Suspect)] {
        let mut story =
            Story::with(|it| (it.mode, it.stall_after) = (Mode::Watch, StallAfter::Auto));
        story.produce_aged(10, seconds(age));
        story.store(0);
        story.advance(seconds(1));
        assert_eq!(verdict(&mut story).health, expected);
    }
}

#[test]
fn a_fetch_that_is_in_flight_when_its_partition_is_revoked_leaves_no_reader_behind() {
    let mut story = by_default();
    story.produce(10);
    let first = story.consumer();
    story.act(first, |it, world| it.sync(world, 2, &[1]));
    let second = story.consumer();
    story.commit(second, 10);
    story.fetch(first);
    story.act(first, |it, world| it.take_up(world, &[1]));
    for _ in 0..30 {
        story.advance(seconds(1));
        assert_eq!(story.row_of(""), None);
    }
}

#[test]
fn a_reader_that_has_restored_a_changelog_beside_a_member_leaves_no_row() {
    let mut story = by_default();
    story.produce(1000);
    let member = story.client(|_| {});
    story.act(member, |it, world| it.join(world, &[1]));
    let restorer = story.client(|it| it.batches = 100);
    story.seek(restorer, 0);
    story.advance(seconds(8));
    assert_eq!(story.row_of("").unwrap().lag_records, Some(200));
    story.advance(seconds(2));
    story.pause(restorer);
    story.advance(seconds(12));
    assert_eq!(story.row_of(""), None);
}

#[test]
fn a_refused_client_that_stays_connected_keeps_its_finding() {
    let mut story = Story::with(|it| it.forget_after = seconds(100));
    let who = story.client(|_| {});
    story.act(who, |it, world| {
        it.be_refused(world, RefusedApi::JoinGroup, ErrorCode::GROUP_AUTHORIZATION_FAILED, None)
    });
    story.advance(seconds(400));
    assert_eq!(verdict(&mut story).health, Health::Warning);
}

#[test]
fn one_empty_answer_of_tiered_storage_hides_no_backlog() {
    let mut story = by_default();
    story.produce_aged(10, seconds(3 * 86_400));
    story.store(0);
    let who = story.consumer_with(|it| it.batches = 0);
    story.pause(who);
    story.advance(seconds(25));
    assert_eq!(
        (story.row().lag_records, story.time_lag().map(|it| it.0 / 86_400)),
        (Some(10), Some(3))
    );
}

#[test]
fn a_topic_that_may_no_longer_be_described_keeps_its_stall_and_deleted_offsets_end_it() {
    for is_forbidden in [true, false] {
        let mut worker = Worker::new(Mode::Watch);
        worker.hang(330);
        let world = &mut worker.story.world;
        world.unreachable = true;
        for _ in 0..6 {
            let omitted = StoredOffsets {
                group: "billing".into(),
                in_zookeeper: false,
                complete: true,
                topics: Vec::new(),
            };
            world.tell(0, None, Observation::Stored(omitted));
            let readings = [0, 1].map(|index| world.bound(index, Bound::End));
            world.tell(
                0,
                None,
                Observation::Bounds(if is_forbidden { Vec::new() } else { readings.into() }),
            );
            world.tick(seconds(10));
        }
        let unreadable = worker.story.snapshot().clusters.remove(0).unreadable_topics;
        assert_eq!(
            (worker.story.findings().len(), unreadable.len()),
            if is_forbidden { (2, 1) } else { (0, 0) }
        );
    }
}

#[test]
fn records_from_the_future_and_a_flood_of_commits_are_named() {
    let mut story = by_default();
    let now = story.world.wall();
    story.log().append([now, Timestamp(now.0 + 7_200_000)]);
    let who = story.consumer();
    (0..400).for_each(|_| story.commit(who, 1));
    story.advance(seconds(1));
    assert_eq!(story.snapshot().clusters[0].postdated_topics, [TOPIC.into()]);
    assert!(verdict(&mut story).sentence.contains("the same offset of orders/0 399 times"));
}

#[test]
fn a_stuck_partition_leaves_its_group_no_time_to_catch_up() {
    let mut story = by_default();
    let now = story.world.wall();
    story.world.logs.iter_mut().for_each(|log| log.append([now; 2000]));
    let members = [0, 1].map(|held| {
        let who = story.client(|_| {});
        story.act(who, |it, world| it.join(world, &[held]));
        who
    });
    for second in 1..=100 {
        story.advance(seconds(1));
        story.commit(members[0], 10 * second);
    }
    let snapshot = story.snapshot();
    let states: Vec<(PartitionState, _)> =
        snapshot.partitions.iter().map(|it| (it.state, it.catch_up_seconds)).collect();
    assert_eq!(states, [(CatchingUp, None), (NotCommitting, None)]);
    let verdict = &snapshot.verdicts[0];
    assert!(
        verdict.catch_up_seconds.is_none() && verdict.sentence.contains("orders/1"),
        "{verdict:?}"
    );
}
