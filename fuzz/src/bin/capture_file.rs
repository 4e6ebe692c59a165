#![no_main]

use lagtap::internals::exercise_capture::file;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| file(bytes));
