//! Builds a log from arbitrary requests through the real writer, and has the auditor replay it.

#![no_main]

libfuzzer_sys::fuzz_target!(|script: lonca_fuzz::Script| {
    let played = script.play();
    assert!(played.is_ok(), "{played:?}");
});
