#![no_main]

use lagtap::internals::exercise_capture::packets;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| packets(bytes));
