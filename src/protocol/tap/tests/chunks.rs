//! Nothing depends on where the stream is cut, or on whether unread bytes are fed or skipped.

use proptest::{collection::vec, prelude::*, sample::select};

use super::{frames::*, *};
use crate::types::observation::{Offset, Partition};

fn exchanges() -> Vec<Exchange> {
    vec![
        api_versions(3, &[(1, 99), (10, 99), (UNKNOWN_API, 5)]),
        metadata(1, &[node(1)]),
        metadata(12, &[node(1), node(2)]),
        wide_metadata(12, &[node(1), node(2)], 5, 40),
        fetch(4, 0, batches(0, 3, 100), None),
        fetch(11, 0, batches(0, 2, 5000), None),
        fetch(16, 30, batches(30, 3, 300), Some(&node(2))),
        fetch(17, 30, Vec::new(), None),
        produce(7, 1, 6000, None),
        produce(11, -1, 300, Some(&node(2))),
        Exchange { response: Vec::new(), ..produce(9, 0, 300, None) },
        commit(30, 3),
        commit(30, 3).padded(MAX_FRAME),
        stored(7, 30, 2),
        sasl_handshake(1),
        sasl_authenticate(b"\0reader\0secret", 60_000),
        unknown(),
    ]
}

/// All requests are sent before the first response, as by a client that pipelines.
fn pipeline(mut talk: Talk, exchanges: &[Exchange]) -> (Vec<u8>, Told) {
    let (mut requests, mut responses) = (Vec::new(), Vec::new());
    for (id, exchange) in (0_i32..).zip(exchanges) {
        let is_answered = !exchange.response.is_empty();
        let response = if is_answered { exchange.response.clone() } else { vec![0; 8] };
        let numbered = Exchange { response, ..exchange.clone() }.numbered(id);
        requests.extend(numbered.request);
        responses.extend(numbered.response.into_iter().filter(|_| is_answered));
    }
    talk.send(&requests).unwrap();
    let (received, result) = talk.answer(&responses);
    assert_eq!(result, Ok(()));
    assert!(!talk.tap.owes_client());
    // The one thing that is meant to depend on the cuts.
    talk.told.observed.retain(|what| !matches!(what, Observation::FetchUnderway(_)));
    (received, talk.told)
}

fn cuts() -> impl Strategy<Value = Vec<usize>> {
    vec(prop_oneof![1..14_usize, 1..9000_usize], 1..8)
}

proptest! {
    #[test]
    fn any_cuts_give_the_same_bytes_and_observations(
        exchanges in vec(select(exchanges()), 1..10),
        cuts in cuts(),
        rewriting: bool,
        skips: bool,
    ) {
        let whole = pipeline(Talk::new(rewriting), &exchanges);
        prop_assert_eq!(whole.1.requested.len(), exchanges.len());
        prop_assert_eq!(pipeline(Talk { cuts, skips, ..Talk::new(rewriting) }, &exchanges), whole);
    }

    #[test]
    fn in_intercept_mode_damaged_frames_arrive_as_they_were_sent(
        // Only ApiVersions is changed in this mode.
        mut exchanges in vec(select(exchanges().split_off(1)), 1..6),
        damage in vec((any::<usize>(), any::<bool>(), any::<usize>(), any::<u8>()), 1..4),
        cuts in cuts(),
        skips: bool,
    ) {
        for (which, in_request, at, byte) in damage {
            let count = exchanges.len();
            let Exchange { request, response } = &mut exchanges[which % count];
            let frame = if in_request || response.is_empty() { request } else { response };
            let at = at % frame.len().min(80);
            frame[at] = if byte == 18 { 19 } else { byte };
        }
        let mut talk = Talk { cuts, skips, ..Talk::intercepting() };
        for exchange in &exchanges {
            prop_assert_eq!(&talk.play(exchange), &exchange.response);
        }
        prop_assert!(talk.told.missed.iter().all(|(_, why)| *why != Miss::Panic));
    }
}

#[test]
fn records_pass_at_once_but_count_as_delivered_only_with_the_last_byte() {
    let Exchange { request, response } = fetch(11, 0, batches(0, 2, 5000), None);
    let (most, last) = response.split_at(response.len() - 1);
    let mut talk = Talk::rewriting();
    talk.send(&request).unwrap();
    talk.cuts = vec![3000];
    assert_eq!(talk.answer(most).0, most);
    let [Observation::FetchUnderway(asked)] = &talk.told.observed[..] else { panic!() };
    assert_eq!(asked[0].partitions, [(Partition(0), Offset(0))]);
    assert_eq!(talk.seen(), ["FetchUnderway"]);
    assert_eq!(talk.answer(last).0, last);
    assert_eq!(talk.seen(), ["Fetch"]);

    talk.passes(&fetch(11, 20, batches(20, 2, 100), None));
    assert_eq!(talk.seen(), ["Fetch"], "a response that comes whole is never under way");
}

#[test]
fn a_partitions_records_may_be_spliced_and_the_hint_after_them_may_not() {
    let (mut talk, records) = (Talk::rewriting(), batches(0, 4, 5000));
    let Exchange { request, response } = fetch(16, 0, records.clone(), Some(&node(2)));
    let start = response.windows(100).position(|bytes| bytes == &records[..100]).unwrap();
    talk.send(&request).unwrap();
    assert_eq!(talk.answer(&response[..start + 1000]).1, Ok(()));
    assert_eq!((talk.tap.unread_responses(), talk.tap.unchanging_responses()), (4000, 19_000));
}

#[test]
fn the_bodies_of_batches_and_of_produce_requests_need_no_look() {
    let mut talk = Talk::rewriting();
    let Exchange { request, response } = fetch(11, 0, batches(0, 1, 5000), None);
    talk.send(&request).unwrap();
    assert_eq!(talk.answer(&response[..1000]).1, Ok(()));
    assert_eq!(talk.tap.unread_responses(), response.len() - 1000);

    let request = produce(9, 1, 5000, None).request;
    talk.send(&request[..100]).unwrap();
    assert_eq!(talk.tap.unread_requests(), request.len() - 100);
}

#[test]
fn a_chunk_that_ends_one_frame_and_begins_another_is_not_within_a_frame() {
    let mut talk = Talk::rewriting();
    let [first, second] = [1, 2].map(|id| fetch(11, 0, batches(0, 1, 5000), None).numbered(id));
    let requests = [&first.request[..], &second.request].concat();
    let responses = [&first.response[..], &second.response].concat();
    for (direction, bytes) in [(Direction::ToBroker, requests), (Direction::ToClient, responses)] {
        let length = bytes.len() / 2;
        let cuts = [0, 20, length - 10, length + 20, length + 30, 2 * length];
        let is_within = cuts.windows(2).map(|cut| {
            let chunk = &bytes[cut[0]..cut[1]];
            match direction {
                Direction::ToBroker => talk.send(chunk).unwrap(),
                Direction::ToClient => talk.answer(chunk).1.unwrap(),
            }
            talk.tap.is_within_frame(direction, chunk.len())
        });
        assert_eq!(Vec::from_iter(is_within), [true, true, false, true, false]);
    }
}
