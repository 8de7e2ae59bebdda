//! Fuzzes the parser that PARSER names. See tests/fuzz/run.

#![no_main]

use std::sync::LazyLock;

use cudapin::fuzzing;

static PARSER: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("PARSER").as_deref() {
    Ok("text") => fuzzing::text,
    Ok("rc") => fuzzing::rc,
    Ok("http") => fuzzing::http,
    Ok("archive") => fuzzing::archive,
    Ok("conda") => fuzzing::conda,
    Ok("deflate") => fuzzing::deflate,
    Ok("library") => fuzzing::library,
    Ok("device-code") => fuzzing::device_code,
    _ => panic!("set PARSER to text, rc, http, archive, conda, deflate, library or device-code"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| PARSER(bytes));
