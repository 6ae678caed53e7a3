//! Whatever arrives on a link between members is decoded or refused.

#![no_main]

use libfuzzer_sys::fuzz_target;
use treering_format::quorum::{Answer, Ask, Hello, Request, Response, Roster};

fuzz_target!(|bytes: &[u8]| {
    let _ = (Hello::decode(bytes), Roster::decode(bytes));
    let _ = (Ask::decode_all(bytes).count(), Answer::decode_all(bytes).count());
    if let Ok(request) = Request::decode(bytes) {
        assert_eq!(Request::decode(&request.encode()).unwrap().encode(), request.encode());
    }
    if let Ok(response) = Response::decode(bytes) {
        assert_eq!(Response::decode(&response.encode()).unwrap().encode(), response.encode());
    }
});
