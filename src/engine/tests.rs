use super::*;
use crate::observation::{ClusterKey, Observation, Source, Timestamp};

#[tokio::test]
async fn a_source_that_waits_loses_nothing_and_sets_the_time() {
    let at = |seconds: u32| Time {
        now: Moment::default() + Duration::from_secs(seconds.into()),
        wall: Timestamp(i64::from(seconds) * 1000),
    };
    let (clock, counters) = (Clock::Recorded(at(0).into()), Arc::<Counters>::default());
    let engine = Engine::with_clock(clock, Settings::default(), counters.clone(), drop).unwrap();
    let broker = ([127, 0, 0, 1], 9092).into();
    let source =
        Arc::new(Source { cluster: ClusterKey::UPSTREAM, broker, node: None, client: None });
    for second in 0..20_000 {
        let (now, what) = (at(second).now, Observation::Groups(Vec::new()));
        engine.observe_or_wait(Observed {
            source: source.clone(),
            asked: now,
            answered: now,
            what,
        });
        engine.advance(at(second));
    }
    engine.snapshot().await;
    assert_eq!(engine.now(), at(19_999).now);
    assert!(counters.observation_errors.read().is_empty());
}
