#![no_main]

use lagtap::internals::exercise::{Input, scanner};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| Input::parse(bytes).iter().for_each(scanner));
